"""Scripts that put no space between words."""

import regex

_UNSPACED_END = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]\P{L}*$"
)


def is_unspaced(form: str) -> bool:
    """Whether its last letter is of a script that puts no space between words, so that any letter may follow it."""
    return not form.isascii() and bool(_UNSPACED_END.search(form))
