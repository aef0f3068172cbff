"""Making damaged activation files again, in place and row for row."""

import re

import polars as pl

from agreebase.diagnostics import Remedy
from agreebase.errors import AgreebaseError
from agreebase.ingest.jobs.coordinator import Coordinator
from agreebase.ingest.jobs.job import MISSING_SCHEMA, Job
from agreebase.ingest.jobs.plan import Plan
from agreebase.ingest.jobs.rows import word_rows
from agreebase.integrity import check
from agreebase.requests import (
    RemoveRunRequest,
)
from agreebase.store.activations import write_layer
from agreebase.store.folder import checksum


def repair(coordinator: Coordinator) -> int:
    """Returns how many files were made again. One that a kill leaves half mended still fails its check."""
    damaged = check(coordinator.warehouse, run=coordinator.run.run, progress=coordinator.progress)
    for (shard_id,), files in damaged.group_by("shard_id", maintain_order=True):
        _remake(coordinator, shard_id, sorted(files["layer"]))
    return len(damaged)


def _remake(coordinator: Coordinator, shard_id: int, layers: list[int]) -> None:
    warehouse, run, scratch = coordinator.warehouse, coordinator.run.run, coordinator.scratch
    name = warehouse.query("select name from shards where shard_id = ?", [shard_id]).item()
    words = warehouse.query(
        "select sentence_id, position::bigint as position, item_id from activation_rows "
        "where shard_id = ? order by row_index",
        [shard_id],
    )
    owner = "item_id" if coordinator.run.has_item_vectors else "sentence_id"
    items = warehouse.query("select item_id, sentence_id from items").join(
        words, on=owner, how="semi"
    )
    missing = items.select("item_id", treatments=pl.lit([]), layers=pl.lit(layers)).cast(
        MISSING_SCHEMA
    )
    job = Job(label="mending", requests={}, missing=missing)
    plan = Plan(warehouse, coordinator.run, job, lambda _: len(missing), scratch)
    ((_, result),) = coordinator.workers.work(plan.shards(), coordinator.precision)
    made = word_rows(result.words).with_row_index("row")
    rows = words.join(made, on=words.columns, nulls_equal=True, maintain_order="left")[
        "row"
    ].to_numpy()
    if len(rows) != len(words) or not re.fullmatch("[0-9a-f]+", name):
        raise AgreebaseError(
            f"The run {run!r} has activations that cannot be made again.",
            code="beyond-repair",
            remedy=Remedy("Ingest it anew, after removing it", RemoveRunRequest(run=run)),
        )
    folder = warehouse.store.run_folder(run) / name
    folder = warehouse.store.folder(*folder.relative_to(warehouse.store.root).parts)
    with warehouse.write(coordinator.progress) as connection:
        for layer in layers:
            draft = write_layer(scratch, layer, result.vectors[layer][rows])
            file = draft.replace(folder / draft.name)
            connection.execute(
                "update activation_files set path = ?, n_bytes = ?, sha256 = ? where shard_id = ? and layer = ?",
                [
                    warehouse.store.reference(file),
                    file.stat().st_size,
                    checksum(file),
                    shard_id,
                    layer,
                ],
            )
