"""Where do these numbers come from?

This section closes the page with the runs, the masks, the files, and the commands that make it all
again. Its place is fixed, so `report.html` lays it out. Its two tables stand with the task.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agreebase.errors import readable
from agreebase.recipes import RecipeJob, recipe
from agreebase.reports.commands import CommandLine
from agreebase.reports.data import QueryCache, QueryResult
from agreebase.reports.formats import Row
from agreebase.reports.methods import methods_paragraph
from agreebase.reports.sections import Columns, Table, make_table
from agreebase.requests import ModelRequest, ReportRequest
from agreebase.saved import Saved, stored_saved


@dataclass(frozen=True)
class Provenance:
    """What a report rests on.

    Attributes:
        runs: Its rows of `runs`.
        files: Its rows of `files`.
        conditions: The name and the predicate of each mask.
        commands: The commands that make the report again, in order.
        methods: A paragraph for a paper.
    """

    runs: Sequence[Row]
    files: Sequence[Row]
    conditions: Sequence[tuple[str, str]]
    commands: list[str]
    methods: str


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
        "select * from files where list_contains(?, dataset) order by file_id", [cache.all_datasets]
    )
    files = paths.in_frame(files)
    saved = [
        one
        for one in stored_saved(warehouse)
        if set(one.runs) <= set(cache.all_runs) and set(one.datasets) <= set(cache.all_datasets)
    ]
    questions = [one.request for one in saved]
    return Provenance(
        runs.to_dicts(),
        files.to_dicts(),
        conditions(cache),
        _commands(cache, request, saved),
        methods_paragraph(warehouse, list(cache.all_runs), cache.all_datasets, questions),
    )


def conditions(cache: QueryCache) -> list[tuple[str, str]]:
    """Return the name and the predicate of each of the warehouse's conditions, `none` first."""
    sql = "select * from conditions order by condition != 'none', condition"
    return cache.once(conditions, lambda: cache.warehouse.query(sql).rows())


def _commands(cache: QueryCache, request: ReportRequest, saved: Sequence[Saved]) -> list[str]:
    terms = cache.terms
    jobs = recipe(cache.warehouse, list(cache.all_runs), cache.all_datasets)
    commands = [_command(job, terms) for job in jobs]
    last_job_id = max((job.job.job_id for job in jobs), default=0)
    for one in saved:
        command = terms.saving(one.request, one.kinds, raw=one.raw)
        if one.job_id < last_job_id:
            command += "  # saved before the last of the jobs above"
        commands.append(command)
    # To name the checkpoints that are only in the curves might ask for them in full.
    runs = request.runs if cache.only_in_curves else tuple(cache.all_runs)
    page = readable(Path(request.path))
    report = ReportRequest(runs=runs, datasets=tuple(cache.all_datasets), path=page)
    return [*commands, terms.requests([report])]


def _command(job: RecipeJob, terms: CommandLine) -> str:
    command = terms.requests([job.request])
    if job.run and isinstance(job.request, ModelRequest) and job.run.source == "python":
        command = f"# In Python, with the model: {command}"
    if not job.job.is_finished:
        command += "  # stopped before its end: this report has only a part of its results"
    lost = [one.sha256 for one in job.inputs.values() if one.is_lost and one.sha256]
    if lost:
        command += f"  # the file is no longer there as it was, with the SHA-256 {', '.join(lost)}"
    return command


def _datasets(cache: QueryCache) -> QueryResult:
    return cache.named("datasets", {"dataset": cache.all_datasets})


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
    wanted = {
        "dataset": cache.all_datasets,
        "coalesce(run, '')": ["", *cache.runs, *(text.run for text in cache.texts)],
    }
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
    if row["experiment"] == "responses":
        return "responses"
    return ", ".join(filter(None, (row["run"] or "add", row["experiment"], row["condition"])))
