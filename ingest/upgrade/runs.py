"""Whether a run that an earlier release stored would be scored the same today."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agreebase.errors import AgreebaseError
from agreebase.ingest.models import hub
from agreebase.ingest.models.files import ModelFiles, Repository
from agreebase.ingest.upgrade.outdated import outdated_run
from agreebase.runs import SCORING_VERSION, Run
from agreebase.warehouse import Warehouse

_LOST_ADAPTER = "the adapter beside its model's weights was left out of it"


def require_current(warehouse: Warehouse, run: Run, files: ModelFiles) -> Run:
    """Review a run that is about to be extended with these files, and refuse it if it is outdated.

    Returns:
        The run as it is stored after its review.
    """
    reviewed = review_run(warehouse, run, files)
    if reviewed.outdated:
        raise AgreebaseError.of(outdated_run(reviewed))
    return reviewed


def review_run(warehouse: Warehouse, run: Run, files: ModelFiles | None = None) -> Run:
    """Check a run against today's rules, unless that has been done, and record the verdict.

    Args:
        warehouse: Where the run is stored.
        run: The run.
        files: Its model. By default that is looked for on this machine.

    Returns:
        The run with its verdict, or as it was if its model could not be had.
    """
    if run.outdated or run.scoring_version == SCORING_VERSION:
        return run
    if run.source == "bundled":
        return _record_verdict(warehouse, run)
    # Format 5 knew no adapters, so its fingerprints leave them out.
    candidates = [replace(files, adapter=None)] if files else _local_copies(run)
    model = _with_fingerprint(candidates, run.fingerprint)
    if model is None:
        return run
    if model.model.has_adapter:
        return _record_verdict(warehouse, run, cause=_LOST_ADAPTER)
    if model.is_checkpoint:
        return _record_verdict(warehouse, run)

    # These import transformers.
    from agreebase.ingest.models.tokenizer_setup import load_tokenizer
    from agreebase.ingest.upgrade.tokenizers import change_since_format_5

    try:
        tokenizer = load_tokenizer(model)
        cause = change_since_format_5(tokenizer, model.name)
    except AgreebaseError:
        if files:
            raise
        return run
    return _record_verdict(warehouse, run, cause=cause, warning=tokenizer.warning)


def _local_copies(run: Run) -> list[ModelFiles]:
    """Return what may be a run's model on this machine.

    One that has code of its own is left out, since it is loaded only when the user trusts it.
    """
    if run.source == "folder":
        repositories = [Repository(run.model, Path(run.model))]
    else:
        repositories = list(hub.cached_revisions(run.model))
    return [ModelFiles(found) for found in repositories if not found.matching("*.py")]


def _with_fingerprint(candidates: list[ModelFiles], fingerprint: str) -> ModelFiles | None:
    for candidate in candidates:
        with suppress(AgreebaseError):
            if candidate.fingerprint == fingerprint:
                return candidate
    return None


def _record_verdict(
    warehouse: Warehouse, run: Run, *, cause: str | None = None, warning: str | None = None
) -> Run:
    """Store why a run is outdated, or that it is current, with any warning on its tokenizer."""
    settings = dict(run.settings)
    if warning:
        settings["tokenizer_warning"] = warning
    version = 1 if cause else SCORING_VERSION
    with warehouse.write(patience=2) as connection:
        connection.execute(
            "update runs set outdated = ?, scoring_version = ?, settings = map(?, ?) where run = ?",
            [cause, version, list(settings), list(settings.values()), run.run],
        )
        connection.execute(
            "update agreebase_run_details set tokenizer_warning = ? where run = ?",
            [warning, run.run],
        )
    return replace(
        run, outdated=cause, scoring_version=version, settings=settings, tokenizer_warning=warning
    )
