"""Probes and interventions that were done before some of their study's items or vectors came."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import internal_sql


@contextmanager
def marking_stale(connection: DuckDBPyConnection, run: str, item_ids: Sequence[int]) -> Iterator[None]:
    """Around a write about these items: mark the results that it leaves behind."""
    with _marking_probes(connection, run, item_ids), _marking_interventions(connection, run, item_ids):
        yield


@contextmanager
def _marking_interventions(connection: DuckDBPyConnection, run: str, item_ids: Sequence[int]) -> Iterator[None]:
    """Those whose study gains a scored item."""

    def scored() -> set[int]:
        sql = "select distinct item_id from scores where run = ? and item_id in (select unnest(?::bigint[]))"
        return {item_id for (item_id,) in connection.execute(sql, [run, item_ids]).fetchall()}

    if not connection.execute("select 1 from intervention_scores where run = ? limit 1", [run]).fetchall():
        yield
        return
    before = scored()
    yield
    if new := scored() - before:
        connection.execute(internal_sql("stale_interventions"), {"run": run, "ids": list(new)})


@contextmanager
def _marking_probes(connection: DuckDBPyConnection, run: str, item_ids: Sequence[int]) -> Iterator[None]:
    """Those whose items, plain decisions or vectors change."""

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
