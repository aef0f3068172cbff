"""Rows on their way between DuckDB and Python.

On the way out, `fetch` gives any result as a polars frame. On the way in, rows are staged: they
wait in Parquet files, so that the transaction that loads them is short.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from agreebase.database.schema import table_names
from agreebase.database.sqltext import identifier

Parameters: TypeAlias = Sequence[Any] | Mapping[str, Any] | None
"""The values of a query's `?` in order, or of its `$names`."""

_ONLY_AS_TEXT = re.compile(
    r"\b(INTERVAL|UNION|BIT|BIGNUM|VARINT|UHUGEINT|VARIANT|GEOMETRY|TYPE|TIME WITH TIME ZONE)\b"
    r"|STRUCT(?!\()"
)
"""Types that polars lacks, or would show as their bytes, alone or within a list or a struct."""
_DATES_AND_TIMES = re.compile(r"\b(DATE|TIME\w*)\b")
"""Types with values that Python lacks: infinity, the year 10000, 24:00."""
_QUOTED = re.compile("'.*?'|\".*?\"")
"""Within a type: an enum's values and a struct's field names, which could look like types."""
_ROWS_IN_MEMORY = 100_000


def fetch(connection: DuckDBPyConnection, sql: str, parameters: Parameters = None) -> pl.DataFrame:
    """Run a query, and return its result whatever DuckDB types it has.

    What polars cannot hold comes as text. As in DuckDB's own tables, a second column named x
    becomes x_1.
    """
    result = connection.sql(sql, params=parameters)
    types = [_QUOTED.sub("", str(column_type)) for column_type in result.types]
    as_text = _indices_matching(_ONLY_AS_TEXT, types)
    dates = _indices_matching(_DATES_AND_TIMES, types) - as_text
    if dates:
        table = _with_text_columns(result, as_text).to_arrow_table()
        as_text |= {index for index in dates if not _fits_python(table[index])}
        result = connection.sql(sql, params=parameters)
    frame: pl.DataFrame = _with_text_columns(result, as_text).pl()
    # DuckDB sums integers into 128 bits, which reach polars as decimals.
    for name in frame.select(pl.selectors.by_dtype(pl.Decimal(38, 0))).columns:
        with suppress(pl.exceptions.InvalidOperationError):
            frame.replace_column(frame.get_column_index(name), frame[name].cast(pl.Int64))
    return frame


def _indices_matching(pattern: re.Pattern[str], types: list[str]) -> set[int]:
    return {index for index, column_type in enumerate(types) if pattern.search(column_type)}


def _with_text_columns(result: DuckDBPyRelation, as_text: Collection[int]) -> DuckDBPyRelation:
    """Return a result with distinct names, and with the columns at these indices cast to text."""
    names = distinct_names(result.columns)
    if not as_text and names == result.columns:
        return result
    columns = []
    for index, name in enumerate(names):
        cast = "::varchar" if index in as_text else ""
        columns.append(f"#{index + 1}{cast} as {identifier(name)}")
    return result.project(", ".join(columns))


def _fits_python(column: pa.ChunkedArray) -> bool:
    try:
        column.validate(full=True)
        column.to_pylist()
    except (OverflowError, ValueError):
        return False
    return True


def distinct_names(names: Sequence[str]) -> list[str]:
    """Return these names, with the first of _1, _2... that is free after each that repeats."""
    taken = set(names)
    seen = set()
    distinct = []
    for name in names:
        unique = name
        number = 0
        while name in seen and unique in taken:
            number += 1
            unique = f"{name}_{number}"
        seen.add(name)
        taken.add(unique)
        distinct.append(unique)
    return distinct


def table_schemas(connection: DuckDBPyConnection) -> dict[str, pa.Schema]:
    """Return the columns of each of our tables, without those that a default fills."""
    schemas = {}
    for table in table_names():
        columns = connection.execute(f"describe {table}").fetchall()
        names = [identifier(name) for name, _, _, _, default, _ in columns if default is None]
        no_rows = connection.sql(f"select {', '.join(names)} from {table} limit 0")
        schemas[table] = no_rows.to_arrow_table().schema
    return schemas


class Staging:
    """Stages rows that come one at a time, in files named `TABLE.NUMBER.parquet`.

    Args:
        folder: Where the files go. `load_staged` takes it, after `close`.
        schemas: The columns of each table, from `table_schemas`.
    """

    def __init__(self, folder: Path, schemas: Mapping[str, pa.Schema]) -> None:
        self.folder = folder
        self._schemas = schemas
        self._rows: dict[str, list[Mapping[str, object]]] = defaultdict(list)

    def add(self, table: str, *rows: Mapping[str, object]) -> None:
        """Stage rows of a table. A column that a row lacks is null, and other keys are ignored."""
        self._rows[table] += rows
        if len(self._rows[table]) >= _ROWS_IN_MEMORY:
            self._flush(table)

    def close(self) -> None:
        """Write the rows that are still in memory."""
        for table in list(self._rows):
            self._flush(table)

    def _flush(self, table: str) -> None:
        rows = self._rows.pop(table)
        if rows:
            _write_staged(self.folder, table, pa.Table.from_pylist(rows, self._schemas[table]))


def stage_frame(folder: Path, table: str, rows: pl.DataFrame) -> None:
    """Stage a frame's rows for a table, in a folder that `load_staged` will take."""
    if len(rows):
        _write_staged(folder, table, rows.to_arrow())


def _write_staged(folder: Path, table: str, rows: pa.Table) -> None:
    number = len(list(folder.glob(f"{table}.*.parquet")))
    with (folder / f"{table}.{number:06}.parquet").open("wb") as file:
        pq.write_table(rows, file)


def load_staged(
    connection: DuckDBPyConnection,
    folder: Path,
    constants: Mapping[str, Mapping[str, int]] | None = None,
    replacing: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Insert the rows that are staged in a folder.

    Args:
        connection: A connection within a transaction.
        folder: Where the rows were staged.
        constants: By table, the columns to set in all its rows, with their values.
        replacing: By table, the key by which a staged row replaces a stored one.
    """
    constants = constants or {}
    replacing = replacing or {}
    for path in sorted(folder.glob("*.parquet")):
        table = path.name.partition(".")[0]
        connection.register("staged", _read_staged(path, constants.get(table, {})))
        if replacing.get(table):
            is_same = " and ".join(f"stored.{name} = staged.{name}" for name in replacing[table])
            connection.execute(
                f"delete from {identifier(table)} as stored using staged where {is_same}"
            )
        connection.execute(f"insert into {identifier(table)} by name select * from staged")
        connection.unregister("staged")


def _read_staged(path: Path, constants: Mapping[str, int]) -> pa.Table:
    # DuckDB would read the path as a glob, and users' folders may have [ or * in their names.
    with path.open("rb") as file:
        rows = pq.ParquetFile(file).read()
    rows = rows.select([name for name in rows.column_names if name not in constants])
    for name, value in constants.items():
        rows = rows.append_column(name, pa.repeat(value, len(rows)))
    return rows


def flattened(column: pl.Series) -> pl.Series:
    """Return a column as text, if it has lists, maps or another type that CSV lacks."""
    if column.dtype.is_nested():
        cells = [None if cell is None else json_text(cell) for cell in column.to_list()]
    elif column.dtype in (pl.Binary, pl.Duration, pl.Enum, pl.Categorical):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
    else:
        return column
    return pl.Series(column.name, cells, pl.String)


def json_text(value: Any) -> str:
    """Return rows, or a nested cell, as JSON."""
    return json.dumps(_plain(value), ensure_ascii=False, default=str)


def _plain(value: Any) -> Any:
    """Return a value for JSON, which has no decimals, infinities or NaN, and only text as keys."""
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
