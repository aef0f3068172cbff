import numpy as np
import polars as pl
import pytest
from scipy import stats

from agreebase.analyses import slice_accuracy
from agreebase.ingest import add, ingest


def test_a_slice_equals_a_count_by_hand(studied):
    items = studied.query("select * from predictions where condition = 'none'")
    for row in slice_accuracy(studied, "n_attractors", where="item_id % 7 != 0").to_dicts():
        own = items.filter(pl.col("item_id") % 7 != 0, n_attractors=row["n_attractors"])
        interval = stats.binomtest(own["is_correct"].sum(), len(own)).proportion_ci(method="wilson")
        by_value = own.group_by("value").agg(pl.mean("is_correct"), pl.len())
        expected = [
            len(own),
            own["is_correct"].mean(),
            *interval,
            by_value["is_correct"].mean(),
            by_value["len"].max() / len(own),
        ]
        names = ("n", "accuracy", "ci_low", "ci_high", "balanced_accuracy", "majority_baseline")
        assert [row[name] for name in names] == pytest.approx(expected, abs=1e-6)


def test_always_answering_singular_imitates_attraction_except_in_the_balanced_figure(studied):
    with studied.write() as connection:
        connection.execute(
            "update items set n_attractors = (random() < if(value = 'Plur', 0.8, 0.1))::int"
        )
        connection.execute(
            "update scores set logp_wrong = -1, logp_correct = if(item_id in (select item_id "
            "from items where value = 'Sing'), 0, -2)"
        )
    without, one = slice_accuracy(studied, "n_attractors").to_dicts()
    assert without["accuracy"] - one["accuracy"] > 0.5
    assert without["balanced_accuracy"] == one["balanced_accuracy"] == 0.5


def test_unlike_things_stay_apart(filled, model_folder, tmp_path, cli):
    add(filled, tmp_path / "small.conllu", feature="gender")
    add(filled, tmp_path / "small.conllu", dataset="it's a copy")
    for architecture in ("llama", "gpt2"):
        ingest(filled, model_folder(architecture), layers="none", family="mine")
    assert [row["n"] for row in cli.rows("slice")] == [24] * 6
    n_long = filled.query(
        "select count_if(len(random_order) > 2) from items where feature = 'gender'"
    ).item()
    assert [
        row["n"]
        for row in cli.rows(
            "slice", "--run", "gpt2", "--dataset", "it's a copy", "--by", "condition"
        )
    ] == [n_long] * 7
    masked = cli.rows(
        "slice", "--where", "condition like 'mask_r%' and run = 'gpt2' and feature = 'gender'"
    )
    assert [(row["condition"], row["n"]) for row in masked] == [
        ("mask_random", n_long),
        ("mask_relativizer", n_long),
    ]
    assert len(cli.rows("slice", "--where", "text != 'condition'")) == 6
    across = filled.query("table2_across_runs").filter(
        attractors="all", condition="none", dataset="small", feature="gender"
    )
    each = slice_accuracy(filled, where="feature = 'gender'")["accuracy"]
    assert across.select("n_runs", "mean_accuracy", "sd_accuracy").row(0) == pytest.approx(
        (2, each.mean(), each.std())
    )


def test_slicing_by_a_neighbouring_word(studied, cli):
    expected = studied.query(
        "select upos, count(*) from item_tokens join predictions using (item_id) where from_target "
        "= -1 and condition = 'none' group by all"
    )
    assert {
        row["upos@target-1"]: row["n"] for row in cli.rows("slice", "--by", "upos@target-1")
    } == dict(expected.rows())
    assert "upos@target-1" in cli.error("slice", "--by", "colour")


def test_slicing_by_the_sources_own_columns(warehouse, model_folder, tmp_path, cli):
    rows = [
        "good;bad;Cond'ition;condition;group",
        "The cats sleep;The cats sleeps;a;x;1",
        "The cat is big;The cat are bigs;b;y;1",
    ]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    cli("add", "a.csv")
    ingest(warehouse, model_folder())
    found = cli.rows("slice", "--by", "cond'ition,extra.condition", "--where", "\"group\" = '1'")
    assert [
        (row["Cond'ition"], row["extra.condition"], row["score"], row["majority_baseline"])
        for row in found
    ] == [
        ("a", "x", "sentence", None),
        ("b", "y", "sentence", None),
    ]
    assert [row["n"] for row in cli.rows("slice", "--score", "sentence")] == [2]


def test_table2_pairs_each_mask_with_none(studied):
    wide = studied.query(
        "select item_id, condition, is_correct::int as is_right from predictions"
    ).pivot("condition", index="item_id")
    for row in (
        studied.query("table2").filter(pl.col("condition") != "none", attractors="all").to_dicts()
    ):
        changes = wide[row["condition"]] - wide["none"]
        half = 1.96 * changes.std() / np.sqrt(len(changes))
        assert row["difference"] == pytest.approx(changes.mean())
        assert [row["difference_low"], row["difference_high"]] == pytest.approx(
            [changes.mean() - half, changes.mean() + half], abs=0.003
        )


def test_a_paired_interval_stays_within_what_is_possible(warehouse):
    changes = (
        "with flipped as (select range % 2 as cell, range as cluster_id, null::varchar as value, "
        "cell = 0 as is_correct, "
        "cell = 1 as was_correct, 0.0 as effect from range(60)) from change_by_cell('flipped')"
    )
    rows = warehouse.query(changes)
    assert (rows["difference_high"][0], rows["difference_low"][1]) == (1, -1)


def test_conditions_are_compared_on_the_items_that_all_cover(studied):
    with studied.write() as connection:
        connection.execute("delete from scores where condition = 'mask_both' and item_id > 10")
    assert set(slice_accuracy(studied, where="condition != 'mask_random'")["n"]) == {10}
    assert slice_accuracy(studied, where="condition in ('none', 'mask_others')")["n"].min() > 400


def test_an_item_with_no_value_does_not_remove_the_baseline(studied):
    with studied.write() as connection:
        connection.execute(
            "update items set value = case when item_id > 1 then if(item_id > 3, 'Sing', 'Plur') end"
        )
    for row in (
        slice_accuracy(studied).row(0, named=True),
        studied.query("table2").row(0, named=True),
    ):
        assert row["majority_baseline"] == pytest.approx(1 - 2 / (row["n"] - 1))
