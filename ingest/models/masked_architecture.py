from agreebase.ingest.models.architecture import MaskedArchitecture as MaskedArchitecture  # MOVED
