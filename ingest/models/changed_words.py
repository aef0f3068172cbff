from agreebase.ingest.models.word_lists import words_of as words_of  # MOVED
