"""How much of the machine's memory this process may still take."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import joblib
import psutil

_CONTROL_GROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "anon"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
}
"""For Linux's versions 2 and 1: the folder, the file with the limit, and the name of what is in use, caches apart."""


def available_memory(root: Path = Path("/")) -> int:
    """In bytes. A container or a cluster's job may have much less than the machine has free."""
    return max(0, min([int(psutil.virtual_memory().available), *_left_in_control_groups(root)]))


def _left_in_control_groups(root: Path) -> Iterator[int]:
    """A group's limit also binds the groups inside it."""
    lines = []
    with suppress(OSError):
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controller, path in (line.split(":", 2) for line in lines):
        if controller not in _CONTROL_GROUPS:
            continue
        top, limit, used = _CONTROL_GROUPS[controller]
        own = PurePosixPath(path.lstrip("/"))
        for folder in (root / top / group for group in (own, *own.parents)):
            with suppress(
                OSError, ValueError, KeyError
            ):  # A group with no limit has no file, or the word "max".
                counts = dict(
                    line.split() for line in (folder / "memory.stat").read_text().splitlines()
                )
                yield int((folder / limit).read_text()) - int(counts[used])


Result = TypeVar("Result")


def in_processes(
    function: Callable[..., Result], calls: Iterable[tuple[Any, ...]], most: int | None = None
) -> Iterator[Result]:
    """`function(*call)` for each call, in order. The workers start at once.

    With `most` 1, all stays in this process, and a call is made when its result is asked for.
    """
    # Where psutil is installed, joblib replaces a worker that has grown by 300 MB, as a parser does. No work is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
    # After an error or Ctrl-C, results are dropped on purpose.
    warnings.filterwarnings("ignore", ".*adjusting the input task iterator")
    n_jobs = min(joblib.cpu_count(), most or joblib.cpu_count())
    with joblib.parallel_config(
        "loky", inner_max_num_threads=1, initializer=_die_with, initargs=(os.getpid(),)
    ):
        workers = joblib.Parallel(n_jobs, return_as="generator", batch_size=1, max_nbytes=None)
    results: Iterator[Result] = workers(joblib.delayed(function)(*call) for call in calls)
    return results


def _die_with(job_id: int) -> None:
    """A job that is killed cannot stop its workers, so they watch for that. Ctrl-C is the job's to handle."""

    def watch() -> None:
        # On Windows, a process's own parent never changes, and in a virtual environment it is only a launcher.
        with suppress(psutil.NoSuchProcess):
            job = psutil.Process(job_id)
            while job.is_running() and job.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
