from agreebase.ingest.jobs.batching import versions_of as versions_of  # MOVED
