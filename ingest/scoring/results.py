from agreebase.ingest.scoring.batches import Result as Result  # MOVED
from agreebase.ingest.scoring.batches import VectorRows as VectorRows  # MOVED
