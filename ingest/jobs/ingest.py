"""`ingest`: run a model over the items, and store whatever the run still lacks."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from agreebase.errors import AgreebaseError
from agreebase.ingest.jobs.coordinator import Hardware, Job, Rows, model_of, open_job, stored_runs
from agreebase.ingest.jobs.plan import Plan, skipped_rows
from agreebase.ingest.jobs.repair import repair
from agreebase.ingest.jobs.workers import Order
from agreebase.ingest.models.files import FRENCH_SMALL, ModelFiles, find_model
from agreebase.ingest.scoring.tasks import Answer, Omission, Variant
from agreebase.masks import Condition, choose_conditions
from agreebase.progress import SILENT, Progress
from agreebase.warehouse import Warehouse

_DEFAULT_N_LAYERS = 5
_SPARE_BYTES = 64 * 2**20
_CUT = "its last words are past the context window, and have no vector"

_MISSING = """
with chosen as (
    select item_id, sentence_id from items where list_contains($datasets, dataset) order by item_id limit $limit
),

settled as (
    select item_id, list(condition) as conditions, bool_or(condition is null) as is_skipped
    from (
        select item_id, condition from scores where run = $run
        union all
        select item_id, condition from skipped where run = $run and experiment is null
    )
    group by item_id
),

stored as (
    select sentence_id, list(layer) as layers
    from (select distinct shard_id, sentence_id from activation_rows)
    inner join activation_files using (shard_id)
    where run = $run
    group by sentence_id
)

select item_id, sentence_id, coalesce(conditions, []) as done_conditions, coalesce(layers, []) as done_layers
from chosen
left join settled using (item_id)
left join stored using (sentence_id)
where is_skipped is not true
    and not (list_has_all(done_conditions, $conditions) and list_has_all(done_layers, $layers::integer[]))
"""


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
    trust_remote_code: bool = False,
    progress: Progress = SILENT,
    **hardware: Any,
) -> Ingested:
    """Score the items of `datasets` (the first `limit` of them) under `conditions` and `masks`, and keep `layers`.

    `layers` is "all", "last", "none" or numbers; by default five, evenly spaced. `hardware` is `device`,
    `workers`, `cluster` and `shard_size`. Only what the run lacks is computed.
    """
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
    if not model and run in runs:
        files = model_of(runs[run], trust_remote_code=trust_remote_code)
    else:
        files = find_model(model or _default_model(warehouse, datasets), trust_remote_code=trust_remote_code)
    run, dtype = _name_run(runs, files, run, dtype)
    with open_job(warehouse, run, files, dtype, where, progress) as job:
        if not job.can("takes_masks") and (refused := [c.name for c in chosen if c.name != "none"]):
            refusal = (
                f"{files.name} ({job.run['architecture']}) cannot take attention masks, so not {', '.join(refused)}."
            )
            if names is not None or masks:
                raise AgreebaseError(f"{refusal} Use --conditions none.")
            progress.note(f"{refusal} Only the condition none is scored.")
            chosen = chosen[:1]
        wanted = choose_layers(layers, job.run["n_layers"])
        if n_mended := repair(job):
            progress.note(f"{n_mended:,} activation files of {run} were missing or damaged, and have been made again.")
        return _fill(job, datasets, limit, chosen, wanted)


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


def _name_run(runs: dict[str, dict[str, Any]], files: ModelFiles, run: str | None, dtype: str) -> tuple[str, str]:
    """The run to add to, and its dtype. The same weights go on in the same run; changed ones start another."""
    if run is None:
        same = [r for r in runs.values() if r["fingerprint"] == files.fingerprint and dtype in ("auto", r["dtype"])]
        base = Path(files.name).name + ("" if dtype in ("auto", "float32") else f"-{dtype}")
        names = [base, f"{base}-{files.fingerprint[:8]}", f"{base}-{files.fingerprint[:8]}-{dtype}"]
        taken = sorted(same, key=lambda row: row["run"] not in names)
        run = taken[0]["run"] if taken else next((name for name in names if name not in runs), names[-1])
    return run, runs[run]["dtype"] if run in runs and dtype == "auto" else dtype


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


def _fill(
    job: Job, datasets: list[str], limit: int | None, conditions: list[Condition], layers: tuple[int, ...]
) -> Ingested:
    warehouse, run = job.warehouse, job.run["run"]
    names = [condition.name for condition in conditions]
    parameters = {"datasets": datasets, "limit": 2**62 if limit is None else limit, "run": run}
    missing = warehouse.query(_MISSING, parameters | {"conditions": names, "layers": list(layers)})
    _check_space(job, missing, layers)
    noted = set(warehouse.query("select item_id from skipped where run = ? and reason = ?", [run, _CUT])["item_id"])
    plan = Plan(warehouse, missing, conditions, job.scratch)
    result = Ingested(run, n_items=len(missing), layers=layers)

    def work(row: dict[str, Any]) -> tuple[list[Variant | Omission], Sequence[int]]:
        chosen = ((name, plan.words(row, name)) for name in names if name not in row["done_conditions"])
        steps = [Omission(row["item_id"], name, w) if isinstance(w, str) else Variant(name, w) for name, w in chosen]
        return steps, tuple(layer for layer in layers if layer not in row["done_layers"])

    def to_rows(order: Order, answer: Answer) -> Rows:
        skipped = skipped_rows(order, answer)
        result.skipped.update((row["condition"], row["reason"]) for row in skipped)
        result.n_predictions += len(answer.scores)
        result.n_words += len(answer.words)
        for item_id in set(answer.cut_items) - noted:
            skipped.append(order.origins[item_id] | {"reason": _CUT, "experiment": "activations"})
        return {"scores": [score._asdict() for score in answer.scores], "skipped": skipped}

    job.carry_out(f"scoring {run}", plan, work, to_rows, conditions)
    return result


def _check_space(job: Job, missing: pl.DataFrame, layers: tuple[int, ...]) -> None:
    if not layers or missing.is_empty():
        return
    lengths = job.warehouse.query("select sentence_id, count(*) as n_words from tokens group by sentence_id")
    n_missing = len(layers) - pl.col("done_layers").list.set_intersection(list(layers)).list.len().cast(pl.Int64)
    n_vectors = missing.unique("sentence_id").join(lengths, on="sentence_id").select(n_missing.dot("n_words")).item()
    needed, free = n_vectors * job.run["width"] * 2, shutil.disk_usage(job.scratch).free
    if needed + _SPARE_BYTES > free:
        raise AgreebaseError(
            f"The activations need {needed / 1e6:,.0f} MB, and the disk has {free / 1e6:,.0f} MB free. "
            "Keep fewer with --layers last or --layers none, or score fewer items with --limit."
        )
    if needed:
        job.progress.note(f"Layers {', '.join(map(str, layers))} will take about {needed / 1e6:,.1f} MB.")
