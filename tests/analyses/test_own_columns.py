"""A file's own columns, as slices and queries see them."""

from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from agreebase.analyses import contrast, slice_accuracy
from agreebase.datasets import unpacking_sql
from agreebase.exporting import export
from agreebase.ingest import add

from support.diagnostics import Listener, refused
from support.planted import plant, stimuli


@pytest.fixture
def numbered(warehouse):
    columns = {
        "freq": ["9", "20", "100", "NA"] * 2,
        "code": ["007", "12"] * 4,
        "part": ["1.1", "1.10"] * 4,
        "distance": [0.5, 10] * 4,
        "cost (a, b)": ["3,5", "4"] * 4,
    }
    add(warehouse, stimuli(2, **columns), language="en")
    plant(warehouse, [1, -2, 3, 4, 5, 6, 7, -8])
    return warehouse


@pytest.mark.slow
def test_a_column_of_numbers_compares_and_sorts_as_numbers(numbered):
    def levels(by, **options):
        return slice_accuracy(numbered, by, **options).to_series(4).to_list()

    assert levels("freq") == [9, 20, 100, None]
    assert levels("freq", where="freq > 10") == levels("freq", where="freq > '10'") == [20, 100]
    assert levels("freq", where="extra['freq'] like '%0'") == [20, 100]
    assert levels("extra['freq']") == ["100", "20", "9", "NA"]
    assert levels("code") == ["007", "12"]
    assert levels("part") == ["1.1", "1.10"]
    assert levels("cost (a, b),code") == ["3,5", "4"]
    assert levels("extra.distance") == [0.5, 10]
    assert levels("extra.distance", where="extra.Distance > 9 and text != 'extra.distance'") == [10]
    listener = Listener()
    slice_accuracy(numbered, where="distance > 9", progress=listener)
    assert "column-is-ours" in listener.codes
    with refused("failed-expression") as raised:
        levels("freq", where="code > 10")
    assert "007" in str(raised.value)
    types = {
        "freq": pl.Int64,
        "code": pl.String,
        "extra.distance": pl.Float64,
        "distance": pl.Int32,
    }
    export(numbered, "out", unpack_extra=True)
    for rows in (
        pl.read_parquet("out/items.parquet"),
        numbered.query("from unmasked where item_id = 2", unpack_extra=True),
    ):
        assert {name: rows.schema[name] for name in types} == types


@pytest.mark.slow
def test_slices_by_expressions_and_bins(numbered):
    def counts(by):
        return slice_accuracy(numbered, by).select(pl.nth(4), "n", "mean_margin").rows()

    assert counts("coalesce(freq, 0) // 50") == [(0, 6, 1), (2, 2, 5)]
    assert counts("bins(freq, 9, 50)") == [
        ("up to 9", 2, 3),
        ("over 9 to 50", 2, 2),
        ("over 50", 2, 5),
        (None, 2, -2),
    ]
    assert counts("quantiles(freq, 2)")[:2] == [("up to 20", 4, 2.5), ("over 20", 2, 5)]
    assert counts("ntile(2) over (order by item_id)") == [(1, 4, 1.5), (2, 4, 2.5)]
    assert slice_accuracy(numbered, "a in ('x,', 'y') as is_y, b").columns[4:6] == ["is_y", "b"]
    wide = slice_accuracy(numbered, "a", pivot="b", measure="margin")
    assert wide.select("a", "p", "q", "q_n").rows() == [("x", 3, 2, 2), ("y", 5, -2, 2)]
    assert "over 20" in slice_accuracy(numbered, "condition", pivot="quantiles(freq, 2)").columns
    for by, code, named in [
        ("frq", "unknown-column", "Did you mean freq"),
        ("quantiles(freq)", "bad-bins", "quantiles(freq)"),
        ("a as n", "column-name-taken", "column n"),
        ("a as x, b as x", "column-name-taken", "column x"),
        ("quantiles(code, 2)", "bins-of-text", "007"),
        ("cost (a, b) is null or", "unquoted-column", '"cost'),
    ]:
        with refused(code) as raised:
            slice_accuracy(numbered, by)
        assert named in str(raised.value)


@pytest.mark.slow
def test_a_slice_is_drawn_saved_and_fitted_to_the_terminal(numbered, cli):
    name = "</script><b>bold</b>"
    plant(numbered, range(8), name)
    cli("slice", "--by", "freq", "-o", "x.svg", "-o", "x.pdf", "-o", "x.html", "-o", "x.xlsx")
    assert cli("slice", "--format", "csv", "-o", "y.svg").stdout.startswith("run,")
    cli("slice", "--format", "csv", "-o", "y.json", "-o", "y.other")
    assert [Path(f"y.{ending}").read_text()[0] for ending in ("svg", "json", "other")] == [
        "<",
        "[",
        "r",
    ]
    assert "extra.distance" in cli.error("contrast", "--factors", "distance")
    assert "#E69F00" in Path("x.svg").read_text()
    assert Path("x.pdf").read_bytes().startswith(b"%PDF")
    assert name not in Path("x.html").read_text()
    assert [cell.value for cell in openpyxl.load_workbook("x.xlsx").active["E"]][:3] == [
        "freq",
        9,
        20,
    ]
    for words in (["slice", "--by", "a,b,freq,text"], ["sql", "predictions"]):
        shown = cli(*words, env={"COLUMNS": "70"}).stdout
        assert max(map(len, shown.splitlines())) <= 70
        assert "cat7" in shown


@pytest.mark.slow
def test_a_slice_warns_of_the_confounds_that_are_there(warehouse):
    n = 200
    random = np.random.default_rng(0)
    add(
        warehouse,
        stimuli(n // 4, n_attractors=[0, 1] * (n // 2), value=random.choice(["sg", "pl"], n)),
        language="en",
    )
    plant(warehouse, random.normal(1, size=n))

    def told(by, analysis=slice_accuracy):
        listener = Listener()
        analysis(warehouse, by, progress=listener)
        return listener.codes

    assert told("n_attractors") == told("value") == []
    with warehouse.write() as connection:
        connection.execute("update items set distance = 2 + 3 * n_attractors + item_id % 3")
        connection.execute(
            "update items set value = 'Plur' where n_attractors = 1 and item_id % 10 != 0"
        )
        connection.execute("update scores set n_unknown = 1 where logp_correct < 0.2")
    of_slice = told("n_attractors > 0")
    assert {"confounded-with-distance", "confounded-with-unknown-words"} <= set(of_slice)
    assert "confounded-with-value" not in of_slice, "a slice has the balanced accuracy"
    assert "confounded-with-value" in told("n_attractors", contrast)
    assert "confounded-with-attractors" in told("distance")
    assert told("n_attractors,distance,value,n_unknown") == []


def test_unpacking_a_result_gives_the_columns_that_sql_gives(warehouse):
    first = stimuli(1, Freq=["1", "NA", "-3", ""], ratio=["+.5", "NaN", "1e2", "2"])
    second = stimuli(1, freq=["7", "8", "9", "10"], code=["007", "1", "", "NA"])
    add(warehouse, first, dataset="first", language="en")
    add(warehouse, second, dataset="second", language="en")
    rows = "from (select item_id, extra from items) order by item_id desc"
    unpacked = warehouse.query(f"select * {rows}", unpack_extra=True)
    with warehouse.read() as connection:
        selected = unpacking_sql(connection, ["item_id", "extra"])
    assert_frame_equal(unpacked, warehouse.query(f"select {selected} {rows}"))
    assert unpacked["freq"].to_list() == [10, 9, 8, 7, None, -3, None, 1]
    assert unpacked["ratio"].to_list() == [None] * 4 + [2, 100, None, 0.5]
