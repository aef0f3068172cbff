"""`sql`: read-only queries."""

from pathlib import Path

import click

from agreebase.cli.options import db_option, unpack_option
from agreebase.cli.output import save, show, table_options
from agreebase.cli.terminal import open_warehouse, tell
from agreebase.errors import AgreebaseError
from agreebase.requests import QueryRequest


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
    `describe NAME` shows a relation's columns, with what each means.

    \b
    Example:
      agreebase sql table2
      agreebase sql "describe item_words"
      agreebase sql "select text, margin from unmasked order by margin limit 5" --format csv
    """
    from agreebase.describing import listing
    from agreebase.reports.answers import answer

    if query is None:
        show(listing(open_warehouse(db) if db.exists() else None), table_format, output, raw=raw)
        return
    if query == "-" or (query.lower().endswith(".sql") and "\n" not in query):
        query = _read_file(query)
    request = QueryRequest(sql=query, unpack_extra=unpack_extra)
    warehouse = open_warehouse(db)
    found = answer(warehouse, request, is_public=bool(output))
    if output:
        save(warehouse, request, found, [output], table_format, raw=raw)
    else:
        show(found.rows, table_format, raw=raw)
    tell(found.diagnostics)


def _read_file(name: str) -> str:
    with click.open_file(name, encoding="utf-8-sig") as file:
        try:
            return str(file.read())
        except UnicodeDecodeError:
            raise AgreebaseError(f"{name} is not UTF-8 text.", code="not-utf8") from None
