"""Where a study reads and writes. Its file may be a stranger's, so no path in it is trusted."""

import os
from dataclasses import replace
from pathlib import Path, PurePosixPath

from agreebase.database.connections import log_path
from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError
from agreebase.inputs import content_checksum, inputs_of, partner_of, with_inputs
from agreebase.paths import FORMAT_OF_ENDING
from agreebase.reports.studies.file import Input, StudyFile, input_line
from agreebase.requests import AddRequest, IngestRequest, ReportRequest, Request
from agreebase.store.folder import Store

OUTPUT_ENDINGS = (*FORMAT_OF_ENDING, ".txt")
"""No program takes a file with one of these for code."""


def _require_plain(name: str) -> None:
    """Refuse a path that could name something outside the folder from which it is taken."""
    path = PurePosixPath(name)
    is_odd = name.startswith("~") or "\\" in name or ":" in name
    if is_odd or path.is_absolute() or ".." in path.parts or not path.parts:
        raise AgreebaseError(
            f"{name!r} is not a path within the study's folder, such as data/stimuli.csv.",
            code="outside-study",
        )


def database_name(path: Path, study: StudyFile) -> str:
    """Return the way from a study file's folder to its warehouse."""
    return study.warehouse or f"{path.stem}.duckdb"


class Places:
    """The paths of one study.

    Args:
        path: The study file.
        study: What it declares.
        data: The folder in which its inputs are sought, before the study's own.

    Attributes:
        folder: The study's own.
        absent: The optional inputs that are not there, once `check_inputs` has been called.
    """

    def __init__(self, path: Path, study: StudyFile, data: Path | None) -> None:
        if data and not data.is_dir():
            raise AgreebaseError(f"There is no folder {data}.", code="no-data-folder")
        self.folder = path.parent.resolve()
        self.absent: set[str] = set()
        self._path = path
        self._study = study
        self._sources = [data.resolve(), self.folder] if data else [self.folder]
        self._outputs: set[Path] = set()

    def _find(self, name: str) -> Path:
        _require_plain(name)
        places = [folder / name for folder in self._sources]
        return next((place for place in places if place.exists()), places[0])

    def check_inputs(self) -> None:
        """Refuse an input that is not declared, is missing, or has another checksum."""
        declared = self._study.inputs
        read = [name for step in self._study.steps for name in inputs_of(step.request)]
        partners = [name for name in map(partner_of, read) if name and self._find(name).exists()]
        undeclared = [name for name in dict.fromkeys(read + partners) if name not in declared]
        missing = []
        for name in [*declared, *undeclared]:
            place = self._find(name)
            if name in declared and declared[name].optional and not place.exists():
                self.absent.add(name)
            elif not (place.is_file() or place.is_dir()):
                source = declared[name].source if name in declared else ""
                missing.append(f"\n  {name}" + (f": {source}" if source else ""))
        if missing:
            raise AgreebaseError(
                f"these inputs are not in {self._sources[0]}. Put them there, or say where they "
                "are with ",
                Option("data"),
                f".{''.join(missing)}",
                code="missing-input",
            )
        for name in declared.keys() - self.absent:
            self._check(name, declared[name])
        if undeclared:
            lines = [input_line(name, Input(sha256=self._checksum(name))) for name in undeclared]
            raise AgreebaseError(
                "each input needs its checksum. If these are the right files, put this under "
                "[inputs]:\n" + "\n".join(lines),
                code="undeclared-input",
            )

    def _checksum(self, name: str) -> str:
        return content_checksum(self._find(name)) or ""

    def _check(self, name: str, declared: Input) -> None:
        found = self._checksum(name)
        if found != declared.sha256.lower():
            raise AgreebaseError(
                f"{self._find(name)} is not the input that the study declares. Its checksum is "
                f"{found}, and not {declared.sha256}.",
                code="changed-input",
            )

    def located(self, request: Request) -> Request:
        """Return a step's request with whole paths, so that the working folder has no bearing."""
        request = with_inputs(request, lambda name: str(self._find(name)))
        if isinstance(request, AddRequest) and request.parser:
            if not request.parser.isidentifier() or Path(request.parser).is_dir():
                raise AgreebaseError(
                    f"the parser {request.parser} must be an installed pipeline, since a folder's "
                    "could run code.",
                    code="not-for-a-study",
                )
        elif isinstance(request, IngestRequest):
            adapter = request.adapter and self._model(request.adapter)
            request = replace(
                request, model=tuple(map(self._model, request.model)), adapter=adapter
            )
        elif isinstance(request, ReportRequest):
            figures = request.figures and str(self._folder_of_outputs(request.figures))
            request = replace(request, path=str(self.output(request.path)), figures=figures or None)
        return request

    def _model(self, name: str) -> str:
        """A model's folder starts with ./ and any other name is the Hub's or the bundled one."""
        _require_plain(name)
        if name.startswith("./"):
            return str(self._find(name))
        if Path(name).exists() or name.count("/") > 1 or set(name) & set("*?["):
            raise AgreebaseError(
                f"{name} would be taken for a model's folder here. If it is the study's, write "
                f"./{name}.",
                code="ambiguous-model",
            )
        return name

    def _within(self, name: str) -> Path:
        """Return a place to write, which no link takes out of the study's folder."""
        _require_plain(name)
        place = self.folder
        for part in PurePosixPath(name).parts:
            place /= part
            if part.startswith(".") or place.is_symlink():
                raise _not_written(place, "is a link" if place.is_symlink() else "is hidden")
        return place

    def output(self, name: str) -> Path:
        """Return where to write a table, a figure or a report. Each may be asked for once."""
        place = self._unread(self._within(name))
        if place.suffix.lower() not in OUTPUT_ENDINGS:
            raise _not_written(place, "is not named as a table or a figure is")
        if place.exists() and not place.is_file():
            raise _not_written(place, "is not a regular file")
        if place in self._outputs:
            raise _not_written(place, "is the output of an earlier step")
        self._outputs.add(place)
        return place

    def _unread(self, place: Path) -> Path:
        for name in self._study.inputs:
            read = self._find(name).resolve()
            if place.is_relative_to(read) or read.is_relative_to(place):
                raise _not_written(place, f"would change the input {name}")
        if any(part.endswith(".store") for part in place.relative_to(self.folder).parts):
            raise _not_written(place, "is in a warehouse's store")
        return place

    def _folder_of_outputs(self, name: str) -> Path:
        folder = self._unread(self._within(name))
        _refuse_links_in(folder)
        return folder

    def database(self) -> Path:
        """Return the study's own database."""
        place = self._within(database_name(self._path, self._study))
        if place.suffix != ".duckdb":
            raise _not_written(place, "does not end in .duckdb")
        for companion in (log_path(place), place.with_name(f"{place.name}.tmp"), Store(place).root):
            _refuse_links_in(self._within(companion.relative_to(self.folder).as_posix()))
        return place


def _refuse_links_in(folder: Path) -> None:
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            if Path(parent, name).is_symlink():
                raise _not_written(Path(parent, name), "is a link")


def _not_written(place: Path, why: str) -> AgreebaseError:
    return AgreebaseError(f"{place} {why}, so a study does not write there.", code="outside-study")
