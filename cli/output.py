"""Result tables, on stdout or in files."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agreebase.cli.options import FILE, options, raw_option
from agreebase.cli.terminal import tell
from agreebase.display import to_text
from agreebase.outputs import Outputs, write_whole
from agreebase.paths import TABLE_FORMATS
from agreebase.requests import Request

if TYPE_CHECKING:
    import polars as pl

    from agreebase.reports.answers import Answer
    from agreebase.warehouse import Warehouse

_MOST_ROWS_SHOWN = 500

_format_option = click.option(
    "--format",
    "table_format",
    type=click.Choice(TABLE_FORMATS),
    help="By default, what the output file's name ends in, else table.",
)
table_options = options(
    _format_option,
    click.option(
        "-o",
        "--output",
        type=FILE,
        help="Write to this file. One that ends in .tex or .docx is a table for a paper.",
    ),
    raw_option,
)
result_options = options(
    _format_option,
    click.option(
        "-o",
        "--output",
        "outputs",
        multiple=True,
        type=FILE,
        help="Write a chart (.svg, .png, .pdf, .html) or a table (.csv, .xlsx, .tex, .docx, "
        ".json, .parquet); repeatable.",
    ),
    raw_option,
)


def terminal_width() -> int | None:
    """Return the columns to fit, or None if a program may be reading: its table stays whole."""
    if sys.stdout.isatty() or os.environ.get("COLUMNS"):
        return shutil.get_terminal_size().columns
    return None


def show(
    table: "pl.DataFrame",
    table_format: str | None = None,
    output: Path | None = None,
    *,
    raw: bool = False,
) -> None:
    """Write a table to stdout, or to a file.

    Args:
        table: The rows.
        table_format: By default, what the file's name ends in, or else aligned text.
        output: The file.
        raw: Whether CSV keeps as it is the text that a spreadsheet would run.
    """
    from agreebase.reports.answers import Answer, kinds_of, table_file

    if output:
        kind = table_format or kinds_of([output], None)[output]
        write_whole(output, Answer(table).file(output, kind, raw=raw))
    elif table_format in ("parquet", "xlsx"):
        raise click.UsageError(f"The format {table_format} is binary: give a file with -o.")
    elif table_format in ("csv", "json"):
        click.echo(table_file(table, table_format, raw=raw), nl=False)
    else:
        from agreebase.reports.table_formats import to_fitted_text

        width = terminal_width()
        table = _first_rows(table)
        click.echo(to_fitted_text(table, width) if width else to_text(table), nl=False)


def print_readable(table: "pl.DataFrame", keys: Sequence[str], shared: Sequence[str] = ()) -> None:
    """Print a table for a person to read.

    Args:
        table: The rows.
        keys: The columns that tell them apart, which a table cut into blocks repeats.
        shared: Columns that stand once, above the table, if they never vary.
    """
    from agreebase.reports.table_formats import to_fitted_text, without_shared

    width = terminal_width() or sys.maxsize
    shared = [name for name in shared if name in table]
    heading, table = without_shared(_first_rows(table), shared, width)
    keys = [name for name in keys if name in table]
    click.echo(heading + to_fitted_text(table, width, keys), nl=False)


def save(
    warehouse: "Warehouse",
    request: Request,
    answer: "Answer",
    outputs: Sequence[Path],
    table_format: str | None,
    *,
    raw: bool,
) -> bool:
    """Write an answer's files, and record them. Return whether any of them has the rows."""
    from agreebase.reports.answers import kinds_of
    from agreebase.saved import record_saved

    kinds = kinds_of(outputs, table_format)
    with Outputs() as files:
        for output, kind in kinds.items():
            files.write(output, answer.file(output, kind, raw=raw))
    for_a_paper = [output for output, kind in kinds.items() if kind not in TABLE_FORMATS]
    for output in for_a_paper:
        click.echo(f"Wrote {output}", err=True)
    tell(record_saved(warehouse, request, answer.rows, kinds, raw=raw))
    return len(for_a_paper) < len(kinds)


def _first_rows(table: "pl.DataFrame") -> "pl.DataFrame":
    if len(table) > _MOST_ROWS_SHOWN:
        click.echo(
            f"The first {_MOST_ROWS_SHOWN} of {len(table):,} rows; --format csv gives all.",
            err=True,
        )
    return table.head(_MOST_ROWS_SHOWN)
