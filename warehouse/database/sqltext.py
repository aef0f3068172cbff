"""SQL as text: the packaged files, quoting, and checks on what users write."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import duckdb

from agreebase.errors import AgreebaseError

_INCLUDE = re.compile(r"\bquery_named\('(\w+)'\)")


@cache
def packaged(
    folder: Literal["migrations", "views", "conditions", "queries", "internal"],
) -> Mapping[str, str]:
    """The `.sql` files of a folder, in the order of their names."""
    paths = [
        path for path in (files("agreebase.sql") / folder).iterdir() if path.name.endswith(".sql")
    ]
    return dict(sorted((path.name.removesuffix(".sql"), path.read_text("utf-8")) for path in paths))


def internal_sql(name: str, **parts: str) -> str:
    """A statement of `sql/internal` without its opening comment, and with this SQL in place of each `{part}`."""
    return re.sub(r"\A(--.*\n)+", "", packaged("internal")[name]).rstrip().format(**parts)


def named_query(name: str, *filters: str) -> str:
    """A named query as plain SQL, for the rows of which all `filters` are true.

    One file builds on another by reading from `query_named('other')`.
    """
    sql = _INCLUDE.sub(lambda match: f"(\n{named_query(match[1])})", packaged("queries")[name])
    return f"select * from (\n{sql})\nwhere {' and '.join(filters)}" if filters else sql


def literal(value: str | None) -> str:
    return "null" if value is None else "'" + value.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def expression(text: str) -> str:
    """A user's SQL expression, bracketed so that it can stand anywhere in a query."""
    syntax_tree(text)
    return f"({text}\n)" if "--" in text else f"({text})"


@cache
def empty_database() -> duckdb.DuckDBPyConnection:
    """One with no rows, in memory, that parses SQL and has our macros."""
    macros = packaged("views")["00_intervals"] + packaged("views")["05_fairness"]
    return duckdb.connect(config={"threads": 1}).execute(macros)


def syntax_tree(text: str) -> dict[str, Any]:
    """DuckDB's parse of one expression. Text that is anything more or less is refused."""
    with empty_database().cursor() as parser:
        # Text that closes our bracket to open a clause of its own parses in only one of the two forms.
        for query in (f"select {text}\n", f"select ({text}\n)"):
            parsed = json.loads(
                parser.execute("select json_serialize_sql(?)", [query]).fetchall()[0][0]
            )
            if parsed["error"]:
                raise AgreebaseError(f"{text!r} is not a SQL expression: {parsed['error_message']}")
    tree: dict[str, Any] = parsed["statements"][0]["node"]["select_list"][0]
    return tree


def children(node: Any) -> Iterator[dict[str, Any]]:
    """The expressions directly under a node of a syntax tree."""
    for value in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        if isinstance(value, dict) and "class" in value:
            yield value
        else:
            yield from children(value)
