"""Probes that were fitted before some of their study's items or vectors came."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import internal_sql


@contextmanager
def marking_stale(connection: DuckDBPyConnection, run: str, item_ids: Sequence[int]) -> Iterator[None]:
    """Around a write about these items: mark the analyses whose items, plain decisions or vectors it changes."""

    def inputs() -> set[tuple[int, ...]]:
        return set(connection.execute(internal_sql("probe_inputs"), {"run": run, "ids": item_ids}).fetchall())

    if not connection.execute("select 1 from probe_analyses where run = ? and not is_stale", [run]).fetchall():
        yield
        return
    before = inputs()
    yield
    changed = [analysis_id for analysis_id, *_ in inputs() - before]
    connection.execute(
        "update probe_analyses set is_stale = true where list_contains(?::bigint[], analysis_id)", [changed]
    )
