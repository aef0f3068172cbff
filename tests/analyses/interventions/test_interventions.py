import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from agreebase.analyses import intervene
from agreebase.analyses.interventions import erasure
from agreebase.ingest import add, generate, ingest

from support import slow
from support.causal import TASKS, backend_and_reference
from support.tasks import PLAIN, Outcome, Variant, stored_task, task_of

ARCHITECTURES = ["gpt2", "llama", "gpt_neox"]


def scope_of(row):
    if row["heads"]:
        return {tuple(map(int, head.split("."))) for head in row["heads"].split()}
    return row["first_layer"] and {
        (block, row["head"]) for block in range(row["first_layer"], row["last_layer"] + 1)
    }


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_stored_masks_equal_the_slow_scorer(filled, model_folder, architecture):
    ingest(filled, model_folder(architecture), conditions="none", layers="none")
    intervene(
        filled, ["words", "layers", "heads"], limit=5, window=2, top=3, conditions=["mask_both"]
    )
    reference = slow.Slow.load(model_folder(architecture))
    rows = filled.query("select * from interventions")
    assert set(rows["method"]) == {"word", "window", "head", "top_heads", "random_heads"}
    for (item_id,), own in rows.group_by("item_id"):
        task = stored_task(filled, item_id)
        both = filled.query(
            "select position from item_tokens where item_id = ? and (in_controller_group or role = 'relativizer')",
            [item_id],
        )
        assert own["baseline_margin"].to_list() == pytest.approx(
            [reference.margin(task)] * len(own), abs=3e-4
        )
        assert sorted(own["position"].drop_nulls()) == list(range(1, task.target[0] - 1))
        for row in own.to_dicts():
            words = [row["position"]] if row["position"] else both["position"].to_list()
            assert row["margin"] == pytest.approx(
                reference.margin(task, words, scope_of(row)), abs=3e-4
            ), row["intervention"]


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "opt", "qwen2"])
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_everywhere_is_the_ordinary_mask_and_nowhere_is_none(architecture, attention):
    backend, _ = backend_and_reference(architecture, attention)
    scopes = {
        "ordinary": None,
        "layers": frozenset((block, None) for block in (1, 2, 3)),
        "heads": frozenset((block, head) for block in (1, 2, 3) for head in (1, 2, 3, 4)),
        "nowhere": frozenset(),
    }
    variants = [PLAIN, *(Variant(name, [2, 5], scope) for name, scope in scopes.items())]
    margins = {
        name: own
        for (_, name), own in Outcome(
            backend, [TASKS[0]._replace(variants=variants)]
        ).margins.items()
    }
    assert [margins["layers"], margins["heads"]] == pytest.approx(
        [margins["ordinary"]] * 2, abs=1e-4
    )
    assert margins["nowhere"] == pytest.approx(margins["none"], abs=1e-4)
    assert abs(margins["ordinary"] - margins["none"]) > 1e-3


def planted(n, seed):
    generator = np.random.default_rng(seed)
    labels = generator.integers(2, size=n)
    vectors = generator.normal(size=(n, 32)) @ np.random.default_rng(0).normal(size=(32, 32))
    vectors[:, :4] += 6 * labels[:, None]
    return vectors.astype(np.float32), labels


def test_a_probe_fitted_after_erasure_is_at_chance():
    (train, labels), (test, truth) = planted(4000, 1), planted(4000, 2)
    edit = erasure.fit_leace(train, labels, 1)
    assert LogisticRegression(max_iter=1000).fit(train, labels).score(test, truth) > 0.95
    # Three standard errors of 4,000 coin tosses are 0.024.
    assert LogisticRegression(max_iter=1000).fit(slow.edited(edit, train), labels).score(
        slow.edited(edit, test), truth
    ) == pytest.approx(0.5, abs=0.03)
    control = erasure.fit_leace(train, np.random.default_rng(0).permutation(labels), 1)
    assert np.abs(slow.edited(control, train) - train).mean() > 0.05, (
        "the control removes something"
    )
    assert (
        LogisticRegression(max_iter=1000)
        .fit(slow.edited(control, train), labels)
        .score(slow.edited(control, test), truth)
        > 0.9
    )


def test_mean_ablation_replaces_just_those_dimensions():
    vectors, _ = planted(50, 0)
    expected = vectors.copy()
    expected[:, [1, 7]] = vectors.mean(axis=0)[[1, 7]]
    np.testing.assert_allclose(
        slow.edited(erasure.mean_ablation(vectors, [1, 7], 0), vectors), expected, atol=1e-5
    )


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("layer", [0, 2])
def test_erasure_equals_the_slow_scorer(
    warehouse, model_folder, tmp_path, monkeypatch, architecture, layer
):
    add(warehouse, generate(tmp_path / "a.conllu", 60))
    ingest(warehouse, model_folder(architecture), conditions="none", layers=[layer])
    edits, fit = {}, erasure._edits
    monkeypatch.setattr(
        erasure, "_edits", lambda *arguments: edits.update(fit(*arguments)) or edits
    )
    intervene(warehouse, "erase", limit=2)
    reference, rows = (
        slow.Slow.load(model_folder(architecture)),
        warehouse.query("select * from interventions"),
    )
    assert len(rows) == 2 * 4
    assert rows["effect"].abs().min() > 0
    for row in rows.to_dicts():
        words = warehouse.query(
            "select position from item_tokens where item_id = ? and (region = 'context' or in_controller_group)",
            [row["item_id"]],
        )
        expected = reference.margin(
            stored_task(warehouse, row["item_id"]), words["position"], edit=edits[row["method"]]
        )
        assert row["margin"] == pytest.approx(expected, abs=1e-3)


def test_an_edit_after_the_last_block_counts_only_where_the_forms_start_apart():
    backend, reference = backend_and_reference("llama")
    edit = erasure.mean_ablation(planted(50, 0)[0], [1, 7, 9], 3)
    variants = [Variant("last", [4], edit=edit)]
    apart, alike = (
        task_of(f"Les amis de Noé {forms} là", n, variants)
        for n, forms in enumerate(["{sont|est}", "{vus|vu}"])
    )
    outcome = Outcome(backend, [apart, alike])
    assert list(outcome.margins.values()) == pytest.approx(
        [reference.margin(apart, [4], edit=edit)], abs=1e-3
    )
    assert [item_id for item_id, *_ in outcome.omissions] == [1]


def test_erasure_is_measured_on_sentences_that_no_fit_saw(studied):
    unseen = "select item_id from probe_predictions where analysis = 'sparse' and seed = 0"
    trained = f"select item_id from probe_predictions where analysis = 'sparse' and item_id not in ({unseen})"
    erased = set(
        studied.query("select item_id from interventions where experiment = 'erase'")["item_id"]
    )
    assert erased & set(studied.query(unseen)["item_id"])
    assert not erased & set(studied.query(trained)["item_id"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["erase", "--layer", "5", "--where", "role = 'controller'"], "can have no effect"),
        (["erase", "--where", "region = 'suffix'"], "can have no effect"),
        (["erase", "--layer", "4"], "no layer 4"),
        (["layers", "--condition", "none"], "no effect"),
        (["words", "--layer", "2"], "option of erase"),
    ],
)
def test_a_choice_that_can_have_no_effect_is_refused(studied, cli, options, message):
    assert message in cli.error("intervene", *options)


def test_experiments_resume_and_a_larger_sample_leaves_one_set_of_top_heads(studied):
    again = intervene(studied, ["words", "layers", "heads", "erase"], limit=30)
    assert [done.n_scores for (done,) in again.values()] == [0] * 4
    assert intervene(studied, "heads", limit=40, top=2)["heads"][0].n_items >= 10
    top = studied.query(
        "select heads, list(item_id) as ids from interventions where method = 'top_heads' group by heads"
    )
    ((heads, measured),) = top.rows()
    assert 10 < len(measured) < 30
    chosen = studied.query(
        "select first_layer || '.' || head from interventions where method = 'head' and not list_contains(?, item_id) "
        "group by all order by avg(effect) limit 2",
        [measured],
    )
    assert set(heads.split()) == set(chosen.to_series())
