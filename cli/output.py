"""Result tables, on stdout or in a file."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.common import options, raw_option
from agreebase.paths import FORMAT_OF_ENDING, refuse_database

if TYPE_CHECKING:
    import polars as pl

_FORMATS = ["table", "csv", "json", "parquet", "xlsx"]
_TABLE_ROWS = 500

_PICTURES = ("svg", "png", "pdf")
_CHARTS = (*_PICTURES, "html")

_format_option = click.option(
    "--format",
    "table_format",
    type=click.Choice(_FORMATS),
    help="By default, what the output file's name ends in, else table.",
)
result_options = options(
    _format_option,
    click.option(
        "-o",
        "--output",
        "outputs",
        multiple=True,
        type=click.Path(dir_okay=False, path_type=Path),
        help="Write a chart (.svg, .png, .pdf, .html) or a table (.csv, .xlsx, .tex, .json, .parquet); repeatable.",
    ),
    raw_option,
)
output_options = options(
    _format_option,
    click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Write to this file.",
    ),
    raw_option,
)


def show(
    frame: "pl.DataFrame",
    table_format: str | None = None,
    output: Path | None = None,
    *,
    raw: bool = False,
) -> None:
    """Write a result to stdout, or to `output`."""
    from agreebase.reports import table_formats as tables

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
        output.write_bytes(
            tables.to_workbook(frame) if table_format == "xlsx" else tables.to_parquet(frame)
        )
        return
    if table_format == "csv":
        text = tables.to_csv(frame, raw=raw)
    elif table_format == "json":
        text = tables.to_json(frame)
    else:
        width, frame = (None, frame) if output else (terminal_width(), _first_rows(frame))
        text = tables.to_fitted_text(frame, width) if width else tables.to_text(frame)
    if output:
        output.write_text(text, "utf-8", newline="")
    else:
        click.echo(text, nl=False)


def terminal_width() -> int | None:
    """None for output that a program may be reading, whose table is never rearranged."""
    return (
        shutil.get_terminal_size().columns
        if sys.stdout.isatty() or os.environ.get("COLUMNS")
        else None
    )


def _first_rows(frame: "pl.DataFrame") -> "pl.DataFrame":
    if len(frame) > _TABLE_ROWS:
        click.echo(
            f"The first {_TABLE_ROWS} of {len(frame):,} rows; --format csv gives all.", err=True
        )
    return frame.head(_TABLE_ROWS)


def print_readable(table: "pl.DataFrame", keys: Sequence[str], shared: Sequence[str] = ()) -> None:
    """A table for a person. The `keys` tell its rows apart. Those of `shared` that never vary stand once, above it."""
    from agreebase.reports import table_formats as tables

    width = terminal_width() or sys.maxsize
    heading, table = tables.without_shared(
        _first_rows(table), [name for name in shared if name in table], width
    )
    click.echo(
        heading + tables.to_fitted_text(table, width, [name for name in keys if name in table]),
        nl=False,
    )


def write_results(
    frame: "pl.DataFrame",
    readable: "pl.DataFrame",
    draw: Callable[[], Any],
    table_format: str | None,
    outputs: Sequence[Path],
    *,
    raw: bool,
) -> bool:
    """Write each file: the frame, the readable table as LaTeX, or the chart. Returns whether the frame was written.

    `table_format` goes before the ending of a lone file that is no picture. Among several, each ending holds.
    """
    is_written = False
    for output in outputs:
        refuse_database(output)
        kind = FORMAT_OF_ENDING.get(output.suffix.lower(), table_format or "table")
        if table_format and len(outputs) == 1 and kind not in _PICTURES:
            kind = table_format
        if kind not in (*_FORMATS, *_CHARTS, "tex"):
            raise click.UsageError(
                f"This cannot be written as {kind}. A chart's name ends in .svg, .png, .pdf or .html, and a table's in "
                ".csv, .json, .parquet, .xlsx, .tex or .txt."
            )
        if kind in _FORMATS:
            show(frame, kind, output, raw=raw)
            is_written = True
            continue
        from agreebase.reports import exports

        if kind == "tex":
            same = [
                name for name in ("dataset", "phenomenon", "feature", "score") if name in readable
            ]
            readable = readable.drop(name for name in same if readable[name].n_unique() == 1)
            rows = [["" if cell is None else str(cell) for cell in row] for row in readable.rows()]
            output.write_text(exports.to_latex(readable.columns, rows), "utf-8")
        else:
            exports.save_chart(draw(), output)
        click.echo(f"Wrote {output}", err=True)
    return is_written
