"""The requests that made a warehouse's results. Each job records its own with what it stores."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from duckdb import DuckDBPyConnection

from agreebase.database.schema import take_ids
from agreebase.datasets import stored_designs
from agreebase.derivations import all_derivations, lineage
from agreebase.progress import Progress
from agreebase.requests import AddRequest, Request

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse


class JobRecord(NamedTuple):
    """What a job does to one run and one dataset."""

    run: str
    dataset: str
    request: Request
    """It names that run and that dataset, but no model and no hardware."""


class StoredJob(NamedTuple):
    """A row of `agreebase_jobs`, or a recorded `add` or `derive`, which has no run."""

    job_id: int
    run: str | None
    dataset: str
    request: Request
    is_finished: bool = True


def record_job(connection: DuckDBPyConnection, job: JobRecord) -> None:
    """Record a job, within the transaction that stores some of its results.

    A job that resumes an unfinished one takes its place.
    """
    for job_id in _unfinished_ids(connection, [job]):
        connection.execute("delete from agreebase_jobs where job_id = ?", [job_id])
    connection.execute(
        "insert into agreebase_jobs (job_id, run, dataset, request, is_finished) "
        "values (?, ?, ?, ?, false)",
        [take_ids(connection, "job_id", 1), job.run, job.dataset, job.request.to_json()],
    )


def finish_jobs(warehouse: "Warehouse", jobs: Iterable[JobRecord], progress: Progress) -> None:
    """Note that these jobs have stored all their results. One that stored none has no record."""
    with warehouse.read() as connection:
        job_ids = _unfinished_ids(connection, list(jobs))
    if job_ids:
        with warehouse.write(progress) as connection:
            connection.execute(
                "update agreebase_jobs set is_finished = true where list_contains(?, job_id)",
                [job_ids],
            )


def _unfinished_ids(connection: DuckDBPyConnection, jobs: Sequence[JobRecord]) -> list[int]:
    rows = connection.execute(
        "select job_id, run, dataset, request from agreebase_jobs where not is_finished"
    )
    return [
        job_id
        for job_id, run, dataset, request in rows.fetchall()
        if JobRecord(run, dataset, Request.from_json(request)) in jobs
    ]


def stored_jobs(
    warehouse: "Warehouse", runs: Sequence[str], datasets: Sequence[str]
) -> list[StoredJob]:
    """Return the jobs that stored results of these runs on these datasets, the earliest first."""
    rows = warehouse.query(
        "select job_id, run, dataset, request, is_finished from agreebase_jobs "
        "where list_contains(?::varchar[], run) and list_contains(?::varchar[], dataset) "
        "order by job_id",
        [list(runs), list(datasets)],
    )
    return [
        StoredJob(job_id, run, dataset, Request.from_json(request), is_finished)
        for job_id, run, dataset, request, is_finished in rows.rows()
    ]


def stored_additions(warehouse: "Warehouse", datasets: Sequence[str]) -> list[StoredJob]:
    """Return what adds these datasets again from the working folder, the earliest first.

    The last addition to a dataset also declares the design that the dataset has now.
    """
    rows = warehouse.query(
        "select min(job_id) as job_id, min(dataset), request, location "
        "from extractions inner join files using (file_id) "
        "where list_contains(?::varchar[], dataset) "
        "group by request, location order by job_id, min(file_id)",
        [list(datasets)],
    ).rows()
    designs = stored_designs(warehouse)
    last_of_dataset = {dataset: text for _, dataset, text, _ in rows}
    additions: dict[str, StoredJob] = {}
    for job_id, dataset, text, location in rows:
        request = AddRequest.from_json(text)
        path = _reachable_path(request.files[0], (warehouse.path.parent / location).resolve())
        request = replace(request, files=(path,))
        if dataset in designs and text == last_of_dataset[dataset]:
            design = designs[dataset]
            request = replace(
                request, factors=design.factors or None, within=design.declared_within
            )
        # The files of an archive all give one request.
        additions.setdefault(request.to_json(), StoredJob(job_id, None, dataset, request))
    return list(additions.values())


def stored_makings(warehouse: "Warehouse", datasets: Sequence[str]) -> list[StoredJob]:
    """Return the jobs that make these datasets again: their sources, frequencies and responses."""
    with warehouse.read() as connection:
        names = {name for dataset in datasets for name in lineage(connection, dataset)}
        derivations = [one for one in all_derivations(connection) if one.dataset in names]
    jobs = [StoredJob(one.job_id, None, one.dataset, one.request) for one in derivations]
    jobs += stored_additions(warehouse, sorted(names))
    counted = warehouse.query(
        "from (select job_id, dataset, request from agreebase_frequency_sources "
        "union all select job_id, dataset, request from agreebase_response_files) "
        "where list_contains(?::varchar[], dataset)",
        [list(datasets)],
    )
    for job_id, dataset, request in counted.rows():
        jobs.append(StoredJob(job_id, None, dataset, Request.from_json(request)))
    return sorted(jobs, key=lambda job: job.job_id)


def _reachable_path(typed: str, file: Path) -> str:
    """Return a path as it was typed, or its whole path if it was typed in another folder.

    What was typed may name a folder or an archive that holds `file`.
    """
    for place in (file, *file.parents):
        if place.name == Path(typed).name and place.exists():
            return typed if place == Path(typed).resolve() else str(place)
    return typed
