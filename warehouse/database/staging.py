from agreebase.database.rows import Staging as Staging  # MOVED
from agreebase.database.rows import load_staged as load_staged  # MOVED
from agreebase.database.rows import stage_frame as stage_frame  # MOVED
from agreebase.database.rows import table_schemas as table_schemas  # MOVED
