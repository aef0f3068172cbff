"""The view `results.DATASET` of each dataset: `unmasked`, with the source's columns bare and typed.

These views differ from one warehouse to the next, so `agreebase_result_views` records what each
was made from. A stored view is trusted only if it equals the SQL that we make from that record.
"""

import json
from typing import NamedTuple, get_args

from duckdb import DuckDBPyConnection

from agreebase.database.rows import distinct_names
from agreebase.database.sqltext import identifier, literal
from agreebase.datasets import Kind, SourceColumn, typed_columns

SCHEMA = "results"
_GIVES_WAY = "condition"
"""Ours is `none` in every row, and many files have their own, which then takes its name."""


class ResultView(NamedTuple):
    """A dataset's view.

    Attributes:
        dataset: The dataset's name.
        name: The view's name, which is the dataset's unless that was taken.
        columns: The source's columns, each under its name in the view.
    """

    dataset: str
    name: str
    columns: dict[str, SourceColumn]

    @property
    def select(self) -> str:
        """Its query."""
        selected = ["*"]
        if _GIVES_WAY in map(str.lower, self.columns):
            selected = [f"* exclude ({_GIVES_WAY})"]
        for name, column in self.columns.items():
            selected.append(f"{column.as_typed} as {identifier(name)}")
        rows = f"main.unmasked where dataset = {literal(self.dataset)}"
        return f"select {', '.join(selected)} from {rows}"

    @property
    def as_written(self) -> str:
        """Its name as a query writes it."""
        return f"{SCHEMA}.{self.name if self.name.isidentifier() else identifier(self.name)}"


def stored_result_views(connection: DuckDBPyConnection) -> list[ResultView]:
    """Return the views that a warehouse records. A record that we did not write is passed over."""
    rows = connection.execute(
        "select dataset, view_name, source_columns from agreebase_result_views order by dataset"
    )
    views = []
    for dataset, name, recorded in rows.fetchall():
        try:
            columns = {key: _column(**fields) for key, fields in json.loads(recorded).items()}
        except (AttributeError, TypeError, ValueError):
            continue
        views.append(ResultView(dataset, name, columns))
    return views


def _column(spellings: list[str], kind: Kind) -> SourceColumn:
    if kind not in get_args(Kind):  # It becomes SQL.
        raise ValueError(kind)
    return SourceColumn(tuple(map(str, spellings)), kind)


def result_queries(connection: DuckDBPyConnection) -> dict[tuple[str, str], str]:
    """Return the query that each dataset's view should have, by its schema and name."""
    return {(SCHEMA, view.name.lower()): view.select for view in stored_result_views(connection)}


def store_result_view(connection: DuckDBPyConnection, dataset: str) -> None:
    """Make a dataset's view, or make it again, within the caller's transaction."""
    earlier_name = drop_result_view(connection, dataset)
    connection.execute(f"create schema if not exists {_schema(connection)}")
    name = _free_name(connection, earlier_name or dataset)
    view = ResultView(dataset, name, _named_columns(connection, dataset))
    path = f"{_schema(connection)}.{identifier(name)}"
    connection.execute(f"create view {path} as {view.select}")
    comment = f"One row is a row of unmasked in the dataset {dataset}, with its files' own columns."
    connection.execute(f"comment on view {path} is {literal(comment)}")
    recorded = {
        key: {"spellings": column.spellings, "kind": column.kind}
        for key, column in view.columns.items()
    }
    connection.execute(
        "insert into agreebase_result_views (dataset, view_name, source_columns) values (?, ?, ?)",
        [dataset, name, json.dumps(recorded)],
    )


def drop_result_view(connection: DuckDBPyConnection, dataset: str) -> str | None:
    """Drop a dataset's view within the caller's transaction, and return the name that it had."""
    deleted = connection.execute(
        "delete from agreebase_result_views where dataset = ? returning view_name", [dataset]
    ).fetchall()
    if not deleted:
        return None
    name: str = deleted[0][0]
    # The user may have put a table in its place.
    if name.lower() in _taken_names(connection, "view"):
        connection.execute(f"drop view {_schema(connection)}.{identifier(name)}")
    return name


def _schema(connection: DuckDBPyConnection) -> str:
    """Return the schema's whole path, since the database too may be named `results`."""
    [(database,)] = connection.execute("select current_database()").fetchall()
    return f"{identifier(database)}.{SCHEMA}"


def _taken_names(connection: DuckDBPyConnection, kind: str) -> set[str]:
    rows = connection.execute(
        f"select {kind}_name from system.duckdb_{kind}s() where lower(schema_name) = ?", [SCHEMA]
    )
    return {name.lower() for (name,) in rows.fetchall()}


def _free_name(connection: DuckDBPyConnection, wanted: str) -> str:
    """Return this name, with a number if the user has taken it or a dataset has in another case."""
    taken = _taken_names(connection, "table") | _taken_names(connection, "view")
    name = wanted
    number = 1
    while name.lower() in taken:
        number += 1
        name = f"{wanted}_{number}"
    return name


def _named_columns(connection: DuckDBPyConnection, dataset: str) -> dict[str, SourceColumn]:
    """Return a dataset's typed columns. One that has the name x of one of ours becomes extra.x."""
    ours = connection.sql("from main.predictions").columns
    columns = list(typed_columns(connection, [dataset]).values())
    wanted = []
    for column in columns:
        is_taken = column.name.lower() in ours and column.name.lower() != _GIVES_WAY
        wanted.append(f"extra.{column.name}" if is_taken else column.name)
    return dict(zip(distinct_names(wanted), columns, strict=True))
