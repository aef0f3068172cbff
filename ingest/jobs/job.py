"""A job: a value that says what a run lacks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from agreebase.conditions import Condition
from agreebase.ingest.scoring.batches import ComponentPatch, Patch, Treatment
from agreebase.requests import Request

MISSING_SCHEMA = pl.Schema(
    {"item_id": pl.Int64(), "treatments": pl.List(pl.Int64), "layers": pl.List(pl.Int64)}
)
VERSIONS_SCHEMA = pl.Schema({"sentence_id": pl.Int64(), "item_id": pl.Int64()})


@dataclass(frozen=True, kw_only=True)
class Job:
    """Some items, each with the treatments to score it under and the layers to keep of it."""

    label: str
    """What its progress bar says."""
    requests: Mapping[str, Request]
    """By dataset, the request that does this job again. A job that stores nothing has none."""
    missing: pl.DataFrame
    """A row for each `item_id`, with the `treatments` (by their places) and `layers` it lacks."""
    treatments: Sequence[Treatment] = ()
    words: Sequence[Condition | int] = ()
    """For each treatment, the condition that chooses its words or the position of its one word."""
    experiment: str | None = None
    """With a name here, the scores are stored as interventions; without, as predictions."""
    inspection: str | None = None
    """What to store of the items in place of scores, if anything: their attention or their lens."""
    descriptions: pl.DataFrame | None = None
    """For an experiment, a row for each treatment with the columns that describe it."""
    versions: pl.DataFrame = field(default_factory=VERSIONS_SCHEMA.to_frame)
    """What lacks its surprisal: sentences, with a null `item_id`, and items' wrong versions."""
    sentence_items: Sequence[int] = ()
    """The items to score as whole sentences too, though their files give only two forms."""
    donors: pl.DataFrame | None = None
    """For patches, a row for each donor of each item, as `batching.donors_of` reads them."""

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to compute."""
        return self.missing.is_empty() and self.versions.is_empty()

    @property
    def n_donor_layers(self) -> int:
        """The number of layers at which the donors' states must be held in memory."""
        edits = [treatment.edit for treatment in self.treatments]
        layers = {edit.layer for edit in edits if isinstance(edit, Patch)}
        for edit in edits:
            if isinstance(edit, ComponentPatch):
                layers.update(edit.units)
        return len(layers)

    @property
    def conditions(self) -> list[Condition]:
        """The distinct conditions that choose the treatments' words."""
        return list(dict.fromkeys(words for words in self.words if isinstance(words, Condition)))


@dataclass
class Tally:
    """What a job stored."""

    n_scores: int = 0
    n_words: int = 0
    """The words that got vectors."""
    n_word_scores: int = 0
    lacking_surprisal: Counter[str] = field(default_factory=Counter)
    """The versions in which some words could not be scored, counted by reason."""
    skipped: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    """What was left out, counted by treatment (None for whole items) and reason."""
