"""The requests that go on with a run, or bring its results up to date."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from agreebase.analyses.studies import Study, why_not_extensible, word_limit
from agreebase.diagnostics import Remedy
from agreebase.ingest.upgrade.outdated import format_5_max_words
from agreebase.job_records import stored_jobs
from agreebase.requests import (
    DEFAULT_MAX_WORDS,
    IngestRequest,
    InspectRequest,
    InterveneRequest,
    ModelRequest,
    ProbeRequest,
    Request,
    as_names,
)
from agreebase.runs import Run, sentence_items
from agreebase.warehouse import Warehouse

Step = IngestRequest | ProbeRequest | InterveneRequest | InspectRequest
"""A request that adds to a run's results."""


def advise(lead: str, run: Run, dataset: str, *steps: Step) -> Remedy:
    """Return these steps on one run and one dataset, or the reason why they cannot be taken.

    Args:
        lead: The words before the requests.
        run: The run that each step is to name.
        dataset: The dataset that each step is to name.
        steps: Requests that name neither yet.
    """
    if any(isinstance(step, ModelRequest) for step in steps):
        obstacle = why_not_extensible(run)
        if obstacle:
            return obstacle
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
    warehouse: Warehouse, run: Run, conditions: Iterable[str] | None = None
) -> IngestRequest:
    """Return an `ingest` that goes on with a run, and stores the layers that it has and no others.

    Args:
        warehouse: Where the run is.
        run: The run. The request does not name it yet: `advise` does that.
        conditions: The conditions to score, by default those that `ingest` chooses.
    """
    return IngestRequest(
        layers=",".join(map(str, warehouse.stored_layers(run.run))) or "none",
        conditions=None if conditions is None else as_names(conditions),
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
    """Return the steps that fit some probes again, with the options that they had.

    Args:
        warehouse: Where the probes are.
        run: Their run. The steps name neither it nor a dataset yet: `advise` does that.
        stale: Their rows of `probe_analyses`.
    """
    lacking: set[int] = set()
    steps: list[ProbeRequest] = []
    ordered = stale.sort("analysis", "layer", "analysis_id")
    for key, rows in ordered.group_by(Study._fields, maintain_order=True):
        fullest = Study(*key).fullest_layers(warehouse)
        for row in rows.to_dicts():
            if row["analysis"] == "layers" and row["layer"] not in fullest:
                lacking.add(row["layer"])  # A map leaves out a layer that lacks some sentences.
            _join(steps, _request_of_probe(row, run))
    if not lacking:
        return list(steps)
    # The other layers must keep up with these, since `ingest` scores any items that are waiting.
    return [ingest_layers(sorted(lacking.union(warehouse.stored_layers(run.run)))), *steps]


def _request_of_probe(row: Mapping[str, Any], run: Run) -> ProbeRequest:
    """Return the request that fits one row of `probe_analyses`."""
    usual_limit = word_limit(row["analysis"], DEFAULT_MAX_WORDS)
    # Format 5 lowered the limit for a wide model, without the user's asking.
    lowered_limit = min(usual_limit, format_5_max_words(run.width))
    is_default = row["max_words"] in (usual_limit, lowered_limit)
    is_same_study = all(row[f"test_{name}"] == row[name] for name in Study._fields[1:])
    return ProbeRequest(
        analyses=("custom" if row["analysis"] == "transfer" else row["analysis"],),
        layer=None if row["analysis"] == "layers" else row["layer"],
        split=row["split"],
        max_words=DEFAULT_MAX_WORDS if is_default else max(100, row["max_words"]),
        patterns=as_names(row["pattern"]),
        where=row["predicate"],
        label=row["label"],
        test_where=row["test_predicate"],
        test_dataset=None if is_same_study else row["test_dataset"],
    )


def _join(steps: list[ProbeRequest], new: ProbeRequest) -> None:
    """Add a step, or add its analysis to a step that has the same options."""
    for index, step in enumerate(steps):
        if vars(step) | {"analyses": ()} == vars(new) | {"analyses": ()}:
            steps[index] = replace(step, analyses=as_names(step.analyses + new.analyses))
            return
    steps.append(new)


def repeat_interventions(warehouse: Warehouse, run: Run, dataset: str) -> list[Step]:
    """Return the steps that repeat a run's stale interventions on a dataset, with their options."""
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
