"""Sentences to items. A kind of agreement is a TOML file, or a class for what that cannot say."""

import inspect
import pkgutil
from importlib import import_module

from agreebase.ingest.phenomena.base import Link, Phenomenon
from agreebase.ingest.phenomena.declarations import built_in
from agreebase.ingest.phenomena.declared import Declared

__all__ = ["Link", "Phenomenon", "phenomena"]


def phenomena() -> dict[str, Phenomenon]:
    """By name: the built-in declarations, and every subclass of Phenomenon, a user's own included."""
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    kinds: dict[str, Phenomenon] = {
        name: Declared(declaration) for name, declaration in built_in().items()
    }
    generation = Phenomenon.__subclasses__()
    while generation:
        for kind in generation:
            # One that only inherits its name, such as a base for others, does not take its parent's place.
            if "name" in vars(kind) and not inspect.isabstract(kind):
                kinds[kind.name] = kind()
        generation = [child for kind in generation for child in kind.__subclasses__()]
    return kinds
