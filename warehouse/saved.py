"""The tables and figures that were saved with `-o`, each with the question that gave it."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from agreebase.database.rows import flattened
from agreebase.database.schema import take_ids
from agreebase.diagnostics import Diagnostic
from agreebase.errors import AgreebaseError, readable
from agreebase.paths import path_from
from agreebase.requests import Request

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

_PATIENCE = 1.0
"""The seconds to wait for a process that holds the database. The user is waiting for a table."""


class Saved(NamedTuple):
    """A question, and the files that one command saved of its answer.

    Attributes:
        job_id: Its place among the warehouse's jobs.
        request: The question. If runs or datasets have come since, it names the earlier ones.
        kinds: The format of each file, by its whole path.
        raw: Whether CSV kept as it is the text that a spreadsheet would run.
        runs: The runs that it could draw on.
        datasets: Likewise.
        checksum: That of its rows.
    """

    job_id: int
    request: Request
    kinds: dict[Path, str]
    raw: bool
    runs: list[str]
    datasets: list[str]
    checksum: str


def checksum_of_rows(rows: pl.DataFrame) -> str:
    """Return a checksum of a table, whatever the order of its rows and its last decimals."""
    plain = pl.DataFrame([flattened(column) for column in rows])
    lines = plain.write_csv(float_precision=5).splitlines()
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()


def record_saved(
    warehouse: "Warehouse",
    request: Request,
    rows: pl.DataFrame,
    kinds: Mapping[Path, str],
    *,
    raw: bool,
) -> list[Diagnostic]:
    """Record files that have just been written, in place of any earlier ones at their paths.

    Returns:
        A note if the warehouse could not be written to, which is no reason to fail.
    """
    files = {path.resolve(): kind for path, kind in kinds.items() if path.is_file()}
    if not files:
        return []
    runs = getattr(request, "runs", ()) or warehouse.names("run")
    datasets = getattr(request, "datasets", ()) or warehouse.names("dataset")
    shared = [request.to_json(), raw, list(runs), list(datasets), checksum_of_rows(rows)]
    try:
        with warehouse.write(patience=_PATIENCE) as connection:
            job_id = take_ids(connection, "job_id", 1)
            for path, kind in files.items():
                location = readable(path_from(warehouse.path.parent, path))
                connection.execute("delete from agreebase_saved where location = ?", [location])
                connection.execute(
                    "insert into agreebase_saved values (?, ?, ?, ?, ?, ?, ?, ?)",
                    [job_id, location, kind, *shared],
                )
    except AgreebaseError as error:
        cause = f"{warehouse.path.name} is read-only." if error.code == "read-only" else error
        names = ", ".join(readable(path.name) for path in files)
        text = (
            f"Saved, but not recorded in the warehouse: {names}. So the report's commands and an "
            f"exported study will lack this. {cause}"
        )
        return [Diagnostic(text, code="not-recorded", severity="warning")]
    return []


def stored_saved(warehouse: "Warehouse") -> list[Saved]:
    """Return what has been saved, the earliest first."""
    rows = warehouse.query(
        "select job_id, request, list(location order by rowid), list(format order by rowid), raw, "
        "runs, datasets, checksum from agreebase_saved group by all order by job_id"
    )
    present = {"runs": warehouse.names("run"), "datasets": warehouse.names("dataset")}
    saved = []
    for job_id, text, locations, formats, raw, runs, datasets, checksum in rows.rows():
        request = Request.from_json(text)
        known = {"runs": runs, "datasets": datasets}
        narrowing: dict[str, Any] = {}
        for field, names in known.items():
            if getattr(request, field, ()):
                continue
            known[field] = [name for name in names if name in present[field]]
            if hasattr(request, field) and known[field] != present[field]:
                narrowing[field] = tuple(known[field])
        paths = [(warehouse.path.parent / location).resolve() for location in locations]
        kinds = dict(zip(paths, formats, strict=True))
        request = replace(request, **narrowing)
        saved.append(Saved(job_id, request, kinds, raw, known["runs"], known["datasets"], checksum))
    return saved
