"""Whether a statement only reads, by DuckDB's own parse. A read-only connection can still write other files."""

import itertools
import json
import re
from typing import Any

import duckdb

from agreebase.database.sqltext import empty_database
from agreebase.errors import AgreebaseError

_RUNS_OTHER_SQL = "json_execute_serialized_sql"
_EXPLAIN_OPTIONS = ("analyze", "analyse", "format", "verbose")


def require_reading(sql: str) -> None:
    with empty_database().cursor() as parser:
        try:
            parser.extract_statements(sql)
        except duckdb.ParserException as error:
            raise AgreebaseError(str(error)) from error
        except duckdb.Error:
            is_reading = False  # Some pragmas are looked up as they are parsed.
        else:
            is_reading = _is_query(parser, _without_explain(_tokens(sql)))
    if not is_reading:
        raise AgreebaseError(
            "Give one statement that only reads, such as SELECT, DESCRIBE or SUMMARIZE."
        )


def _tokens(sql: str) -> list[str]:
    """Each with the space that follows it. Comments at the start and semicolons at the end are left out."""
    text = sql.encode()
    starts = [start for start, kind in duckdb.tokenize(sql) if kind.name != "comment"]
    tokens = [text[start:end].decode() for start, end in itertools.pairwise([*starts, len(text)])]
    while tokens and tokens[-1].startswith(";"):
        tokens.pop()
    return tokens


def _without_explain(tokens: list[str]) -> list[str]:
    """EXPLAIN ANALYZE runs the statement that follows it."""
    words = [*(token.lower() for token in tokens), "", ""]
    if not words[0].startswith("explain"):
        return tokens
    if words[1].startswith("(") and words[2].startswith(_EXPLAIN_OPTIONS):
        return tokens[1 + next(at for at, word in enumerate(words) if word.startswith(")")) :]
    return tokens[2 if words[1].startswith(_EXPLAIN_OPTIONS) else 1 :]


def _is_query(parser: duckdb.DuckDBPyConnection, tokens: list[str]) -> bool:
    """One SELECT, with no COPY or INSERT among its common table expressions."""
    sql, nodes = "".join(tokens), list[dict[str, Any]]()
    serialised = parser.execute("select json_serialize_sql(?)", [sql]).fetchall()[0][0]
    parse = json.loads(serialised, object_hook=lambda node: nodes.append(node) or node)  # type: ignore[func-returns-value]
    if parse["error"]:
        return _is_pivot(parser, tokens)
    return len(parse["statements"]) == 1 and not any(
        str(node.get("type")).endswith("_QUERY_NODE")
        or str(node.get("function_name")).lower() == _RUNS_OTHER_SQL
        for node in nodes
    )


def _is_pivot(parser: duckdb.DuckDBPyConnection, tokens: list[str]) -> bool:
    """DuckDB gives no tree for a PIVOT that finds its own columns. Only a query can stand as a subquery."""
    try:
        parser.extract_statements(f"from ({''.join(tokens)}\n)")
    except duckdb.Error:
        return False
    words = [token.lower() for token in tokens]
    return not any(
        word.startswith(";") or re.match(rf'copy\b|"?{_RUNS_OTHER_SQL}', word) for word in words
    )
