"""Results that a warehouse holds and its study file does not declare.

A job adds what is missing, and removes nothing. So after a model is taken out of the file, or its
sample is made smaller, the tables would not be those that the file gives in an empty folder.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from agreebase.job_records import StoredJob, stored_jobs
from agreebase.requests import IngestRequest, Request
from agreebase.warehouse import Warehouse


class Done(NamedTuple):
    """A job of the study, with the runs and the datasets that it made or went on with."""

    request: Request
    runs: Sequence[str] = ()
    datasets: Sequence[str] = ()


def find_strays(
    warehouse: Warehouse, done: Sequence[Done], checksums: Collection[str]
) -> Iterator[str]:
    """Yield the name of each thing that is stored, and that none of these jobs gives.

    Args:
        warehouse: Where the jobs have been done.
        done: All the study's jobs.
        checksums: Those of its inputs, and of the files in those that are folders.
    """
    runs = sorted({run for job in done for run in job.runs})
    datasets = sorted({dataset for job in done for dataset in job.datasets})
    yield from (f"the run {run}" for run in warehouse.names("run") if run not in runs)
    yield from (
        f"the dataset {name}" for name in warehouse.names("dataset") if name not in datasets
    )
    for dataset, path, _, sha256 in warehouse.query("from agreebase_inputs").rows():
        if dataset in datasets and sha256 not in checksums:
            yield f"the file {path} in {dataset}"
    scored = warehouse.query(
        "select run, dataset, case when n_items > 0 then n_scored else n_with_surprisal end "
        "from coverage"
    )
    n_scored = {(run, dataset): n or 0 for run, dataset, n in scored.rows()}
    for job in stored_jobs(warehouse, runs, datasets):
        requests = [one.request for one in done if _is_for(one, job)]
        if not _is_given(job.request, requests, n_scored.get((job.run, job.dataset), 0)):
            yield f"more of `{job.request.command}` for {job.run} on {job.dataset}"


def _is_for(done: Done, job: StoredJob) -> bool:
    """Return whether a step has the command of a stored job, and takes in its run and dataset."""
    asked = done.request.arguments()
    runs = done.runs or asked.get("runs", [job.run])
    is_chosen = job.run in runs and job.dataset in asked.get("datasets", [job.dataset])
    return is_chosen and done.request.command == job.request.command


def _is_given(stored: Request, requests: Sequence[Request], n_scored: int) -> bool:
    """Return whether some requests take in all the items and the options of a stored one."""
    options = stored.arguments()
    asked = [request.arguments() for request in requests]
    if isinstance(stored, IngestRequest):
        limits = [one.get("limit", n_scored) for one in asked]
        has_items = any(one.get("where") in (None, stored.where) for one in asked)
        return has_items and n_scored <= sum(limits)
    return any(_takes_in(one, options) for one in asked)


def _takes_in(asked: dict[str, object], stored: dict[str, object]) -> bool:
    """A job fills in some defaults, so only what both requests give is compared."""
    for name, value in asked.items():
        other = stored.get(name)
        if name == "limit" and isinstance(value, int):
            is_within = isinstance(other, int) and other <= value
        elif isinstance(value, list) and isinstance(other, list):
            is_within = set(other) <= set(value)
        else:
            is_within = other in (None, value)
        if not is_within:
            return False
    return True
