"""`remove`: deletes a run or a dataset, with all that was computed from it and its files."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from duckdb import DuckDBPyConnection

from agreebase.derivations import require_no_derived_sets
from agreebase.errors import AgreebaseError
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.result_views import drop_result_view
from agreebase.skips import delete_unused_reasons
from agreebase.store.folder import DATASETS_LOCK, MANIFEST, run_lock
from agreebase.store.leftovers import clear_leftovers, folders_in
from agreebase.store.shards import RunShards
from agreebase.warehouse import Warehouse

_TABLES_BY_RUN = (
    "intervention_scores",
    "agreebase_attention",
    "agreebase_lens",
    "activation_files",
    "shards",
    "scores",
    "agreebase_word_scores",
    "agreebase_skips",
    "agreebase_skip_ranges",
    "agreebase_jobs",
    "agreebase_attributions",
    "agreebase_directions",
    "agreebase_run_details",
    "runs",
)
"""The tables that have a column `run`, the probes' aside."""
RESPONSE_TABLES = (
    "agreebase_responses",
    "agreebase_read_words",
    "agreebase_unmatched",
    "agreebase_response_files",
)
"""The tables that `responses` fills. Each has the columns `dataset` and `job_id`."""
_TABLES_BY_DATASET = (
    *RESPONSE_TABLES,
    "agreebase_jobs",
    "agreebase_derivations",
    "agreebase_designs",
    "agreebase_inputs",
    "agreebase_frequency_sources",
    "word_frequencies",
    "agreebase_attributions",
    "agreebase_directions",
    "agreebase_skips",
    "agreebase_skip_ranges",
    "items",
    "tokens",
    "sentences",
    "files",
)
"""The tables that have a column `dataset`, the probes' aside."""
_TABLES_BY_PARENT = (
    ("scores", "item_id", "items"),
    ("intervention_scores", "item_id", "items"),
    ("agreebase_attention", "item_id", "items"),
    ("agreebase_lens", "item_id", "items"),
    ("agreebase_word_scores", "sentence_id", "sentences"),
    ("activation_rows", "sentence_id", "sentences"),
    ("extractions", "file_id", "files"),
)
"""The tables whose rows belong to a dataset through a key, with that key and the table it is of."""


def remove_run(warehouse: Warehouse, run: str, progress: Progress = IN_NOTEBOOKS) -> None:
    """Delete a run's predictions, activations, probes and interventions.

    Args:
        warehouse: Where the run is.
        run: Its name. It is refused while a job is working on it.
        progress: Hears who holds the database, if the deletion has to wait.
    """
    warehouse.prepare_to_write()
    warehouse.names("run", run)
    with warehouse.store.lock(run_lock(run), wait=False):
        with warehouse.write(progress) as connection:
            _delete_run_rows(connection, run)
            _disown_waiting_shards(warehouse, run)
        # The folder's name comes from the run's, and not from any path that the database holds.
        with suppress(FileNotFoundError, AgreebaseError):
            folder = warehouse.store.run_folder(run)
            if folder.is_symlink():
                folder.unlink()
            else:
                shutil.rmtree(folder)


def _disown_waiting_shards(warehouse: Warehouse, run: str) -> None:
    """Make leftovers of a run's waiting shards, which a later job would otherwise commit."""
    with suppress(AgreebaseError):
        for shard in folders_in(warehouse.store.run_folder(run)):
            (shard / MANIFEST).unlink(missing_ok=True)


def remove_dataset(warehouse: Warehouse, dataset: str, progress: Progress = IN_NOTEBOOKS) -> None:
    """Delete a dataset's sentences and items, its responses, and all that any run computed.

    Args:
        warehouse: Where the dataset is.
        dataset: Its name. It is refused while any job is working on the warehouse, and while
            another dataset is derived from it.
        progress: Hears who holds the database, if the deletion has to wait.
    """
    warehouse.prepare_to_write()
    warehouse.names("dataset", dataset)
    with (
        warehouse.store.lock(DATASETS_LOCK, wait=False),
        runs_at_rest(warehouse, progress),
        warehouse.write(progress) as connection,
    ):
        require_no_derived_sets(connection, dataset)
        _delete_dataset_rows(connection, dataset)
    clear_leftovers(warehouse)


def remove_responses(warehouse: Warehouse, dataset: str, progress: Progress = IN_NOTEBOOKS) -> None:
    """Delete all of people's responses to a dataset. Its stimuli and their scores stay.

    Args:
        warehouse: Where the dataset is.
        dataset: Its name.
        progress: Hears who holds the database, if the deletion has to wait.
    """
    warehouse.prepare_to_write()
    warehouse.names("dataset", dataset)
    with warehouse.store.lock(DATASETS_LOCK, wait=False), warehouse.write(progress) as connection:
        for table in RESPONSE_TABLES:
            connection.execute(f"delete from {table} where dataset = ?", [dataset])


@contextmanager
def runs_at_rest(warehouse: Warehouse, progress: Progress) -> Iterator[None]:
    """Hold every run's lock, with all its shards committed, while results are deleted.

    A run that a job is working on is refused.
    """
    runs = warehouse.names("run")
    with ExitStack() as locks:
        for run in runs:
            locks.enter_context(warehouse.store.lock(run_lock(run), wait=False))
        # A shard that still had its rows on disk would, once forgotten, be committed a second time.
        for run in runs:
            RunShards(warehouse, run).recover(progress)
        yield


def delete_empty_shards(connection: DuckDBPyConnection) -> None:
    """Forget the shards that have no word left, so that `clear_leftovers` deletes their arrays."""
    for table in ("activation_files", "shards"):
        connection.execute(
            f"delete from {table} where shard_id not in (select shard_id from activation_rows)"
        )


def delete_analyses(connection: DuckDBPyConnection, column: str, value: str | int) -> None:
    """Delete the rows of `probe_analyses` with this value in this column, and their results."""
    analyses = f"select analysis_id from probe_analyses where {column} = ?"
    probes = f"select probe_id from probes where analysis_id in ({analyses})"
    for table in ("probe_outcomes", "probe_results"):
        connection.execute(f"delete from {table} where probe_id in ({probes})", [value])
    for table in ("probes", "probe_means", "sparse_steps", "agreebase_transfers", "probe_analyses"):
        connection.execute(f"delete from {table} where analysis_id in ({analyses})", [value])


def _delete_run_rows(connection: DuckDBPyConnection, run: str) -> None:
    delete_analyses(connection, "run", run)
    connection.execute(
        "delete from activation_rows where shard_id in (select shard_id from shards where run = ?)",
        [run],
    )
    connection.execute("delete from agreebase_saved where runs = [?]", [run])
    for table in _TABLES_BY_RUN:
        connection.execute(f"delete from {table} where run = ?", [run])
    delete_unused_reasons(connection)
    _delete_unused_conditions(connection)


def _delete_dataset_rows(connection: DuckDBPyConnection, dataset: str) -> None:
    delete_analyses(connection, "dataset", dataset)
    delete_analyses(connection, "test_dataset", dataset)
    connection.execute(
        "delete from agreebase_jobs where json_extract_string(request, 'test_dataset') = ?",
        [dataset],
    )
    drop_result_view(connection, dataset)
    for table, key, parent in _TABLES_BY_PARENT:
        connection.execute(
            f"delete from {table} where {key} in (select {key} from {parent} where dataset = ?)",
            [dataset],
        )
    connection.execute("delete from agreebase_saved where datasets = [?]", [dataset])
    for table in _TABLES_BY_DATASET:
        connection.execute(f"delete from {table} where dataset = ?", [dataset])
    # A shard holds the words of one dataset, so it is either whole or empty now.
    delete_empty_shards(connection)
    delete_unused_reasons(connection)
    _delete_unused_conditions(connection)


def _delete_unused_conditions(connection: DuckDBPyConnection) -> None:
    used = " union ".join(
        f"select condition from {table} where condition is not null"
        for table in ("scores", "agreebase_skips", "agreebase_skip_ranges", "intervention_scores")
    )
    connection.execute(f"delete from conditions where condition not in ({used})")
