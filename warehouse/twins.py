"""Twins: two items of one frame that differ only in the controller's value, and in the words that agree with it."""

import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import internal_sql

_GENERATED_FRAME = r"nullif(regexp_extract(source_id, '^(generated-\d+-\d+)[ab]$', 1), '')"


def find_twins(connection: DuckDBPyConnection, dataset: str, frame: str | None) -> int:
    """Set the dataset's `twin_id` within the caller's transaction, and return how many items have one.

    `frame` is SQL for an item's frame. With none, the frames are those of `generate --twins`.
    """
    frame = frame or _GENERATED_FRAME
    connection.execute("update items set twin_id = null where dataset = ? and twin_id is not null", [dataset])
    if not connection.execute(f"select count({frame}) from items where dataset = ?", [dataset]).fetchall()[0][0]:
        return 0
    twins: dict[int, int] = {}
    for one, other in connection.execute(internal_sql("twin_candidates", frame=frame), {"dataset": dataset}).fetchall():
        if one not in twins and other not in twins:
            twins |= {one: other, other: one}
    connection.register(
        "twins",
        pl.DataFrame([list(twins), list(twins.values())], dict.fromkeys("ab", pl.Int64), orient="col").to_arrow(),
    )
    connection.execute("update items set twin_id = twins.b from twins where item_id = twins.a")
    connection.unregister("twins")
    return len(twins)
