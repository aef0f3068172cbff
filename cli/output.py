"""Result tables, on stdout or in files."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.options import FILE, options, raw_option
from agreebase.display import to_text
from agreebase.outputs import Outputs, write_whole
from agreebase.paths import FORMAT_OF_ENDING, refuse_database

if TYPE_CHECKING:
    import polars as pl

_FORMATS = ["table", "csv", "json", "parquet", "xlsx"]
_PICTURES = ("svg", "png", "pdf")
_CHARTS = (*_PICTURES, "html")
_MOST_ROWS_SHOWN = 500

_format_option = click.option(
    "--format",
    "table_format",
    type=click.Choice(_FORMATS),
    help="By default, what the output file's name ends in, else table.",
)
table_options = options(
    _format_option,
    click.option("-o", "--output", type=FILE, help="Write to this file."),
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
        help="Write a chart (.svg, .png, .pdf, .html) or a table (.csv, .xlsx, .tex, .json, "
        ".parquet); repeatable.",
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
    if output:
        refuse_database(output)
        write_whole(output, _table_file(table, table_format, output, raw=raw))
    elif table_format in ("parquet", "xlsx"):
        raise click.UsageError(f"The format {table_format} is binary: give a file with -o.")
    elif table_format in ("csv", "json"):
        click.echo(_as_text(table, table_format, raw=raw), nl=False)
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


@dataclass(frozen=True)
class Result:
    """What `slice` or `contrast` found, in each form that `-o` can ask for."""

    rows: "pl.DataFrame"
    readable: "pl.DataFrame"
    """The table for a paper, with each interval beside its figure."""
    draw: Callable[[], Any]
    """Makes the chart. Altair is imported only if it is called."""

    def write(self, outputs: Sequence[Path], table_format: str | None, *, raw: bool) -> bool:
        """Write each file as its ending says, and return whether any of them has the rows.

        `table_format` goes before the ending of a lone file, unless that is a picture's.
        """
        for_a_paper = []
        with Outputs() as files:
            for output in outputs:
                refuse_database(output)
                kind = FORMAT_OF_ENDING.get(output.suffix.lower(), table_format or "table")
                if table_format and len(outputs) == 1 and kind not in _PICTURES:
                    kind = table_format
                if kind in _FORMATS:
                    files.write(output, _table_file(self.rows, kind, output, raw=raw))
                else:
                    files.write(output, self._for_a_paper(kind))
                    for_a_paper.append(output)
        for output in for_a_paper:
            click.echo(f"Wrote {output}", err=True)
        return len(for_a_paper) < len(outputs)

    def _for_a_paper(self, kind: str) -> str | bytes:
        from agreebase.reports import exports

        if kind in _CHARTS:
            return exports.chart_file(self.draw(), kind)
        if kind != "tex":
            raise click.UsageError(
                f"This cannot be written as {kind}. A chart's name ends in .svg, .png, .pdf or "
                ".html, and a table's in .csv, .json, .parquet, .xlsx, .tex or .txt."
            )
        table = self.readable
        for name in ("dataset", "phenomenon", "feature", "score"):
            if name in table and table[name].n_unique() == 1:
                table = table.drop(name)
        cells = [["" if cell is None else str(cell) for cell in row] for row in table.rows()]
        return exports.to_latex(table.columns, cells)


def _table_file(
    table: "pl.DataFrame", table_format: str | None, output: Path, *, raw: bool
) -> str | bytes:
    """Return what a file of this name holds of a table."""
    from agreebase.reports import table_formats

    table_format = table_format or FORMAT_OF_ENDING.get(output.suffix.lower(), "table")
    if table_format == "xlsx":
        return table_formats.to_workbook(table)
    if table_format == "parquet":
        return table_formats.to_parquet(table)
    if table_format in _FORMATS:
        return _as_text(table, table_format, raw=raw)
    raise click.UsageError(
        f"A table cannot be written as {table_format}. End the name in .csv, .json, .parquet, "
        ".xlsx or .txt, or give --format."
    )


def _as_text(table: "pl.DataFrame", table_format: str, *, raw: bool) -> str:
    from agreebase.reports import table_formats

    if table_format == "csv":
        return table_formats.to_csv(table, raw=raw)
    if table_format == "json":
        return table_formats.to_json(table)
    return to_text(table)


def _first_rows(table: "pl.DataFrame") -> "pl.DataFrame":
    if len(table) > _MOST_ROWS_SHOWN:
        click.echo(
            f"The first {_MOST_ROWS_SHOWN} of {len(table):,} rows; --format csv gives all.",
            err=True,
        )
    return table.head(_MOST_ROWS_SHOWN)
