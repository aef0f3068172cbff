"""Which model, at which revision and with which adapter; and where it may run. Nothing here needs torch."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agreebase.errors import AgreebaseError
from agreebase.ingest.models import hub
from agreebase.ingest.models.files import ADAPTER_CONFIG, STATE_DICTS, ModelFiles, Repository
from agreebase.paths import is_absolute

FRENCH_SMALL = "french-small"
OWN_MODEL = "python:"
"""What starts the name of a model that was given as a Python object."""
DTYPES = ("auto", "float32", "float16", "bfloat16")
CONTEXTS = ("sentence", "prefix")
PLLS = ("word-l2r", "original", "none")
"""Of these two, the first is the default."""


@dataclass(frozen=True)
class Resources:
    """What one worker may use."""

    device: str = "auto"
    max_memory: int | None = None
    """The bytes that the weights may take on each device."""


@dataclass(frozen=True)
class ModelSpec:
    name: str
    """`french-small`, a folder, or a name on the Hugging Face Hub. It may be an adapter's, which names its base."""
    revision: str | None = None
    """A branch, a tag or a commit on the Hub."""
    adapter: str | None = None
    """A LoRA adapter: a folder, or NAME[@REVISION] on the Hub."""
    dtype: str = "auto"
    """Of the matrix products. "auto" is float32, or on a GPU 16 bits if those are measured to err little."""
    trust_remote_code: bool = False
    context: str | None = None
    """With `pll`: how a masked model is scored. None is the default, or what a named run has."""
    pll: str | None = None

    def __str__(self) -> str:
        """The model as the user named it, which a run records."""
        return (
            self.name
            + f"@{self.revision}" * bool(self.revision)
            + f" + {self.adapter}" * bool(self.adapter)
        )

    @property
    def suffix(self) -> str:
        """For a name: the settings that are not the default ones."""
        defaults = (None, "auto", "float32", CONTEXTS[0], PLLS[0])
        settings = (self.context, "no-pll" if self.pll == "none" else self.pll, self.dtype)
        return "".join(f"-{own}" for own in settings if own not in defaults)

    def __post_init__(self) -> None:
        if self.dtype not in DTYPES:
            raise AgreebaseError(
                f"Unknown dtype {self.dtype!r}. Use auto, float32, float16 or bfloat16."
            )
        for option, value, known in (("context", self.context, CONTEXTS), ("pll", self.pll, PLLS)):
            if value not in (None, *known):
                raise AgreebaseError(f"--{option} is {' or '.join(known)}, not {value!r}.")

    def find(self) -> ModelFiles:
        """The files on this machine. Those of the Hub are downloaded once."""
        model, adapter = self._find(self.name, self.revision), None
        if model.has_adapter:
            adapter = model
            model = (
                self._find(_base_of(adapter), None)
                if not (model.folder / "config.json").exists()
                else model
            )
        if self.adapter:
            name, _, revision = (
                (self.adapter, "", "") if _is_folder(self.adapter) else self.adapter.partition("@")
            )
            named = self._find(name, revision or None)
            if not named.has_adapter:
                raise AgreebaseError(f"{name} is not an adapter: it has no {ADAPTER_CONFIG}.")
            if adapter and adapter.folder != named.folder:
                raise AgreebaseError(
                    f"{self.name} has an adapter of its own, and only one can be applied."
                )
            adapter = named
        return ModelFiles(model, adapter, self.trust_remote_code)

    def _find(self, name: str, revision: str | None) -> Repository:
        folder = Path(name).expanduser()
        is_state_dict = folder.suffix in STATE_DICTS and folder.is_file()
        if name == FRENCH_SMALL or folder.is_dir() or is_state_dict:
            if revision:
                raise AgreebaseError(
                    f"--revision is for a model on the Hugging Face Hub, and {name} is on this machine."
                )
            if name == FRENCH_SMALL:
                return Repository(name, Path(__file__).parent / name)
            if is_state_dict:
                return Repository(
                    str(folder.parent.resolve() / folder.name), folder.parent.resolve()
                )
            return Repository(str(folder.resolve()), folder.resolve())
        if (
            folder.exists()
            or is_absolute(str(folder))
            or name.startswith(".")
            or name.count("/") > 1
            or "\\" in name
        ):
            raise AgreebaseError(f"There is no model folder {name}.")
        return hub.download(name, revision, with_code=self.trust_remote_code)


def _is_folder(name: str) -> bool:
    return Path(name).expanduser().is_dir() or is_absolute(name)


def _base_of(adapter: Repository) -> str:
    try:
        base = json.loads((adapter.folder / ADAPTER_CONFIG).read_bytes())["base_model_name_or_path"]
    except (KeyError, TypeError, ValueError):
        base = None
    if not isinstance(base, str) or not base:
        raise AgreebaseError(
            f"{adapter.name} is an adapter that names no base. Give it as --adapter, with a --model."
        )
    return base


def source_of(model: str) -> Literal["bundled", "folder", "hub", "python"]:
    """Return where a model is, from the name that `ModelFiles` gives it."""
    if model == FRENCH_SMALL:
        return "bundled"
    if model.startswith(OWN_MODEL):
        return "python"
    return "folder" if is_absolute(model) else "hub"


def training_of(model: str) -> tuple[str, str] | tuple[None, None]:
    """Return the recipe and the seed of a model that `train` made, from its `training.json`.

    The recipe is a checksum of all its settings but the seed. Any other model has neither.
    """
    folder = Path(__file__).parent / model if model == FRENCH_SMALL else Path(model)
    if not folder.is_absolute():
        return None, None
    try:
        record = json.loads((folder / "training.json").read_bytes())
        settings = json.dumps([record["preset"], record["text"]], sort_keys=True)
        return hashlib.sha256(settings.encode()).hexdigest()[:16], str(record["seed"])
    except (KeyError, OSError, TypeError, ValueError):
        return None, None
