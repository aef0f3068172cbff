"""Our values beside published ones."""

import numbers
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import polars as pl

from agreebase.errors import AgreebaseError, did_you_mean
from agreebase.reports.studies.file import Published


class Comparison(NamedTuple):
    """One published value.

    Attributes:
        table: The name of the step that gives ours.
        value: Its row and its column, in words.
        ours: None if the table has no such row, or an empty cell.
        agrees: Whether ours is within the tolerance. None if it is not judged.
    """

    table: str
    value: str
    ours: float | None
    published: float
    tolerance: float | None
    agrees: bool | None


def as_frame(comparisons: list[Comparison]) -> pl.DataFrame:
    """Return a row for each comparison."""
    types = [pl.String, pl.String, pl.Float64, pl.Float64, pl.Float64, pl.Boolean]
    schema = dict(zip(Comparison._fields, types, strict=True))
    return pl.DataFrame(comparisons, schema, orient="row")


def compare(
    table: str, rows: pl.DataFrame, published: Published, *, is_judged: bool
) -> Iterator[Comparison]:
    """Yield a comparison for each of a row's published values.

    Args:
        table: What to call the table.
        rows: Our rows.
        published: Which of them is meant, and its published values.
        is_judged: False if ours are of a smaller sample than the study declares.
    """
    for column in [*published.row, *published.values]:
        if column not in rows:
            advice = did_you_mean(column, rows.columns) or f" It has: {', '.join(rows.columns)}."
            raise _fault(f"its table has no column {column}.{advice}")
    keys = [f"{column} = {cell}" for column, cell in published.row.items()]
    matches = [row for row in rows.to_dicts() if published.row.items() <= row.items()]
    if len(matches) > 1:
        which = f" have {', '.join(keys)}" if keys else " are in its table"
        raise _fault(f"{len(matches):,} rows{which}. Say in `row` which one is published.")
    for column, value in published.values.items():
        cell = matches[0][column] if matches else None
        if not isinstance(cell, numbers.Real | Decimal | None):
            raise _fault(f"its column {column} does not hold numbers.")
        ours = None if cell is None else float(cell)
        agrees = None
        if is_judged and published.tolerance is not None:
            # A value at the very edge must not fail by the rounding of binary fractions.
            agrees = ours is not None and round(abs(ours - value), 12) <= published.tolerance
        name = ", ".join([*map(str, published.row.values()), column])
        yield Comparison(table, name, ours, value, published.tolerance, agrees)


def _fault(text: str) -> AgreebaseError:
    return AgreebaseError(text, code="bad-published-value")
