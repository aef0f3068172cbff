"""Whether a run that an earlier release stored would be scored the same today."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agreebase.errors import AgreebaseError
from agreebase.ingest.models import hub
from agreebase.ingest.models.files import ModelFiles, Repository
from agreebase.ingest.upgrade.outdated import outdated_run
from agreebase.runs import SCORING_VERSION, Run
from agreebase.warehouse import Warehouse


def require_current(warehouse: Warehouse, run: Run, files: ModelFiles) -> Run:
    """Before a run is extended."""
    if (run := review_run(warehouse, run, files)).outdated:
        raise AgreebaseError.of(outdated_run(run))
    return run


def review_run(warehouse: Warehouse, run: Run, files: ModelFiles | None = None) -> Run:
    """The run with its verdict, which is recorded. Without `files`, its model is looked for on this machine."""
    if run.outdated or run.scoring_version == SCORING_VERSION:
        return run
    if run.source == "bundled":
        return _record(warehouse, run, None, None)
    for own in [replace(files, adapter=None)] if files else _local_copies(run):
        with suppress(AgreebaseError):
            if own.fingerprint == run.fingerprint:
                break
    else:
        return run
    if own.model.has_adapter:
        return _record(
            warehouse, run, "the adapter beside its model's weights was left out of it", None
        )
    if own.is_checkpoint:
        return _record(warehouse, run, None, None)
    from agreebase.ingest.models.tokenizer_setup import change_since_format_5, load_tokenizer

    try:
        library = load_tokenizer(own)
        cause = change_since_format_5(library, own.name)
    except AgreebaseError:
        if files:
            raise
        return run
    return _record(warehouse, run, cause, library.warning)


def _local_copies(run: Run) -> Iterator[ModelFiles]:
    """One with code of its own is loaded only when the user says that it is trusted."""
    folder = Path(run.model)
    found = (
        [Repository(run.model, folder)]
        if run.source == "folder"
        else hub.cached_revisions(run.model)
    )
    return (ModelFiles(repository) for repository in found if not repository.matching("*.py"))


def _record(warehouse: Warehouse, run: Run, cause: str | None, warning: str | None) -> Run:
    settings = run.settings | ({"tokenizer_warning": warning} if warning else {})
    run = replace(
        run,
        outdated=cause,
        scoring_version=1 if cause else SCORING_VERSION,
        settings=settings,
        tokenizer_warning=warning,
    )
    with warehouse.write(patience=2) as connection:
        connection.execute(
            "update runs set outdated = ?, scoring_version = ?, settings = map(?, ?) where run = ?",
            [cause, run.scoring_version, list(settings), list(settings.values()), run.run],
        )
        connection.execute(
            "update agreebase_run_details set tokenizer_warning = ? where run = ?",
            [warning, run.run],
        )
    return run
