"""The schema: the format's version, the migrations, our views and macros, and their comments.

The `--` comments in the SQL files are the schema's documentation, and are stored with
`COMMENT ON`. The lines above a `create` describe the relation, and the end of a column's line
describes the column. In a view, a plain `relation.column` or `relation.*` keeps its comments.
"""

import re
from collections.abc import Collection, Mapping
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import identifier, literal, named_query, packaged

NAMED_QUERY = "A named query of agreebase."
"""The end of the comment of each view that is made from `sql/queries`."""

_RELATION = re.compile(
    r"((?:^-- .*\n)+)create (?:or replace )?(table|view) (\w+)((?:.*\n)*?.*;$)", re.MULTILINE
)
"""A documented relation. The groups are its heading, its kind, its name and its body."""
_DEFINITION = re.compile(r"(?:^-- .*\n)*^create or replace \w+ (\w+)(?:.*\n)*?.*;$", re.MULTILINE)
_NEW_TABLE = re.compile(r"^(?:create table|alter table \w+ rename to) (\w+)", re.MULTILINE)
_RENAMED_TABLE = re.compile(r"^alter table (\w+) rename to ", re.MULTILINE)
_TABLE_COLUMN = re.compile(r"^ +(\w+) .*? -- (.+)$", re.MULTILINE)
_VIEW_COLUMN = re.compile(r"(\w+),? -- (.+)$", re.MULTILINE)
_PLAIN_COLUMN = re.compile(r"^ +(\w+)\.(\w+|\*),?$", re.MULTILINE)

_Comments: TypeAlias = dict[str, dict[str, str]]
"""Columns' comments, by relation and then by column."""


class Definition(NamedTuple):
    """The statement that makes one of our views or macros, with the comment above it."""

    sql: str

    @property
    def is_view(self) -> bool:
        """Whether it makes a view, and not a macro."""
        return "create or replace view " in self.sql

    @property
    def temporary(self) -> str:
        """The statement that makes it for one connection only."""
        return self.sql.replace("create or replace ", "create or replace temp ", 1)

    @property
    def select(self) -> str:
        """A view's query."""
        statement = self.sql.partition("create or replace ")[2]
        return statement.partition(" as\n")[2]

    @property
    def description(self) -> str:
        """Its comment, on one line."""
        return _one_line(self.sql.partition("create or replace ")[0])


def migrations() -> dict[int, tuple[str, str]]:
    """Return the name and the SQL of each migration, by the format that it brings."""
    return {int(name.split("_")[0]): (name, sql) for name, sql in packaged("migrations").items()}


def current_version() -> int:
    """Return the format that this release writes."""
    return max(migrations())


@cache
def definitions() -> dict[str, Definition]:
    """Return our views and macros by name, each after those that it uses."""
    found = {}
    for sql in packaged("views").values():
        for match in _DEFINITION.finditer(sql):
            found[match[1]] = Definition(match[0])
    for name, sql in packaged("queries").items():
        heading = f"{sql.splitlines()[0]} {NAMED_QUERY}"
        found[name] = Definition(
            f"{heading}\ncreate or replace view {name} as\n{named_query(name)};"
        )
    return found


def descriptions() -> dict[str, str]:
    """Return what one row is in each of our tables and views, named queries aside."""
    found = {}
    for sql in [*packaged("migrations").values(), *packaged("views").values()]:
        for heading, _, name, _ in _RELATION.findall(sql):
            found[name] = _one_line(heading)
    return found


def _one_line(heading: str) -> str:
    return " ".join(line.removeprefix("-- ") for line in heading.splitlines())


def table_names() -> set[str]:
    """Return the names of our tables."""
    names: set[str] = set()
    for sql in packaged("migrations").values():
        names |= tables_made_by(sql)
        names -= set(_RENAMED_TABLE.findall(sql))
    return names


def tables_made_by(migration: str) -> set[str]:
    """Return the names of the tables that a migration's SQL creates, or renames others to."""
    return set(_NEW_TABLE.findall(migration))


def stored_names(
    connection: DuckDBPyConnection, kind: Literal["table", "view", "function"]
) -> set[str]:
    """Return the names of one kind in the file's main schema, ours or not, in lower case."""
    rows = connection.execute(
        f"select {kind}_name from system.duckdb_{kind}s() "
        "where schema_name = 'main' and database_name = current_database()"
    )
    return {name.lower() for (name,) in rows.fetchall()}


def stored_version(connection: DuckDBPyConnection) -> int | None:
    """Return the format of an open database, or None if it is not a warehouse."""
    if not {"migrations", "sentences", "items"} <= stored_names(connection, "table"):
        return None
    [(version,)] = connection.execute("select max(version) from migrations").fetchall()
    return int(version)


def create(connection: DuckDBPyConnection) -> None:
    """Make an empty database a warehouse of today's format."""
    for number in migrations():
        apply_migration(connection, number)
    create_views(connection)


def apply_migration(connection: DuckDBPyConnection, number: int) -> None:
    """Run the migration that brings this format, within the caller's transaction, and record it."""
    name, sql = migrations()[number]
    connection.execute(sql)
    for heading, kind, table, body in _RELATION.findall(sql):
        _store_comments(connection, kind, table, heading, dict(_TABLE_COLUMN.findall(body)))
    connection.execute("insert into migrations (version, name) values (?, ?)", [number, name])


def create_views(connection: DuckDBPyConnection, leave: Collection[str] = ()) -> None:
    """Make or replace our views and macros, except those that `leave` names.

    They are replaced only by a migration, so a release that changes one must also add a migration.
    """
    known = _table_comments(connection)
    for name, definition in definitions().items():
        if name in leave:
            continue
        connection.execute(definition.sql)
        for heading, kind, _, body in _RELATION.findall(definition.sql):
            comments = _view_comments(body, known)
            known[name] = _store_comments(connection, kind, name, heading, comments)


def _table_comments(connection: DuckDBPyConnection) -> _Comments:
    comments: _Comments = {table: {} for table in table_names()}
    rows = connection.execute(
        "select table_name, column_name, comment from system.duckdb_columns() "
        "where schema_name = 'main'"
    )
    for table, column, comment in rows.fetchall():
        if table in comments and comment:
            comments[table][column] = comment
    return comments


def _view_comments(body: str, known: _Comments) -> dict[str, str]:
    """Return the comments that a view's columns inherit, and those that its text gives them."""
    inherited: dict[str, str] = {}
    for relation, column in _PLAIN_COLUMN.findall(body):
        comments = known.get(relation, {})
        if column == "*":
            inherited = comments | inherited
        elif column in comments:
            inherited[column] = comments[column]
    return inherited | dict(_VIEW_COLUMN.findall(body))


def _store_comments(
    connection: DuckDBPyConnection, kind: str, name: str, heading: str, comments: Mapping[str, str]
) -> dict[str, str]:
    """Store a relation's comment and its columns', and return the latter.

    A view's text may also comment on the columns of its inner steps, which are passed over.
    """
    stored = {}
    if comments:
        for column, *_ in connection.execute(f"select * from {name} limit 0").description:
            if column in comments:
                stored[column] = comments[column]
    statements = [f"comment on {kind} {name} is {literal(_one_line(heading))}"]
    for column, comment in stored.items():
        statements.append(f"comment on column {name}.{identifier(column)} is {literal(comment)}")
    connection.execute(";".join(statements))
    return stored


def take_ids(connection: DuckDBPyConnection, counter: str, n: int) -> int:
    """Reserve `n` consecutive ids within the caller's transaction, and return the first.

    Args:
        connection: A connection that writes.
        counter: The column that they are for, such as `item_id`.
        n: How many to reserve.
    """
    rows = connection.execute("select next_id from counters where name = ?", [counter]).fetchall()
    connection.execute("update counters set next_id = next_id + ? where name = ?", [n, counter])
    return int(rows[0][0])
