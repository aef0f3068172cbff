"""Summaries of results. Each is worded once, as blocks, which a terminal prints and a notebook shows."""

import html
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from agreebase.diagnostics import (
    PYTHON,
    Diagnostic,
    Terms,
    render,
)

if TYPE_CHECKING:
    import polars as pl

Block: TypeAlias = "str | pl.DataFrame"
"""A line or a table. An empty line parts one subject from the next."""


class Bullet(str):
    """A sentence in a list."""


class _Summarised(Protocol):
    def summary(self) -> Iterable[Block]: ...


_Class = TypeVar("_Class", bound=type[_Summarised])


def listed(sentences: Mapping[Any, Sequence[str]]) -> list[Block]:
    """Each heading, with its sentences under it."""
    return [
        block
        for heading, own in sentences.items()
        for block in (str(heading), *map(Bullet, own), "")
    ]


def without_empty_columns(table: "pl.DataFrame") -> "pl.DataFrame":
    return table.select(column for column in table if column.null_count() < len(table))


def as_text(block: Block, width: int | None = None, terms: Terms = PYTHON) -> str:
    """Bullets are wrapped at `width`. Other lines may hold a command, which must stay whole."""
    if isinstance(block, Bullet):
        return (
            textwrap.fill(block, width, initial_indent="- ", subsequent_indent="  ")
            if width
            else f"- {block}"
        )
    if isinstance(block, str):
        return render(block, terms)

    return to_text(block).removesuffix("\n")


def as_html(block: Block) -> str:
    if isinstance(block, Bullet):
        return f'<div style="display: list-item; margin-left: 1.5em">{html.escape(block)}</div>'
    if isinstance(block, str):
        weight = "; font-weight: bold" * isinstance(block, Diagnostic)
        return f'<div style="white-space: pre-wrap{weight}">{html.escape(block) or " "}</div>'

    sides = ["right" if kind.is_numeric() else "left" for kind in block.dtypes]

    def row(tag: str, cells: Sequence[object]) -> str:
        own = zip(sides, (html.escape(_shown(cell)) for cell in cells), strict=True)
        return (
            "<tr>"
            + "".join(f'<{tag} style="text-align: {side}">{text}</{tag}>' for side, text in own)
            + "</tr>"
        )

    body = "".join(row("td", cells) for cells in block.iter_rows())
    return f'<table style="margin-left: 0"><thead>{row("th", block.columns)}</thead><tbody>{body}</tbody></table>'


def displayed(kind: _Class) -> _Class:
    """Have IPython and Jupyter show this class's `summary`. Its `repr` stays as it is.

    A base class would not do: a named tuple can have none, and IPython prefers a dataclass's own `repr` to it.
    """

    def pretty(self: _Summarised, printer: Any, _is_cycle: bool) -> None:
        printer.text("\n".join(map(as_text, self.summary())))

    def page(self: _Summarised) -> str:
        # The classes keep MathJax from reading a user's $ as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(as_html, self.summary()))}</div>'

    for name, method in (("_repr_pretty_", pretty), ("_repr_html_", page)):
        setattr(kind, name, method)
    return kind


def to_text(frame: "pl.DataFrame", widest_cell: int | None = None) -> str:
    """In aligned columns."""
    from tabulate import tabulate

    rows, header = (
        [list(map(_shown, row)) for row in frame.iter_rows()],
        list(map(_shown, frame.columns)),
    )
    sides = ["right" if kind.is_numeric() else "left" for kind in frame.dtypes] if rows else None
    widths: dict[str, Any] = (
        {"maxcolwidths": widest_cell, "maxheadercolwidths": widest_cell} if widest_cell else {}
    )
    return (
        tabulate(
            rows, header, colalign=sides, disable_numparse=True, preserve_whitespace=True, **widths
        )
        + "\n"
    )


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2e}" if 0 < abs(value) < 5e-4 else f"{value:.4f}"
    text = "" if value is None else str(value)
    return "".join(repr(char)[1:-1] if char < " " else char for char in text)
