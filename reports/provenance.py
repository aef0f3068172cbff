"""Where a report's numbers came from, and the commands that make them again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agreebase.analyses.studies import Study
from agreebase.errors import readable
from agreebase.job_records import stored_additions, stored_jobs
from agreebase.reports.commands import CommandLine
from agreebase.reports.formats import Row
from agreebase.requests import (
    IngestRequest,
    ModelRequest,
    ReportRequest,
)
from agreebase.runs import stored_runs, with_model
from agreebase.warehouse import Warehouse


@dataclass(frozen=True)
class Provenance:
    runs: Sequence[Row]
    files: Sequence[Row]
    conditions: Sequence[tuple[str, str]]
    commands: list[str]


def provenance(
    warehouse: Warehouse, studies: Sequence[Study], page: Path = Path("report.html")
) -> Provenance:
    runs = list(dict.fromkeys(study.run for study in studies))
    datasets = list(dict.fromkeys(study.dataset for study in studies))
    described = warehouse.query(
        "select * replace (settings::varchar as settings, versions::varchar as versions) from runs "
        "where list_contains(?, run) order by created_at",
        [runs],
    )
    files = warehouse.query(
        "select * from files where list_contains(?, dataset) order by file_id", [datasets]
    )
    conditions = warehouse.query("select * from conditions order by condition != 'none', condition")
    report = CommandLine(warehouse.path).requests(
        [ReportRequest(runs=tuple(runs), datasets=tuple(datasets), path=readable(page))]
    )
    commands = [*_recorded_commands(warehouse, runs, datasets), report]
    return Provenance(described.to_dicts(), files.to_dicts(), conditions.rows(), commands)


def _recorded_commands(warehouse: Warehouse, runs: list[str], datasets: list[str]) -> Iterator[str]:
    stored, terms = stored_runs(warehouse), CommandLine(warehouse.path)
    jobs = stored_additions(warehouse, datasets) + stored_jobs(warehouse, runs, datasets)
    for job in sorted(jobs, key=lambda job: job.job_id):
        request = job.request
        if job.run and isinstance(request, IngestRequest):
            request = with_model(request, stored[job.run])
        command = terms.requests([request])
        if job.run and isinstance(request, ModelRequest) and stored[job.run].source == "python":
            command = f"# In Python, with the model: {command}"
        if not job.is_finished:
            command += "  # stopped before its end: this report has only a part of its results"
        yield command
