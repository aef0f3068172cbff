from agreebase.ingest.scoring.scorer import FLOAT32 as FLOAT32  # MOVED
from agreebase.ingest.scoring.scorer import Precision as Precision  # MOVED
