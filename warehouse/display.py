"""Summaries of results, which a terminal prints and a notebook shows.

A result words its summary once, in its method `summary`, as a list of blocks.
"""

import html
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from agreebase.diagnostics import PYTHON, Diagnostic, Terms, render

if TYPE_CHECKING:
    import polars as pl

Block: TypeAlias = "str | pl.DataFrame"
"""A line or a table. An empty line parts one subject from the next."""

_STYLE = (
    "<style>.agreebase table {margin-left: 0} "
    ".agreebase th, .agreebase td {text-align: left}</style>"
)
"""Notebooks centre a table and align its cells to the right. A number has its own style."""
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffe\uffff]")
"""The control characters but the newline, and the two others that XML forbids."""


class Bullet(str):
    """A sentence in a list."""


class _Summarised(Protocol):
    def summary(self) -> Iterable[Block]: ...


_Class = TypeVar("_Class", bound=type[_Summarised])


def displayed(result_class: _Class) -> _Class:
    """Have IPython and Jupyter show this class's `summary`. Its `repr` stays as it is.

    A base class would not do: a named tuple can have none, and IPython prefers a dataclass's own
    `repr` to it.
    """

    def pretty(self: _Summarised, printer: Any, _is_cycle: bool) -> None:
        printer.text("\n".join(map(as_text, self.summary())))

    def page(self: _Summarised) -> str:
        body = "".join(map(as_html, self.summary()))
        # The last two classes keep MathJax from reading a user's $ as mathematics.
        return f'{_STYLE}<div class="agreebase tex2jax_ignore mathjax_ignore">{body}</div>'

    for name, method in (("_repr_pretty_", pretty), ("_repr_html_", page)):
        setattr(result_class, name, method)
    return result_class


def listed(sentences: Mapping[Any, Sequence[str]]) -> list[Block]:
    """Return the blocks of some lists, which are given as their sentences by their headings."""
    blocks: list[Block] = []
    for heading, under_it in sentences.items():
        blocks += [str(heading), *map(Bullet, under_it), ""]
    return blocks


def some_names(names: Sequence[str], most: int = 3) -> str:
    """Return the first few of these names, and say how many more there are."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def without_empty_columns(table: "pl.DataFrame") -> "pl.DataFrame":
    """Return a table without the columns that are null in every row."""
    return table.select(column for column in table if column.null_count() < len(table))


def as_text(block: Block, width: int | None = None, terms: Terms = PYTHON) -> str:
    """Return a block as plain text.

    Args:
        block: A line or a table.
        width: Where to wrap a bullet. Another line may hold a command, which must stay whole.
        terms: How to spell the options and the requests that a line mentions.
    """
    if isinstance(block, Bullet):
        text = printable(block)
        if not width:
            return f"- {text}"
        return textwrap.fill(text, width, initial_indent="- ", subsequent_indent="  ")
    if isinstance(block, str):
        return printable(render(block, terms))
    return to_text(block).removesuffix("\n")


def as_html(block: Block) -> str:
    """Return a block as HTML, in which all its text is escaped."""
    if not isinstance(block, str):
        return _tabulated(block, tablefmt="html")
    if isinstance(block, Bullet):
        style = "display: list-item; margin-left: 1.5em"
    elif isinstance(block, Diagnostic):
        style = "white-space: pre-wrap; font-weight: bold"
    else:
        style = "white-space: pre-wrap"
    return f'<div style="{style}">{html.escape(printable(block)) or " "}</div>'


def to_text(frame: "pl.DataFrame", widest_cell: int | None = None) -> str:
    """Return a table in aligned columns. A cell of over `widest_cell` characters is wrapped."""
    widest = widest_cell or None
    return _tabulated(frame, maxcolwidths=widest, maxheadercolwidths=widest) + "\n"


def _tabulated(frame: "pl.DataFrame", **options: Any) -> str:
    from tabulate import tabulate  # Starting the command line should not wait for it.

    header = list(map(cell_text, frame.columns))
    rows = [list(map(cell_text, row)) for row in frame.iter_rows()]
    sides = ["right" if dtype.is_numeric() else "left" for dtype in frame.dtypes]
    return tabulate(
        rows,
        header,
        colalign=sides if rows else None,
        disable_numparse=True,
        preserve_whitespace=True,
        **options,
    )


def cell_text(value: object) -> str:
    """Return a value as a table shows it: null as nothing, and control characters as escapes."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.2e}" if 0 < abs(value) < 5e-4 else f"{value:.4f}"
    return printable(str(value)).replace("\n", r"\n")


def printable(text: str) -> str:
    r"""Return text with each control character as an escape, such as \x1b. Newlines stay.

    A terminal would obey such a character, and LaTeX and SVG refuse it.
    """
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], text)
