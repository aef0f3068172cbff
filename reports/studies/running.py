"""`run`: all that a study file declares."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from agreebase import analyses, ingest
from agreebase.analyses.inspection import ATTENTION_SAMPLE
from agreebase.analyses.interventions.attention import HEADS_SAMPLE
from agreebase.analyses.interventions.patch import PATCH_SAMPLE
from agreebase.database.connections import quick_reads
from agreebase.diagnostics import Diagnostic, Option
from agreebase.display import Block, as_text, displayed, some_names
from agreebase.errors import AgreebaseError
from agreebase.ingest.models.spec import ModelSpec
from agreebase.inputs import files_in, inputs_of
from agreebase.outputs import Outputs
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.reports.answers import answer, kinds_of
from agreebase.reports.studies import published
from agreebase.reports.studies.file import Step, StudyFile, faults_of, read_study
from agreebase.reports.studies.people import rests_on_responses
from agreebase.reports.studies.places import Places
from agreebase.reports.studies.strays import Done, find_strays
from agreebase.requests import AddRequest, DeriveRequest, IngestRequest, ReportRequest, Request
from agreebase.runs import stored_runs
from agreebase.saved import record_saved
from agreebase.store.folder import checksum
from agreebase.warehouse import Warehouse

_MOST_ROWS_SHOWN = 50
_SMALLEST_DEFAULT_SAMPLE = min(HEADS_SAMPLE, PATCH_SAMPLE, ATTENTION_SAMPLE)


@displayed
@dataclass
class StudyRun:
    """What `run` made.

    Attributes:
        title: The study's.
        database: Its warehouse.
        tables: The rows of each question, by its step's name, or else its first file's.
        files: The tables, figures and reports that were written.
        comparisons: Each published value, with ours.
    """

    title: str
    database: Path
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    comparisons: list[published.Comparison] = field(default_factory=list)
    _shown: list[Block] = field(default_factory=list, repr=False)

    @property
    def published(self) -> pl.DataFrame:
        """The comparisons, with `ours`, `published`, `tolerance` and `agrees`."""
        return published.as_frame(self.comparisons)

    @property
    def n_disagreeing(self) -> int:
        """How many of our values are farther from the published ones than their tolerance."""
        return sum(comparison.agrees is False for comparison in self.comparisons)

    def summary(self) -> Iterator[Block]:
        """Yield what the command prints."""
        yield self.title
        yield from self._shown
        if self.comparisons:
            verdict = pl.col("agrees").replace_strict({True: "yes", False: "NO"}, default=None)
            yield ""
            yield self.published.with_columns(verdict)
            yield ""
        yield from (f"Wrote {path}" for path in self.files)
        yield f"Warehouse: {self.database}"


@quick_reads()
def run(
    study: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | None = None,
    db: str | os.PathLike[str] | None = None,
    limit: int | None = None,
    device: str = "auto",
    max_memory: int | str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    shard_size: int | None = None,
    progress: Progress = IN_NOTEBOOKS,
) -> StudyRun:
    """Do what a study file declares and its warehouse lacks, and write its tables and figures.

        run("study.toml", data="~/data").published

    The file is data. It runs no code, its SQL reads no file, and it writes only in its own folder.

    Args:
        study: The TOML file.
        data: The folder in which its inputs are sought, before the study's own.
        db: The warehouse. By default it is the one that the file names, or NAME.duckdb beside it.
        limit: For a quick trial, the most items that any step takes. Published values are then
            shown, and not judged.
        device: As for `ingest`, like the next four.
        max_memory: What the weights may take on each device.
        workers: The number of Ray workers.
        cluster: The address of a running Ray cluster.
        shard_size: The items between two saves.
        progress: Hears each step, with its notes and counts.

    Returns:
        Its tables, its files, and our values beside the published ones.
    """
    path = Path(study).expanduser()
    declared = read_study(path)
    hardware = {
        "device": device,
        "max_memory": max_memory,
        "workers": workers,
        "cluster": cluster,
        "shard_size": shard_size,
    }
    limit = IngestRequest(limit=limit).limit  # This checks it.
    places = Places(path, declared, Path(data).expanduser() if data else None)
    with faults_of(str(path)):
        places.check_inputs()
        database = Path(db) if db else places.database()
    runner = _Runner(path, declared, places, progress)
    runner.plan(hardware, limit)
    database.parent.mkdir(parents=True, exist_ok=True)
    return runner.carry_out(Warehouse(database, create=True, is_sealed=True, progress=progress))


@dataclass(frozen=True)
class _Planned:
    """A step that has passed its checks, with whole paths."""

    place: str
    name: str
    step: Step
    request: Request
    outputs: list[Path]


class _Runner:
    """Checks every step of a study first, and then carries them out."""

    def __init__(self, path: Path, study: StudyFile, places: Places, progress: Progress) -> None:
        self._path = path
        self._study = study
        self._places = places
        self._progress = progress
        self._plan: list[_Planned] = []
        self._is_cut_short = False

    def plan(self, hardware: Mapping[str, Any], limit: int | None) -> None:
        """Refuse what can be refused before any work."""
        left_out = []
        for number, step in enumerate(self._study.steps, 1):
            place = f"{self._path}, step {number}"
            name = step.name or (Path(step.outputs[0]).stem if step.outputs else f"step {number}")
            if any(planned.name == name for planned in self._plan):
                name += f" (step {number})"
            with faults_of(place):
                request = self._places.located(step.request)
                request = self._with_options(request, hardware, limit)
                outputs = [self._places.output(output) for output in step.outputs]
                if step.is_job:
                    _require_arguments(request)
                if self._lacks_input(step):
                    left_out.append(name)
                else:
                    self._plan.append(_Planned(place, name, step, request, outputs))
        if left_out:
            text = (
                f"{', '.join(sorted(self._places.absent))} is not there, so these are left out: "
                f"{', '.join(left_out)}."
            )
            self._progress.note(Diagnostic(text, code="optional-input", severity="warning"))

    def _with_options(
        self, request: Request, hardware: Mapping[str, Any], limit: int | None
    ) -> Request:
        options = {name: value for name, value in hardware.items() if hasattr(request, name)}
        if hardware["cluster"] and "cluster" not in options and hardware["device"] != "cpu":
            options.pop("device", None)  # Probes are fitted here, and not on the cluster's GPUs.
        if limit is not None and hasattr(request, "limit"):
            declared = request.arguments().get("limit")
            if declared is None and not isinstance(request, IngestRequest):
                # A trial must not store more than the step's own default sample would.
                limit = min(limit, _SMALLEST_DEFAULT_SAMPLE)
            if declared is None or limit < declared:
                options["limit"] = limit
                self._is_cut_short = True
        return replace(request, **options)

    def _lacks_input(self, step: Step) -> bool:
        absent = self._places.absent
        if step.is_question:
            return bool(absent) and rests_on_responses(step.request)
        lacking = absent.intersection(inputs_of(step.request))
        if lacking and step.request.command != "responses":
            raise AgreebaseError(
                f"{min(lacking)} is not there, and only people's responses can be optional.",
                code="missing-input",
            )
        return bool(lacking)

    def carry_out(self, warehouse: Warehouse) -> StudyRun:
        """Do the jobs in their order, and then the tables and the reports, from all the results."""
        for note in warehouse.notes:
            self._progress.note(note)
        result = StudyRun(self._study.title or self._path.stem, warehouse.path)
        jobs = [planned for planned in self._plan if planned.step.is_job]
        done = []
        for number, planned in enumerate(jobs, 1):
            what = ": ".join(filter(None, (planned.request.command, planned.step.name)))
            self._progress.note(Diagnostic(f"Job {number} of {len(jobs)}, {what}", code="step"))
            with faults_of(planned.place):
                done.append(self._do_job(warehouse, planned))
        with faults_of(str(self._path)):
            self._refuse_strays(warehouse, done)
        for planned in self._plan:
            if planned.step.is_question:
                with faults_of(planned.place):
                    self._ask(warehouse, planned, result)
        for planned in self._plan:
            if isinstance(planned.request, ReportRequest):
                from agreebase.reports.page import answer_report

                with faults_of(planned.place):
                    result.files.append(
                        answer_report(warehouse, planned.request, self._progress).path
                    )
        return result

    def _do_job(self, warehouse: Warehouse, planned: _Planned) -> Done:
        request = planned.request
        if isinstance(request, IngestRequest) and planned.step.fingerprint:
            _require_fingerprint(request, planned.step.fingerprint)
        outcome = _function_of(request)(warehouse, **request.arguments(), progress=self._progress)
        for block in outcome.summary() if hasattr(outcome, "summary") else []:
            if isinstance(block, Diagnostic):
                self._progress.note(block)
            else:
                text = block if isinstance(block, str) else as_text(block)
                self._progress.note(Diagnostic(text, code="step-summary"))
        if isinstance(request, IngestRequest):
            runs = [counts.run for counts in outcome.by_run]
            self._tell_of_unpinned(warehouse, request, runs)
            return Done(request, runs=runs)
        if isinstance(request, AddRequest):
            return Done(request, datasets=[added.dataset for added in outcome])
        if isinstance(request, DeriveRequest):
            return Done(request, datasets=[outcome.dataset])
        return Done(request)

    def _tell_of_unpinned(
        self, warehouse: Warehouse, request: IngestRequest, runs: list[str]
    ) -> None:
        for stored in map(stored_runs(warehouse).__getitem__, runs):
            if request.model and stored.revision and not request.revision:
                text = (
                    f"{stored.model} may change on the Hub. To keep this study to its weights of "
                    f'today, give its step: revision = "{stored.revision}"'
                )
                self._progress.note(Diagnostic(text, code="unpinned-model"))

    def _refuse_strays(self, warehouse: Warehouse, done: list[Done]) -> None:
        checksums = {declared.sha256.lower() for declared in self._study.inputs.values()}
        for job in done:
            for folder in filter(Path.is_dir, map(Path, inputs_of(job.request))):
                checksums.update(map(checksum, files_in(folder)))
        strays = list(dict.fromkeys(find_strays(warehouse, done, checksums)))
        if strays:
            raise AgreebaseError(
                f"{warehouse.path.name} holds results that the file does not ask for, so its "
                f"tables would not be the study's: {some_names(strays, 5)}. Declare those, or "
                "`remove` them, or start another warehouse with ",
                Option("path", command="open"),
                ".",
                code="undeclared-results",
            )

    def _ask(self, warehouse: Warehouse, planned: _Planned, result: StudyRun) -> None:
        step = planned.step
        found = answer(warehouse, planned.request, is_public=True)
        for values in step.published:
            result.comparisons += published.compare(
                planned.name, found.rows, values, is_judged=not self._is_cut_short
            )
        kinds = kinds_of(planned.outputs, None)
        with Outputs() as outputs:
            for path, kind in kinds.items():
                outputs.make_folder(path.parent)
                outputs.write(path, found.file(path, kind, raw=step.raw))
        unrecorded = record_saved(warehouse, planned.request, found.rows, kinds, raw=step.raw)
        for note in [*found.diagnostics, *unrecorded]:
            self._progress.note(
                Diagnostic(f"{planned.name}: ", note, code=note.code, severity=note.severity)
            )
        result.tables[planned.name] = found.rows
        result.files += planned.outputs
        if not step.outputs and not step.published:
            rows = found.rows if found.readable is None else found.readable
            heading = planned.name
            if len(rows) > _MOST_ROWS_SHOWN:
                heading += f": the first {_MOST_ROWS_SHOWN} of {len(rows):,} rows"
            result._shown += ["", heading, rows.head(_MOST_ROWS_SHOWN)]


def _function_of(request: Request) -> Callable[..., Any]:
    package = ingest if request.function in dir(ingest) else analyses
    function: Callable[..., Any] = getattr(package, request.function)
    return function


def _require_arguments(request: Request) -> None:
    """A request may leave empty what its function must be given, such as `add`'s files."""
    _, *parameters = inspect.signature(_function_of(request)).parameters.values()
    for parameter in parameters:
        if parameter.default is parameter.empty and parameter.name not in request.arguments():
            raise AgreebaseError(f"`{parameter.name}` is missing.", code="bad-study")


def _require_fingerprint(request: IngestRequest, declared: str) -> None:
    if len(request.model) != 1 or len(request.revision) > 1:
        raise AgreebaseError("`fingerprint` goes with one `model`.", code="bad-study")
    (name,) = request.model
    found = ModelSpec(name, next(iter(request.revision), None), request.adapter).find().fingerprint
    if found != declared.lower():
        raise AgreebaseError(
            f"{name} is not the model that the study declares. Its fingerprint is {found}, and "
            f"not {declared}.",
            code="changed-model",
        )
