"""What a loaded model says about itself. Nothing here needs torch."""

import platform
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata


@dataclass(frozen=True)
class Abilities:
    """What a model has been shown to do right. With none of these it gets one plain pass for each sequence."""

    takes_masks: bool = False
    takes_trees: bool = False
    skips_unread_rows: bool = False
    takes_scopes: bool = False
    """Masks in some blocks and heads only."""


@dataclass(frozen=True, kw_only=True)
class ModelFacts:
    kind: str
    architecture: str
    device: str
    fast_dtypes: tuple[str, ...] = ()
    """The 16-bit precisions that `auto` may take, if they err little."""
    n_layers: int
    n_heads: int | None
    width: int
    n_parameters: int
    pieces_in_a_pass: int
    abilities: Abilities
    why_no_masks: str | None = None
    """What the self-test found against masks."""
    why_no_scopes: str | None = None
    """What it found against masks in single blocks and heads."""
    has_item_vectors: bool = False
    """Whether a word has a vector for each item of its sentence, and not one for all."""
    last_hidden_word: int = -2
    """Of the words before a target, the last that can be hidden, counted from the target."""
    last_editable_layer: int
    """The last layer whose states bear on a score."""
    default_context: str | None = None
    """The `context` of a run that names none. None if the model has no such choice."""
    default_pll: str | None = None
    """The `pll` of a run that names none. None if the model has no such choice."""
    passes_per_item: int = 1
    """About how many forward passes an item takes."""
    tokenizer_warning: str | None = None
    settings: dict[str, str]
    """Whatever else says how it is scored."""
    versions: dict[str, str]
    notes: tuple[str, ...] = ()
    """What the user should know about how it was loaded."""


def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in ("agreebase", "torch", "transformers", "tokenizers", "numpy", "duckdb"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
