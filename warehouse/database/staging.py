"""Rows on their way into tables. They wait in Parquet files, so that the transaction is short."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import identifier

_ROWS_IN_MEMORY = 100_000


def table_schemas(connection: DuckDBPyConnection) -> dict[str, pa.Schema]:
    """The columns of each table, without those that fill themselves."""
    columns = connection.execute(
        "select table_name, list(column_name order by column_index) from duckdb_columns() "
        "where column_default is null and table_name in (select table_name from duckdb_tables()) group by all"
    ).fetchall()
    return {
        table: connection.sql(f"select {', '.join(map(identifier, names))} from {identifier(table)} limit 0")
        .to_arrow_table()
        .schema
        for table, names in columns
    }


class Staging:
    """Writes rows to `FOLDER/TABLE.N.parquet`. A column that a row lacks is null."""

    def __init__(self, folder: Path, schemas: Mapping[str, pa.Schema]) -> None:
        self.folder, self._schemas = folder, schemas
        self._rows: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
        self._n_files = 0

    def add(self, table: str, *rows: Mapping[str, Any]) -> None:
        self._rows[table] += rows
        if len(self._rows[table]) >= _ROWS_IN_MEMORY:
            self._flush(table)

    def add_columns(self, table: str, columns: Mapping[str, Any]) -> None:
        self._write(table, pa.table(dict(columns)))

    def add_frame(self, table: str, rows: pl.DataFrame) -> None:
        if len(rows):
            self._write(table, rows.to_arrow())

    def close(self) -> None:
        for table in list(self._rows):
            self._flush(table)

    def _flush(self, table: str) -> None:
        if rows := self._rows.pop(table):
            self._write(table, pa.Table.from_pylist(rows, self._schemas[table]))

    def _write(self, table: str, rows: pa.Table) -> None:
        self._n_files += 1
        with (self.folder / f"{table}.{self._n_files:06}.parquet").open("wb") as file:
            pq.write_table(rows, file)


def load_staged(
    connection: DuckDBPyConnection, folder: Path, constants: Mapping[str, Mapping[str, int]] | None = None
) -> None:
    """Insert a folder's rows within the caller's transaction. `constants` adds columns, by table."""
    for path in sorted(folder.glob("*.parquet")):
        table = path.name.partition(".")[0]
        added = "".join(f", {int(value)} as {name}" for name, value in (constants or {}).get(table, {}).items())
        # DuckDB would read a path as a glob, and users' folders may hold [ or *.
        with path.open("rb") as file:
            connection.register("staged", pq.read_table(file))
        connection.execute(f"insert into {identifier(table)} by name select *{added} from staged")
        connection.unregister("staged")
