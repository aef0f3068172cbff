from agreebase.datasets import MISSING as MISSING  # MOVED
from agreebase.datasets import SourceColumn as SourceColumn  # MOVED
from agreebase.datasets import source_columns as source_columns  # MOVED
