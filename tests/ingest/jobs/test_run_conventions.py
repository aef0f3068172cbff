"""Conventions are part of what a run is."""

import json
import re
from pathlib import Path

import pytest

from agreebase.analyses import find_caveats, intervene
from agreebase.ingest import add, generate, ingest, score
from agreebase.ingest.scoring.alignment import FIRST_PIECE
from agreebase.requests import IngestRequest
from agreebase.runs import stored_runs, with_model

from support import slow
from support.diagnostics import codes, refused
from support.tasks import stored_task

FAST = {"layers": "none", "conditions": "none", "limit": 1}
ALL = {"start_token": "none", "leading_space": True, "word_end": "none"}
FLAGS = ["--start-token", "none", "--leading-space", "--word-end", "none"]

pytestmark = pytest.mark.slow


def test_a_run_is_named_by_its_conventions_and_later_jobs_keep_them(warehouse, model_folder, cli):
    add(warehouse, generate("twins.conllu", 4, twins=True))
    folder = model_folder("gpt2")
    run = "gpt2-no-start-space-no-word-end"
    cli("ingest", "--model", folder, *FLAGS, "--limit", 1, "--layers", "none")
    assert ingest(warehouse, folder, start_token="auto", **FAST).run == "gpt2"
    assert ingest(warehouse, folder, **ALL, **FAST).n_items == 0
    cli("ingest", "--run", run, "--layers", "none")
    listed = warehouse.query("select run, start_token, leading_space, word_end from runs")
    assert sorted(listed.rows()) == [("gpt2", "auto", False, "auto"), (run, "none", True, "none")]

    intervene(warehouse, ["words", "patch"], runs=run, limit=2)
    reference = slow.Slow.load(folder, start=[], space=" ")

    def margin(item_id, words=()):
        correct, wrong, *_ = reference.score(stored_task(warehouse, item_id), words)
        return pytest.approx(correct - wrong, abs=1e-3)

    stored = warehouse.query("select margin from unmasked where run = ? and item_id = 4", [run])
    assert stored.item() == margin(4)
    rows = warehouse.query("from interventions where position = 1 or experiment = 'patch'")
    assert set(rows["experiment"]) == {"words", "patch"}
    assert rows["margin"].is_finite().all()
    for row in rows.unique(["experiment", "item_id"]).to_dicts():
        assert row["baseline_margin"] == margin(row["item_id"])
        if row["experiment"] == "words":
            assert row["margin"] == margin(row["item_id"], [1])

    runs = stored_runs(warehouse)
    assert ALL.items() <= with_model(IngestRequest(), runs[run]).arguments().items()
    assert not ALL.keys() & with_model(IngestRequest(), runs["gpt2"]).arguments().keys()
    assert cli.refusal("ingest", "--run", "gpt2", "--leading-space") == "run-of-other-settings"
    with refused("run-of-other-settings"):
        ingest(warehouse, run=run, leading_space=False)


def test_runs_of_unlike_conventions_are_never_one_family(filled):
    ingest(filled, run="usual", family="small", **FAST)
    ingest(filled, run="bare", start_token="none", step=5, **FAST)
    assert stored_runs(filled)["bare"].family == "bare"
    with refused("family-of-other-conventions"):
        ingest(filled, run="bare", family="small", limit=0)
    with refused("family-of-other-conventions"):
        ingest(filled, run="other", word_end="none", family="small", **FAST)
    assert filled.query("select count(*) from runs where family = 'small'").item() == 1


@pytest.mark.thorough
def test_runs_of_unlike_conventions_are_shown_as_such_whatever_their_names(filled, cli):
    ingest(filled, run="one", start_token="none", **FAST)
    assert "unlike-conventions" not in codes(find_caveats(filled))
    ingest(filled, run="other", **FAST)
    told = [note for note in find_caveats(filled) if note.code == "unlike-conventions"]
    assert [note.about.runs for note in told] == [("one",)]
    assert "unlike-conventions" not in codes(find_caveats(filled, runs="one"))
    assert "unlike-conventions" in cli("slice").codes
    assert "runs-of-unlike-conventions" in cli("report").codes
    page = Path("report.html").read_text(encoding="utf-8")
    assert re.search(r"--start-token none\S* for one; the default conventions for other", page)


def test_a_marked_target_that_comes_first_is_judged_by_its_sentence(warehouse, model_folder):
    Path("first.csv").write_text("sentence\n{Sont|Est} là [les amis].\n[Ils] {sont|est} là.\n")
    add(warehouse, "first.csv", language="fr")
    ingest(warehouse, model_folder(), start_token="none", layers="none")
    reference = slow.Slow.load(model_folder(), start=[])
    expected = reference.sentence("Sont là les amis.") - reference.sentence("Est là les amis.")
    stored = warehouse.query("select target_margin, margin from unmasked order by item_id")
    assert stored.row(0) == (None, pytest.approx(expected, abs=1e-3))
    assert warehouse.query("from skipped where condition is null").is_empty()


def test_a_masked_model_keeps_its_first_token(filled, model_folder):
    bert = model_folder("bert", "lowercase")
    with refused("not-causal"):
        ingest(filled, bert, start_token="none", **FAST)
    ingest(filled, [bert, model_folder()], start_token="none", pll="none", **FAST)
    listed = filled.query("select run, start_token from runs order by run")
    assert listed.rows() == [("bert-no-pll", "auto"), ("llama-no-start", "none")]


def test_a_first_word_is_skipped_with_its_reason(warehouse, model_folder):
    Path("pairs.csv").write_text("good,bad\nLes amis sont là.,La amis sont là.\n")
    add(warehouse, "pairs.csv")
    done = ingest(warehouse, model_folder(), start_token="none", surprisal=True, **FAST)
    reference = slow.Slow.load(model_folder(), start=[])
    expected = reference.sentence("Les amis sont là.") - reference.sentence("La amis sont là.")
    stored = warehouse.query("select target_margin, margin from unmasked").row(0)
    assert stored == (None, pytest.approx(expected, abs=1e-3))
    assert done.lacking_surprisal == {FIRST_PIECE: 2}
    unscored = warehouse.query("select position from word_scores where surprisal is null")
    assert unscored["position"].to_list() == [1, 1]


@pytest.mark.thorough
def test_score_takes_them_and_a_word_level_model_has_only_its_start_token(cli):
    marked = "Les [amis] que j'ai {vus|vu} sont là."
    bare = score(marked, start_token="none")
    assert bare.words["surprisal"].is_null().arg_true().to_list() == [0]
    printed = json.loads(cli("score", marked, *FLAGS, "--format", "json").stdout)
    assert [form["logp"] for form in printed["forms"]] == pytest.approx(
        bare.forms["logp"].to_list()
    )
