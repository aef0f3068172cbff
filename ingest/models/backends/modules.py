"""Models that are not read from a Hugging Face folder: the user's own object, and Gulordava et al.'s state dict."""

from typing import Any, Self

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.backends.base import Backend
from agreebase.ingest.models.backends.causal import CausalBackend
from agreebase.ingest.models.backends.masked import MaskedBackend
from agreebase.ingest.models.devices import choose_device
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.loading import LoadedModel
from agreebase.ingest.models.module_architecture import ModuleArchitecture
from agreebase.ingest.models.own import OwnModel
from agreebase.ingest.models.recurrent import load_state_dict
from agreebase.ingest.models.spec import Resources


class ModuleBackend(CausalBackend):
    """A plain module from ids to logits. It is small, and stays in float32 unless another dtype is named."""

    architecture = ModuleArchitecture

    @classmethod
    def reads(cls, files: ModelFiles) -> bool:
        return files.state_dict is not None

    @classmethod
    def load(cls, files: ModelFiles, dtype: str, resources: Resources) -> Self:
        if files.adapter or resources.max_memory:
            raise AgreebaseError(f"{files.name} is a state dict, which takes no --adapter or --max-memory.")
        notes: list[str] = []
        device = choose_device(resources.device, notes.append)
        network, tokenizer = load_state_dict(*files.model_paths)
        return cls(
            LoadedModel(network.to(device), tokenizer, device, tuple(notes)),
            files.name,
            dtype.replace("auto", "float32"),
        )


def load_own(model: OwnModel, dtype: str, resources: Resources) -> Backend[Any]:
    """It stays on the GPUs that it is on, unless another device is named."""
    if resources.max_memory:
        raise AgreebaseError("A model that is loaded already takes no `max_memory`.")
    network = model.copy()
    devices = list(dict.fromkeys(weight.device for weight in network.parameters()))
    notes: list[str] = []
    stays = resources.device in ("auto", "cuda") and any(device.type == "cuda" for device in devices)
    if not stays:
        devices = [choose_device(resources.device, notes.append)]
        network.to(devices[0])
    loaded = LoadedModel(network, model.make_tokenizer(), devices[0], tuple(notes), is_spread=len(devices) > 1)
    if not model.is_from_library:
        return ModuleBackend(loaded, model.name, dtype.replace("auto", "float32"))
    return (MaskedBackend if model.is_masked else CausalBackend)(loaded, model.name, dtype)
