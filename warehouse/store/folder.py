"""The store's layout, its locks, and the rule that nothing outside it is touched.

NAME.store/
    owner               the database that this folder belongs to
    runs/KEY/SHARD/     a shard's arrays, and its rows until they are committed
    frames/             copies of the data frames that were added
    inputs/CHECKSUM/    copies of the small files that were added, as they were then
    cache/              the parses of an `add` that has not finished
    scratch/            the temporary files of running jobs
    locks/              locks between processes, which the system frees when their holder dies
"""

import errno
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from agreebase.diagnostics import Diagnostic
from agreebase.errors import NO_LOCKS, AgreebaseError, BusyError, NoLocksError, ReadOnlyError
from agreebase.paths import path_from
from agreebase.progress import SILENT, Progress

FRAMES = "frames"
"""The folder of the data frames that were added."""
INPUTS = "inputs"
"""The folder of the copies of small files that were added, each under its checksum."""
MANIFEST = "shard.json"
"""A shard has this file until it is committed."""
DATASETS_LOCK = "the datasets"
"""The name of the lock that a job holds while it adds or removes sentences."""
_SCRATCH_LOCK = "the scratch folder"
_RUN_LOCK = "the run "
_NOT_WRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS)


def run_lock(run: str) -> str:
    """Return the name of the lock that a job holds while it works on this run."""
    return _RUN_LOCK + run


def run_key(run: str) -> str:
    """Return the name of a run's folder."""
    return _key(run)


def checksum(path: Path) -> str:
    """Return a file's SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Store:
    """The folder `NAME.store` of the database `NAME.duckdb`. It is made when it is first needed.

    Args:
        database: The database's whole path.
    """

    def __init__(self, database: Path) -> None:
        self.root = database.with_name(f"{database.name.removesuffix('.duckdb')}.store")
        self.database = database

    def claim(self) -> None:
        """Record whose folder this is, and refuse it if it is another database's.

        Both `a` and `a.duckdb` would have `a.store`, and a job clears the shards that its own
        database does not list. The file `owner` follows a database that is renamed with its store.
        A store without that file is taken to be of the database whose name ends in .duckdb.
        """
        if not self.root.is_dir():
            return
        root = self.root.resolve()
        record = self.inside("owner")
        recorded = os.fsdecode(record.read_bytes()) if record.is_file() else None
        owner = (root / (recorded or f"../{root.stem}.duckdb")).resolve()
        if owner != self.database and owner.is_file() and Store(owner).root.resolve() == root:
            raise AgreebaseError(
                f"{self.database.name} would share the folder {root} with {owner.name}. Choose "
                "another name; a copy of a warehouse needs a copy of that folder too, under its "
                "own name.",
                code="shared-store",
            )
        way_to_database = path_from(root, self.database)
        if self.database.exists() and recorded != way_to_database:
            with suppress(OSError):  # A warehouse that cannot be written to can still be read.
                record.write_bytes(os.fsencode(way_to_database))

    def require_no_activations(self) -> None:
        """Refuse a new database a store with committed activations, which its jobs would clear."""
        for array in self.root.glob("runs/*/*/*.npy"):
            if not array.with_name(MANIFEST).exists():
                raise AgreebaseError(
                    f"There is no {self.database.name}, but {self.root} holds a database's "
                    "activations. If you renamed the database, rename that folder likewise; if you "
                    "deleted it, delete the folder too.",
                    code="orphaned-store",
                )

    def inside(self, *parts: str) -> Path:
        """Return a path in the store. One that leads out of it, by `..` or a link, is refused."""
        path = self.root.joinpath(*parts)
        if self.root.resolve() not in path.resolve().parents:
            raise self._outside(path)
        return path

    def _outside(self, path: Path | str) -> AgreebaseError:
        return AgreebaseError(
            f"{path} leads outside {self.root}; it was left alone.", code="outside-store"
        )

    def folder(self, *parts: str) -> Path:
        """Return a folder in the store, which is made if it is missing."""
        path = self.inside(*parts)
        with _refusing_read_only():
            path.mkdir(parents=True, exist_ok=True)
        return path

    def run_folder(self, run: str) -> Path:
        """Return the folder of a run's shards, which may not exist yet."""
        return self.inside("runs", run_key(run))

    def reference(self, path: Path) -> str:
        """Return how the database names a file of the store: from the database's own folder."""
        return path.relative_to(self.root.parent).as_posix()

    def locate(self, reference: str) -> Path:
        """Return the file that a `reference` names, even if the store has been renamed since."""
        path = PurePosixPath(reference)
        if path.is_absolute() or not path.parts or not path.parts[0].endswith(".store"):
            raise self._outside(reference)
        return self.inside(*path.parts[1:])

    def lock(
        self, name: str, progress: Progress = SILENT, *, wait: bool = True
    ) -> AbstractContextManager[None]:
        """Return a lock between processes, to hold in a `with` block.

        Args:
            name: What it guards, in words that can follow "working on".
            progress: Hears that another job holds it, if one does.
            wait: Whether to wait for that job, or to raise BusyError.
        """
        key = _key(name)
        if name.startswith(_RUN_LOCK):
            key = f"run-{run_key(name.removeprefix(_RUN_LOCK))}"
        return _hold(self._lock_file(key), name, progress, wait=wait)

    def lock_of_run_folder(self, folder: Path) -> AbstractContextManager[None]:
        """Return a folder's run's lock, which does not wait. A removed run has no name left."""
        return _hold(self._lock_file(f"run-{folder.name}"), folder.name, wait=False)

    def _lock_file(self, key: str) -> Path:
        self.folder("locks")
        return self.inside("locks", key)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a folder for one job's temporary files. Those that dead jobs left are cleared."""
        parent = self.folder("scratch")
        folder = parent / uuid.uuid4().hex
        alive = ExitStack()
        with self.lock(_SCRATCH_LOCK):
            for other in parent.iterdir():
                if _is_abandoned(other):
                    shutil.rmtree(other, ignore_errors=True)
            self.folder("scratch", folder.name)
            alive.enter_context(_hold(folder / "alive", folder.name))
        try:
            yield folder
        finally:
            with self.lock(_SCRATCH_LOCK):
                alive.close()
                shutil.rmtree(folder, ignore_errors=True)


def _key(name: str) -> str:
    """Return a file name for a name that a user chose, which must never become a path itself."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _is_abandoned(scratch: Path) -> bool:
    """Return whether this is a scratch folder whose job has died. A link is none of ours."""
    alive = scratch / "alive"
    if not scratch.is_dir() or scratch.is_symlink() or alive.is_symlink():
        return False
    try:
        with _hold(alive, alive.name, wait=False):
            return True
    except BusyError:
        return False


@contextmanager
def _refusing_read_only() -> Iterator[None]:
    """Blame a refusal to write on the user's folder, and not on a file that they never named."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NOT_WRITABLE or not error.filename:
            raise
        path = Path(error.filename)
        existing = next(folder for folder in (path, *path.parents) if folder.exists())
        raise ReadOnlyError(existing) from error


@contextmanager
def _hold(
    file: Path, name: str, progress: Progress = SILENT, *, wait: bool = True
) -> Iterator[None]:
    # A soft lock would outlive a job that was killed on another node.
    lock = FileLock(file, fallback_to_soft=False)
    try:
        with _refusing_read_only():
            lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise BusyError(
                f"Another job is working on {name}. Try again when it has finished."
            ) from None
        waiting = f"Waiting for another job that is working on {name}."
        progress.note(Diagnostic(waiting, code="waiting-for-job"))
        lock.acquire()
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        raise NoLocksError(file.parent) from error
    try:
        yield
    finally:
        lock.release()
