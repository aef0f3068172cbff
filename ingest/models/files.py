"""Finding a model's files, and fingerprinting them, without loading it."""

import hashlib
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agreebase.errors import AgreebaseError

FRENCH_SMALL = "french-small"
CHECKPOINT_FILES = ("model.yaml", "tokcodes", "lm_params.pt")

_DESCRIPTIONS = [
    "config.json",
    "tokenizer*",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "*.model",
]
_WEIGHTS = [["model*.safetensors*"], ["pytorch_model*.bin*"]]


@dataclass(frozen=True)
class ModelFiles:
    name: str
    """What finds the model again from any working folder."""
    folder: Path
    trust_remote_code: bool = False

    @property
    def is_checkpoint(self) -> bool:
        """Whether it is in the format of Li et al.'s code."""
        return (self.folder / CHECKPOINT_FILES[0]).exists() and not (self.folder / "config.json").exists()

    @cached_property
    def paths(self) -> list[Path]:
        """The files on which scores depend."""
        if self.is_checkpoint:
            paths = [self.folder / name for name in CHECKPOINT_FILES]
            if missing := [path.name for path in paths if not path.is_file()]:
                raise AgreebaseError(f"The checkpoint in {self.folder} lacks {' and '.join(missing)}.")
            return paths
        weights = next(filter(None, (self._matching(patterns) for patterns in _WEIGHTS)), None)
        if not weights or not (self.folder / "config.json").exists():
            raise AgreebaseError(f"{self.name} is not a model: it needs config.json and model.safetensors.")
        return self._matching([*_DESCRIPTIONS, "*.py"]) + weights

    def _matching(self, patterns: list[str]) -> list[Path]:
        return sorted({path for pattern in patterns for path in self.folder.glob(pattern) if path.is_file()})

    @cached_property
    def fingerprint(self) -> str:
        whole = hashlib.sha256()
        for path in self.paths:
            with path.open("rb") as file:
                whole.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()


def find_model(model: str | Path, *, trust_remote_code: bool = False) -> ModelFiles:
    """`french-small`, a folder, or a name on the Hugging Face Hub, which is downloaded once."""
    folder = Path(model).expanduser()
    if model == FRENCH_SMALL:
        return ModelFiles(FRENCH_SMALL, Path(__file__).parent / FRENCH_SMALL)
    if folder.is_dir():
        return ModelFiles(str(folder.resolve()), folder.resolve(), trust_remote_code)
    name = str(model)
    if folder.exists() or folder.is_absolute() or name.startswith(".") or name.count("/") > 1:
        raise AgreebaseError(f"There is no model folder {name}.")
    return ModelFiles(name, _download(name, trust_remote_code), trust_remote_code)


def _download(name: str, with_code: bool) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    others = _DESCRIPTIONS + ["*.py"] * with_code
    for weights in _WEIGHTS:
        try:
            is_here = try_to_load_from_cache(name, "config.json")
            with disable_progress_bars() if is_here else nullcontext():
                folder = Path(snapshot_download(name, allow_patterns=others + weights, ignore_patterns="*/*"))
        except Exception as error:  # The client raises its own errors, its HTTP library's, and ValueError.
            cause = str(error).strip().splitlines()[0]
            raise AgreebaseError(f"{name} is not a folder, and could not be had from Hugging Face: {cause}") from error
        if any(folder.glob(weights[0])):
            break
    return folder
