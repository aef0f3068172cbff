"""Choosing the precision of an ingest, by what each does to a sample of its sentences."""

import math
from dataclasses import replace

import polars as pl

from agreebase.database.sqltext import internal_sql
from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import AgreebaseError
from agreebase.ingest.jobs.coordinator import Coordinator
from agreebase.ingest.jobs.job import MISSING_SCHEMA, VERSIONS_SCHEMA, Job
from agreebase.ingest.scoring.scorer import FLOAT32, Precision
from agreebase.runs import TOLERANCE, stored_runs

N_SAMPLED_SENTENCES = 64


def choose_precision(coordinator: Coordinator, job: Job) -> None:
    """Set the coordinator's precision for a job, and record it in the run with its error."""
    if coordinator.asked_dtype == "float32":
        coordinator.precision = FLOAT32
    elif coordinator.asked_dtype == "auto":
        _choose_automatically(coordinator, job)
    else:
        _measure_named(coordinator, job)


def _choose_automatically(coordinator: Coordinator, job: Job) -> None:
    """Take the 16-bit precision that errs least, if it is within the tolerance.

    A stored run may use only its own precision, or float32.
    """
    run = coordinator.run
    coordinator.precision = FLOAT32
    is_new = run.run not in stored_runs(coordinator.warehouse)
    dtypes = [
        dtype for dtype in coordinator.workers.facts.fast_dtypes if is_new or dtype == run.dtype
    ]
    if not dtypes:
        return
    sentence_ids = _sample_sentences(coordinator, job)
    if len(sentence_ids) < N_SAMPLED_SENTENCES:
        return  # So few say little about the error, and take no time in float32.
    sample = _sample_job(coordinator, job, sentence_ids, with_surprisal=run.pll != "none")
    errors = coordinator.measure_errors(sample, dtypes)
    recorded = {f"{dtype}_error": f"{error:.3g}" for dtype, error in errors.items()}
    coordinator.run = replace(run, settings=run.settings | recorded)
    best = min(errors, key=errors.__getitem__)
    if errors[best] < TOLERANCE:
        _adopt(coordinator, Precision.measured(best, errors[best], TOLERANCE), errors[best])
    findings = ", and ".join(_describe(dtype, error) for dtype, error in errors.items())
    coordinator.progress.note(
        Diagnostic(
            f"{run.run} is scored in {coordinator.precision.dtype}: on a sample, {findings}.",
            code="precision-chosen",
        )
    )


def _measure_named(coordinator: Coordinator, job: Job) -> None:
    """Take the user's precision whatever its error, which only sets the band."""
    dtype = coordinator.asked_dtype
    sentence_ids = _sample_sentences(coordinator, job)
    sample = _sample_job(coordinator, job, sentence_ids, with_surprisal=not job.versions.is_empty())
    error = coordinator.measure_errors(sample, [dtype])[dtype]
    if math.isinf(error):
        raise AgreebaseError(
            f"{coordinator.run.model} overflows in {dtype}. Leave out ",
            Option("dtype"),
            ", in a new ",
            Option("run"),
            ".",
            code="overflow",
        )
    _adopt(coordinator, Precision.measured(dtype, error), error)
    if error >= TOLERANCE:
        coordinator.progress.note(
            Diagnostic(
                f"{coordinator.run.run} is scored as asked: "
                f"on a sample, {_describe(dtype, error)}.",
                code="imprecise",
                severity="warning",
            )
        )


def _adopt(coordinator: Coordinator, precision: Precision, error: float) -> None:
    coordinator.precision = precision
    coordinator.run = replace(
        coordinator.run, dtype=precision.dtype, band=precision.band, largest_error=error
    )


def _describe(dtype: str, error: float) -> str:
    return f"{dtype} overflows" if math.isinf(error) else f"{dtype} errs by up to {error:.2g} nats"


def _sample_sentences(coordinator: Coordinator, job: Job) -> list[int]:
    """Draw from all of the job's datasets, so that a `limit` does not change the choice."""
    parameters = {
        "item_ids": job.missing["item_id"].to_list(),
        "sentence_ids": job.versions["sentence_id"].to_list(),
        "limit": N_SAMPLED_SENTENCES,
    }
    return coordinator.warehouse.query(internal_sql("precision_sample"), parameters)[
        "sentence_id"
    ].to_list()


def _sample_job(
    coordinator: Coordinator, job: Job, sentence_ids: list[int], *, with_surprisal: bool
) -> Job:
    """Return the job's conditions on the first item of each of these sentences, with no vectors."""
    items = coordinator.warehouse.query(
        "select min(item_id) as item_id from items "
        "where list_contains(?, sentence_id) group by sentence_id",
        [sentence_ids],
    )
    missing = items.with_columns(
        treatments=pl.lit(list(range(len(job.treatments)))), layers=pl.lit([])
    )
    versions = pl.DataFrame({"sentence_id": sentence_ids, "item_id": None}, VERSIONS_SCHEMA)
    return replace(
        job,
        missing=missing.cast(MISSING_SCHEMA),
        versions=versions if with_surprisal else versions.clear(),
    )
