"""Which rows `regress` fits together, and what it writes."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from agreebase.analyses import contrast, regress
from agreebase.ingest import add

from support.diagnostics import Listener, refused
from support.planted import plant, stimuli
from support.simulated import store

RANDOM = np.random.default_rng(0)
FREQ = RANDOM.integers(1, 100, 120)
MARGINS = RANDOM.normal(size=120) + RANDOM.normal(size=30).repeat(4) + np.tile([1, 1, 0, 0], 30)


@pytest.fixture
def planted(warehouse):
    add(warehouse, stimuli(30, freq=FREQ), dataset="cats", language="en")
    plant(warehouse, MARGINS)
    return warehouse


def term(rows, name):
    return rows.row(by_predicate=pl.col("term") == name, named=True)


@pytest.mark.thorough
def test_a_design_gives_the_paired_t_test_by_each_route(planted):
    differences = MARGINS.reshape(30, 4) @ [0.5, 0.5, -0.5, -0.5]
    paired = stats.ttest_1samp(differences, 0)
    robust = term(regress(planted, "margin ~ a * b"), "a[x]")
    assert (2 * robust["estimate"], robust["n"]) == (pytest.approx(differences.mean()), 120)
    assert robust["p_value"] == pytest.approx(paired.pvalue)
    assert 2 * robust["ci_low"] == pytest.approx(paired.confidence_interval().low)
    assert robust["p_value"] == pytest.approx(term(contrast(planted, "a,b"), "a")["p_value"])
    of_view = term(regress(planted, "margin ~ a * b", relation="results.cats"), "a[x]")
    assert of_view["p_value"] == pytest.approx(paired.pvalue)


def test_functions_compute_what_they_say_and_nulls_are_counted(planted):
    plant(planted, [*MARGINS[:100], *[None] * 20], run="partial")
    formula = "margin ~ scale(log(freq + 1)) + I(-freq^2 / 100) + I(a == 'x' & !freq > 50)"
    rows = regress(planted, formula, runs="model")
    logs = np.log(FREQ + 1)
    is_chosen = (np.arange(120) % 4 < 2) & (FREQ <= 50)
    matrix = np.c_[np.ones(120), stats.zscore(logs, ddof=1), -(FREQ**2) / 100, 2 * is_chosen - 1]
    assert rows["estimate"].to_list() == pytest.approx(np.linalg.lstsq(matrix, MARGINS)[0])

    with planted.write() as connection:
        connection.execute("update items set distance = case when item_id > 3 then item_id % 5 end")
    listener = Listener()
    rows = regress(planted, "margin ~ least(distance, 3)", progress=listener)
    assert dict(rows.select("run", "n").rows()) == {"model": 117, "partial": 97}
    assert "3 of 120 rows" in listener.notes[listener.codes.index("rows-with-nulls")]
    with refused("undefined-value"):
        regress(planted, "margin ~ log(distance)")

    # Runs are fitted together on the items that both have.
    together = regress(planted, "margin ~ a + run")
    assert together.select("run", "n").unique().rows() == [(None, 200)]
    assert term(together, "run[model]")["estimate"] == pytest.approx(0)


def test_a_study_that_cannot_be_fitted_leaves_the_others(planted, cli):
    plant(planted, abs(MARGINS), run="perfect")
    plant(planted, -MARGINS, run="model", condition="mask_both")
    result = cli("regress", "is_correct ~ bins(freq, 9, 50) + (1|b)", "-o", "a.tex", "-o", "a.svg")
    assert {"separation", "few-groups", "clusters-not-modelled"} <= set(result.codes)
    assert "A logistic model" in result.stdout
    assert "perfect" not in result.stdout
    table = Path("a.tex").read_text()
    assert table.index("[up to 9]") < table.index("[over 9 to 50]")
    assert "log-odds" in Path("a.svg").read_text()
    masks = regress(planted, "margin ~ condition", relation="predictions", runs="model")
    assert term(masks, "condition[mask_both]")["estimate"] == pytest.approx(-MARGINS.mean())


def test_another_relation_has_its_items_columns_and_shows_no_person(planted):
    trials = pl.DataFrame({"item_id": np.arange(1, 121), "score": MARGINS}).join(
        pl.DataFrame({"participant": range(8)}), how="cross"
    )
    noise = np.random.default_rng(1).normal(size=len(trials))
    trials = trials.with_columns(dataset=pl.lit("cats"), rt=pl.col("score") + noise)
    measures = [trials.with_columns(measure=pl.lit(name)) for name in ("first", "second")]
    store(planted, pl.concat(measures))
    rows = regress(planted, "rt ~ a", relation="mine")
    assert rows.select("measure", "n").unique().sort("measure").rows() == [
        ("first", 960),
        ("second", 960),
    ]
    assert "30 clusters and 8 participants" in rows["method"][0]
    with refused("participant-as-predictor"):
        regress(planted, "rt ~ a + factor(participant)", relation="mine")


def test_unlike_rows_of_our_relations_stay_apart_and_have_their_caveats(planted, cli):
    with planted.write() as connection:
        for scale, component in enumerate(["attention", "mlp"], 1):
            connection.execute(
                "insert into agreebase_lens select run, item_id, $1, $1 * logp_correct, 0 "
                "from scores",
                [scale],
            )
            connection.execute(
                "insert into intervention_scores by name select run, item_id, "
                "'patch' as experiment, $2 as intervention, 'other_value' as method, "
                "$2 as component, 1 as n_words, $1 * logp_correct as margin, "
                "0 as baseline_margin, '' as item_checksum from scores",
                [scale, component],
            )
        connection.execute("update runs set outdated = 'its tokenizer was misread'")
    effect = MARGINS @ np.tile([1, 1, -1, -1], 30) / 120
    for formula, relation in [
        ("margin ~ a", "lens"),
        ("effect ~ a", "patches"),
        ("effect ~ a", "interventions"),
    ]:
        rows = regress(planted, formula, relation=relation).filter(term="a[x]")
        assert rows["estimate"].to_list() == pytest.approx([effect, 2 * effect]), relation
    assert set(regress(planted, "effect ~ component", relation="patches")["n"]) == {240}
    assert "stale-interventions" in cli("regress", "effect ~ a", "--from", "patches").codes
    assert "outdated-run" in cli("sql", "select max(margin) from lens").codes


@pytest.mark.thorough
def test_a_request_that_names_nothing_is_refused(planted):
    for formula, options, code in [
        ("margin ~ frq", {}, "unknown-column"),
        ("margin ~ `(select 1)`", {}, "unknown-column"),
        ("margin ~ log(a)", {}, "not-a-number"),
        ("margin ~ correct_zipf", {}, "too-few-rows"),
        ("margin ~ condition", {}, "condition-of-unmasked"),
        ("margin ~ a", {"where": "freq < 0"}, "nothing-matches"),
        ("margin ~ a", {"relation": "read_text('a.txt')"}, "unknown-relation"),
    ]:
        with refused(code):
            regress(planted, formula, **options)
