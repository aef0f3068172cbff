"""Work on every core, in processes of one thread each."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import joblib
import psutil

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
    with joblib.parallel_config("loky", inner_max_num_threads=1, initializer=_die_with, initargs=(os.getpid(),)):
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
