"""`export_study`: a warehouse as a study file, with its inputs, tables, figures and methods."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path, PurePosixPath

from agreebase.diagnostics import Diagnostic, Message, Option
from agreebase.display import Block, displayed, some_names
from agreebase.errors import AgreebaseError, require_utf8
from agreebase.inputs import StoredInput, content_checksum, files_in, partner_of, with_inputs
from agreebase.outputs import Outputs
from agreebase.paths import DEFAULT_NAME, is_absolute
from agreebase.recipes import RecipeJob, recipe
from agreebase.reports.answers import answer, kinds_of
from agreebase.reports.methods import methods_paragraph
from agreebase.reports.studies.file import Input, Step, StudyFile, read_study, study_text
from agreebase.reports.studies.people import may_show_own_rows, personal_inputs
from agreebase.reports.studies.places import OUTPUT_ENDINGS
from agreebase.requests import AddRequest, IngestRequest, ReportRequest, Request
from agreebase.runs import Run
from agreebase.saved import Saved, checksum_of_rows, stored_saved
from agreebase.status import how_to_add
from agreebase.warehouse import Warehouse

_HEADING = "# Exported by agreebase"
_LARGEST_INPUT = 50_000_000
_PERSONAL = "It may have participants' own rows, so it is not shared. Ask the study's authors."


@displayed
@dataclass(frozen=True)
class ExportedStudy:
    """What `export_study` wrote.

    Attributes:
        path: The study file.
        files: All that was written.
        notes: What the folder lacks, and where running it may give other numbers.
    """

    path: Path
    files: list[Path]
    notes: list[Diagnostic]

    def summary(self) -> Iterator[Block]:
        """Yield what the command prints."""
        yield from map(str, self.files)
        yield from self.notes


def export_study(warehouse: Warehouse, folder: str | os.PathLike[str]) -> ExportedStudy:
    """Write `FOLDER/study.toml`, which makes a warehouse's results again in an empty folder.

    Beside it go the inputs as they were when they were added, each table and figure that was saved
    with `-o`, and `methods.txt`. Models are named and not copied. A failure replaces no file.

    Args:
        warehouse: What to export.
        folder: Where to write. It is made if it is missing, and must hold no other study file.
            Only the files of an earlier export are replaced, and never an edited input.
    """
    folder = Path(folder).expanduser().resolve()
    require_utf8(folder)
    if not warehouse.names("dataset"):
        raise AgreebaseError("There is no dataset yet.", code="no-datasets", remedy=how_to_add())
    # A study's SQL reads no file, so a saved query is tried as it will be run.
    sealed = Warehouse(warehouse.path, is_sealed=True)
    with Outputs() as outputs, sealed.unchanging():
        return _Export(sealed, folder, outputs).write()


class _Export:
    """Gathers a study's steps, and drafts the files that they name."""

    def __init__(self, warehouse: Warehouse, folder: Path, outputs: Outputs) -> None:
        self._warehouse = warehouse
        self._folder = folder
        self._outputs = outputs
        self._earlier = _earlier_export(folder / "study.toml")
        self._files: list[Path] = []
        self._notes: list[Diagnostic] = []
        self._inputs: dict[str, Input] = {}
        self._names: dict[tuple[str, str], str] = {}
        """By the name that a thing would like, and what tells it from its namesakes."""

    def write(self) -> ExportedStudy:
        warehouse = self._warehouse
        path = self._folder / "study.toml"
        runs = warehouse.names("run")
        datasets = warehouse.names("dataset")
        jobs = recipe(warehouse, runs, datasets)
        self._personal = personal_inputs(warehouse, jobs)
        steps = _joined([self._job_step(job) for job in jobs])
        questions = list(filter(None, map(self._question_step, stored_saved(warehouse))))
        steps += questions
        if warehouse.query("select count(*) from agreebase_studies").item():
            steps.append(Step(request=ReportRequest()))
        self._tell_of_unlike_results(jobs)

        study = StudyFile(
            title=warehouse.path.stem if warehouse.path.name != DEFAULT_NAME else self._folder.name,
            warehouse=DEFAULT_NAME if self._folder != warehouse.path.parent else "",
            inputs=self._inputs,
            steps=tuple(steps),
        )
        methods = methods_paragraph(warehouse, runs, datasets, [step.request for step in questions])
        self._write("methods.txt", f"{methods}\n")
        heading = f"{_HEADING} {metadata.version('agreebase')}. To run it: agreebase run study.toml"
        self._write(path.name, f"{heading}\n{study_text(study)}")
        return ExportedStudy(path, self._files, list(dict.fromkeys(self._notes)))

    def _warn(self, code: str, *parts: str | Option) -> None:
        self._notes.append(Diagnostic(*parts, code=code, severity="warning"))

    def _place(self, name: str) -> Path:
        path = self._folder / name
        self._outputs.make_folder(path.parent)
        self._files.append(path)
        return path

    def _write(self, name: str, content: str | bytes) -> None:
        path = self._place(name)
        written = content.encode() if isinstance(content, str) else content
        if path.is_file() and not self._was_exported(name) and path.read_bytes() != written:
            raise _in_the_way(path)
        self._outputs.write(path, written)

    def _was_exported(self, name: str) -> bool:
        if self._earlier is None:
            return False
        outputs = [output for step in self._earlier.steps for output in step.outputs]
        return name in ("study.toml", "methods.txt", *outputs)

    def _require_unedited(self, name: str, sha256: str) -> None:
        """Refuse to copy an input over what is neither that, nor an earlier export's copy."""
        earlier = self._earlier.inputs.get(name) if self._earlier else None
        if content_checksum(self._folder / name) not in (None, sha256, earlier and earlier.sha256):
            raise _in_the_way(self._folder / name)

    def _name(self, folder: str, name: str, identity: str) -> str:
        """Return a path for a thing. Its namesakes go in numbered folders."""
        name = re.sub(r"^[.~]|[:\\]|\.(?=store$)", "_", name)
        wanted = f"{folder}/{name}"
        key = (wanted.lower(), identity)  # Some file systems take no account of case.
        if key not in self._names:
            n_namesakes = sum(other == key[0] for other, _ in self._names)
            self._names[key] = f"{folder}/{n_namesakes + 1}/{name}" if n_namesakes else wanted
        return self._names[key]

    def _job_step(self, job: RecipeJob) -> Step:
        request = with_inputs(job.request, lambda path: self._input(job, path))
        if isinstance(request, AddRequest) and not (request.parser or "x").isidentifier():
            parser = Path(request.parser or "").name
            self._warn(
                "parser-folder",
                f"A study takes only an installed parser. Install {parser} as a package.",
            )
            request = replace(request, parser=parser)
        if isinstance(request, IngestRequest) and job.run:
            return self._ingest_step(request, job.run)
        return Step(request=request)

    def _input(self, job: RecipeJob, path: str) -> str:
        """Declare a file that a job reads, with its partner, and return its path in the study."""
        found = job.inputs[path]
        partner = job.partners.get(path)
        identity = f"{found.sha256 or path} {partner and partner.sha256}"
        name = self._name("inputs", Path(path).name, identity)
        self._declare(name, found, is_optional=job.request.command == "responses")
        if partner:
            self._declare(partner_of(name) or name, partner, is_optional=False)
        return name

    def _declare(self, name: str, found: StoredInput, *, is_optional: bool) -> None:
        if name in self._inputs:
            return
        source = Path(found.path)
        sha256 = found.sha256 or content_checksum(source) or "unknown"
        if not found.sha256 and not found.is_lost:
            self._warn("unchecked-input", f"It is not known whether {name} has been edited since.")
        files = files_in(source) if source.is_dir() else [source]
        if source.resolve() in self._personal:
            self._inputs[name] = Input(sha256=sha256, source=_PERSONAL, optional=is_optional)
            self._tell_of_absent(name, "may have participants' own rows")
        elif found.is_lost:
            self._inputs[name] = Input(sha256=sha256, optional=is_optional)
            self._tell_of_absent(name, f"is no longer at {source} as it was when it was added")
        elif sum(file.stat().st_size for file in files) > _LARGEST_INPUT:
            self._inputs[name] = Input(sha256=sha256)
            self._tell_of_absent(name, f"is over {_LARGEST_INPUT // 10**6} MB")
        else:
            self._inputs[name] = Input(sha256=sha256)
            self._require_unedited(name, sha256)
            for file in files:
                within = PurePosixPath(name, file.relative_to(source).as_posix())
                with self._outputs.draft(self._place(str(within))) as draft:
                    shutil.copyfile(file, draft)

    def _tell_of_absent(self, name: str, why: str) -> None:
        self._warn(
            "input-left-out",
            f"{name} is declared and not copied, since it {why}. Whoever runs the study puts it ",
            Message("at that path, in the study's folder or in that of ", Option("data"), "."),
        )

    def _ingest_step(self, request: IngestRequest, run: Run) -> Step:
        if run.source in ("folder", "python"):
            name = Path(run.model).name if run.source == "folder" else run.run.replace("/", "-")
            model = self._name("models", name, run.model)
            why = "is a model" if run.source == "folder" else "was loaded in Python"
            self._tell_of_absent(model, why)
            request = replace(request, model=(f"./{model}",))
        if run.adapter and is_absolute(run.adapter):
            adapter = self._name("models", Path(run.adapter).name, run.adapter)
            self._tell_of_absent(adapter, "is an adapter")
            request = replace(request, adapter=f"./{adapter}")
        # `auto` would choose by the device, and so give other numbers on another.
        request = replace(request, dtype=run.dtype)  # type: ignore[arg-type]
        is_pinned = run.source == "python" or (run.revision and not run.adapter)
        return Step(request=request, fingerprint="" if is_pinned else run.fingerprint)

    def _question_step(self, saved: Saved) -> Step | None:
        kinds = {self._output_name(path, kind): kind for path, kind in saved.kinds.items()}
        names = ", ".join(kinds)
        try:
            found = answer(self._warehouse, saved.request, is_public=True)
            contents = {
                name: found.file(self._folder / name, kind, raw=saved.raw)
                for name, kind in kinds.items()
            }
        except AgreebaseError as error:
            lead = f"{names} is left out, since a study could not make it. "
            self._warn("table-left-out", lead, error.diagnostic.message)
            return None
        if checksum_of_rows(found.rows) != saved.checksum:
            self._warn(
                "changed-table",
                f"{names} has today's numbers, which are not those that were saved: the warehouse "
                "has changed since.",
            )
        if may_show_own_rows(self._warehouse, saved.request):
            text = f"{names} is declared and not written, since it may have participants' own rows."
            self._warn("personal-table", text)
        else:
            for name, content in contents.items():
                self._write(name, content)
        return Step(request=saved.request, outputs=tuple(kinds), raw=saved.raw)

    def _output_name(self, path: Path, kind: str) -> str:
        """In a study, a file's ending says its format."""
        name = path.name
        if path.suffix.lower() not in OUTPUT_ENDINGS or kinds_of([path], None)[path] != kind:
            name += ".txt" if kind == "table" else f".{kind}"
        return self._name("results", name, str(path))

    def _tell_of_unlike_results(self, jobs: list[RecipeJob]) -> None:
        """Say which results the study file will not give as the warehouse has them."""
        unlike = [f"{job.run.run} is outdated" for job in jobs if job.run and job.run.outdated]
        outdated = self._warehouse.query("select dataset from files where outdated is not null")
        unlike += [f"{dataset} is outdated" for dataset in outdated["dataset"]]
        whole = {
            (job.job.run, job.job.dataset)
            for job in jobs
            if isinstance(job.request, IngestRequest)
            and job.request.limit is None
            and job.request.where is None
        }
        for row in self._warehouse.query("coverage").to_dicts():
            study = f"{row['run']} on {row['dataset']}"
            is_behind = row["n_scored"] + row["n_skipped"] < row["n_items"]
            if is_behind and (row["run"], row["dataset"]) in whole:
                unlike.append(f"{study} lacks items")
            if row["stale_probes"] or row["stale_interventions"]:
                unlike.append(f"{study} has stale results")
        for job in jobs:
            if not job.job.is_finished:
                unlike.append(f"`{job.request.command}` of {job.job.run} was stopped")
        if unlike:
            self._warn(
                "unlike-results",
                "Running the study will give other numbers than the warehouse has, since "
                f"{some_names(list(dict.fromkeys(unlike)), 5)}.",
            )


def _earlier_export(path: Path) -> StudyFile | None:
    """Return the study that an export wrote here, and refuse one that someone else wrote."""
    if not path.is_file():
        return None
    if not path.read_bytes().startswith(_HEADING.encode()):
        raise AgreebaseError(
            f"{path} was not written by an export. Choose another folder.", code="another-study"
        )
    return read_study(path)


def _in_the_way(path: Path) -> AgreebaseError:
    return AgreebaseError(
        f"{path} is not as an export wrote it, and would be replaced. Move it, or choose another "
        "folder.",
        code="file-in-the-way",
    )


def _joined(steps: list[Step]) -> list[Step]:
    """Make one step of neighbours that differ only in their datasets, and drop repeats."""
    joined: list[Step] = []
    for step in steps:
        last = joined[-1] if joined else None
        if last and _without_datasets(last.request) == _without_datasets(step.request):
            asked = [one.request.arguments() for one in (last, step)]
            if last == step:
                continue
            # The limit of `ingest` is over all its datasets together.
            if not (isinstance(step.request, IngestRequest) and "limit" in asked[0]):
                datasets = tuple(dict.fromkeys(asked[0]["datasets"] + asked[1]["datasets"]))
                joined[-1] = replace(last, request=replace(last.request, datasets=datasets))  # type: ignore[call-arg]
                continue
        joined.append(step)
    return joined


def _without_datasets(request: Request) -> tuple[str, dict[str, object]]:
    arguments = request.arguments()
    if request.command != "frequencies":  # Its datasets may be in several languages.
        arguments.pop("datasets", None)
    return request.command, arguments
