"""Opening the database file, which admits one writing process or several reading ones."""

import os
import re
import shutil
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

import duckdb
from duckdb import DuckDBPyConnection

from agreebase.errors import NO_LOCKS, AgreebaseError, BusyError, NoLocksError

FileState: TypeAlias = tuple[int, ...]
"""The sizes and the times of a database's files. It changes whenever the database does."""
_Config: TypeAlias = dict[str, str | bool | int | float | list[str]]

_LOCKED = re.compile("Could not set lock|already open in|used by another process|Sharing violation")
_HOLDER = re.compile(r"(?:lock is held in|already open in)\s+(.*?\(PID \d+\)|PID \d+)")
_READ_PATIENCE = 30.0 if sys.platform == "win32" else 3.0
"""The seconds that a read waits for a held file before it takes a copy, which Windows forbids."""
_LINGER_SECONDS = 0.25
_COPY_ATTEMPTS = 10


class _Lingering:
    """Keeps a file open for a moment after a read, since opening it takes longer than most queries.

    DuckDB shares one open database among all the connections that have the same configuration.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_callers = 0
        self._held: tuple[DuckDBPyConnection, threading.Timer] | None = None
        self.config: _Config | None = None
        """That of the file which was last kept open."""

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Let `hold` take effect within this block, and let go at its end."""
        with self._lock:
            self._n_callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_callers -= 1
            self.let_go()

    def hold(self, path: Path, config: _Config) -> None:
        """Keep a file open, which a read-only connection with this configuration has open now."""
        with self._lock:
            if self._n_callers and self._held is None:
                connection = duckdb.connect(path, read_only=True, config=config)
                timer = threading.Timer(_LINGER_SECONDS, self.let_go)
                self._held = (connection, timer)
                self.config = config
                timer.start()

    def let_go(self) -> None:
        """Close the file that is being kept open, if there is one."""
        with self._lock:
            if self._held:
                connection, timer = self._held
                timer.cancel()
                connection.close()
                self._held = None


_lingering = _Lingering()


@contextmanager
def quick_reads() -> Iterator[None]:
    """Let reads that follow each other open the file only once. This is a decorator too.

    The file is free again within a quarter of a second, and when the block ends.
    """
    with _lingering.allowed():
        yield


@contextmanager
def connect(
    path: Path, *, read_only: bool, patience: float, is_sealed: bool = False
) -> Iterator[DuckDBPyConnection]:
    """Open a database for the length of a block, in which DuckDB's errors become AgreebaseError.

    Args:
        path: The file.
        read_only: Whether to share it with other readers.
        patience: For how many seconds to try while another process holds it, before BusyError.
        is_sealed: Whether to keep the connection from all other files.
    """
    config = _config(read_only=read_only, is_sealed=is_sealed)
    deadline = time.monotonic() + patience
    while True:
        if not read_only or config != _lingering.config:
            _lingering.let_go()  # DuckDB refuses a second configuration of an open file.
        try:
            connection = duckdb.connect(path, read_only=read_only, config=config)
            break
        except duckdb.Error as error:
            obstacle = _obstacle(path, str(error))
            if time.monotonic() >= deadline:
                raise obstacle from None
            time.sleep(0.05)
    with _translated_errors(), connection:
        # In a notebook that lacks ipywidgets, DuckDB has no bar and refuses the setting.
        with suppress(duckdb.InvalidInputException):
            connection.execute("set enable_progress_bar = false")
        if read_only:
            _lingering.hold(path, config)
        yield connection


def _config(*, read_only: bool, is_sealed: bool) -> _Config:
    return {
        "storage_compatibility_version": "v1.2.0",
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        # Past this limit DuckDB spills to disk. Its own default is most of the machine's memory.
        "memory_limit": os.environ.get("AGREEBASE_MEMORY", "2GB"),
        "enable_external_access": not is_sealed,
        "allowed_configs": ["enable_progress_bar"],
        # Some settings name a file to write.
        "lock_configuration": read_only or is_sealed,
    }


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise AgreebaseError(str(error), code="sql-error") from error
    except RuntimeError as error:
        if isinstance(error.__cause__, KeyboardInterrupt) or "Query interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise


def _obstacle(path: Path, message: str) -> AgreebaseError:
    """Return the error for a failure to open that may pass if we wait. Raise any other."""
    if "different configuration" in message:
        return AgreebaseError(
            f"This program has {path} open already. Close that connection.", code="already-open"
        )
    if not _LOCKED.search(message):
        raise AgreebaseError(f"Cannot open {path}: {message}", code="cannot-open")
    if any(os.strerror(number) in message for number in NO_LOCKS):
        raise NoLocksError(path)
    holder = _HOLDER.search(message)
    return BusyError(f"{path} is held open by {holder[1] if holder else 'another process'}.")


def log_path(database: Path) -> Path:
    """Return where DuckDB keeps the changes that it has not yet written into a database's file."""
    return database.with_name(f"{database.name}.wal")


class _TemporaryFolder:
    """A folder that is deleted with this object, or else when the program ends."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="agreebase-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


class Reader:
    """Opens read-only connections to one database.

    While another process holds the file for writing, they are to a private copy. That is how a
    notebook's plain `duckdb.connect` holds it, even when idle. With `is_sealed`, none of
    them reaches another file.
    """

    def __init__(self, path: Path, *, is_sealed: bool = False) -> None:
        self.path = path
        self.is_sealed = is_sealed
        self._copy: _TemporaryFolder | None = None
        self._copied_state: FileState | None = None
        self._own_folder: _TemporaryFolder | None = None

    @property
    def _files(self) -> list[Path]:
        return [self.path, log_path(self.path)]

    def move_to_copy(self) -> None:
        """From now on open a private copy, which may be written to and goes with this reader."""
        copy = self._fresh_copy()
        if copy is None:
            raise BusyError(f"{self.path} cannot be copied while another process writes to it.")
        self.path = copy
        self._own_folder = self._copy
        self._copy = None
        self._copied_state = None

    @contextmanager
    def open(self, *, is_sealed: bool) -> Iterator[DuckDBPyConnection]:
        """Open a connection for the length of a block. A sealed one reaches no other file."""
        is_sealed = is_sealed or self.is_sealed
        has_fresh_copy = self._copied_state == self.state()
        patience = 0 if has_fresh_copy else _READ_PATIENCE
        has_opened = False
        try:
            with connect(
                self.path, read_only=True, patience=patience, is_sealed=is_sealed
            ) as connection:
                has_opened = True
                yield connection
        except BusyError:
            if has_opened:
                raise  # It is the caller's own error.
            copy = self._fresh_copy()
            if copy is None:
                raise
            with connect(copy, read_only=True, patience=0, is_sealed=is_sealed) as connection:
                yield connection

    def state(self) -> FileState:
        """Return a value that changes whenever the database does, or another takes its place."""
        state: list[int] = []
        for file in self._files:
            with suppress(FileNotFoundError):
                status = file.stat()
                state += [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        return tuple(state)

    def _fresh_copy(self) -> Path | None:
        """Return a copy during which the database did not change, if one can be had."""
        for _ in range(_COPY_ATTEMPTS):
            state = self.state()
            if self._copy and state == self._copied_state:
                return self._copy.path / self.path.name
            copy = _TemporaryFolder()
            try:
                for file in self._files:
                    with suppress(FileNotFoundError):
                        shutil.copyfile(file, copy.path / file.name)
            except PermissionError:
                return None
            self._copy = copy
            self._copied_state = state
            time.sleep(0.2)
        return None
