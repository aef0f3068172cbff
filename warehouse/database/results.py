from agreebase.database.rows import Parameters as Parameters  # MOVED
from agreebase.database.rows import distinct_names as distinct_names  # MOVED
from agreebase.database.rows import fetch as fetch  # MOVED
