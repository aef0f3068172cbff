"""One cell of words and one seed: the split, the probe and its control."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from agreebase.analyses.probes.accuracy import TestSet
from agreebase.analyses.probes.logistic import Matrix, fit_and_predict
from agreebase.analyses.probes.records import Probe
from agreebase.analyses.probes.sampling import (
    MIN_WORDS,
    Flags,
    Integers,
    Split,
    equalised,
    is_held_out,
    shuffled,
)
from agreebase.analyses.probes.scaling import standardised

if TYPE_CHECKING:
    import torch

__all__ = ["Matrix", "SplitCell", "fit_and_predict"]

MIN_TRAINING_WORDS = 5
"""Of each of two labels at least."""
MIN_TEST_WORDS = 5


class SplitCell:
    """A cell's words, split by one seed. `words` has the columns of `study_words`."""

    def __init__(
        self,
        words: pl.DataFrame,
        seed: int,
        split: Split,
        *,
        is_balanced: bool = False,
        gpu: "torch.device | None" = None,
    ) -> None:
        self.words, self.seed, self.gpu, self._is_balanced = words, seed, gpu, is_balanced
        self.clusters: Integers = words["cluster_id"].to_numpy()
        self.labels: Integers = np.unique(words["label"].to_numpy(), return_inverse=True)[1]
        word_keys = words["sentence"].to_numpy() ^ words["position"].to_numpy()
        self.units: Integers = word_keys if split == "word" else self.clusters
        """What stays on one side of a split."""
        self.is_test: Flags = is_held_out(self.units, seed)
        self.control_labels = shuffled(self.labels, self.clusters, seed)
        self.is_train: Flags = (
            equalised(self.labels, ~self.is_test, seed) if is_balanced else ~self.is_test
        )

    def obstacle(self) -> str | None:
        if len(self.labels) >= MIN_WORDS and not self.labels.any():
            return "one class"
        n_learnable = (np.bincount(self.labels[self.is_train]) >= MIN_TRAINING_WORDS).sum()
        is_enough = (
            len(self.labels) >= MIN_WORDS
            and n_learnable >= 2
            and self.is_test.sum() >= MIN_TEST_WORDS
        )
        return None if is_enough else "too few words"

    def standardised(self, vectors: Matrix, room: Matrix | None = None) -> tuple[Matrix, Matrix]:
        return standardised(vectors, self.is_train, self.is_test, room)

    @cached_property
    def test_set(self) -> TestSet:
        columns = (self.clusters, self.labels, self.control_labels)
        return TestSet(*(column[self.is_test] for column in columns), is_balanced=self._is_balanced)

    def probe(self, train: Matrix, test: Matrix) -> Probe:
        predicted, is_converged = fit_and_predict(train, self.labels[self.is_train], test, self.gpu)
        control, _ = fit_and_predict(train, self.control_labels[self.is_train], test, self.gpu)
        tested = self.words["item_id", "position", "has_attractor", "is_right"].filter(self.is_test)
        subsets = {"all": np.ones(len(tested), np.bool_)}
        for column, names in {
            "has_attractor": ("no_attractor", "attractor"),
            "is_right": ("model_wrong", "model_right"),
        }.items():
            if column == "has_attractor" or not self._is_balanced:
                subsets |= {
                    name: tested[column].eq_missing(bool(flag)).to_numpy()
                    for flag, name in enumerate(names)
                }
        return Probe(
            self.seed,
            "ok" if is_converged else "not converged",
            n_train=len(train),
            measures={
                name: self.test_set.measure(predicted, control, chosen)
                for name, chosen in subsets.items()
                if chosen.any()
            },
            outcomes=tested.select(
                "item_id", "position", is_correct=pl.Series(predicted == self.labels[self.is_test])
            ),
        )
