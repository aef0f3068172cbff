from agreebase.ingest.jobs.batching import donor_numbers as donor_numbers  # MOVED
