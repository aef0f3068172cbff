from agreebase.ingest.training.train import train as train  # MOVED
