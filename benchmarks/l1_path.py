"""The L1 path beside a cold liblinear fit for each step, on a warehouse's context words."""

import argparse

import numpy as np
from measures import timed
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from agreebase import Warehouse
from agreebase.analyses import find_studies
from agreebase.analyses.probes.cells import study_words
from agreebase.analyses.probes.fitting import Trial
from agreebase.analyses.probes.lasso import l1_path
from agreebase.analyses.probes.sparse import grid


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("db")
    parser.add_argument("--run")
    arguments = parser.parse_args()
    warehouse = Warehouse(arguments.db)
    study = find_studies(warehouse, arguments.run)[0]
    words = study_words(warehouse, study, "region = 'context'")
    trial = Trial(words, 0, "sentence")
    train, test = trial.standardised(warehouse.activations(words, run=study.run))
    labels, truth = trial.labels[trial.is_train], trial.labels[trial.is_test]
    cs = grid(train, labels)

    def cold(c):
        return LogisticRegression(l1_ratio=1, solver="liblinear", C=c, class_weight="balanced", max_iter=1000).fit(
            train, labels
        )

    with threadpool_limits(1):
        seconds, ours = timed(lambda: list(l1_path(train, labels, cs)))
        peer_seconds, theirs = timed(lambda: [cold(c) for c in cs])
    gaps = [
        abs((a.predict(test) == truth).mean() - (b.predict(test) == truth).mean())
        for a, b in zip(ours, theirs, strict=True)
    ]
    print(f"{study}: {len(cs)} steps on {train.shape[0]:,} words of {train.shape[1]} dimensions, one thread")
    print(f"{seconds:.1f} s against {peer_seconds:.1f} s: {peer_seconds / seconds:.1f}x")
    print(
        f"Accuracy differs by at most {100 * np.max(gaps):.2f} points; "
        f"{sum(fit.is_converged for fit in ours)} steps converged"
    )


if __name__ == "__main__":
    main()
