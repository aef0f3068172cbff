"""A model's files, and their fingerprint, without loading it."""

import hashlib
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agreebase.errors import AgreebaseError

CHECKPOINT_FILES = ("model.yaml", "tokcodes", "lm_params.pt")
VOCABULARY = "vocab.txt"
STATE_DICTS = (".pt", ".pth")
TRAINING_CHECKPOINT = re.compile(r"checkpoint[-_](\d{1,18})")
"""The name of a folder with a model at one step of its training."""
CHECKPOINTS = "checkpoints"
"""The folder in which `train` keeps those."""
ADAPTER_CONFIG = "adapter_config.json"
DESCRIPTIONS = [
    "config.json",
    "tokenizer*",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "*.model",
]
WEIGHTS = ["model*.safetensors*", "pytorch_model*.bin*"]
ADAPTER_WEIGHTS = ["adapter_model.safetensors", "adapter_model.bin"]
"""Of these two lists, the first pattern that matches is used."""


@dataclass(frozen=True)
class Repository:
    """A folder with a model, an adapter, or both."""

    name: str
    """What finds it again from any working folder."""
    folder: Path
    revision: str | None = None
    """Its commit, if it is from the Hub."""

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @property
    def has_adapter(self) -> bool:
        return (self.folder / ADAPTER_CONFIG).exists()

    def matching(self, *patterns: str) -> list[Path]:
        return sorted(
            {path for pattern in patterns for path in self.folder.glob(pattern) if path.is_file()}
        )

    def first_matching(self, patterns: list[str]) -> list[Path]:
        return next(filter(None, map(self.matching, patterns)), [])


@dataclass(frozen=True)
class ModelFiles:
    model: Repository
    adapter: Repository | None = None
    trust_remote_code: bool = False
    known_fingerprint: str | None = None
    """For a copy of files that have been hashed already."""

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def is_checkpoint(self) -> bool:
        """Whether it is in the format of Li et al.'s code."""
        folder = self.model.folder
        return (folder / CHECKPOINT_FILES[0]).exists() and not (folder / "config.json").exists()

    @property
    def marks(self) -> dict[str, str]:
        """What a run must record to know the model again, besides its fingerprint."""
        return {}

    @property
    def is_masked(self) -> bool:
        from agreebase.ingest.models.kinds import is_masked, load_config

        return (self.model.folder / "config.json").exists() and is_masked(load_config(self))

    @property
    def state_dict(self) -> Path | None:
        """The weights, if it is in the layout of Gulordava et al.'s code. The model's name may be that very file's."""
        model = self.model
        if (
            named := model.folder / Path(model.name).name
        ).suffix in STATE_DICTS and named.is_file():
            return named
        if self.is_checkpoint or (model.folder / "config.json").exists():
            return None
        found = model.matching(*(f"*{ending}" for ending in STATE_DICTS))
        if len(found) > 1:
            raise AgreebaseError(
                f"{model.name} holds {' and '.join(own.name for own in found[:3])}. Name one of them."
            )
        return next(iter(found), None)

    @property
    def tokenizer_folder(self) -> Path:
        """A trainer may save the tokenizer once, beside its checkpoints."""
        folder = self.model.folder
        is_bare = TRAINING_CHECKPOINT.fullmatch(folder.name) and not self.model.matching(
            *DESCRIPTIONS[1:]
        )
        return folder.parent if is_bare else folder

    @cached_property
    def model_paths(self) -> list[Path]:
        """The files on which scores depend. A stored fingerprint rests on their order."""
        model = self.model
        if self.is_checkpoint:
            paths = [model.folder / name for name in CHECKPOINT_FILES]
            if missing := [path.name for path in paths if not path.is_file()]:
                raise AgreebaseError(
                    f"The checkpoint in {model.folder} lacks {' and '.join(missing)}."
                )
            return paths
        if self.state_dict:
            if not (model.folder / VOCABULARY).is_file():
                raise AgreebaseError(
                    f"{self.state_dict} needs its list of words beside it, as {VOCABULARY}."
                )
            return [model.folder / VOCABULARY, self.state_dict]
        weights = model.first_matching(WEIGHTS)
        if not weights or not (model.folder / "config.json").exists():
            raise AgreebaseError(
                f"{model.name} is not a model: it needs config.json and model.safetensors."
            )
        beside = Repository(model.name, self.tokenizer_folder).matching(*DESCRIPTIONS[1:])
        return sorted({*model.matching(*DESCRIPTIONS, "*.py"), *beside}) + weights

    @cached_property
    def adapter_paths(self) -> list[Path]:
        if self.adapter is None:
            return []
        if not (weights := self.adapter.first_matching(ADAPTER_WEIGHTS)):
            raise AgreebaseError(f"The adapter {self.adapter.name} lacks {ADAPTER_WEIGHTS[0]}.")
        return [self.adapter.folder / ADAPTER_CONFIG, *weights]

    @cached_property
    def fingerprint(self) -> str:
        if self.known_fingerprint:
            return self.known_fingerprint
        whole = hashlib.sha256()
        for path in self.model_paths + self.adapter_paths:
            whole.update(path.name.encode() + file_hash(path))
        return whole.hexdigest()


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "agreebase")
    return Path(os.environ.get("AGREEBASE_CACHE") or default).expanduser()


def file_hash(path: Path) -> bytes:
    """A file's SHA-256, which is remembered until its size or one of its times changes, or it is replaced.

    Copying can set the time of modification, but not that of the last change of status. Windows lacks that one.
    """
    path = path.resolve()
    state = path.stat()
    stamp = f"{state.st_ino} {state.st_size} {state.st_mtime_ns} {state.st_ctime_ns}\n".encode()
    entry = cache_folder() / "hashes" / hashlib.sha256(os.fsencode(path)).hexdigest()
    with suppress(OSError):
        remembered = entry.read_bytes()
        if remembered[:-32] == stamp:
            return remembered[-32:]
    # Where times are whole seconds, a file written just now could change again and keep them.
    is_settled = state.st_ctime_ns % 10**9 or time.time() - state.st_ctime > 2
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    if is_settled:
        with suppress(OSError):
            entry.parent.mkdir(parents=True, exist_ok=True)
            entry.write_bytes(stamp + digest)
    return digest
