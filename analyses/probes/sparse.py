"""How few dimensions suffice: the L1 path, and probes on the small set that it gives."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.metrics import recall_score

from agreebase.analyses.probes.accuracy import Figures, balanced_accuracy
from agreebase.analyses.probes.cells import CellName
from agreebase.analyses.probes.lasso import binary_problems, class_path, smallest_c
from agreebase.analyses.probes.logistic import Probe, SplitCell, fit_and_predict
from agreebase.analyses.probes.sampling import Purpose, is_held_out
from agreebase.ingest.arrays import Integers, Matrix

N_STEPS = 16
DECADES = 3.5
"""The path's last c is this many powers of ten above its first."""
KEPT_GAIN = 0.9
RULE = (
    f"The small set is the path's first that keeps {KEPT_GAIN:.0%} of the full probe's balanced "
    "accuracy above chance, on a fifth of the training part set aside for this choice."
)


class SparseStep(NamedTuple):
    """A step of an L1 path, as the columns of `sparse_steps`."""

    seed: int
    step: int
    c: float
    dimensions: list[int]
    figures: Figures
    accuracy_without: float | None
    balanced_without: float | None
    is_selected: bool
    is_converged: bool


def grid(vectors: Matrix, labels: Integers) -> list[float]:
    """Return the path's cs: a log scale, from just over the smallest that selects anything."""
    smallest = min(smallest_c(vectors, binary) for binary in binary_problems(labels))
    return list(1.05 * smallest * np.logspace(0, DECADES, N_STEPS))


def sparse_probes(
    cell: SplitCell, train: Matrix, test: Matrix
) -> tuple[list[Probe], list[SparseStep]]:
    """Follow the L1 path on a cell, and probe the small set of dimensions that `RULE` selects.

    Args:
        cell: The words.
        train: (training words, width) Their standardised vectors.
        test: (test words, width)

    Returns:
        The probes of that set, of a random set of its size, of all the dimensions and of all the
        others; and the steps of the path.
    """
    cs = grid(train, cell.labels[cell.is_train])
    if not np.isfinite(cs[0]):
        return [Probe(cell.seed, "no dimension varies")], []
    selected_index = _select_step(cell, train, cs)
    steps = _steps(cell, train, test, cs, selected_index)

    everything = np.arange(train.shape[1])
    selected = np.array(steps[selected_index].dimensions, np.int64)
    random = np.random.default_rng(cell.seed).choice(everything, len(selected), replace=False)
    sets = {
        "selected": selected,
        "random": np.sort(random),
        "all": everything,
        "without_selected": np.setdiff1d(everything, selected),
    }
    probes = []
    for name, dimensions in sets.items():
        if len(dimensions):
            probe = cell.probe(train.take(dimensions, 1), test.take(dimensions, 1))
            cell_name = CellName(dimension_set=name)
            probes.append(replace(probe, cell=cell_name, dimensions=dimensions.tolist()))
    return probes, steps


def _select_step(cell: SplitCell, train: Matrix, cs: list[float]) -> int:
    """Apply `RULE`, without a look at the test words. If no step meets it, take the nearest."""
    labels = cell.labels[cell.is_train]
    is_aside = is_held_out(cell.units[cell.is_train], cell.seed, Purpose.VALIDATION)
    inner_labels = labels[~is_aside]
    aside_labels = labels[is_aside]
    classes = np.unique(aside_labels)
    if len(classes) < 2 or len(np.unique(inner_labels)) < 2:
        return 0
    inner = train[~is_aside]
    aside = train[is_aside]

    def gain_over_chance(predicted: Integers) -> float:
        accuracy = recall_score(aside_labels, predicted, labels=classes, average="macro")
        return float(accuracy) - 1 / len(classes)

    by_full_probe, _ = fit_and_predict(inner, inner_labels, aside, cell.gpu)
    needed = KEPT_GAIN * gain_over_chance(by_full_probe)
    # The same penalty for each word is a larger c on fewer words.
    inner_cs = [c * len(train) / len(inner) for c in cs]
    gains = []
    for fit in class_path(inner, inner_labels, inner_cs):
        gains.append(gain_over_chance(fit.predict(aside)))
        if gains[-1] >= needed:
            break
    return int(np.argmax(gains))


def _steps(
    cell: SplitCell, train: Matrix, test: Matrix, cs: list[float], selected_index: int
) -> list[SparseStep]:
    """Measure each step of the path, beside the same step of the control's path."""
    control_labels = cell.control_labels[cell.is_train]
    path = class_path(train, cell.labels[cell.is_train], cs)
    control_path = class_path(train, control_labels, cs)
    # With no weight, the balanced classes tie, and the commonest label breaks the tie.
    commonest = np.full(len(test), np.bincount(control_labels).argmax())
    without = {}  # Several steps may have the same dimensions.
    steps = []
    for index, (fit, control) in enumerate(zip(path, control_path, strict=True)):
        dimensions = tuple(fit.dimensions)
        if dimensions not in without:
            without[dimensions] = _accuracies_without(cell, train, test, dimensions)
        accuracy_without, balanced_without = without[dimensions]
        by_control = control.predict(test) if control.dimensions else commonest
        step = SparseStep(
            seed=cell.seed,
            step=index + 1,
            c=cs[index],
            dimensions=list(dimensions),
            figures=cell.test_set.measure(fit.predict(test), by_control).figures,
            accuracy_without=accuracy_without,
            balanced_without=balanced_without,
            is_selected=index == selected_index,
            is_converged=fit.is_converged,
        )
        steps.append(step)
    return steps


def _accuracies_without(
    cell: SplitCell, train: Matrix, test: Matrix, dimensions: tuple[int, ...]
) -> tuple[float | None, float | None]:
    """Return the plain and the balanced accuracy of a probe of all the other dimensions."""
    others = np.setdiff1d(np.arange(train.shape[1]), dimensions)
    if not len(others):
        return None, None
    predicted, _ = fit_and_predict(
        train.take(others, 1), cell.labels[cell.is_train], test.take(others, 1), cell.gpu
    )
    truth = cell.labels[cell.is_test]
    is_right = predicted == truth
    return float(is_right.mean()), balanced_accuracy(is_right, truth)
