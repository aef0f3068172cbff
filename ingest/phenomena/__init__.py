"""Sentences to items: one module for each kind of agreement."""

import pkgutil
from importlib import import_module

from agreebase.ingest.phenomena.base import Link, Phenomenon

__all__ = ["Link", "Phenomenon", "phenomena"]


def phenomena() -> dict[str, Phenomenon]:
    """Every subclass of Phenomenon by name: those of this package's modules, and a user's own."""
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return {kind.name: kind() for kind in Phenomenon.__subclasses__()}
