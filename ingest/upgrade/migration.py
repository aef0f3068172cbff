"""Bringing a database of an earlier format to today's, in one transaction."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Final

from duckdb import DuckDBPyConnection

from agreebase.database import schema
from agreebase.database.sqltext import identifier, internal_sql, packaged
from agreebase.datasets import design_of, source_columns, store_design
from agreebase.diagnostics import Diagnostic
from agreebase.errors import AgreebaseError
from agreebase.ingest.corpus.clusters import guessed_design, relate_items
from agreebase.ingest.upgrade import stored_jobs, stored_runs
from agreebase.result_views import store_result_view
from agreebase.skips import fold_mask_skips
from agreebase.store.folder import MANIFEST, Store
from agreebase.warehouse import Warehouse

_NEW_COLUMN = re.compile(r"^alter table (\w+) (?:add column|rename \w+ to) (\w+)", re.MULTILINE)
_RELATION_KINDS: Final = ("table", "view")
_ALTERED_TABLE = re.compile(r"^alter table (\w+) (?:alter|drop|rename) ", re.MULTILINE)
_MACROS_SINCE = {"accuracy_by_cell": 12, "change_by_cell": 12}
"""The format that brought each macro. In an older file, a macro of that name is the user's."""
_RETIRED_MACROS = {
    "paired_low": 1,
    "paired_high": 1,
    "mean_half_width": 1,
    "mean_reach": 6,
    "difference_reach": 6,
    "design_effect": 8,
}
"""The macros that format 12 dropped, each with the format that brought it."""
_FIRST_COLUMN_SINCE_FORMAT_10 = "score"
"""Format 10 lacked this column of `predictions`, and those after it."""


def migrate(warehouse: Warehouse, version: int) -> list[Diagnostic]:
    """Apply the missing migrations and make the views again, in one transaction.

    Args:
        warehouse: One that is being opened.
        version: The earlier format that it was found to have.

    Returns:
        What the user should know of the change.
    """
    # DuckDB can neither drop an index nor make one in the transaction that changes its table.
    with warehouse.write(is_sealed=True) as connection:
        indexes = _drop_indexes(connection, version)
    notes: list[Diagnostic] = []
    try:
        with warehouse.write(is_sealed=True) as connection:
            if schema.stored_version(connection) == version:  # Another process may have come first.
                notes += _convert(connection, warehouse, version)
    finally:
        notes += _restore_indexes(warehouse, indexes)
    return notes


def _drop_indexes(connection: DuckDBPyConnection, version: int) -> list[str]:
    """Drop a user's indexes on the tables whose columns will change, and return their SQL.

    DuckDB can add a column to a table that has an index, but can alter none.
    """
    altered = []
    for number, (_, sql) in schema.migrations().items():
        if number > version:
            altered += _ALTERED_TABLE.findall(sql)
    indexes = connection.execute(
        "select index_name, sql from system.duckdb_indexes() "
        "where schema_name = 'main' and list_contains(?::varchar[], table_name)",
        [altered],
    ).fetchall()
    for name, _ in indexes:
        connection.execute(f"drop index {identifier(name)}")
    return [sql for _, sql in indexes]


def _restore_indexes(warehouse: Warehouse, indexes: list[str]) -> Iterator[Diagnostic]:
    for sql in indexes:
        try:
            with warehouse.write(is_sealed=True) as connection:
                connection.execute(sql)
        except AgreebaseError:
            text = f"Your index does not fit the new format, and was dropped: {sql}"
            yield Diagnostic(text, code="index-dropped", severity="warning")


def _convert(
    connection: DuckDBPyConnection, warehouse: Warehouse, version: int
) -> list[Diagnostic]:
    notes: list[Diagnostic] = []
    for number, (_, sql) in schema.migrations().items():
        if number > version:
            notes += _make_room_for_migration(connection, sql)
            schema.apply_migration(connection, number)
    notes += _make_room_for_views(connection)
    _replace_views(connection, version)
    if version < 13:
        stored_jobs.convert_commands(connection, version)
        stored_runs.add_details(connection)
        if not warehouse.is_copy:
            _convert_waiting_shards(warehouse.store, version)
        # This comes before clusters are joined, so that what rests on the old ones is stale.
        connection.execute(internal_sql("stamp_probes"))
        connection.execute(internal_sql("stamp_interventions"))
    if version < 14:
        for (run,) in connection.execute("select run from runs order by run").fetchall():
            fold_mask_skips(connection, run)
        if not warehouse.is_copy:
            _rename_waiting_skips(warehouse.store)
    if version < 6:
        notes += stored_runs.join_seeds(connection)
    if version < 15:
        connection.execute(internal_sql("describe_items"), {"first": 0})
    if version < 17:
        _requalify_designs(connection)
    if version < 12:
        notes += _join_clusters(connection)
    for dataset in _datasets(connection):
        store_result_view(connection, dataset)
    return notes


def _make_room_for_migration(connection: DuckDBPyConnection, sql: str) -> Iterator[Diagnostic]:
    """Rename what a user has made under a name that this migration gives a table or a column."""
    for kind in _RELATION_KINDS:
        for name in sorted(schema.stored_names(connection, kind) & schema.tables_made_by(sql)):
            yield _rename_relation(connection, kind, name)
    for table, name in _NEW_COLUMN.findall(sql):
        taken = {column.lower() for column in connection.table(table).columns}
        if name in taken:
            new_name = _unused_name(name, taken)
            connection.execute(f"alter table {table} rename column {name} to {new_name}")
            yield _renamed(f"{table}.{name}", "column", new_name)


def _make_room_for_views(connection: DuckDBPyConnection) -> Iterator[Diagnostic]:
    """Rename a user's tables and views that have the name of one of our views."""
    ours = schema.definitions()
    for name in sorted(schema.stored_names(connection, "table") & ours.keys()):
        if ours[name].is_view:
            yield _rename_relation(connection, "table", name)
    # Format 5 lacks these views. In a later format, our own are known by their comments.
    newer_views = {"word_scores", "unmasked", *packaged("queries")}
    newer_views |= {"item_words", "patches", "head_masks"}
    newer_views |= {"attention", "head_attention", "lens"}
    views = connection.execute(
        "select lower(view_name), coalesce(comment, '') from system.duckdb_views() "
        "where schema_name = 'main' and database_name = current_database() order by 1"
    ).fetchall()
    for name, comment in views:
        if name not in newer_views:
            continue
        # A view's first sentence stays the same from one release to the next.
        first_sentence = ours[name].description.partition(". ")[0]
        if not comment.startswith(first_sentence) and not comment.endswith(schema.NAMED_QUERY):
            yield _rename_relation(connection, "view", name)


def _rename_relation(connection: DuckDBPyConnection, kind: str, name: str) -> Diagnostic:
    taken = schema.stored_names(connection, "table") | schema.stored_names(connection, "view")
    new_name = _unused_name(name, taken)
    connection.execute(f"alter {kind} {name} rename to {new_name}")
    return _renamed(name, kind, new_name)


def _unused_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_yours"
    return name


def _renamed(name: str, kind: str, new_name: str) -> Diagnostic:
    return Diagnostic(
        f"agreebase now needs the name {name}. Your {kind} is whole, as {new_name}.",
        code="name-taken",
        severity="warning",
    )


def _replace_views(connection: DuckDBPyConnection, version: int) -> None:
    for name, since in _RETIRED_MACROS.items():
        if since <= version < 12:
            connection.execute(f"drop macro if exists {name}")
    newer_macros = {name for name, since in _MACROS_SINCE.items() if since > version}
    users_macros = schema.stored_names(connection, "function") & newer_macros
    schema.create_views(connection, leave=users_macros)


def _convert_waiting_shards(store: Store, version: int) -> None:
    """Rewrite the manifests of the shards that stopped jobs left, so that none is lost."""
    paths = store.root.glob(f"runs/*/*/{MANIFEST}")
    # Shards are committed in the order of their folders' times, which writing in them changes.
    for path in sorted(paths, key=lambda path: path.parent.lstat().st_mtime_ns):
        # One that cannot be read is cleared by the run's next job, which scores its items again.
        with suppress(AgreebaseError, KeyError, OSError, TypeError, ValueError):
            manifest = json.loads(path.read_text())
            if "job" in manifest:
                continue  # A migration that was then rolled back has done it.
            manifest["run"] = stored_runs.completed(manifest["run"])
            manifest["job"] = None
            manifest.setdefault("sentence_ids", [])
            if "command" in manifest:
                run, dataset, words = manifest.pop("command")
                request = stored_jobs.job_request(words, run, dataset, version)
                manifest["job"] = [run, dataset, request.to_json()]
            draft = store.inside(*path.relative_to(store.root).with_suffix(".draft").parts)
            draft.write_text(json.dumps(manifest))
            draft.replace(path)


def _datasets(connection: DuckDBPyConnection) -> list[str]:
    rows = connection.execute("select distinct dataset from files order by dataset").fetchall()
    return [dataset for (dataset,) in rows]


def _requalify_designs(connection: DuckDBPyConnection) -> None:
    """Keep a design on its file's columns, where `predictions` has gained some of their names."""
    ours = connection.sql("from predictions").columns
    newer = ours[ours.index(_FIRST_COLUMN_SINCE_FORMAT_10) :]
    for dataset in _datasets(connection):
        shared = source_columns(connection, [dataset]).keys() & newer
        design = design_of(connection, dataset)
        names = {}
        for name in filter(None, (*design.factors, design.within)):
            names[name] = f"extra.{name}" if name.lower() in shared else name
        factors = tuple(names[name] for name in design.factors)
        within = design.within and names[design.within]
        store_design(connection, dataset, design._replace(factors=factors, within=within))


def _rename_waiting_skips(store: Store) -> None:
    """Give the skips of the shards that stopped jobs left their table's new name."""
    paths = store.root.glob("runs/*/*/skipped.*.parquet")
    for path in sorted(paths, key=lambda path: path.parent.lstat().st_mtime_ns):
        with suppress(AgreebaseError):  # A link that leads out of the store is no shard.
            staged = store.inside(*path.relative_to(store.root).parts)
            staged.rename(staged.with_name(staged.name.replace("skipped", "agreebase_skips", 1)))


def _join_clusters(connection: DuckDBPyConnection) -> Iterator[Diagnostic]:
    """Find the frames, twins and repeats of each dataset, as `add` now does."""
    for dataset in _datasets(connection):
        stored = design_of(connection, dataset)
        design = guessed_design(connection, dataset, stored)
        if design != stored:
            store_design(connection, dataset, design)
            yield Diagnostic(
                f"In the dataset {dataset}, stimuli with the same {design.within} now count as "
                "one frame.",
                code="frames-found",
            )
        relate_items(connection, dataset)
