"""Deleting a run or a dataset, with its files."""

import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from duckdb import DuckDBPyConnection

from agreebase.errors import AgreebaseError
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.store.folder import FRAMES
from agreebase.store.locks import DATASETS_LOCK, run_lock
from agreebase.store.shards import RunShards
from agreebase.warehouse import Warehouse


def delete_analyses(connection: DuckDBPyConnection, column: str, value: str | int) -> None:
    """Delete the probe analyses that have this value in this column, with all their results."""
    analyses = f"select analysis_id from probe_analyses where {column} = ?"
    for table in ("probe_outcomes", "probe_results"):
        probes = f"select probe_id from probes where analysis_id in ({analyses})"
        connection.execute(f"delete from {table} where probe_id in ({probes})", [value])
    for table in ("probes", "probe_means", "sparse_steps", "probe_analyses"):
        connection.execute(f"delete from {table} where analysis_id in ({analyses})", [value])


def remove_run(warehouse: Warehouse, run: str, progress: Progress = IN_NOTEBOOKS) -> None:
    """Delete a run's predictions, activations, probes and interventions."""
    warehouse.names("run", run)
    with warehouse.store.lock(run_lock(run), wait=False):
        with warehouse.write(progress) as connection:
            delete_analyses(connection, "run", run)
            connection.execute(
                "delete from activation_rows where shard_id in (select shard_id from shards where run = ?)",
                [run],
            )
            for table in (
                "intervention_scores",
                "activation_files",
                "shards",
                "scores",
                "agreebase_word_scores",
                "skipped",
                "agreebase_jobs",
                "agreebase_directions",
                "agreebase_run_details",
                "runs",
            ):
                connection.execute(f"delete from {table} where run = ?", [run])
            _forget_conditions(connection)
        # The folder's name comes from the run's, not from any path that the database holds.
        with suppress(FileNotFoundError, AgreebaseError):
            folder = warehouse.store.run_folder(run)
            folder.unlink() if folder.is_symlink() else shutil.rmtree(folder)


def remove_dataset(warehouse: Warehouse, dataset: str, progress: Progress = IN_NOTEBOOKS) -> None:
    """Delete a dataset's sentences and items, and all that any run computed from them."""
    warehouse.names("dataset", dataset)
    runs = warehouse.names("run")
    with ExitStack() as locks:
        for name in (DATASETS_LOCK, *map(run_lock, runs)):
            locks.enter_context(warehouse.store.lock(name, wait=False))
        # A shard that still had its rows on disk would, once forgotten, be committed a second time.
        _tidy(warehouse, runs, progress)
        with warehouse.write(progress) as connection:
            delete_analyses(connection, "dataset", dataset)
            for table, key, owner in (
                ("scores", "item_id", "items"),
                ("intervention_scores", "item_id", "items"),
                ("agreebase_word_scores", "sentence_id", "sentences"),
                ("activation_rows", "sentence_id", "sentences"),
                ("extractions", "file_id", "files"),
            ):
                connection.execute(
                    f"delete from {table} where {key} in (select {key} from {owner} where dataset = ?)",
                    [dataset],
                )
            ours = ("agreebase_jobs", "agreebase_designs", "agreebase_directions")
            for table in (*ours, "skipped", "items", "tokens", "sentences", "files"):
                connection.execute(f"delete from {table} where dataset = ?", [dataset])
            # A shard holds one dataset's words, so it empties whole. Without its row, its folder is a leftover.
            for table in ("activation_files", "shards"):
                connection.execute(
                    f"delete from {table} where shard_id not in (select shard_id from activation_rows)"
                )
            _forget_conditions(connection)
        _tidy(warehouse, runs, progress)
        in_use = {Path(path).name for path in warehouse.query("select path from files")["path"]}
        for frame in warehouse.store.inside(FRAMES).glob("*.csv"):
            if frame.name not in in_use:
                frame.unlink()


def _tidy(warehouse: Warehouse, runs: list[str], progress: Progress) -> None:
    for run in runs:
        RunShards(warehouse, run).recover(progress)


def _forget_conditions(connection: DuckDBPyConnection) -> None:
    used = " union ".join(
        f"select condition from {table}" for table in ("scores", "skipped", "intervention_scores")
    )
    connection.execute(
        f"delete from conditions where condition not in (select * from ({used}) where condition is not null)"
    )
