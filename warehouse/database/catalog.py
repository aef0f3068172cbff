"""The SQL that a database file holds. Anyone may have written it, so only what equals ours is trusted."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from agreebase.database import schema
from agreebase.database.sqltext import empty_database, identifier
from agreebase.errors import AgreebaseError


@dataclass(frozen=True)
class Catalog:
    foreign: frozenset[str] = frozenset()
    """The names of the views and macros that are not ours."""
    altered: tuple[str, ...] = ()
    """Our views and macros that the file lacks, or has with another definition."""

    def foreign_in(self, sql: str) -> list[str]:
        """Those that a statement may name."""
        text = sql.lower().replace('""', '"').replace("''", "'")
        return sorted(
            name for name in self.foreign if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)
        )

    def mend(self, connection: DuckDBPyConnection) -> None:
        """Put ours before the altered ones, and before those that may rest on them, for this connection alone."""
        for definition in schema.definitions().values() if self.altered else ():
            connection.execute(definition.temporary)


def inspect(connection: DuckDBPyConnection, path: Path) -> Catalog:
    """Compare a file's views and macros with ours. The connection must have no access to other files."""
    views, macros, built_in = _definitions(connection)
    ours = schema.definitions()
    stored = {name for place, name in macros if place == "main"}
    for name in sorted(stored & built_in):
        raise _refusal(
            path, f"redefines DuckDB's function {name}", f"drop macro {identifier(name)}"
        )
    for name in sorted({name for place, name in views if place == "main"} & schema.table_names()):
        raise _refusal(path, f"has a view in place of the table {name}", "put the table back")
    if "duckdb_triggers" in built_in:
        for name, table in connection.execute(
            "select trigger_name, table_name from system.duckdb_triggers()"
        ).fetchall():
            raise _refusal(
                path,
                f"has a trigger on {table}",
                f"drop trigger {identifier(name)} on {identifier(table)}",
            )
    if schema.stored_version(connection) != schema.current_version():
        return Catalog()
    found = {key: (views.get(key), macros.get(key)) for key in views | macros}
    altered = tuple(name for name, own in _ours().items() if found.get(("main", name)) != own)
    foreign = {name for place, name in found if place != "main" or name not in ours}
    # An altered one can still be reached through the database's name.
    return Catalog(frozenset(foreign | ({path.stem.lower()} if altered else set())), altered)


_Definitions = dict[tuple[str, str], list[str]]
_SPELLINGS = {
    "main.list_value(": "list_value(",
    "AS double)": "AS DOUBLE)",
    "CAST('t' AS BOOLEAN)": "true",
    "CAST('f' AS BOOLEAN)": "false",
}
"""DuckDB 1.5 and 2.0 write the same SQL in these two ways."""


@cache
def _ours() -> dict[str, tuple[list[str] | None, list[str] | None]]:
    """Each of our views and macros, as this version of DuckDB writes it out."""
    with empty_database().cursor() as connection:
        _, macros, _ = _definitions(connection)
    return {
        name: (None, macros["main", name])
        if ("main", name) in macros
        else ([f"CREATE VIEW {name} AS {_as_parsed(_as_parsed(definition.select))}"], None)
        for name, definition in schema.definitions().items()
    }


def _definitions(connection: DuckDBPyConnection) -> tuple[_Definitions, _Definitions, set[str]]:
    """The views and the macros, by schema and name; and the built-in functions' names.

    These queries call no function and no operator that the file could have redefined.
    """
    views: _Definitions = {}
    macros: _Definitions = {}
    built_in = set()
    for place, name, sql in connection.execute(
        "select schema_name, view_name, sql from system.duckdb_views() where not internal"
    ).fetchall():
        header, _, select = sql.partition(" AS ")
        views[place.lower(), name.lower()] = [f"{header} AS {_as_parsed(select)}"]
    for database, place, name, parameters, body in connection.execute(
        "select database_name, schema_name, function_name, parameters, macro_definition from system.duckdb_functions()"
    ).fetchall():
        if database == "system":
            built_in.add(name.lower())
        else:
            macros.setdefault((place.lower(), name.lower()), []).append(
                f"{parameters} {_as_parsed(_as_parsed(body))}"
            )
    return views, macros, built_in


@lru_cache(maxsize=256)
def _as_parsed(select: str) -> str:
    """A query, written out again: one that has been saved is printed with other brackets, and its types in capitals."""
    with empty_database().cursor() as parser, suppress(duckdb.Error):
        rewritten = parser.execute(
            "select json_deserialize_sql(json_serialize_sql(?::varchar))", [select]
        )
        select = str(rewritten.fetchall()[0][0])
    for spelling, ours in _SPELLINGS.items():
        select = select.replace(spelling, ours)
    return select


def _refusal(path: Path, cause: str, remedy: str) -> AgreebaseError:
    return AgreebaseError(
        f"{path} {cause}, which could change any result. To use it, open it in DuckDB and {remedy}."
    )
