"""A model's files, and their fingerprint, without loading it."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.remembered import file_hash

CONFIG = "config.json"
TOKENIZER_FILES = [
    "tokenizer*",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "*.model",
]
WEIGHTS = ["model*.safetensors*", "pytorch_model*.bin*"]
"""Only the first of these patterns that matches is used. So too for an adapter's weights."""
ADAPTER_WEIGHTS = ["adapter_model.safetensors", "adapter_model.bin"]
ADAPTER_CONFIG = "adapter_config.json"

CHECKPOINTS = "checkpoints"
"""The folder in which `train` keeps a model's earlier steps."""
TRAINING_CHECKPOINT = re.compile(r"checkpoint[-_](\d{1,18})")
"""The name of a folder with a model at one step of its training."""

STATE_DICTS = (".pt", ".pth")
"""The endings of a file of weights in the layout of Gulordava et al.'s code."""
_VOCABULARY = "vocab.txt"
_LI_ET_AL_FILES = ("model.yaml", "tokcodes", "lm_params.pt")


@dataclass(frozen=True)
class Repository:
    """A folder with a model, an adapter, or both.

    Attributes:
        name: What finds it again from any working folder.
        folder: Where it is on this machine.
        revision: Its commit, if it is from the Hub.
    """

    name: str
    folder: Path
    revision: str | None = None

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @property
    def has_config(self) -> bool:
        """Whether it has the configuration of a Hugging Face model."""
        return (self.folder / CONFIG).exists()

    @property
    def has_adapter(self) -> bool:
        """Whether it has the configuration of an adapter."""
        return (self.folder / ADAPTER_CONFIG).exists()

    def matching(self, *patterns: str) -> list[Path]:
        """Return its files that match any of these glob patterns, sorted."""
        paths = {path for pattern in patterns for path in self.folder.glob(pattern)}
        return sorted(path for path in paths if path.is_file())

    def first_matching(self, patterns: list[str]) -> list[Path]:
        """Return the files of the first glob pattern that matches any."""
        for pattern in patterns:
            if paths := self.matching(pattern):
                return paths
        return []


@dataclass(frozen=True)
class ModelFiles:
    """A model that has been found on this machine, and is not loaded yet.

    Attributes:
        model: Its weights and its tokenizer.
        adapter: The LoRA adapter to apply. It may be in the model's own folder.
        trust_remote_code: Whether code among its files may run.
        known_fingerprint: For a copy of files that have been hashed already, their fingerprint.
    """

    model: Repository
    adapter: Repository | None = None
    trust_remote_code: bool = False
    known_fingerprint: str | None = None

    @property
    def name(self) -> str:
        """What finds the model again from any working folder."""
        return self.model.name

    @property
    def marks(self) -> dict[str, str]:
        """What a run must record to know the model again, besides its fingerprint."""
        return {}

    @property
    def is_checkpoint(self) -> bool:
        """Whether it is in the format of Li et al.'s code."""
        return (self.model.folder / _LI_ET_AL_FILES[0]).exists() and not self.model.has_config

    @property
    def is_masked(self) -> bool:
        """Whether it is a masked model, as BERT is. Asking imports transformers."""
        from agreebase.ingest.models.libraries import is_masked, load_config

        if not self.model.has_config:
            return False
        return is_masked(load_config(self.name, self.model.folder, self.trust_remote_code))

    @property
    def state_dict(self) -> Path | None:
        """The file of weights, if the model is in the layout of Gulordava et al.'s code."""
        named = self.model.folder / Path(self.name).name  # The name may be that very file's.
        if named.suffix in STATE_DICTS and named.is_file():
            return named
        if self.is_checkpoint or self.model.has_config:
            return None
        found = self.model.matching(*(f"*{ending}" for ending in STATE_DICTS))
        if len(found) > 1:
            names = " and ".join(path.name for path in found[:3])
            raise AgreebaseError(
                f"{self.name} holds {names}. Name one of them.", code="several-state-dicts"
            )
        return found[0] if found else None

    @property
    def tokenizer_folder(self) -> Path:
        """Where the tokenizer is. A trainer may save it once, beside its checkpoints."""
        folder = self.model.folder
        if TRAINING_CHECKPOINT.fullmatch(folder.name) and not self.model.matching(*TOKENIZER_FILES):
            return folder.parent
        return folder

    @cached_property
    def model_paths(self) -> list[Path]:
        """The files on which scores depend. A stored fingerprint rests on their order."""
        if self.is_checkpoint:
            return self._li_et_al_paths()
        if state_dict := self.state_dict:
            return self._state_dict_paths(state_dict)
        return self._hugging_face_paths()

    def _li_et_al_paths(self) -> list[Path]:
        paths = [self.model.folder / name for name in _LI_ET_AL_FILES]
        missing = [path.name for path in paths if not path.is_file()]
        if missing:
            raise AgreebaseError(
                f"The checkpoint in {self.model.folder} lacks {' and '.join(missing)}.",
                code="missing-model-file",
            )
        return paths

    def _state_dict_paths(self, state_dict: Path) -> list[Path]:
        vocabulary = self.model.folder / _VOCABULARY
        if not vocabulary.is_file():
            raise AgreebaseError(
                f"{state_dict} needs its list of words beside it, as {_VOCABULARY}.",
                code="missing-model-file",
            )
        return [vocabulary, state_dict]

    def _hugging_face_paths(self) -> list[Path]:
        weights = self.model.first_matching(WEIGHTS)
        if not weights or not self.model.has_config:
            raise AgreebaseError(
                f"{self.name} is not a model: it needs config.json and model.safetensors.",
                code="not-a-model",
            )
        tokenizer = Repository(self.name, self.tokenizer_folder).matching(*TOKENIZER_FILES)
        return sorted({*self.model.matching(CONFIG, "*.py"), *tokenizer}) + weights

    @cached_property
    def adapter_paths(self) -> list[Path]:
        """The adapter's configuration and weights. Without an adapter, the list is empty."""
        if self.adapter is None:
            return []
        weights = self.adapter.first_matching(ADAPTER_WEIGHTS)
        if not weights:
            raise AgreebaseError(
                f"The adapter {self.adapter.name} lacks {ADAPTER_WEIGHTS[0]}.",
                code="missing-model-file",
            )
        return [self.adapter.folder / ADAPTER_CONFIG, *weights]

    @cached_property
    def fingerprint(self) -> str:
        """A checksum of the names and the contents of the files, by which a run knows its model."""
        if self.known_fingerprint:
            return self.known_fingerprint
        checksum = hashlib.sha256()
        for path in self.model_paths + self.adapter_paths:
            checksum.update(path.name.encode() + file_hash(path))
        return checksum.hexdigest()
