"""The folder beside the database: its layout, its locks, and the rule that nothing outside it is touched."""

import hashlib
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from agreebase.errors import AgreebaseError, BusyError
from agreebase.progress import SILENT, Progress

MANIFEST = "shard.json"
"""A shard has this file until it is committed."""


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _key(name: str) -> str:
    """A user's name for something never becomes a path; its hash does."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


class Store:
    """`runs/KEY/SHARD/` holds shards, `scratch/` the files of running jobs, `cache/` parses, `locks/` locks."""

    def __init__(self, database: Path) -> None:
        self.root = database.with_name(f"{database.name.removesuffix('.duckdb')}.store")

    def inside(self, *parts: str) -> Path:
        """A path in the store. One that leads out of it, by `..` or by a link, is refused."""
        path = self.root.joinpath(*parts)
        if self.root.resolve() not in path.resolve().parents:
            raise AgreebaseError(f"{path} leads outside {self.root}; it was left alone.")
        return path

    def folder(self, *parts: str) -> Path:
        """A folder in the store, made if it is missing."""
        path = self.inside(*parts)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def run_folder(self, run: str) -> Path:
        return self.inside("runs", _key(run))

    def reference(self, path: Path) -> str:
        """How the database names a file of the store: relative to its own folder."""
        return path.relative_to(self.root.parent).as_posix()

    def locate(self, reference: str) -> Path:
        """The file that a stored path names. Its first part is the store, under the name it had then."""
        path = PurePosixPath(reference)
        if path.is_absolute() or not path.parts or not path.parts[0].endswith(".store"):
            raise AgreebaseError(f"{reference} leads outside {self.root}; it was left alone.")
        return self.inside(*path.parts[1:])

    @contextmanager
    def lock(self, name: str, progress: Progress = SILENT, *, wait: bool = True) -> Iterator[None]:
        """Hold a named lock, which the system frees if this process dies."""
        self.folder("locks")
        lock = FileLock(self.inside("locks", _key(name)))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if not wait:
                raise BusyError(f"Another job is working on {name}. Try again when it has finished.") from None
            progress.note(f"Waiting for another job that is working on {name}.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for one job's temporary files. Those that dead jobs left are cleared first."""
        parent = self.folder("scratch")
        own = parent / uuid.uuid4().hex
        alive = FileLock(own / "alive")
        with self.lock("the scratch folder"):
            for other in parent.iterdir():
                if other.is_dir() and not other.is_symlink() and not (other / "alive").is_symlink():
                    try:
                        FileLock(other / "alive").acquire(blocking=False).lock.release()
                    except Timeout:
                        continue
                    shutil.rmtree(other, ignore_errors=True)
            own.mkdir()
            alive.acquire()
        try:
            yield own
        finally:
            with self.lock("the scratch folder"):
                alive.release()
                shutil.rmtree(own, ignore_errors=True)
