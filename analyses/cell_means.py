"""The means of a design's cells and their weighted sums, with intervals that take frames, not items, as independent."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from scipy.stats import norm
from statsmodels.regression.linear_model import WLS
from statsmodels.stats.contrast import ContrastResults
from statsmodels.stats.sandwich_covariance import cov_cluster

from agreebase.analyses.stats import wilson_over_frames

Integers = npt.NDArray[np.int64]
Floats = npt.NDArray[np.float64]

FEWEST_FRAMES = 4
FEWEST_ERRORS = 5
"""With fewer frames that have an error, or fewer that have none, the spread of an accuracy cannot be told."""
_ROUNDING = 1e-10
"""A figure this small beside the means is what floating point leaves of 0."""


class Inference(NamedTuple):
    estimate: float | None
    ci_low: float | None = None
    ci_high: float | None = None
    p_value: float | None = None
    n: int = 0
    n_clusters: int = 0
    note: str | None = None
    """Why a figure is missing, or what to know of it."""


class CellMeans:
    """A regression on the cells, with Bell and McCaffrey's cluster-robust variance (CR2).

    With one item of each cell in each frame, its tests are paired t-tests. Between frames, its variance is Welch's.
    """

    def __init__(self, cells: Integers, frames: Integers, n: Integers, totals: Floats, *, is_accuracy: bool) -> None:
        """A row for each frame in each cell: its `n` items and the sum of their figures. Cells count from 0."""
        self._cells, self._frames, self._n, self._totals = cells, frames, n, totals
        self._is_accuracy = is_accuracy
        indicators = np.equal.outer(cells, np.arange(cells.max() + 1)).astype(np.float64)
        fit = WLS(totals / n, indicators, weights=n).fit(method="qr")
        self._n_items, self._n_frames = np.bincount(cells, n), np.bincount(cells)
        self._means = np.bincount(cells, totals) / self._n_items
        # A frame's leverage is its share of the cell. A cell of one frame has no residual, and gets no interval.
        rest = np.maximum(1 - n / self._n_items[cells], 1e-9)
        scores = indicators * (n * fit.resid / np.sqrt(rest))[:, None]
        numbered = np.unique(frames, return_inverse=True)[1]
        self._covariance = cov_cluster((scores, fit.normalized_cov_params), numbered, use_correction=False)

    def mean(self, cell: int) -> Inference:
        weights = np.eye(len(self._means))[cell]
        if not self._is_accuracy or self._n_frames[cell] < FEWEST_FRAMES:
            return self.effect(weights)._replace(p_value=None)
        value, low, high = self._accuracy(cell)
        note = "at ceiling" if value == 1 else "at floor" if value == 0 else None
        return Inference(value, low, high, None, int(self._n_items[cell]), int(self._n_frames[cell]), note)

    def effect(self, weights: Floats) -> Inference:
        """The degrees of freedom are those of the cell with the fewest frames."""
        used = np.flatnonzero(weights)
        rows = np.isin(self._cells, used)
        value, fewest = float(weights @ self._means), int(self._n_frames[used].min())
        rounding = _ROUNDING * max(1.0, float(np.abs(self._means[used]).max()))
        value = value if abs(value) > rounding else 0.0
        found = Inference(value, n=int(self._n[rows].sum()), n_clusters=len(np.unique(self._frames[rows])))
        if fewest < FEWEST_FRAMES:
            return found._replace(note=f"too few frames: a cell has {fewest}, and an interval needs {FEWEST_FRAMES}")
        variance = float(weights @ self._covariance @ weights)
        if self._is_accuracy:
            n_wrong, n_right = self._frames_with_each_outcome(rows)
            if min(n_wrong, n_right) < FEWEST_ERRORS:
                where, outcome = ("ceiling", "an error") if n_wrong <= n_right else ("floor", "a right answer")
                return found._replace(note=f"at {where}: under {FEWEST_ERRORS} frames have {outcome}. Use the margin")
            variance += sum(weights[cell] ** 2 * self._unseen_variance(cell) for cell in used.tolist())
        if variance <= rounding**2:
            return found._replace(note="no interval: every frame gives the same figure")
        error = np.sqrt(variance)
        test = ContrastResults(effect=np.array([value]), t=np.array([value / error]), sd=error, df_denom=fewest - 1)
        reach = np.abs(weights).sum() / 2 if self._is_accuracy else np.inf
        low, high = np.clip(test.conf_int().ravel(), -reach, reach).tolist()
        return found._replace(ci_low=low, ci_high=high, p_value=float(np.squeeze(test.pvalue)))

    def _frames_with_each_outcome(self, rows: npt.NDArray[np.bool_]) -> tuple[int, int]:
        wrong, right = (np.unique(self._frames[rows & has]) for has in (self._totals < self._n, self._totals > 0))
        return len(wrong), len(right)

    def _accuracy(self, cell: int) -> tuple[float, float, float]:
        n_rarer = min(self._frames_with_each_outcome(self._cells == cell))
        variance = self._covariance[cell, cell]
        return wilson_over_frames(self._means[cell], variance, self._n_items[cell], self._n_frames[cell], n_rarer)

    def _unseen_variance(self, cell: int) -> float:
        """A cell near ceiling shows less variance than it has. It gets as much as its own interval implies."""
        if min(self._frames_with_each_outcome(self._cells == cell)) >= FEWEST_ERRORS:
            return 0.0
        value, low, high = self._accuracy(cell)
        return max(0.0, float((max(value - low, high - value) / norm.ppf(0.975)) ** 2 - self._covariance[cell, cell]))
