"""Checking, once, what an earlier release stored against today's rules. The checks need the files and the models."""

from contextlib import suppress

from agreebase.database import schema
from agreebase.database.connections import quick_reads
from agreebase.diagnostics import Diagnostic, Remedy
from agreebase.errors import BusyError
from agreebase.progress import Progress
from agreebase.requests import (
    AddRequest,
)
from agreebase.runs import Run, stored_runs
from agreebase.warehouse import Warehouse


def bring_up_to_date(warehouse: Warehouse, version: int, progress: Progress) -> list[Diagnostic]:
    """Migrate a warehouse of this format if it is old, and check its results against today's rules.

    Returns:
        What the user should know of the migration.
    """
    notes = []
    if version < schema.current_version():
        from agreebase.ingest.upgrade.migration import migrate

        with warehouse.write(is_sealed=True) as connection:
            if schema.stored_version(connection) == version:  # Another process may have come first.
                notes = migrate(connection, warehouse.store)
    _review(warehouse, progress)
    return notes


@quick_reads()
def _review(warehouse: Warehouse, progress: Progress) -> None:
    """Mark each run and file as outdated or as current. One that is not on this machine stays unchecked."""
    # If another process holds the database, a later command does it.
    with suppress(BusyError):
        if files := _unchecked_files(warehouse):
            from agreebase.ingest.upgrade.files import review_file

            with progress.task(
                "checking what an earlier release read", len(files), "files"
            ) as advance:
                for file_id in files:
                    review_file(warehouse, file_id)
                    advance(1)
        for run in _unchecked_runs(warehouse):
            from agreebase.ingest.upgrade.runs import review_run

            review_run(warehouse, run)


def unchecked(warehouse: Warehouse) -> list[Diagnostic]:
    """Sentences on what `review` could not check."""
    notes = []
    if names := [run.run for run in _unchecked_runs(warehouse)]:
        notes.append(
            Diagnostic(
                f"An earlier release scored these runs, and their models are not here to check them against today's "
                f"rules: {', '.join(names)}. Each is checked before it is extended.",
                code="unchecked-runs",
            )
        )
    if paths := list(_unchecked_files(warehouse).values()):
        notes.append(
            Diagnostic(
                f"An earlier release read {len(paths):,} files, such as {paths[0]}, that have moved or changed, and so "
                "cannot be checked against today's rules.",
                code="unchecked-files",
                remedy=Remedy(
                    "Adding each again checks it", AddRequest(files=("FILE",), dataset="NAME")
                ),
            )
        )
    return notes


def _unchecked_files(warehouse: Warehouse) -> dict[int, str]:
    sql = "select file_id, path from files where extraction_version = 1 and outdated is null order by file_id"
    return dict(warehouse.query(sql).rows())


def _unchecked_runs(warehouse: Warehouse) -> list[Run]:
    return [
        run
        for run in stored_runs(warehouse).values()
        if run.scoring_version == 1 and not run.outdated
    ]
