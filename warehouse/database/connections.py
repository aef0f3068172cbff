"""Opening the database file, which admits one writing process or several reading ones."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from agreebase.errors import NO_LOCKS, AgreebaseError, BusyError, NoLocksError

_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "storage_compatibility_version": "v1.2.0",
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "allowed_configs": ["enable_progress_bar"],
}
_HOLDER = re.compile(r"Conflicting lock is held in (.*?\(PID \d+\)|PID \d+)")
_READ_PATIENCE = 3.0


@contextmanager
def connect(path: Path, *, read_only: bool, patience: float, is_sealed: bool = False) -> Iterator[DuckDBPyConnection]:
    """Open the file, trying for `patience` seconds. DuckDB's errors leave as AgreebaseError.

    A sealed connection reaches no other file. A read-only one has locked settings, since some name a file to write.
    """
    deadline = time.monotonic() + patience
    # Past this limit DuckDB spills to disk; its own default is most of the machine's memory.
    config = _CONFIG | {"memory_limit": os.environ.get("AGREEBASE_MEMORY", "2GB")}
    config |= {"enable_external_access": not is_sealed, "lock_configuration": read_only or is_sealed}
    while True:
        try:
            connection = duckdb.connect(path, read_only=read_only, config=config)
            break
        except duckdb.Error as error:
            obstacle = _obstacle(path, str(error))
            if time.monotonic() >= deadline:
                raise obstacle from None
            time.sleep(0.05)
    try:
        with connection:
            # In a notebook that lacks ipywidgets, DuckDB has no bar and refuses the setting.
            with suppress(duckdb.InvalidInputException):
                connection.execute("set enable_progress_bar = false")
            yield connection
    except duckdb.Error as error:
        raise AgreebaseError(str(error)) from error
    except RuntimeError as error:
        if isinstance(error.__cause__, KeyboardInterrupt) or "Query interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise


def _obstacle(path: Path, message: str) -> AgreebaseError:
    """The error for what may pass if we wait. One that will not is raised."""
    if "different configuration" in message:
        return AgreebaseError(f"This program has {path} open already. Close that connection.")
    if "Could not set lock" not in message and "already open in" not in message:
        raise AgreebaseError(f"Cannot open {path}: {message}")
    if any(os.strerror(number) in message for number in NO_LOCKS):
        raise NoLocksError(path)
    holder = match[1] if (match := _HOLDER.search(message)) else "another process"
    return BusyError(f"{path} is held open by {holder}.")


class Reader:
    """Read-only connections, to a private copy of the file while another process keeps it open for writing.

    That is how a notebook's plain `duckdb.connect` holds it, even when idle.
    """

    def __init__(self, path: Path) -> None:
        self._files = [path, path.with_name(f"{path.name}.wal")]
        self._copy: tempfile.TemporaryDirectory[str] | None = None
        self._copied_state: list[tuple[int, int]] = []

    @contextmanager
    def open(self, *, is_sealed: bool) -> Iterator[DuckDBPyConnection]:
        is_open = False
        patience = 0 if self._copied_state == self.state() else _READ_PATIENCE
        try:
            with connect(self._files[0], read_only=True, patience=patience, is_sealed=is_sealed) as connection:
                is_open = True
                yield connection
        except BusyError:
            if is_open or not (copy := self._fresh_copy()):
                raise
            with connect(copy, read_only=True, patience=0, is_sealed=is_sealed) as connection:
                yield connection

    def state(self) -> list[tuple[int, int]]:
        """It changes whenever the database does."""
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
            state = self.state()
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
