"""The folder beside the database: its layout, and the rule that nothing outside it is touched."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from agreebase.errors import AgreebaseError
from agreebase.paths import path_from
from agreebase.progress import SILENT, Progress
from agreebase.store import locks

FRAMES = "frames"
"""The folder of the data frames that were added."""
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
        self.database = database

    def claim(self) -> None:
        """Refuse a folder that is another database's, as `a.store` may be for both `a` and `a.duckdb`.

        A job clears the shards that its database does not list. The file `owner` names the database, and follows it
        when both are renamed. A store without one is taken to be of the database that ends in .duckdb.
        """
        if not self.root.is_dir():
            return
        root, note = self.root.resolve(), self.inside("owner")
        named = os.fsdecode(note.read_bytes()) if note.is_file() else None
        owner = (root / (named or f"../{root.stem}.duckdb")).resolve()
        if owner != self.database and owner.is_file() and Store(owner).root.resolve() == root:
            raise AgreebaseError(
                f"{self.database.name} would share the folder {root} with {owner.name}. Choose another name; a "
                "copy of a warehouse needs a copy of that folder too, under its own name."
            )
        if self.database.exists() and named != (own := path_from(root, self.database)):
            with suppress(OSError):  # A warehouse that cannot be written to can still be read.
                note.write_bytes(os.fsencode(own))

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

    def lock(
        self, name: str, progress: Progress = SILENT, *, wait: bool = True
    ) -> AbstractContextManager[None]:
        self.folder("locks")
        return locks.hold(self.inside("locks", _key(name)), name, progress, wait=wait)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for one job's temporary files. Those that dead jobs left are cleared first."""
        parent = self.folder("scratch")
        own, alive = parent / uuid.uuid4().hex, ExitStack()
        with self.lock("the scratch folder"):
            for other in parent.iterdir():
                is_ours = (
                    other.is_dir() and not other.is_symlink() and not (other / "alive").is_symlink()
                )
                if is_ours and not locks.is_held(other / "alive"):
                    shutil.rmtree(other, ignore_errors=True)
            own.mkdir()
            alive.enter_context(locks.hold(own / "alive", own.name))
        try:
            yield own
        finally:
            with self.lock("the scratch folder"):
                alive.close()
                shutil.rmtree(own, ignore_errors=True)
