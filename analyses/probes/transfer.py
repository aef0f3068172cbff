"""Transfer: a probe that was fitted on the words of one cell, tested on those of another.

A seed sets the same clusters aside in every cell, so the test words of one cell are new to the
probes of all the others. Nothing is fitted here: the cells' own probes are applied.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from agreebase.analyses.probes.accuracy import Figures, Measure, mean_over_seeds
from agreebase.analyses.probes.cells import CellName
from agreebase.analyses.probes.logistic import Classifier, Probe, Readout, SplitCell
from agreebase.ingest.arrays import Floats, Integers, Matrix

N_RANDOM_DIRECTIONS = 40
_NORMAL_QUANTILE = 1.96


class Transfer(NamedTuple):
    """How the probes of one cell do on the test words of another, as a mean over the seeds.

    Attributes:
        cell: Where they were fitted.
        test_cell: Where they were tested.
        status: "ok", "not converged", or why there are no figures.
        n_seeds: The seeds that gave a probe of both cells.
        n_train: The training words of one seed, on average.
        unchanged: The figures of the probes as they are.
        centred: Their figures once the test cell's centre is moved to that of their own cell.
        refitted: The figures of the test cell's own probes, on the same words.
        random_high: The centred balanced accuracy that a random direction passes one time in 40.
    """

    cell: CellName
    test_cell: CellName
    status: str
    n_seeds: int = 0
    n_train: int | None = None
    unchanged: Figures | None = None
    centred: Figures | None = None
    refitted: Figures | None = None
    random_high: float | None = None

    def row(self) -> dict[str, object]:
        """Return the columns of `agreebase_transfers`, without the analysis's id."""
        row: dict[str, object] = {
            "slot": self.cell.slot,
            "slot_index": self.cell.slot_index,
            "test_slot": self.test_cell.slot,
            "test_slot_index": self.test_cell.slot_index,
            "status": self.status,
            "n_seeds": self.n_seeds,
            "n_train": self.n_train,
            "random_high": self.random_high,
        }
        if self.unchanged:
            row |= self.unchanged._asdict()
        for name, figures in {"centred": self.centred, "refitted": self.refitted}.items():
            if figures:
                row[f"{name}_accuracy"] = figures.balanced_accuracy
                row[f"{name}_low"] = figures.balanced_low
                row[f"{name}_high"] = figures.balanced_high
        return row


@dataclass(frozen=True)
class _Trial:
    """One seed's part of a `Transfer`. `random` has each random direction's balanced accuracy."""

    probe: Probe
    refitted: Probe
    unchanged: Measure
    centred: Measure
    random: Floats


def transfers_to(
    vectors: Matrix, splits: Sequence[SplitCell], own: Sequence[Probe], others: Sequence[Probe]
) -> list[Transfer]:
    """Test the probes of other cells on one cell.

    Args:
        vectors: (words, width) The cell's vectors.
        splits: Its words, split by cluster with each seed.
        own: Its own probes. Only the seeds of those that have a readout are used.
        others: The probes to test. Those with no readout are passed over.

    Returns:
        A transfer from each cell that has a probe of one of those seeds.
    """
    refitted_by_seed = {probe.seed: probe for probe in own}
    trials = defaultdict(list)
    for split in splits:
        refitted = refitted_by_seed[split.seed]
        if refitted.readout is None:
            continue
        test = vectors[split.is_test]
        for probe in others:
            if probe.seed != split.seed or probe.readout is None:
                continue
            measures = _measure(probe.readout, split, test, refitted.readout.centre)
            trials[probe.cell].append(_Trial(probe, refitted, *measures))
    return [_mean(of_cell) for of_cell in trials.values()]


def _measure(
    readout: Readout, split: SplitCell, test: Matrix, centre: Matrix
) -> tuple[Measure, Measure, Floats]:
    """Return a readout's measures on a cell's test words: unchanged, centred, and at random.

    Two kinds of word may mark a label along one direction, and still lie so far apart along it that
    a probe gives all of one kind the same label. Centring takes that offset away. It cannot turn a
    direction or its sign.
    """
    unchanged = (test - readout.mean) * readout.scale
    centred = unchanged + (readout.centre - centre) * readout.scale

    def measure(scaled: Matrix) -> Measure:
        predicted = split.recoded(readout.labels)[readout.probe.predict(scaled)]
        control = split.recoded(readout.labels)[readout.control.predict(scaled)]
        return split.test_set.measure(predicted, control)

    around_centre = (test - centre) * readout.scale
    guesses = split.recoded(readout.labels)[_random_guesses(readout.probe, around_centre)]
    labels = split.labels[split.is_test]
    by_label = [(guesses[labels == label] == label).mean(axis=0) for label in np.unique(labels)]
    return measure(unchanged), measure(centred), np.mean(by_label, axis=0)


def _random_guesses(probe: Classifier, vectors: Matrix) -> Integers:
    """Return the labels that a probe gives with its weights drawn at random.

    Where a label dominates the test words' vectors, most directions read some of it, by luck. A
    bootstrap over the test words does not show that. All seeds draw the same weights, since their
    probes are alike too.

    Args:
        probe: The probe.
        vectors: (words, width) Scaled as the probe's were, around their own centre.

    Returns:
        (words, directions)
    """
    n_scores, width = probe.weights.shape
    generator = np.random.default_rng(0)
    weights = generator.standard_normal((N_RANDOM_DIRECTIONS * n_scores, width), np.float32)
    scores = (vectors @ weights.T).reshape(len(vectors), N_RANDOM_DIRECTIONS, n_scores)
    return probe.labels_of(scores)


def _upper_quantile(accuracies: Floats, chance: float, n_test: int) -> float:
    """Estimate the 97.5th percentile of accuracies whose probits are normal around chance's."""
    half_a_word = 0.5 / n_test
    probits = ndtri(accuracies.clip(half_a_word, 1 - half_a_word))
    spread = np.sqrt(np.mean((probits - ndtri(chance)) ** 2))
    return float(ndtr(ndtri(chance) + _NORMAL_QUANTILE * spread))


def _mean(trials: Sequence[_Trial]) -> Transfer:
    """Average the seeds of one pair of cells."""
    statuses = {probe.status for trial in trials for probe in (trial.probe, trial.refitted)}
    unchanged, _ = mean_over_seeds([[trial.unchanged] for trial in trials])
    centred, _ = mean_over_seeds([[trial.centred] for trial in trials])
    refitted, _ = mean_over_seeds([[trial.refitted.measures["all"]] for trial in trials])
    random_high = None
    if unchanged.chance is not None:
        random = np.mean([trial.random for trial in trials if trial.centred.balanced], axis=0)
        random_high = _upper_quantile(random, unchanged.chance, unchanged.n_test)
    return Transfer(
        cell=trials[0].probe.cell,
        test_cell=trials[0].refitted.cell,
        status="not converged" if "not converged" in statuses else "ok",
        n_seeds=len(trials),
        n_train=round(np.mean([trial.probe.n_train or 0 for trial in trials])),
        unchanged=unchanged,
        centred=centred,
        refitted=refitted,
        random_high=random_high,
    )
