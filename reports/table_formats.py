"""Result tables in forms that are safe to open elsewhere, and as text that fits a terminal."""

import io
import math
import textwrap
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import polars as pl

from agreebase.database.rows import distinct_names, flattened, json_text
from agreebase.display import cell_text, to_text
from agreebase.errors import AgreebaseError

# What a spreadsheet holds.
_SHEET_ROWS = 1_048_575
_SHEET_COLUMNS = 16_384
_CELL_CHARACTERS = 32_767
_CELL_DIGITS = 15

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?%?$"

_MOST_KEYS = 4
_READABLE_CELL = 24
"""A table is cut into blocks before its cells are wrapped to fewer characters than this."""
_NARROWEST_CELL = 8
_COLUMN_GAP = 2


def to_csv(frame: pl.DataFrame, *, raw: bool = False) -> str:
    """Return a frame as CSV.

    Unless `raw`, text that a spreadsheet would run as a formula gets a leading apostrophe. A
    signed number, such as the level -1, is no formula.
    """
    columns = [flattened(column) for column in frame]
    if raw:
        return pl.DataFrame(columns).write_csv()
    names = distinct_names(_guarded(pl.Series(frame.columns, dtype=pl.String)).to_list())
    safe = []
    for column, name in zip(columns, names, strict=True):
        if column.dtype == pl.String:
            column = _guarded(column)
        safe.append(column.alias(name))
    return pl.DataFrame(safe).write_csv()


def _guarded(texts: pl.Series) -> pl.Series:
    is_number = texts.str.contains(_NUMBER).fill_null(False)
    return texts.zip_with(is_number, texts.str.replace(_FORMULA_START, "'$1"))


def to_json(frame: pl.DataFrame) -> str:
    """Return a frame as one line of JSON: a list with an object for each row."""
    return json_text(frame.to_dicts()) + "\n"


def to_parquet(frame: pl.DataFrame) -> bytes:
    """Return the content of a Parquet file that holds a frame."""
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


def to_workbook(frame: pl.DataFrame) -> bytes:
    """Return the content of an Excel file of one sheet, in which no text is a formula.

    A number that a spreadsheet would round, or does not have, is written as text.
    """
    import openpyxl

    flat = pl.DataFrame([flattened(column) for column in frame])
    _require_room_in_sheet(flat)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("agreebase")
    for row in [flat.columns, *flat.iter_rows()]:
        sheet.append([value if _is_exact(value) else _text_cell(sheet, value) for value in row])
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def _require_room_in_sheet(frame: pl.DataFrame) -> None:
    texts = [column for column in frame if column.dtype == pl.String]
    has_long_text = any((column.str.len_chars() > _CELL_CHARACTERS).any() for column in texts)
    if len(frame) > _SHEET_ROWS or frame.width > _SHEET_COLUMNS or has_long_text:
        raise AgreebaseError(
            f"A sheet holds {_SHEET_ROWS:,} rows, {_SHEET_COLUMNS:,} columns and "
            f"{_CELL_CHARACTERS:,} characters in a cell. Write this result as CSV or Parquet.",
            code="too-large-for-sheet",
        )


def _is_exact(value: object) -> bool:
    """Return whether a value is empty, or a number that a spreadsheet keeps as it is."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int | Decimal):
        return bool(abs(value) < 10**_CELL_DIGITS)
    return value is None


def _text_cell(sheet: Any, value: object) -> Any:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    escaped = ILLEGAL_CHARACTERS_RE.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value))
    cell = WriteOnlyCell(sheet, escaped)
    cell.data_type = "s"
    return cell


def without_shared(
    frame: pl.DataFrame, among: Sequence[str], width: int
) -> tuple[str, pl.DataFrame]:
    """Move the columns that have one value in all rows into a heading. One column always stays.

    Args:
        frame: The table.
        among: The columns that may be moved.
        width: The most characters in a line of the heading.

    Returns:
        The heading, which is empty or ends in a newline, and the frame without those columns.
    """
    shared = [name for name in among if frame[name].n_unique() == 1][: frame.width - 1]
    settings = [
        f"{cell_text(name)} = {cell_text(frame[name][0])}"
        for name in shared
        if frame[name][0] is not None
    ]
    heading = ""
    if settings:
        heading = textwrap.fill(", ".join(settings), width, break_on_hyphens=False) + "\n"
    return heading, frame.drop(shared)


def to_fitted_text(frame: pl.DataFrame, width: int, keys: Sequence[str] | None = None) -> str:
    """Return a table as text, if it must be with its cells wrapped and in blocks of columns.

    Args:
        frame: The table.
        width: The most characters in a line.
        keys: The columns with which each block begins. By default they are the first columns, as
            many as tell the rows apart, and the columns that never vary stand in a heading.
    """
    text = to_text(frame)
    if _width(text) <= width or frame.is_empty():
        return text
    heading = ""
    if keys is None and len(frame) > 1:
        heading, frame = without_shared(frame, frame.columns, width)
    text = _wrapped(frame, width, _READABLE_CELL)
    if _width(text) <= width:
        return heading + text
    blocks = _blocks(frame, _first_keys(frame) if keys is None else keys, width)
    return heading + "\n".join(_wrapped(frame[names], width, _NARROWEST_CELL) for names in blocks)


def _first_keys(frame: pl.DataFrame) -> list[str]:
    for n_keys in range(1, min(_MOST_KEYS, frame.width) + 1):
        keys = frame.columns[:n_keys]
        if frame.select(keys).n_unique() == len(frame):
            return keys
    return frame.columns[:1]


def _blocks(frame: pl.DataFrame, keys: Sequence[str], width: int) -> list[list[str]]:
    """Part the columns into blocks that fit. Each has the keys, and at least one more column."""
    widths = {column.name: _width(to_text(column.to_frame())) for column in frame}
    blocks = [list(keys)]
    for name in frame.drop(keys).columns:
        last = blocks[-1]
        needed = sum(widths[other] + _COLUMN_GAP for other in last) + widths[name]
        if len(last) > len(keys) and needed > width:
            blocks.append(list(keys))
        blocks[-1].append(name)
    return blocks


def _width(text: str) -> int:
    """Return a table's width, which is that of the rule under its header."""
    return max(len(line) for line in text.splitlines() if not line.strip("- "))


def _wrapped(frame: pl.DataFrame, width: int, narrowest: int) -> str:
    """Return a table with the widest cells that fit, or else with the narrowest allowed."""
    for widest_cell in (None, *range(width, narrowest, -6), narrowest):
        text = to_text(frame, widest_cell)
        if _width(text) <= width:
            break
    return text
