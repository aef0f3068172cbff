from agreebase.ingest.languages.text import split_sentences as split_sentences  # MOVED
