"""Rows with named cells, from CSV, TSV or JSON Lines."""

import csv
import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from agreebase.datasets import means_no_value
from agreebase.diagnostics import Part, Remedy
from agreebase.errors import InputError
from agreebase.ingest.readers.source import MAX_LINE_CHARACTERS, Source
from agreebase.ingest.readers.typography import have_decimal_commas, with_decimal_point

HeaderTest = Callable[[Collection[str]], bool]
"""Tells from the keys of a line's cells whether that line is the header."""

MISSING = ("", "none", "na", "n/a", "nan", "null", "_", "-")
"""What people write for a missing value, in lower case."""

_DELIMITERS = "\t;,|"
_SPELLINGS = {
    "Sing": ("sg", "sing", "singular", "singulier"),
    "Plur": ("pl", "plur", "plural", "pluriel"),
    "Dual": ("du", "dual"),
    "Masc": ("m", "masc", "masculine", "masculin"),
    "Fem": ("f", "fem", "feminine", "féminin"),
    "Neut": ("neut", "neuter", "neutre"),
    "Com": ("com", "common"),
}

_Record = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""


def column_key(name: str) -> str:
    """Return the key by which a column is found, such as `sentence_good` for "Sentence good"."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def ud_value(text: str) -> str | None:
    """Return a number or a gender as Universal Dependencies spells it, such as Sing for "sg."."""
    spelling = text.strip().lower().removesuffix(".")
    for value, spellings in _SPELLINGS.items():
        if spelling in spellings:
            return value
    return None


@dataclass(frozen=True)
class Row:
    """A row of a table. Its methods take columns by their `column_key`.

    Attributes:
        source: Its file.
        line: The line on which it starts.
        cells: Each cell's text, by its column's key.
        names: Each column's name as the file spells it, by its key.
        order: The keys of all the columns in their order, those without a name included.
        with_decimal_commas: The keys of the columns whose numbers are written so.
    """

    source: Source
    line: int
    cells: dict[str, str]
    names: dict[str, str]
    order: Sequence[str] = ()
    with_decimal_commas: Collection[str] = ()

    def key_of(self, column: str) -> str:
        """Return the key of a column that is given by its header, or else by its number from 1."""
        key = column_key(column)
        if key in self.names or not key.isdecimal():
            return key
        if not 0 < int(key) <= len(self.order):
            raise self.error(
                f"there is no column {column}: it has {len(self.order)}", code="no-such-column"
            )
        return self.order[int(key) - 1]

    def error(self, *cause: Part, code: str, remedy: Remedy | None = None) -> InputError:
        """Return the error that names this row's file and line, as `Source.error` does."""
        return self.source.error(self.line, *cause, code=code, remedy=remedy)

    def get(self, *keys: str) -> str | None:
        """Return the first of these cells that is not empty, if there is one."""
        return next((self.cells[key] for key in keys if self.cells.get(key)), None)

    def text(self, *keys: str) -> str:
        """Return the first of these cells that is not empty. There must be one, not too long."""
        text = self.get(*keys)
        if text is None:
            column = first_among(keys, self.names) or keys[0]
            raise self.error(f"{column} is empty", code="empty-cell")
        self.source.refuse_long(self.line, text)
        return text

    def integer(self, *keys: str) -> int | None:
        """Return the whole number in the first of these cells that is not empty, if any."""
        text = self.get(*keys) or ""
        if text.lower() in MISSING:
            return None
        match = re.fullmatch(r"([0-9]{1,9})(?:[.,]0+)?", text)
        if not match:
            raise self.error(
                f"{text!r} in {' or '.join(keys)} is not a whole number from 0",
                code="not-a-whole-number",
            )
        return int(match[1])

    def value(self, key: str) -> str | None:
        """Return the number or the gender in a cell, if any, as `ud_value` spells it."""
        text = self.get(key) or ""
        if text.lower() in MISSING:
            return None
        value = ud_value(text)
        if value is None:
            raise self.error(
                f"{text!r} in {key} is none of {', '.join(_SPELLINGS)}", code="unknown-value"
            )
        return value

    def extra(self, *without: str) -> dict[str, str]:
        """Return the filled cells of all columns but these, under the file's own names."""
        extra = {}
        for key, name in self.names.items():
            cell = self.cells.get(key)
            if cell and key not in without:
                extra[name] = with_decimal_point(cell) if key in self.with_decimal_commas else cell
        return extra


def first_among(wanted: Sequence[str], keys: Collection[str]) -> str | None:
    """Return the first of the wanted columns that a table with these keys has."""
    return next((key for key in wanted if key in keys), None)


def has_rows(source: Source, is_header: HeaderTest) -> bool:
    """Return whether a file is a table with a header that passes this test."""
    if _is_json_lines(source):
        return is_header([column_key(name) for name in first_cells(source)])
    return _find_header(source, is_header) is not None


def read_rows(source: Source, is_header: HeaderTest, expected: str) -> Iterator[Row]:
    """Return the rows under a header. Titles above it and empty rows are passed over.

    Args:
        source: The file.
        is_header: The first line that passes this test is the header.
        expected: The columns that it needs, in words, for the error if no line passes.
    """
    if _is_json_lines(source):
        order = [column_key(name) for name in first_cells(source)]
        return (json_row(source, number, line, order) for number, line in source.filled_lines())
    header = _find_header(source, is_header)
    if header is None:
        raise source.error(1, f"no header with the columns {expected}", code="no-header")
    return _table_rows(source, *header)


def rows_without_header(source: Source, names: Sequence[str] | None = None) -> Iterator[Row]:
    """Return the rows of a table that has no header, under `names` or column_1, column_2..."""
    if not source.head:
        return iter(())
    first_line, line = source.head[0]
    names = names or [f"column_{number}" for number, _ in enumerate(first_cells(source), 1)]
    return _table_rows(source, first_line, _delimiter_of(line), names)


def lines_as_rows(source: Source) -> Iterator[Row]:
    """Yield each line that is not blank as a row with the one column `sentence`."""
    for number, line in source.filled_lines():
        yield Row(source, number, {"sentence": " ".join(line.split())}, {"sentence": "sentence"})


def first_cells(source: Source) -> list[str]:
    """Return the cells of a table's first line, or the keys of the first JSON object."""
    if not source.head:
        return []
    _, line = source.head[0]
    if _is_json_lines(source):
        return list(json.loads(line))
    return [_clean(cell) for cell in _cells(line)]


def parse_json(source: Source, line: int, text: str) -> Any:
    """Return the value of some JSON, which starts on this line of the file."""

    def respaced(record: dict[str, Any]) -> dict[str, Any]:
        """A special space that is written as an escape shows only now."""
        texts = {key: value for key, value in record.items() if isinstance(value, str)}
        return record | {key: source.respaced(value) for key, value in texts.items()}

    try:
        return json.loads(text, object_hook=respaced)
    except json.JSONDecodeError as error:
        line += error.lineno - 1
        cause = f"not valid JSON: {error.msg}"
    except (RecursionError, ValueError):
        cause = "the JSON is nested too deeply, or has a number that is too long"
    raise source.error(line, cause, code="invalid-json")


def _is_json_lines(source: Source) -> bool:
    try:
        return bool(source.head) and isinstance(parse_json(source, 1, source.head[0][1]), dict)
    except InputError:
        return False


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", re.sub(r"[ \t\r\n]+", " ", cell).strip())


def json_row(source: Source, number: int, line: str, order: Sequence[str]) -> Row:
    """Return the row of one JSON object, whose columns are numbered by the keys in `order`."""
    record = parse_json(source, number, line)
    if not isinstance(record, dict):
        raise source.error(number, "each line must be one JSON object", code="not-a-json-object")
    if re.search("[\ud800-\udfff]", json.dumps(record, ensure_ascii=False)):
        raise source.error(number, "a \\u escape stands for half a character", code="invalid-json")
    cells = {}
    names = {}
    for name, cell in record.items():
        key = column_key(name)
        names[key] = name.strip()
        if isinstance(cell, str):
            cells[key] = _clean(cell)
        elif cell is not None:
            cells[key] = _clean(json.dumps(cell, ensure_ascii=False))
    return Row(source, number, cells, names, order)


def _find_header(source: Source, is_header: HeaderTest) -> tuple[int, str] | None:
    """Return the header's line and its delimiter."""
    for number, line in source.head[:20]:
        if is_header([column_key(cell) for cell in _cells(line)]):
            return number, _delimiter_of(line)
    return None


def _cells(line: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=_delimiter_of(line), skipinitialspace=True))


def _delimiter_of(header: str) -> str:
    start = header[:1000]
    candidates = "\t" if "\t" in start.strip() else _DELIMITERS
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        return sniffer.sniff(start, candidates).delimiter
    except csv.Error:
        # A header of one column has none, and its sentences are least likely to hold a tab.
        return "\t"


def _table_rows(
    source: Source, first_line: int, delimiter: str, given_header: Sequence[str] | None = None
) -> Iterator[Row]:
    """Yield the rows under the header on `first_line`, or from there on under `given_header`."""
    records = _records(source, first_line, delimiter)
    header = list(given_header) if given_header else records.pop(0)[1]
    keys = [column_key(name) for name in header]
    order = [key or f"column {number}" for number, key in enumerate(keys, 1)]
    names = {key: name for key, name in zip(keys, header, strict=True) if key}
    for key in names:
        if keys.count(key) > 1:
            raise source.error(first_line, f"two columns are named {key}", code="repeated-column")
    last_named = max((number for number, key in enumerate(keys, 1) if key), default=0)
    records = [(number, cells) for number, cells in records if any(cells) and cells != header]
    # Spreadsheets put semicolons between cells where the comma is the decimal sign.
    decimal_keys = _columns_with_decimal_commas(order, records) if delimiter == ";" else ()
    for number, cells in records:
        if any(cells[len(header) :]) or len(cells) < last_named:
            against = "where the first line has" if given_header else "under a header of"
            raise source.error(
                number,
                f"{len(cells)} cells {against} {len(header)}. "
                f"Is a cell missing, or does one hold {delimiter!r} without quotes?",
                code="wrong-number-of-cells",
            )
        yield Row(source, number, dict(zip(order, cells, strict=False)), names, order, decimal_keys)


def _columns_with_decimal_commas(keys: Sequence[str], records: Sequence[_Record]) -> set[str]:
    found = set()
    for index, key in enumerate(keys):
        column = (cells[index] for _, cells in records if index < len(cells))
        if have_decimal_commas(cell for cell in column if cell and not means_no_value(cell)):
            found.add(key)
    return found


def _records(source: Source, first_line: int, delimiter: str) -> list[_Record]:
    with _long_cells_allowed():
        try:
            return _split(source, first_line, delimiter, is_quoted=True)
        except InputError:
            if delimiter != "\t":
                raise
            # Tab-separated files are as often written with no quoting, and a sentence in one may
            # open with a quote.
            return _split(source, first_line, delimiter, is_quoted=False)


@contextmanager
def _long_cells_allowed() -> Iterator[None]:
    """Lift the `csv` module's limit on a cell for a while, since it holds for the whole process."""
    earlier_limit = csv.field_size_limit(MAX_LINE_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(earlier_limit)


def _split(source: Source, first_line: int, delimiter: str, *, is_quoted: bool) -> list[_Record]:
    reader = csv.reader(
        (f"{line.rstrip(' ')}\n" for number, line in source.lines() if number >= first_line),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    records = []
    number = first_line
    try:
        for cells in reader:
            if delimiter == "\t" and any("\n" in cell and "\t" in cell for cell in cells):
                raise csv.Error("a quote runs over several rows")
            records.append((number, [_clean(cell) for cell in cells]))
            number = first_line + reader.line_num
    except csv.Error as error:
        cause = f"the quotes do not match ({error})"
        raise source.error(number, cause, code="unmatched-quotes") from None
    return records
