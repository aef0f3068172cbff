from agreebase.ingest.readers.source import ReadOptions  # MOVED

Request = ReadOptions  # MOVED
