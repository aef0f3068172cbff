from agreebase.ingest.jobs.identity import files_of as files_of  # MOVED
