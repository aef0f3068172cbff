"""What a loaded model says about itself. Nothing here needs torch."""

import platform
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata

from agreebase.diagnostics import Diagnostic


@dataclass(frozen=True)
class Abilities:
    """What the self-test has shown that a model does right.

    With none of these, it gets one plain pass for each sequence.

    Attributes:
        takes_masks: It obeys an attention mask that hides some pieces from others.
        takes_trees: Sequences with a common prefix can share one row of a batch.
        skips_unread_rows: Its last feed-forward layer can be left out where no score is read.
        takes_scopes: It obeys masks that hold in some blocks and heads only.
    """

    takes_masks: bool = False
    takes_trees: bool = False
    skips_unread_rows: bool = False
    takes_scopes: bool = False


@dataclass(frozen=True, kw_only=True)
class ModelFacts:
    """What a back end tells a job about its model. A Ray worker sends it back pickled.

    Attributes:
        kind: "causal" or "masked".
        architecture: The name of its architecture, such as "llama".
        device: Where it runs, as the user is told.
        fast_dtypes: The 16-bit precisions that "auto" may take, if they err little.
        n_layers: Its number of blocks. Layer 0 is the input of the first.
        n_heads: The attention heads in a block. None if it has none, or if blocks differ.
        width: The length of a stored vector.
        n_parameters: How many numbers its weights hold.
        pieces_in_a_pass: The most pieces that one forward pass takes.
        abilities: What it passed the self-test for.
        why_no_masks: What the self-test found against masks.
        why_no_scopes: What it found against masks in single blocks and heads.
        has_item_vectors: Whether a word has a vector for each item of its sentence, and not one
            for all.
        last_hidden_word: Of the words before a target, the last that can be hidden, counted from
            the target.
        last_editable_layer: The last layer whose states bear on a score.
        default_context: The `context` of a run that names none. None if there is no such choice.
        default_pll: The `pll` of a run that names none. None if there is no such choice.
        passes_per_item: About how many forward passes an item takes.
        tokenizer_warning: What transformers said, if it said that the pieces may be wrong.
        settings: Whatever else says how it is scored. The run stores these.
        versions: Those of `package_versions`, where the model runs.
        notes: What the user should know about how it was loaded.
    """

    kind: str
    architecture: str
    device: str
    fast_dtypes: tuple[str, ...] = ()
    n_layers: int
    n_heads: int | None
    width: int
    n_parameters: int
    pieces_in_a_pass: int
    abilities: Abilities
    why_no_masks: str | None = None
    why_no_scopes: str | None = None
    has_item_vectors: bool = False
    last_hidden_word: int = -2
    last_editable_layer: int
    default_context: str | None = None
    default_pll: str | None = None
    passes_per_item: int = 1
    tokenizer_warning: str | None = None
    settings: dict[str, str]
    versions: dict[str, str]
    notes: tuple[Diagnostic, ...] = ()


def package_versions() -> dict[str, str]:
    """Return the versions of Python and of the packages that bear on a score, by name."""
    versions = {"python": platform.python_version()}
    for package in ("agreebase", "torch", "transformers", "tokenizers", "numpy", "duckdb"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
