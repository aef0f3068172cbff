"""What a user can query: the relations, the named queries, and what their columns mean."""

import tomllib
from importlib.resources import files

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
    comments = _meanings(warehouse, relation.lower())
    default = "A column of the dataset's files." if _is_of_dataset(relation) else None
    comment = [comments.get(name, default) for name in columns["column_name"]]
    return columns.select("column_name", "column_type", comment=pl.Series(comment, dtype=pl.String))


def _meanings(warehouse: Warehouse, relation: str) -> dict[str, str]:
    """Return what a relation's columns mean, by their names. It may have others besides."""
    if _is_of_dataset(relation):
        return _comments(warehouse, "unmasked")
    if relation not in packaged("queries"):
        return _comments(warehouse, relation)
    inherited: dict[str, str] = {}
    for name in ("probe_transfers", "sparse_path", "interventions", "unmasked", "probe_summaries"):
        inherited |= _comments(warehouse, name)
    glossary = tomllib.loads((files("agreebase.sql") / "columns.toml").read_text("utf-8"))
    stated: dict[str, str] = glossary["shared"] | glossary.get(relation, {})
    return inherited | stated


def _is_of_dataset(relation: str) -> bool:
    return relation.lower().startswith("results.")


def _comments(warehouse: Warehouse, relation: str) -> dict[str, str]:
    stored = warehouse.query(
        "select column_name, comment from duckdb_columns() "
        "where schema_name = 'main' and lower(table_name) = ? and comment is not null",
        [relation],
    )
    return dict(stored.rows())
