"""Has the feature gone? A fresh probe looks for it in words that the eraser never saw."""

from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import StandardScaler

from agreebase.analyses.probes.classifier import Matrix, fit_and_predict
from agreebase.analyses.probes.sampling import MIN_WORDS, Integers, Purpose, uniform
from agreebase.analyses.stats import bootstrapped_accuracy

MAX_CHECKED_WORDS = 5000
_N_FOLDS, _N_RESAMPLES = 5, 1000


class Check(NamedTuple):
    """As the columns of `interventions` of the same names."""

    probe_before: float
    probe_after: float
    probe_after_low: float
    probe_after_high: float
    probe_chance: float
    n_probed: int


def readability(
    vectors: Matrix, labels: Integers, clusters: Integers
) -> tuple[float, float, float] | None:
    """A probe's balanced accuracy and its interval, cross-validated among these words alone. None if they are too few.

    A probe that was trained on the eraser's own words would be at chance by construction, and could never fail it.
    """
    keys, cluster_of = np.unique(clusters, return_inverse=True)
    classes, labels = np.unique(labels, return_inverse=True)
    if len(labels) < MIN_WORDS or len(classes) < 2 or len(keys) < _N_FOLDS:
        return None
    folds = (np.argsort(np.argsort(uniform(keys, Purpose.VALIDATION, 1))) % _N_FOLDS)[cluster_of]
    is_right = np.zeros(len(labels), np.bool_)
    for is_test in (folds == fold for fold in range(_N_FOLDS)):
        scaler = StandardScaler().fit(vectors[~is_test])
        train, test = (
            scaler.transform(vectors[part]).astype(np.float32) for part in (~is_test, is_test)
        )
        is_right[is_test] = fit_and_predict(train, labels[~is_test], test)[0] == labels[is_test]
    cells, shape = cluster_of * len(classes) + labels, (len(keys), len(classes))
    n_right, n_words = (
        np.bincount(cells, own, len(keys) * len(classes)).reshape(shape) for own in (is_right, None)
    )
    weights = np.vstack(
        [np.ones(len(keys)), np.random.default_rng(0).poisson(size=(_N_RESAMPLES, len(keys)))]
    )
    with np.errstate(invalid="ignore"):
        accuracies = (weights @ n_right / (weights @ n_words)).mean(axis=1)
    return bootstrapped_accuracy(float(accuracies[0]), accuracies[1:], len(keys))
