"""A job: a value that says what a run lacks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from agreebase.conditions import Condition
from agreebase.ingest.scoring.batches import Patch, Treatment
from agreebase.requests import (
    Request,
)

MISSING_SCHEMA = pl.Schema(
    {"item_id": pl.Int64(), "treatments": pl.List(pl.Int64), "layers": pl.List(pl.Int64)}
)
VERSIONS_SCHEMA = pl.Schema({"sentence_id": pl.Int64(), "item_id": pl.Int64()})


@dataclass(frozen=True, kw_only=True)
class Job:
    label: str
    requests: Mapping[str, Request]
    """By dataset: the request that does this job again."""
    missing: pl.DataFrame
    """Of `MISSING_SCHEMA`: a row for each item, with the places in `treatments` and the layers that it lacks."""
    treatments: Sequence[Treatment] = ()
    words: Sequence[Condition | int] = ()
    """For each treatment: the condition that chooses its words, or the position of its one word."""
    experiment: str | None = None
    """With one, the scores are interventions; without, predictions."""
    descriptions: pl.DataFrame | None = None
    """For an experiment: a row for each treatment, with the columns that describe it in `interventions`."""
    versions: pl.DataFrame = field(default_factory=VERSIONS_SCHEMA.to_frame)
    """The sentences, with no `item_id`, and the items' wrong versions, whose words lack their surprisal."""
    sentence_items: Sequence[int] = ()
    """Items that are scored as whole sentences too, though their files give only two forms."""
    donors: pl.DataFrame | None = None
    """For patches: a row for each donor of each item, as `jobs/donors.py` reads them."""

    @property
    def is_empty(self) -> bool:
        return self.missing.is_empty() and self.versions.is_empty()

    @property
    def n_donor_layers(self) -> int:
        return len({own.edit.layer for own in self.treatments if isinstance(own.edit, Patch)})

    @property
    def conditions(self) -> list[Condition]:
        return list(dict.fromkeys(words for words in self.words if isinstance(words, Condition)))


@dataclass
class Tally:
    """What a job stored."""

    n_scores: int = 0
    n_words: int = 0
    n_word_scores: int = 0
    lacking_surprisal: Counter[str] = field(default_factory=Counter)
    """The versions in which some words could not be scored, by reason."""
    skipped: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    """By treatment (None for whole items) and reason."""
