"""Rows with named cells, from CSV, TSV or JSON Lines."""

import csv
import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from agreebase.errors import InputError
from agreebase.ingest.readers.source import MAX_LINE_CHARACTERS, Source

HeaderTest = Callable[[Collection[str]], bool]

_DELIMITERS = "\t;,|"
_VALUES = {
    "Sing": ("sg", "sing", "singular", "singulier"),
    "Plur": ("pl", "plur", "plural", "pluriel"),
    "Dual": ("du", "dual"),
    "Masc": ("m", "masc", "masculine", "masculin"),
    "Fem": ("f", "fem", "feminine", "féminin"),
    "Neut": ("neut", "neuter", "neutre"),
}
_SPELLINGS = {spelling: value for value, spellings in _VALUES.items() for spelling in spellings}
MISSING = ("", "none", "na", "n/a", "nan", "null", "_", "-")


def column_key(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def ud_value(text: str) -> str | None:
    """Sing for sg, Singular and the like."""
    return _SPELLINGS.get(text.strip().lower().removesuffix("."))


@dataclass(frozen=True)
class Row:
    source: Source
    line: int
    cells: dict[str, str]
    """By `column_key`."""
    names: dict[str, str]
    """Each column as the file spells it."""
    order: Sequence[str] = ()
    """The keys of all its columns, those without a name included."""

    def key_of(self, column: str) -> str:
        """The key of a column that is given by its header, or else by its number from 1."""
        key = column_key(column)
        if key in self.names or not key.isdecimal():
            return key
        if not 0 < int(key) <= len(self.order):
            raise self.error(f"there is no column {column}: it has {len(self.order)}")
        return self.order[int(key) - 1]

    def error(self, cause: str) -> InputError:
        return self.source.error(self.line, cause)

    def get(self, *keys: str) -> str | None:
        """The first of these cells that is not empty."""
        return next((self.cells[key] for key in keys if self.cells.get(key)), None)

    def text(self, *keys: str) -> str:
        if (text := self.get(*keys)) is None:
            raise self.error(
                f"{next((key for key in keys if key in self.names), keys[0])} is empty"
            )
        self.source.refuse_long(self.line, text)
        return text

    def integer(self, *keys: str) -> int | None:
        text = self.get(*keys) or ""
        if text.lower() in MISSING:
            return None
        if not (match := re.fullmatch(r"([0-9]{1,9})(?:[.,]0+)?", text)):
            raise self.error(f"{text!r} in {' or '.join(keys)} is not a whole number from 0")
        return int(match[1])

    def value(self, key: str) -> str | None:
        text = self.get(key) or ""
        if text.lower() in MISSING:
            return None
        if (value := ud_value(text)) is None:
            raise self.error(f"{text!r} in {key} is none of {', '.join(_VALUES)}")
        return value

    def extra(self, *without: str) -> dict[str, str]:
        return {
            name: self.cells[key]
            for key, name in self.names.items()
            if self.cells.get(key) and key not in without
        }


def has_rows(source: Source, is_header: HeaderTest) -> bool:
    if _is_json_lines(source):
        return is_header([column_key(name) for name in json.loads(source.head[0][1])])
    return _find_header(source, is_header) is not None


def read_rows(source: Source, is_header: HeaderTest, expected: str) -> Iterator[Row]:
    """The rows under the first line that `is_header` accepts. Titles above it and empty rows are passed over."""
    if _is_json_lines(source):
        order = [column_key(name) for name in first_cells(source)]
        return (
            _json_row(source, number, line, order)
            for number, line in source.lines()
            if line.strip()
        )
    if (header := _find_header(source, is_header)) is None:
        raise source.error(1, f"no header with the columns {expected}")
    return _table_rows(source, *header)


def rows_without_header(source: Source, names: Sequence[str] | None = None) -> Iterator[Row]:
    """By default the columns are named column_1, column_2..."""
    if not source.head:
        return iter(())
    first, line = source.head[0]
    names = names or [f"column_{number}" for number, _ in enumerate(first_cells(source), 1)]
    return _table_rows(source, first, _delimiter_of(line[:1000]), names)


def first_cells(source: Source) -> list[str]:
    """Those of a table's first line, or the keys of the first JSON object."""
    if _is_json_lines(source):
        return list(json.loads(source.head[0][1]))
    return [_clean(cell) for _, line in source.head[:1] for cell in _cells(line)]


def parse_json(source: Source, line: int, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise source.error(line + error.lineno - 1, f"not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise source.error(
            line, "the JSON is nested too deeply, or has a number that is too long"
        ) from None


def _is_json_lines(source: Source) -> bool:
    try:
        return bool(source.head) and isinstance(parse_json(source, 1, source.head[0][1]), dict)
    except InputError:
        return False


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", re.sub(r"[ \t\r\n]+", " ", cell).strip())


def _json_row(source: Source, number: int, line: str, order: Sequence[str]) -> Row:
    record = parse_json(source, number, line)
    if not isinstance(record, dict):
        raise source.error(number, "each line must be one JSON object")
    if re.search("[\ud800-\udfff]", json.dumps(record, ensure_ascii=False)):
        raise source.error(number, "a \\u escape stands for half a character")
    cells = {
        column_key(name): _clean(
            cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)
        )
        for name, cell in record.items()
        if cell is not None
    }
    names = {column_key(name): name.strip() for name in record}
    return Row(source, number, cells, names, order)


def _find_header(source: Source, is_header: HeaderTest) -> tuple[int, str] | None:
    for number, line in source.head[:20]:
        if is_header([column_key(cell) for cell in _cells(line)]):
            return number, _delimiter_of(line[:1000])
    return None


def _cells(line: str) -> list[str]:
    return next(
        csv.reader([line[:10_000]], delimiter=_delimiter_of(line[:1000]), skipinitialspace=True)
    )


def _delimiter_of(header: str) -> str:
    """A header of one column has none, and a tab is what its sentences are least likely to hold."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        return sniffer.sniff(header, "\t" if "\t" in header.strip() else _DELIMITERS).delimiter
    except csv.Error:
        return "\t"


def _table_rows(
    source: Source, first: int, delimiter: str, given: Sequence[str] | None = None
) -> Iterator[Row]:
    """`given` stands for a header that the file lacks."""
    try:
        records = _records(source, first, delimiter, is_quoted=True)
    except InputError:
        if delimiter != "\t":
            raise
        # Tab-separated files are as often written with no quoting, where a sentence may open with a quote.
        records = _records(source, first, delimiter, is_quoted=False)
    if given:
        records.insert(0, (0, list(given)))
    header = [column_key(cell) for cell in records[0][1]]
    order = [key or f"column {number}" for number, key in enumerate(header, 1)]
    names = {key: name for key, name in zip(header, records[0][1], strict=True) if key}
    if twice := [key for key in names if header.count(key) > 1]:
        raise source.error(first, f"two columns are named {twice[0]}")
    n_named = max((index for index, key in enumerate(header, 1) if key), default=0)
    for number, cells in records[1:]:
        if not any(cells) or cells == records[0][1]:
            continue
        if any(cells[len(header) :]) or len(cells) < n_named:
            raise source.error(
                number,
                f"{len(cells)} cells {'where the first line has' if given else 'under a header of'} {len(header)}. "
                f"Is a cell missing, or does one hold {delimiter!r} without quotes?",
            )
        yield Row(source, number, dict(zip(order, cells, strict=False)), names, order)


def _records(
    source: Source, first: int, delimiter: str, *, is_quoted: bool
) -> list[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    reader = csv.reader(
        (f"{line.rstrip(' ')}\n" for number, line in source.lines() if number >= first),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    records, number = [], first
    try:
        for cells in reader:
            if any("\n" in cell and delimiter == "\t" and "\t" in cell for cell in cells):
                raise csv.Error("a quote runs over several rows")
            records.append((number, [_clean(cell) for cell in cells]))
            number = first + reader.line_num
    except csv.Error as error:
        raise source.error(number, f"the quotes do not match ({error})") from None
    return records
