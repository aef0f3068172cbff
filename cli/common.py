"""What the commands share: options, and progress and notes on stderr."""

import glob
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from agreebase.diagnostics import Diagnostic
from agreebase.progress import Console
from agreebase.reports import commands

if TYPE_CHECKING:
    from agreebase.display import Block
    from agreebase.warehouse import Warehouse

Command = TypeVar("Command", bound=Callable[..., Any])


def options(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several click options as one decorator."""

    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _remember_database(context: click.Context, _option: click.Parameter, database: Path) -> Path:
    context.meta["database"] = database
    return database


def terms() -> commands.CommandLine:
    """Return what spells options and requests as commands that reach this command's warehouse."""
    return commands.CommandLine(click.get_current_context().meta.get("database"))


def console() -> Console:
    """Return what shows a job's notes and progress bars."""
    return Console(terms())


db_option = click.option(
    "--db",
    callback=_remember_database,
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="AGREEBASE_DB",
    default="agreebase.duckdb",
    help="The warehouse. By default $AGREEBASE_DB, else agreebase.duckdb.",
)


runs_option = click.option(
    "--run", "runs", multiple=True, metavar="NAME", help="Only this run; repeatable."
)
datasets_option = click.option(
    "--dataset", "datasets", multiple=True, metavar="NAME", help="Only this dataset; repeatable."
)
unpack_option = click.option(
    "--unpack-extra",
    is_flag=True,
    help="Give the sources' own columns as ordinary typed ones, in place of extra.",
)
raw_option = click.option(
    "--raw", is_flag=True, help="In CSV, leave as it is text that a spreadsheet would run."
)


def tell(blocks: Iterable["Block"]) -> None:
    """Print a summary, with its warnings on stderr."""
    from agreebase.display import as_text

    for block in blocks:
        click.echo(
            as_text(block, 100 if sys.stdout.isatty() else None, terms()),
            err=isinstance(block, Diagnostic),
        )


def open_warehouse(db: Path, *, create: bool = False) -> "Warehouse":
    """Say how it was opened, and check what an earlier release stored in it against today's rules."""
    from agreebase.warehouse import Warehouse

    warehouse = Warehouse(db, create=create, progress=console())
    tell(warehouse.notes)
    return warehouse


def tell_caveats(
    warehouse: "Warehouse", runs: Sequence[str], datasets: Sequence[str], *topics: str
) -> None:
    from agreebase.analyses.caveats import find_caveats

    tell(find_caveats(warehouse, runs, datasets, topics))


def expand_wildcards(
    _context: click.Context, _argument: click.Parameter, given: tuple[Path, ...]
) -> tuple[Path, ...]:
    """A click callback for files. On Windows the shell leaves `*.conllu` and `~` to the program."""
    if not commands.IS_WINDOWS:
        return given
    files: list[Path] = []
    for path in map(Path.expanduser, given):
        matches = [] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207 (it may be absolute)
        files += map(Path, matches or [str(path)])
    return tuple(files)


def assignments(
    _context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    """A click callback for a repeated NAME=VALUE."""
    found: dict[str, str] = {}
    for text in given:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value or found.setdefault(name, value) != value:
            raise click.BadParameter(f"{text!r} is not {option.metavar} with a name of its own.")
    return found
