"""Each dataset's view follows the dataset, and is trusted only as we made it."""

import duckdb
import polars as pl

from agreebase import Warehouse
from agreebase.ingest import add
from agreebase.removal import remove_dataset

from support.diagnostics import codes, refused
from support.planted import plant, stimuli


def in_plain_duckdb(warehouse, sql):
    with duckdb.connect(warehouse.path) as connection:
        return connection.execute(sql).fetchall()


def test_any_client_reads_the_columns_bare_and_typed(warehouse):
    columns = {"freq": [9, 10, 100, None], 'Ra\'te "x"': [0.5] * 4, "margin": list("wxyz")}
    add(warehouse, stimuli(1, condition=list("ccdd"), **columns), dataset="my AS set's")
    plant(warehouse, [1, -1, 2, 3])
    plant(warehouse, [0, 0, 0, 0], condition="mask_controller")
    rows = in_plain_duckdb(
        warehouse,
        'select freq, "Ra\'te ""x""", margin, "extra.margin", condition '
        'from results."my AS set\'s" where freq > 9 order by freq',
    )
    assert rows == [(10, 0.5, -1, "x", "c"), (100, 0.5, 2, "y", "d")]
    assert Warehouse(warehouse.path).notes == []


def test_it_follows_its_dataset(warehouse):
    add(warehouse, stimuli(1, freq=[1, 2, 3, 4]), dataset="mine")
    assert warehouse.query("from results.mine").schema["freq"] == pl.Int64
    more = pl.DataFrame({"sentence": ["The [dogs] {are|is} in."], "freq": [0.5], "list": ["A"]})
    add(warehouse, more, dataset="mine")
    kinds = warehouse.query("from results.mine").schema
    assert (kinds["freq"], kinds["list"]) == (pl.Float64, pl.String)
    remove_dataset(warehouse, "mine")
    assert in_plain_duckdb(warehouse, "from duckdb_views() where schema_name = 'results'") == []


def test_a_name_that_is_taken_stays_as_it_was(tmp_path):
    warehouse = Warehouse(tmp_path / "results.duckdb", create=True)
    in_plain_duckdb(warehouse, "create schema results; create table results.results.x as select 7")
    for dataset in ("x", "X"):
        add(warehouse, stimuli(1), dataset=dataset)
    plant(warehouse, [1] * 8)
    names = "select distinct dataset from results.results."
    assert [warehouse.query(names + name).item() for name in ("x_2", "x_3")] == ["x", "X"]
    remove_dataset(warehouse, "x")
    assert warehouse.query("from results.results.x").item() == 7


def test_only_our_own_view_may_be_joined_to_files(warehouse):
    add(warehouse, stimuli(1), dataset="mine")
    plant(warehouse, [1] * 4)
    pl.DataFrame({"a": ["x"], "weight": [3]}).write_csv("weights.csv")
    query = "select sum(weight) from results.mine join 'weights.csv' using (a)"
    assert warehouse.query(query).item() == 6

    in_plain_duckdb(warehouse, "create or replace view results.mine as select a from 'weights.csv'")
    reopened = Warehouse(warehouse.path)
    assert codes(reopened.notes) == ["altered-results"]
    with refused("untrusted-sql"):
        reopened.query("from results.mine")
