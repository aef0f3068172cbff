from .errors import AgreebaseError as AgreebaseError
from .reports.studies.export import export_study as export_study
from .reports.studies.running import run as run
from .warehouse import Warehouse as Warehouse
