"""Cutting a paragraph into sentences, with the Moses rules and each language's list of abbreviations."""

from collections.abc import Iterator
from functools import cache

from sentence_splitter import SentenceSplitter, SentenceSplitterException

_AS_THE_RULES_KNOW_THEM = str.maketrans("…—–", ".««")
"""An ellipsis ends a sentence, and a dash opens a line of dialogue."""
_WINDOW = 5_000
"""The splitter's time grows with the square of what it is given."""


def split_sentences(paragraph: str, language: str | None) -> Iterator[str]:
    """With single, plain spaces."""
    text, start = " ".join(paragraph.split()), 0
    while start < len(text):
        found = _splitter(language).split(
            text[start : start + _WINDOW].translate(_AS_THE_RULES_KNOW_THEM)
        )
        is_last_whole = start + _WINDOW >= len(text) or len(found) == 1
        for length in map(len, found if is_last_whole else found[:-1]):
            yield text[start : start + length]
            start += length + text.startswith(" ", start + length)


@cache
def _splitter(language: str | None) -> SentenceSplitter:
    """English abbreviations serve where the language has no list."""
    try:
        return SentenceSplitter(language or "en")
    except SentenceSplitterException:
        return SentenceSplitter("en")
