"""How few dimensions suffice: the L1 path, and probes on the small set that it gives."""

from dataclasses import replace
from functools import cache

import numpy as np
from sklearn.metrics import recall_score

from agreebase.analyses.probes.accuracy import balanced_accuracy
from agreebase.analyses.probes.classifier import Matrix, SplitCell, fit_and_predict
from agreebase.analyses.probes.lasso import against_the_rest, class_paths, smallest_c
from agreebase.analyses.probes.records import CellName, Probe, SparseStep
from agreebase.analyses.probes.sampling import Integers, Purpose, is_held_out

N_STEPS = 16
DECADES = 3.5
KEPT_GAIN = 0.9
RULE = (
    f"The small set is the path's first that keeps {KEPT_GAIN:.0%} of the full probe's balanced accuracy above "
    "chance, on a fifth of the training part set aside for this choice."
)


def grid(vectors: Matrix, labels: Integers) -> list[float]:
    """From just over the smallest c that selects anything, on a log scale."""
    smallest = min(smallest_c(vectors, own) for own in against_the_rest(labels))
    return list(1.05 * smallest * np.logspace(0, DECADES, N_STEPS))


def sparse_probes(
    split_cell: SplitCell, train: Matrix, test: Matrix
) -> tuple[list[Probe], list[SparseStep]]:
    """The four probes, and the path."""
    labels, truth = split_cell.labels[split_cell.is_train], split_cell.labels[split_cell.is_test]
    cs = grid(train, labels)
    if not np.isfinite(cs[0]):
        return [Probe(split_cell.seed, "no dimension varies")], []
    chosen = _choose_step(split_cell, train, labels, cs)
    everything = np.arange(train.shape[1])

    @cache
    def accuracy_on(dimensions: tuple[int, ...]) -> tuple[float | None, float | None]:
        """Plain, and balanced."""
        if not dimensions:
            return None, None
        predicted, _ = fit_and_predict(
            train.take(dimensions, 1), labels, test.take(dimensions, 1), split_cell.gpu
        )
        return float((predicted == truth).mean()), balanced_accuracy(predicted == truth, truth)

    steps = []
    control_labels = split_cell.control_labels[split_cell.is_train]
    controls = class_paths(train, control_labels, cs)
    for index, (fit, control) in enumerate(
        zip(class_paths(train, labels, cs), controls, strict=True)
    ):
        dimensions = fit.dimensions
        # With no weight, the balanced classes tie; the commoner label breaks the tie.
        guesses = (
            control.predict(test)
            if control.dimensions
            else np.full(len(test), np.bincount(control_labels).argmax())
        )
        accuracy_without, balanced_without = accuracy_on(
            tuple(np.setdiff1d(everything, dimensions))
        )
        step = SparseStep(
            seed=split_cell.seed,
            step=index + 1,
            c=cs[index],
            dimensions=dimensions,
            figures=split_cell.test_set.measure(fit.predict(test), guesses).figures,
            accuracy_without=accuracy_without,
            balanced_without=balanced_without,
            is_selected=index == chosen,
            is_converged=fit.is_converged,
        )
        steps.append(step)
    selected = np.array(steps[chosen].dimensions, np.int64)
    sets = {
        "selected": selected,
        "random": np.sort(
            np.random.default_rng(split_cell.seed).choice(everything, len(selected), replace=False)
        ),
        "all": everything,
        "without_selected": np.setdiff1d(everything, selected),
    }
    probes = [
        replace(
            split_cell.probe(train.take(own, 1), test.take(own, 1)),
            cell=CellName(dimension_set=name),
            dimensions=own.tolist(),
        )
        for name, own in sets.items()
        if len(own)
    ]
    return probes, steps


def _choose_step(split_cell: SplitCell, train: Matrix, labels: Integers, cs: list[float]) -> int:
    """Apply RULE, without a look at the test words. If no step meets it, take the one that comes nearest."""
    is_aside = is_held_out(
        split_cell.units[split_cell.is_train], split_cell.seed, Purpose.VALIDATION
    )
    if len(np.unique(labels[is_aside])) < 2 or len(np.unique(labels[~is_aside])) < 2:
        return 0
    inner, aside = train[~is_aside], train[is_aside]

    def gain(predicted: Integers) -> float:
        classes = np.unique(labels[is_aside])
        return float(
            recall_score(labels[is_aside], predicted, labels=classes, average="macro")
        ) - 1 / len(classes)

    needed = KEPT_GAIN * gain(fit_and_predict(inner, labels[~is_aside], aside, split_cell.gpu)[0])
    gains = []
    # The same penalty for each word is a larger c on fewer words.
    for fit in class_paths(inner, labels[~is_aside], [c * len(train) / len(inner) for c in cs]):
        gains.append(gain(fit.predict(aside)))
        if gains[-1] >= needed:
            break
    return int(np.argmax(gains))
