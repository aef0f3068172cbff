"""Choosing a model's back end. This is the only shared module that knows the kinds of model."""

from typing import Any

from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError, OutOfMemoryError
from agreebase.ingest.models.devices import is_out_of_memory
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.loading import LoadedModel
from agreebase.ingest.models.python_models import PythonModel
from agreebase.ingest.models.spec import Resources
from agreebase.ingest.scoring.backend import Backend
from agreebase.ingest.scoring.causal.backend import CausalBackend, LiEtAlBackend, ModuleBackend
from agreebase.ingest.scoring.masked.backend import MaskedBackend
from agreebase.ingest.scoring.network import on_one_device

BACKENDS: list[type[Backend[Any]]] = [LiEtAlBackend, ModuleBackend, MaskedBackend, CausalBackend]
"""The first of these that reads a model's files loads them."""


def load_backend(files: ModelFiles, dtype: str, resources: Resources) -> Backend[Any]:
    """Load a model, and return the back end that runs it.

    Args:
        files: The model's files, or what stands for them if the user has loaded it in Python.
        dtype: The precision that it will be asked for, besides float32. It may be "auto".
        resources: The device and the memory that it may use.
    """
    try:
        if isinstance(files, PythonModel):
            return _backend_of_module(files, dtype, resources)
        backend = next(backend for backend in BACKENDS if backend.reads(files))
        return backend.load(files, dtype, resources)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
    # Raised out here, it does not keep the half-loaded model alive through the first error.
    raise OutOfMemoryError(
        f"Memory ran out while {files.name} was being loaded and tested. Free some, or offload a "
        "part of the model with ",
        Option("max_memory"),
        ".",
    )


def _backend_of_module(model: PythonModel, dtype: str, resources: Resources) -> Backend[Any]:
    """Run a copy of the user's module. It stays on its GPUs, unless another device is named."""
    if resources.max_memory:
        raise AgreebaseError(
            "A model that is loaded already takes no ",
            Option("max_memory"),
            ".",
            code="option-of-another-model",
        )
    network = model.copy()
    devices = list(dict.fromkeys(weight.device for weight in network.parameters()))
    is_on_gpus = any(device.type == "cuda" for device in devices)
    if is_on_gpus and resources.device in ("auto", "cuda"):
        is_spread = len(devices) > 1
        loaded = LoadedModel(network, model.make_tokenizer(), devices[0], is_spread=is_spread)
    else:
        loaded = on_one_device(network, model.make_tokenizer(), resources.device)

    if not model.is_from_library:
        return ModuleBackend(loaded, model.name, dtype)
    if model.is_masked:
        return MaskedBackend(loaded, model.name, dtype)
    return CausalBackend(loaded, model.name, dtype)
