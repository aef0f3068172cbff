from agreebase.ingest.languages.text import detect_language as detect_language  # MOVED
from agreebase.ingest.languages.text import language_code as language_code  # MOVED
