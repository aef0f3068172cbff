"""Probes that were fitted before some of their study's items or vectors came."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from duckdb import DuckDBPyConnection

_INPUTS = """
with touched as (
    select * from items where sentence_id in (select sentence_id from items where item_id in (select unnest($ids)))
),

scored as (
    select dataset, phenomenon, feature, sentence_id, item_id, bool_or(condition = 'none') as is_judged
    from touched
    inner join scores using (item_id)
    where run = $run
    group by all
),

stored as (
    select distinct sentence_id, layer, true as has_vectors
    from activation_rows
    inner join activation_files using (shard_id)
    where run = $run and sentence_id in (select sentence_id from touched)
)

select analysis_id, count(*), count_if(is_judged), count(has_vectors)
from probe_analyses as own
inner join scored
    on own.dataset = scored.dataset
    and (own.phenomenon, own.feature) is not distinct from (scored.phenomenon, scored.feature)
left join stored using (sentence_id, layer)
where run = $run and not is_stale
group by analysis_id
"""


@contextmanager
def marking_stale(connection: DuckDBPyConnection, run: str, item_ids: Sequence[int]) -> Iterator[None]:
    """Around a write about these items: mark the analyses to which it adds items, plain scores or vectors."""

    def inputs() -> set[tuple[int, ...]]:
        return set(connection.execute(_INPUTS, {"run": run, "ids": item_ids}).fetchall())

    if not connection.execute("select 1 from probe_analyses where run = ? and not is_stale", [run]).fetchall():
        yield
        return
    before = inputs()
    yield
    changed = [analysis_id for analysis_id, *_ in inputs() - before]
    connection.execute(
        "update probe_analyses set is_stale = true where list_contains(?::bigint[], analysis_id)", [changed]
    )
