"""Which run a command goes on with, and which files that run's model is in."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agreebase.errors import AgreebaseError
from agreebase.ingest.models import hub
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.spec import FRENCH_SMALL, ModelSpec
from agreebase.runs import Run, start_of
from agreebase.warehouse import Warehouse


def asked_as(spec: ModelSpec) -> str:
    """The model as the user named it, which a run records."""
    return spec.name + f"@{spec.revision}" * bool(spec.revision) + f" + {spec.adapter}" * bool(spec.adapter)


def _is_from_hub(run: Run) -> bool:
    return run.model != FRENCH_SMALL and not Path(run.model).is_absolute()


def files_of(warehouse: Warehouse, run: Run, *, trust_remote_code: bool) -> ModelFiles:
    """A stored run's model: where its last job found it, or at its own commit."""
    for flag, folder in (("--model", run.model), ("--adapter", run.adapter)):
        if folder and Path(folder).is_absolute() and not Path(folder).is_dir():
            raise AgreebaseError(
                f"There is no model folder {folder}. If it has moved, say where: "
                f"agreebase ingest --run {shlex.quote(run.run)} {flag} FOLDER --limit 0"
            )
    spec = ModelSpec(run.model, run.revision, run.adapter, trust_remote_code=trust_remote_code)
    if run.revision or not _is_from_hub(run):
        return spec.find()
    # Format 5 recorded no commit. The fingerprint tells which it was, wherever the main branch is now.
    for repository in hub.cached_revisions(run.model):
        with suppress(AgreebaseError):
            if (files := ModelFiles(repository, None, trust_remote_code)).fingerprint == run.fingerprint:
                return files
    with suppress(AgreebaseError):
        then = replace(spec, revision=hub.main_at(run.model, start_of(warehouse, run.run))).find()
        if then.fingerprint == run.fingerprint:
            return then
    return spec.find()


def find_files(warehouse: Warehouse, runs: Mapping[str, Run], spec: ModelSpec, run: str | None) -> ModelFiles:
    """A name on the Hub, with no revision, means the commit of the run that it started, so that a command resumes."""

    def goes_on(own: Run) -> bool:
        is_same = own.settings.get("asked_as", own.model) == asked_as(spec) and spec.dtype in ("auto", own.dtype)
        return (
            is_same if run is None else own.run == run and (is_same or (own.model, None) == (spec.name, spec.adapter))
        )

    earlier = [own for own in runs.values() if _is_from_hub(own) and goes_on(own)]
    if spec.revision or not earlier or Path(spec.name).is_dir():
        return spec.find()
    return files_of(warehouse, earlier[-1], trust_remote_code=spec.trust_remote_code)


def name_run(runs: Mapping[str, Run], spec: ModelSpec, files: ModelFiles) -> str:
    """The same weights go on in the same run; changed ones start another."""
    base = Path((files.adapter or files.model).name).name
    if spec.revision not in (None, "main"):
        base += f"@{spec.revision[:8] if spec.revision == files.model.revision else spec.revision}"
    base += "" if spec.dtype in ("auto", "float32") else f"-{spec.dtype}"
    names = [base, f"{base}-{files.fingerprint[:8]}", f"{base}-{files.fingerprint[:8]}-{spec.dtype}"]
    same = [
        own.run for own in runs.values() if own.fingerprint == files.fingerprint and spec.dtype in ("auto", own.dtype)
    ]
    taken = sorted(same, key=lambda name: name not in names)
    return taken[0] if taken else next((name for name in names if name not in runs), names[-1])
