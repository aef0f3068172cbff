"""Tests, and the intervals of probes. Every other interval is a SQL macro: see `sql/views/00_intervals.sql`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from scipy.special import stdtr, stdtrit

from agreebase.database.sqltext import empty_database

ALPHA = 0.05
_FEW_CLUSTERS = 30


class Estimate(NamedTuple):
    """A figure with its 95% interval, whose ends are None if they cannot be told."""

    value: float
    low: float | None
    high: float | None
    df: float = np.inf
    """The degrees of freedom behind the interval."""

    def p_value(self, null: float = 0) -> float:
        """The two-sided test that the interval implies: it is under 0.05 just when the interval leaves out `null`."""
        end = self.low if self.value > null else self.high
        if end is None or abs(self.value - null) < 1e-9:
            return 1.0
        if end == self.value:
            return 0.0
        t = stdtrit(self.df, 1 - ALPHA / 2) * abs(self.value - null) / abs(self.value - end)
        return float(2 * stdtr(self.df, -t))

    def exceeds(self, other: "Estimate") -> bool:
        """Whether it is clearly the greater. Intervals that do not overlap show that however the two are correlated."""
        return self.low is not None and other.high is not None and self.low > other.high


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment, for having looked at all of these tests."""
    order = np.argsort(p_values)
    n_tests_left = np.arange(len(order), 0, -1)
    adjusted = np.maximum.accumulate(n_tests_left * np.asarray(p_values)[order]).clip(max=1)
    return list(map(float, adjusted[np.argsort(order)]))


def are_clear(estimates: Sequence[Estimate], nulls: Sequence[float] | None = None) -> list[bool]:
    """Whether each differs from its null, by default from 0, once all of them are allowed for."""
    tests = zip(estimates, nulls or [0] * len(estimates), strict=True)
    return [p < ALPHA for p in holm([estimate.p_value(null) for estimate, null in tests])]


@lru_cache(maxsize=4096)
def wilson(share: float, n: float) -> tuple[float, float]:
    with empty_database().cursor() as connection:
        sql = "select wilson_low($1 * $2, $2), wilson_high($1 * $2, $2)"
        low, high = connection.execute(sql, [float(share), float(n)]).fetchall()[0]
    return low, high


def bootstrapped_accuracy(
    accuracy: float, resampled: npt.NDArray[np.float64], n_clusters: float
) -> tuple[float, float, float]:
    """The accuracy, and the percentile interval of its resamples.

    A bootstrap of a perfect score has no width, and that of a few clusters too little. So the interval reaches
    as far as Wilson's does from a perfect score; and, with few clusters, from this score.
    """
    low, high = (
        np.nanquantile(resampled, [0.025, 0.975]) if np.isfinite(resampled).any() else (0, 1)
    )
    low_of_perfect, _ = wilson(1, n_clusters)
    low, high = min(low, accuracy, low_of_perfect), max(high, accuracy, 1 - low_of_perfect)
    if n_clusters < _FEW_CLUSTERS:
        wilsons_low, wilsons_high = wilson(accuracy, n_clusters)
        low, high = min(low, wilsons_low), max(high, wilsons_high)
    return accuracy, float(low), float(high)
