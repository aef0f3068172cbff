"""How wide text is in type, and where its lines break.

Widths are in ems of Computer Modern, LaTeX's own font, rounded up. Times is narrower.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

INTERVAL = r"\[[−+]?[\d.]+, [−+]?[\d.]+\]"
"""The pattern of an interval, such as [−6.4, +0.3]."""

_CHARACTERS_BY_WIDTH = {
    0.28: "il.,:;![]'’‘|·",
    0.34: "fj -\N{NO-BREAK SPACE}",
    0.4: "Irst()",
    0.45: "cez",
    0.5: '0123456789ag/*?"$\\{}',
    0.53: "Jkoqvxy",
    0.58: "Sbdhnpu",
    0.69: "EFLPZ",
    0.78: "ABCDGHKNOQRTUVXYw+−×±=<>≤≥&_",
    0.84: "m%#",
    1.03: "MW\N{EM SPACE}",
}
_WIDTHS = {
    character: width
    for width, characters in _CHARACTERS_BY_WIDTH.items()
    for character in characters
}
_OTHER_WIDTH = 1.03

_WORD = re.compile(rf"(?:{INTERVAL}|\bn = |[^ ])+")
_PIECE = re.compile(r"[^_/-]*[_/-]+|[^_/-]+")


@lru_cache(maxsize=2**16)
def width_of(text: str) -> float:
    """Return the width of one line. An accent adds nothing."""
    width = 0.0
    for character in unicodedata.normalize("NFD", text):
        if not unicodedata.combining(character):
            width += _WIDTHS.get(character, _OTHER_WIDTH)
    return width


def words_of(text: str) -> list[str]:
    """Return the words of a text, of which an interval is one."""
    return _WORD.findall(text)


def pieces_of(word: str) -> list[str]:
    """Return the parts of a name such as org/model-large, after each of which a line may end."""
    return _PIECE.findall(word)


def wrapped(text: str, width: float) -> list[str]:
    """Return the lines of a text. A word is broken only if it is wider than a line."""
    if width_of(text) <= width:
        return [text] if text else []
    lines = [""]
    for word in words_of(text):
        space = " " if lines[-1] else ""
        for part in _parts_that_fit(word, width):
            if lines[-1] and width_of(lines[-1] + space + part) > width:
                lines.append(part)
            else:
                lines[-1] += space + part
            space = ""
    return lines


def _parts_that_fit(word: str, width: float) -> Iterator[str]:
    """Yield the word, or else its pieces, or else the characters of those."""
    if width_of(word) <= width:
        yield word
        return
    for piece in pieces_of(word):
        if width_of(piece) <= width:
            yield piece
        else:
            yield from piece
