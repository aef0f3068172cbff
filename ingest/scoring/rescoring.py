"""How far scores in 16 bits are from float32's, and which of them are scored again."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from agreebase.ingest.arrays import Flags, Floats
from agreebase.ingest.scoring.batches import Batch
from agreebase.ingest.scoring.results import Result, Scores

_BAND_IN_ERRORS = 4
"""A whole corpus has larger errors than a sample of it."""


@dataclass(frozen=True)
class Precision:
    """How a job computes."""

    dtype: str = "float32"
    """Of the matrix products."""
    band: float = 0
    """A margin nearer to zero than this may have the wrong sign, and is scored again in float32."""
    error_limit: float = 0
    """If that changes one by more than this, its whole batch is scored again."""

    @classmethod
    def measured(cls, dtype: str, error: float, tolerance: float = np.inf) -> Self:
        """For a 16-bit precision whose largest error on a sample was `error`, and is to stay within `tolerance`."""
        band = _BAND_IN_ERRORS * error
        return cls(dtype, band, error_limit=min(band, tolerance))


FLOAT32 = Precision()


def _margins(scores: Scores) -> Floats:
    """(3, variants)"""
    return np.stack([scores.margin, scores.sentence_margin, scores.baseline_margin])


def close_variants(batch: Batch, scores: Scores, band: float) -> Flags:
    """Those with a decision inside the band. An item's untreated variants go with them, since they cost nothing."""
    margins = _margins(scores)
    decisions = margins if batch.judges_baselines else margins[:2]
    is_close = (np.abs(decisions) < band).any(axis=0)
    is_scored = ~np.isnan(margins).all(axis=0)
    is_untreated = batch.variants.words.lengths == 0
    item = batch.variants.item
    chosen: Flags = is_close | (is_scored & is_untreated & np.isin(item, item[is_close]))
    return chosen


def margin_error(rounded: Scores, exact: Scores) -> float:
    """The largest difference between two scorings of the same variants, in nats."""
    return _largest_difference(_margins(rounded), _margins(exact))


def result_error(rounded: Result, exact: Result) -> float:
    """The largest difference between two scorings of a batch, in a margin or in a word's surprisal, in nats."""
    error = margin_error(rounded.scores, exact.scores)
    if rounded.word_scores is None or exact.word_scores is None:
        return error
    return max(error, _largest_difference(rounded.word_scores.logp, exact.word_scores.logp))


def _largest_difference(first: Floats, second: Floats) -> float:
    """NaN stands for a score that neither has."""
    return float(np.nanmax(np.abs(first - second), initial=0))


def put_back(result: Result, is_chosen: Flags, exact: Result) -> None:
    """Write the float32 scores of the chosen variants over their 16-bit ones."""
    for field in fields(Scores):
        getattr(result.scores, field.name)[is_chosen] = getattr(exact.scores, field.name)
    result.scores.is_rescored[is_chosen] = True
    if result.donor_margins is not None:
        result.donor_margins[is_chosen] = exact.donor_margins
