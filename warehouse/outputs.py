"""Output files, each of which is written whole or not at all.

A file is written as a *draft* in a hidden folder beside its place, and renamed when it is whole:

    with whole_file(path) as draft:
        draft.write_text(text)

Files that belong together are drafts of one `Outputs`, so that a failure replaces none of them.
"""

import errno
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from agreebase.errors import AgreebaseError, full_disk_words

_DRAFTS = ".agreebase-drafts-"
"""What starts the name of a folder of drafts."""
_ABANDONED_SECONDS = 24 * 3600
_MOST_LINKS = 40


class Outputs:
    """Files that take their places together, when the `with` block ends without an error.

    A symbolic link stays, and the file that it leads to is replaced. A replaced file keeps its
    permissions. A pipe, a device or `/dev/stdout` is sent its content once all of that is ready.
    """

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._drafts: dict[Path, Path] = {}
        """By the path that the user gave."""
        self._draft_folders: dict[Path, Path] = {}
        """By the folder that holds each."""
        self._new_folders: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            if error_type is None:
                self._put_in_place()
        if error_type:
            for folder in reversed(self._new_folders):
                with suppress(OSError):
                    folder.rmdir()

    def make_folder(self, folder: Path) -> None:
        """Make a folder and its parents. Those that were missing go again if the block fails."""
        missing = [path for path in (folder, *folder.parents) if not path.exists()]
        self._new_folders += reversed(missing)
        with _failures_of(folder):
            folder.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def draft(self, path: Path) -> Iterator[Path]:
        """Yield where to write what `path` is to hold: a file, or a folder if `path` is new."""
        with _failures_of(path):
            _require_replaceable(path)
            place = Path(tempfile.gettempdir()) if _is_stream(path) else path.resolve().parent
            draft = self._draft_folder(place) / uuid.uuid4().hex
            yield draft
        self._drafts[path] = draft

    @contextmanager
    def drafts_in(self, folder: Path) -> Iterator[Path]:
        """Yield an empty folder, whose files are to go into `folder` under the same names."""
        with _failures_of(folder):
            drafts = self._draft_folder(folder.resolve()) / uuid.uuid4().hex
            drafts.mkdir()
            yield drafts
        for file in sorted(drafts.iterdir()):
            with self.draft(folder / file.name) as draft:
                shutil.move(file, draft)

    def write(self, path: Path, content: str | bytes) -> None:
        """Draft a file. Text is written as UTF-8, with its line ends as they are."""
        with self.draft(path) as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)

    def _draft_folder(self, place: Path) -> Path:
        if place not in self._draft_folders:
            clear_drafts(place, older_than=_ABANDONED_SECONDS)
            folder = place / f"{_DRAFTS}{uuid.uuid4().hex[:12]}"
            folder.mkdir()
            self._cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            self._draft_folders[place] = folder
        return self._draft_folders[place]

    def _put_in_place(self) -> None:
        """Do all that may fail for want of room, and only then rename."""
        files = {}
        for path, draft in self._drafts.items():
            with _failures_of(path):
                if _is_stream(path):
                    _send(draft, path)
                else:
                    _finish(draft, path)
                    files[path] = draft
        for path, draft in files.items():
            with _failures_of(path):
                draft.replace(path.resolve())


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield where to write one file, which takes the place of `path` if the block succeeds."""
    with Outputs() as outputs, outputs.draft(path) as draft:
        yield draft


def write_whole(path: Path, content: str | bytes) -> None:
    """Write one file. If that fails, the file that was there stays."""
    with Outputs() as outputs:
        outputs.write(path, content)


def clear_drafts(folder: Path, *, older_than: float = 0) -> None:
    """Delete the drafts that killed processes left in a folder, this many seconds ago or more."""
    for drafts in folder.glob(f"{_DRAFTS}*"):
        with suppress(OSError):
            if not older_than or time.time() - drafts.lstat().st_mtime > older_than:
                shutil.rmtree(drafts)


@contextmanager
def _failures_of(path: Path) -> Iterator[None]:
    """Report a failure to write as one of `path`, since the user knows nothing of its draft."""
    try:
        yield
    except BrokenPipeError:
        raise
    except Exception as error:
        cause = error.strerror if isinstance(error, OSError) else None
        cause = cause or full_disk_words(str(error))
        if cause is None:
            raise
        raise AgreebaseError(f"Cannot write {path}: {cause}.", code="cannot-write") from error


def _require_replaceable(path: Path) -> None:
    """Refuse what could not be written in place either, though a rename might replace it."""
    with suppress(FileNotFoundError):
        path.stat()  # This raises for a loop of links.
    if path.is_dir():
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if path.is_file() and _descriptor_of(path) is None and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")


def _descriptor_of(path: Path) -> int | None:
    """Return the open file of this process that a path stands for, as `/dev/stdout` does for 1."""
    descriptors = Path("/dev/fd").resolve()
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and path.parent.resolve() == descriptors:
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _is_stream(path: Path) -> bool:
    return _descriptor_of(path) is not None or (path.exists() and not path.is_file())


def _send(draft: Path, path: Path) -> None:
    with draft.open("rb") as source, _open_stream(path) as stream:
        shutil.copyfileobj(source, stream)


def _open_stream(path: Path) -> BinaryIO:
    descriptor = _descriptor_of(path)
    if descriptor is None:
        return path.open("wb")
    # Opening it by its name would empty a file that the shell is appending to.
    return os.fdopen(descriptor, "wb", closefd=False)


def _finish(draft: Path, path: Path) -> None:
    """Have a draft reach the disk, with the owner and the permissions of the file it replaces."""
    if draft.is_dir():
        return
    with draft.open("rb+") as file:
        os.fsync(file.fileno())  # A network's disk may say only now that it is full.
    if not path.exists():
        return
    earlier = path.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):  # Any member may set the group, and only root the owner.
            os.chown(draft, -1, earlier.st_gid)
            os.chown(draft, earlier.st_uid, -1)
    with suppress(OSError):  # Some file systems have no permissions.
        shutil.copymode(path, draft)
