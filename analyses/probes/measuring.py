"""A probe's accuracy on a test subset, with a bootstrap over sentences; and means of such accuracies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
from scipy import sparse

from agreebase.analyses.probes.sampling import Flags, Integers, Purpose, uniform

N_RESAMPLES = 1000
_POISSON_STEPS = np.cumsum(np.exp(-1) / np.cumprod([1, *range(1, 9)]))
_FEW_SENTENCES = 30
_Z_SQUARED = 1.959964**2


def resampling_weights(sentences: Integers) -> npt.NDArray[np.uint8]:
    """How often each resample draws each sentence: (sentences, resamples), Poisson with mean 1.

    A sentence's draws depend on its key alone, so the resamples of different probes can be averaged.
    """
    draws = uniform(sentences[:, None], Purpose.BOOTSTRAP, np.arange(N_RESAMPLES))
    return sum(((draws > step).view(np.uint8) for step in _POISSON_STEPS), np.zeros(draws.shape, np.uint8))


@dataclass(frozen=True)
class Measure:
    n_test: int
    n_sentences: int
    accuracy: float | None
    balanced_accuracy: float | None
    majority_baseline: float | None
    control_accuracy: float | None
    resampled: npt.NDArray[np.float64]

    def columns(self) -> dict[str, Any]:
        names = ("n_test", "accuracy", "balanced_accuracy", "majority_baseline", "control_accuracy")
        return {name: getattr(self, name) for name in names} | _interval(
            self.accuracy, self.resampled, self.n_sentences
        )


class TestSet:
    """The test words of one split, and their resamples."""

    __test__ = False

    def __init__(self, sentences: Integers, labels: Integers, control_labels: Integers, *, is_balanced: bool) -> None:
        keys, self._sentence_of = np.unique(sentences, return_inverse=True)
        self._weights = np.concatenate(
            [resampling_weights(part) for part in np.array_split(keys, len(keys) // 500 + 1)]
        )
        self._labels, self._control_labels, self._is_balanced = labels, control_labels, is_balanced

    def measure(self, predicted: Integers, control: Integers, subset: Flags | None = None) -> Measure:
        """With `is_balanced`, every label weighs the same, in the accuracy and in its baselines."""
        chosen = slice(None) if subset is None else subset
        labels, sentence_of, controls = (self._labels[chosen], self._sentence_of[chosen], self._control_labels[chosen])
        is_right, is_control_right = predicted[chosen] == labels, control[chosen] == controls
        _, group, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        balanced = _balanced(is_right, labels) if len(sizes) > 1 else None
        group = group if self._is_balanced else np.zeros_like(group)
        # Rows: each group's words, then its right ones. Columns: sentences.
        shape = (group.max() + 1, len(self._weights))
        totals, rights = (
            sparse.csr_array((counts, (group, sentence_of)), shape) @ self._weights
            for counts in (np.ones(len(labels), np.float32), is_right.astype(np.float32))
        )
        with np.errstate(invalid="ignore"):
            resampled = (rights / totals).mean(axis=0, dtype=np.float64)
        figures: tuple[float | None, ...]
        if not self._is_balanced:
            figures = (
                float(is_right.mean()),
                balanced,
                float(sizes.max() / len(labels)),
                float(is_control_right.mean()),
            )
        elif balanced is None:
            figures = None, None, None, None
        else:
            figures = balanced, balanced, 1 / len(sizes), _balanced(is_control_right, controls)
        # Where labels weigh equally, the rarest sets the precision.
        n_sentences = shape[0] * min(len(np.unique(sentence_of[group == at])) for at in range(shape[0]))
        return Measure(len(labels), int(n_sentences), figures[0], figures[1], figures[2], figures[3], resampled)


def _balanced(is_right: Flags, labels: Integers) -> float:
    return float(np.mean([is_right[labels == label].mean() for label in np.unique(labels)]))


def _interval(accuracy: float | None, resampled: npt.NDArray[np.float64], n_sentences: float) -> dict[str, Any]:
    if accuracy is None:
        return {"ci_low": None, "ci_high": None}
    low, high = np.nanquantile(resampled, [0.025, 0.975]) if np.isfinite(resampled).any() else (0, 1)
    # A bootstrap of a perfect score has no width, and that of a few sentences too little. So the interval
    # reaches as far as Wilson's does from a perfect score; and, with few sentences, from this score.
    reach = _Z_SQUARED / (n_sentences + _Z_SQUARED)
    low, high = min(low, accuracy, 1 - reach), max(high, accuracy, reach)
    if n_sentences < _FEW_SENTENCES:
        centre = accuracy + reach * (0.5 - accuracy)
        half = reach * np.sqrt(n_sentences * accuracy * (1 - accuracy) / _Z_SQUARED + 0.25)
        low, high = min(low, max(0, centre - half)), max(high, min(1, centre + half))
    return {"ci_low": float(low), "ci_high": float(high)}


def mean_columns(by_seed: Sequence[Sequence[Measure]]) -> dict[str, Any]:
    """The mean over seeds of the mean of each seed's measures."""

    def means(name: str) -> list[float]:
        return [float(np.mean([getattr(measure, name) for measure in own])) for own in by_seed]

    accuracies = means("accuracy")
    # A resample may hold no word of a small subset; that measure then counts at its own value.
    filled = [[np.nan_to_num(m.resampled, nan=m.accuracy or 0) for m in own] for own in by_seed]
    resampled = np.mean([np.mean(own, axis=0) for own in filled], axis=0)
    is_balanced = all(measure.balanced_accuracy is not None for own in by_seed for measure in own)
    n_sentences = float(np.mean([max(measure.n_sentences for measure in own) for own in by_seed]))
    return {
        "n_seeds": len(by_seed),
        "n_test": round(np.mean([sum(measure.n_test for measure in own) for own in by_seed])),
        "accuracy": float(np.mean(accuracies)),
        "sd": float(np.std(accuracies, ddof=1)) if len(by_seed) > 1 else None,
        "balanced_accuracy": float(np.mean(means("balanced_accuracy"))) if is_balanced else None,
        "majority_baseline": float(np.mean(means("majority_baseline"))),
        "control_accuracy": float(np.mean(means("control_accuracy"))),
    } | _interval(float(np.mean(accuracies)), resampled, n_sentences)
