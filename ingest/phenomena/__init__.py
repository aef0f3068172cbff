"""Sentences to items: one module for each kind of agreement."""

import inspect
import pkgutil
from importlib import import_module

from agreebase.ingest.phenomena.base import Link, Phenomenon

__all__ = ["Link", "Phenomenon", "phenomena"]


def phenomena() -> dict[str, Phenomenon]:
    """Every subclass of Phenomenon by name: those of this package's modules, and a user's own."""
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    kinds, generation = {}, Phenomenon.__subclasses__()
    while generation:
        for kind in generation:
            # One that only inherits its name, such as a base for others, does not take its parent's place.
            if "name" in vars(kind) and not inspect.isabstract(kind):
                kinds[kind.name] = kind()
        generation = [child for kind in generation for child in kind.__subclasses__()]
    return kinds
