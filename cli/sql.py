"""`sql`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from agreebase.cli.common import db_option, open_warehouse, tell, unpack_option
from agreebase.cli.output import output_options, show
from agreebase.errors import AgreebaseError, did_you_mean

if TYPE_CHECKING:
    import polars as pl

    from agreebase.warehouse import Warehouse


@click.command("sql")
@click.argument("query", required=False)
@unpack_option
@output_options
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
    from agreebase.database.sqltext import identifier, packaged

    if query is None:
        show(_listing(open_warehouse(db) if db.exists() else None), table_format, output, raw=raw)
        return
    if query == "-" or (query.lower().endswith(".sql") and "\n" not in query):
        with click.open_file(query, encoding="utf-8-sig") as file:
            try:
                query = file.read()
            except UnicodeDecodeError:
                raise AgreebaseError(f"{query} is not UTF-8 text.") from None
    warehouse = open_warehouse(db)
    if query.isidentifier() and query not in packaged("queries"):
        names = _listing(warehouse)["query"]
        if query.lower() not in names.str.to_lowercase():
            advice = did_you_mean(query, names) or f" There is: {', '.join(names)}."
            raise AgreebaseError(f"There is no named query or relation {query!r}.{advice}")
        query = f"from {identifier(query)}"
    frame = warehouse.query(query, unpack_extra=unpack_extra)
    show(frame, table_format, output, raw=raw)
    tell(caveats_of_query(warehouse, query, frame))


def _listing(warehouse: "Warehouse | None") -> "pl.DataFrame":
    import polars as pl

    from agreebase.database import schema
    from agreebase.database.sqltext import packaged
    from agreebase.exporting import PUBLIC_RELATIONS

    described = schema.descriptions()
    rows = [(name, described[name], "relation") for name in (*PUBLIC_RELATIONS, "unmasked")]
    rows += [
        (name, sql.splitlines()[0].removeprefix("-- "), "named query")
        for name, sql in packaged("queries").items()
    ]
    if warehouse:
        found = warehouse.query(
            "select table_name, comment from duckdb_tables() where schema_name = 'main' union all "
            "select view_name, comment from duckdb_views() where schema_name = 'main' and not internal order by 1"
        )
        rows += [
            (name, comment, "yours")
            for name, comment in found.rows()
            if name not in {*described, *schema.definitions()}
        ]
    return pl.DataFrame(rows, ["query", "answers", "kind"], orient="row")
