"""The L1 path equals scikit-learn's solutions, and finds planted dimensions."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

from agreebase.analyses.probes.lasso import l1_path, smallest_c
from agreebase.analyses.probes.logistic import SplitCell, standardised
from agreebase.analyses.probes.sparse import sparse_probes


def test_the_path_equals_scikit_learns_solution():
    generator = np.random.default_rng(0)
    vectors = generator.normal(size=(1500, 40)) + generator.normal(size=(1500, 1))
    vectors = vectors.astype(np.float32)
    labels = (vectors[:, :5].sum(axis=1) + 3 * generator.normal(size=1500) > 2).astype(np.int64)
    first = smallest_c(vectors, labels)
    below, above = l1_path(vectors, labels, [0.98 * first, 1.05 * first])
    assert not below.weights.any()
    assert above.weights.any()
    exact = LogisticRegression(
        l1_ratio=1, solver="saga", class_weight="balanced", tol=1e-7, max_iter=5000, random_state=0
    )
    for fit in l1_path(vectors, labels, first * np.logspace(0.2, 3, 6)):
        exact.set_params(C=fit.c).fit(vectors.astype(float), labels)
        assert fit.is_converged
        np.testing.assert_allclose(
            [*fit.weights, fit.intercept], [*exact.coef_[0], *exact.intercept_], atol=0.01
        )


def test_the_sparse_probe_selects_the_planted_dimensions(probed, planted_dimensions):
    steps = probed.query("from sparse_path order by seed, step")
    assert steps.filter(step=1)["n_dimensions"].min() >= 1
    for selected in steps.filter("is_selected")["dimensions"].to_list():
        assert len(selected) >= 2
        assert set(selected) <= set(planted_dimensions)
    assert steps.filter(n_dimensions=3)["accuracy_without"].max() < 0.56
    sets = {row["dimension_set"]: row for row in probed.query("sparse_summary").to_dicts()}
    assert sets["selected"]["accuracy"] > 0.93
    assert sets["selected"]["seed_agreement"] > 0.6
    assert sets["random"]["accuracy"] < 0.75
    assert sets["random"]["n_dimensions"] == sets["selected"]["n_dimensions"]


def test_the_path_finds_the_dimensions_of_three_values(planted_dimensions):
    generator = np.random.default_rng(0)
    labels = generator.choice(3, size=1500, p=[0.6, 0.25, 0.15])
    vectors = generator.normal(size=(1500, 30)).astype(np.float32)
    vectors[np.arange(1500), np.array(planted_dimensions)[labels]] += 3
    keys = dict.fromkeys(("item_id", "sentence", "cluster_id"), range(1500))
    words = pl.DataFrame(keys | {"label": labels})
    words = words.with_columns(position=1, has_attractor=True, is_right=True)
    cell = SplitCell(words, 0, "sentence")
    probes, steps = sparse_probes(cell, *standardised(vectors, cell.is_train, cell.is_test))
    selected, _, _, without = probes
    assert set(selected.dimensions) <= set(planted_dimensions)
    assert steps[-1].figures.balanced_accuracy > 0.9
    assert selected.measures["all"].figures.balanced_accuracy > 0.85
    if len(selected.dimensions) == 3:
        assert without.measures["all"].figures.balanced_accuracy == pytest.approx(1 / 3, abs=0.1)


def test_the_sparse_curves_interval_is_that_of_the_seeds_mean(probed):
    """Each simulated study has new sentences, and three splits of them.

    The average of the seeds' own intervals would cover 99%, and not 95%.
    """
    generator = np.random.default_rng(0)
    is_right = generator.random((4000, 1, 1000)) < 0.7
    is_tested = generator.random((4000, 3, 1000)) < 0.2
    means = ((is_right & is_tested).sum(2) / is_tested.sum(2)).mean(1)
    narrowing = means.std() / np.sqrt(0.7 * 0.3 / 200)
    of_seeds = probed.query("select avg(ci_high - ci_low) from sparse_path where step = 2").item()
    curve = probed.query("sparse_curve").filter(step=2)
    of_mean = (curve["ci_high"] - curve["ci_low"]).item()
    assert of_mean / of_seeds == pytest.approx(narrowing, abs=0.04)
