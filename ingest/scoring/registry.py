"""Choosing a model's back end."""

from typing import Any

from agreebase.errors import OutOfMemoryError
from agreebase.ingest.models.devices import is_out_of_memory
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.own import OwnModel
from agreebase.ingest.models.spec import Resources
from agreebase.ingest.scoring.backend import Backend
from agreebase.ingest.scoring.causal.backend import (
    CausalBackend,
    LiEtAlBackend,
    ModuleBackend,
    load_own,
)
from agreebase.ingest.scoring.masked.backend import MaskedBackend

BACKENDS: list[type[Backend[Any]]] = [LiEtAlBackend, ModuleBackend, MaskedBackend, CausalBackend]
"""In the order in which they are tried."""


def load_backend(files: ModelFiles, dtype: str, resources: Resources) -> Backend[Any]:
    try:
        if isinstance(files, OwnModel):
            return load_own(files, dtype, resources)
        return next(kind for kind in BACKENDS if kind.reads(files)).load(files, dtype, resources)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
    raise OutOfMemoryError(
        f"Memory ran out while {files.name} was being loaded and tested. Free some, or offload a "
        "part of the model with --max-memory."
    )
