"""What the machine offers a job: its memory, its processes and its GPU driver.

The program's entry imports this module, so each function imports the libraries that it needs.
"""

import ctypes
import os
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
"""The numbers of two of `mallopt`'s settings, from glibc's malloc.h."""

_HARMLESS_JOBLIB_WARNINGS = (
    # Where psutil is installed, joblib replaces a worker that has grown by 300 MB, as a parser
    # does. No work is lost.
    "A worker stopped while some jobs were given",
    # After an error or Ctrl-C, results are dropped on purpose.
    ".*adjusting the input task iterator",
)


class _ControlGroupLayout(NamedTuple):
    """Where one version of Linux's control groups says how much memory a group may take."""

    folder: str
    limit_file: str
    used_key: str
    """The line of `memory.stat` that counts what is in use, caches apart."""


_CONTROL_GROUP_LAYOUTS = {
    "": _ControlGroupLayout("sys/fs/cgroup", "memory.max", "anon"),
    "memory": _ControlGroupLayout("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
}
"""Versions 2 and 1, by the controller that /proc/self/cgroup names."""


def tune_allocator() -> None:
    """Have glibc keep freed memory for reuse. With another C library, do nothing.

    By default it hands each large temporary back to the system, and the page faults to get it
    again cost a tenth of the time of scoring on a CPU. This cannot be undone, so call it only in a
    process that is ours: the command, a Ray worker or a benchmark.
    """
    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)
    if hasattr(libc, "gnu_get_libc_version"):
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)


def has_cuda_driver() -> bool:
    """Return whether NVIDIA's driver loads. There may still be no GPU that works.

    Asking this way needs no torch, which is slow to import.
    """
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def available_memory(root: Path = Path("/")) -> int:
    """Return the bytes that this process may still take.

    A container or a cluster's job may have much less than the machine has free.

    Args:
        root: The folder that holds `proc` and `sys`.
    """
    import psutil

    free = int(psutil.virtual_memory().available)
    return max(0, min([free, *_left_in_control_groups(root)]))


def _left_in_control_groups(root: Path) -> Iterator[int]:
    """Yield the bytes left in each group of this process, and in the groups around those."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controller, path = line.split(":", 2)
        layout = _CONTROL_GROUP_LAYOUTS.get(controller)
        if layout is None:
            continue
        innermost = PurePosixPath(path.lstrip("/"))
        for group in (innermost, *innermost.parents):
            folder = root / layout.folder / group
            # A group with no limit has no file, or the word "max".
            with suppress(OSError, ValueError, KeyError):
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                limit = int((folder / layout.limit_file).read_text())
                yield limit - int(counts[layout.used_key])


def in_processes(
    function: Callable[..., Result], calls: Iterable[tuple[Any, ...]], most: int | None = None
) -> Iterator[Result]:
    """Call a function many times in worker processes, which start at once.

    Args:
        function: What to call. It must be one that can be pickled.
        calls: The arguments of each call.
        most: The most processes to use; by default, one for each core. With 1, all stays in this
            process, and a call is made when its result is asked for.

    Returns:
        The results, in the order of the calls.
    """
    results = _start_and_yield_results(function, calls, most)
    next(results)
    return results


def _start_and_yield_results(
    function: Callable[..., Any], calls: Iterable[tuple[Any, ...]], most: int | None
) -> Generator[Any, None, None]:
    """Yield None once the workers have started, and then each result."""
    import joblib

    n_cores = joblib.cpu_count()
    n_jobs = min(n_cores, most or n_cores)
    with joblib.parallel_config(
        "loky", inner_max_num_threads=1, initializer=_die_with, initargs=(os.getpid(),)
    ):
        workers = joblib.Parallel(n_jobs, return_as="generator", batch_size=1, max_nbytes=None)
    tasks = (joblib.delayed(function)(*call) for call in calls)
    with _ignoring_warnings(_HARMLESS_JOBLIB_WARNINGS), closing(workers(tasks)) as results:
        yield None
        yield from results


@contextmanager
def _ignoring_warnings(patterns: Iterable[str]) -> Iterator[None]:
    """Add filters for a while, and then take out just those.

    The caller's code runs between two results, and `catch_warnings` would undo its filters too.
    """
    filters: Any = warnings.filters
    added = [("ignore", re.compile(pattern), UserWarning, None, 0) for pattern in patterns]
    filters[:0] = added
    try:
        yield
    finally:
        for entry in added:
            with suppress(ValueError):  # The caller may have reset the filters.
                filters.remove(entry)


def _die_with(job_id: int) -> None:
    """End this worker when its job ends, since a job that is killed cannot stop its workers."""
    import psutil

    def watch() -> None:
        # The job is watched, and not the parent. On Windows a process's parent never changes, and
        # in a virtual environment it is only a launcher.
        with suppress(psutil.NoSuchProcess):
            job = psutil.Process(job_id)
            while job.is_running() and job.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the job's to handle.
    threading.Thread(target=watch, daemon=True).start()
