"""The L1 path beside a cold liblinear fit for each step, on a warehouse's context words."""

import argparse

import numpy as np
from measures import timed
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from agreebase import Warehouse
from agreebase.analyses import find_studies
from agreebase.analyses.probes.cells import study_words
from agreebase.analyses.probes.lasso import l1_path
from agreebase.analyses.probes.logistic import SplitCell, standardised
from agreebase.analyses.probes.sparse import grid


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("db")
    parser.add_argument("--run")
    arguments = parser.parse_args()
    warehouse = Warehouse(arguments.db)
    study = find_studies(warehouse, arguments.run)[0]
    words = study_words(warehouse, study, "region = 'context'")
    cell = SplitCell(words, 0, "sentence")
    vectors = warehouse.activations(words, run=study.run)
    train, test = standardised(vectors, cell.is_train, cell.is_test)
    labels = cell.labels[cell.is_train]
    truth = cell.labels[cell.is_test]
    cs = grid(train, labels)

    def cold(scaling):
        options = {
            "l1_ratio": 1,
            "solver": "liblinear",
            "class_weight": "balanced",
            "intercept_scaling": scaling,
        }
        return [LogisticRegression(C=c, random_state=0, **options).fit(train, labels) for c in cs]

    def accuracies(fits):
        return np.array([100 * (fit.predict(test) == truth).mean() for fit in fits])

    n_words, width = train.shape
    print(f"{study}: {len(cs)} steps on {n_words:,} words of {width} dimensions, one thread")
    with threadpool_limits(1):
        seconds, ours = timed(lambda: list(l1_path(train, labels, cs)))
        # liblinear penalises the intercept, unless it is scaled up. The path leaves it free.
        for scaling in (100, 1):
            peer_seconds, theirs = timed(cold, scaling)
            speedup = peer_seconds / seconds
            print(f"scaling {scaling}: {seconds:.1f} s against {peer_seconds:.1f}: {speedup:.1f}x")
            gaps = np.abs(accuracies(ours) - accuracies(theirs))
            print("  points of accuracy apart at each step:", *(f"{gap:.2f}" for gap in gaps))


if __name__ == "__main__":
    main()
