"""Models in the format of Li, Wisniewski and Crabbé's code: causal ones, with files and a vocabulary of their own."""

from typing import Self

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.backends.causal import CausalBackend
from agreebase.ingest.models.checkpoint import load_checkpoint
from agreebase.ingest.models.devices import choose_device
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.loading import LoadedModel
from agreebase.ingest.models.spec import Resources


class LiEtAlBackend(CausalBackend):
    @classmethod
    def reads(cls, files: ModelFiles) -> bool:
        return files.is_checkpoint

    @classmethod
    def load(cls, files: ModelFiles, dtype: str, resources: Resources) -> Self:
        if files.adapter or resources.max_memory:
            raise AgreebaseError(f"{files.name} is in Li et al.'s format, which takes no --adapter or --max-memory.")
        notes: list[str] = []
        device = choose_device(resources.device, notes.append)
        network, tokenizer = load_checkpoint(files.model.folder)
        return cls(LoadedModel(network.to(device), tokenizer, device, tuple(notes)), files.name, dtype)
