"""Which margins of a bfloat16 pass are scored again in float32."""

from dataclasses import dataclass, fields

import numpy as np

from agreebase.ingest.scoring.arrays import Flags, Floats
from agreebase.ingest.scoring.batches import Batch
from agreebase.ingest.scoring.results import Scores

N_SAMPLED_ITEMS = 64
_SAMPLED_VARIANTS_OF_AN_ITEM = 4
_WIDTH_IN_ERRORS = 2


@dataclass(frozen=True)
class Band:
    """What is known of a model's error in bfloat16."""

    largest_error: float = 0
    n_items_to_sample: int = N_SAMPLED_ITEMS
    """Some margins of a command's first items are scored again whatever their size, to measure the error."""

    @property
    def width(self) -> float:
        """A margin nearer to zero than this may have the wrong sign."""
        return _WIDTH_IN_ERRORS * self.largest_error

    def merged(self, other: "Band") -> "Band":
        return Band(max(self.largest_error, other.largest_error), min(self.n_items_to_sample, other.n_items_to_sample))


def _margins(scores: Scores) -> Floats:
    return np.stack([scores.margin, scores.sentence_margin, scores.baseline_margin])


def to_rescore(batch: Batch, scores: Scores, band: Band) -> Flags:
    """The close variants and the sample. An item's untreated variants go with any other, since they cost nothing."""
    margins, item = _margins(scores), batch.variants.item
    is_open = ~np.isnan(margins).all(axis=0) & ~scores.is_rescored
    is_chosen = is_open & (np.abs(margins[: 2 + batch.judges_baselines]) < band.width).any(axis=0)
    if band.n_items_to_sample > 0:
        draw = np.random.default_rng(0)
        for row in draw.permutation(np.unique(item[is_open]))[: band.n_items_to_sample]:
            is_chosen[draw.permutation(np.flatnonzero(is_open & (item == row)))[:_SAMPLED_VARIANTS_OF_AN_ITEM]] = True
    chosen: Flags = is_chosen | (is_open & (batch.variants.words.lengths == 0) & np.isin(item, item[is_chosen]))
    return chosen


def put_back(batch: Batch, scores: Scores, is_chosen: Flags, exact: Scores, band: Band) -> Band:
    """Write the float32 scores over the chosen ones. Returns the band that their errors call for."""
    error = float(np.nanmax(np.abs(_margins(scores[is_chosen]) - _margins(exact))))
    for field in fields(Scores):
        getattr(scores, field.name)[is_chosen] = getattr(exact, field.name)
    scores.is_rescored[is_chosen] = True
    n_items = len(np.unique(batch.variants.item[is_chosen]))
    return band.merged(Band(error, max(0, band.n_items_to_sample - n_items)))
