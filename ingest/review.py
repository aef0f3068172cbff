"""Checking, once, what an earlier release stored against today's rules. The checks need the files and the models."""

from contextlib import suppress

from agreebase.database.connections import quick_reads
from agreebase.errors import BusyError
from agreebase.history import command_line
from agreebase.progress import SILENT, Progress
from agreebase.runs import Run, stored_runs
from agreebase.warehouse import Warehouse


@quick_reads()
def review(warehouse: Warehouse, progress: Progress = SILENT) -> None:
    """Mark each run and file as outdated or as current. One that is not on this machine stays unchecked."""
    # If another process holds the database, a later command does it.
    with suppress(BusyError):
        if files := _unchecked_files(warehouse):
            from agreebase.ingest.corpus.review import review_file

            with progress.task("checking what an earlier release read", len(files), "files") as advance:
                for file_id in files:
                    review_file(warehouse, file_id)
                    advance(1)
        for run in _unchecked_runs(warehouse):
            from agreebase.ingest.jobs.review import review_run

            review_run(warehouse, run)


def unchecked(warehouse: Warehouse) -> list[str]:
    """Sentences on what `review` could not check."""
    notes = []
    if names := [run.run for run in _unchecked_runs(warehouse)]:
        notes.append(
            f"An earlier release scored these runs, and their models are not here to check them against today's "
            f"rules: {', '.join(names)}. Each is checked before it is extended."
        )
    if paths := list(_unchecked_files(warehouse).values()):
        notes.append(
            f"An earlier release read {len(paths):,} files, such as {paths[0]}, that have moved or changed, and so "
            "cannot be checked against today's rules. Adding each again checks it: "
            + command_line(warehouse, "add", "FILE", "--dataset", "NAME")
        )
    return notes


def _unchecked_files(warehouse: Warehouse) -> dict[int, str]:
    sql = "select file_id, path from files where extraction_version = 1 and outdated is null order by file_id"
    return dict(warehouse.query(sql).rows())


def _unchecked_runs(warehouse: Warehouse) -> list[Run]:
    return [run for run in stored_runs(warehouse).values() if run.scoring_version == 1 and not run.outdated]
