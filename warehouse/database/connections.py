"""Opening the database file, which admits one writing process or several reading ones."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import identifier
from agreebase.errors import AgreebaseError, BusyError

Parameters = Sequence[Any] | Mapping[str, Any] | None

_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "storage_compatibility_version": "v1.2.0",
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
}
_HOLDER = re.compile(r"Conflicting lock is held in (.*?\(PID \d+\)|PID \d+)")
_READ_PATIENCE = 3.0


@contextmanager
def connect(path: Path, *, read_only: bool, patience: float) -> Iterator[DuckDBPyConnection]:
    """Open the file, trying for `patience` seconds. DuckDB's errors leave as AgreebaseError."""
    deadline = time.monotonic() + patience
    # Past this limit DuckDB spills to disk; its own default is most of the machine's memory.
    config = _CONFIG | {"memory_limit": os.environ.get("AGREEBASE_MEMORY", "2GB")}
    while True:
        try:
            connection = duckdb.connect(path, read_only=read_only, config=config)
            break
        except duckdb.Error as error:
            if "different configuration" in str(error):
                raise AgreebaseError(f"This program has {path} open already. Close that connection.") from None
            if "Could not set lock" not in str(error) and "already open in" not in str(error):
                raise AgreebaseError(f"Cannot open {path}: {error}") from error
            if time.monotonic() >= deadline:
                holder = match[1] if (match := _HOLDER.search(str(error))) else "another process"
                raise BusyError(f"{path} is held open by {holder}.") from None
            time.sleep(0.05)
    try:
        with connection:
            connection.execute("set enable_progress_bar = false")
            yield connection
    except duckdb.Error as error:
        raise AgreebaseError(str(error)) from error
    except RuntimeError as error:
        if isinstance(error.__cause__, KeyboardInterrupt) or "Query interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise


def fetch(connection: DuckDBPyConnection, sql: str, parameters: Parameters = None) -> pl.DataFrame:
    """A query's result. As in DuckDB's own tables, a second column named x becomes x_1."""
    result = connection.sql(sql, params=parameters)
    if any(is_interval := ["INTERVAL" in str(kind) for kind in result.types]):  # polars has no type for months.
        casts = (
            f"#{at}{'::varchar' * flag} as {identifier(name)}"
            for at, (name, flag) in enumerate(zip(result.columns, is_interval, strict=True), 1)
        )
        result = result.project(", ".join(casts))
    frame: pl.DataFrame = result.pl()
    # DuckDB sums integers into 128 bits, which reach polars as decimals.
    with suppress(pl.exceptions.InvalidOperationError):
        return frame.with_columns(pl.selectors.by_dtype(pl.Decimal(38, 0)).cast(pl.Int64))
    return frame


class Reader:
    """Read-only connections, to a private copy of the file while another process keeps it open for writing.

    That is how a notebook's plain `duckdb.connect` holds it, even when idle.
    """

    def __init__(self, path: Path) -> None:
        self._files = [path, path.with_name(f"{path.name}.wal")]
        self._copy: tempfile.TemporaryDirectory[str] | None = None
        self._copied_state: list[tuple[int, int]] = []

    @contextmanager
    def open(self) -> Iterator[DuckDBPyConnection]:
        is_open = False
        patience = 0 if self._copied_state == self._state() else _READ_PATIENCE
        try:
            with connect(self._files[0], read_only=True, patience=patience) as connection:
                is_open = True
                yield connection
        except BusyError:
            if is_open or not (copy := self._fresh_copy()):
                raise
            with connect(copy, read_only=True, patience=0) as connection:
                yield connection

    def _state(self) -> list[tuple[int, int]]:
        state = []
        for file in self._files:
            try:
                state.append((file.stat().st_mtime_ns, file.stat().st_size))
            except FileNotFoundError:
                state.append((0, 0))
        return state

    def _fresh_copy(self) -> Path | None:
        """A copy during which the file did not change, if one can be had."""
        for _ in range(10):
            state = self._state()
            if self._copy and state == self._copied_state:
                return Path(self._copy.name, self._files[0].name)
            self._copy, self._copied_state = tempfile.TemporaryDirectory(prefix="agreebase-"), state
            for file in self._files:
                try:
                    shutil.copyfile(file, Path(self._copy.name, file.name))
                except FileNotFoundError:
                    continue
            time.sleep(0.2)
        return None
