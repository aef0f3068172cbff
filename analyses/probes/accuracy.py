"""A probe's accuracy on its test words, with a bootstrap over clusters; and means of accuracies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import sparse

from agreebase.analyses.probes.sampling import Purpose, uniform
from agreebase.analyses.stats import bootstrapped_accuracy
from agreebase.ingest.arrays import Flags, Floats, Integers, Matrix

N_RESAMPLES = 1000
_POISSON_STEPS = np.cumsum(np.exp(-1) / np.cumprod([1, *range(1, 9)]))
"""The cumulative distribution of a Poisson variable with mean 1, from 0 to 8."""


class Figures(NamedTuple):
    """What is stored of an accuracy, as the columns of `probe_results`.

    With test words of one label only, there is no balanced accuracy.
    """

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
class Estimate:
    """A plain or a balanced accuracy, with what it takes to average it with others.

    Attributes:
        accuracy: The probe's.
        baseline: That of always guessing the commonest label.
        control: That of a probe of shuffled labels.
        n_clusters: The size of the sample, as far as the interval is concerned.
        resampled: (resamples,) The accuracy in each. It is NaN where one lacks a label.
    """

    accuracy: float
    baseline: float
    control: float
    n_clusters: float
    resampled: Floats


@dataclass(frozen=True)
class Measure:
    """Both accuracies on some test words. In a balanced cell, `plain` is the balanced one too."""

    n_test: int
    plain: Estimate | None
    balanced: Estimate | None

    @property
    def figures(self) -> Figures:
        """The accuracies with their intervals, as they are stored."""
        return Figures(self.n_test, *_columns_of(self.plain), *_columns_of(self.balanced))


def _columns_of(estimate: Estimate | None) -> tuple[float | None, ...]:
    """Return the accuracy, the ends of its interval, the baseline and the control."""
    if estimate is None:
        return None, None, None, None, None
    interval = bootstrapped_accuracy(estimate.accuracy, estimate.resampled, estimate.n_clusters)
    return *interval, estimate.baseline, estimate.control


class TestSet:
    """The test words of one split, and their resamples.

    Args:
        clusters: The key of each word's cluster.
        labels: Each word's label.
        control_labels: Each word's shuffled label.
        is_balanced: Whether every label weighs the same, in the accuracy and in its baselines.
    """

    __test__ = False  # pytest would take it for a class of tests.

    def __init__(
        self, clusters: Integers, labels: Integers, control_labels: Integers, *, is_balanced: bool
    ) -> None:
        keys, self._cluster_of = np.unique(clusters, return_inverse=True)
        self._weights = _resampling_weights(keys)
        self._labels = labels
        self._control_labels = control_labels
        self._is_balanced = is_balanced

    def measure(
        self, predicted: Integers, control: Integers, subset: Flags | None = None
    ) -> Measure:
        """Measure a probe's predictions beside its control's.

        Args:
            predicted: The probe's label for each test word.
            control: The control's label for each.
            subset: Whether each word counts. By default, all do.
        """
        chosen = slice(None) if subset is None else subset
        labels = self._labels[chosen]
        control_labels = self._control_labels[chosen]
        cluster_of = self._cluster_of[chosen]
        is_right = predicted[chosen] == labels
        is_control_right = control[chosen] == control_labels
        _, class_of, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        n_classes = len(sizes)
        n_clusters = len(np.unique(cluster_of))
        resampled, balanced_resampled = self._resample(is_right, class_of, cluster_of, n_classes)

        plain = Estimate(
            accuracy=float(is_right.mean()),
            baseline=float(sizes.max() / len(labels)),
            control=float(is_control_right.mean()),
            n_clusters=n_clusters,
            resampled=resampled,
        )
        balanced = None
        if n_classes > 1:
            # The rarest label sets the precision.
            spreads = [len(np.unique(cluster_of[class_of == index])) for index in range(n_classes)]
            balanced = Estimate(
                accuracy=balanced_accuracy(is_right, labels),
                baseline=1 / n_classes,
                control=balanced_accuracy(is_control_right, control_labels),
                n_clusters=min(n_clusters, n_classes * min(spreads)),
                resampled=balanced_resampled,
            )
        return Measure(len(labels), balanced if self._is_balanced else plain, balanced)

    def _resample(
        self, is_right: Flags, class_of: Integers, cluster_of: Integers, n_classes: int
    ) -> tuple[Floats, Floats]:
        """Return the plain and the balanced accuracy in each resample."""
        # (2 * classes, clusters): the wrong words of each class, then the right ones.
        counts = sparse.csr_array(
            (np.ones(len(is_right), np.float32), (is_right * n_classes + class_of, cluster_of)),
            shape=(2 * n_classes, len(self._weights)),
        )
        n_wrong, n_right = np.split(counts @ self._weights, 2)  # Each is (classes, resamples).
        n_words = n_wrong + n_right
        with np.errstate(invalid="ignore"):
            plain = (n_right.sum(axis=0) / n_words.sum(axis=0)).astype(np.float64)
            balanced = (n_right / n_words).mean(axis=0, dtype=np.float64)
        return plain, balanced


def _resampling_weights(clusters: Integers) -> Matrix:
    """Return how often each resample draws each cluster: (clusters, resamples).

    The counts are Poisson with mean 1. A cluster's depend on its key alone, so the resamples of
    different probes can be averaged.
    """
    counts = np.frombuffer(b"".join(map(_counts_of, clusters.tolist())), np.uint8)
    return counts.reshape(-1, N_RESAMPLES).astype(np.float32)


@lru_cache(maxsize=2**16)
def _counts_of(cluster: int) -> bytes:
    draws = uniform(np.array([cluster]), Purpose.BOOTSTRAP, np.arange(N_RESAMPLES))
    return bytes((draws > _POISSON_STEPS[:, None]).sum(axis=0, dtype=np.uint8))


def balanced_accuracy(is_right: Flags, labels: Integers) -> float:
    """Return the mean, over the labels, of the share of that label's words that are right."""
    return float(np.mean([is_right[labels == label].mean() for label in np.unique(labels)]))


def mean_over_seeds(by_seed: Sequence[Sequence[Measure]]) -> tuple[Figures, float | None]:
    """Average each seed's measures, and then the seeds.

    A measure that has no balanced accuracy takes no part in the mean of those.

    Returns:
        The mean; and the accuracy's standard deviation over the seeds, if there are several.
    """
    plain = []
    balanced = []
    sizes = []
    for measures in by_seed:
        plain.append(_mean([measure.plain for measure in measures], max))
        balanced.append(_mean([measure.balanced for measure in measures], max))
        sizes.append(sum(measure.n_test for measure in measures))
    mean = Measure(round(np.mean(sizes)), _mean(plain, fmean), _mean(balanced, fmean))
    accuracies = [estimate.accuracy for estimate in plain if estimate]
    deviation = float(np.std(accuracies, ddof=1)) if len(accuracies) > 1 else None
    return mean.figures, deviation


def _mean(
    estimates: Sequence[Estimate | None], combine_sizes: Callable[[list[float]], float]
) -> Estimate | None:
    known = [estimate for estimate in estimates if estimate]
    if not known:
        return None
    # A resample may hold no word of a small subset. That accuracy then counts at its own value.
    resampled = [np.nan_to_num(estimate.resampled, nan=estimate.accuracy) for estimate in known]
    return Estimate(
        accuracy=fmean(estimate.accuracy for estimate in known),
        baseline=fmean(estimate.baseline for estimate in known),
        control=fmean(estimate.control for estimate in known),
        n_clusters=combine_sizes([estimate.n_clusters for estimate in known]),
        resampled=np.mean(resampled, axis=0),
    )
