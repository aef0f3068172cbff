from agreebase.ingest.jobs.identity import why_absent as why_absent  # MOVED
