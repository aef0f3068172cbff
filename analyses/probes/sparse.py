"""How few dimensions suffice: the L1 path, and probes on the small set that it gives."""

from dataclasses import replace
from functools import cache

import numpy as np
from sklearn.metrics import recall_score

from agreebase.analyses.probes.classifier import Matrix, SplitCell, fit_and_predict
from agreebase.analyses.probes.lasso import l1_path, smallest_c
from agreebase.analyses.probes.records import CellName, Probe, SparseStep
from agreebase.analyses.probes.sampling import Integers, Purpose, is_held_out

N_STEPS = 16
DECADES = 3.5
KEPT_GAIN = 0.9
RULE = (
    f"The small set is the path's first that keeps {KEPT_GAIN:.0%} of the full probe's balanced accuracy above "
    "chance, on a fifth of the training sentences set aside for this choice."
)


def grid(vectors: Matrix, labels: Integers) -> list[float]:
    """From just over the smallest c that selects anything, on a log scale."""
    return list(1.05 * smallest_c(vectors, labels) * np.logspace(0, DECADES, N_STEPS))


def sparse_probes(split_cell: SplitCell, train: Matrix, test: Matrix) -> tuple[list[Probe], list[SparseStep]]:
    """The four probes, and the path."""
    labels, truth = split_cell.labels[split_cell.is_train], split_cell.labels[split_cell.is_test]
    cs = grid(train, labels)
    if split_cell.labels.max() > 1 or not np.isfinite(cs[0]):
        status = "more than two classes" if split_cell.labels.max() > 1 else "no dimension varies"
        return [Probe(split_cell.seed, status)], []
    chosen = _choose_step(split_cell, train, labels, cs)
    everything = np.arange(train.shape[1])

    @cache
    def accuracy_on(dimensions: tuple[int, ...]) -> float | None:
        if not dimensions:
            return None
        return float((fit_and_predict(train[:, dimensions], labels, test[:, dimensions])[0] == truth).mean())

    steps = []
    control_labels = split_cell.control_labels[split_cell.is_train]
    controls = l1_path(train, control_labels, cs)
    for index, (fit, control) in enumerate(zip(l1_path(train, labels, cs), controls, strict=True)):
        dimensions = np.flatnonzero(fit.weights).tolist()
        # With no weight, the balanced classes tie; the commoner label breaks the tie.
        guesses = control.predict(test) if control.weights.any() else np.full(len(test), round(control_labels.mean()))
        step = SparseStep(
            seed=split_cell.seed,
            step=index + 1,
            c=fit.c,
            dimensions=dimensions,
            figures=split_cell.test_set.measure(fit.predict(test), guesses).figures,
            accuracy_without=accuracy_on(tuple(np.setdiff1d(everything, dimensions))),
            is_selected=index == chosen,
            is_converged=fit.is_converged,
        )
        steps.append(step)
    selected = np.array(steps[chosen].dimensions, np.int64)
    sets = {
        "selected": selected,
        "random": np.sort(np.random.default_rng(split_cell.seed).choice(everything, len(selected), replace=False)),
        "all": everything,
        "without_selected": np.setdiff1d(everything, selected),
    }
    probes = [
        replace(
            split_cell.probe(train[:, own], test[:, own]), cell=CellName(dimension_set=name), dimensions=own.tolist()
        )
        for name, own in sets.items()
        if len(own)
    ]
    return probes, steps


def _choose_step(split_cell: SplitCell, train: Matrix, labels: Integers, cs: list[float]) -> int:
    """Apply RULE, without a look at the test words. If no step meets it, take the one that comes nearest."""
    is_aside = is_held_out(split_cell.units[split_cell.is_train], split_cell.seed, Purpose.VALIDATION)
    if len(np.unique(labels[is_aside])) < 2 or len(np.unique(labels[~is_aside])) < 2:
        return 0
    inner, aside = train[~is_aside], train[is_aside]

    def gain(predicted: Integers) -> float:
        return float(recall_score(labels[is_aside], predicted, average="macro")) - 0.5

    needed = KEPT_GAIN * gain(fit_and_predict(inner, labels[~is_aside], aside)[0])
    gains = []
    # The same penalty for each word is a larger c on fewer words.
    for fit in l1_path(inner, labels[~is_aside], [c * len(train) / len(inner) for c in cs]):
        gains.append(gain(fit.predict(aside)))
        if gains[-1] >= needed:
            break
    return int(np.argmax(gains))
