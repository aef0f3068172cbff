"""A table as LaTeX that needs no package, with all its text escaped."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from agreebase.reports.paper.layout import GAP, ROOM, Cell, Column, Layout, lay_out
from agreebase.reports.paper.measuring import width_of, wrapped
from agreebase.reports.paper.table import INDENT, PaperTable

_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": "$<$",
        ">": "$>$",
        "−": "$-$",
        "×": r"$\times$",
        "±": r"$\pm$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "·": r"$\cdot$",
        INDENT: r"\quad{}",
        "\N{NARROW NO-BREAK SPACE}": r"\,",
    }
)
_LIGATURES = re.compile(r"(?<=-)(?=-)|(?<=[!?])(?=`)")
_ALIGNMENTS = {"text": "l", "right": "r", "beside": r"r@{\ }l"}

_NARROW_COLUMN = 22
"""The ems in a column of a page that has two. A wider table spans both."""
_WIDEST_WORD = 12
"""The ems of the widest word around which TeX can always justify a caption."""
_LONGEST_PARAGRAPH = 1500

# In lines of the table's type.
_PAGE = 48
_RULES = 2
_ROW_GAP = 0.25
_CAPTION_LINE = 1.25


def to_latex(table: PaperTable) -> str:
    """Return a `table` float. One that is longer than a page goes on in further floats."""
    layout = lay_out(table)
    kind = "table" if layout.width <= _NARROW_COLUMN else "table*"
    floats = []
    for number, content in enumerate(_Pages(layout).contents):
        caption = [rf"\caption{{{_prose(layout.caption)}}}"]
        if number:
            caption = [r"\addtocounter{table}{-1}", r"\caption[]{Continued.}"]
        lines = [
            rf"\begin{{{kind}}}[tp]",
            *caption,
            r"\smallskip\centering\footnotesize\frenchspacing",
            rf"\setlength{{\tabcolsep}}{{{GAP / 2}em}}",
            *content,
            rf"\end{{{kind}}}",
        ]
        floats.append("\n".join(lines) + "\n")
    # LaTeX holds only so many floats that wait for a page.
    return "\\clearpage\n".join(floats)


class _Pages:
    """A table's blocks and notes, dealt out to as many pages as they take.

    Attributes:
        contents: The lines of LaTeX for each page.
    """

    def __init__(self, layout: Layout) -> None:
        self.contents: list[list[str]] = [[]]
        self._room = _PAGE - _CAPTION_LINE * _n_lines(layout.caption, ROOM / _CAPTION_LINE)
        for block in layout.blocks:
            self._add_block(block)
        for note in layout.notes:
            for paragraph in textwrap.wrap(note, _LONGEST_PARAGRAPH):
                self._make_room(_n_lines(paragraph, ROOM))
                self._add([rf"{{\raggedright {_prose(paragraph)}\par}}"], _n_lines(paragraph, ROOM))

    def _add_block(self, block: Sequence[Column]) -> None:
        alignments = "".join(_ALIGNMENTS[column.arrangement] for column in block)
        headings = _heading_lines(block)
        opening = [
            rf"\begin{{tabular}}{{@{{}}{alignments}@{{}}}}",
            r"\hline\noalign{\smallskip}",
            *headings,
            r"\noalign{\smallskip}\hline\noalign{\smallskip}",
        ]
        closing = [r"\noalign{\smallskip}\hline", r"\end{tabular}\par\medskip"]
        opening_height = len(headings) + _RULES
        rows = list(_rows(block, most_lines=_PAGE // 3))
        has_tall_rows = any(len(row) > 1 for row in rows)

        first_rows = sum(map(len, rows[:2]))
        self._make_room(opening_height + first_rows + 2 * _ROW_GAP)
        self._add(opening, opening_height)
        for number, row in enumerate(rows):
            height = len(row) + _ROW_GAP
            if height > self._room:
                self._add(closing, 0)
                self._make_room(height)
                self._add(opening, opening_height)
            elif has_tall_rows and number:
                self._add([r"\noalign{\smallskip}"], 0)
            self._add(row, height if has_tall_rows else len(row))
        self._add(closing, 0)

    def _make_room(self, height: float) -> None:
        if height > self._room:
            self.contents.append([])
            self._room = _PAGE - _CAPTION_LINE

    def _add(self, lines: Sequence[str], height: float) -> None:
        self.contents[-1] += lines
        self._room -= height


def _n_lines(text: str, width: float) -> int:
    """Return at least as many lines as a paragraph takes. Some room is lost at the end of each."""
    return 1 + int(width_of(text) / (0.8 * width))


def _heading_lines(block: Sequence[Column]) -> list[str]:
    """Return the lines of the headings, which all end on the last."""
    height = max(len(column.heading_lines) for column in block)
    columns = []
    for column in block:
        lines = [""] * (height - len(column.heading_lines)) + column.heading_lines
        lines = [_escaped(line) for line in lines]
        if column.arrangement == "beside":
            alignment = "c"
            if column is block[0]:
                alignment = "@{}" + alignment
            if column is block[-1]:
                alignment += "@{}"
            lines = [rf"\multicolumn{{2}}{{{alignment}}}{{{line}}}" for line in lines]
        columns.append(lines)
    return [_line(cells) for cells in zip(*columns, strict=True)]


def _rows(block: Sequence[Column], most_lines: int) -> Iterator[list[str]]:
    """Yield the lines of each row. One that is very tall comes in parts, which pages may part."""
    for cells in zip(*(column.cells for column in block), strict=True):
        columns = []
        for column, cell in zip(block, cells, strict=True):
            if column.arrangement == "beside":
                columns += [[_figure(cell)], [_escaped(cell.rest)]]
            elif cell.figure:
                columns.append([_figure(cell), *map(_escaped, cell.lines)])
            else:
                columns.append([_escaped(line) for line in cell.lines or [""]])
        lines = [_line(line) for line in zip_longest(*columns, fillvalue="")]
        for start in range(0, len(lines), most_lines):
            yield lines[start : start + most_lines]


def _figure(cell: Cell) -> str:
    if not cell.padding:
        return _escaped(cell.figure)
    return rf"{_escaped(cell.figure)}\phantom{{{_escaped(cell.padding)}}}"


def _line(cells: Sequence[str]) -> str:
    line = " & ".join(cells).strip()
    # After the \\ that ends a line, [ and * would be read as its options.
    guard = "{}" if line.startswith(("[", "*")) else ""
    return rf"{guard}{line} \\"


def _escaped(text: str) -> str:
    return _LIGATURES.sub("{}", text.translate(_ESCAPES))


def _prose(text: str) -> str:
    """Escape a caption or a note, and let its lines break within a very long word."""
    words = []
    for word in text.split(" "):
        parts = wrapped(word, _WIDEST_WORD)
        words.append(r"\hspace{0pt}".join(map(_escaped, parts)))
    return " ".join(words)
