from agreebase.ingest.models.research_models import load_li_et_al as load_checkpoint  # MOVED
