"""The probe is plain scikit-learn's, on either device."""

import os
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from agreebase.analyses import find_studies, probe
from agreebase.analyses.probes import probe as probe_module
from agreebase.analyses.probes.cells import study_words
from agreebase.analyses.probes.logistic import SplitCell, fit_and_predict, standardised
from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError

from support.diagnostics import refused


def test_standardising_is_exact_with_offsets_outliers_and_constants():
    vectors = np.random.default_rng(0).normal(size=(3000, 5)).astype(np.float32)
    is_train = np.arange(3000) < 2500
    vectors[:, 1] += 3000
    vectors[0, 2] = 60_000
    vectors[:, 3] = 0.1
    vectors[is_train, 4] = 0
    exact = StandardScaler().fit(vectors[is_train].astype(float)).transform(vectors.astype(float))
    exact[:, 3:] = 0
    found = np.vstack(standardised(vectors, is_train, ~is_train))
    np.testing.assert_allclose(found, exact, rtol=1e-5, atol=2e-4)


@pytest.mark.parametrize(("layer", "label"), [(2, "value"), (5, "value"), (5, "region")])
def test_real_vectors_give_plain_scikit_learns_accuracy_on_either_device(
    studied, tensors_for_a_gpu, layer, label
):
    """Plain L-BFGS, which is the release's probe, takes up to hundreds of iterations on these."""
    (study,) = find_studies(studied)
    words = study_words(studied, study, "region != 'target'", label).head(4000)
    cell = SplitCell(words, 0, "sentence")
    vectors = studied.activations(words, layer=layer)
    scaled = StandardScaler().fit(vectors[cell.is_train]).transform(vectors)
    train, test = standardised(vectors, cell.is_train, cell.is_test)
    labellings = [cell.labels, cell.control_labels] if label == "value" else [cell.labels]
    with threadpool_limits(1):
        for labels in labellings:
            truth = labels[cell.is_test]
            plain = LogisticRegression(class_weight="balanced", max_iter=1000)
            plain.fit(scaled[cell.is_train], labels[cell.is_train])
            assert plain.n_iter_ > 20, "which is where Newton's method takes over"
            expected = plain.predict(scaled[cell.is_test])
            for gpu in (None, tensors_for_a_gpu):
                predicted, is_converged = fit_and_predict(train, labels[cell.is_train], test, gpu)
                assert is_converged
                assert (predicted == expected).mean() > 0.98
                accuracy = (predicted == truth).mean()
                assert accuracy == pytest.approx((expected == truth).mean(), abs=0.01)


def test_every_fit_goes_to_the_gpu_and_stores_the_figures_of_the_cpu(
    probed, tensors_for_a_gpu, monkeypatch
):
    def accuracies(device):
        probe(probed, "custom", layer=1, where="region = 'context'", device=device)
        scores = probed.query("from probe_scores where analysis = 'custom' order by seed, subset")
        return scores.select("accuracy", "control_accuracy").to_numpy()

    on_cpu = accuracies("cpu")
    kinds = []
    fit = LogisticRegression.fit

    def recording_fit(model, vectors, labels):
        kinds.append(type(vectors))
        return fit(model, vectors, labels)

    monkeypatch.setattr(LogisticRegression, "fit", recording_fit)
    monkeypatch.setattr(probe_module, "find_gpu", lambda name, _: {"cuda": tensors_for_a_gpu}[name])
    monkeypatch.delenv("SCIPY_ARRAY_API", raising=False)
    assert accuracies("cuda") == pytest.approx(on_cpu, abs=0.01)
    assert kinds == [torch.Tensor] * 6, "a probe and a control for each seed"
    assert "SCIPY_ARRAY_API" not in os.environ


def test_a_device_that_is_missing_is_an_error(warehouse):
    with pytest.raises(AgreebaseError, match="'cuda:99'"):
        probe(warehouse, device="cuda:99")


def test_a_device_that_is_full_is_an_error(tensors_for_a_gpu, monkeypatch):
    monkeypatch.setattr(LogisticRegression, "fit", Mock(side_effect=torch.OutOfMemoryError))
    vectors = np.eye(2, dtype=np.float32)
    with refused("out-of-memory") as raised:
        fit_and_predict(vectors, np.arange(2), vectors, tensors_for_a_gpu)
    assert {Option("device", "cpu"), Option("max_words")} <= set(raised.value.diagnostic.parts)
