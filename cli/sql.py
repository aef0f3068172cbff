"""`sql`: read-only queries."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agreebase.cli.options import db_option, unpack_option
from agreebase.cli.output import show, table_options
from agreebase.cli.terminal import open_warehouse, tell
from agreebase.errors import AgreebaseError, did_you_mean

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

_NAME = re.compile(r'(?!\d)\w+|results\.(?:\w+|"[^"]+")')
_DESCRIBE = re.compile(rf"(?i)desc(?:ribe)?\s+({_NAME.pattern})\s*;?")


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
    from agreebase.analyses.caveats import caveats_of_query
    from agreebase.analyses.query_notes import notes_on_query, with_advice
    from agreebase.describing import described, listing
    from agreebase.public_paths import PublicPaths

    if query is None:
        show(listing(open_warehouse(db) if db.exists() else None), table_format, output, raw=raw)
        return
    if query == "-" or (query.lower().endswith(".sql") and "\n" not in query):
        query = _read_file(query)
    warehouse = open_warehouse(db)
    if _NAME.fullmatch(query):
        query = _query_of_name(warehouse, query)
    try:
        rows = warehouse.query(query, unpack_extra=unpack_extra)
    except AgreebaseError as error:
        raise with_advice(warehouse, query, error) from error
    if description := _DESCRIBE.fullmatch(query.strip()):
        show(described(warehouse, description[1], rows), table_format, output, raw=raw)
        return
    show(PublicPaths(warehouse).in_frame(rows) if output else rows, table_format, output, raw=raw)
    tell(notes_on_query(warehouse, query, rows))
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
    from agreebase.describing import listing

    if name in packaged("queries"):
        return name
    if name.startswith("results."):
        return f"from {name}"
    known = listing(warehouse)["query"]
    if name.lower() not in known.str.to_lowercase():
        advice = did_you_mean(name, known) or f" There is: {', '.join(known)}."
        raise AgreebaseError(
            f"There is no named query or relation {name!r}.{advice}", code="unknown-relation"
        )
    return f"from {identifier(name)}"
