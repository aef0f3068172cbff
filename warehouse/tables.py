"""Result tables as text that is safe to open elsewhere."""

import json
import re

import polars as pl

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def to_csv(frame: pl.DataFrame, *, raw: bool = False) -> str:
    """CSV. Unless `raw`, a text cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    columns = [_flat(column) for column in frame]
    if not raw:
        columns = [
            (column.str.replace(_FORMULA_START, "'$1") if column.dtype == pl.String else column).alias(
                re.sub(_FORMULA_START, r"'\1", column.name)
            )
            for column in columns
        ]
    return pl.DataFrame(columns).write_csv()


def _flat(column: pl.Series) -> pl.Series:
    """Lists, maps and the other types that CSV lacks, as text."""
    if column.dtype.is_nested():
        cells = [
            None if cell is None else json.dumps(cell, ensure_ascii=False, default=str) for cell in column.to_list()
        ]
    elif column.dtype in (pl.Binary, pl.Duration, pl.Enum, pl.Categorical):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
    else:
        return column
    return pl.Series(column.name, cells, pl.String)
