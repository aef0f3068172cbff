from agreebase.ingest.models.research_models import load_gulordava_et_al as load_state_dict  # MOVED
