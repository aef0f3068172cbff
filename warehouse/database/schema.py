"""The format version, the migrations, and the comments that document every relation."""

import re
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import identifier, literal, named_query, packaged

_RELATION = re.compile(
    r"((?:^-- .*\n)+)create (?:or replace )?(table|view) (\w+)((?:.*\n)*?.*;$)", re.MULTILINE
)
_TABLE_COLUMN = re.compile(r"^ +(\w+) .*? -- (.+)$", re.MULTILINE)
_VIEW_COLUMN = re.compile(r"(\w+),? -- (.+)$", re.MULTILINE)
_PASSED_ON = re.compile(r"^ +(\w+)\.(\w+),?$", re.MULTILINE)
_DEFINITION = re.compile(r"(?:^-- .*\n)*^create or replace \w+ (\w+)(?:.*\n)*?.*;$", re.MULTILINE)
_NEW_TABLE = re.compile(r"^create table (\w+)", re.MULTILINE)

NAMED_QUERY = "A named query of agreebase."


def migrations() -> dict[int, tuple[str, str]]:
    return {int(name.split("_")[0]): (name, sql) for name, sql in packaged("migrations").items()}


def current_version() -> int:
    """The format version that this release writes."""
    return max(migrations())


class Definition(NamedTuple):
    """One of our views or macros."""

    sql: str

    @property
    def is_view(self) -> bool:
        return "create or replace view " in self.sql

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
            f"{sql.splitlines()[0]} {NAMED_QUERY}\ncreate or replace view {name} as\n{named_query(name)};"
        )
        for name, sql in packaged("queries").items()
    }
    return {match[1]: Definition(match[0]) for match in found} | queries


def descriptions() -> dict[str, str]:
    """What one row of each table and view is."""
    texts = [*packaged("migrations").values(), *packaged("views").values()]
    return {
        name: _described(heading) for sql in texts for heading, _, name, _ in _RELATION.findall(sql)
    }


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


def create(connection: DuckDBPyConnection) -> None:
    """Make an empty database a warehouse of today's format."""
    for number in migrations():
        apply_migration(connection, number)
    create_views(connection)


def apply_migration(connection: DuckDBPyConnection, number: int) -> None:
    """Run one migration within the caller's transaction, and record it."""
    name, sql = migrations()[number]
    _run_documented(connection, sql)
    connection.execute("insert into migrations (version, name) values (?, ?)", [number, name])


def create_views(connection: DuckDBPyConnection, leave: Collection[str] = ()) -> None:
    """Make our views and macros, except those named in `leave`.

    They are replaced only on a migration, so a release that changes one must also add one.
    """
    for name, definition in definitions().items():
        if name not in leave:
            _run_documented(connection, definition.sql)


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
            comments = {
                key[1]: known[key] for key in _PASSED_ON.findall(body) if key in known
            } | comments
        statements = [f"comment on {kind} {name} is {literal(_described(heading))}"] + [
            f"comment on column {name}.{identifier(column)} is {literal(comments[column])}"
            for column, *_ in connection.execute(f"select * from {name} limit 0").description
            if column in comments
        ]
        connection.execute(";".join(statements))


def take_ids(connection: DuckDBPyConnection, counter: str, n: int) -> int:
    """Reserve `n` consecutive ids within the caller's transaction, and return the first."""
    first = connection.execute("select next_id from counters where name = ?", [counter]).fetchall()[
        0
    ][0]
    connection.execute("update counters set next_id = next_id + ? where name = ?", [n, counter])
    return int(first)
