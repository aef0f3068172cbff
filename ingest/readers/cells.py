"""A row's cells by their roles: the text that several make, and the words that one names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from agreebase.ingest.readers.pairs import Span
from agreebase.ingest.readers.roles import Roles
from agreebase.ingest.readers.rows import MISSING, Row, column_key
from agreebase.ingest.readers.words import joined, plain_apostrophes
from agreebase.records import Sentence

BLANK_CELLS = ("", "NA", "N/A", "n/a", "_", "-")
"""What stands for no text. Their case counts, since *na* is a word in many languages."""

_SPACE_IN_REGION = re.compile(r"(?<=[^_\s])_(?=[^_\s])")
"""Ibex keeps the words of a region together by underscores."""


def keys_of(row: Row, roles: Roles, role: str) -> list[str]:
    """Return the keys of the columns that have a role, if any do."""
    if role not in roles:
        return []
    if column_key(roles[role]) in row.names:  # The name itself may have a plus.
        return [column_key(roles[role])]
    return [row.key_of(column) for column in roles[role].split("+")]


def cell_of(row: Row, roles: Roles, role: str) -> str:
    """Return what the columns of a role hold, with spaces between. It may be empty."""
    cells = [row.get(key) for key in keys_of(row, roles, role)]
    return " ".join(filter(None, cells))


def is_missing(cell: str) -> bool:
    """Return whether a cell stands for no value. *None* may be a sentence's subject."""
    return cell.lower() in MISSING and cell.lower() != "none"


class Phrase(NamedTuple):
    """A text made of some of a row's cells.

    Attributes:
        text: The cells, as they would be written one after another.
        spans: Where each cell that is not empty stands in it, by its column's key.
    """

    text: str
    spans: dict[str, Span]

    def span_of(self, keys: Sequence[str]) -> Span | None:
        """Return where these columns stand together, if the text was made of them."""
        spans = [self.spans[key] for key in keys if key in self.spans]
        if not spans:
            return None
        return min(start for start, _ in spans), max(end for _, end in spans)


def phrase_of(row: Row, keys: Sequence[str], language: str | None) -> Phrase:
    """Return the text of these columns, of which one at least must be filled."""
    filled = {}
    for key in keys:
        cell = row.get(key)
        if cell and len(keys) == 1:
            filled[key] = cell
        elif cell and cell not in BLANK_CELLS:
            filled[key] = _SPACE_IN_REGION.sub(" ", cell)
    if not filled:
        raise row.error(f"{'+'.join(keys)} is empty", code="empty-cell")
    text, spans = joined(list(filled.values()), language)
    return Phrase(text, dict(zip(filled, spans, strict=True)))


def occurrences(text: str, words: str) -> list[Span]:
    """Return each place where a text has these whole words, in any case."""
    pattern = re.escape(plain_apostrophes(words))
    if " " in text:  # Otherwise the script marks no word's edges.
        pattern = rf"(?<![\w-]){pattern}(?![\w-])"
    matches = re.finditer(pattern, plain_apostrophes(text), re.IGNORECASE)
    return [match.span() for match in matches]


def last_word(sentence: Sentence, positions: Sequence[int]) -> int:
    """Return the last of these positions that is not of a punctuation mark, if one is not."""
    for position in reversed(positions):
        if any(map(str.isalnum, sentence.word(position).form)):
            return position
    return positions[-1]
