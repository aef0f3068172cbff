"""From sentences to items: each kind of agreement is a *phenomenon*.

A phenomenon finds the words of an agreement (a `Link`), and gives the target a wrong form. Most
are declared, by the TOML files in this folder: `declarations` and `patterns` read such a file,
`declared` finds its links, and `wrong_forms` makes their wrong forms. What a declaration cannot
say is a subclass of `Phenomenon`, as in `object_participle`. `measures` then counts attractors.
"""

import inspect
import pkgutil
from importlib import import_module

from agreebase.ingest.phenomena.base import Link, Phenomenon
from agreebase.ingest.phenomena.declarations import built_in
from agreebase.ingest.phenomena.declared import Declared

__all__ = ["Link", "Phenomenon", "phenomena"]


def phenomena() -> dict[str, Phenomenon]:
    """Return a new instance of every phenomenon, by its name.

    These are the built-in declarations and the subclasses of `Phenomenon`, a user's included. A
    subclass takes the place of a declaration, or of a parent, of the same name.
    """
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    by_name: dict[str, Phenomenon] = {
        name: Declared(declaration) for name, declaration in built_in().items()
    }
    subclasses = Phenomenon.__subclasses__()
    while subclasses:
        subclass = subclasses.pop(0)
        # One that only inherits its name, such as a base for others, leaves its parent in place.
        if "name" in vars(subclass) and not inspect.isabstract(subclass):
            by_name[subclass.name] = subclass()
        subclasses += subclass.__subclasses__()
    return by_name
