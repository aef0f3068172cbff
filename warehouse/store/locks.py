"""Locks between processes, which the system frees when their holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from agreebase.errors import NO_LOCKS, BusyError, NoLocksError
from agreebase.progress import SILENT, Progress

DATASETS_LOCK = "the datasets"


def run_lock(run: str) -> str:
    return f"the run {run}"


@contextmanager
def hold(
    file: Path, name: str, progress: Progress = SILENT, *, wait: bool = True
) -> Iterator[None]:
    lock = FileLock(
        file, fallback_to_soft=False
    )  # A soft lock would outlive a job killed on another node.
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise BusyError(
                f"Another job is working on {name}. Try again when it has finished."
            ) from None
        progress.note(f"Waiting for another job that is working on {name}.")
        lock.acquire()
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        raise NoLocksError(file.parent) from error
    try:
        yield
    finally:
        lock.release()


def is_held(file: Path) -> bool:
    try:
        with hold(file, file.name, wait=False):
            return False
    except BusyError:
        return True
