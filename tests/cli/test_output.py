"""Results, on the screen and in files."""

import csv
import io
from functools import partial
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from support.reading import save

QUERY = """select '=1+1' as "@x", -2 as y, [1, 2] as z, 'é,"' as w, 1.5 as d, sum(1) as s"""
ODD_VALUES = {
    "'infinity'::date": "infinity",
    "'-infinity'::timestamptz": "-infinity",
    "['12000-01-01'::date]": "[12000-01-01]",
    "'24:00:00'::time": "24:00:00",
    "union_value(n := 1)": "1",
    "interval 2 month": "2 months",
    "'101'::bit": "101",
    "2::uhugeint": "2",
}


def test_sql_writes_each_format(filled, cli):
    assert cli.rows("sql", save("q.sql", QUERY)) == [
        {"@x": "=1+1", "y": -2, "z": [1, 2], "w": 'é,"', "d": 1.5, "s": 1}
    ]
    cells = list(csv.reader(io.StringIO(cli("sql", QUERY, "--format", "csv").stdout)))
    assert cells == [["'@x", "y", "z", "w", "d", "s"], ["'=1+1", "-2", "[1, 2]", 'é,"', "1.5", "1"]]
    assert "\n=1+1," in cli("sql", QUERY, "--format", "csv", "--raw").stdout
    for name, read in {
        "a.parquet": pl.read_parquet,
        "a.csv": pl.read_csv,
        "a.JSON": pl.read_json,
    }.items():
        cli("sql", "from items", "-o", name)
        assert len(read(name)) == 24


def test_a_mistaken_query_gets_a_message(warehouse, cli):
    assert "no named query" in cli.error("sql", "table9")
    assert "nowhere" in cli.error("sql", "select nowhere from items")
    assert "syntax error" in cli.error("sql", "select from where")


def test_in_a_workbook_text_stays_text_and_no_digit_is_lost(warehouse, cli):
    cli("sql", f"{QUERY}, 9007199254740993 as id, null as nothing", "-o", "a.xlsx")
    header, row = openpyxl.load_workbook("a.xlsx").active.rows
    assert [cell.value for cell in row] == [
        "=1+1",
        -2,
        "[1, 2]",
        'é,"',
        1.5,
        1,
        "9007199254740993",
        None,
    ]
    assert (header[0].value, row[0].data_type) == ("@x", "s")


def test_an_ending_gives_its_format_or_a_refusal(warehouse, cli):
    for name in ("a.svg", "a.pdf", "a.tsv", "a.csv.gz"):
        assert ".csv, .json, .parquet, .xlsx" in cli.error("sql", "select 1", "-o", name)
        assert not Path(name).exists()
    cli("sql", "select 1 as n", "-o", "a.xlsx", "--format", "csv")
    assert Path("a.xlsx").read_text() == "n\n1\n"
    cli("sql", "select 1 as n", "-o", "a.out")
    assert Path("a.out").read_text() == cli("sql", "select 1 as n").stdout
    assert "would hold conllu" in cli.error("generate", "-o", "a.csv")
    assert "would hold html" in cli.error("report", "-o", "a.pdf")


def test_no_output_is_written_over_a_database(warehouse, cli):
    before = save("study.v2", warehouse.path.read_bytes()).read_bytes()
    for words in (["sql", "select 1"], ["generate"], ["report"]):
        assert "overwrite" in cli.error(*words, "-o", "study.v2")
    assert Path("study.v2").read_bytes() == before


def test_what_python_cannot_hold_is_shown_as_duckdb_shows_it(warehouse, cli):
    (row,) = cli.rows("sql", f"select {', '.join(ODD_VALUES)}")
    assert list(row.values()) == list(ODD_VALUES.values())


@pytest.mark.parametrize("ending", ["txt", "csv", "json", "parquet", "xlsx"])
def test_every_type_of_duckdb_can_be_written(warehouse, cli, ending):
    cli("sql", "from test_all_types()", "-o", f"all.{ending}")
    read = {"csv": partial(pl.read_csv, infer_schema=False), "parquet": pl.read_parquet}.get(ending)
    assert len(read(f"all.{ending}")) == 3 if read else Path(f"all.{ending}").stat().st_size > 1000


@pytest.mark.parametrize("names", [["a", "a"], ["a", "a", "a_1"], ["=a", "'=a"], ["a", "A"]])
def test_columns_whose_names_collide_are_all_kept(warehouse, cli, names):
    query = "select " + ", ".join(f'{n} as "{name}"' for n, name in enumerate(names))
    header, row = csv.reader(io.StringIO(cli("sql", query, "--format", "csv").stdout))
    assert (len(set(header)), row) == (len(names), [str(n) for n in range(len(names))])
    assert list(cli.rows("sql", query)[0].values()) == list(range(len(names)))
