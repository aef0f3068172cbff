"""Whether a run that an earlier release stored would be scored the same today."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from agreebase.errors import AgreebaseError
from agreebase.ingest.models import hub
from agreebase.ingest.models.files import ModelFiles, Repository
from agreebase.ingest.upgrade.outdated import outdated_run
from agreebase.runs import SCORING_VERSION, Run
from agreebase.warehouse import Warehouse

if TYPE_CHECKING:
    from tokenizers import Tokenizer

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
    if run.scoring_version == 2:
        return _review_of_format_10(warehouse, run, files)
    # Format 5 had no masked models, so what format 10 got wrong does not concern its runs.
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


def _review_of_format_10(warehouse: Warehouse, run: Run, files: ModelFiles | None) -> Run:
    """Only pseudo-log-likelihoods that go by the tokenizer's words have changed since."""
    cause = None
    if run.pll == "word-l2r" and _has_pseudo_likelihoods(warehouse, run):
        backend = _tokenizer_of(warehouse, run, files)
        if backend is None:
            return run
        from agreebase.ingest.upgrade.tokenizers import change_since_format_10

        cause = change_since_format_10(backend)
    return _record_verdict(warehouse, run, cause=cause, warning=run.tokenizer_warning)


def _has_pseudo_likelihoods(warehouse: Warehouse, run: Run) -> bool:
    found = warehouse.query(
        "select exists (from scores where run = $1 and sentence_margin is not null) "
        "or exists (from agreebase_word_scores where run = $1)",
        [run.run],
    )
    return bool(found.item())


def _tokenizer_of(warehouse: Warehouse, run: Run, files: ModelFiles | None) -> "Tokenizer | None":
    """Return a masked run's tokenizer, or None if it cannot be had on this machine."""
    # These import transformers.
    from tokenizers import Tokenizer

    from agreebase.ingest.models.python_models import KEPT_TOKENIZER, PythonModel
    from agreebase.ingest.models.tokenizer_setup import backend_of, load_tokenizer

    if run.source == "python":
        kept = warehouse.store.run_folder(run.run) / KEPT_TOKENIZER
        if isinstance(files, PythonModel):
            return Tokenizer.from_str(files.tokenizer["tokenizer"])
        if not kept.is_file():
            return None
        return Tokenizer.from_str(json.loads(kept.read_bytes())["tokenizer"])
    model = _with_fingerprint([files] if files else _local_copies(run), run.fingerprint)
    with suppress(AgreebaseError):
        if model:
            backend: Tokenizer = backend_of(load_tokenizer(model).tokenizer, model.name)
            return backend
    return None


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
    version = run.scoring_version if cause else SCORING_VERSION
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
