"""How skips under masks are stored: each reason once for an item, whatever runs and masks meet it.

A pair of a benchmark can take none of the built-in masks, in any run. So `agreebase_item_skips` has
each item's reasons, and `agreebase_skip_ranges` says which ranges of those a run met under a mask.
The view `skipped` spells them out again, beside the other skips, which are in `agreebase_skips`.
"""

from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import internal_sql

_IS_UNDER_MASK = "run = $run and condition is not null and experiment is null"


def fold_mask_skips(connection: DuckDBPyConnection, run: str) -> None:
    """Turn a run's rows of `agreebase_skips` under masks into ranges, in the caller's transaction.

    The rows of `skipped` stay as they are.
    """
    for name in ("new_item_skips", "new_skip_ranges"):
        connection.execute(internal_sql(name, is_under_mask=_IS_UNDER_MASK), {"run": run})
    connection.execute(f"delete from agreebase_skips where {_IS_UNDER_MASK}", {"run": run})


def unfold_mask_skips(connection: DuckDBPyConnection, datasets: list[str]) -> None:
    """Turn these datasets' ranges back into rows, so that single skips can be deleted."""
    connection.execute(
        "insert into agreebase_skips by name select dataset, run, condition, item_id, reason "
        "from agreebase_skip_ranges "
        "inner join agreebase_range_items using (first_skip_id, last_skip_id) "
        "where list_contains(?, dataset)",
        [datasets],
    )
    connection.execute(
        "delete from agreebase_skip_ranges where list_contains(?, dataset)", [datasets]
    )
    delete_unused_reasons(connection)


def delete_unused_reasons(connection: DuckDBPyConnection) -> None:
    """Delete the items' reasons that are in no range, as after the removal of a run."""
    connection.execute(
        """
        delete from agreebase_item_skips
        where skip_id not in (
            select unnest(generate_series(first_skip_id, last_skip_id))
            from (select distinct first_skip_id, last_skip_id from agreebase_skip_ranges)
        )
        """
    )
