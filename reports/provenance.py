"""Where a report's numbers came from, and the commands that make them again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agreebase.analyses.studies import Study
from agreebase.database.sqltext import internal_sql
from agreebase.errors import readable
from agreebase.history import additions, command_line, flags
from agreebase.ingest.models.spec import OWN_MODEL
from agreebase.reports.formats import Row
from agreebase.runs import stored_runs
from agreebase.warehouse import Warehouse


@dataclass(frozen=True)
class Provenance:
    runs: Sequence[Row]
    files: Sequence[Row]
    conditions: Sequence[tuple[str, str]]
    commands: list[str]


def provenance(warehouse: Warehouse, studies: Sequence[Study], page: Path = Path("report.html")) -> Provenance:
    runs = list(dict.fromkeys(study.run for study in studies))
    datasets = list(dict.fromkeys(study.dataset for study in studies))
    described = warehouse.query(
        "select * replace (settings::varchar as settings, versions::varchar as versions) from runs "
        "where list_contains(?, run) order by created_at",
        [runs],
    )
    files = warehouse.query("select * from files where list_contains(?, dataset) order by file_id", [datasets])
    conditions = warehouse.query("select * from conditions order by condition != 'none', condition")
    output = None if page == Path("report.html") else readable(page)
    report = command_line(warehouse, "report", *flags({"--run": runs, "--dataset": datasets, "-o": output}))
    commands = [*_recorded_commands(warehouse, runs, datasets), report]
    return Provenance(described.to_dicts(), files.to_dicts(), conditions.rows(), commands)


def _recorded_commands(warehouse: Warehouse, runs: list[str], datasets: list[str]) -> Iterator[str]:
    stored, added = stored_runs(warehouse), additions(warehouse, datasets)
    jobs = warehouse.query(internal_sql("commands"), {"runs": runs, "datasets": datasets})
    for name, dataset, text, arguments, is_finished in jobs.drop("job_id", "file_id").rows():
        if name is None:
            yield command_line(warehouse, *added[text])
            continue
        run = stored[name]
        model: dict[str, object] = {
            "--model": run.model,
            "--revision": run.revision,
            "--adapter": run.adapter,
            "--dtype": run.asked_dtype,
            "--context": run.context,
            "--pll": run.pll,
        }
        model |= {"--family": None if run.family == name else run.family, "--step": run.step}
        options = (model if arguments[0] == "ingest" else {}) | {"--run": name, "--dataset": dataset}
        remark = "" if is_finished else "  # stopped before its end: this report has only a part of its results"
        is_in_python = run.model.startswith(OWN_MODEL) and arguments[0] != "probe"
        yield (
            "# In Python, with the model: " * is_in_python
            + command_line(warehouse, *arguments, *flags(options))
            + remark
        )
