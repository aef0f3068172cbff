"""What a user can query: the relations, the named queries, and what their columns mean."""

import polars as pl

from agreebase.database import schema
from agreebase.database.sqltext import packaged
from agreebase.exporting import PUBLIC_RELATIONS
from agreebase.result_views import stored_result_views
from agreebase.warehouse import Warehouse


def listing(warehouse: Warehouse | None) -> pl.DataFrame:
    """Return our relations and named queries, each dataset's view, and the user's own."""
    descriptions = schema.descriptions()
    rows = [(name, descriptions[name], "relation") for name in ("unmasked", *PUBLIC_RELATIONS)]
    for name, sql in packaged("queries").items():
        rows.append((name, sql.splitlines()[0].removeprefix("-- "), "named query"))
    if warehouse:
        with warehouse.read() as connection:
            views = stored_result_views(connection)
        for view in views:
            answers = f"The rows of unmasked in {view.dataset}, with its files' own columns."
            rows.append((view.as_written, answers, "dataset"))
        ours = {*schema.table_names(), *schema.definitions()}
        stored = warehouse.query(
            "select table_name, comment from duckdb_tables() where schema_name = 'main' "
            "union all select view_name, comment from duckdb_views() "
            "where schema_name = 'main' and not internal order by 1"
        )
        rows += [(name, comment, "yours") for name, comment in stored.rows() if name not in ours]
    return pl.DataFrame(rows, ["query", "answers", "kind"], orient="row")


def described(warehouse: Warehouse, relation: str, columns: pl.DataFrame) -> pl.DataFrame:
    """Return the `column_name`, `column_type` and `comment` of each column of a relation.

    Args:
        warehouse: Where the relation is.
        relation: Its name, as a query writes it.
        columns: What DuckDB's own `describe` gives for it.
    """
    is_of_dataset = relation.lower().startswith("results.")
    stored = warehouse.query(
        "select column_name, comment from duckdb_columns() "
        "where schema_name = 'main' and lower(table_name) = lower(?)",
        ["unmasked" if is_of_dataset else relation],
    )
    comments = dict(stored.rows())
    default = "A column of the dataset's files." if is_of_dataset else None
    comment = [comments.get(name, default) for name in columns["column_name"]]
    return columns.select("column_name", "column_type", comment=pl.Series(comment, dtype=pl.String))
