from agreebase.ingest.phenomena.wrong_forms import ALTERS_NEIGHBOUR as ALTERS_NEIGHBOUR  # MOVED
