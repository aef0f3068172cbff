"""The guards on the SQL that a database file holds.

Anyone may have written the file, so a view or a macro in it is trusted only if it equals ours.
Both are compared as the running DuckDB parses them. Nothing that the file says of itself, such as
a comment or a checksum, takes part.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

import duckdb
from duckdb import DuckDBPyConnection

from agreebase.database import schema
from agreebase.database.connections import FileState, Reader
from agreebase.database.sqltext import Node, empty_database, identifier, parse_to_json
from agreebase.errors import AgreebaseError


@dataclass(frozen=True)
class Catalog:
    """What an inspection found in a file. Only a warehouse of today's format is compared."""

    foreign: frozenset[str] = frozenset()
    """The names, in lower case, by which a query would reach SQL that is not ours."""
    altered: tuple[str, ...] = ()
    """Our views and macros that the file lacks, or has with another definition."""
    altered_results: tuple[str, ...] = ()
    """The datasets' views that differ from ours, or rest on one that does. They are foreign."""
    version: int | None = field(default=None, compare=False)
    """The file's format, or None if it is not a warehouse."""
    state: FileState | None = field(default=None, compare=False)
    """The state in which the file was inspected."""

    def foreign_in(self, sql: str) -> list[str]:
        """Return the foreign names that a statement seems to use."""
        text = sql.lower().replace('""', '"').replace("''", "'")
        used = [
            name for name in self.foreign if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)
        ]
        return sorted(used)

    def use_our_definitions(self, connection: DuckDBPyConnection) -> None:
        """If any was altered, hide the file's views and macros behind ours, for this connection.

        All are hidden, since those that are whole may rest on the altered ones.
        """
        if self.altered:
            for definition in schema.definitions().values():
                connection.execute(definition.temporary)


class _Written(NamedTuple):
    """A view, or one overload of a macro, as the running DuckDB writes it out."""

    signature: str
    """A view's name and the names that it gives its columns, or a macro's kind and parameters."""
    query: str


_Definitions: TypeAlias = dict[tuple[str, str], list[_Written]]
"""By schema and name, in lower case."""

ExpectedViews: TypeAlias = Callable[[DuckDBPyConnection], dict[tuple[str, str], str]]
"""Gives the queries of the views that we make for a file's own datasets, by schema and name."""

_VIEW_STATEMENT = re.compile(r'((?:"[^"]*"|[^"])*?) AS (.*)', re.DOTALL)
"""The groups are a view's signature and its query."""

_latest: dict[Path, Catalog] = {}
"""This process's last inspection of each file. An inspection costs more than most queries."""


def current_catalog(reader: Reader, expected_views: ExpectedViews) -> Catalog:
    """Return the catalog of a reader's file, which is inspected again whenever it has changed."""
    state = reader.state()
    catalog = _latest.get(reader.path, Catalog())
    if catalog.state != state:
        with reader.open(is_sealed=True) as connection:
            catalog = replace(inspect(connection, reader.path, expected_views), state=state)
        _latest[reader.path] = catalog
    return catalog


def inspect(connection: DuckDBPyConnection, path: Path, expected_views: ExpectedViews) -> Catalog:
    """Compare a file's views and macros with ours, and refuse one that could change any result.

    Args:
        connection: A sealed connection to the file, since listing a view may run some of it.
        path: The file.
        expected_views: It is called once the file is known to be a warehouse of today's format.
    """
    # Until the file has passed, no query may call a function or an operator that it could redefine.
    views = _views(connection)
    macros, built_in = _functions(connection)
    _refuse_shadows(path, views, macros, built_in)
    if "duckdb_triggers" in built_in:
        _refuse_triggers(connection, path)

    version = schema.stored_version(connection)
    if version != schema.current_version():
        return Catalog(version=version)
    altered = []
    for name, ours in _our_definitions().items():
        stored = views.get(("main", name), []) + macros.get(("main", name), [])
        if len(stored) != 1 or not _is_same(stored[0], ours):
            altered.append(name)
    trusted = {("main", name) for name in schema.definitions()}
    altered_results = []
    for key, query in expected_views(connection).items():
        if key not in views:
            continue
        if not altered and _is_view_of(views[key][0], query):
            trusted.add(key)
        else:
            altered_results.append(".".join(key))
    foreign = {name for _, name in views.keys() - trusted}
    foreign |= {name for schema_name, name in macros if schema_name != "main"}
    foreign |= {name for _, name in macros.keys() - trusted}
    if altered:
        # An altered view can still be reached through the database's name.
        foreign.add(path.stem.lower())
    return Catalog(frozenset(foreign), tuple(altered), tuple(altered_results), version)


def _is_view_of(stored: _Written, query: str) -> bool:
    """Return whether a view has this query, and gives its columns no other names."""
    ours = _Written(stored.signature, _as_written(query))
    return not stored.signature.endswith(")") and _is_same(stored, ours)


@lru_cache(maxsize=1024)
def _as_written(query: str) -> str:
    """Return a view's query as the running DuckDB writes it out."""
    with empty_database().cursor() as connection:
        rewrite = "select json_deserialize_sql(json_serialize_sql(?::varchar))"
        return f"{connection.execute(rewrite, [query]).fetchall()[0][0]};"


def _views(connection: DuckDBPyConnection) -> _Definitions:
    views = {}
    rows = connection.execute(
        "select schema_name, view_name, sql from system.duckdb_views() where not internal"
    )
    for schema_name, name, sql in rows.fetchall():
        parts = _VIEW_STATEMENT.match(sql)
        written = _Written(*parts.groups()) if parts else _Written(sql, "")
        views[schema_name.lower(), name.lower()] = [written]
    return views


def _functions(connection: DuckDBPyConnection) -> tuple[_Definitions, set[str]]:
    """Return the database's macros, and the names of DuckDB's own functions."""
    macros = defaultdict(list)
    built_in = set()
    rows = connection.execute(
        "select database_name, schema_name, function_name, function_type, macro_definition, "
        "case when not internal then parameters end, "
        "case when not internal then parameter_types end "
        "from system.duckdb_functions()"
    )
    for database, schema_name, name, kind, body, parameters, types in rows.fetchall():
        if database == "system":
            built_in.add(name.lower())
        else:
            query = body if kind == "table_macro" else f"select {body}"
            written = _Written(f"{kind} {parameters} {types}", query)
            macros[schema_name.lower(), name.lower()].append(written)
    return macros, built_in


def _refuse_shadows(
    path: Path, views: _Definitions, macros: _Definitions, built_in: set[str]
) -> None:
    """Refuse a file with a macro in place of a built-in function, or a view in place of a table."""
    for schema_name, name in sorted(macros):
        if schema_name == "main" and name in built_in:
            raise _refusal(
                f"{path} redefines DuckDB's function {name}",
                f"drop macro {identifier(name)}",
                code="redefined-function",
            )
    tables = schema.table_names()
    for schema_name, name in sorted(views):
        if schema_name == "main" and name in tables:
            raise _refusal(
                f"{path} has a view in place of the table {name}",
                "put the table back",
                code="replaced-table",
            )


def _refuse_triggers(connection: DuckDBPyConnection, path: Path) -> None:
    sql = "select trigger_name, table_name from system.duckdb_triggers()"
    triggers = connection.execute(sql).fetchall()
    if triggers:
        name, table = triggers[0]
        raise _refusal(
            f"{path} has a trigger on {table}",
            f"drop trigger {identifier(name)} on {identifier(table)}",
            code="trigger",
        )


def _refusal(cause: str, advice: str, *, code: str) -> AgreebaseError:
    return AgreebaseError(
        f"{cause}, which could change any result. To use it, open it in DuckDB and {advice}.",
        code=code,
    )


@cache
def _our_definitions() -> dict[str, _Written]:
    """Return each of our views and macros, as the running DuckDB writes it out."""
    ours = {}
    with empty_database().cursor() as connection:
        macros, _ = _functions(connection)
        for name, definition in schema.definitions().items():
            if definition.is_view:
                ours[name] = _Written(f"CREATE VIEW {name}", _as_written(definition.select))
            else:
                [ours[name]] = macros["main", name]
    return ours


@lru_cache(maxsize=256)
def _is_same(stored: _Written, ours: _Written) -> bool:
    """Return whether a stored definition is ours, whichever version of DuckDB saved it."""
    if stored.signature != ours.signature:
        return False
    if stored.query == ours.query:
        return True
    # Most differ only in their brackets, and writing one out again is quicker than two trees.
    with suppress(duckdb.Error):
        if _as_written(stored.query) == ours.query:
            return True
    tree = _normal_tree(stored.query)
    return not tree["error"] and tree == _normal_tree(ours.query)


def _normal_tree(query: str) -> Node:
    tree: Node = json.loads(parse_to_json(query), object_hook=_normal_node)
    return tree


def _normal_node(node: Node) -> Node:
    """Return a node, whose children are normal already, without what changes no meaning.

    If a later DuckDB saves the same SQL in yet another way, our view is taken for altered. The user
    then gets a needless warning, and the right figures.
    """
    node.pop("query_location", None)
    node.pop("query_location_length", None)
    match node:
        # DuckDB 1.5 saves `[x]` as `main.list_value(x)`, and 2.0 saves it as `list_value(x)`.
        case {"class": "FUNCTION", "catalog": "", "schema": "main", "function_name": name}:
            node["schema"] = ""
            if node.get("qualified_name") == {"path": ["main", name]}:
                node["qualified_name"] = {"path": [name]}
        # DuckDB 2.0 keeps a type's name as it was typed, until the file is saved.
        case {"class": "TYPE", "type_name": name, "qualified_name": {"path": [_]}}:
            node["type_name"] = name.upper()
            node["qualified_name"] = {"path": [name.upper()]}
        # DuckDB 1.5 saves `true` as `cast('t' as boolean)`.
        case {
            "class": "CAST",
            "type_expr": {"qualified_name": {"path": ["BOOLEAN"]}},
            "child": {"literal": {"kind": "STRING", "text": "t" | "f" as letter}} as constant,
        }:
            truth = {"kind": "BOOLEAN", "text": "true" if letter == "t" else "false"}
            return {**constant, "alias": node["alias"], "literal": truth}
    return node
