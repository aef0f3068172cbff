"""The options that several commands share, and how their values are read."""

import glob
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from agreebase.reports import commands

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def options(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Return several click options as one decorator."""

    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def one_of(literal: Any) -> click.Choice[str]:
    """Return the choices of a request's field, from its `Literal` type."""
    return click.Choice(get_args(literal))


def assignments(
    _context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    """Read a repeated NAME=VALUE, as a click callback."""
    found: dict[str, str] = {}
    for text in given:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value or found.setdefault(name, value) != value:
            raise click.BadParameter(f"{text!r} is not {option.metavar} with a name of its own.")
    return found


def _expand_wildcards(
    _context: click.Context, _argument: click.Parameter, given: tuple[Path, ...]
) -> tuple[Path, ...]:
    """On Windows the shell leaves `*.conllu` and `~` to the program."""
    if not commands.IS_WINDOWS:
        return given
    files: list[Path] = []
    for path in map(Path.expanduser, given):
        # Path.glob takes no absolute pattern.
        matches = [] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
        files += map(Path, matches or [str(path)])
    return tuple(files)


def _remember_database(context: click.Context, _option: click.Parameter, database: Path) -> Path:
    """Keep it for the commands that messages suggest."""
    context.meta["database"] = database
    return database


files_argument = click.argument(
    "files", nargs=-1, required=True, type=click.Path(path_type=Path), callback=_expand_wildcards
)
optional_files_argument = click.argument(
    "files", nargs=-1, type=click.Path(path_type=Path), callback=_expand_wildcards
)
db_option = click.option(
    "--db",
    type=FILE,
    envvar="AGREEBASE_DB",
    default="agreebase.duckdb",
    callback=_remember_database,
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
device_option = click.option(
    "--device",
    default="auto",
    metavar="D",
    help="auto (CUDA, then MPS, then the CPU), cpu, cuda:1...",
)
trust_option = click.option(
    "--trust-remote-code", is_flag=True, help="Let a model's repository run its own code."
)
hardware_options = options(
    device_option,
    click.option(
        "--max-memory",
        metavar="SIZE",
        help="What the weights may take on each device, such as 20GB; the rest is offloaded.",
    ),
    click.option(
        "--workers", type=click.IntRange(1), metavar="N", help="Ray workers: one for each GPU."
    ),
    click.option("--cluster", metavar="ADDRESS", help="Use this running Ray cluster."),
    click.option(
        "--shard-size", type=click.IntRange(1), metavar="N", help="Items between two saves."
    ),
    trust_option,
)
