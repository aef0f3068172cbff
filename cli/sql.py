"""`sql`: read-only queries."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from agreebase.cli.options import db_option, unpack_option
from agreebase.cli.output import show, table_options
from agreebase.cli.terminal import open_warehouse, tell
from agreebase.errors import AgreebaseError, did_you_mean

if TYPE_CHECKING:
    import polars as pl

    from agreebase.warehouse import Warehouse


@click.command("sql")
@click.argument("query", required=False)
@unpack_option
@table_options
@db_option
def sql_command(
    query: str | None,
    unpack_extra: bool,
    table_format: str | None,
    output: Path | None,
    raw: bool,
    db: Path,
) -> None:
    """Run a read-only query: SQL, a .sql file, a named query, a relation, or - for standard input.

    With no query, list the relations and the named queries. Each of those is a view too.

    \b
    Example:
      agreebase sql table2
      agreebase sql "select text, margin from unmasked order by margin limit 5" --format csv
    """
    from agreebase.analyses.caveats import caveats_of_query
    from agreebase.public_paths import PublicPaths

    if query is None:
        show(_listing(open_warehouse(db) if db.exists() else None), table_format, output, raw=raw)
        return
    if query == "-" or (query.lower().endswith(".sql") and "\n" not in query):
        query = _read_file(query)
    warehouse = open_warehouse(db)
    if query.isidentifier():
        query = _query_of_name(warehouse, query)
    rows = warehouse.query(query, unpack_extra=unpack_extra)
    show(PublicPaths(warehouse).in_frame(rows) if output else rows, table_format, output, raw=raw)
    tell(caveats_of_query(warehouse, query, rows))


def _read_file(name: str) -> str:
    with click.open_file(name, encoding="utf-8-sig") as file:
        try:
            return str(file.read())
        except UnicodeDecodeError:
            raise AgreebaseError(f"{name} is not UTF-8 text.", code="not-utf8") from None


def _query_of_name(warehouse: "Warehouse", name: str) -> str:
    """Return what `Warehouse.query` takes for a named query or a relation."""
    from agreebase.database.sqltext import identifier, packaged

    if name in packaged("queries"):
        return name
    known = _listing(warehouse)["query"]
    if name.lower() not in known.str.to_lowercase():
        advice = did_you_mean(name, known) or f" There is: {', '.join(known)}."
        raise AgreebaseError(
            f"There is no named query or relation {name!r}.{advice}", code="unknown-relation"
        )
    return f"from {identifier(name)}"


def _listing(warehouse: "Warehouse | None") -> "pl.DataFrame":
    """Return our relations and named queries, and the user's own tables and views."""
    import polars as pl

    from agreebase.database import schema
    from agreebase.database.sqltext import packaged
    from agreebase.exporting import PUBLIC_RELATIONS

    described = schema.descriptions()
    rows = [(name, described[name], "relation") for name in (*PUBLIC_RELATIONS, "unmasked")]
    for name, sql in packaged("queries").items():
        rows.append((name, sql.splitlines()[0].removeprefix("-- "), "named query"))
    if warehouse:
        ours = {*described, *schema.definitions()}
        stored = warehouse.query(
            "select table_name, comment from duckdb_tables() where schema_name = 'main' "
            "union all select view_name, comment from duckdb_views() "
            "where schema_name = 'main' and not internal order by 1"
        )
        rows += [(name, comment, "yours") for name, comment in stored.rows() if name not in ours]
    return pl.DataFrame(rows, ["query", "answers", "kind"], orient="row")
