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

from agreebase.ingest import add
from agreebase.ingest.readers import source
from agreebase.ingest.readers.containers import sources_in

from support import trees
from support.diagnostics import Listener, refused
from support.reading import (
    STIMULI,
    save,
)

ROWS = list(csv.reader(io.StringIO(STIMULI)))


def stored(warehouse, dataset):
    return warehouse.query(
        "select text, wrong_text, controller_position, value, items.extra from items "
        "join sentences using (sentence_id) where items.dataset = ? order by item_id",
        [dataset],
    ).rows()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def taped(members, mode="w:gz"):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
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
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def parquet(rows):
    file = io.BytesIO()
    pl.DataFrame(rows[1:], rows[0], orient="row").write_parquet(file)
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


def test_a_packed_file_gives_the_items_of_the_plain_one(warehouse):
    folder = Path("packed")
    paths = [save(folder / f"{number} {name}", PACKED[name]) for number, name in enumerate(PACKED)]
    (plain, *packed) = add(warehouse, [save("plain.csv", STIMULI), *paths])
    assert len(stored(warehouse, plain.dataset)) == 2
    assert len(packed) == len(PACKED)
    for file in packed:
        assert stored(warehouse, file.dataset) == stored(warehouse, plain.dataset), file.path
    assert all(again.is_repeat for again in add(warehouse, paths))


@pytest.mark.parametrize("name", PACKED)
def test_a_download_that_was_cut_short_is_refused_by_its_name(name, tmp_path):
    with refused("damaged-file") as raised:
        sources_in(save(name, PACKED[name][: len(PACKED[name]) // 5]), tmp_path)
    assert name in str(raised.value)


def test_a_zip_file_with_only_its_first_bytes_is_refused(tmp_path):
    with refused("damaged-file"):
        sources_in(save("a", b"PK\x03\x04"), tmp_path)


def test_a_mistake_in_a_workbook_is_named_by_sheet_and_row(warehouse):
    second = [ROWS[0], [], ["c", "Il {dort|\ndorment}", "Sang"]]
    with refused("unknown-value") as raised:
        add(warehouse, save("a.xlsx", workbook(first=ROWS, second=second)))
    assert "a.xlsx/second, line 3: 'Sang'" in str(raised.value)


@pytest.mark.parametrize(
    "content",
    [b"%PDF-1.7", b"\xd0\xcf\x11\xe0", zipped({"[Content_Types].xml": ""})],
    ids=["PDF", "xls", "docx"],
)
def test_a_document_is_refused(content, tmp_path):
    with refused("unreadable-document"):
        sources_in(save("a", content), tmp_path)


def test_a_members_name_never_becomes_a_path(warehouse, tmp_path):
    name = f"../../../../{tmp_path}/escaped.csv"
    for packed in (
        save("a.zip", zipped({name: STIMULI})),
        save("b.tgz", taped({name: STIMULI.encode()})),
    ):
        assert add(warehouse, packed)[0].n_items == 2
    assert not list(tmp_path.parent.rglob("escaped.csv"))


def test_a_folder_is_read_with_its_subfolders_and_names_what_it_passes_over(warehouse):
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
    listener = Listener()
    add(warehouse, "release", progress=listener)
    assert listener.codes == ["files-passed-over"]
    (told,) = listener.notes
    assert all(
        name in told for name in ("stats.xml", "CONTRIBUTING.md", "fr-test.txt", "not-to-release")
    )
    assert ".git" not in told
    assert len(stored(warehouse, "release")) == 3
    shutil.rmtree("release/lists")
    Path("release/fr-test.conllu").rename("release/.hidden")
    Path("release/fr-test.txt").unlink()
    with refused("no-files"):
        add(warehouse, "release")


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
def test_the_limit_on_size_holds_for_every_packing(tmp_path, monkeypatch, content, encoding):
    monkeypatch.setattr(source, "MAX_BYTES", 2**20)
    with refused("file-too-large"):
        sources_in(save("large", content), tmp_path, encoding=encoding)


def test_archives_nest_three_deep_and_no_deeper(tmp_path):
    content = STIMULI
    for _ in range(3):
        content = zipped({"inner": content})
    (innermost,) = sources_in(save("three.zip", content), tmp_path)
    assert innermost.file.read_text("utf-8") == STIMULI
    with refused("archives-too-deep"):
        sources_in(save("four.zip", zipped({"inner": content})), tmp_path)


@pytest.mark.skipif(
    os.uname().sysname != "Linux", reason="other systems' file names are always Unicode"
)
def test_a_name_that_is_not_utf8_is_added_and_shown(warehouse, cli):
    name = os.fsdecode("élèves".encode("latin-1"))
    save(f"{name}/{name}.csv", STIMULI)
    assert "2 items" in cli("add", f"{name}/{name}.csv").stdout
    assert "already added" in cli("add", name).stdout
    assert cli.refusal("add", name, "--dataset", name) == "not-utf8"
    assert cli.refusal("status", "--db", f"{name}.duckdb") == "not-utf8"
