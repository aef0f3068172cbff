"""The format version, the migrations, and the comments that document every relation."""

import re

from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import identifier, literal, packaged

_RELATION = re.compile(r"((?:^-- .*\n)+)create (?:or replace )?(table|view) (\w+)((?:.*\n)*?.*;$)", re.MULTILINE)
_TABLE_COLUMN = re.compile(r"^ +(\w+) .*? -- (.+)$", re.MULTILINE)
_VIEW_COLUMN = re.compile(r"(\w+),? -- (.+)$", re.MULTILINE)
_PASSED_ON = re.compile(r"^ +(\w+)\.(\w+),?$", re.MULTILINE)


def migrations() -> dict[int, tuple[str, str]]:
    return {int(name.split("_")[0]): (name, sql) for name, sql in packaged("migrations").items()}


def current_version() -> int:
    """The format version that this release writes."""
    return max(migrations())


def stored_version(connection: DuckDBPyConnection) -> int | None:
    """The format version of an open database, or None if it is not a warehouse."""
    tables = {name for (name,) in connection.execute("select table_name from duckdb_tables()").fetchall()}
    if not {"migrations", "sentences", "items"} <= tables:
        return None
    return int(connection.execute("select max(version) from migrations").fetchall()[0][0])


def migrate(connection: DuckDBPyConnection) -> None:
    """Apply the missing migrations and make the views again, within the caller's transaction.

    Views are replaced only here, so a release that changes one must also add a migration.
    """
    version = stored_version(connection) or 0
    for number, (name, sql) in migrations().items():
        if number > version:
            _run_documented(connection, sql)
            connection.execute("insert into migrations (version, name) values (?, ?)", [number, name])
    for sql in packaged("views").values():
        _run_documented(connection, sql)


def _run_documented(connection: DuckDBPyConnection, sql: str) -> None:
    """Run a file, and store its `--` comments with `COMMENT ON`.

    The lines above a `create` describe the relation, and the end of a column's line describes the column.
    A view's `relation.column` with no comment takes that column's own.
    """
    connection.execute(sql)
    for heading, kind, name, body in _RELATION.findall(sql):
        comments = dict((_TABLE_COLUMN if kind == "table" else _VIEW_COLUMN).findall(body))
        if kind == "view":
            rows = connection.execute("select table_name, column_name, comment from duckdb_columns()").fetchall()
            known = {(table, column): comment for table, column, comment in rows if comment}
            comments = {key[1]: known[key] for key in _PASSED_ON.findall(body) if key in known} | comments
        described = " ".join(line.removeprefix("-- ") for line in heading.splitlines())
        statements = [f"comment on {kind} {name} is {literal(described)}"] + [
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
