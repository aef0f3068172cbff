"""SQL as text: the packaged files, quoting, and checks on what users write.

The checks go by DuckDB's own parse, in a database in memory that holds nothing of the user's.
"""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, Literal, NamedTuple, TypeAlias

import duckdb

from agreebase.errors import AgreebaseError

Node: TypeAlias = dict[str, Any]
"""A node of a syntax tree, as DuckDB's `json_serialize_sql` gives it."""

_INCLUDE = re.compile(r"\bquery_named\('(\w+)'\)")
_OPENING_COMMENT = re.compile(r"\A(--.*\n)+")
_RUNS_OTHER_SQL = "json_execute_serialized_sql"
_EXPLAIN_OPTIONS = ("analyze", "analyse", "format", "verbose")


@cache
def packaged(
    folder: Literal["migrations", "views", "conditions", "queries", "internal"],
) -> Mapping[str, str]:
    """Return the text of each file in a folder of `sql/`, by its name without `.sql`, in order."""
    texts = {}
    for path in (files("agreebase.sql") / folder).iterdir():
        if path.name.endswith(".sql"):
            texts[path.name.removesuffix(".sql")] = path.read_text("utf-8")
    return dict(sorted(texts.items()))


def internal_sql(name: str, **parts: str) -> str:
    """Return a statement of `sql/internal`, without its opening comment.

    Args:
        name: The file's name, without `.sql`.
        parts: The SQL to put in place of each `{part}`.
    """
    return _OPENING_COMMENT.sub("", packaged("internal")[name]).rstrip().format(**parts)


def named_query(name: str, *filters: str) -> str:
    """Return a query of `sql/queries` as plain SQL.

    One file builds on another by reading from `query_named('other')`, which is written out here.

    Args:
        name: The file's name, without `.sql`.
        filters: Predicates over the query's columns. Only rows that meet all of them are kept.
    """
    sql = _INCLUDE.sub(lambda match: f"(\n{named_query(match[1])})", packaged("queries")[name])
    if not filters:
        return sql
    return f"select * from (\n{sql})\nwhere {' and '.join(filters)}"


def literal(value: str | None) -> str:
    """Return a string, or None, as a SQL constant."""
    if value is None:
        return "null"
    return "'" + value.replace("'", "''") + "'"


def identifier(name: str) -> str:
    """Return the name of a table or a column, quoted for SQL."""
    return '"' + name.replace('"', '""') + '"'


def unquoted(text: str) -> str:
    """Return the name that a text such as `"word length"` quotes. Any other text stays."""
    match = re.fullmatch(r'\s*(extra\.)?"((?:[^"]|"")+)"\s*', text, re.IGNORECASE)
    return (match[1] or "") + match[2].replace('""', '"') if match else text


def expression(text: str) -> str:
    """Return a user's SQL expression, checked and bracketed so that it can stand in any query."""
    syntax_tree(text)
    # A comment would hide the closing bracket.
    return f"({text}\n)" if "--" in text else f"({text})"


@cache
def empty_database() -> duckdb.DuckDBPyConnection:
    """Return a database in memory that has our macros and no tables. Use it through a cursor."""
    macros = "".join(
        packaged("views")[name]
        for name in ("00_intervals", "01_attraction", "01_recoveries", "05_fairness")
    )
    return duckdb.connect(config={"threads": 1}).execute(macros)


def parse_to_json(sql: str) -> str:
    """Return DuckDB's parse of some queries: JSON with `error`, and else with `statements`."""
    with empty_database().cursor() as parser:
        rows = parser.execute("select json_serialize_sql(?::varchar)", [sql]).fetchall()
    return str(rows[0][0])


def syntax_tree(text: str) -> Node:
    """Return DuckDB's parse of one expression. Text that is anything more or less is refused."""
    # Text that closes our bracket, to open a clause of its own, parses in only one of these forms.
    for query in (f"select {text}\n", f"select ({text}\n)"):
        parsed = json.loads(parse_to_json(query))
        if parsed["error"]:
            raise AgreebaseError(
                f"{text!r} is not a SQL expression: {parsed['error_message']}",
                code="bad-expression",
            )
    tree: Node = parsed["statements"][0]["node"]["select_list"][0]
    return tree


def children(node: Any) -> Iterator[Node]:
    """Yield the expressions that are directly under a node of a syntax tree."""
    for value in _contents(node):
        if isinstance(value, dict) and "class" in value:
            yield value
        else:
            yield from children(value)


def _contents(node: Any) -> list[Any]:
    if isinstance(node, dict):
        return list(node.values())
    return node if isinstance(node, list) else []


@lru_cache(maxsize=256)
def require_reading(sql: str) -> None:
    """Refuse all but one statement that only reads.

    A read-only connection is no such guard, since it can still write other files.
    """
    with empty_database().cursor() as parser:
        try:
            parser.extract_statements(sql)
        except duckdb.ParserException as error:
            raise AgreebaseError(str(error), code="sql-error") from error
        except duckdb.Error:
            is_reading = False  # Some pragmas are looked up as they are parsed.
        else:
            is_reading = _is_query(_without_explain(_tokens(sql)))
    if not is_reading:
        raise AgreebaseError(
            "Give one statement that only reads, such as SELECT, DESCRIBE or SUMMARIZE.",
            code="not-read-only",
        )


def _tokens(sql: str) -> list[str]:
    """Return a statement's tokens, each with the space and the comments that follow it.

    Comments at the start and semicolons at the end are left out.
    """
    text = sql.encode()  # DuckDB counts bytes.
    starts = [start for start, kind in duckdb.tokenize(sql) if kind.name != "comment"]
    tokens = [text[start:end].decode() for start, end in itertools.pairwise([*starts, len(text)])]
    while tokens and tokens[-1].startswith(";"):
        tokens.pop()
    return tokens


def _without_explain(tokens: list[str]) -> list[str]:
    """Return the statement that an EXPLAIN is about, since EXPLAIN ANALYZE runs it."""
    first, second, third, *_ = [token.lower() for token in [*tokens[:3], "", "", ""]]
    if not first.startswith("explain"):
        return tokens
    if second.startswith("(") and third.startswith(_EXPLAIN_OPTIONS):
        closing = next(index for index, token in enumerate(tokens) if token.startswith(")"))
        return tokens[closing + 1 :]
    return tokens[2:] if second.startswith(_EXPLAIN_OPTIONS) else tokens[1:]


def _is_query(tokens: list[str]) -> bool:
    """Return whether this is one SELECT, with no COPY or INSERT in a common table expression."""
    nodes: list[Node] = []

    def collect(node: Node) -> Node:
        nodes.append(node)
        return node

    parsed = json.loads(parse_to_json("".join(tokens)), object_hook=collect)
    if parsed["error"]:
        return _is_pivot(tokens)
    return len(parsed["statements"]) == 1 and not any(map(_may_write, nodes))


def _may_write(node: Node) -> bool:
    is_statement = str(node.get("type")).endswith("_QUERY_NODE")  # Such as COPY_QUERY_NODE.
    return is_statement or str(node.get("function_name")).lower() == _RUNS_OTHER_SQL


def _is_pivot(tokens: list[str]) -> bool:
    """Return whether this is a PIVOT that finds its own columns, for which DuckDB gives no tree.

    Only a query can stand as a subquery. What could write from within one is told by its tokens.
    """
    with empty_database().cursor() as parser:
        try:
            parser.extract_statements(f"from ({''.join(tokens)}\n)")
        except duckdb.Error:
            return False
    may_write = re.compile(rf';|copy\b|"?{_RUNS_OTHER_SQL}')
    return not any(may_write.match(token.lower()) for token in tokens)


class ColumnNames(NamedTuple):
    """The columns that an expression names, in lower case.

    Attributes:
        every: All of them.
        bare: Those that it writes somewhere without `predictions.` before them.
    """

    every: set[str]
    bare: set[str]


def columns_in(expression: str) -> ColumnNames:
    """Return the columns that an expression over `predictions` names."""
    names = ColumnNames(every=set(), bare=set())
    for path in _column_paths(syntax_tree(expression)):
        if path[0] == "predictions" and len(path) > 1:
            names.every.add(path[1])
        else:
            names.every.add(path[0])
            names.bare.add(path[0])
    return names


def _column_paths(node: dict[str, Any]) -> Iterator[list[str]]:
    """Yield each reference to a column, as the names that its dots separate."""
    if isinstance(node.get("column_names"), list):
        yield [name.lower() for name in node["column_names"]]
    else:
        for child in children(node):
            yield from _column_paths(child)
