"""A probe's accuracy on a test subset, with a bootstrap over sentences; and means of such accuracies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from scipy import sparse

from agreebase.analyses.probes.sampling import Flags, Integers, Purpose, uniform
from agreebase.analyses.stats import bootstrapped_accuracy

N_RESAMPLES = 1000
_POISSON_STEPS = np.cumsum(np.exp(-1) / np.cumprod([1, *range(1, 9)]))


@lru_cache(maxsize=2**16)
def _draws(sentence: int) -> bytes:
    draws = uniform(np.array([sentence]), Purpose.BOOTSTRAP, np.arange(N_RESAMPLES))
    return bytes((draws > _POISSON_STEPS[:, None]).sum(axis=0, dtype=np.uint8))


def resampling_weights(sentences: Integers) -> npt.NDArray[np.float32]:
    """How often each resample draws each sentence: (sentences, resamples), Poisson with mean 1.

    A sentence's draws depend on its key alone, so the resamples of different probes can be averaged.
    """
    counts = np.frombuffer(b"".join(map(_draws, sentences.tolist())), np.uint8)
    return counts.reshape(-1, N_RESAMPLES).astype(np.float32)


class Figures(NamedTuple):
    """What is stored of an accuracy. Where labels weigh equally and the test words have only one, all is None."""

    n_test: int
    accuracy: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    balanced_accuracy: float | None = None
    majority_baseline: float | None = None
    control_accuracy: float | None = None


@dataclass(frozen=True)
class Measure:
    """An accuracy, with what it takes to average it with others."""

    figures: Figures
    n_sentences: int
    resampled: npt.NDArray[np.float64]


class TestSet:
    """The test words of one split, and their resamples."""

    __test__ = False

    def __init__(self, sentences: Integers, labels: Integers, control_labels: Integers, *, is_balanced: bool) -> None:
        keys, self._sentence_of = np.unique(sentences, return_inverse=True)
        self._weights = resampling_weights(keys)
        self._labels, self._control_labels, self._is_balanced = labels, control_labels, is_balanced

    def measure(self, predicted: Integers, control: Integers, subset: Flags | None = None) -> Measure:
        """With `is_balanced`, every label weighs the same, in the accuracy and in its baselines."""
        chosen = slice(None) if subset is None else subset
        labels, sentence_of, controls = (self._labels[chosen], self._sentence_of[chosen], self._control_labels[chosen])
        is_right, is_control_right = predicted[chosen] == labels, control[chosen] == controls
        _, group, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        balanced = _balanced(is_right, labels) if len(sizes) > 1 else None
        group = group if self._is_balanced else np.zeros_like(group)
        # Rows: each group's wrong words, then its right ones. Columns: sentences.
        n_groups = group.max() + 1
        cells = np.ones(len(labels), np.float32), (is_right * n_groups + group, sentence_of)
        wrongs, rights = np.split(sparse.csr_array(cells, (2 * n_groups, len(self._weights))) @ self._weights, 2)
        with np.errstate(invalid="ignore"):
            resampled = (rights / (wrongs + rights)).mean(axis=0, dtype=np.float64)
        # Where labels weigh equally, the rarest sets the precision.
        n_sentences = int(
            n_groups * min(np.count_nonzero(np.bincount(sentence_of[group == at])) for at in range(n_groups))
        )
        if not self._is_balanced:
            accuracy, control_accuracy = float(is_right.mean()), float(is_control_right.mean())
            baseline = float(sizes.max() / len(labels))
        elif balanced is None:
            return Measure(Figures(len(labels)), n_sentences, resampled)
        else:
            accuracy, control_accuracy, baseline = balanced, _balanced(is_control_right, controls), 1 / len(sizes)
        estimate = bootstrapped_accuracy(accuracy, resampled, n_sentences)
        return Measure(Figures(len(labels), *estimate, balanced, baseline, control_accuracy), n_sentences, resampled)


def _balanced(is_right: Flags, labels: Integers) -> float:
    return float(np.mean([is_right[labels == label].mean() for label in np.unique(labels)]))


def mean_over_seeds(by_seed: Sequence[Sequence[Measure]]) -> tuple[Figures, float | None]:
    """The mean over seeds of the mean of each seed's measures, and the accuracy's standard deviation over seeds."""

    def means(name: str) -> list[float]:
        return [float(np.mean([getattr(measure.figures, name) for measure in own])) for own in by_seed]

    accuracies = means("accuracy")
    # A resample may hold no word of a small subset; that measure then counts at its own value.
    filled = [[np.nan_to_num(m.resampled, nan=m.figures.accuracy or 0) for m in own] for own in by_seed]
    resampled = np.mean([np.mean(own, axis=0) for own in filled], axis=0)
    is_balanced = all(measure.figures.balanced_accuracy is not None for own in by_seed for measure in own)
    n_sentences = float(np.mean([max(measure.n_sentences for measure in own) for own in by_seed]))
    figures = Figures(
        round(np.mean([sum(measure.figures.n_test for measure in own) for own in by_seed])),
        *bootstrapped_accuracy(float(np.mean(accuracies)), resampled, n_sentences),
        balanced_accuracy=float(np.mean(means("balanced_accuracy"))) if is_balanced else None,
        majority_baseline=float(np.mean(means("majority_baseline"))),
        control_accuracy=float(np.mean(means("control_accuracy"))),
    )
    return figures, float(np.std(accuracies, ddof=1)) if len(by_seed) > 1 else None
