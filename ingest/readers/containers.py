"""What holds files or tables: folders, archives, workbooks and Parquet files, as the text files in them."""

import csv
import io
import lzma
import re
import tarfile
import uuid
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from agreebase.errors import AgreebaseError, InputError, readable
from agreebase.ingest.readers import FORMATS
from agreebase.ingest.readers.source import Allowance, Source, plain_name
from agreebase.progress import SILENT, Progress

_HIDDEN = re.compile(r"\..*|~\$.*|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini")
_NOT_DATA = re.compile(
    r"(readme|licen[cs]e|index)(\..*)?"
    r"|(authors|changelog|changes|citation|contributing|copying|makefile|notice|requirements)(\.(txt|md|rst))?"
    r"|not-to-release"
    r"|.*\.(bib|cff|docx?|duckdb|export|gif|html?|ipynb|jpe?g|log|odt|pdf|pl|png|pptx?|py|r|rmd|sh|store|svg|tex|toml"
    r"|wal|xml|ya?ml)",
    re.IGNORECASE,
)
_MAX_NESTING = 3
_MOST_NAMED = 10
_UNPACKING_ERRORS = (
    *(EOFError, KeyError, RuntimeError, SyntaxError, TypeError, ValueError),
    *(lzma.LZMAError, pa.ArrowException, tarfile.TarError, zipfile.BadZipFile, zlib.error),
)


def sources_in(
    path: Path, scratch: Path, progress: Progress = SILENT, encoding: str | None = None
) -> list[Source]:
    """The texts of a folder or a file. What has to be unpacked is written in `scratch`, under names of our own."""
    walk = _Walk(scratch, encoding)
    sources = list(walk.folder(path) if path.is_dir() else walk.file(path, path))
    if others := walk.passed_over:
        named = ", ".join(str(own.relative_to(path)) for own in others[:_MOST_NAMED])
        more = f" and {len(others) - _MOST_NAMED:,} more" * (len(others) > _MOST_NAMED)
        progress.note(f"In {path}, these are passed over as not data: {named}{more}.")
    if not sources:
        raise AgreebaseError(
            f"{'The folder ' * path.is_dir()}{readable(path)} holds no file to add."
        )
    return sources


class _Walk:
    def __init__(self, scratch: Path, encoding: str | None) -> None:
        self._scratch, self._encoding = scratch, encoding
        self._folders: set[Path] = set()
        self.passed_over: list[Path] = []
        """Hidden files are not listed."""

    def folder(self, folder: Path) -> Iterator[Source]:
        """Its files, then its subfolders'. A link to a folder that has been read is not followed again."""
        self._folders.add(folder.resolve())
        inside = {Path(path.name): path for path in folder.iterdir()}
        for name in self._data_among(
            folder, sorted(inside, key=lambda name: (inside[name].is_dir(), name.name))
        ):
            if not (path := inside[name]).is_dir():
                yield from self.file(path, path)
            elif path.resolve() not in self._folders:
                yield from self.folder(path)

    def _data_among(self, container: Path, names: Sequence[Path]) -> Iterator[Path]:
        """A treebank's release has each file's sentences again, as plain text beside it."""
        plain = {
            name: name.with_name(plain_name(name))
            for name in names
            if not any(map(_HIDDEN.fullmatch, name.parts))
        }
        copies = {own.with_suffix(".txt") for own in plain.values() if own.suffix == ".conllu"}
        for name, own in plain.items():
            if own in copies or any(map(_NOT_DATA.fullmatch, own.parts)):
                self.passed_over.append(container / name)
            else:
                yield name

    def file(
        self, path: Path, file: Path, allowance: Allowance | None = None, depth: int = 0
    ) -> list[Source]:
        if not file.is_file():
            return [Source(path)]
        with file.open("rb") as opened:
            start = opened.read(4)
        allowance = allowance or Allowance(path, file)
        if start in (b"\xd0\xcf\x11\xe0", b"%PDF"):
            raise _unreadable(path)
        try:
            if start == b"PAR1":
                return [self._table(path, _parquet_rows(file, allowance), allowance)]
            if start == b"PK\x03\x04":
                with zipfile.ZipFile(file) as archive:
                    allowance.check(sum(member.file_size for member in archive.infolist()))
                    if "xl/workbook.xml" in (names := set(archive.namelist())):
                        return self._workbook(path, file, allowance)
                    if names & {"[Content_Types].xml", "mimetype"}:
                        raise _unreadable(path)
                    members = (
                        (own.filename, archive.open(own))
                        for own in archive.infolist()
                        if not own.is_dir()
                    )
                    return self._archive(path, members, allowance, depth)
            if start and tarfile.is_tarfile(file):
                with tarfile.open(file) as tape:
                    return self._archive(path, _tar_members(tape, allowance), allowance, depth)
        except _UNPACKING_ERRORS as error:
            if start[:2] != b"PK" and start != b"PAR1":
                Source(path, file=file)  # It names the compression, if that is what is damaged.
            raise InputError(
                path, None, f"this workbook, archive or Parquet file cannot be read ({error})"
            ) from None
        return [Source(path, self._encoding, file=file)]

    def _new_file(self) -> Path:
        return self._scratch / f"unpacked-{uuid.uuid4().hex}"

    def _archive(
        self, path: Path, members: Iterable[tuple[str, IO[bytes]]], allowance: Allowance, depth: int
    ) -> list[Source]:
        if depth == _MAX_NESTING:
            raise InputError(
                path, None, f"it is past the limit of {_MAX_NESTING} archives, one inside another"
            )
        files = {}
        for name, member in members:
            parts = [part for part in PurePosixPath(name).parts if part.strip("/.")]
            files[Path(*parts)] = file = self._new_file()
            with member, file.open("wb") as copy:
                while block := member.read(2**20):
                    allowance.spend(copy.write(block))
        names = self._data_among(path, sorted(filter(lambda name: name.parts, files)))
        return [
            source
            for name in names
            for source in self.file(path / name, files[name], allowance, depth + 1)
        ]

    def _workbook(self, path: Path, file: Path, allowance: Allowance) -> list[Source]:
        """Each visible sheet that holds a table of items. A formula's cell has the value that was last saved."""
        import openpyxl

        with (
            file.open("rb") as opened,
            warnings.catch_warnings(action="ignore"),
        ):  # It warns of styles that it drops.
            book = openpyxl.load_workbook(opened, read_only=True, data_only=True)
            sheets = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs record them wrongly.
                name = path / sheet.title if len(book.worksheets) > 1 else path
                sheets[self._table(name, sheet.iter_rows(values_only=True), allowance)] = (
                    sheet.sheet_state == "visible"
                )
        filled = [source for source in sheets if source.head]
        tables = [source for source in filled if sheets[source] and _has_items(source)] or filled[
            :1
        ]
        self.passed_over += [source.path for source in filled if source not in tables]
        return tables

    def _table(self, path: Path, rows: Iterable[Sequence[object]], allowance: Allowance) -> Source:
        """As tab-separated text, a row to a line, so that a line's number is its row's."""
        file, width = self._new_file(), 0
        with file.open("w", encoding="utf-8", newline="") as copy:
            for row in rows:
                cells, line = (
                    ["" if cell is None else re.sub(r"[\t\r\n]", " ", str(cell)) for cell in row],
                    io.StringIO(),
                )
                width = max(width, len(cells))
                csv.writer(line, delimiter="\t").writerow(cells + [""] * (width - len(cells)))
                allowance.spend(copy.write(line.getvalue()))
        return Source(path, "utf-8", file=file)


def _has_items(source: Source) -> bool:
    return any(own.kind == "items" and own.recognises(source) for own in FORMATS.values())


def _tar_members(tape: tarfile.TarFile, allowance: Allowance) -> Iterator[tuple[str, IO[bytes]]]:
    for member in tape:
        allowance.check(member.size)
        if member.isfile() and (opened := tape.extractfile(member)):
            yield member.name, opened


def _parquet_rows(file: Path, allowance: Allowance) -> Iterator[Sequence[object]]:
    with file.open("rb") as opened:
        table = pq.ParquetFile(opened)
        allowance.check(
            sum(table.metadata.row_group(n).total_byte_size for n in range(table.num_row_groups))
        )
        yield table.schema_arrow.names
        for batch in table.iter_batches(256):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _unreadable(path: Path) -> InputError:
    return InputError(
        path,
        None,
        "it is a document or an older kind of workbook. Save it as .xlsx, CSV or plain text",
    )
