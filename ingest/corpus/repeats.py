"""Items that two files of a benchmark both give, and that would be counted twice."""

from typing import NamedTuple

from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import internal_sql


class Repeats(NamedTuple):
    n_items: int
    path: str
    """The earlier file that has most of them."""


def find_repeats(connection: DuckDBPyConnection, first_item_id: int) -> dict[int, Repeats]:
    """By file, the items from this id on that an earlier file of the same dataset has."""
    rows = connection.execute(internal_sql("repeated_items"), {"first": first_item_id}).fetchall()
    return {file_id: Repeats(n_items, path) for file_id, n_items, path in rows}
