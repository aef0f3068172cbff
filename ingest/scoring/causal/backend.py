"""Causal models of the Hugging Face library."""

from typing import Any, ClassVar, Self

import transformers

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.checkpoint import load_checkpoint
from agreebase.ingest.models.devices import choose_device
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.loading import LoadedModel, load_pretrained
from agreebase.ingest.models.module_architecture import ModuleArchitecture
from agreebase.ingest.models.own import OwnModel
from agreebase.ingest.models.recurrent import load_state_dict
from agreebase.ingest.models.spec import Resources
from agreebase.ingest.scoring.backend import Backend
from agreebase.ingest.scoring.batches import Batch
from agreebase.ingest.scoring.causal.alignment import Alignment
from agreebase.ingest.scoring.masked.backend import MaskedBackend
from agreebase.ingest.scoring.network import NetworkBackend
from agreebase.ingest.scoring.selftest import CausalSelfTest


class CausalBackend(NetworkBackend):
    architecture: ClassVar[type[Architecture]] = Architecture
    self_test = CausalSelfTest

    @classmethod
    def reads(cls, files: ModelFiles) -> bool:
        return True

    @classmethod
    def load(cls, files: ModelFiles, dtype: str, resources: Resources) -> Self:
        return cls(load_pretrained(files, auto_class, dtype, resources), files.name, dtype)

    def _align(self, batch: Batch) -> Alignment:
        model = self.engine.architecture
        return Alignment(batch, self.tokenizer, model.context, model.n_layers)


def auto_class(config: Any) -> Any:
    """Some causal models, such as Mistral 3, are listed only with an image encoder, which text does not use."""
    is_causal, takes_images = (
        type(config) in listed
        for listed in (
            transformers.MODEL_FOR_CAUSAL_LM_MAPPING,
            transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
        )
    )
    if takes_images and not is_causal and not config.is_encoder_decoder:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


class LiEtAlBackend(CausalBackend):
    @classmethod
    def reads(cls, files: ModelFiles) -> bool:
        return files.is_checkpoint

    @classmethod
    def load(cls, files: ModelFiles, dtype: str, resources: Resources) -> Self:
        if files.adapter or resources.max_memory:
            raise AgreebaseError(
                f"{files.name} is in Li et al.'s format, which takes no --adapter or --max-memory."
            )
        notes: list[str] = []
        device = choose_device(resources.device, notes.append)
        network, tokenizer = load_checkpoint(files.model.folder)
        return cls(
            LoadedModel(network.to(device), tokenizer, device, tuple(notes)), files.name, dtype
        )


class ModuleBackend(CausalBackend):
    """A plain module from ids to logits. It is small, and stays in float32 unless another dtype is named."""

    architecture = ModuleArchitecture

    @classmethod
    def reads(cls, files: ModelFiles) -> bool:
        return files.state_dict is not None

    @classmethod
    def load(cls, files: ModelFiles, dtype: str, resources: Resources) -> Self:
        if files.adapter or resources.max_memory:
            raise AgreebaseError(
                f"{files.name} is a state dict, which takes no --adapter or --max-memory."
            )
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
    stays = resources.device in ("auto", "cuda") and any(
        device.type == "cuda" for device in devices
    )
    if not stays:
        devices = [choose_device(resources.device, notes.append)]
        network.to(devices[0])
    loaded = LoadedModel(
        network, model.make_tokenizer(), devices[0], tuple(notes), is_spread=len(devices) > 1
    )
    if not model.is_from_library:
        return ModuleBackend(loaded, model.name, dtype.replace("auto", "float32"))
    return (MaskedBackend if model.is_masked else CausalBackend)(loaded, model.name, dtype)
