from agreebase.ingest.languages.french import wrong_participle

contrast = wrong_participle  # MOVED
