"""`check`: finds the activation files that are missing or altered."""

import polars as pl

from agreebase.errors import AgreebaseError
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.store.folder import checksum
from agreebase.warehouse import Warehouse


def check(
    warehouse: Warehouse, *, run: str | None = None, progress: Progress = IN_NOTEBOOKS
) -> pl.DataFrame:
    """Compare each activation file with the checksum that the database has for it.

    Args:
        warehouse: What to check.
        run: Check only this run's files.
        progress: Hears how much has been read.

    Returns:
        A row for each damaged file, with `run`, `shard_id`, `layer`, `path` and `problem`. The
        problem is "missing", "truncated", "altered" or "outside the store".
    """
    files = warehouse.query(
        "select * from activation_files where run = coalesce(?, run) order by run, shard_id, layer",
        [run],
    )
    problems = []
    with progress.task("checking", int(files["n_bytes"].sum()) // 2**20, "MiB") as advance:
        for path, n_bytes, sha256 in files.select("path", "n_bytes", "sha256").rows():
            problems.append(_problem(warehouse, path, n_bytes, sha256))
            advance(n_bytes // 2**20)
    checked = files.select(
        "run", "shard_id", "layer", "path", problem=pl.Series(problems, dtype=pl.String)
    )
    return checked.drop_nulls("problem")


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
