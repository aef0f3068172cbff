"""A query's result as a polars frame, whatever DuckDB types it has."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import polars as pl
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from agreebase.database.sqltext import identifier

Parameters = Sequence[Any] | Mapping[str, Any] | None

_ONLY_AS_TEXT = re.compile(
    r"\b(INTERVAL|UNION|BIT|BIGNUM|VARINT|UHUGEINT|VARIANT|GEOMETRY|TYPE|TIME WITH TIME ZONE)\b|STRUCT(?!\()"
)
"""Types that polars lacks, or would show as their bytes, alone or within a list or a struct."""
_WITH_LIMITS = re.compile(r"\b(DATE|TIME\w*)\b")
"""Types with values that Python lacks: infinity, the year 10000, 24:00."""


def fetch(connection: DuckDBPyConnection, sql: str, parameters: Parameters = None) -> pl.DataFrame:
    """As in DuckDB's own tables, a second column named x becomes x_1. What polars cannot hold comes as text."""
    result = connection.sql(sql, params=parameters)
    kinds = [re.sub("'.*?'|\".*?\"", "", str(kind)) for kind in result.types]
    texts = {at for at, kind in enumerate(kinds) if _ONLY_AS_TEXT.search(kind)}
    if dates := {at for at, kind in enumerate(kinds) if _WITH_LIMITS.search(kind)} - texts:
        table = _with_texts(result, texts).to_arrow_table()
        texts |= {at for at in dates if not _fits_python(table[at])}
        result = connection.sql(sql, params=parameters)
    frame: pl.DataFrame = _with_texts(result, texts).pl()
    # DuckDB sums integers into 128 bits, which reach polars as decimals.
    for name in frame.select(pl.selectors.by_dtype(pl.Decimal(38, 0))).columns:
        with suppress(pl.exceptions.InvalidOperationError):
            frame.replace_column(frame.get_column_index(name), frame[name].cast(pl.Int64))
    return frame


def _with_texts(result: DuckDBPyRelation, texts: Collection[int]) -> DuckDBPyRelation:
    """With distinct names, and the columns at these places cast to text."""
    names = distinct_names(result.columns)
    if not texts and names == result.columns:
        return result
    casts = (
        f"#{at + 1}{'::varchar' * (at in texts)} as {identifier(name)}"
        for at, name in enumerate(names)
    )
    return result.project(", ".join(casts))


def distinct_names(names: Sequence[str]) -> list[str]:
    """A name that repeats an earlier one gets the first of _1, _2... that makes it unlike all the others."""
    taken, found = set(names), dict[str, None]()
    for name in names:
        numbered = (f"{name}_{n}" for n in range(1, len(names) + 1))
        own = next(other for other in numbered if other not in taken) if name in found else name
        found[own] = None
        taken.add(own)
    return list(found)


def _fits_python(column: Any) -> bool:
    try:
        column.validate(full=True)
        column.to_pylist()
    except (OverflowError, ValueError):
        return False
    return True
