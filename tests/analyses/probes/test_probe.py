"""`probe` finds what was planted, and fits again only what has changed."""

import re
import shlex
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import polars as pl
import pytest

from agreebase.analyses import find_studies, probe
from agreebase.analyses.advice import refit_probes
from agreebase.analyses.needs import StudyItems
from agreebase.analyses.probes import fitting, logistic
from agreebase.analyses.probes import probe as probe_module
from agreebase.analyses.probes.needs import check_probe
from agreebase.ingest import add, generate, ingest
from agreebase.reports.data import StudyResults
from agreebase.reports.sections.probes import charts
from agreebase.runs import stored_runs

from support.diagnostics import Listener, refused


def stale(warehouse):
    return warehouse.query(
        "select distinct feature, layer from agreebase_probe_analyses where is_stale order by all"
    ).rows()


def forbid_fits(monkeypatch):
    monkeypatch.setattr(fitting, "_probe_sample", lambda *_: pytest.fail("a probe was fitted"))


def test_a_planted_feature_is_found_in_its_layer_and_region_and_nowhere_else(probed):
    rows = probed.query("probes_by_layer").drop_nulls("region")
    assert len(rows) == 12
    for row in rows.to_dicts():
        # The best possible is Phi(1.1 * sqrt(3)) = 0.972. Chance's standard error is under 0.02.
        if (row["layer"], row["region"]) == (1, "context"):
            assert row["accuracy"] == pytest.approx(0.97, abs=0.015), row
        else:
            assert row["accuracy"] == pytest.approx(0.5, abs=0.07), row
        assert row["control_accuracy"] == pytest.approx(0.5, abs=0.07)


def test_the_papers_slots_have_its_names_and_show_the_feature_inside_the_pattern(probed):
    pattern = "NOUN ADP NOUN PRON PRON AUX VERB"
    rows = probed.query("probes_by_slot").filter(subset="all", pattern=pattern)
    inside = "antecedent ADP NOUN que PRON auxiliary"
    assert " ".join(rows["slot"]) == f"b5 b4 b3 b2 b1 {inside} participle a1 a2 a3 a4 a5"
    assert " ".join(rows.filter(pl.col("accuracy") > 0.8)["slot"]) == inside
    assert set(rows["majority_baseline"]) == {0.5}
    assert probed.query(
        "select bool_and(n_train % 2 = 0 and accuracy = balanced_accuracy) "
        "from probe_scores where analysis = 'patterns'"
    ).item()


def test_another_patterns_slots_are_named_by_their_tags(probed):
    pattern = "NOUN ADP NOUN PRON DET NOUN AUX VERB"
    probe(probed, "patterns", layer=1, patterns=[pattern.lower()])
    rows = probed.query("probes_by_slot").filter(subset="all", pattern=pattern)
    inside = rows.filter(pl.col("slot_index").is_between(0, 7))["slot"]
    assert ", ".join(inside) == "controller, ADP, NOUN 1, PRON, DET, NOUN 2, AUX, target"
    with refused("bad-pattern"):
        probe(probed, "patterns", patterns="noun verbs")


def test_a_sentences_identity_fools_only_the_word_split(probed):
    for split in ("sentence", "word"):
        probe(
            probed,
            "custom",
            layer=2,
            split=split,
            where="sentence_id <= 30",
            label="sentence_id % 2",
        )
    rows = {row["split"]: row for row in probed.query("probes_custom").to_dicts()}
    assert rows["word"]["accuracy"] > 0.95
    assert rows["word"]["control_accuracy"] > 0.95, "and the control shows it"
    assert rows["sentence"]["ci_low"] < 0.5 < rows["sentence"]["ci_high"]


def test_a_custom_probe_takes_several_classes_and_reports_one(probed):
    label = "if(region = 'context', value, 'outside')"
    probe(probed, "custom", layer=1, label=label, max_words=3000)
    scores = probed.query("from probe_scores where analysis = 'custom' and subset = 'all'")
    row = scores.row(0, named=True)
    assert row["balanced_accuracy"] > 0.65
    assert row["n_words"] > 3000 >= row["n_sampled"] > 2900
    probe(probed, "custom", where="value = 'Sing'")
    problems = probed.query("probe_problems").filter(predicate="value = 'Sing'")
    assert problems["problem"].to_list() == ["one class"]


def test_a_custom_probe_of_no_words_says_why(unprobed):
    listener = Listener()
    probe(unprobed, "custom", where="upos = 'INTJ'", progress=listener)
    assert listener.codes == ["no-words"]


@pytest.mark.slow
def test_a_custom_probe_follows_a_table_that_its_sql_reads(unprobed):
    for n_items in (10, 20):
        with unprobed.write() as connection:
            connection.execute(f"create or replace table mine as from range(1, {n_items + 1})")
        where = "item_id in (from mine) and position = 1"
        probe(unprobed, "custom", where=where)
        assert set(unprobed.query("from probes")["n_words"]) == {n_items}


def test_a_missing_layer_is_refused_with_a_remedy_only_if_storing_it_would_help(unprobed):
    with refused("no-activations") as raised:
        probe(unprobed, "regions", layer=1)
    (storing,) = raised.value.diagnostic.remedy.requests
    assert storing.layers == "1"
    with refused("unknown-layer"):
        probe(unprobed, "regions", layer=9)
    with refused("nothing-to-probe"):
        probe(unprobed, "patterns", layer=1)
    with refused("no-activations"):
        probe(unprobed, "patterns", layer=1, patterns="NOUN VERB")


@pytest.mark.parametrize(
    ("change", "analysis", "code"),
    [
        ("value = value", "regions", None),
        ("value = value", "patterns", "rare-patterns"),
        ("pattern = null", "patterns", "no-pattern"),
        ("value = 'Sing'", "sparse", "one-value"),
        ("value = null", "sparse", "no-value"),
        (
            "value = if(item_id <= 4, ['Sing', 'Plur'][1 + item_id % 2], null)",
            "sparse",
            "too-few-items",
        ),
        ("controller_position = null", "layers", "no-controller"),
    ],
)
def test_the_check_says_what_the_items_lack(unprobed, change, analysis, code):
    with unprobed.write() as connection:
        connection.execute(f"update items set {change}")
    (study,) = find_studies(unprobed)
    items = StudyItems(unprobed, stored_runs(unprobed)[study.run], study)
    assert getattr(check_probe(items, analysis), "code", None) == code
    assert check_probe(items, "custom") is None


def test_a_study_with_no_context_is_not_probed(unprobed):
    with unprobed.write() as connection:
        connection.execute("update items set controller_position = null")
    listener = Listener()
    assert probe(unprobed, progress=listener).is_empty()
    assert listener.codes == ["not-probed"]


@pytest.mark.slow
def test_probing_again_fits_nothing_until_the_words_change(filled, model_folder, monkeypatch):
    ingest(filled, model_folder(), conditions="none", layers="last")
    probe(filled, "regions")
    before = filled.query("select sum(n_words) from probes").item()
    with monkeypatch.context() as patch:
        forbid_fits(patch)
        probe(filled, "regions")
    add(filled, generate("more.conllu", 24, seed=1), dataset="small")
    ingest(filled, run="llama", conditions="none", layers="last")
    probe(filled, "regions")
    n_words = filled.query("select count(*) from tokens").item()
    assert filled.query("select sum(n_words) from probes").item() == 3 * n_words > before


@pytest.mark.slow
def test_another_limit_refits_only_the_probes_that_it_gives_other_words(unprobed, monkeypatch):
    """A limit that format 5 lowered for a wide model is stored as if the user had asked for it."""
    largest = unprobed.query(
        "select max(n) from (select count(*) as n from item_tokens group by region, upos)"
    ).item()
    is_sampled = "select bool_or(n_sampled < n_words) from probes"
    probe(unprobed, "regions", max_words=largest - 1)
    assert unprobed.query(is_sampled).item()
    probe(unprobed, "regions", max_words=largest)
    assert not unprobed.query(is_sampled).item()
    forbid_fits(monkeypatch)
    assert probe(unprobed, "regions")["max_words"].item() == 50_000


def test_the_advice_for_a_stale_probe_does_not_repeat_a_limit_that_the_width_set(probed):
    (run,) = stored_runs(probed).values()
    rows = probed.query("from probe_analyses where analysis = 'regions'")
    rows = rows.with_columns(max_words=10_240)
    assert refit_probes(probed, run, rows)[0].max_words == 10_240
    assert refit_probes(probed, replace(run, width=4096), rows)[0].max_words == 50_000


@pytest.mark.thorough
def test_probes_use_the_layers_that_have_all_the_sentences(filled, model_folder, cli):
    ingest(filled, model_folder(), conditions="none", layers="1,3", limit=12)
    probe(filled, "regions")
    ingest(filled, model_folder(), conditions="none", layers="1")
    assert stale(filled) == [("number", 3)]
    listener = Listener()
    probe(filled, ["regions", "layers"], progress=listener)
    assert listener.codes == ["partial-layer"]
    assert "layer 3 is stored for 12 of 24 sentences" in listener.notes[0]
    assert filled.query("select distinct layer from probe_analyses where n_items = 24").item() == 1
    assert "out of date" not in cli("report").output, "it no longer shows the stale layer"


@pytest.mark.slow
def test_only_the_probes_whose_items_or_vectors_grew_are_stale(filled, model_folder, cli):
    ingest(filled, model_folder(), conditions="none", layers="1")
    ingest(filled, model_folder(), conditions="none", layers="3", limit=12)
    for layer in (1, 3):
        probe(filled, "regions", layer=layer)
    add(filled, "small.conllu", feature="gender")
    ingest(filled, model_folder(), layers="0,1")
    assert stale(filled) == [], "more masks, another layer and another feature"
    assert "stale-probes" in cli("ingest", "--run", "llama", "--layers", "3").codes
    assert stale(filled) == [("number", 3)]
    assert cli.rows("sql", "coverage")[0]["stale_probes"] == "regions"
    assert "These probes are out of date: regions" in cli("report").output
    probe(filled, "regions")
    assert stale(filled) == []


@pytest.mark.slow
def test_another_studys_item_vectors_are_not_taken_for_this_ones(filled, model_folder):
    ingest(filled, model_folder("bert", "lowercase"), conditions="none", layers="1", pll="none")
    add(filled, "small.conllu", feature="gender")
    ingest(filled, run="bert-no-pll", conditions="none", layers="none")
    listener = Listener()
    assert probe(filled, "regions", progress=listener)["feature"].to_list() == ["number"]
    assert "no-activations" in listener.codes


def test_probes_are_stale_once_their_study_is_judged_by_another_score(studied):
    with studied.write() as connection:
        connection.execute("update scores set has_tried_sentences = true")
    assert stale(studied) == []
    with studied.write() as connection:
        connection.execute("update items set benchmark_score = 'sentence' where item_id = 1")
    assert stale(studied) == [("number", 2), ("number", 5)]


def test_stale_results_say_so_wherever_they_are_read(studied, cli):
    assert not cli("sql", "table1").stderr
    add(studied, generate("more.conllu", 3, seed=1), dataset="generated")
    ingest(studied, layers="last", conditions="mask_both")
    named = ["table1", "table1_across_runs", "sparse_curve"]
    for query in (*named, "from probe_scores", "from probe_predictions limit 1"):
        assert "stale-probes" in cli("sql", query).codes, query


def test_a_report_maps_only_the_layers_that_have_the_same_sentences(studied):
    add(studied, generate("more.conllu", 3, seed=1), dataset="generated")
    ingest(studied, layers="last")
    rows = charts.probed(StudyResults.of(studied), "layers", "probes_by_layer").rows
    assert {row["layer"] for row in rows} == {5}


def test_small_cells_and_unconverged_probes_are_named(unprobed, cli, monkeypatch):
    monkeypatch.setattr(logistic, "MAX_ITERATIONS", 1)
    counted = cli("probe", "regions").stderr
    assert re.search(r"not converged \(\d+\), too few words \(\d+\)", counted)
    named = cli("probe", "regions", "--tables").stderr
    assert re.search("too few words: .*prefix ADP", named)
    assert "not converged: " in named


def test_probe_prints_the_findings_of_what_it_was_asked_and_the_command_for_their_tables(
    studied, cli
):
    told = cli("probe", "--max-words", 1200)
    assert len(told.output.splitlines()) < 14
    for datum in ("the number", "in the pattern NOUN", "at layer 2, ", "of 192 dimensions"):
        assert datum in told.stdout
    asked = ["custom", "--where", "role = 'auxiliary'", "--layer", 2, "--split", "word"]
    heading, finding, *_, last = cli("probe", *asked).stdout.splitlines()
    accuracy = studied.query("probes_custom")["balanced_accuracy"].item()
    assert heading.endswith("split by word")
    assert re.match(rf"- At layer 2, .* of {accuracy:.1%} ", finding)
    assert f"{accuracy:.4f}" in cli(*shlex.split(last.partition(": agreebase")[2])).stdout


@pytest.mark.slow
def test_run_hands_its_device_to_the_probes(filled, model_folder, cli, monkeypatch):
    class Reached(Exception):
        pass

    find_gpu = Mock(side_effect=Reached)
    monkeypatch.setattr(probe_module, "find_gpu", find_gpu)
    scoring = ["--model", model_folder(), "--layers", "last", "--conditions", "none"]
    for options, device in (([], "auto"), (["--device", "cpu"], "cpu")):
        with pytest.raises(Reached):
            cli("run", "small.conllu", *scoring, *options)
        assert find_gpu.call_args.args[0] == device


@pytest.mark.thorough
def test_probing_with_no_gpu_does_not_import_torch(unprobed):
    script = """
import sys
from unittest import mock
from agreebase.cli.main import main

with mock.patch("agreebase.ingest.machine.has_cuda_driver", return_value=False):
    main(["probe", "custom", "--where", "true"], standalone_mode=False)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(unprobed.query("from probe_results"))
