"""`report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.common import (
    console,
    datasets_option,
    db_option,
    open_warehouse,
    options,
    raw_option,
    runs_option,
    tell,
)

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

report_options = options(
    click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, path_type=Path),
        default="report.html",
        show_default=True,
        help="The page to write.",
    ),
    click.option(
        "--figures",
        type=click.Path(file_okay=False, path_type=Path),
        help="Also write here each chart as SVG and PDF, and each table as CSV and LaTeX.",
    ),
    raw_option,
)


@click.command("report")
@report_options
@runs_option
@datasets_option
@db_option
def report_command(output: Path, db: Path, **choices: Any) -> None:
    """Write one HTML file that opens with no network and no server.

    \b
    Example:
      agreebase report -o study.html --figures figures/
    """

    report_and_tell(open_warehouse(db), output, choices)


def report_and_tell(warehouse: "Warehouse", output: Path, choices: dict[str, Any]) -> None:
    from agreebase.reports.page import write_report

    tell(["", *write_report(warehouse, output, progress=console(), **choices).summary()])
