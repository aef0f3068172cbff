"""The format version, the migrations, and the comments that document every relation."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import identifier, literal, named_query, packaged

_RELATION = re.compile(r"((?:^-- .*\n)+)create (?:or replace )?(table|view) (\w+)((?:.*\n)*?.*;$)", re.MULTILINE)
_TABLE_COLUMN = re.compile(r"^ +(\w+) .*? -- (.+)$", re.MULTILINE)
_VIEW_COLUMN = re.compile(r"(\w+),? -- (.+)$", re.MULTILINE)
_PASSED_ON = re.compile(r"^ +(\w+)\.(\w+),?$", re.MULTILINE)
_DEFINITION = re.compile(r"(?:^-- .*\n)*^create or replace \w+ (\w+)(?:.*\n)*?.*;$", re.MULTILINE)
_NEW_TABLE = re.compile(r"^create table (\w+)", re.MULTILINE)
_NEW_COLUMN = re.compile(r"^alter table (\w+) add column (\w+)", re.MULTILINE)

_MACROS_SINCE = {"accuracy_by_cell": 12, "change_by_cell": 12}
"""The format that brought each macro whose name a user may have taken. In an older file, that name is the user's."""
_RETIRED_MACROS = {"paired_low": 1, "paired_high": 1, "mean_half_width": 1, "mean_reach": 6, "difference_reach": 6}
_RETIRED_MACROS |= {"design_effect": 8}
"""Those that formats before 12 have, each with the format that brought it."""
YIELDING_VIEWS = frozenset({"word_scores", "unmasked", *packaged("queries")})
"""The views that format 5 lacks. None of our SQL rests on them, so a user's relation of the same name goes first."""
_NAMED_QUERY = "A named query of agreebase."


def migrations() -> dict[int, tuple[str, str]]:
    return {int(name.split("_")[0]): (name, sql) for name, sql in packaged("migrations").items()}


def current_version() -> int:
    """The format version that this release writes."""
    return max(migrations())


class Definition(NamedTuple):
    """One of our views or macros."""

    sql: str

    @property
    def temporary(self) -> str:
        return self.sql.replace("create or replace ", "create or replace temp ", 1)

    @property
    def select(self) -> str:
        """The query of a view."""
        return self.sql.partition("create or replace ")[2].partition(" as\n")[2]

    @property
    def description(self) -> str:
        return _described(self.sql.partition("create or replace ")[0])


@cache
def definitions() -> dict[str, Definition]:
    """By name, each after those that it uses."""
    found = (match for sql in packaged("views").values() for match in _DEFINITION.finditer(sql))
    queries = {
        name: Definition(
            f"{sql.splitlines()[0]} {_NAMED_QUERY}\ncreate or replace view {name} as\n{named_query(name)};"
        )
        for name, sql in packaged("queries").items()
    }
    return {match[1]: Definition(match[0]) for match in found} | queries


def descriptions() -> dict[str, str]:
    """What one row of each table and view is."""
    texts = [*packaged("migrations").values(), *packaged("views").values()]
    return {name: _described(heading) for sql in texts for heading, _, name, _ in _RELATION.findall(sql)}


def _described(heading: str) -> str:
    return " ".join(line.removeprefix("-- ") for line in heading.splitlines())


def table_names() -> set[str]:
    return {name for sql in packaged("migrations").values() for name in _NEW_TABLE.findall(sql)}


def own_names(connection: DuckDBPyConnection, kind: str) -> set[str]:
    """Of the tables, views or functions in the file's main schema."""
    is_own = "schema_name = 'main' and database_name = current_database()"
    sql = f"select {kind}_name from system.duckdb_{kind}s() where {is_own}"
    return {name.lower() for (name,) in connection.execute(sql).fetchall()}


def stored_version(connection: DuckDBPyConnection) -> int | None:
    """The format version of an open database, or None if it is not a warehouse."""
    if not {"migrations", "sentences", "items"} <= own_names(connection, "table"):
        return None
    return int(connection.execute("select max(version) from migrations").fetchall()[0][0])


def migrate(connection: DuckDBPyConnection) -> list[str]:
    """Apply the missing migrations and make the views again, within the caller's transaction. Returns notes.

    Views are replaced only here, so a release that changes one must also add a migration.
    """
    version = stored_version(connection) or 0
    notes: list[str] = []
    for number, (name, sql) in migrations().items():
        if number > version:
            notes += _make_room(connection, sql) if version else []
            _run_documented(connection, sql)
            connection.execute("insert into migrations (version, name) values (?, ?)", [number, name])
    for name in (name for name, since in _RETIRED_MACROS.items() if since <= version < 12):
        connection.execute(f"drop macro if exists {name}")
    newer = {name for name, since in _MACROS_SINCE.items() if since > version}
    taken = own_names(connection, "table") | (own_names(connection, "function") & newer) | _users_views(connection)
    for name, definition in definitions().items():
        if name not in taken:
            _run_documented(connection, definition.sql)
    return notes


def _users_views(connection: DuckDBPyConnection) -> set[str]:
    """Those that have the name of one of ours, which are known by their comments."""
    views = connection.execute(
        "select lower(view_name), coalesce(comment, '') from system.duckdb_views() "
        "where schema_name = 'main' and database_name = current_database()"
    ).fetchall()
    return {
        name
        for name, comment in views
        if name in YIELDING_VIEWS and comment != definitions()[name].description and not comment.endswith(_NAMED_QUERY)
    }


def _make_room(connection: DuckDBPyConnection, sql: str) -> Iterator[str]:
    """Rename what a user has made under a name that this migration needs for a table or a column."""
    for kind in ("table", "view"):
        for name in sorted(own_names(connection, kind) & set(_NEW_TABLE.findall(sql))):
            connection.execute(f"alter {kind} {name} rename to {name}_yours")
            yield f"agreebase now needs the name {name}. Your {kind} is whole, as {name}_yours."
    for table, name in _NEW_COLUMN.findall(sql):
        if name in map(str.lower, connection.table(table).columns):
            connection.execute(f"alter table {table} rename column {name} to {name}_yours")
            yield f"agreebase now needs the name {table}.{name}. Your column is whole, as {name}_yours."


def _run_documented(connection: DuckDBPyConnection, sql: str) -> None:
    """Run a file, and store its `--` comments with `COMMENT ON`.

    The lines above a `create` describe the relation, and the end of a column's line describes the column.
    A view's `relation.column` with no comment takes that column's own.
    """
    connection.execute(sql)
    for heading, kind, name, body in _RELATION.findall(sql):
        comments = dict((_TABLE_COLUMN if kind == "table" else _VIEW_COLUMN).findall(body))
        if kind == "view" and _PASSED_ON.search(body):
            rows = connection.execute(
                "select table_name, column_name, comment from system.duckdb_columns() where schema_name = 'main'"
            ).fetchall()
            known = {(table, column): comment for table, column, comment in rows if comment}
            comments = {key[1]: known[key] for key in _PASSED_ON.findall(body) if key in known} | comments
        statements = [f"comment on {kind} {name} is {literal(_described(heading))}"] + [
            f"comment on column {name}.{identifier(column)} is {literal(comments[column])}"
            for column, *_ in connection.execute(f"select * from {name} limit 0").description
            if column in comments
        ]
        connection.execute(";".join(statements))


def take_ids(connection: DuckDBPyConnection, counter: str, n: int) -> int:
    """Reserve `n` consecutive ids within the caller's transaction, and return the first."""
    first = connection.execute("select next_id from counters where name = ?", [counter]).fetchall()[0][0]
    connection.execute("update counters set next_id = next_id + ? where name = ?", [n, counter])
    return int(first)
