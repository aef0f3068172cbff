"""The probe itself: split a cell's words, standardise their vectors, and fit a logistic regression.

The regression is scikit-learn's, on the CPU or on a GPU. Where there is no GPU, torch is not
imported. Nothing here needs the database.

On the CPU a fit starts with L-BFGS. If that is slow to converge on a large cell with two labels,
Newton's method finishes it. With a CUDA GPU, scikit-learn runs L-BFGS there through its array API,
for every fit of `WORTH_A_GPU` numbers or more. All these solvers minimise the same loss.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import sklearn
from scipy.linalg import LinAlgWarning
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from agreebase.analyses.probes.accuracy import Measure, TestSet
from agreebase.analyses.probes.cells import CellName
from agreebase.analyses.probes.sampling import MIN_WORDS, equalised, is_held_out, shuffled
from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import OutOfMemoryError
from agreebase.ingest import machine
from agreebase.ingest.arrays import Flags, Integers, Matrix
from agreebase.requests import Split

if TYPE_CHECKING:
    import torch

MIN_TRAINING_WORDS = 5
"""At least two labels must each have this many."""
MIN_TEST_WORDS = 5
MAX_ITERATIONS = 1000
WORTH_A_GPU = 1_000_000
"""With fewer numbers in the training vectors, the CPU ends an iteration before a GPU answers."""
_BLOCK_SIZE = 2**16
"""The numbers that are standardised at once."""


@dataclass(frozen=True)
class Classifier:
    """A fitted logistic regression.

    Attributes:
        classes: The labels that it gives, in order.
        weights: (scores, width) Two labels have one score, which is the second's.
        intercepts: (scores,)
        is_converged: Whether its fit converged.
    """

    classes: Integers
    weights: Matrix
    intercepts: Matrix
    is_converged: bool = True

    def predict(self, vectors: Matrix) -> Integers:
        """Return the label of each standardised vector."""
        return self.labels_of(vectors @ self.weights.T + self.intercepts)

    def labels_of(self, scores: Matrix) -> Integers:
        """Return the labels that some scores give. The last axis has one word's scores."""
        if scores.shape[-1] == 1:
            return self.classes[(scores[..., 0] > 0).astype(np.intp)]
        labels: Integers = self.classes[scores.argmax(axis=-1)]
        return labels


@dataclass(frozen=True)
class Readout:
    """All that it takes to apply a probe to the words of another cell.

    Attributes:
        probe: Its classifier, which numbers the labels from 0.
        control: The classifier of shuffled labels.
        labels: For each of those numbers, the `label` that the words have.
        mean: (width,) What standardising takes from a vector.
        scale: (width,) What it then multiplies by.
        centre: (width,) The mean of the training vectors, with the labels weighed equally.
    """

    probe: Classifier
    control: Classifier
    labels: Integers
    mean: Matrix
    scale: Matrix
    centre: Matrix


@dataclass(frozen=True)
class Probe:
    """The result for one cell and one seed. A probe that could not be fitted has no measures.

    Attributes:
        seed: The seed of its split.
        status: "ok", "not converged", or the reason why it was not fitted.
        cell: Its cell's name.
        dimensions: For a sparse probe, those that it reads.
        n_words: The cell's words.
        n_sampled: Those of them that the limit on words kept.
        n_train: Those of them that it was trained on.
        measures: Its accuracy on each subset of the test words.
        outcomes: The `item_id`, `position` and `is_correct` of each test word.
        readout: The probe itself, if it is to be tested on other cells.
    """

    seed: int
    status: str
    cell: CellName = field(default_factory=CellName)
    dimensions: list[int] | None = None
    n_words: int = 0
    n_sampled: int = 0
    n_train: int | None = None
    measures: dict[str, Measure] = field(default_factory=dict)
    outcomes: pl.DataFrame | None = None
    readout: Readout | None = None


class SplitCell:
    """A cell's words, split by one seed into training words and test words.

    Args:
        words: Rows of `study_words`.
        seed: The seed of the split, and of the control's labels.
        split: "sentence" keeps each cluster on one side, and "word" splits the words themselves.
        is_balanced: As in `Cell`.
        gpu: Where to fit, if not on the CPU.

    Attributes:
        labels: Each word's label, from 0.
        control_labels: Each word's shuffled label.
        units: For each word, the key of what stays on one side of the split.
        is_train: Whether each word is a training word.
        is_test: Whether each word is a test word. In a balanced cell, some are neither.
    """

    def __init__(
        self,
        words: pl.DataFrame,
        seed: int,
        split: Split,
        *,
        is_balanced: bool = False,
        gpu: "torch.device | None" = None,
    ) -> None:
        self.seed = seed
        self.gpu = gpu
        self._words = words
        self._is_balanced = is_balanced
        self._clusters: Integers = words["cluster_id"].to_numpy()
        self._word_labels, self.labels = np.unique(words["label"].to_numpy(), return_inverse=True)
        self.control_labels = shuffled(self.labels, self._clusters, seed)
        self.units = self._clusters
        if split == "word":
            self.units = words["sentence"].to_numpy() ^ words["position"].to_numpy()
        self.is_test = is_held_out(self.units, seed)
        self.is_train = ~self.is_test
        if is_balanced:
            self.is_train = equalised(self.labels, self.is_train, seed)

    def unfit_status(self) -> str | None:
        """Return the status of a probe that cannot be fitted on these words, or None if it can."""
        if len(self.labels) < MIN_WORDS:
            return "too few words"
        if not self.labels.any():
            return "one class"
        n_learnable = (np.bincount(self.labels[self.is_train]) >= MIN_TRAINING_WORDS).sum()
        if n_learnable < 2 or self.is_test.sum() < MIN_TEST_WORDS:
            return "too few words"
        return None

    @cached_property
    def test_set(self) -> TestSet:
        """The test words, with their resamples."""
        return TestSet(
            self._clusters[self.is_test],
            self.labels[self.is_test],
            self.control_labels[self.is_test],
            is_balanced=self._is_balanced,
        )

    def recoded(self, word_labels: Integers) -> Integers:
        """Return this cell's number for each `label`, or -1 if none of its words has that one."""
        return np.where(
            np.isin(word_labels, self._word_labels),
            np.searchsorted(self._word_labels, word_labels),
            -1,
        )

    def probe(self, train: Matrix, test: Matrix, vectors: Matrix | None = None) -> Probe:
        """Fit a probe and its control, and measure them.

        Args:
            train: The training words' vectors, as `standardised` gave them.
            test: The test words', likewise.
            vectors: All the cell's vectors as they were read, if the probe is to have a readout.
        """
        classifier = fit(train, self.labels[self.is_train], self.gpu)
        control_classifier = fit(train, self.control_labels[self.is_train], self.gpu)
        predicted = classifier.predict(test)
        control = control_classifier.predict(test)
        readout = None
        if vectors is not None:
            readout = self._readout(classifier, control_classifier, vectors)
        tested = self._words["item_id", "position", "has_attractor", "is_right"].filter(
            self.is_test
        )
        measures = {}
        for name, subset in self._subsets(tested).items():
            if subset.any():
                measures[name] = self.test_set.measure(predicted, control, subset)
        is_correct = pl.Series(predicted == self.labels[self.is_test])
        return Probe(
            self.seed,
            "ok" if classifier.is_converged else "not converged",
            n_train=len(train),
            measures=measures,
            outcomes=tested.select("item_id", "position", is_correct=is_correct),
            readout=readout,
        )

    def _readout(self, probe: Classifier, control: Classifier, vectors: Matrix) -> Readout:
        mean, scale = _mean_and_scale(vectors, np.flatnonzero(self.is_train))
        label_means = []
        for label in probe.classes:
            is_chosen = self.is_train & (self.labels == label)
            label_means.append(vectors.mean(axis=0, dtype=np.float64, where=is_chosen[:, None]))
        centre = np.mean(label_means, axis=0).astype(np.float32)
        return Readout(probe, control, self._word_labels, mean, scale, centre)

    def _subsets(self, tested: pl.DataFrame) -> dict[str, Flags]:
        subsets = {
            "all": np.ones(len(tested), np.bool_),
            "no_attractor": tested["has_attractor"].eq_missing(False).to_numpy(),
            "attractor": tested["has_attractor"].eq_missing(True).to_numpy(),
        }
        if not self._is_balanced:
            subsets["model_wrong"] = tested["is_right"].eq_missing(False).to_numpy()
            subsets["model_right"] = tested["is_right"].eq_missing(True).to_numpy()
        return subsets


def standardised(
    vectors: Matrix, is_train: Flags, is_test: Flags, out: Matrix | None = None
) -> tuple[Matrix, Matrix]:
    """Scale vectors by the training words' mean and deviation. A constant dimension becomes 0.

    This takes a few rows at a time, so that each step finds them in the processor's cache. On
    50,000 vectors of 768 dimensions, scikit-learn's `StandardScaler` took 2.5 times as long and
    400 MB more, which every worker would need. It also rounds otherwise, which changes figures.

    Args:
        vectors: (words, width)
        is_train: Whether each word is a training word.
        is_test: Whether each word is a test word.
        out: An array of the same shape as `vectors`, to hold the results.

    Returns:
        The training words' vectors, and the test words'.
    """
    training_rows = np.flatnonzero(is_train)
    n_rows_at_once = _rows_at_once(vectors)
    mean, scale = _mean_and_scale(vectors, training_rows)
    rows = np.concatenate([training_rows, np.flatnonzero(is_test)])
    if out is None:
        out = np.empty(vectors.shape, np.float32)
    out = out[: len(rows)]
    for start in range(0, len(rows), n_rows_at_once):
        part = slice(start, start + n_rows_at_once)
        # The default mode would make a copy.
        block = np.take(vectors, rows[part], axis=0, out=out[part], mode="clip")
        block -= mean
        block *= scale
    return out[: len(training_rows)], out[len(training_rows) :]


def _rows_at_once(vectors: Matrix) -> int:
    return min(256, _BLOCK_SIZE // int(vectors.shape[1]) + 1)


def _mean_and_scale(vectors: Matrix, rows: Integers) -> tuple[Matrix, Matrix]:
    """Return each dimension's mean over these rows, and the inverse of its deviation."""
    n_rows_at_once = _rows_at_once(vectors)
    # Sums in float32 are exact enough around a value that is near the mean, and exact for a
    # constant dimension.
    origin = np.median(vectors[rows[:: len(rows) // 32 + 1]], axis=0)
    ones = np.ones(n_rows_at_once, np.float32)
    sums = np.zeros(vectors.shape[1])
    squares = np.zeros(vectors.shape[1])
    for start in range(0, len(rows), n_rows_at_once):
        block = vectors[rows[start : start + n_rows_at_once]]
        block -= origin
        sums += ones[: len(block)] @ block
        squares += np.einsum("ij,ij->j", block, block)
    deviation = np.sqrt(np.maximum(0, squares / len(rows) - (sums / len(rows)) ** 2))
    mean = (origin + sums / len(rows)).astype(np.float32)
    deviation[deviation <= 1e-6 * np.abs(mean)] = np.inf
    return mean, (1 / deviation).astype(np.float32)


def fit_and_predict(
    train: Matrix, labels: Integers, test: Matrix, gpu: "torch.device | None" = None
) -> tuple[Integers, bool]:
    """Return the labels that `fit` gives to the vectors `test`, and whether it converged."""
    classifier = fit(train, labels, gpu)
    return classifier.predict(test), classifier.is_converged


def fit(train: Matrix, labels: Integers, gpu: "torch.device | None" = None) -> Classifier:
    """Fit a logistic regression in which every label weighs the same.

    Args:
        train: (training words, width) Standardised vectors.
        labels: (training words,)
        gpu: Where to fit, if `train` is large enough to gain by it.
    """
    classes = np.unique(labels)
    if len(classes) < 2:
        weights = np.zeros((1, train.shape[1]), np.float32)
        return Classifier(classes, weights, np.zeros(1, np.float32))
    with (
        warnings.catch_warnings(),
        sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", LinAlgWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        if gpu is None or train.size < WORTH_A_GPU:
            model = _fitted(train, labels, _patience(train, labels))
            return Classifier(classes, model.coef_, model.intercept_, _is_converged(model))
        with _on_gpu(gpu, train, labels) as (gpu_train, gpu_labels):
            model = _fitted(gpu_train, gpu_labels, MAX_ITERATIONS)  # Only L-BFGS takes tensors.
            weights = model.coef_.cpu().numpy()
            intercepts = model.intercept_.cpu().numpy()
            return Classifier(classes, weights, intercepts, _is_converged(model))


def _fitted(train: Any, labels: Any, patience: int) -> LogisticRegression:
    """Run L-BFGS for `patience` iterations. If that is not enough, Newton's method goes on."""
    model = LogisticRegression(class_weight="balanced", max_iter=patience, warm_start=True)
    model.fit(train, labels)
    if patience < MAX_ITERATIONS and not _is_converged(model):
        model.set_params(solver="newton-cholesky", max_iter=MAX_ITERATIONS)
        model.fit(train, labels)
    return model


def _patience(train: Matrix, labels: Integers) -> int:
    """Return about as many iterations of L-BFGS as cost one of Newton's method.

    Real vectors have correlated dimensions, on which L-BFGS takes hundreds of iterations and
    Newton's method a few. Its Hessian does not pay with few words for each dimension, nor with
    more than two labels.
    """
    n_words, width = train.shape
    if n_words < 4 * width or len(np.unique(labels)) != 2:
        return MAX_ITERATIONS
    return min(MAX_ITERATIONS, max(20, width // 16))


def _is_converged(model: LogisticRegression) -> bool:
    return bool(model.n_iter_.max() < model.max_iter)


def find_gpu(device: str, tell: Callable[[Diagnostic], object]) -> "torch.device | None":
    """Return the CUDA device that a name stands for, or None for the CPU.

    Args:
        device: As for `probe`. The CPU also stands in for MPS.
        tell: Hears why "auto" did not take a GPU that this machine seems to have.
    """
    if device == "cpu" or (device == "auto" and not machine.has_cuda_driver()):
        return None
    from agreebase.ingest.models.devices import choose_device

    chosen = choose_device(device, tell)
    return chosen if chosen.type == "cuda" else None


@contextmanager
def _on_gpu(gpu: "torch.device", *arrays: Matrix | Integers) -> Iterator[list["torch.Tensor"]]:
    """Yield the arrays as tensors, which scikit-learn leaves on the GPU within the block."""
    import torch

    from agreebase.ingest.models.devices import as_current
    from agreebase.ingest.models.overrides import environment_variable, exact_float32

    # scikit-learn refuses to work without this variable, and asks for it before SciPy's import.
    # But its L-BFGS gives SciPy no tensor, only the weights and their gradient as numpy's arrays,
    # so it may be set this late.
    try:
        with (
            environment_variable("SCIPY_ARRAY_API", "1"),
            sklearn.config_context(array_api_dispatch=True),
            as_current(gpu),
            exact_float32(),
        ):
            yield [torch.as_tensor(array, device=gpu) for array in arrays]
    except torch.OutOfMemoryError as error:
        raise OutOfMemoryError(
            f"A probe's words do not fit in the memory of {gpu}. Use ",
            Option("device", "cpu"),
            ", or a lower ",
            Option("max_words"),
            " for every model that you compare.",
        ) from error
