"""What probing produces, on its way into the warehouse."""

from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from agreebase.analyses.probes.accuracy import Figures, Measure


class Analysis(NamedTuple):
    """A row of `probe_analyses`."""

    analysis_id: int
    run: str
    dataset: str
    phenomenon: str | None
    feature: str | None
    analysis: str
    split: str
    layer: int
    n_items: int
    max_words: int
    inputs: str
    pattern: str | None = None
    predicate: str | None = None
    label: str | None = None


class CellName(NamedTuple):
    """What tells a cell from the others of its analysis."""

    region: str | None = None
    upos: str | None = None
    slot: str | None = None
    slot_index: int | None = None
    dimension_set: str | None = None


@dataclass(frozen=True)
class Probe:
    """One cell and one seed. A probe that could not be fitted has only its status."""

    seed: int
    status: str
    cell: CellName = field(default_factory=CellName)
    dimensions: list[int] | None = None
    n_words: int = 0
    n_sampled: int = 0
    n_train: int | None = None
    measures: dict[str, Measure] = field(default_factory=dict)
    """By test subset."""
    outcomes: pl.DataFrame | None = None
    """`item_id`, `position` and `is_correct`, for each test word."""


class SparseStep(NamedTuple):
    """A step of an L1 path."""

    seed: int
    step: int
    c: float
    dimensions: list[int]
    figures: Figures
    accuracy_without: float | None
    balanced_without: float | None
    is_selected: bool
    is_converged: bool
