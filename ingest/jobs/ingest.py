"""`ingest`: run a model over the items, and store whatever the run still lacks."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from agreebase import history
from agreebase.database.sqltext import internal_sql
from agreebase.errors import AgreebaseError, require_utf8
from agreebase.families import check_family, set_family
from agreebase.ingest.jobs import run_choice
from agreebase.ingest.jobs.coordinator import Coordinator, open_run
from agreebase.ingest.jobs.job import MISSING_SCHEMA, Job
from agreebase.ingest.jobs.repair import repair
from agreebase.ingest.jobs.workers import Hardware
from agreebase.ingest.models.spec import FRENCH_SMALL, ModelSpec
from agreebase.ingest.scoring.batches import Treatment
from agreebase.masks import Condition, built_in, choose_conditions
from agreebase.progress import SILENT, Progress
from agreebase.runs import stored_runs
from agreebase.warehouse import Warehouse

_DEFAULT_N_LAYERS = 5
_SPARE_BYTES = 64 * 2**20


@dataclass
class Ingested:
    """What one call added."""

    run: str
    n_items: int = 0
    n_predictions: int = 0
    n_words: int = 0
    layers: Sequence[int] = ()
    skipped: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    """By condition (None for whole items) and reason."""


@dataclass(frozen=True)
class _Request:
    datasets: list[str]
    limit: int | None
    conditions: list[Condition]
    layers: tuple[int, ...]


def ingest(
    warehouse: Warehouse,
    model: str | Path | None = None,
    *,
    run: str | None = None,
    datasets: str | Sequence[str] | None = None,
    limit: int | None = None,
    layers: str | Sequence[int] | None = None,
    conditions: str | Sequence[str] | None = None,
    masks: Mapping[str, str] | None = None,
    dtype: str = "auto",
    revision: str | None = None,
    adapter: str | Path | None = None,
    family: str | None = None,
    step: int | None = None,
    trust_remote_code: bool = False,
    progress: Progress = SILENT,
    **hardware: Any,
) -> Ingested:
    """Score the items of `datasets` (the first `limit` of them) under `conditions` and `masks`, and keep `layers`.

    `layers` is "all", "last", "none" or numbers; by default five, evenly spaced. `revision` is a branch, tag or
    commit on the Hub, and `adapter` a LoRA adapter. Runs of one `family` and `step` are seeds of one model.
    `hardware` is `device`, `max_memory`, `workers`, `cluster` and `shard_size`. Only what the run lacks is computed.
    """
    require_utf8(run, family, model, adapter)
    check_family(family, step)
    datasets = warehouse.names("dataset", datasets)
    if not warehouse.query("select 1 from items where list_contains(?::varchar[], dataset) limit 1", [datasets]).height:
        raise AgreebaseError(
            "There are no items to score. `agreebase add FILE` adds some; `status` shows what is there."
        )
    names = [name.strip() for name in conditions.split(",")] if isinstance(conditions, str) else conditions
    chosen = choose_conditions(warehouse, names, masks)
    choose_layers(layers, None)
    runs, where = stored_runs(warehouse), Hardware(**hardware)
    if run is not None and not run.strip():
        raise AgreebaseError("A run's name cannot be empty.")
    stored, is_labelled = runs.get(run or ""), (family, step) != (None, None)
    if stored and is_labelled and limit == 0 and not (model or revision or adapter):
        # Its model may be gone, or the run outdated: neither stands in the way of a label.
        with warehouse.write(progress) as connection:
            set_family(connection, stored.run, family, step)
        return Ingested(stored.run)
    name = str(model or (stored.model if stored else _default_model(warehouse, datasets)))
    own_adapter = stored.adapter if stored else None
    spec = ModelSpec(name, revision, str(adapter) if adapter else own_adapter, dtype, trust_remote_code)
    if stored and not (model or revision or adapter):
        files = run_choice.files_of(warehouse, stored, trust_remote_code=trust_remote_code)
    else:
        files = run_choice.find_files(warehouse, runs, spec, run)
    require_utf8(files.name, files.adapter)
    run = run or run_choice.name_run(runs, spec, files)
    with open_run(warehouse, run, files, dtype, where, progress, run_choice.asked_as(spec)) as coordinator:
        if not coordinator.run.can("takes_masks") and (refused := [c.name for c in chosen if c.name != "none"]):
            what = f"{files.name} ({coordinator.run.architecture})"
            refusal = f"{what} cannot take attention masks, so not {', '.join(refused)}."
            if names is not None or masks:
                raise AgreebaseError(f"{refusal} Use --conditions none.")
            progress.note(f"{refusal} Only the condition none is scored.")
            chosen = chosen[:1]
        wanted = choose_layers(layers, coordinator.run.n_layers)
        if is_labelled:
            coordinator.run = replace(coordinator.run, family=family, step=step)
            with warehouse.write(progress) as connection:
                set_family(connection, run, family, step)
        if n_mended := repair(coordinator):
            progress.note(f"{n_mended:,} activation files of {run} were missing or damaged, and have been made again.")
        return _fill(coordinator, _Request(datasets, limit, chosen, wanted))


def _default_model(warehouse: Warehouse, datasets: list[str]) -> str:
    others = warehouse.query(
        "select distinct dataset from files where list_contains(?, dataset) and language != 'fr' "
        "and dataset in (select dataset from items)",
        [datasets],
    )["dataset"]
    if len(others):
        raise AgreebaseError(
            f"The bundled model reads French, and {', '.join(sorted(others))} is not in French. "
            "Name a model, such as --model openai-community/gpt2, or choose a --dataset."
        )
    return FRENCH_SMALL


def choose_layers(layers: str | Sequence[int] | None, n_layers: int | None) -> tuple[int, ...]:
    """With `n_layers` None, this only checks the form of `layers`."""
    last = n_layers or 0
    if layers is None:
        return tuple(sorted({round(last * step / (_DEFAULT_N_LAYERS - 1)) for step in range(_DEFAULT_N_LAYERS)}))
    if layers in ("all", "none"):
        return tuple(range(last + 1)) if layers == "all" else ()
    try:
        parts = layers.split(",") if isinstance(layers, str) else layers
        chosen = sorted({last if str(part).strip() == "last" else int(part) for part in parts})
    except ValueError:
        raise AgreebaseError(f"--layers takes all, last, none, or numbers such as 0,4,8; not {layers!r}.") from None
    if n_layers is not None and (outside := [layer for layer in chosen if not 0 <= layer <= n_layers]):
        raise AgreebaseError(f"There is no layer {outside[0]}: the model has 0 (the embeddings) to {n_layers}.")
    return tuple(chosen)


def _fill(coordinator: Coordinator, request: _Request) -> Ingested:
    run, job = coordinator.run.run, _missing(coordinator, request)
    _check_space(coordinator, job.missing)
    tally = coordinator.complete(job, lambda: _missing(coordinator, request))
    commands = [history.Command(run, *own) for own in job.arguments.items()]
    history.finish(coordinator.warehouse, commands, coordinator.progress)
    return Ingested(run, len(job.missing), tally.n_scores, tally.n_words, request.layers, tally.skipped)


def _missing(coordinator: Coordinator, request: _Request) -> Job:
    run, names = coordinator.run.run, [condition.name for condition in request.conditions]
    chosen = {"datasets": request.datasets, "limit": 2**62 if request.limit is None else request.limit}
    wanted = {"run": run, "band": coordinator.band.width, "conditions": names, "layers": list(request.layers)}
    return Job(
        label=f"scoring {run}",
        arguments=_arguments(coordinator.warehouse, request, chosen["limit"]),
        missing=coordinator.warehouse.query(internal_sql("missing_scores"), chosen | wanted).cast(MISSING_SCHEMA),
        treatments=[Treatment(name) for name in names],
        words=request.conditions,
    )


def _arguments(warehouse: Warehouse, request: _Request, limit: object) -> dict[str, list[str]]:
    """For each dataset, the command that scores just its share of the first `limit` items."""
    names = [condition.name for condition in request.conditions]
    options = {
        "--layers": ",".join(map(str, request.layers)) or "none",
        "--conditions": None if set(names) == set(built_in()) else ",".join(names),
        "--mask": [f"{own.name}={own.predicate}" for own in request.conditions if own.name not in built_in()],
    }
    shares = warehouse.query(internal_sql("dataset_limits"), {"datasets": request.datasets, "limit": limit})
    return {dataset: ["ingest", *history.flags(options | {"--limit": n})] for dataset, n in shares.rows()}


def _check_space(coordinator: Coordinator, missing: pl.DataFrame) -> None:
    layers = sorted(missing["layers"].explode(empty_as_null=False).unique())
    if not layers:
        return
    lengths = coordinator.warehouse.query(
        "select item_id, sentence_id, count(*) as n_words from items inner join tokens using (sentence_id) group by all"
    )
    sentences = missing.join(lengths, on="item_id").unique("sentence_id")
    n_vectors = sentences.select(pl.col("layers").list.len().cast(pl.Int64).dot("n_words")).item()
    needed, free = n_vectors * coordinator.run.width * 2, shutil.disk_usage(coordinator.scratch).free
    if needed + _SPARE_BYTES > free:
        raise AgreebaseError(
            f"The activations need {needed / 1e6:,.0f} MB, and the disk has {free / 1e6:,.0f} MB free. "
            "Keep fewer with --layers last or --layers none, or score fewer items with --limit."
        )
    coordinator.progress.note(f"Layers {', '.join(map(str, layers))} will take about {needed / 1e6:,.1f} MB.")
