from agreebase.store.folder import DATASETS_LOCK as DATASETS_LOCK  # MOVED
from agreebase.store.folder import run_lock as run_lock  # MOVED
