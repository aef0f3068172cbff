"""Masks of single words, layers and heads equal the slow scorer's."""

import pytest

from agreebase.analyses import intervene
from agreebase.ingest import ingest

from support import slow
from support.causal import TASKS, backend_and_reference
from support.tasks import PLAIN, Outcome, Variant, stored_task

ARCHITECTURES = ["gpt2", "llama", "gpt_neox"]


def scope_of(row):
    if row["heads"]:
        return {tuple(map(int, head.split("."))) for head in row["heads"].split()}
    if row["first_layer"]:
        return {(block, row["head"]) for block in range(row["first_layer"], row["last_layer"] + 1)}
    return None


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_stored_masks_equal_the_slow_scorer(filled, model_folder, architecture):
    ingest(filled, model_folder(architecture), conditions="none", layers="none")
    experiments = ["words", "layers", "heads"]
    intervene(filled, experiments, limit=3, window=2, top=3, conditions=["mask_both"])
    reference = slow.Slow.load(model_folder(architecture))
    rows = filled.query("from interventions")
    assert set(rows["method"]) == {"word", "window", "head", "top_heads", "random_heads"}
    both = filled.query("from item_tokens where in_controller_group or role = 'relativizer'")
    for (item_id,), of_item in rows.group_by("item_id"):
        task = stored_task(filled, item_id)
        masked = both.filter(item_id=item_id)["position"].to_list()
        baseline = reference.margin(task)
        assert sorted(of_item["position"].drop_nulls()) == list(range(1, task.target[0] - 1))
        for row in of_item.to_dicts():
            words = [row["position"]] if row["position"] else masked
            expected = reference.margin(task, words, scope_of(row))
            assert row["margin"] == pytest.approx(expected, abs=3e-4), row["intervention"]
            assert row["baseline_margin"] == pytest.approx(baseline, abs=3e-4)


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
    outcome = Outcome(backend, [TASKS[0]._replace(variants=variants)])
    margins = {name: margin for (_, name), margin in outcome.margins.items()}
    assert margins["layers"] == pytest.approx(margins["ordinary"], abs=1e-4)
    assert margins["heads"] == pytest.approx(margins["ordinary"], abs=1e-4)
    assert margins["nowhere"] == pytest.approx(margins["none"], abs=1e-4)
    assert abs(margins["ordinary"] - margins["none"]) > 1e-3


@pytest.mark.thorough
def test_a_larger_sample_leaves_one_set_of_top_heads(studied):
    assert intervene(studied, "heads", limit=40, top=2)["heads"][0].n_items >= 10
    ((heads, tested),) = studied.query(
        "select heads, list(item_id) from interventions where method = 'top_heads' group by heads"
    ).rows()
    assert 10 < len(tested) < 30
    most_harmful = studied.query(
        "select first_layer || '.' || head from interventions "
        "where method = 'head' and not list_contains(?, item_id) "
        "group by all order by avg(effect) limit 2",
        [tested],
    )
    assert set(heads.split()) == set(most_harmful.to_series())
