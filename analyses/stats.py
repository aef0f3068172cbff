"""Tests of estimates, and the intervals of probes.

Every other interval is a SQL macro, of `sql/views/00_intervals.sql` or built on those.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from agreebase.database.sqltext import empty_database

ALPHA = 0.05
"""The level of every test."""
_FEW_CLUSTERS = 30


class Estimate(NamedTuple):
    """A figure with its 95% interval.

    Attributes:
        value: The figure.
        low: The lower end of the interval, or None if it cannot be told.
        high: The upper end, likewise.
        df: The degrees of freedom behind the interval.
    """

    value: float
    low: float | None
    high: float | None
    df: float = np.inf

    def p_value(self, null: float = 0) -> float:
        """Return the two-sided p-value. It is under 0.05 just if the interval leaves out `null`."""
        # Importing SciPy takes a fifth of the time of a command such as `sql`.
        from scipy.special import stdtr, stdtrit

        nearer_end = self.low if self.value > null else self.high
        if nearer_end is None or abs(self.value - null) < 1e-9:
            return 1.0
        if nearer_end == self.value:
            return 0.0
        critical_t = stdtrit(self.df, 1 - ALPHA / 2)
        t = critical_t * abs(self.value - null) / abs(self.value - nearer_end)
        return float(2 * stdtr(self.df, -t))

    def exceeds(self, other: "Estimate") -> bool:
        """Return whether this is clearly the greater.

        Intervals that do not overlap show that, however the two figures are correlated.
        """
        return self.low is not None and other.high is not None and self.low > other.high


def holm(p_values: Sequence[float]) -> list[float]:
    """Return these p-values in their order, adjusted by Holm's method for having seen them all."""
    order = np.argsort(p_values)
    n_tests_left = np.arange(len(order), 0, -1)
    adjusted = np.maximum.accumulate(n_tests_left * np.asarray(p_values)[order]).clip(max=1)
    return list(map(float, adjusted[np.argsort(order)]))


def are_clear(estimates: Sequence[Estimate], nulls: Sequence[float] | None = None) -> list[bool]:
    """Return whether each estimate differs from its null (by default 0), after Holm's method."""
    nulls = nulls or [0] * len(estimates)
    p_values = [estimate.p_value(null) for estimate, null in zip(estimates, nulls, strict=True)]
    return [p_value < ALPHA for p_value in holm(p_values)]


@lru_cache(maxsize=4096)
def wilson(share: float, n: float) -> tuple[float, float]:
    """Return Wilson's 95% interval of a share of `n` trials, by the macros that SQL uses too.

    scipy's takes only whole counts, which a balanced accuracy of clusters does not give.
    """
    sql = "select wilson_low($1 * $2, $2), wilson_high($1 * $2, $2)"
    with empty_database().cursor() as connection:
        low, high = connection.execute(sql, [float(share), float(n)]).fetchall()[0]
    return low, high


def bootstrapped_accuracy(
    accuracy: float, resampled: npt.NDArray[np.float64], n_clusters: float
) -> tuple[float, float, float]:
    """Return an accuracy, and the ends of the 95% percentile interval of its resamples.

    A bootstrap of a perfect score has no width, and that of a few clusters has too little. So the
    interval reaches as far as Wilson's does from a perfect score; and, with few clusters, as far as
    Wilson's does from this score.

    Args:
        accuracy: The accuracy on all the data.
        resampled: (resample,) The accuracy on each resample of the clusters, or NaN.
        n_clusters: How many independent clusters the data are worth. It need not be whole.
    """
    if np.isfinite(resampled).any():
        low, high = np.nanquantile(resampled, [0.025, 0.975])
    else:
        low = 0
        high = 1
    low_of_perfect, _ = wilson(1, n_clusters)
    low = min(low, accuracy, low_of_perfect)
    high = max(high, accuracy, 1 - low_of_perfect)
    if n_clusters < _FEW_CLUSTERS:
        wilson_low, wilson_high = wilson(accuracy, n_clusters)
        low = min(low, wilson_low)
        high = max(high, wilson_high)
    return accuracy, float(low), float(high)
