from agreebase.ingest.phenomena.object_relatives import AVOIR as AVOIR  # MOVED
