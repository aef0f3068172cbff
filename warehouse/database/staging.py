"""Rows on their way into tables. They wait in Parquet files, so that the transaction is short."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from agreebase.database.schema import table_names
from agreebase.database.sqltext import identifier

_ROWS_IN_MEMORY = 100_000


def table_schemas(connection: DuckDBPyConnection) -> dict[str, pa.Schema]:
    """The columns of each of our tables, without those that fill themselves."""
    schemas = {}
    for table in table_names():
        columns = connection.execute(f"describe {table}").fetchall()
        names = [identifier(name) for name, _, _, _, default, _ in columns if default is None]
        schemas[table] = (
            connection.sql(f"select {', '.join(names)} from {table} limit 0")
            .to_arrow_table()
            .schema
        )
    return schemas


class Staging:
    """Writes rows to `FOLDER/TABLE.N.parquet`. A column that a row lacks is null."""

    def __init__(self, folder: Path, schemas: Mapping[str, pa.Schema]) -> None:
        self.folder, self._schemas = folder, schemas
        self._rows: dict[str, list[Mapping[str, object]]] = defaultdict(list)

    def add(self, table: str, *rows: Mapping[str, object]) -> None:
        self._rows[table] += rows
        if len(self._rows[table]) >= _ROWS_IN_MEMORY:
            self._flush(table)

    def close(self) -> None:
        for table in list(self._rows):
            self._flush(table)

    def _flush(self, table: str) -> None:
        if rows := self._rows.pop(table):
            _write(self.folder, table, pa.Table.from_pylist(rows, self._schemas[table]))


def stage_frame(folder: Path, table: str, rows: pl.DataFrame) -> None:
    """Stage rows that are columns already."""
    if len(rows):
        _write(folder, table, rows.to_arrow())


def _write(folder: Path, table: str, rows: pa.Table) -> None:
    number = sum(1 for _ in folder.glob(f"{table}.*.parquet"))
    with (folder / f"{table}.{number:06}.parquet").open("wb") as file:
        pq.write_table(rows, file)


def load_staged(
    connection: DuckDBPyConnection,
    folder: Path,
    constants: Mapping[str, Mapping[str, int]] | None = None,
    replacing: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Insert a folder's rows within the caller's transaction.

    By table, `constants` sets some columns, and `replacing` names the key by which a row replaces a stored one.
    """
    for path in sorted(folder.glob("*.parquet")):
        table = path.name.partition(".")[0]
        # DuckDB would read a path as a glob, and users' folders may hold [ or *.
        with path.open("rb") as file:
            rows = pq.ParquetFile(file).read()
        for name, value in (constants or {}).get(table, {}).items():
            rows = rows.select([own for own in rows.column_names if own != name])
            rows = rows.append_column(name, pa.repeat(value, len(rows)))
        connection.register("staged", rows)
        if key := (replacing or {}).get(table):
            is_same = " and ".join(f"stored.{name} = staged.{name}" for name in key)
            connection.execute(
                f"delete from {identifier(table)} as stored using staged where {is_same}"
            )
        connection.execute(f"insert into {identifier(table)} by name select * from staged")
        connection.unregister("staged")
