"""Which model the user names, and where it may run. Nothing here needs torch."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agreebase.conventions import DEFAULT_CONVENTIONS, Conventions
from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError
from agreebase.ingest.models import hub
from agreebase.ingest.models.files import ADAPTER_CONFIG, STATE_DICTS, ModelFiles, Repository
from agreebase.paths import is_absolute
from agreebase.requests import Context, Dtype, Pll, StartToken, WordEnd

FRENCH_SMALL = "french-small"
PYTHON_PREFIX = "python:"
"""What starts the name of a model that was loaded in Python."""
DEFAULT_CONTEXT: Context = "sentence"
DEFAULT_PLL: Pll = "word-l2r"

_FRENCH_SMALL_FOLDER = Path(__file__).parent / FRENCH_SMALL


@dataclass(frozen=True)
class Resources:
    """What one worker may use.

    Attributes:
        device: A name that `devices.usable_devices` takes.
        max_memory: The bytes that the weights may take on each device.
    """

    device: str = "auto"
    max_memory: int | None = None


@dataclass(frozen=True)
class ModelSpec:
    """A model as the user names it, and how it is to be scored.

    Attributes:
        name: `french-small`, a folder, or a name on the Hugging Face Hub. It may be an adapter's,
            which names its base.
        revision: A branch, a tag or a commit on the Hub.
        adapter: A LoRA adapter: a folder, or NAME[@REVISION] on the Hub.
        dtype: The precision of the matrix products. "auto" is float32, or on a GPU 16 bits if
            those are measured to err little.
        trust_remote_code: Whether code that comes with the model may run.
        context: What a masked model reads. None is the default, or what a named run has.
        pll: How a masked model scores a whole sentence. None is as for `context`.
        start_token: One of its `conventions`. None is as for `context`.
        leading_space: Another of them.
        word_end: The third.
    """

    name: str
    revision: str | None = None
    adapter: str | None = None
    dtype: Dtype = "auto"
    trust_remote_code: bool = False
    context: Context | None = None
    pll: Pll | None = None
    start_token: StartToken | None = None
    leading_space: bool | None = None
    word_end: WordEnd | None = None

    def __str__(self) -> str:
        """Return the model as the user named it, which a run records."""
        text = self.name
        if self.revision:
            text += f"@{self.revision}"
        if self.adapter:
            text += f" + {self.adapter}"
        return text

    def conventions(self, otherwise: Conventions = DEFAULT_CONVENTIONS) -> Conventions:
        """Return the conventions that were asked for, with these for any that was not."""
        has_space = otherwise.leading_space if self.leading_space is None else self.leading_space
        return Conventions(
            start_token=self.start_token or otherwise.start_token,
            leading_space=bool(has_space),
            word_end=self.word_end or otherwise.word_end,
        )

    @property
    def suffix(self) -> str:
        """The settings that are not the default ones, as the end of a run's name."""
        suffix = ""
        if self.context not in (None, DEFAULT_CONTEXT):
            suffix += f"-{self.context}"
        if self.pll not in (None, DEFAULT_PLL):
            suffix += "-no-pll" if self.pll == "none" else f"-{self.pll}"
        suffix += self.conventions().suffix
        if self.dtype not in ("auto", "float32"):
            suffix += f"-{self.dtype}"
        return suffix

    def find(self) -> ModelFiles:
        """Return the model's files on this machine. Those of the Hub are downloaded once."""
        model = self._find(self.name, self.revision)
        adapter = None
        if model.has_adapter:
            adapter = model
            if not adapter.has_config:
                model = self._find(_base_of(adapter), None)
        if self.adapter:
            named = self._find_adapter(self.adapter)
            if adapter and adapter.folder != named.folder:
                raise AgreebaseError(
                    f"{self.name} has an adapter of its own, and only one can be applied.",
                    code="two-adapters",
                )
            adapter = named
        return ModelFiles(model, adapter, self.trust_remote_code)

    def _find_adapter(self, name: str) -> Repository:
        revision = None
        if not (Path(name).expanduser().is_dir() or is_absolute(name)):
            name, _, revision = name.partition("@")
        adapter = self._find(name, revision or None)
        if not adapter.has_adapter:
            raise AgreebaseError(
                f"{name} is not an adapter: it has no {ADAPTER_CONFIG}.", code="not-an-adapter"
            )
        return adapter

    def _find(self, name: str, revision: str | None) -> Repository:
        local = _find_local(name)
        if local and revision:
            raise AgreebaseError(
                Option("revision"),
                f" is for a model on the Hugging Face Hub, and {name} is on this machine.",
                code="revision-of-local-model",
            )
        if local:
            return local
        if _looks_like_a_path(name):
            raise AgreebaseError(f"There is no model folder {name}.", code="no-model-folder")
        return hub.download(name, revision, with_code=self.trust_remote_code)


def _find_local(name: str) -> Repository | None:
    """Return the bundled model, the folder or the state dict that has this name, if one has."""
    if name == FRENCH_SMALL:
        return Repository(name, _FRENCH_SMALL_FOLDER)
    path = Path(name).expanduser()
    if path.suffix in STATE_DICTS and path.is_file():
        folder = path.parent.resolve()
        return Repository(str(folder / path.name), folder)
    if path.is_dir():
        return Repository(str(path.resolve()), path.resolve())
    return None


def _looks_like_a_path(name: str) -> bool:
    path = Path(name).expanduser()
    return (
        path.exists()
        or is_absolute(str(path))
        or name.startswith(".")
        or name.count("/") > 1
        or "\\" in name
    )


def _base_of(adapter: Repository) -> str:
    """Return the name of the model that an adapter was trained on."""
    try:
        base = json.loads((adapter.folder / ADAPTER_CONFIG).read_bytes())["base_model_name_or_path"]
    except (KeyError, TypeError, ValueError):
        base = None
    if not isinstance(base, str) or not base:
        raise AgreebaseError(
            f"{adapter.name} is an adapter that names no base. Give it as ",
            Option("adapter"),
            ", with a ",
            Option("model"),
            ".",
            code="adapter-without-base",
        )
    return base


def source_of(model: str) -> Literal["bundled", "folder", "hub", "python"]:
    """Return where a model is, from the name that `ModelFiles` gives it."""
    if model == FRENCH_SMALL:
        return "bundled"
    if model.startswith(PYTHON_PREFIX):
        return "python"
    return "folder" if is_absolute(model) else "hub"


def training_of(model: str) -> tuple[str, str] | tuple[None, None]:
    """Return the recipe and the seed of a model that `train` made, from its `training.json`.

    The recipe is a checksum of all its settings but the seed. Any other model has neither.
    """
    folder = _FRENCH_SMALL_FOLDER if model == FRENCH_SMALL else Path(model)
    if not folder.is_absolute():
        return None, None
    try:
        record = json.loads((folder / "training.json").read_bytes())
        settings = json.dumps([record["preset"], record["text"]], sort_keys=True)
        return hashlib.sha256(settings.encode()).hexdigest()[:16], str(record["seed"])
    except (KeyError, OSError, TypeError, ValueError):
        return None, None
