"""Intervals and tests. Those with a closed form are SQL macros, which this module calls rather than repeats."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from scipy.special import bdtr

from agreebase.database.sqltext import empty_database

_FEW_SENTENCES = 30


class Estimate(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


def _evaluate(expressions: str, **values: float) -> Estimate:
    with empty_database().cursor() as connection:
        parameters = {name: float(value) for name, value in values.items()}
        return Estimate(*connection.execute(f"select {expressions}", parameters).fetchall()[0])


@lru_cache(maxsize=4096)
def wilson(share: float, n: float) -> Estimate:
    return _evaluate("$share, wilson_low($share * $n, $n), wilson_high($share * $n, $n)", share=share, n=n)


def wilson_over_frames(share: float, variance: float, n: float, n_frames: float, n_rarer: float) -> Estimate:
    """For `n` items in `n_frames` frames, of which `n_rarer` have the rarer outcome. `variance` is the share's."""
    worth = "$n / design_effect($variance, $share * (1 - $share) / $n, $n, $n_frames, $n_rarer)"
    ends = f"$share, wilson_low($share * {worth}, {worth}), wilson_high($share * {worth}, {worth})"
    return _evaluate(ends, share=share, variance=variance, n=n, n_frames=n_frames, n_rarer=n_rarer)


def bootstrapped_accuracy(accuracy: float, resampled: npt.NDArray[np.float64], n_sentences: float) -> Estimate:
    """The percentile interval of an accuracy's resamples.

    A bootstrap of a perfect score has no width, and that of a few sentences too little. So the interval reaches
    as far as Wilson's does from a perfect score; and, with few sentences, from this score.
    """
    low, high = np.nanquantile(resampled, [0.025, 0.975]) if np.isfinite(resampled).any() else (0, 1)
    perfect = wilson(1, n_sentences)
    low, high = min(low, accuracy, perfect.low), max(high, accuracy, 1 - perfect.low)
    if n_sentences < _FEW_SENTENCES:
        own = wilson(accuracy, n_sentences)
        low, high = min(low, own.low), max(high, own.high)
    return Estimate(accuracy, float(low), float(high))


def mcnemar_p(n_only_first: int, n_only_other: int) -> float:
    """The exact test that two models are right equally often, from the items on which they differ."""
    n = n_only_first + n_only_other
    return min(1.0, 2 * float(bdtr(min(n_only_first, n_only_other), n, 0.5))) if n else 1.0
