from agreebase.ingest.languages.spelling import is_unspaced as is_unspaced  # MOVED
