"""Summaries, diagnostics and progress, in the command line's terms."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agreebase.diagnostics import Diagnostic, Message, Remedy
from agreebase.display import Block, as_text
from agreebase.progress import Console
from agreebase.reports.commands import CommandLine
from agreebase.requests import Request

if TYPE_CHECKING:
    from agreebase.analyses.caveats import Topic
    from agreebase.warehouse import Warehouse

_WIDTH_OF_FINDINGS = 100


def terms() -> CommandLine:
    """Return what spells options as flags, and requests as commands on this warehouse."""
    return CommandLine(click.get_current_context().meta.get("database"))


def console() -> Console:
    """Return what shows a job's notes and progress bars."""
    return Console(terms())


class AskingConsole(Console):
    """A console that asks before results are dropped."""

    asks_first = True

    def confirm(self, losses: Diagnostic) -> None:
        tell([losses])
        click.confirm("Go on?", abort=True, err=True)


def tell(blocks: Iterable[Block]) -> None:
    """Print lines and tables. Diagnostics go to stderr, and all else to stdout."""
    width = _WIDTH_OF_FINDINGS if sys.stdout.isatty() else None
    for block in blocks:
        click.echo(as_text(block, width, terms()), err=isinstance(block, Diagnostic))


def suggest(lead: str, request: Request) -> None:
    """Print a command that the user may want next."""
    tell([Message(Remedy(lead, request))])


def open_warehouse(db: Path, *, create: bool = False) -> "Warehouse":
    """Open a warehouse, and say what that did to it."""
    from agreebase.warehouse import Warehouse

    warehouse = Warehouse(db, create=create, progress=console())
    tell(warehouse.notes)
    return warehouse


def tell_caveats(
    warehouse: "Warehouse", runs: Sequence[str], datasets: Sequence[str], *topics: "Topic"
) -> None:
    """Print what a reader must know of these runs and datasets. With none named, of all."""
    from agreebase.analyses.caveats import brief_caveats

    tell(brief_caveats(warehouse, runs, datasets, topics))
