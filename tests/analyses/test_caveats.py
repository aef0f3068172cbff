"""What a figure leaves out is said wherever the figure is shown."""

import html
from pathlib import Path

import pytest

from agreebase.analyses import find_caveats, intervene
from agreebase.analyses.caveats import caveats_of_query
from agreebase.analyses.query_notes import notes_on_query
from agreebase.ingest import add, generate, ingest

from support.diagnostics import codes, refused
from support.planted import plant, stimuli

SUBJECTS = """sentence,value
[The dog] [that:relativizer] bit the old cats {barks|bark},Sing
[The dogs] near the very old barn {bark|barks},Plur
[The dog] near the barns {barks|bark},Sing
[The dogs] often {bark|barks},Plur
"""


def report_text(cli):
    cli("report")
    return html.unescape(Path("report.html").read_text())


@pytest.mark.slow
def test_each_condition_is_shown_on_the_items_that_can_have_it(warehouse, model_folder, cli):
    Path("subjects.csv").write_text(SUBJECTS)
    add(warehouse, "subjects.csv", language="en")
    ingest(warehouse, model_folder(), layers="none")

    rows = warehouse.query("table2").filter(attractors="all")
    assert dict(rows["condition", "n"].rows()) == {
        "none": 4,
        "mask_others": 4,
        "mask_controller": 4,
        "mask_relativizer": 1,
        "mask_both": 1,
    }
    was_right = warehouse.query("select is_correct from unmasked where relativizer_position > 0")
    assert rows.filter(condition="mask_both")["unmasked_accuracy"].item() == was_right.item()
    assert cli("sql", "table2").stderr == "", "each row has its n"

    # The control is never the mask that it controls.
    hidden = warehouse.query("select item_id, condition, n_hidden from predictions")
    by_item = hidden.pivot("condition", index="item_id").sort("item_id")
    assert by_item["mask_others", "mask_random"].rows() == [(3, 2), (4, 2), (2, None), (0, None)]
    reasons = warehouse.query("select reason from skipped where condition = 'mask_random'")
    assert list(reasons["reason"]) == ["the control would hide all that mask_others hides"] * 2


@pytest.mark.slow
def test_a_mask_that_hides_no_word_is_named(filled, model_folder, cli):
    masks = ["--mask", "typo=upos = 'Noun'", "--mask", "meant=upos = 'NOUN'"]
    for words in (
        ["ingest", "--model", model_folder(), "--layers", "none", "--conditions", "none", *masks],
        ["slice", "--by", "condition"],
        ["sql", "select condition, avg(margin) from predictions group by all"],
    ):
        assert "empty-mask" in cli(*words).codes, words
    (caveat,) = find_caveats(filled)
    assert caveat.code == "empty-mask"
    assert "typo" in caveat
    assert caveat.message in report_text(cli)


@pytest.mark.slow
def test_a_query_gets_the_caveats_of_what_it_reads(warehouse):
    add(warehouse, stimuli(2), language="en")
    plant(warehouse, [1] * 6)
    plant(warehouse, [1] * 3, condition="mask_both")
    unscored = ["unscored-items"]
    expected = {
        "select text from unmasked": [],
        "select avg(margin) from unmasked": unscored,
        "select avg(margin) over () from predictions where condition = 'none'": unscored,
        "select avg(margin) from predictions": [*unscored, "pooled-masks"],
        "pivot (select run, margin from predictions) on run using avg(margin)": [
            *unscored,
            "pooled-masks",
        ],
        "from predictions": ["partial-masks"],
        "select margin from predictions where condition = 'mask_both'": ["partial-masks"],
        # Named queries are followed, and the views behind them.
        "table2": [*unscored, "partial-masks"],
        'select n from main."table2"': [*unscored, "partial-masks"],
        "comparisons": unscored,
        "intervention_effects": [],
        # A word in a string, a comment or a name of the user's own is no sign.
        "select 'avg(margin)' /* sum(1) */ from unmasked": [],
        "select avg(item_id) as predictions from items": [],
        "with scores as (select 1 as x) select avg(x) from scores": [],
        "select avg(margin) from predictions where text != 'condition'": [
            *unscored,
            "pooled-masks",
        ],
    }
    with warehouse.unchanging():
        for query, wanted in expected.items():
            rows = warehouse.query(query)
            caveats = caveats_of_query(warehouse, query, rows)
            caveats += notes_on_query(warehouse, query, rows)
            assert codes(caveats) == wanted, query


def test_an_unknown_topic_is_refused(warehouse):
    with refused("unknown-choice"):
        find_caveats(warehouse, topics=["score"])


@pytest.mark.slow
@pytest.mark.thorough
def test_unscored_items_and_older_interventions_are_named_until_their_advice_is_followed(
    filled, model_folder, cli
):
    topics = ["scores", "interventions"]
    ingest(filled, model_folder(), layers="none")
    intervene(filled, "layers")
    assert find_caveats(filled, topics=topics) == []

    add(filled, generate("more.conllu", 3, seed=1), dataset="small")
    (caveat,) = find_caveats(filled, topics=["scores"])
    assert "3 of 27" in caveat
    assert caveat.message in report_text(cli)
    average = "select avg(margin) from unmasked"
    for words in (["slice"], ["sql", "table2"], ["status"], ["sql", average]):
        result = cli(*words)
        assert "unscored-items" in result.codes, words
    cli.follow(result, "unscored-items")

    assert filled.query("intervention_effects")["is_stale"].all()
    (caveat,) = find_caveats(filled, topics=topics)
    assert "(layers)" in caveat
    assert caveat.message in report_text(cli)
    for words in (["status"], ["sql", "intervention_effects"]):
        result = cli(*words)
        assert "stale-interventions" in result.codes, words
    cli.follow(result, "stale-interventions")
    assert find_caveats(filled, topics=topics) == []
    assert set(filled.query("intervention_effects")["n"]) == {27}


@pytest.mark.slow
def test_a_condition_that_was_scored_on_fewer_items_is_named(filled, model_folder, cli):
    ingest(filled, model_folder(), layers="none", conditions="none")
    ingest(filled, model_folder(), layers="none", conditions="mask_both", limit=10)
    result = cli("sql", "table2")
    assert "10 of 24" in result.stderr
    cli.follow(result, "partial-masks")
    assert find_caveats(filled) == []


@pytest.mark.slow
def test_runs_are_averaged_only_within_a_family_and_a_step(filled, model_folder, cli):
    def groups():
        rows = filled.query("table2_across_runs").filter(attractors="all", condition="none")
        return rows["family", "step", "runs"].rows()

    steps = {"gpt2": 10, "llama": 10, "opt": 20}
    for architecture in steps:
        ingest(filled, model_folder(architecture), layers="none", conditions="none")
    assert groups() == [(name, None, name) for name in steps]
    for run, step in steps.items():
        cli("ingest", "--run", run, "--family", "mine", "--step", step, "--limit", 0)
    assert groups() == [("mine", 10, "gpt2, llama"), ("mine", 20, "opt")]
    assert filled.query("select count(*) from scores").item() == 72
    assert cli.refusal("ingest", "--run", "opt", "--family", " ", "--limit", 0) == "empty-name"
