"""What a figure leaves out is said wherever the figure is shown."""

import html
import re
from pathlib import Path

import pytest

from agreebase.analyses import find_caveats, intervene
from agreebase.ingest import add, generate, ingest

from support.commands import follow
from support.reading import save

SUBJECTS = """sentence,value
[The dog] [that:relativizer] bit the old cats {barks|bark},Sing
[The dogs] near the very old barn {bark|barks},Plur
[The dog] near the barns {barks|bark},Sing
[The dogs] often {bark|barks},Plur
"""


def told(cli, *words):
    """What a command says beside its figures. For a report, that is on the page."""
    result = cli(*words)
    return html.unescape(Path("report.html").read_text()) if words[0] == "report" else result.output


@pytest.fixture
def subjects(warehouse, model_folder):
    add(warehouse, save("subjects.csv", SUBJECTS), language="en")
    ingest(warehouse, model_folder(), layers="none")
    return warehouse


def test_table2_shows_each_condition_on_the_items_that_can_have_it(subjects, cli):
    rows = subjects.query("table2").filter(attractors="all")
    assert dict(rows.select("condition", "n").rows()) == {
        **dict.fromkeys(["none", "mask_others", "mask_controller"], 4),
        **dict.fromkeys(["mask_relativizer", "mask_both"], 1),
    }
    was_right = subjects.query(
        "select is_correct from predictions where condition = 'none' and relativizer_position > 0"
    )
    assert rows.filter(condition="mask_both")["unmasked_accuracy"].item() == was_right.item()
    assert cli("sql", "table2").stderr == "", "each row has its n"


def test_the_control_is_never_the_mask_that_it_controls(subjects):
    hidden = subjects.query("select item_id, condition, n_hidden from predictions").pivot(
        "condition", index="item_id"
    )
    assert hidden.sort("item_id").select("mask_others", "mask_random").rows() == [
        (3, 2),
        (4, 2),
        (2, None),
        (0, None),
    ]
    reasons = subjects.query("select reason from skipped where condition = 'mask_random'")["reason"]
    assert list(reasons) == ["the control would hide all that mask_others hides"] * 2


def test_a_mask_that_hides_no_word_is_named(filled, model_folder, cli):
    masks = ["--mask", "typo=upos = 'Noun'", "--mask", "meant=upos = 'NOUN'"]
    for words in (
        ["ingest", "--model", model_folder(), "--layers", "none", "--conditions", "none", *masks],
        ["slice", "--by", "condition"],
        ["sql", "select condition, avg(margin) from predictions group by all"],
        ["report"],
    ):
        assert re.findall(r"the mask (\w+) hid no word", told(cli, *words))[:1] == ["typo"], words
    assert "meant" not in " ".join(find_caveats(filled))


@pytest.mark.slow
@pytest.mark.thorough
def test_unscored_items_and_older_interventions_are_named_until_their_advice_is_followed(
    filled, model_folder, cli
):
    ingest(filled, model_folder(), layers="none")
    intervene(filled, "layers")
    assert find_caveats(filled, topics=["scores", "interventions"]) == []
    add(filled, generate("more.conllu", 3, seed=1), dataset="small")
    for words in (
        ["report"],
        ["slice"],
        ["sql", "table2"],
        ["status"],
        ["sql", "select avg(margin) from unmasked"],
    ):
        message = told(cli, *words)
        assert "3 of 27 items are not scored" in message, words
    assert cli("sql", "select text from unmasked").stderr == "", "no row depends on the others"
    follow(cli, message, "To score them")
    assert filled.query("intervention_effects")["is_stale"].all()
    for words in (["report"], ["status"], ["sql", "intervention_effects"]):
        message = told(cli, *words)
        assert "some interventions (layers) are out of date" in message, words
    follow(cli, message, "that they had")
    assert find_caveats(filled, topics=["scores", "interventions"]) == []
    assert set(filled.query("intervention_effects")["n"]) == {27}


def test_a_condition_that_was_scored_on_fewer_items_is_named(filled, model_folder, cli):
    ingest(filled, model_folder(), layers="none", conditions="none")
    ingest(filled, model_folder(), layers="none", conditions="mask_both", limit=10)
    message = told(cli, "sql", "table2")
    assert "only 10 of 24 items are scored under mask_both" in message
    follow(cli, message, "To go on")
    assert "scored under" not in told(cli, "sql", "table2")


def test_runs_are_averaged_only_within_a_family_and_a_step(filled, model_folder, cli):
    def across():
        rows = filled.query("table2_across_runs").filter(attractors="all", condition="none")
        return rows.select("family", "step", "runs").rows()

    for architecture in ("gpt2", "llama", "opt"):
        ingest(filled, model_folder(architecture), layers="none", conditions="none")
    assert across() == [(name, None, name) for name in ("gpt2", "llama", "opt")]
    for run, step in {"gpt2": 10, "llama": 10, "opt": 20}.items():
        cli("ingest", "--run", run, "--family", "mine", "--step", step, "--limit", 0)
    assert across() == [("mine", 10, "gpt2, llama"), ("mine", 20, "opt")]
    assert filled.query("select count(*) from scores").item() == 72
    assert "cannot be empty" in cli.error("ingest", "--run", "opt", "--family", " ", "--limit", 0)
