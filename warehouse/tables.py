"""Result tables in forms that are safe to open elsewhere."""

import io
import json
import math
import re
from decimal import Decimal
from typing import Any

import polars as pl
from tabulate import tabulate

from agreebase.database.results import distinct_names
from agreebase.errors import AgreebaseError

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS, _CELL_DIGITS = 1_048_575, 16_384, 32_767, 15
_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def to_csv(frame: pl.DataFrame, *, raw: bool = False) -> str:
    """CSV. Unless `raw`, a text cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    columns = [_flat(column) for column in frame]
    if not raw:
        names = distinct_names([re.sub(_FORMULA_START, r"'\1", name) for name in frame.columns])
        columns = [
            (column.str.replace(_FORMULA_START, "'$1") if column.dtype == pl.String else column).alias(name)
            for column, name in zip(columns, names, strict=True)
        ]
    return pl.DataFrame(columns).write_csv()


def to_json(frame: pl.DataFrame) -> str:
    return json.dumps(_plain(frame.to_dicts()), ensure_ascii=False, default=str) + "\n"


def _plain(value: Any) -> Any:
    """JSON has no decimals, infinities or NaN, and its keys are text."""
    if isinstance(value, dict):
        return {key if isinstance(key, str | int) else str(key): _plain(inner) for key, inner in value.items()}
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


def to_text(frame: pl.DataFrame) -> str:
    """In aligned columns."""
    rows, header = [list(map(_shown, row)) for row in frame.iter_rows()], list(map(_shown, frame.columns))
    sides = ["right" if kind.is_numeric() else "left" for kind in frame.dtypes] if rows else None
    return tabulate(rows, header, colalign=sides, disable_numparse=True, preserve_whitespace=True) + "\n"


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2e}" if 0 < abs(value) < 5e-4 else f"{value:.4f}"
    text = "" if value is None else str(value)
    return "".join(repr(char)[1:-1] if char < " " else char for char in text)


def to_workbook(frame: pl.DataFrame) -> bytes:
    """One sheet, in which no text is a formula. A number that a spreadsheet would round, or lacks, is text."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    flat = pl.DataFrame([_flat(column) for column in frame])
    longest = max((column.str.len_chars().max() or 0 for column in flat if column.dtype == pl.String), default=0)
    if len(flat) > _SHEET_ROWS or flat.width > _SHEET_COLUMNS or longest > _CELL_CHARACTERS:  # type: ignore[operator]
        raise AgreebaseError(
            f"A sheet holds {_SHEET_ROWS:,} rows, {_SHEET_COLUMNS:,} columns and {_CELL_CHARACTERS:,} characters in a "
            "cell. Write this result as CSV or Parquet."
        )
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet("agreebase")

    def cell(value: Any) -> Any:
        is_real = isinstance(value, float) and math.isfinite(value)
        if value is None or is_real or (isinstance(value, int | Decimal) and abs(value) < 10**_CELL_DIGITS):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(lambda char: f"_x{ord(char[0]):04X}_", str(value)))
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
