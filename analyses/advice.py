"""The requests that go on with a run, or bring its results up to date."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from agreebase.analyses.studies import Study
from agreebase.analyses.word_limits import is_default_limit
from agreebase.diagnostics import Remedy
from agreebase.ingest.jobs.absence import why_absent
from agreebase.job_records import stored_jobs
from agreebase.requests import (
    DEFAULT_MAX_WORDS,
    IngestRequest,
    InterveneRequest,
    ModelRequest,
    ProbeRequest,
    Request,
    as_names,
)
from agreebase.runs import Run, sentence_items
from agreebase.warehouse import Warehouse

Step = IngestRequest | ProbeRequest | InterveneRequest


def advise(lead: str, run: Run, dataset: str, *steps: Step) -> Remedy:
    """Return these steps on one run and one dataset, or the reason why they cannot be taken.

    Args:
        lead: The words before the requests.
        run: The run that each step is to name.
        dataset: The dataset that each step is to name.
        steps: Requests that name neither yet.
    """
    if any(isinstance(step, ModelRequest) for step in steps):
        if run.outdated:
            return Remedy(f"The run {run.run} is outdated, and cannot be extended.")
        absence = why_absent(run)
        if absence:
            return absence
    requests: list[Request] = []
    for step in steps:
        if isinstance(step, IngestRequest):
            step = replace(step, run=run.run, datasets=(dataset,))
        else:
            step = replace(step, runs=(run.run,), datasets=(dataset,))
        if step not in requests:
            requests.append(step)
    return Remedy(lead, *requests)


def ingest_scores(
    warehouse: Warehouse,
    run: Run,
    conditions: Iterable[str] | None = None,
    *,
    surprisal: bool = False,
) -> IngestRequest:
    """Return an `ingest` of these conditions that keeps the run's layers, and no others."""
    return IngestRequest(
        layers=",".join(map(str, warehouse.stored_layers(run.run))) or "none",
        conditions=None if conditions is None else as_names(conditions),
        surprisal=surprisal,
    )


def ingest_layers(layers: Iterable[int] = ()) -> IngestRequest:
    """Return an `ingest` that stores these layers, or else the usual ones, and scores no mask."""
    return IngestRequest(conditions=("none",), layers=",".join(map(str, layers)) or None)


def n_without_sentences(warehouse: Warehouse, run: Run, dataset: str) -> int:
    """Count the scored items that need the score of their whole sentences too."""
    return int(sentence_items(warehouse, run, [dataset])["is_waiting"].sum())


def how_to_score_sentences(warehouse: Warehouse, run: Run, dataset: str) -> Remedy:
    """Return the remedy for a run that `n_without_sentences` finds lacking."""
    return advise("To score the sentences", run, dataset, ingest_scores(warehouse, run, ["none"]))


def refit_probes(warehouse: Warehouse, run: Run, stale: pl.DataFrame) -> list[Step]:
    """Return the steps that fit these rows of `probe_analyses` again, with their own options."""
    lacking: set[int] = set()
    steps: list[ProbeRequest] = []
    ordered = stale.sort("analysis", "layer", "analysis_id")
    for key, rows in ordered.group_by(Study._fields, maintain_order=True):
        fullest = Study(*key).fullest_layers(warehouse)
        for row in rows.to_dicts():
            is_map = row["analysis"] == "layers"
            if is_map and row["layer"] not in fullest:
                lacking.add(row["layer"])  # A map leaves out a layer that lacks some sentences.
            is_usual = is_default_limit(row["analysis"], run.width, row["max_words"])
            step = ProbeRequest(
                analyses=(row["analysis"],),
                layer=None if is_map else row["layer"],
                split=row["split"],
                max_words=DEFAULT_MAX_WORDS if is_usual else max(100, row["max_words"]),
                patterns=as_names(row["pattern"]),
                where=row["predicate"],
                label=row["label"],
            )
            _join(steps, step)
    if not lacking:
        return list(steps)
    # The other layers must keep up with these, since `ingest` scores any items that are waiting.
    return [ingest_layers(sorted(lacking.union(warehouse.stored_layers(run.run)))), *steps]


def _join(steps: list[ProbeRequest], new: ProbeRequest) -> None:
    """Add a step, or add its analysis to a step that has the same options."""
    for index, step in enumerate(steps):
        if vars(step) | {"analyses": ()} == vars(new) | {"analyses": ()}:
            steps[index] = replace(step, analyses=as_names(step.analyses + new.analyses))
            return
    steps.append(new)


def repeat_interventions(warehouse: Warehouse, run: Run, dataset: str) -> list[Step]:
    """Return the steps that bring the stale interventions up to date, with their own options."""
    stale = warehouse.query(
        "select distinct experiment, first_layer, predicate from interventions "
        "where is_stale and run = ? and dataset = ? order by all",
        [run.run, dataset],
    )
    recorded = [job.request for job in stored_jobs(warehouse, [run.run], [dataset])]
    steps: list[Step] = []
    for name in stale["experiment"].unique(maintain_order=True):
        earlier = [
            request
            for request in recorded
            if isinstance(request, InterveneRequest) and request.experiments == (name,)
        ]
        earlier = earlier or [InterveneRequest(experiments=(name,))]
        if name != "erase":
            steps += earlier
            continue
        # The default layer changes as layers are stored, so each erasure names its own.
        for _, layer, predicate in stale.filter(experiment=name).rows():
            steps.append(replace(earlier[-1], layer=layer, where=predicate))
    return steps
