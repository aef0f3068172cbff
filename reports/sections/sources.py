"""Where do these numbers come from?

This section closes the page with the runs, the masks, the files, and the commands that make it all
again. Its place is fixed, so `report.html` lays it out. Its two tables stand with the task.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agreebase.errors import readable
from agreebase.job_records import StoredJob, stored_jobs, stored_makings
from agreebase.reports.commands import CommandLine
from agreebase.reports.data import QueryCache, QueryResult
from agreebase.reports.formats import Row
from agreebase.reports.sections import Columns, Table, make_table
from agreebase.requests import IngestRequest, ModelRequest, ProbeRequest, ReportRequest
from agreebase.runs import with_model


@dataclass(frozen=True)
class Provenance:
    """What a report rests on.

    Attributes:
        runs: Its rows of `runs`.
        files: Its rows of `files`.
        conditions: The name and the predicate of each mask.
        commands: The commands that make the report again, in order.
    """

    runs: Sequence[Row]
    files: Sequence[Row]
    conditions: Sequence[tuple[str, str]]
    commands: list[str]


def provenance(cache: QueryCache, request: ReportRequest) -> Provenance:
    """Return what the report that is being written for this request rests on."""
    warehouse = cache.warehouse
    paths = cache.terms.paths
    runs = warehouse.query(
        "select * replace (settings::varchar as settings, versions::varchar as versions) "
        f"from {paths.in_relation('runs', ['model', 'adapter', 'settings', 'outdated'])} "
        "where list_contains(?, run) order by created_at",
        [list(cache.all_runs)],
    )
    files = warehouse.query(
        "select * from files where list_contains(?, dataset) order by file_id", [cache.datasets]
    )
    files = paths.in_frame(files)
    return Provenance(
        runs.to_dicts(), files.to_dicts(), conditions(cache), _commands(cache, request)
    )


def conditions(cache: QueryCache) -> list[tuple[str, str]]:
    """Return the name and the predicate of each of the warehouse's conditions, `none` first."""
    sql = "select * from conditions order by condition != 'none', condition"
    return cache.once(conditions, lambda: cache.warehouse.query(sql).rows())


def _commands(cache: QueryCache, request: ReportRequest) -> list[str]:
    terms = cache.terms
    jobs = stored_jobs(cache.warehouse, list(cache.all_runs), cache.datasets)
    # A probe may be tested on a dataset that is not in the report.
    probes = [job.request for job in jobs if isinstance(job.request, ProbeRequest)]
    tested = {probe.test_dataset for probe in probes if probe.test_dataset} - set(cache.datasets)
    of_tested = stored_jobs(cache.warehouse, list(cache.all_runs), sorted(tested))
    jobs += [job for job in of_tested if isinstance(job.request, IngestRequest)]
    jobs = stored_makings(cache.warehouse, [*cache.datasets, *tested]) + jobs
    jobs.sort(key=lambda job: job.job_id)
    # To name the checkpoints that are only in the curves might ask for them in full.
    runs = request.runs if cache.only_in_curves else tuple(cache.runs)
    page = readable(Path(request.path))
    report = ReportRequest(runs=runs, datasets=tuple(cache.datasets), path=page)
    return [*(_command(job, cache, terms) for job in jobs), terms.requests([report])]


def _command(job: StoredJob, cache: QueryCache, terms: CommandLine) -> str:
    run = cache.all_runs[job.run] if job.run else None
    request = job.request
    if run and isinstance(request, IngestRequest):
        request = with_model(request, run)
    command = terms.requests([request])
    if run and isinstance(request, ModelRequest) and run.source == "python":
        command = f"# In Python, with the model: {command}"
    if not job.is_finished:
        command += "  # stopped before its end: this report has only a part of its results"
    return command


def _datasets(cache: QueryCache) -> QueryResult:
    return cache.named("datasets", {"dataset": cache.datasets})


def generated_datasets(cache: QueryCache) -> list[str]:
    """Return the names of the report's datasets that our own grammar generated."""
    return sorted({row["dataset"] for row in _datasets(cache).rows if row["is_generated"]})


def datasets_table(cache: QueryCache) -> Table:
    """Return the table of how many sentences and items each dataset has."""
    columns: Columns = {
        "dataset": "dataset",
        "format": "format",
        "language": "language",
        "phenomenon": "phenomenon",
        "feature": "feature",
        "sentences": "n_sentences",
        "items": "n_items",
        "origin": lambda row: "generated" if row["is_generated"] else None,
    }
    return make_table("datasets", "What the datasets hold", _datasets(cache), columns)


def skipped_table(cache: QueryCache) -> Table:
    """Return the table of what `add` or one of the report's runs left out, and why."""
    wanted = {"dataset": cache.datasets, "coalesce(run, '')": ["", *cache.runs]}
    columns: Columns = {
        "dataset": "dataset",
        "feature": "feature",
        "left out by": _left_out_by,
        "reason": "reason",
        "n": "n",
    }
    sql, rows = cache.named("skip_reasons", wanted)
    in_message = cache.terms.paths.in_message
    skipped = QueryResult(sql, [{**row, "reason": in_message(row["reason"])} for row in rows])
    return make_table("skipped", "What was skipped", skipped, columns, is_folded=True)


def _left_out_by(row: Row) -> str:
    return ", ".join(filter(None, (row["run"] or "add", row["experiment"], row["condition"])))
