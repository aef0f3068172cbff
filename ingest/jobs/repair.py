"""Making damaged activation files again, in place and row for row."""

import re

import numpy as np
import polars as pl

from agreebase.diagnostics import Diagnostic, Remedy
from agreebase.errors import AgreebaseError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.jobs.coordinator import Coordinator
from agreebase.ingest.jobs.job import MISSING_SCHEMA, Job
from agreebase.ingest.jobs.plan import Plan
from agreebase.ingest.jobs.rows import word_rows
from agreebase.integrity import check
from agreebase.requests import RemoveRunRequest
from agreebase.store.activations import write_layer
from agreebase.store.folder import checksum


def repair(coordinator: Coordinator) -> None:
    """Make a run's damaged files again. One that a kill leaves half mended stays damaged."""
    run = coordinator.run.run
    damaged = check(coordinator.warehouse, run=run, progress=coordinator.progress)
    for (shard_id,), files in damaged.group_by("shard_id", maintain_order=True):
        vectors = _compute_again(coordinator, shard_id, sorted(files["layer"]))
        _replace_files(coordinator, shard_id, vectors)
    if len(damaged):
        coordinator.progress.note(
            Diagnostic(
                f"{len(damaged):,} activation files of {run} were missing or damaged, and have "
                "been made again.",
                code="activations-repaired",
            )
        )


def _compute_again(coordinator: Coordinator, shard_id: int, layers: list[int]) -> dict[int, Matrix]:
    """Return a shard's vectors at each layer, each in its stored row.

    The rows of words that an update has dropped are zero.
    """
    warehouse = coordinator.warehouse
    stored = warehouse.query(
        "select sentence_id, position::bigint as position, item_id, row_index "
        "from activation_rows where shard_id = ? order by row_index",
        [shard_id],
    )
    owner = "item_id" if coordinator.run.has_item_vectors else "sentence_id"
    items = warehouse.query("select item_id, sentence_id from items")
    items = items.join(stored, on=owner, how="semi")
    missing = items.select("item_id", treatments=pl.lit([]), layers=pl.lit(layers))
    job = Job(label="mending", requests={}, missing=missing.cast(MISSING_SCHEMA))
    one_shard = Plan(warehouse, coordinator.run, job, lambda _: len(items), coordinator.scratch)
    ((_, result),) = coordinator.workers.work(one_shard.shards(), coordinator.precision)

    made = word_rows(result.words).with_row_index("row")
    matched = stored.join(made, on=["sentence_id", "position", "item_id"], nulls_equal=True)
    if len(matched) != len(stored):
        raise _beyond_repair(coordinator.run.run)
    places = matched["row_index"].to_numpy()
    vectors = {}
    for layer in layers:
        vectors[layer] = np.zeros((places.max() + 1, coordinator.run.width), np.float32)
        vectors[layer][places] = result.vectors[layer][matched["row"].to_numpy()]
    return vectors


def _replace_files(coordinator: Coordinator, shard_id: int, vectors: dict[int, Matrix]) -> None:
    warehouse = coordinator.warehouse
    store = warehouse.store
    name = warehouse.query("select name from shards where shard_id = ?", [shard_id]).item()
    if not re.fullmatch("[0-9a-f]+", name):  # The database may be someone else's.
        raise _beyond_repair(coordinator.run.run)
    run_folder = store.run_folder(coordinator.run.run)
    folder = store.folder(*run_folder.relative_to(store.root).parts, name)
    with warehouse.write(coordinator.progress) as connection:
        for layer, matrix in vectors.items():
            draft = write_layer(coordinator.scratch, layer, matrix)
            file = draft.replace(folder / draft.name)
            connection.execute(
                "update activation_files set path = ?, n_bytes = ?, sha256 = ? "
                "where shard_id = ? and layer = ?",
                [store.reference(file), file.stat().st_size, checksum(file), shard_id, layer],
            )


def _beyond_repair(run: str) -> AgreebaseError:
    return AgreebaseError(
        f"The run {run!r} has activations that cannot be made again.",
        code="beyond-repair",
        remedy=Remedy("Ingest it anew, after removing it", RemoveRunRequest(run=run)),
    )
