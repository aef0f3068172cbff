"""The figures of a slice, and the rows that they rest on."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

from agreebase import Warehouse
from agreebase.analyses import slice_accuracy, slice_sql
from agreebase.analyses.slices import answer_slice, slice_query
from agreebase.ingest import add, generate, ingest
from agreebase.requests import SliceRequest

from support.diagnostics import codes, refused
from support.planted import plant

N_ITEMS = 300
CONDITIONS = ("none", "mask_others", "mask_controller", "mask_relativizer", "mask_both")


@pytest.fixture(scope="module")
def _scored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    warehouse = Warehouse(folder / "agreebase.duckdb", create=True)
    add(warehouse, generate(folder / "generated.conllu", N_ITEMS))
    random = np.random.default_rng(0)
    for condition in CONDITIONS:
        plant(warehouse, random.normal(0.5, size=N_ITEMS), condition=condition)
    return folder


@pytest.fixture
def scored(_scored, tmp_path):
    """Generated items, with random margins under each of the paper's conditions."""
    shutil.copytree(_scored, tmp_path, dirs_exist_ok=True)
    return Warehouse(tmp_path / "agreebase.duckdb")


def test_a_slice_equals_a_count_by_hand(scored):
    kept = scored.query("from unmasked where item_id % 7 != 0")
    rows = slice_accuracy(scored, "n_attractors", where="item_id % 7 != 0")
    assert rows["n"].sum() == len(kept)
    for row in rows.to_dicts():
        items = kept.filter(n_attractors=row["n_attractors"])
        test = stats.binomtest(items["is_correct"].sum(), len(items))
        interval = test.proportion_ci(method="wilson")
        by_value = items.group_by("value").agg(pl.mean("is_correct"), pl.len())
        expected = {
            "n": len(items),
            "accuracy": items["is_correct"].mean(),
            "ci_low": interval.low,
            "ci_high": interval.high,
            "balanced_accuracy": by_value["is_correct"].mean(),
            "majority_baseline": by_value["len"].max() / len(items),
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_always_answering_singular_imitates_attraction_except_in_the_balanced_figure(scored):
    with scored.write() as connection:
        connection.execute(
            "update items set n_attractors = (item_id % 7 < if(value = 'Plur', 6, 1))::int"
        )
        connection.execute(
            "update scores set logp_correct = "
            "if(item_id in (select item_id from items where value = 'Sing'), 1, -1)"
        )
    without, with_one = slice_accuracy(scored, "n_attractors").to_dicts()
    assert without["accuracy"] - with_one["accuracy"] > 0.5
    assert without["balanced_accuracy"] == with_one["balanced_accuracy"] == 0.5


@pytest.mark.slow
def test_unlike_things_stay_apart(filled, model_folder, cli):
    add(filled, "small.conllu", feature="gender")
    add(filled, "small.conllu", dataset="it's a copy")
    ingest(filled, model_folder("llama"), layers="none", family="mine", conditions="none")
    ingest(filled, model_folder("gpt2"), layers="none", family="mine")
    assert [row["n"] for row in cli.rows("slice")] == [24] * 6
    assert len(slice_accuracy(filled, where="text != 'condition'")) == 6

    n_long = filled.query(
        "select count_if(len(random_order) > 2) from items where feature = 'gender'"
    ).item()
    rows = cli.rows("slice", "--run", "gpt2", "--dataset", "it's a copy", "--by", "condition")
    assert [row["n"] for row in rows] == [n_long] * 7
    masked = slice_accuracy(
        filled, where="condition like 'mask_r%' and run = 'gpt2' and feature = 'gender'"
    )
    assert masked["condition", "n"].rows() == [
        ("mask_random", n_long),
        ("mask_relativizer", n_long),
    ]

    across = filled.query("table2_across_runs").filter(
        attractors="all", condition="none", dataset="small", feature="gender"
    )
    each = slice_accuracy(filled, where="feature = 'gender'")["accuracy"]
    figures = across["n_runs", "mean_accuracy", "sd_accuracy"].row(0)
    assert figures == pytest.approx((2, each.mean(), each.std()))


@pytest.mark.slow
def test_slicing_by_the_sources_own_columns(warehouse, model_folder, cli):
    Path("a.csv").write_text(
        "good;bad;Cond'ition;condition;group\n"
        "The cats sleep;The cats sleeps;a;x;1\n"
        "The cat is big;The cat are bigs;b;y;1\n"
    )
    cli("add", "a.csv")
    ingest(warehouse, model_folder(), layers="none")
    rows = cli.rows("slice", "--by", "cond'ition,extra.condition", "--where", "\"group\" = '1'")
    assert pl.DataFrame(rows)[
        "Cond'ition", "extra.condition", "score", "majority_baseline"
    ].rows() == [
        ("a", "x", "sentence", None),
        ("b", "y", "sentence", None),
    ]
    assert slice_accuracy(warehouse, score="sentence")["n"].to_list() == [2]


def test_table2_pairs_each_mask_with_none(scored):
    outcomes = scored.query("select item_id, condition, is_correct::int from predictions")
    wide = outcomes.pivot("condition", index="item_id")
    rows = scored.query("table2").filter(pl.col("condition") != "none", attractors="all")
    assert len(rows) == 4
    for row in rows.to_dicts():
        changes = wide[row["condition"]] - wide["none"]
        half = 1.96 * changes.std() / np.sqrt(len(changes))
        interval = [changes.mean() - half, changes.mean() + half]
        assert row["difference"] == pytest.approx(changes.mean())
        assert [row["difference_low"], row["difference_high"]] == pytest.approx(interval, abs=0.003)


def test_a_paired_interval_stays_within_what_is_possible(warehouse):
    rows = warehouse.query("""
        with flipped as (
            select
                range % 2 as cell, range as cluster_id, null::varchar as value,
                cell = 0 as is_correct, cell = 1 as was_correct, 0.0 as effect
            from range(60)
        )
        from change_by_cell('flipped')
    """)
    assert rows["difference_high"][0] == 1
    assert rows["difference_low"][1] == -1


def test_conditions_are_compared_on_the_items_that_all_cover(scored):
    with scored.write() as connection:
        connection.execute("delete from scores where condition = 'mask_both' and item_id > 10")
    answer = answer_slice(scored, SliceRequest(by="condition"))
    assert set(answer.rows["n"]) == {10}
    assert codes(answer.diagnostics) == ["items-of-all-conditions"]
    fewer = slice_accuracy(scored, where="condition in ('none', 'mask_others')")
    assert set(fewer["n"]) == {N_ITEMS}


def test_an_item_with_no_value_does_not_remove_the_baseline(scored):
    with scored.write() as connection:
        connection.execute(
            "update items set value = case when item_id > 3 then 'Sing' when item_id > 1 "
            "then 'Plur' end"
        )
    for rows in (slice_accuracy(scored), scored.query("table2")):
        assert rows["majority_baseline"][0] == pytest.approx(1 - 2 / (rows["n"][0] - 1))


def test_a_slices_sql_gives_its_rows_for_any_predicate(scored):
    query = slice_query(scored, {"is_far": "distance > 4"})
    for predicate in ("run = 'model'", "item_id < 20 or item_id > 280"):
        expected = slice_accuracy(scored, "distance > 4 as is_far", where=predicate)
        assert_frame_equal(scored.query(query.sql(predicate)), expected)
    sql = slice_sql(scored, "distance > 4 as is_far", where=predicate)
    assert_frame_equal(scored.query(sql), expected)


def test_an_unknown_score_or_measure_is_refused(warehouse):
    for options in ({"score": "word"}, {"measure": "surprisal"}):
        with refused("unknown-choice"):
            slice_accuracy(warehouse, **options)
