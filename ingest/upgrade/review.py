"""What happens when a warehouse is opened: its migration, and the review of its old results.

Each run and each file of an earlier release is checked once against today's rules. That takes the
model or the file itself, so one that is not on this machine stays unchecked.

Most warehouses need none of this, so the modules that do the work are imported only on demand.
"""

from contextlib import suppress

from agreebase.database import schema
from agreebase.database.connections import quick_reads
from agreebase.diagnostics import Diagnostic, Remedy
from agreebase.errors import BusyError
from agreebase.progress import Progress
from agreebase.records import EXTRACTION_VERSION
from agreebase.requests import AddRequest
from agreebase.runs import SCORING_VERSION, Run, stored_runs
from agreebase.warehouse import Warehouse


def bring_up_to_date(warehouse: Warehouse, version: int, progress: Progress) -> list[Diagnostic]:
    """Migrate a warehouse if it is old, and check its results against today's rules.

    Args:
        warehouse: One that is being opened.
        version: The format that it was found to have.
        progress: Hears how the check goes.

    Returns:
        What the user should know of the migration.
    """
    notes = []
    if version < schema.current_version():
        from agreebase.ingest.upgrade.migration import migrate

        notes = migrate(warehouse, version)
    # If another process holds the database, a later command does the review.
    with quick_reads(), suppress(BusyError):
        _review_files(warehouse, progress)
        _review_runs(warehouse)
    return notes


def _review_files(warehouse: Warehouse, progress: Progress) -> None:
    files = _unchecked_files(warehouse)
    if not files:
        return
    from agreebase.ingest.upgrade.files import review_file

    with progress.task("checking what an earlier release read", len(files), "files") as advance:
        for file_id in files:
            review_file(warehouse, file_id)
            advance(1)


def _review_runs(warehouse: Warehouse) -> None:
    runs = _unchecked_runs(warehouse)
    if not runs:
        return
    from agreebase.ingest.upgrade.runs import review_run

    for run in runs:
        review_run(warehouse, run)


def unchecked(warehouse: Warehouse) -> list[Diagnostic]:
    """Return a note on the runs, and one on the files, that the review could not check."""
    notes = []
    runs = [run.run for run in _unchecked_runs(warehouse)]
    if runs:
        notes.append(
            Diagnostic(
                "An earlier release scored these runs, and their models are not here to check them "
                f"against today's rules: {', '.join(runs)}. Each is checked before it is extended.",
                code="unchecked-runs",
            )
        )
    paths = list(_unchecked_files(warehouse).values())
    if paths:
        again = AddRequest(files=("FILE",), dataset="NAME")
        notes.append(
            Diagnostic(
                f"An earlier release read {len(paths):,} files, such as {paths[0]}, that "
                "cannot be checked against today's rules: they or their lexicons have moved or "
                "changed.",
                code="unchecked-files",
                remedy=Remedy("Adding each again checks it", again),
            )
        )
    return notes


def _unchecked_files(warehouse: Warehouse) -> dict[int, str]:
    """Return the path of each file that awaits its review, by its id."""
    files = warehouse.query(
        "select file_id, path from files where extraction_version < ? and outdated is null "
        "order by file_id",
        [EXTRACTION_VERSION],
    )
    return dict(files.rows())


def _unchecked_runs(warehouse: Warehouse) -> list[Run]:
    runs = stored_runs(warehouse).values()
    return [run for run in runs if run.scoring_version < SCORING_VERSION and not run.outdated]
