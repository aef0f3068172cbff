"""What a report lacks of a study, with the command that fills the gap, or the reason why none can."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from agreebase.analyses.advice import (
    Step,
    advise,
    ingest_layers,
    ingest_scores,
    refit_probes,
    repeat_interventions,
)
from agreebase.analyses.obstacles import Obstacles
from agreebase.analyses.studies import Study
from agreebase.reports.commands import CommandLine
from agreebase.reports.study_results import StudyResults
from agreebase.requests import (
    InterveneRequest,
    ProbeRequest,
)


class Gap(NamedTuple):
    study: Study
    text: str
    command: str | None = None


def _filled_by(results: StudyResults, text: str, *steps: Step) -> Gap:
    remedy = advise("", results.run, results.study.dataset, *steps)
    rendered = remedy.render(CommandLine(results.warehouse.path))
    return (
        Gap(results.study, f"{text} {rendered}")
        if remedy.lead
        else Gap(results.study, text, rendered)
    )


def _by_obstacle(
    names: Iterable[str], obstacle_to: Callable[[str], str | None]
) -> dict[str | None, list[str]]:
    groups: dict[str | None, list[str]] = {}
    for name in names:
        groups.setdefault(obstacle_to(name), []).append(name)
    return groups


def no_accuracy(results: StudyResults) -> Gap:
    words = ingest_scores(results.warehouse, results.run, ["none"])
    return _filled_by(results, "No unmasked scores.", words)


def no_masks(results: StudyResults) -> Gap:
    if obstacle := results.answers.obstacle(results.study, Obstacles.to_masks):
        return Gap(results.study, f"No mask's effect can be measured. {obstacle}")
    return _filled_by(
        results, "No mask's effect is measured.", ingest_scores(results.warehouse, results.run)
    )


def probe_gaps(results: StudyResults, undrawn: Sequence[str]) -> Iterator[Gap]:
    """`undrawn` are the analyses that have no chart."""
    warehouse, study, done = (
        results.warehouse,
        results.study,
        {row["analysis"] for row in results.analyses},
    )
    missing = [name for name in undrawn if name not in done]
    for obstacle, names in _by_obstacle(
        missing, partial(results.answers.obstacle, study, Obstacles.to_probe)
    ).items():
        if obstacle:
            yield Gap(study, f"Cannot be probed: {', '.join(names)}. {obstacle}")
        else:
            first = [] if results.fullest_layers else [ingest_layers()]
            yield _filled_by(
                results,
                f"Not probed: {', '.join(names)}.",
                *first,
                ProbeRequest(analyses=tuple(names)),
            )
    if stale := [row for row in results.analyses if row["is_stale"]]:
        text = f"These probes are out of date: {', '.join(sorted({row['analysis'] for row in stale}))}."
        yield _filled_by(
            results,
            text,
            *refit_probes(warehouse, results.run, pl.DataFrame(stale, infer_schema_length=None)),
        )
    if small := [name for name in undrawn if name in done]:
        yield Gap(study, f"Too few items for: {', '.join(small)}.")


def intervention_gaps(results: StudyResults, undrawn: Sequence[str]) -> Iterator[Gap]:
    """`undrawn` are the experiments that have no chart."""
    warehouse, study, run = results.warehouse, results.study, results.run
    for obstacle, names in _by_obstacle(
        undrawn, partial(results.answers.obstacle, study, Obstacles.to_experiment)
    ).items():
        if obstacle:
            yield Gap(study, f"Cannot be run: {', '.join(names)}. {obstacle}")
            continue
        # Erasure needs a stored layer, and in a masked model one that a block still reads.
        layers = results.fullest_layers if "erase" in names else [0]
        first = [ingest_layers()] if not layers or min(layers) > run.last_editable_layer else []
        yield _filled_by(
            results,
            f"Not run: {', '.join(names)}.",
            *first,
            InterveneRequest(experiments=tuple(names)),
        )
    done = results.answers.by_study(
        "select distinct run, dataset, phenomenon, feature, experiment from interventions where is_stale"
    )
    if stale := sorted(row["experiment"] for row in done[study]):
        steps = repeat_interventions(warehouse, run, study.dataset)
        yield _filled_by(results, f"Older than some of the items: {', '.join(stale)}.", *steps)
