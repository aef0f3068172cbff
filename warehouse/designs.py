from agreebase.datasets import GRAMMATICALITY as GRAMMATICALITY  # MOVED
from agreebase.datasets import Design as Design  # MOVED
from agreebase.datasets import design_of as design_of  # MOVED
from agreebase.datasets import frame_sql as frame_sql  # MOVED
from agreebase.datasets import store_design as store_design  # MOVED
from agreebase.datasets import stored_designs as stored_designs  # MOVED
