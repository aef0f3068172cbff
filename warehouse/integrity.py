"""`check`: finding activation files that are missing or altered."""

import polars as pl

from agreebase.errors import AgreebaseError
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.store.folder import checksum
from agreebase.warehouse import Warehouse


def check(
    warehouse: Warehouse, *, run: str | None = None, progress: Progress = IN_NOTEBOOKS
) -> pl.DataFrame:
    """The files that fail their checksum: `run`, `shard_id`, `layer`, `path` and `problem`."""
    files = warehouse.query(
        "select * from activation_files where run = coalesce(?, run) order by run, shard_id, layer",
        [run],
    )
    problems = []
    with progress.task("checking", int(files["n_bytes"].sum()) // 2**20, "MiB") as advance:
        for path, n_bytes, sha256 in files.select("path", "n_bytes", "sha256").rows():
            problems.append(_problem(warehouse, path, n_bytes, sha256))
            advance(n_bytes // 2**20)
    found = files.select(
        "run", "shard_id", "layer", "path", problem=pl.Series(problems, dtype=pl.String)
    )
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
