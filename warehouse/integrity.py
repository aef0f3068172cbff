"""`check`: finding activation files that are missing or altered, and forgetting them so that they are made again."""

from pathlib import PurePosixPath

import polars as pl

from agreebase.errors import AgreebaseError
from agreebase.progress import SILENT, Progress
from agreebase.store import checksum
from agreebase.warehouse import Warehouse


def check(warehouse: Warehouse, *, run: str | None = None, progress: Progress = SILENT) -> pl.DataFrame:
    """The activation files that fail their checksum: `run`, `layer`, `path` and `problem`. Nothing is changed."""
    files = warehouse.query(
        "select * from activation_files where run = coalesce(?, run) order by run, shard_id, layer", [run]
    )
    problems = []
    with progress.task("checking", int(files["n_bytes"].sum()) // 2**20, "MiB") as advance:
        for path, n_bytes, sha256 in files.select("path", "n_bytes", "sha256").rows():
            problems.append(_problem(warehouse, path, n_bytes, sha256))
            advance(n_bytes // 2**20)
    found = files.select("run", "layer", "path", problem=pl.Series(problems, dtype=pl.String))
    return found.drop_nulls("problem")


def _problem(warehouse: Warehouse, path: str, n_bytes: int, sha256: str) -> str | None:
    try:
        file = warehouse.store.locate(path)
    except AgreebaseError:
        return "outside the store"
    if not file.is_file():
        return "missing"
    if file.stat().st_size < n_bytes:
        return "truncated"
    return "altered" if checksum(file) != sha256 else None


def forget_damaged(warehouse: Warehouse, run: str, progress: Progress = SILENT) -> list[int]:
    """Drop a run's damaged files from the database and the store. Returns their layers.

    Probes of those layers may have read damaged vectors, so they are marked stale.
    """
    damaged = check(warehouse, run=run, progress=progress)
    if damaged.is_empty():
        return []
    layers = sorted(set(damaged["layer"]))
    with warehouse.write(progress) as connection:
        connection.execute(
            "delete from activation_files where list_contains(?, path) and run = ?",
            [list(damaged["path"]), run],
        )
        connection.execute("delete from activation_rows where shard_id not in (select shard_id from activation_files)")
        connection.execute(
            "update probe_analyses set inputs = 'stale' where run = ? and list_contains(?, layer)",
            [run, layers],
        )
    for path in damaged.filter(pl.col("problem").is_in(["truncated", "altered"]))["path"]:
        if PurePosixPath(path).suffix == ".npy":
            warehouse.store.locate(path).unlink()
    progress.note(f"{len(damaged):,} activation files of {run} were missing or damaged, and will be made again.")
    return layers
