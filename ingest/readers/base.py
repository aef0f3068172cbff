from agreebase.ingest.readers.source import ReadOptions as Request  # noqa: F401  # MOVED
