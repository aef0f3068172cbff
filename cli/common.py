"""What the commands share: options, progress on stderr and tables on stdout."""

import json
import math
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from tqdm import tqdm

from agreebase.progress import Progress

if TYPE_CHECKING:
    import polars as pl

Command = TypeVar("Command", bound=Callable[..., Any])

_TABLE_ROWS = 500


def options(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several click options as one decorator."""

    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


db_option = click.option(
    "--db",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="AGREEBASE_DB",
    default="agreebase.duckdb",
    help="The warehouse. By default $AGREEBASE_DB, else agreebase.duckdb.",
)


def db_flag(db: Path) -> str:
    """What a suggested command needs in order to reach this warehouse."""
    is_default = db == Path(os.environ.get("AGREEBASE_DB") or "agreebase.duckdb")
    return "" if is_default else f" --db {shlex.quote(str(db))}"


runs_option = click.option("--run", "runs", multiple=True, metavar="NAME", help="Only this run; repeatable.")
datasets_option = click.option(
    "--dataset", "datasets", multiple=True, metavar="NAME", help="Only this dataset; repeatable."
)
raw_option = click.option("--raw", is_flag=True, help="In CSV, leave as it is text that a spreadsheet would run.")
output_options = options(
    click.option(
        "--format",
        "table_format",
        type=click.Choice(["table", "csv", "json", "parquet"]),
        help="By default, what the output file's name ends in, else table.",
    ),
    click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file."),
    raw_option,
)


class Console(Progress):
    """Notes and progress bars on stderr."""

    def note(self, message: str) -> None:
        tqdm.write(message, file=sys.stderr)

    @contextmanager
    def task(self, label: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
        pause = 0.2 if sys.stderr.isatty() else 15
        # Most tasks end before a bar would help. Scoring reports only after each shard, so its bar starts at once.
        delay = 0 if unit == "items" else 1
        with tqdm(desc=label, total=total, unit=f" {unit}", mininterval=pause, smoothing=0.05, delay=delay) as bar:
            yield bar.update


def show(
    frame: "pl.DataFrame",
    table_format: str | None = None,
    output: Path | None = None,
    *,
    raw: bool = False,
    db: Path | None = None,
) -> None:
    """Write a result to stdout, or to `output`."""
    from agreebase.tables import to_csv

    if output and (output.suffix == ".duckdb" or (db and output.resolve() == db.resolve())):
        raise click.UsageError(f"{output} would overwrite a database.")
    table_format = table_format or (output.suffix[1:].lower() if output else "table")
    if table_format == "parquet":
        if output is None:
            raise click.UsageError("Parquet is binary: give a file with -o.")
        with output.open("wb") as file:
            frame.write_parquet(file)
        return
    if table_format == "csv":
        text = to_csv(frame, raw=raw)
    elif table_format == "json":
        text = json.dumps(_plain(frame.to_dicts()), ensure_ascii=False, default=str) + "\n"
    else:
        text = _aligned(frame if output else frame.head(_TABLE_ROWS))
        if not output and len(frame) > _TABLE_ROWS:
            click.echo(f"The first {_TABLE_ROWS} of {len(frame):,} rows; --format csv gives all.", err=True)
    if output:
        output.write_text(text, "utf-8", newline="")
    else:
        click.echo(text, nl=False)


def _plain(value: Any) -> Any:
    """JSON has no decimals, infinities or NaN."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_plain(inner) for inner in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value


def _aligned(frame: "pl.DataFrame") -> str:
    columns = []
    for column in frame:
        cells = [column.name, *map(_cell, column.to_list())]
        width = max(map(len, cells))
        cells.insert(1, "-" * width)
        columns.append([cell.rjust(width) if column.dtype.is_numeric() else cell.ljust(width) for cell in cells])
    return "".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2e}" if 0 < abs(value) < 5e-4 else f"{value:.4f}"
    text = "" if value is None else str(value)
    return "".join(repr(char)[1:-1] if char < " " else char for char in text)


def assignments(_context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """A click callback for a repeated NAME=VALUE."""
    found: dict[str, str] = {}
    for text in given:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value or found.setdefault(name, value) != value:
            raise click.BadParameter(f"{text!r} is not {option.metavar} with a name of its own.")
    return found
