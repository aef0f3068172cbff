"""Result tables in forms that are safe to open elsewhere."""

import io
import json
import math
import re
import textwrap
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import polars as pl

from agreebase.database.results import distinct_names
from agreebase.display import _shown, to_text
from agreebase.errors import AgreebaseError

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS, _CELL_DIGITS = 1_048_575, 16_384, 32_767, 15
_MOST_KEYS, _READABLE_CELL, _NARROWEST_CELL = 4, 24, 8
_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def to_csv(frame: pl.DataFrame, *, raw: bool = False) -> str:
    """CSV. Unless `raw`, a text cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    columns = [_flat(column) for column in frame]
    if not raw:
        names = distinct_names([re.sub(_FORMULA_START, r"'\1", name) for name in frame.columns])
        columns = [
            (
                column.str.replace(_FORMULA_START, "'$1") if column.dtype == pl.String else column
            ).alias(name)
            for column, name in zip(columns, names, strict=True)
        ]
    return pl.DataFrame(columns).write_csv()


def to_json(frame: pl.DataFrame) -> str:
    return json.dumps(_plain(frame.to_dicts()), ensure_ascii=False, default=str) + "\n"


def _plain(value: Any) -> Any:
    """JSON has no decimals, infinities or NaN, and its keys are text."""
    if isinstance(value, dict):
        return {
            key if isinstance(key, str | int) else str(key): _plain(inner)
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [_plain(inner) for inner in value]
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value


def to_parquet(frame: pl.DataFrame) -> bytes:
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


def without_shared(
    frame: pl.DataFrame, among: Sequence[str], width: int
) -> tuple[str, pl.DataFrame]:
    """A heading for those of these columns that have one value in all rows, and the frame without them."""
    shared = [name for name in among if frame[name].n_unique() == 1][: frame.width - 1]
    told = [
        f"{_shown(name)} = {_shown(frame[name][0])}"
        for name in shared
        if frame[name][0] is not None
    ]
    return f"{textwrap.fill(', '.join(told), width, break_on_hyphens=False)}\n" * bool(
        told
    ), frame.drop(shared)


def to_fitted_text(frame: pl.DataFrame, width: int, keys: Sequence[str] | None = None) -> str:
    """Within `width` characters: if it must, in several blocks of columns, and with long text wrapped.

    Each block begins with the `keys`. By default those are the first columns, as many as tell the rows apart.
    """
    if _fits(text := to_text(frame), width) or frame.is_empty():
        return text
    heading, frame = without_shared(
        frame, frame.columns if len(frame) > 1 and keys is None else (), width
    )
    if _fits(text := _wrapped(frame, width, _READABLE_CELL), width):
        return heading + text
    if keys is None:
        starts = (frame.columns[:n] for n in range(1, min(_MOST_KEYS, frame.width) + 1))
        keys = next(
            (own for own in starts if frame.select(own).n_unique() == len(frame)), frame.columns[:1]
        )
    widths = {own.name: _width(to_text(own.to_frame())) + 2 for own in frame}
    blocks = [list(keys)]
    for name in frame.drop(keys).columns:
        if (
            len(blocks[-1]) > len(keys)
            and sum(widths[own] for own in (*blocks[-1], name)) - 2 > width
        ):
            blocks.append(list(keys))
        blocks[-1].append(name)
    return heading + "\n".join(_wrapped(frame[names], width, _NARROWEST_CELL) for names in blocks)


def _width(text: str) -> int:
    """That of the rule under a table's header."""
    return max(len(line) for line in text.splitlines() if not line.strip("- "))


def _fits(text: str, width: int) -> bool:
    return _width(text) <= width


def _wrapped(frame: pl.DataFrame, width: int, narrowest: int) -> str:
    for widest_cell in (None, *range(width, narrowest, -6), narrowest):
        if _fits(text := to_text(frame, widest_cell), width):
            break
    return text


def to_workbook(frame: pl.DataFrame) -> bytes:
    """One sheet, in which no text is a formula. A number that a spreadsheet would round, or lacks, is text."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    flat = pl.DataFrame([_flat(column) for column in frame])
    longest = max(
        (column.str.len_chars().max() or 0 for column in flat if column.dtype == pl.String),
        default=0,
    )
    if len(flat) > _SHEET_ROWS or flat.width > _SHEET_COLUMNS or longest > _CELL_CHARACTERS:  # type: ignore[operator]
        raise AgreebaseError(
            f"A sheet holds {_SHEET_ROWS:,} rows, {_SHEET_COLUMNS:,} columns and {_CELL_CHARACTERS:,} characters in a "
            "cell. Write this result as CSV or Parquet."
        )
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet("agreebase")

    def cell(value: Any) -> Any:
        is_real = isinstance(value, float) and math.isfinite(value)
        if (
            value is None
            or is_real
            or (isinstance(value, int | Decimal) and abs(value) < 10**_CELL_DIGITS)
        ):
            return value
        text = WriteOnlyCell(
            sheet, ILLEGAL_CHARACTERS_RE.sub(lambda char: f"_x{ord(char[0]):04X}_", str(value))
        )
        text.data_type = "s"
        return text

    for row in [flat.columns, *flat.iter_rows()]:
        sheet.append([cell(value) for value in row])
    book.save(file)
    return file.getvalue()


def _flat(column: pl.Series) -> pl.Series:
    """Lists, maps and the other types that CSV lacks, as text."""
    if column.dtype.is_nested():
        cells = [
            None if cell is None else json.dumps(_plain(cell), ensure_ascii=False, default=str)
            for cell in column.to_list()
        ]
    elif column.dtype in (pl.Binary, pl.Duration, pl.Enum, pl.Categorical):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
    else:
        return column
    return pl.Series(column.name, cells, pl.String)
