"""`intervene`: experiments that go past the paper's four masks."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from agreebase.analyses.interventions import attention
from agreebase.analyses.interventions.experiment import Experiment
from agreebase.analyses.interventions.outcomes import Outcomes
from agreebase.analyses.obstacles import Obstacles
from agreebase.analyses.studies import Names, Study, find_studies
from agreebase.conditions import check_predicate
from agreebase.database.connections import quick_reads
from agreebase.errors import AgreebaseError
from agreebase.ingest.jobs.coordinator import open_run
from agreebase.ingest.jobs.run_choice import files_of, own_runs
from agreebase.ingest.jobs.workers import Hardware
from agreebase.ingest.models.spec import ModelSpec
from agreebase.job_records import JobRecord, finish_jobs
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.requests import (
    DEFAULT_MAX_WORDS,
    OPTIONS_OF_EXPERIMENTS,
    InterveneRequest,
)
from agreebase.runs import stored_runs
from agreebase.warehouse import Warehouse

if TYPE_CHECKING:
    from torch.nn import Module

EXPERIMENTS = ("words", "layers", "heads", "erase", "patch", "direction")
DEFAULT_WORDS = "region = 'context' or in_controller_group"
"""Those that are erased, or swapped along a direction."""


@quick_reads()
def intervene(
    warehouse: Warehouse,
    experiments: str | Sequence[str],
    *,
    runs: Names = None,
    datasets: Names = None,
    limit: int | None = None,
    conditions: Sequence[str] = (),
    window: int | None = None,
    top: int | None = None,
    layer: int | None = None,
    where: str | None = None,
    model: "Module | None" = None,
    tokenizer: Any = None,
    vocabulary: Any = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    max_memory: int | str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    shard_size: int | None = None,
    progress: Progress = IN_NOTEBOOKS,
) -> Outcomes:
    """Run experiments on a seeded sample of `limit` items of each study, and store what is missing.

    `conditions` are the masks of "layers" and "heads", `window` the blocks masked at once, and `top` the heads
    masked together. "erase" and "direction" change the words for which `where` is true (the context and the
    controller's group) at `layer` (the middle one). "patch" takes each word and layer in turn, unless those are given.
    `hardware` is as for `ingest`. `model` is the loaded model that `ingest` was given, and chooses
    the runs of its weights; they keep its `tokenizer` or `vocabulary`.
    """
    experiments = (
        [experiments] if isinstance(experiments, str) else list(dict.fromkeys(experiments))
    )
    conditions = [conditions] if isinstance(conditions, str) else conditions
    request = InterveneRequest(
        experiments=tuple(experiments),
        limit=limit,
        conditions=tuple(conditions),
        window=window,
        top=top,
        layer=layer,
        where=where,
        device=device,
        max_memory=max_memory,
        workers=workers,
        cluster=cluster,
        shard_size=shard_size,
    )
    if where:
        check_predicate(warehouse, where)
    outcomes = Outcomes(warehouse.path, experiments)
    refusals: dict[str, list[str]] = {name: [] for name in experiments}
    own = (
        {}
        if model is None
        else own_runs(warehouse, warehouse.names("run", runs), model, tokenizer, vocabulary)
    )
    found = find_studies(warehouse, runs or list(own), datasets)
    for run, together in itertools.groupby(found, key=lambda study: study.run):
        studies, stored = list(together), stored_runs(warehouse)[run]
        files = own.get(run) or files_of(warehouse, stored, trust_remote_code=trust_remote_code)
        if files.fingerprint != stored.fingerprint:
            raise AgreebaseError(
                f"The weights of {stored.model} have changed since the run {run!r}. Choose a later --run."
            )
        erasing = studies if "erase" in experiments else []
        erased_layers = {
            study: _prepare_erasure(warehouse, study, layer, progress) for study in erasing
        }
        with open_run(
            warehouse, run, files, ModelSpec(stored.model), Hardware.of(request), progress
        ) as coordinator:
            commands = []
            for name, study in itertools.product(experiments, studies):
                options = {
                    option: getattr(request, option)
                    for option, users in OPTIONS_OF_EXPERIMENTS.items()
                    if name in users
                }
                if name in ("erase", "direction"):
                    options["where"] = where or DEFAULT_WORDS
                arguments = InterveneRequest(
                    experiments=(name,),
                    limit=limit,
                    runs=(run,),
                    datasets=(study.dataset,),
                    **options,
                )
                commands.append(JobRecord(run, study.dataset, arguments))
                experiment = Experiment(name, coordinator, study, arguments)
                if experiment.items().is_empty():
                    progress.note(
                        f"{study}: left out. {Obstacles(warehouse, stored, study).to_targets()}"
                    )
                    continue
                if name == "words":
                    attention.words(experiment, limit)
                elif name == "layers":
                    attention.layers(experiment, limit, conditions, window)
                elif name == "heads":
                    attention.heads(experiment, limit, conditions, top or attention.N_TOP_HEADS)
                elif refusal := _edit_states(
                    experiment, limit, erased_layers.get(study) if name == "erase" else layer, where
                ):
                    refusals[name].append(refusal)
                    continue
                outcomes[name].append(experiment.outcome)
            finish_jobs(warehouse, commands, progress)
    for name, own_refusals in refusals.items():
        if own_refusals and not outcomes[name]:
            raise AgreebaseError(own_refusals[0])
        for refusal in own_refusals:
            progress.note(refusal)
    return outcomes


def _edit_states(
    experiment: Experiment, limit: int | None, layer: int | None, where: str | None
) -> str | None:
    """Returns why the study was refused, if it was. Each experiment imports libraries that the others do not need."""
    if experiment.name == "patch":
        from agreebase.analyses.interventions.patch import patch

        return patch(experiment, limit, layer, where)
    if experiment.name == "direction":
        from agreebase.analyses.interventions.direction import direction

        return direction(experiment, limit, layer, where or DEFAULT_WORDS)
    from agreebase.analyses.interventions.erasure import erase

    return erase(experiment, limit, layer or 0, where or DEFAULT_WORDS)


def _prepare_erasure(
    warehouse: Warehouse, study: Study, layer: int | None, progress: Progress
) -> int:
    """The layer to erase at, with the sparse probe fitted there."""
    from agreebase.analyses.probes.probe import probe

    if layer is None and (stored := study.fullest_layers(warehouse)):
        layer = stored[(len(stored) - 1) // 2]
    earlier = f"from probe_analyses where {study.sql()} and layer = ? and analysis = 'sparse' and split = 'sentence'"
    max_words = (
        warehouse.query(f"select max(max_words) {earlier}", [layer]).item() or DEFAULT_MAX_WORDS
    )
    probe(
        warehouse,
        "sparse",
        runs=study.run,
        datasets=study.dataset,
        layer=layer,
        max_words=max_words,
        progress=progress,
    )
    return layer or 0
