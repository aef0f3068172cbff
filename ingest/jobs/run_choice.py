"""Which run a command goes on with, and which files that run's model is in."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from agreebase.errors import AgreebaseError
from agreebase.ingest.jobs.absence import why_absent
from agreebase.ingest.models import hub
from agreebase.ingest.models.files import STATE_DICTS, ModelFiles
from agreebase.ingest.models.spec import CONTEXTS, OWN_MODEL, PLLS, ModelSpec
from agreebase.runs import Run, start_of, stored_runs
from agreebase.warehouse import Warehouse


def _is_from_hub(run: Run) -> bool:
    return run.source == "hub"


def _is_scored_as(run: Run, spec: ModelSpec) -> bool:
    settings = (spec.context or CONTEXTS[0], spec.pll or PLLS[0])
    return spec.dtype in ("auto", run.dtype) and (run.context, run.pll) in (settings, (None, None))


def files_of(warehouse: Warehouse, run: Run, *, trust_remote_code: bool) -> ModelFiles:
    """A stored run's model: where its last job found it, or at its own commit."""
    if absence := why_absent(run):
        raise AgreebaseError(absence, code="absent-model")
    spec = ModelSpec(run.model, run.revision, run.adapter, trust_remote_code=trust_remote_code)
    if run.revision or not _is_from_hub(run):
        return spec.find()
    # Format 5 recorded no commit. The fingerprint tells which it was, wherever the main branch is now.
    for repository in hub.cached_revisions(run.model):
        with suppress(AgreebaseError):
            if (
                files := ModelFiles(repository, None, trust_remote_code)
            ).fingerprint == run.fingerprint:
                return files
    with suppress(AgreebaseError):
        then = replace(spec, revision=hub.main_at(run.model, start_of(warehouse, run.run))).find()
        if then.fingerprint == run.fingerprint:
            return then
    return spec.find()


def own_runs(
    warehouse: Warehouse, names: Sequence[str], module: Any, tokenizer: Any, vocabulary: Any
) -> dict[str, ModelFiles]:
    """Those of these runs that are of a loaded model, as it is now."""
    from agreebase.ingest.models.own import own_model

    runs = [
        run
        for run in stored_runs(warehouse).values()
        if run.run in names and run.source == "python"
    ]
    models = (
        (run, own_model(module, tokenizer, vocabulary, [run], warehouse.store.run_folder(run.run)))
        for run in runs
    )
    found: dict[str, ModelFiles] = {
        run.run: model for run, model in models if model.fingerprint == run.fingerprint
    }
    if not found:
        raise AgreebaseError(
            f"No run of {', '.join(names) or 'this warehouse'} was made with this model as it is now: its weights, "
            "its tokenizer and what it computes. `ingest` it first."
        )
    return found


def find_files(
    warehouse: Warehouse, runs: Mapping[str, Run], spec: ModelSpec, run: str | None
) -> ModelFiles:
    """A name on the Hub, with no revision, means the commit of the run that it started, so that a command resumes."""

    def goes_on(own: Run) -> bool:
        is_same = own.asked_as == str(spec) and _is_scored_as(own, spec)
        return (
            is_same
            if run is None
            else own.run == run and (is_same or (own.model, None) == (spec.name, spec.adapter))
        )

    earlier = [own for own in runs.values() if _is_from_hub(own) and goes_on(own)]
    if spec.revision or not earlier or Path(spec.name).is_dir():
        return spec.find()
    return files_of(warehouse, earlier[-1], trust_remote_code=spec.trust_remote_code)


def name_run(
    runs: Mapping[str, Run],
    spec: ModelSpec,
    files: ModelFiles,
    base: str | None = None,
    step: int | None = None,
) -> str:
    """The same weights go on in the same run; changed ones start another. So does another step of their training."""
    if base is None:
        base = Path((files.adapter or files.model).name.removeprefix(OWN_MODEL)).name
        base = Path(base).stem if Path(base).suffix in STATE_DICTS else base
    if spec.revision not in (None, "main"):
        base += f"@{spec.revision[:8] if spec.revision == files.model.revision else spec.revision}"
    base += spec.suffix
    names = [
        base,
        f"{base}-{files.fingerprint[:8]}",
        f"{base}-{files.fingerprint[:8]}-{spec.dtype}",
    ]
    same = [
        own.run
        for own in runs.values()
        if own.fingerprint == files.fingerprint
        and _is_scored_as(own, spec)
        and (step in (None, own.step) or own.run in names)
    ]
    taken = sorted(same, key=lambda name: name not in names)
    return taken[0] if taken else next((name for name in names if name not in runs), names[-1])
