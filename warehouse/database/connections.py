"""Opening the database file, which admits one writing process or several reading ones."""

import os
import re
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from agreebase.errors import NO_LOCKS, AgreebaseError, BusyError, NoLocksError

Config = dict[str, str | bool | int | float | list[str]]

_CONFIG: Config = {
    "storage_compatibility_version": "v1.2.0",
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "allowed_configs": ["enable_progress_bar"],
}
_LOCKED = re.compile("Could not set lock|already open in|used by another process|Sharing violation")
_HOLDER = re.compile(r"(?:lock is held in|already open in)\s+(.*?\(PID \d+\)|PID \d+)")
_READ_PATIENCE = 30.0 if sys.platform == "win32" else 3.0
"""In seconds. After that a read takes a copy, except on Windows, which lets no one copy a file that is held."""
_LINGER_SECONDS = 0.25


class _Lingering:
    """Keeps a file open for a moment after a read, since DuckDB takes far longer to open it than to answer."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_callers = 0
        self._held: tuple[DuckDBPyConnection, threading.Timer] | None = None

    @contextmanager
    def allowed(self) -> Iterator[None]:
        with self._lock:
            self._n_callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_callers -= 1
            self.let_go()

    def hold(self, path: Path, config: Config) -> None:
        """Call it while a read-only connection with this configuration is open."""
        with self._lock:
            if self._n_callers and self._held is None:
                timer = threading.Timer(_LINGER_SECONDS, self.let_go)
                self._held = duckdb.connect(path, read_only=True, config=config), timer
                timer.start()

    def let_go(self) -> None:
        with self._lock:
            if self._held:
                connection, timer = self._held
                timer.cancel()
                connection.close()
                self._held = None


_lingering = _Lingering()


@contextmanager
def quick_reads() -> Iterator[None]:
    """Around a call that reads many times, or as its decorator: reads that follow each other open the file once.

    It is free again within a quarter of a second, and when the call ends.
    """
    with _lingering.allowed():
        yield


@contextmanager
def connect(
    path: Path, *, read_only: bool, patience: float, is_sealed: bool = False
) -> Iterator[DuckDBPyConnection]:
    """Open the file, trying for `patience` seconds. DuckDB's errors leave as AgreebaseError.

    A sealed connection reaches no other file. A read-only one has locked settings, since some name a file to write.
    """
    deadline = time.monotonic() + patience
    # Past this limit DuckDB spills to disk; its own default is most of the machine's memory.
    config = _CONFIG | {"memory_limit": os.environ.get("AGREEBASE_MEMORY", "2GB")}
    config |= {
        "enable_external_access": not is_sealed,
        "lock_configuration": read_only or is_sealed,
    }
    is_plain_read = read_only and not is_sealed
    while True:
        if not is_plain_read:
            _lingering.let_go()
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
            if is_plain_read:
                _lingering.hold(path, config)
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
    if not _LOCKED.search(message):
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
            with connect(
                self._files[0], read_only=True, patience=patience, is_sealed=is_sealed
            ) as connection:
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
            copy = tempfile.TemporaryDirectory(prefix="agreebase-")
            try:
                for file in self._files:
                    with suppress(FileNotFoundError):
                        shutil.copyfile(file, Path(copy.name, file.name))
            except PermissionError:
                copy.cleanup()
                return None
            self._copy, self._copied_state = copy, state
            time.sleep(0.2)
        return None
