from agreebase.ingest.training.network import on_device

feeds = on_device  # MOVED
