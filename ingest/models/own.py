from agreebase.ingest.models.python_models import PythonModel as OwnModel  # MOVED
from agreebase.ingest.models.python_models import python_model as own_model  # MOVED
