from .errors import AgreebaseError as AgreebaseError
from .warehouse import Warehouse as Warehouse
