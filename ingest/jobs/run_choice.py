from agreebase.ingest.jobs.identity import files_of as files_of  # MOVED
from agreebase.ingest.jobs.identity import runs_of_loaded as own_runs  # noqa: F401  # MOVED
