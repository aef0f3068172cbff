"""A probe's accuracy on a test subset, with a bootstrap over clusters; and means of such accuracies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from scipy import sparse

from agreebase.analyses.probes.sampling import Flags, Integers, Purpose, uniform
from agreebase.analyses.stats import bootstrapped_accuracy

N_RESAMPLES = 1000
_POISSON_STEPS = np.cumsum(np.exp(-1) / np.cumprod([1, *range(1, 9)]))


@lru_cache(maxsize=2**16)
def _draws(cluster: int) -> bytes:
    draws = uniform(np.array([cluster]), Purpose.BOOTSTRAP, np.arange(N_RESAMPLES))
    return bytes((draws > _POISSON_STEPS[:, None]).sum(axis=0, dtype=np.uint8))


def resampling_weights(clusters: Integers) -> npt.NDArray[np.float32]:
    """How often each resample draws each cluster: (clusters, resamples), Poisson with mean 1.

    A cluster's draws depend on its key alone, so the resamples of different probes can be averaged.
    """
    counts = np.frombuffer(b"".join(map(_draws, clusters.tolist())), np.uint8)
    return counts.reshape(-1, N_RESAMPLES).astype(np.float32)


class Figures(NamedTuple):
    """What is stored of an accuracy. With test words of one label only, there is no balanced one."""

    n_test: int
    accuracy: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    majority_baseline: float | None = None
    control_accuracy: float | None = None
    balanced_accuracy: float | None = None
    balanced_low: float | None = None
    balanced_high: float | None = None
    chance: float | None = None
    balanced_control: float | None = None


@dataclass(frozen=True)
class Score:
    """One kind of accuracy, with what it takes to average it with others."""

    accuracy: float
    baseline: float
    control: float
    n_clusters: float
    resampled: npt.NDArray[np.float64]

    def stored(self) -> tuple[float, float, float, float, float]:
        """The accuracy, the ends of its interval, the baseline and the control."""
        return (
            *bootstrapped_accuracy(self.accuracy, self.resampled, self.n_clusters),
            self.baseline,
            self.control,
        )


@dataclass(frozen=True)
class Measure:
    n_test: int
    plain: Score | None
    """In a cell whose labels weigh equally, this is the balanced one."""
    balanced: Score | None

    @property
    def figures(self) -> Figures:
        plain, balanced = (
            score.stored() if score else (None,) * 5 for score in (self.plain, self.balanced)
        )
        return Figures(self.n_test, *plain, *balanced)


class TestSet:
    """The test words of one split, and their resamples."""

    __test__ = False

    def __init__(
        self, clusters: Integers, labels: Integers, control_labels: Integers, *, is_balanced: bool
    ) -> None:
        keys, self._cluster_of = np.unique(clusters, return_inverse=True)
        self._weights = resampling_weights(keys)
        self._labels, self._control_labels, self._is_balanced = labels, control_labels, is_balanced

    def measure(
        self, predicted: Integers, control: Integers, subset: Flags | None = None
    ) -> Measure:
        """With `is_balanced`, every label weighs the same, in the accuracy and in its baselines."""
        chosen = slice(None) if subset is None else subset
        labels, cluster_of, controls = (
            self._labels[chosen],
            self._cluster_of[chosen],
            self._control_labels[chosen],
        )
        is_right, is_control_right = predicted[chosen] == labels, control[chosen] == controls
        _, label_of, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        # Rows: each label's wrong words, then its right ones. Columns: clusters.
        n_labels = len(sizes)
        cells = np.ones(len(labels), np.float32), (is_right * n_labels + label_of, cluster_of)
        wrongs, rights = np.split(
            sparse.csr_array(cells, (2 * n_labels, len(self._weights))) @ self._weights, 2
        )
        with np.errstate(invalid="ignore"):
            plain_resampled = (rights.sum(axis=0) / (wrongs + rights).sum(axis=0)).astype(
                np.float64
            )
            balanced_resampled = (rights / (wrongs + rights)).mean(axis=0, dtype=np.float64)
        n_clusters, baseline = len(np.unique(cluster_of)), float(sizes.max() / len(labels))
        plain = Score(
            float(is_right.mean()),
            baseline,
            float(is_control_right.mean()),
            n_clusters,
            plain_resampled,
        )
        balanced = None
        if n_labels > 1:
            # The rarest label sets the precision.
            n_of_rarest = min(
                len(np.unique(cluster_of[label_of == label])) for label in range(n_labels)
            )
            balanced = Score(
                balanced_accuracy(is_right, labels),
                baseline=1 / n_labels,
                control=balanced_accuracy(is_control_right, controls),
                n_clusters=min(n_clusters, n_labels * n_of_rarest),
                resampled=balanced_resampled,
            )
        return Measure(len(labels), balanced if self._is_balanced else plain, balanced)


def balanced_accuracy(is_right: Flags, labels: Integers) -> float:
    return float(np.mean([is_right[labels == label].mean() for label in np.unique(labels)]))


def mean_over_seeds(by_seed: Sequence[Sequence[Measure]]) -> tuple[Figures, float | None]:
    """The mean over seeds of the mean of each seed's measures, and the accuracy's standard deviation over seeds.

    A measure that has no balanced accuracy takes no part in that mean.
    """
    plain = [_mean([measure.plain for measure in measures], max) for measures in by_seed]
    balanced = [_mean([measure.balanced for measure in measures], max) for measures in by_seed]
    n_test = round(np.mean([sum(measure.n_test for measure in measures) for measures in by_seed]))
    accuracies = [score.accuracy for score in plain if score]
    spread = float(np.std(accuracies, ddof=1)) if len(accuracies) > 1 else None
    return Measure(n_test, _mean(plain, fmean), _mean(balanced, fmean)).figures, spread


def _mean(
    scores: Sequence[Score | None], combine_sizes: Callable[[list[float]], float]
) -> Score | None:
    if not (known := [score for score in scores if score]):
        return None
    # A resample may hold no word of a small subset; that score then counts at its own value.
    resampled = np.mean(
        [np.nan_to_num(score.resampled, nan=score.accuracy) for score in known], axis=0
    )
    return Score(
        fmean(score.accuracy for score in known),
        fmean(score.baseline for score in known),
        fmean(score.control for score in known),
        combine_sizes([score.n_clusters for score in known]),
        resampled,
    )
