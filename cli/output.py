"""Result tables, on stdout or in a file."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from agreebase.cli.common import options, raw_option
from agreebase.endings import FORMAT_OF_ENDING, refuse_database

if TYPE_CHECKING:
    import polars as pl

_FORMATS = ["table", "csv", "json", "parquet", "xlsx"]
_TABLE_ROWS = 500

output_options = options(
    click.option(
        "--format",
        "table_format",
        type=click.Choice(_FORMATS),
        help="By default, what the output file's name ends in, else table.",
    ),
    click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file."),
    raw_option,
)


def show(
    frame: "pl.DataFrame", table_format: str | None = None, output: Path | None = None, *, raw: bool = False
) -> None:
    """Write a result to stdout, or to `output`."""
    from agreebase import tables

    if output:
        refuse_database(output)
        table_format = table_format or FORMAT_OF_ENDING.get(output.suffix.lower(), "table")
        if table_format not in _FORMATS:
            raise click.UsageError(
                f"A table cannot be written as {table_format}. End the name in .csv, .json, .parquet, .xlsx or "
                ".txt, or give --format."
            )
    if table_format in ("parquet", "xlsx"):
        if output is None:
            raise click.UsageError(f"The format {table_format} is binary: give a file with -o.")
        output.write_bytes(tables.to_workbook(frame) if table_format == "xlsx" else tables.to_parquet(frame))
        return
    if table_format == "csv":
        text = tables.to_csv(frame, raw=raw)
    elif table_format == "json":
        text = tables.to_json(frame)
    else:
        text = tables.to_text(frame if output else frame.head(_TABLE_ROWS))
        if not output and len(frame) > _TABLE_ROWS:
            click.echo(f"The first {_TABLE_ROWS} of {len(frame):,} rows; --format csv gives all.", err=True)
    if output:
        output.write_text(text, "utf-8", newline="")
    else:
        click.echo(text, nl=False)
