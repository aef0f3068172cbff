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
