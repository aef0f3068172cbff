"""SQL that was written before a column existed keeps its meaning, where that column now makes a name ambiguous."""

import re
from collections.abc import Callable
from typing import TypeVar

import duckdb
from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import identifier

_NEWER = {
    "extra": ("sentences", "select count(extra) > 0 from sentences"),
    "item_id": ("activation_refs", "select count(item_id) > 0 from activation_rows"),
}
"""By column: the relation that gained it, and a query for whether it holds anything."""

Answer = TypeVar("Answer")


def as_first_meant(connection: DuckDBPyConnection, ask: Callable[[], Answer]) -> Answer:
    """If a name is ambiguous only because of a newer column that is empty, ask again without that column."""
    hidden = set()
    while True:
        try:
            return ask()
        except duckdb.BinderException as error:
            named = re.search(r'(?i)name "(\w+)"', str(error)) if "ambiguous" in str(error).lower() else None
            column = named[1].lower() if named else ""
            if column not in _NEWER or column in hidden or connection.execute(_NEWER[column][1]).fetchall()[0][0]:
                raise
            hidden.add(column)
            relation, database = _NEWER[column][0], connection.execute("select current_database()").fetchall()[0][0]
            source = f"{identifier(database)}.main.{relation}"
            connection.execute(f"create or replace temp view {relation} as select * exclude ({column}) from {source}")
