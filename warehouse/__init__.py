"""A DuckDB warehouse for studying grammatical agreement in language models."""

from typing import TYPE_CHECKING

from agreebase._lazy import lazy_names
from agreebase.errors import AgreebaseError

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

__all__ = ["AgreebaseError", "Warehouse"]
__getattr__ = lazy_names(__name__, {"Warehouse": "warehouse"})
