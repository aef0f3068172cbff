"""Folders, archives, workbooks and Parquet files give what the plain files in them give."""

import bz2
import csv
import gzip
import io
import lzma
import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from agreebase import AgreebaseError
from agreebase.ingest import add
from agreebase.ingest.readers import source

from support import trees
from support.reading import STIMULI, save

ROWS = list(csv.reader(io.StringIO(STIMULI)))


def stored(warehouse, dataset):
    return warehouse.query(
        "select text, wrong_text, controller_position, value, extra from items "
        "join sentences using (sentence_id) where items.dataset = ? order by item_id",
        [dataset],
    ).rows()


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def taped(members, mode="w:gz"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(rows):
    pl.DataFrame(rows[1:], rows[0], orient="row").write_parquet(file := io.BytesIO())
    return file.getvalue()


PACKED = {
    "a.zip": zipped(
        {"lists/a.csv": STIMULI, "__MACOSX/lists/._a.csv": b"\0\5", "README.md": "Our lists."}
    ),
    "a.tgz": taped({"./a.csv": STIMULI.encode("cp1252")}),
    "a.tar.xz": taped({"a.csv.bz2": bz2.compress(STIMULI.encode())}, "w:xz"),
    "a.tar": taped({"a.zip": zipped({"a.xlsx": workbook(items=ROWS)})}, "w"),
    "a.xlsx": workbook(notes=[["Second pilot"]], items=[["List B"], [], *ROWS], hidden=ROWS),
    "a.parquet": parquet(ROWS),
    "no ending": lzma.compress(STIMULI.encode()),
}


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_file_gives_the_items_of_the_plain_one(warehouse, name):
    add(warehouse, save("plain.csv", STIMULI))
    add(warehouse, save(name, PACKED[name]), dataset="packed")
    assert stored(warehouse, "packed") == stored(warehouse, "plain")
    assert len(stored(warehouse, "packed")) == 2
    assert all(again.is_repeat for again in add(warehouse, name, dataset="packed"))


@pytest.mark.parametrize("name", PACKED)
def test_a_download_that_was_cut_short_gets_a_message_and_changes_nothing(warehouse, cli, name):
    before = warehouse.path.read_bytes()
    message = cli.error("add", save(name, PACKED[name][: len(PACKED[name]) // 5]))
    assert name in message
    assert "damaged" in message or "cannot be read" in message
    assert warehouse.path.read_bytes() == before


def test_a_mistake_in_a_workbook_is_named_by_sheet_and_row(warehouse, cli):
    save("a.xlsx", workbook(first=ROWS, second=[ROWS[0], [], ["c", "Il {dort|\ndorment}", "Sang"]]))
    assert "a.xlsx/second, line 3: 'Sang'" in cli.error("add", "a.xlsx")


@pytest.mark.parametrize(
    "content", [b"%PDF-1.7", b"\xd0\xcf\x11\xe0", zipped({"[Content_Types].xml": ""})]
)
def test_a_document_says_how_to_save_it(warehouse, cli, content):
    assert "Save it as .xlsx, CSV or plain text" in cli.error("add", save("a", content))


def test_a_members_name_never_becomes_a_path(warehouse, tmp_path):
    name = f"../../../../{tmp_path}/escaped.csv"
    for packed in (
        save("a.zip", zipped({name: STIMULI})),
        save("b.tgz", taped({name: STIMULI.encode()})),
    ):
        assert add(warehouse, packed)[0].n_items == 2
    assert not list(tmp_path.parent.rglob("escaped.csv"))


def test_a_folder_is_read_with_its_subfolders_and_names_what_it_passes_over(warehouse, cli):
    for name in (
        "stats.xml",
        "CONTRIBUTING.md",
        "LICENSE.txt",
        "eval.log",
        "fr-test.txt",
        "not-to-release/a.csv",
    ):
        save(f"release/{name}", "Not data.")
    save("release/.git/HEAD", "Not data.")
    save("release/fr-test.conllu", trees.conllu(trees.FRIENDS))
    save("release/lists/b/inner.csv", STIMULI)
    Path("release/lists/back").symlink_to("..")
    told = cli("add", "release").stderr
    assert all(
        name in told for name in ("stats.xml", "CONTRIBUTING.md", "fr-test.txt", "not-to-release")
    )
    assert ".git" not in told
    assert len(stored(warehouse, "release")) == 3
    shutil.rmtree("release/lists")
    Path("release/fr-test.conllu").rename("release/.hidden")
    Path("release/fr-test.txt").unlink()
    assert "holds no file to add" in cli.error("add", "release")


BLANKS = b"\n" * 2**21


@pytest.mark.parametrize("encoding", [None, "utf-8"])
@pytest.mark.parametrize(
    "content",
    [
        *(pack(BLANKS) for pack in (bytes, gzip.compress, bz2.compress, lzma.compress)),
        *(pack({f"{n}.csv": BLANKS[: 2**19] for n in range(4)}) for pack in (zipped, taped)),
        parquet([["good", "bad"], *[["a" * 999, "b"]] * 2000]),
    ],
    ids=["plain", "gzip", "bzip2", "xz", "zip", "tar", "Parquet"],
)
def test_the_limit_on_size_holds_for_every_packing(warehouse, monkeypatch, content, encoding):
    monkeypatch.setattr(source, "MAX_BYTES", 2**20)
    with pytest.raises(AgreebaseError, match="limit of 1 MiB"):
        add(warehouse, save("large", content), encoding=encoding)


def test_archives_nest_three_deep_and_no_deeper(warehouse, cli):
    content = STIMULI
    for _ in range(3):
        content = zipped({"inner": content})
    assert add(warehouse, save("three.zip", content))[0].n_items == 2
    assert "limit of 3 archives" in cli.error("add", save("four.zip", zipped({"inner": content})))


@pytest.mark.skipif(
    os.uname().sysname != "Linux", reason="other systems' file names are always Unicode"
)
def test_a_name_that_is_not_utf8_is_added_and_shown(warehouse, cli):
    name = os.fsdecode("élèves".encode("latin-1"))
    save(f"{name}/{name}.csv", STIMULI)
    assert "2 items" in cli("add", f"{name}/{name}.csv").stdout
    assert "already added" in cli("add", name).stdout
    assert "UTF-8" in cli.error("add", name, "--dataset", name)
    assert "UTF-8" in cli.error("status", "--db", f"{name}.duckdb")
