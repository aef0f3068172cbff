"""Making damaged activation files again, in place and row for row."""

import re

import polars as pl

from agreebase.errors import AgreebaseError
from agreebase.ingest.jobs.coordinator import Job
from agreebase.ingest.jobs.plan import Plan, task_of
from agreebase.ingest.jobs.workers import Order
from agreebase.integrity import check
from agreebase.store.activations import write_layer
from agreebase.store.folder import checksum


def repair(job: Job) -> int:
    """Returns how many files were made again. One that a kill leaves half mended still fails its check."""
    warehouse, run = job.warehouse, job.run["run"]
    damaged = check(warehouse, run=run, progress=job.progress)
    for (shard_id,), files in damaged.group_by("shard_id", maintain_order=True):
        _remake(job, shard_id, sorted(files["layer"]))
    return len(damaged)


def _remake(job: Job, shard_id: int, layers: list[int]) -> None:
    warehouse, run = job.warehouse, job.run["run"]
    name = warehouse.query("select name from shards where shard_id = ?", [shard_id]).item()
    words = warehouse.query(
        "select sentence_id, position from activation_rows where shard_id = ? order by row_index", [shard_id]
    )
    items = warehouse.query("select item_id, sentence_id from items").join(words, on="sentence_id", how="semi")
    tasks = [task_of(row, ()) for row in Plan(warehouse, items, (), job.scratch).rows()]
    ((_, answer),) = job.workers.work([Order(layers, tasks)])
    made = pl.DataFrame(answer.words, words.schema, orient="row").with_row_index("row")
    rows = words.join(made, on=words.columns, maintain_order="left")["row"].to_numpy()
    if len(rows) != len(words) or not re.fullmatch("[0-9a-f]+", name):
        raise AgreebaseError(f"The run {run!r} has activations that cannot be made again. Remove it, and ingest anew.")
    folder = warehouse.store.run_folder(run) / name
    folder = warehouse.store.folder(*folder.relative_to(warehouse.store.root).parts)
    with warehouse.write(job.progress) as connection:
        for layer in layers:
            draft = write_layer(job.scratch, layer, answer.vectors[layer][rows])
            file = draft.replace(folder / draft.name)
            connection.execute(
                "update activation_files set path = ?, n_bytes = ?, sha256 = ? where shard_id = ? and layer = ?",
                [warehouse.store.reference(file), file.stat().st_size, checksum(file), shard_id, layer],
            )
