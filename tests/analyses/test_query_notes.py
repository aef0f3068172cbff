"""A query that pools unlike rows, or names what is not there, is told so."""

import polars as pl
import pytest

from agreebase.analyses.query_notes import notes_on_query
from agreebase.database.sqltext import packaged
from agreebase.describing import described
from agreebase.ingest import add

from support.diagnostics import codes
from support.planted import plant, stimuli


@pytest.fixture
def two_runs(warehouse):
    add(warehouse, stimuli(2, distance=range(8)), dataset="mine")
    for run in ("gpt2", "bert-pll-none"):
        plant(warehouse, [1] * 8, run)
    plant(warehouse, [1] * 8, "gpt2", "mask_controller")
    return warehouse


def test_each_query_gets_just_its_notes(two_runs):
    expected = {
        "select run, avg(margin) from unmasked group by all": [],
        "select avg(margin) from unmasked where run = 'gpt2'": [],
        "select text, margin from predictions": [],
        "select avg(margin) from unmasked": ["pooled-runs"],
        "select a, avg(margin) from results.mine group by a": ["pooled-runs"],
        "select avg(margin) from predictions where run = 'gpt2'": ["pooled-masks"],
        "select avg(margin) from predictions where run = 'bert-pll-none'": [],
        "select count(*) from unmasked where run = 'bert'": ["unknown-run"],
        "from unmasked where run in ('gpt2', 'bert')": ["unknown-run"],
        "from table2 where dataset = 'Mine'": ["unknown-dataset"],
        "from predictions where condition = 'controller'": ["unknown-value"],
        "select distance from results.mine": ["column-is-ours"],
        "from word_scores join items using (item_id)": ["empty-relation", "only-wrong-versions"],
    }
    for query, wanted in expected.items():
        assert codes(notes_on_query(two_runs, query, two_runs.query(query))) == wanted, query


def test_the_commands_say_which_runs_there_are(two_runs, cli):
    assert "bert-pll-none, gpt2" in cli("sql", "from unmasked where run = 'bert'").stderr
    assert "unknown-run" in cli("slice", "--where", "run = 'bert'").codes


def test_a_missing_column_is_shown_where_it_is(two_runs, cli):
    assert "results.mine" in cli.error("sql", "select frame from unmasked")
    assert "unmasked, items" in cli.error("sql", "select n_attractors from patches")


def test_describe_gives_every_column_its_meaning(two_runs, cli):
    for relation in ("unmasked", "item_words", "patches", "head_masks", "results.mine"):
        columns = cli.rows("sql", f"describe {relation}")
        assert all(column["comment"] for column in columns), relation
    assert (columns[-1]["column_name"], columns[-1]["column_type"]) == ("frame", "BIGINT")


def test_so_it_does_for_the_named_queries(warehouse):
    with warehouse.unchanging():
        for name in packaged("queries"):
            columns = described(warehouse, name, warehouse.query(f"describe {name}"))
            assert not columns.filter(pl.col("comment").is_null())["column_name"].to_list(), name


def test_repeats_in_a_mean_are_told_of(warehouse):
    add(warehouse, pl.concat([stimuli(1)] * 2), dataset="mine")
    plant(warehouse, [1] * 8)
    query = "select avg(margin) from results.mine"
    rows = warehouse.query(query)
    assert codes(notes_on_query(warehouse, query, rows)) == ["counted-repeats"]
    assert notes_on_query(warehouse, f"{query} where not is_repeat", rows) == []
