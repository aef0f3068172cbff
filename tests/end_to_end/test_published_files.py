"""What a user passes on is whole, opens anywhere, and says nothing of them or their machine."""

import errno
import os
import re
import shutil
import zipfile
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import polars as pl
import pytest

from agreebase import Warehouse
from agreebase.ingest import add, generate, ingest

from support import tiny
from support.warehouses import made_once

TELLTALE = "Jeanne Telltale"
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")
LABELS = ["bell\x07", "red\x1b[31m\x9b\uffff"]


def stimuli():
    rows = []
    for number, noun in enumerate(["dog", "cat", "bird", "fox"] * 2):
        sentence = f"The [{noun}] {['here', 'there'][number // 4]} {{is|are}} old."
        rows.append({"sentence": sentence, "odd\x02 kind": LABELS[number // 4], "frame": noun})
    return pl.DataFrame(rows)


@pytest.fixture(scope="session")
def _published(tmp_path_factory):
    def make(folder):
        home = folder / TELLTALE
        (home / "study/data").mkdir(parents=True)
        warehouse = Warehouse(home / "study/agreebase.duckdb", create=True)
        lexicon = generate(home / "lexicon.conllu", 4, seed=1)
        add(warehouse, generate(home / "study/data/small.conllu", 4), lexicon=lexicon)
        add(warehouse, stimuli(), dataset="odd\x03", factors=['"odd\x02 kind"'], language="en")
        for seed, place in enumerate(["one/final", "two/final"]):
            model = tiny.save(home / place, seed=seed)
            ingest(warehouse, model, run=f"r\x01{seed}", layers="none", conditions="none")
        with warehouse.write() as connection:
            cause = f"it is now refused ({home}/gone/old.csv, line 3: /Users/Telltale/x/y.toml)"
            connection.execute("update files set outdated = ? where dataset = 'small'", [cause])
            connection.execute(
                "insert into agreebase_skips (dataset, reason) values ('small', ?)",
                [f"no {home}/a/b.txt"],
            )

    return made_once(tmp_path_factory, "published", make) / TELLTALE / "study/agreebase.duckdb"


@pytest.fixture
def published(_published, monkeypatch):
    """The default warehouse, which lies in a user's home, far from the working folder."""
    monkeypatch.setenv("AGREEBASE_DB", str(_published))
    return Warehouse(_published)


def text_of(path):
    if path.suffix == ".parquet":
        return repr(pl.read_parquet(path).rows())
    if path.suffix in (".xlsx", ".docx"):
        with zipfile.ZipFile(path) as book:
            return repr([book.read(name) for name in book.namelist()])
    return path.read_bytes().decode(errors="replace")


def assert_nothing_private(folder, warehouse):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    assert files
    for path in files:
        text = text_of(path)
        for private in ("Telltale", "Jeanne", warehouse.path.parents[2].name + "/"):
            at = text.find(private)
            assert at < 0, (path, text[max(at - 150, 0) : at + 100])


@pytest.mark.slow
def test_exports_and_tables_hold_no_whole_path(published, cli):
    cli("export", "out")
    cli("export", "out/unpacked", "--unpack-extra")
    for relation, ending in [
        ("runs", "parquet"),
        ("files", "xlsx"),
        ("skipped", "txt"),
        ("skipped", "docx"),
        ("runs", "tex"),
        ("extractions", "json"),
        ("agreebase_run_details", "csv"),
    ]:
        cli("sql", f"from {relation}", "-o", f"out/sql-{relation}.{ending}")
    cli("slice", "--by", "model", "-o", "out/slice.csv", "-o", "out/slice.tex")
    factors = ["--factors", "run,model as folder", "--dataset", "small"]
    cli("contrast", *factors, "-o", "out/contrast.csv")
    assert_nothing_private("out", published)

    models = [".../final", ".../2/final"]
    assert pl.read_parquet("out/runs.parquet").sort("run")["model"].to_list() == models
    assert set(pl.read_parquet("out/predictions.parquet")["model"]) == set(models)
    assert "data/small.conllu" in pl.read_parquet("out/files.parquet")["path"]
    assert all(Path(model).is_dir() for model in published.query("from runs")["model"])


@pytest.mark.slow
def test_a_report_holds_no_whole_path_and_no_control_character(published, cli):
    with mock.patch("agreebase.reports.page.write_figure"):
        result = cli("report", "-o", Path("out/report.html").resolve(), "--figures", "out/figures")
    assert_nothing_private("out", published)
    page = Path("out/report.html").read_text("utf-8").partition('id="data"')[0]
    assert "agreebase add data/small.conllu --dataset small --lexicon .../lexicon.conllu" in page
    assert "--model .../2/final" in page
    for text in (page, result.output, *map(text_of, Path("out").rglob("*.tex"))):
        assert not CONTROLS.search(text)


@pytest.mark.slow
def test_a_moved_warehouse_gives_away_neither_its_old_place_nor_a_lost_model(published, cli):
    Path("moved").mkdir()
    moved = Warehouse(shutil.copy(published.path, "moved"))
    with moved.write() as connection:
        connection.execute(r"update runs set model = 'C:\Users\Jeanne Telltale\' || run")
    cli("report", "--dataset", "small", "-o", "out/report.html", "--db", moved.path)
    cli("export", "out", "--db", moved.path)
    assert_nothing_private("out", published)


@pytest.mark.slow
@pytest.mark.parametrize("question", [("slice", "--by"), ("contrast", "--factors")])
def test_odd_labels_are_drawn_as_escapes_under_unquoted_headings(published, cli, question):
    words = [*question, '"odd\x02 kind"', "--dataset", "odd\x03"]
    result = cli(*words, "-o", "a.svg", "-o", "a.png", "-o", "a.tex")
    drawn = " ".join(ElementTree.parse("a.svg").getroot().itertext())
    assert r"bell\x07" in drawn
    for text in (drawn, Path("a.tex").read_text("utf-8"), result.output):
        assert not CONTROLS.search(text)
        assert '"odd' not in text


def test_a_quoted_alias_loses_its_quotes(published, cli):
    (row, *_) = cli.rows("slice", "--by", '"distance",n_attractors > 0 as "has one"')
    assert {"distance", "has one"} <= set(row)


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        ("sql", "runs", "-o", "out/a.csv"),
        ("slice", "-o", "out/b.tex", "-o", "out/a.csv"),
        ("export", "out"),
        ("generate", "-o", "out/a.conllu", "--items", 2),
        ("report", "--dataset", "small", "--run", "r\x010", "-o", "out/report.html"),
    ],
)
def test_a_disk_that_fills_leaves_the_earlier_files(published, cli, words):
    Path("out").mkdir()
    earlier = dict.fromkeys(["a.csv", "runs.parquet", "report.html"], "earlier")
    for name, text in earlier.items():
        Path("out", name).write_text(text)
    with mock.patch("os.fsync", side_effect=OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))):
        assert cli.refusal(*words) == "cannot-write"
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == earlier
