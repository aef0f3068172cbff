"""What a user's SQL refers to, according to DuckDB's own parser."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import duckdb

from agreebase.database.sqltext import children, empty_database, syntax_tree, unquoted
from agreebase.errors import AgreebaseError

_ALIAS = re.compile(r"(?is)(.+)\s+as\s+(\w+|\"(?:[^\"]|\"\")+\")")
_WORD = re.compile(r'"?(\w+)')
_POOLING_FUNCTIONS = {
    "avg",
    "mean",
    "median",
    "sum",
    "count_if",
    "countif",
    "corr",
    "accuracy_by_cell",
    "change_by_cell",
}
"""The aggregates that make one figure of many rows' figures."""


def is_expression(text: str) -> bool:
    """Return whether a text is one SQL expression, and nothing more."""
    try:
        syntax_tree(text)
    except AgreebaseError:
        return False
    return True


def split_alias(text: str) -> tuple[str, str | None]:
    """Return the expression and the name of `distance // 3 as band`. The name may be None."""
    match = _ALIAS.fullmatch(text)
    if match and is_expression(match[1]):
        return match[1], unquoted(match[2])
    return text, None


@dataclass
class QueryUses:
    """What a query refers to, in lower case.

    Attributes:
        relations: The tables and views that it reads, without its common table expressions.
            A dataset's view is `results.NAME`.
        functions: The functions, aggregates and table macros that it calls.
        columns: The columns that it reads, other than to compare them with one string.
        equalities: The column and the string of each test such as `condition = 'none'`. A test
            such as `run in ('a', 'b')` gives one for each string.
        join_columns: The columns by which it joins, with `using` or with `a.x = b.x`.
    """

    relations: set[str] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)
    columns: set[str] = field(default_factory=set)
    equalities: set[tuple[str, str]] = field(default_factory=set)
    join_columns: set[str] = field(default_factory=set)

    @property
    def pools_rows(self) -> bool:
        """Whether it makes one figure of many rows' figures."""
        return bool(self.functions & _POOLING_FUNCTIONS)

    def names_column(self, name: str) -> bool:
        """Return whether the query refers to this column, other than to join by it."""
        return name in self.columns or any(column == name for column, _ in self.equalities)


def uses_of(query: str) -> QueryUses:
    """Return what a query refers to. Views are not followed.

    DuckDB gives no tree for an EXPLAIN, for a PIVOT that finds its own columns, or for the bare
    name of a named query. Each word of those may then be a relation, a function or a column.
    """
    uses = QueryUses()
    _add_query(uses, query)
    return uses


def _add_query(uses: QueryUses, query: str) -> None:
    with empty_database().cursor() as parser:
        serialised = parser.execute("select json_serialize_sql(?)", [query]).fetchall()[0][0]
    parse = json.loads(serialised)
    if parse["error"]:
        words = set(_words(query))
        uses.relations |= words
        uses.functions |= words
        uses.columns |= words
    else:
        _add_node(uses, parse["statements"], frozenset())


def _words(query: str) -> Iterator[str]:
    """Yield a query's names and keywords, but nothing from its strings and comments."""
    encoded = query.encode()  # The tokenizer counts bytes.
    for start, kind in duckdb.tokenize(query):
        if kind.name in ("identifier", "keyword"):
            match = _WORD.match(encoded[start:].decode())
            if match:
                yield match[1].lower()


def _add_node(uses: QueryUses, node: Any, ctes: frozenset[str]) -> None:
    """Add what a part of a syntax tree refers to. It sees the common table expressions `ctes`."""
    if isinstance(node, list):
        for child in node:
            _add_node(uses, child, ctes)
    if not isinstance(node, dict):
        return

    equalities = _equalities(node)
    if equalities:
        uses.equalities.update(equalities)
        return
    joined_by = _joined_by(node)
    if joined_by:
        uses.join_columns.add(joined_by)
        return
    if "cte_map" in node:
        for entry in node["cte_map"]["map"]:
            _add_node(uses, entry["value"], ctes)
            ctes |= {entry["key"].lower()}
    _add_names(uses, node, ctes)
    _add_node(uses, [child for key, child in node.items() if key != "cte_map"], ctes)


def _add_names(uses: QueryUses, node: dict[str, Any], ctes: frozenset[str]) -> None:
    """Add the names that one node holds itself."""
    if node.get("type") == "BASE_TABLE":
        name = node["table_name"].lower()
        if node.get("schema_name", "").lower() == "results":
            uses.relations.add(f"results.{name}")
        elif node.get("schema_name") or name not in ctes:
            uses.relations.add(name)
    elif node.get("type") == "TABLE_FUNCTION":
        # `query` takes SQL as a string. `query_table` and our macros take a relation's name.
        for text in filter(None, map(_string, children(node["function"]))):
            if node["function"]["function_name"].lower() == "query":
                _add_query(uses, text)
            elif text.lower() not in ctes:
                uses.relations.add(text.lower())
    elif node.get("type") == "JOIN":
        uses.join_columns.update(name.lower() for name in node["using_columns"])
    elif "function_name" in node:
        uses.functions.add(node["function_name"].lower())
    elif column := _column(node):
        uses.columns.add(column)


def _equalities(node: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the column with each string, if a node tests that it equals one of some strings."""
    if node.get("type") == "COMPARE_EQUAL":
        operands = [node["left"], node["right"]]
    elif node.get("type") == "COMPARE_IN":
        operands = node["children"]
    else:
        return []
    column = _column(operands[0])
    texts = [text for text in map(_string, operands[1:]) if text is not None]
    if column is None or len(texts) < len(operands) - 1:
        return []
    return [(column, text) for text in texts]


def _joined_by(node: dict[str, Any]) -> str | None:
    """Return the column, if a node tests that two relations' columns of one name are equal."""
    if node.get("type") == "COMPARE_EQUAL" and _column(node["left"]) == _column(node["right"]):
        return _column(node["left"])
    return None


def _column(node: dict[str, Any]) -> str | None:
    """Return the column that a node refers to, if any. `extra.x` is a key of the column `extra`."""
    if node.get("type") != "COLUMN_REF":
        return None
    path: list[str] = [name.lower() for name in node["column_names"]]
    return "extra" if "extra" in path else path[-1]


def _string(node: dict[str, Any]) -> str | None:
    """Return a string constant's text, which DuckDB 2.0 and 1.5 keep under different keys."""
    if node.get("type") != "VALUE_CONSTANT":
        return None
    text = node["literal"].get("text") if "literal" in node else node["value"].get("value")
    return text if isinstance(text, str) else None
