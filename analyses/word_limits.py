from agreebase.analyses.studies import word_limit as word_limit  # MOVED
