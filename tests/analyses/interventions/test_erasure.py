"""Erasers remove what they should, and their stored scores equal the slow scorer's."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from agreebase.analyses import intervene
from agreebase.analyses.interventions.erasure import Erase, fit_leace, mean_ablation, readability
from agreebase.ingest import add, generate, ingest
from agreebase.reports.sections.interventions import erasure_verdict

from support import slow
from support.causal import backend_and_reference
from support.diagnostics import Listener
from support.tasks import Outcome, Variant, stored_task, task_of


def planted(n_words, seed):
    generator = np.random.default_rng(seed)
    labels = generator.integers(2, size=n_words)
    vectors = generator.normal(size=(n_words, 32)) @ np.random.default_rng(0).normal(size=(32, 32))
    vectors[:, :4] += 6 * labels[:, None]
    return vectors.astype(np.float32), labels


def test_a_probe_fitted_after_erasure_is_at_chance():
    train, labels = planted(4000, 1)
    test, truth = planted(4000, 2)

    def accuracy_after(edit):
        probe = LogisticRegression(max_iter=1000).fit(slow.edited(edit, train), labels)
        return probe.score(slow.edited(edit, test), truth)

    assert LogisticRegression(max_iter=1000).fit(train, labels).score(test, truth) > 0.95
    # Three standard errors of 4,000 coin tosses are 0.024.
    assert accuracy_after(fit_leace(train, labels, 1)) == pytest.approx(0.5, abs=0.03)
    control = fit_leace(train, np.random.default_rng(0).permutation(labels), 1)
    assert np.abs(slow.edited(control, train) - train).mean() > 0.05, "it removes something"
    assert accuracy_after(control) > 0.9


def test_mean_ablation_replaces_just_those_dimensions():
    vectors, _ = planted(50, 0)
    expected = vectors.copy()
    expected[:, [1, 7]] = vectors.mean(axis=0)[[1, 7]]
    found = slow.edited(mean_ablation(vectors, [1, 7], 0), vectors)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["gpt2", "llama", "gpt_neox"])
def test_erasure_equals_the_slow_scorer(warehouse, model_folder, monkeypatch, architecture):
    add(warehouse, generate("items.conllu", 60))
    ingest(warehouse, model_folder(architecture), conditions="none", layers=[0, 2])
    edits = {}
    fit_edits = Erase.fit_edits

    def keep_edits(experiment, scorer, layer):
        edits[layer] = fit_edits(experiment, scorer, layer)
        return edits[layer]

    monkeypatch.setattr(Erase, "fit_edits", keep_edits)
    intervene(warehouse, "erase", limit=2)
    intervene(warehouse, "erase", limit=2, layer=2)
    reference = slow.Slow.load(model_folder(architecture))
    rows = warehouse.query("from interventions")
    assert sorted(rows["first_layer"]) == [0] * 8 + [2] * 8, "four methods on two items"
    assert rows["effect"].abs().min() > 0
    erased = warehouse.query("from item_tokens where region = 'context' or in_controller_group")
    for (item_id,), of_item in rows.group_by("item_id"):
        task = stored_task(warehouse, item_id)
        words = erased.filter(item_id=item_id)["position"]
        for layer, method, margin in of_item.select("first_layer", "method", "margin").rows():
            expected = reference.margin(task, words, edit=edits[layer][method])
            assert margin == pytest.approx(expected, abs=1e-3)


def test_too_few_items_to_erase_are_told_of_and_not_refused(filled, model_folder):
    ingest(filled, model_folder(), conditions="none", layers="1", limit=4)
    listener = Listener()
    assert intervene(filled, "erase", progress=listener)["erase"][0].n_scores == 0
    assert listener.codes == ["too-few-items"]


def test_an_edit_after_the_last_block_counts_only_where_the_forms_start_apart():
    backend, reference = backend_and_reference("llama")
    edit = mean_ablation(planted(50, 0)[0], [1, 7, 9], 3)
    variants = [Variant("last", [4], edit=edit)]
    apart = task_of("Les amis de Noé {sont|est} là", 0, variants)
    alike = task_of("Les amis de Noé {vus|vu} là", 1, variants)
    outcome = Outcome(backend, [apart, alike])
    expected = reference.margin(apart, [4], edit=edit)
    assert list(outcome.margins.values()) == pytest.approx([expected], abs=1e-3)
    assert [item_id for item_id, *_ in outcome.omissions] == [1]


def test_erasure_is_measured_on_sentences_that_no_fit_saw(studied):
    tested = studied.query("from probe_predictions where analysis = 'sparse'")
    unseen = set(tested.filter(seed=0)["item_id"])
    trained_on = set(tested["item_id"]) - unseen
    erased = set(studied.query("from interventions where experiment = 'erase'")["item_id"])
    assert erased & unseen
    assert not erased & trained_on


@pytest.mark.parametrize(("n_fitted", "verdict"), [(20_000, "worked"), (60, "failed")])
def test_an_eraser_that_was_fitted_on_few_words_is_found_out(n_fitted, verdict):
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=1000 + n_fitted)
    vectors = generator.normal(size=(len(labels), 100)) + 0.25 * labels[:, None]
    vectors = vectors.astype(np.float32)
    edit = fit_leace(vectors[1000:], labels[1000:], 0)
    before = readability(vectors[:1000], labels[:1000], np.arange(1000))
    after = readability(edit.applied(vectors[:1000]), labels[:1000], np.arange(1000))
    row = {
        "probe_before": before.accuracy,
        "probe_after": after.accuracy,
        "probe_after_low": after.low,
        "probe_after_high": after.high,
        "probe_chance": 0.5,
        "first_layer": 1,
    }
    assert verdict in erasure_verdict(row)
