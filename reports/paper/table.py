"""What a table for a paper holds, before it is laid out."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from agreebase.database.rows import flattened
from agreebase.display import cell_text
from agreebase.errors import AgreebaseError

INDENT = "\N{EM SPACE}"
"""What opens the first cell of a row that belongs to the row above."""

_MOST_CELLS = 100_000


@dataclass(frozen=True)
class PaperTable:
    """A table with its caption and its notes, all as plain text.

    Attributes:
        caption: What it shows.
        header: The columns' headings.
        cells: The text of each row. A figure comes first in its cell, as in "95.2% [93.0, 96.8]".
        notes: The paragraphs below it.
    """

    caption: str
    header: Sequence[str]
    cells: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


def of_frame(frame: pl.DataFrame, caption: str, notes: Sequence[str] = ()) -> PaperTable:
    """Return the table that has a frame's values as a terminal shows them."""
    if frame.height * frame.width > _MOST_CELLS:
        raise AgreebaseError(
            f"A table for a paper holds {_MOST_CELLS:,} cells, and this has {frame.height:,} rows "
            f"of {frame.width:,}. Write it as CSV or Parquet.",
            code="too-large-for-paper",
        )
    rows = zip(*(flattened(column) for column in frame), strict=True)
    return PaperTable(caption, frame.columns, [list(map(cell_text, row)) for row in rows], notes)
