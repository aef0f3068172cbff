"""Folders, archives, workbooks and Parquet files, as the text files that they hold."""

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

from agreebase.diagnostics import Diagnostic
from agreebase.errors import AgreebaseError, InputError, readable
from agreebase.ingest.readers import FORMATS
from agreebase.ingest.readers.source import Allowance, Source, plain_name
from agreebase.progress import SILENT, Progress

_HIDDEN = re.compile(r"\..*|~\$.*|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini")
_NOT_DATA = re.compile(
    r"(readme|licen[cs]e|index)(\..*)?"
    r"|(authors|changelog|changes|citation|contributing|copying|makefile|notice|requirements)"
    r"(\.(txt|md|rst))?"
    r"|not-to-release"
    r"|.*\.(bib|cff|docx?|duckdb|export|gif|html?|ipynb|jpe?g|log|odt|pdf|pl|png|pptx?|py|r|rmd"
    r"|sh|store|svg|tex|toml|wal|xml|ya?ml)",
    re.IGNORECASE,
)
_MAX_NESTING = 3
_MOST_NAMED = 10
_MOST_BLANKS = 1024
"""A longer run of empty cells or rows, which a stray style makes, is not written out as cells."""

# The first four bytes of each kind of file.
_PARQUET = b"PAR1"
_ZIP = b"PK\x03\x04"
_PDF = b"%PDF"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"

_UNPACKING_ERRORS = (
    EOFError,
    KeyError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    lzma.LZMAError,
    pa.ArrowException,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)

_Members = Iterable[tuple[str, IO[bytes]]]
"""The files of an archive, each with its name."""


def sources_in(
    path: Path, scratch: Path, progress: Progress = SILENT, encoding: str | None = None
) -> list[Source]:
    """Return the text files that a path holds, of which there must be at least one.

    Args:
        path: A text file, a folder, an archive, a workbook or a Parquet file.
        scratch: A folder for what has to be unpacked, which gets names of our own there.
        progress: It hears which files are passed over.
        encoding: That of the text files. By default it is told from the content of each.
    """
    walk = _Walk(scratch, encoding)
    sources = list(walk.folder(path) if path.is_dir() else walk.file(path, path))
    if walk.passed_over:
        progress.note(_passed_over_note(path, walk.passed_over))
    if not sources:
        name = f"The folder {readable(path)}" if path.is_dir() else readable(path)
        raise AgreebaseError(f"{name} holds no file to add.", code="no-files")
    return sources


def _passed_over_note(container: Path, paths: Sequence[Path]) -> Diagnostic:
    named = ", ".join(str(path.relative_to(container)) for path in paths[:_MOST_NAMED])
    if len(paths) > _MOST_NAMED:
        named += f" and {len(paths) - _MOST_NAMED:,} more"
    return Diagnostic(
        f"In {container}, these are passed over as not data: {named}.", code="files-passed-over"
    )


class _Walk:
    """One walk through a folder or a file.

    A `path` is a name to show, such as lists.zip/a.csv, and a `file` is where the bytes are.

    Attributes:
        passed_over: What was not taken for data. Hidden files are not listed.
    """

    def __init__(self, scratch: Path, encoding: str | None) -> None:
        self._scratch = scratch
        self._encoding = encoding
        self._folders_read: set[Path] = set()
        self.passed_over: list[Path] = []

    def folder(self, folder: Path) -> Iterator[Source]:
        """Yield a folder's files, and then its subfolders'. No link leads into a folder twice."""
        self._folders_read.add(folder.resolve())
        children = sorted(folder.iterdir(), key=lambda child: (child.is_dir(), child.name))
        for name in self._data_among(folder, [Path(child.name) for child in children]):
            path = folder / name
            if not path.is_dir():
                yield from self.file(path, path)
            elif path.resolve() not in self._folders_read:
                yield from self.folder(path)

    def file(
        self, path: Path, file: Path, allowance: Allowance | None = None, depth: int = 0
    ) -> list[Source]:
        """Return a file, or what is packed in it. `depth` counts the archives around it."""
        if not file.is_file():
            return [Source(path)]  # This raises the error that says why.
        with file.open("rb") as opened:
            signature = opened.read(4)
        if signature in (_OLD_OFFICE, _PDF):
            raise _document_error(path)
        allowance = allowance or Allowance(path, file)
        try:
            if signature == _PARQUET:
                return [self._table(path, _parquet_rows(file, allowance), allowance)]
            if signature == _ZIP:
                return self._zip(path, file, allowance, depth)
            if signature and tarfile.is_tarfile(file):
                with tarfile.open(file) as archive:
                    return self._archive(path, _tar_members(archive, allowance), allowance, depth)
        except _UNPACKING_ERRORS as error:
            if not signature.startswith((b"PK", _PARQUET)):
                Source(path, file=file)  # It names the compression, if that is what is damaged.
            cause = f"this workbook, archive or Parquet file cannot be read ({error})"
            raise InputError(path, None, cause, code="damaged-file") from None
        return [Source(path, self._encoding, file=file)]

    def _data_among(self, container: Path, names: Sequence[Path]) -> Iterator[Path]:
        """Yield the names that may be of data, and list the others as passed over."""
        visible = [name for name in names if not any(map(_HIDDEN.fullmatch, name.parts))]
        plain_names = [name.with_name(plain_name(name)) for name in visible]
        # A treebank's release has each file's sentences again, as plain text beside it.
        copies = {name.with_suffix(".txt") for name in plain_names if name.suffix == ".conllu"}
        for name, plain in zip(visible, plain_names, strict=True):
            if plain in copies or any(map(_NOT_DATA.fullmatch, plain.parts)):
                self.passed_over.append(container / name)
            else:
                yield name

    def _new_file(self) -> Path:
        return self._scratch / f"unpacked-{uuid.uuid4().hex}"

    def _zip(self, path: Path, file: Path, allowance: Allowance, depth: int) -> list[Source]:
        """Unpack a zip file, which may be a workbook, or another program's document."""
        with zipfile.ZipFile(file) as archive:
            allowance.check(sum(member.file_size for member in archive.infolist()))
            names = archive.namelist()
            if "xl/workbook.xml" in names:
                return self._workbook(path, file, allowance)
            if "[Content_Types].xml" in names or "mimetype" in names:
                raise _document_error(path)
            return self._archive(path, _zip_members(archive), allowance, depth)

    def _archive(
        self, path: Path, members: _Members, allowance: Allowance, depth: int
    ) -> list[Source]:
        if depth == _MAX_NESTING:
            cause = f"it is past the limit of {_MAX_NESTING} archives, one inside another"
            raise InputError(path, None, cause, code="archives-too-deep")
        files = {}
        for stored_name, member in members:
            file = self._new_file()
            with member, file.open("wb") as copy:
                while block := member.read(2**20):
                    allowance.spend(copy.write(block))
            parts = [part for part in PurePosixPath(stored_name).parts if part.strip("/.")]
            if parts:
                files[Path(*parts)] = file
        sources = []
        for name in self._data_among(path, sorted(files)):
            sources += self.file(path / name, files[name], allowance, depth + 1)
        return sources

    def _workbook(self, path: Path, file: Path, allowance: Allowance) -> list[Source]:
        """Return each visible sheet that holds a table of items, or else the first that is filled.

        The cell of a formula has the value that was last saved.
        """
        import openpyxl

        filled = []
        visible = []
        # openpyxl warns of the styles that it drops.
        with file.open("rb") as opened, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(opened, read_only=True, data_only=True)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs record them wrongly.
                name = path / sheet.title if len(book.worksheets) > 1 else path
                source = self._table(name, sheet.iter_rows(values_only=True), allowance)
                if source.head:
                    filled.append(source)
                    if sheet.sheet_state == "visible":
                        visible.append(source)
        tables = [source for source in visible if _has_items(source)] or filled[:1]
        self.passed_over += [source.path for source in filled if source not in tables]
        return tables

    def _table(self, path: Path, rows: Iterable[Sequence[object]], allowance: Allowance) -> Source:
        """Save rows as tab-separated text, a row to a line, so that a line has its row's number."""
        file = self._new_file()
        width = 0
        n_blank_rows = 0
        with file.open("w", encoding="utf-8", newline="") as copy:
            for row in rows:
                cells = _without_far_blanks([_on_one_line(cell) for cell in row])
                if any(cells):
                    allowance.spend(copy.write("\n" * (n_blank_rows - _MOST_BLANKS)))
                    n_blank_rows = 0
                else:
                    n_blank_rows += 1
                    if n_blank_rows > _MOST_BLANKS:
                        continue
                width = max(width, len(cells))
                padding = [""] * (width - len(cells))
                line = io.StringIO()
                csv.writer(line, delimiter="\t").writerow(cells + padding)
                allowance.spend(copy.write(line.getvalue()))
        return Source(path, "utf-8", file=file)


def _without_far_blanks(cells: list[str]) -> list[str]:
    if len(cells) <= _MOST_BLANKS:
        return cells
    n_used = max((number for number, cell in enumerate(cells, 1) if cell), default=0)
    return cells[:n_used] if len(cells) - n_used > _MOST_BLANKS else cells


def _on_one_line(cell: object) -> str:
    return "" if cell is None else re.sub(r"[\t\r\n]", " ", str(cell))


def _has_items(source: Source) -> bool:
    return any(known.kind == "items" and known.recognises(source) for known in FORMATS.values())


def _zip_members(archive: zipfile.ZipFile) -> _Members:
    for member in archive.infolist():
        if not member.is_dir():
            yield member.filename, archive.open(member)


def _tar_members(archive: tarfile.TarFile, allowance: Allowance) -> _Members:
    for member in archive:
        allowance.check(member.size)
        opened = archive.extractfile(member) if member.isfile() else None
        if opened:
            yield member.name, opened


def _parquet_rows(file: Path, allowance: Allowance) -> Iterator[Sequence[object]]:
    """Yield the names of the columns, and then each row."""
    with file.open("rb") as opened:
        table = pq.ParquetFile(opened)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        allowance.check(sum(group.total_byte_size for group in groups))
        yield table.schema_arrow.names
        for batch in table.iter_batches(256):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _document_error(path: Path) -> InputError:
    cause = "it is a document or an older kind of workbook. Save it as .xlsx, CSV or plain text"
    return InputError(path, None, cause, code="unreadable-document")
