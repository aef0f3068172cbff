"""Fitting a table to the text of an A4 article, with nothing left out and no smaller type.

These steps are taken in turn, until it fits:

1. Headings and long text are wrapped.
2. A column of text or of counts that never varies becomes a note.
3. Each interval goes under its figure, and text is wrapped more tightly.
4. The columns are cut into blocks, each of which begins with those that tell the rows apart.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agreebase.display import printable
from agreebase.reports.paper.measuring import INTERVAL, pieces_of, width_of, words_of, wrapped
from agreebase.reports.paper.table import INDENT, PaperTable

# In ems.
ROOM = 38.4
"""The width of the text in LaTeX's `article` at 10, 11 or 12 points, in `\\footnotesize`."""
GAP = 0.8
"""Between two columns."""
_WIDEST_WORD = 9.0
_WIDEST_COLUMN = 16.0
"""No column needs more than this, once it is squeezed."""

_COUNTS = ("n", "frames")
_MOST_KEYS = 5
_USUAL_HEADING_LINES = 3
_USUAL_CELL_LINES = 6

_MINUS = re.compile(r"(?:(?<![^\s\[(])|(?<=\.\d\de))-(?=\.?\d)")
_FIGURE = re.compile(
    r"(?P<whole>(?:< )?[−+]?(?:\d[\d,]{0,14}(?<!,)|nan|inf))"
    r"(?P<tail>(?:\.\d{1,8})?(?:e[−+]\d{1,3})?%?,?)"
    r"(?: (?P<rest>.{1,48}))?"
)

Arrangement = Literal["text", "right", "beside"]
"""A column has lines of text, or lines flush right, or figures with their intervals beside them."""


class Cell(NamedTuple):
    """A cell as it is set.

    Attributes:
        figure: The number that opens it, in a column of figures.
        padding: The characters for which to leave room after that, so that the points align.
        rest: All that follows the figure.
        lines: That rest, wrapped.
    """

    figure: str
    padding: str
    rest: str
    lines: list[str]


@dataclass(frozen=True)
class Column:
    """A column as it is set.

    Attributes:
        heading: What it is called.
        heading_lines: That heading, wrapped.
        cells: One for each row.
        arrangement: How they are aligned.
        width: In ems.
        figure_width: The part of that which its figures take.
    """

    heading: str
    heading_lines: list[str]
    cells: list[Cell]
    arrangement: Arrangement
    width: float
    figure_width: float


class Layout(NamedTuple):
    """A table that fits: its caption, its blocks of columns from the top down, and its notes."""

    caption: str
    blocks: list[list[Column]]
    notes: list[str]

    @property
    def width(self) -> float:
        """That of the widest block, in ems."""
        return max(_total(column.width for column in block) for block in self.blocks)


class _Squeeze(NamedTuple):
    """One way to save room.

    Attributes:
        wraps_headings: Whether a heading may take several lines.
        text_width: The width to which text is wrapped.
        intervals: Where what follows a figure goes: beside it, on a line under it, or on several.
    """

    wraps_headings: bool
    text_width: float
    intervals: Literal["beside", "under", "wrapped"]


_MILD_SQUEEZES = (
    _Squeeze(False, math.inf, "beside"),
    _Squeeze(True, math.inf, "beside"),
    _Squeeze(True, _WIDEST_COLUMN, "beside"),
)
_SQUEEZES = (
    *_MILD_SQUEEZES,
    _Squeeze(True, 8, "beside"),
    _Squeeze(True, _WIDEST_COLUMN, "under"),
    _Squeeze(True, 10, "under"),
    _Squeeze(True, 0, "under"),
    _Squeeze(True, 0, "wrapped"),
)
"""From the mildest to the tightest."""


class _Content:
    """What a column holds, and how much room that takes."""

    def __init__(self, heading: str, texts: Sequence[str]) -> None:
        self.heading = heading
        self.texts = texts
        matches = [_FIGURE.fullmatch(text) for text in texts]
        n_filled = sum(1 for text in texts if text)
        self.has_figures = 0 < n_filled == sum(1 for match in matches if match)
        self.figures = [("", "")] * len(texts)
        """Each with its padding."""
        self.rests = texts
        if self.has_figures:
            self.figures = _aligned(matches)
            self.rests = [(match["rest"] or "") if match else "" for match in matches]
        self.figure_width = _widest(figure + padding for figure, padding in self.figures)
        self.rest_width = _widest(self.rests)
        self.word_width = _widest(word for rest in set(self.rests) for word in words_of(rest))

    def width(self, squeeze: _Squeeze) -> float:
        """Return the least width that the column takes."""
        return max(self._heading_width(squeeze), self._body_width(squeeze))

    def _heading_width(self, squeeze: _Squeeze) -> float:
        whole = width_of(self.heading)
        if not squeeze.wraps_headings:
            return whole
        piece = _widest(piece for word in words_of(self.heading) for piece in pieces_of(word))
        return max(min(piece, _WIDEST_WORD), min(whole / _USUAL_HEADING_LINES, _WIDEST_COLUMN))

    def _body_width(self, squeeze: _Squeeze) -> float:
        word = min(self.word_width, _WIDEST_WORD)
        if not self.has_figures:
            in_few_lines = min(self.rest_width / _USUAL_CELL_LINES, _WIDEST_COLUMN)
            return min(self.rest_width, max(squeeze.text_width, word, in_few_lines))
        if self._arrangement(squeeze) == "beside":
            return self.figure_width + width_of(" ") + self.rest_width
        return max(self.figure_width, word if squeeze.intervals == "wrapped" else self.rest_width)

    def _arrangement(self, squeeze: _Squeeze) -> Arrangement:
        if self.has_figures:
            return "beside" if self.rest_width and squeeze.intervals == "beside" else "right"
        is_of_intervals = all(re.fullmatch(INTERVAL, text) for text in self.texts if text)
        return "right" if is_of_intervals else "text"

    def set(self, squeeze: _Squeeze, width: float) -> Column:
        """Return the column with its lines broken to a width."""
        cells = [
            Cell(figure, padding, rest, wrapped(rest, width))
            for (figure, padding), rest in zip(self.figures, self.rests, strict=True)
        ]
        heading_lines = wrapped(self.heading, width)
        arrangement = self._arrangement(squeeze)
        return Column(self.heading, heading_lines, cells, arrangement, width, self.figure_width)


def lay_out(table: PaperTable) -> Layout:
    """Return a table as it fits in `ROOM`, with true minus signs and no control characters."""
    columns = [
        _Content(_typeset(heading), [_typeset(row[index]) for row in table.cells])
        for index, heading in enumerate(table.header)
    ]
    notes = [_typeset(note) for note in table.notes]
    if len(table.cells) > 1 and not _fits(columns, _MILD_SQUEEZES[-1]):
        shared = [column for column in columns if _is_shared(column)][: len(columns) - 1]
        columns = [column for column in columns if column not in shared]
        if shared:
            settings = [f"{column.heading} = {column.texts[0] or '(empty)'}" for column in shared]
            notes.insert(0, f"In every row, {'; '.join(settings)}.")

    blocks = [_set(block) for block in _blocks(columns)]
    return Layout(_typeset(table.caption), blocks, notes)


def _typeset(text: str) -> str:
    one_line = re.sub(r"\r\n|[\r\n\t]", " ", text)
    return _MINUS.sub("−", printable(one_line))


def _widest(texts: Iterable[str]) -> float:
    return max(map(width_of, texts), default=0)


def _total(widths: Iterable[float]) -> float:
    return sum(width + GAP for width in widths) - GAP


def _fits(columns: Sequence[_Content], squeeze: _Squeeze) -> bool:
    return _total(column.width(squeeze) for column in columns) <= ROOM


def _is_shared(column: _Content) -> bool:
    """Return whether a column never varies, and is of text or of counts. A result always stays."""
    is_count = column.heading in _COUNTS
    return (is_count or not column.has_figures) and len(set(column.texts)) == 1


def _aligned(matches: Sequence[re.Match[str] | None]) -> list[tuple[str, str]]:
    """Return each figure, with the characters that would make its tail as wide as any other's."""
    tails = {match["tail"] for match in matches if match}
    characters = {tail: Counter(re.sub(r"\d", "0", tail)) for tail in sorted(tails)}
    fullest: Counter[str] = Counter()
    for counts in characters.values():
        fullest |= counts
    paddings = {tail: "".join((fullest - counts).elements()) for tail, counts in characters.items()}
    return [
        (match["whole"] + match["tail"], paddings[match["tail"]]) if match else ("", "")
        for match in matches
    ]


def _blocks(columns: list[_Content]) -> list[list[_Content]]:
    """Cut the columns into as few blocks as fit, and as even as that number allows."""
    tightest = _SQUEEZES[-1]
    if _fits(columns, tightest):
        return [columns]
    keys = _keys(columns)
    others = [column for column in columns if column not in keys]
    blocks = _packed(keys, others, ROOM)
    for room in range(int(ROOM), 0, -1):
        narrower = _packed(keys, others, room)
        if len(narrower) > len(blocks):
            break
        blocks = narrower
    return blocks


def _packed(keys: list[_Content], others: list[_Content], room: float) -> list[list[_Content]]:
    """Return blocks that each have the keys, and as many other columns as fit, or else one."""
    blocks = [list(keys)]
    for column in others:
        needed = _total(member.width(_SQUEEZES[-1]) for member in [*blocks[-1], column])
        if len(blocks[-1]) > len(keys) and needed > room:
            blocks.append(list(keys))
        blocks[-1].append(column)
    return blocks


def _keys(columns: list[_Content]) -> list[_Content]:
    """Return the first columns, as many as tell the rows apart; or else one that numbers them."""
    first = columns[0].texts
    major_rows = [index for index, text in enumerate(first) if not text.startswith(INDENT)]
    for n_keys in range(1, _MOST_KEYS + 1):
        keys = columns[:n_keys]
        if _total(key.width(_SQUEEZES[-1]) for key in keys) > ROOM - GAP - _WIDEST_COLUMN:
            break
        names = {tuple(key.texts[index] for key in keys) for index in major_rows}
        if len(names) == len(major_rows):
            return keys
    return [_Content("row", [str(index + 1) for index in range(len(first))])]


def _set(columns: Sequence[_Content]) -> list[Column]:
    """Set a block with the mildest squeeze that fits. Any room left goes to its wrapped text."""
    squeeze = next(squeeze for squeeze in _SQUEEZES if _fits(columns, squeeze))
    widths = {column: column.width(squeeze) for column in columns}
    cramped = [
        column
        for column in columns
        if not column.has_figures and column.rest_width > widths[column]
    ]
    cramped.sort(key=lambda column: column.rest_width - widths[column])
    for index, column in enumerate(cramped):
        share = (ROOM - _total(widths.values())) / (len(cramped) - index)
        widths[column] = min(column.rest_width, widths[column] + share)
    return [column.set(squeeze, width) for column, width in widths.items()]
