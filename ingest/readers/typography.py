"""What word processors and spreadsheets put in a file: special spaces, and decimal commas.

A no-break or thin space stays only where the language's typography asks for it:

- in numbers (10 000, 5 %);
- in French by « » ; : ! and ?, after a dash and after "M.";
- after a Czech, Slovak or Polish word of one letter;
- before a Russian or Ukrainian dash, and before a Mongolian suffix.
"""

import re
from collections.abc import Iterable
from functools import cache

_SPECIAL_SPACES = "\u00a0\u2000-\u200a\u202f\u205f"
"""The no-break spaces, and those of a fixed width."""
_SPACES = re.compile(f"(?<! ) *[{_SPECIAL_SPACES}][ {_SPECIAL_SPACES}]*")
_GAP = f"[ {_SPECIAL_SPACES}]+"
_IN_A_NUMBER = rf"(?<=\d){_GAP}(?:\d{{3}}(?!\d)|[%‰°€$£])"
_AFTER_ONE_LETTER = rf"(?<=(?<![\w'’])(?i:[aikosuvwz])){_GAP}"
_BEFORE_A_DASH = f"{_GAP}[—–]"
_ASKED_FOR = {
    "fr": rf"{_GAP}[;:!?»›]|(?:(?<=[«‹—–°])|(?<=\bM\.)|(?<=\bMM\.)|(?<=\bMme)|(?<=\bMlle)){_GAP}",
    "cs": _AFTER_ONE_LETTER,
    "sk": _AFTER_ONE_LETTER,
    "pl": _AFTER_ONE_LETTER,
    "ru": _BEFORE_A_DASH,
    "uk": _BEFORE_A_DASH,
    "mn": "(?<=[\u1820-\u18aa])\u202f",  # It parts a word from its suffix.
}
"""By language: the places where its typography asks for a special space."""

_IN_THOUSANDS = "[1-9][0-9]{0,2}([. \u00a0\u2009\u202f][0-9]{3})+"
_WITH_DECIMAL_COMMA = re.compile(f"[-+]?([0-9]+|{_IN_THOUSANDS})(,[0-9]+)?([eE][-+]?[0-9]+)?")
_TO_DECIMAL_POINT = str.maketrans(",", ".", ". \u00a0\u2009\u202f")


def plain_spaces(text: str, language: str | None) -> str:
    """Return a text with a plain space for each special one that its language does not ask for.

    A model reads a no-break space as a rare piece, and the next word as one with no space before
    it. French keeps those of *« Qui ? »*, and every language those of *10 000 %*.
    """
    if text.isascii():
        return text
    is_asked_for = _asked_for(language).match
    return _SPACES.sub(lambda gap: gap[0] if is_asked_for(text, gap.start()) else " ", text)


@cache
def _asked_for(language: str | None) -> re.Pattern[str]:
    return re.compile("|".join(filter(None, [_IN_A_NUMBER, _ASKED_FOR.get(language or "")])))


def have_decimal_commas(values: Iterable[str]) -> bool:
    """Return whether these values of a column are all numbers, and some have a decimal comma."""
    distinct = set(values)
    has_comma = any("," in value for value in distinct)
    return has_comma and all(map(_WITH_DECIMAL_COMMA.fullmatch, distinct))


def with_decimal_point(value: str) -> str:
    """Return a number such as `1.040,5` as `1040.5`, and anything else as it is."""
    return value.translate(_TO_DECIMAL_POINT) if _WITH_DECIMAL_COMMA.fullmatch(value) else value
