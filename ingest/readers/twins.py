"""Whether two prefixes that a file gives as twins are so, and where their controller is.

Twins differ only in the controller's value and the words that agree with it. A file's pair may
also change the noun itself, as *The minister* and *The senators* do, or a second noun.
"""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from agreebase.ingest.languages.noun_groups import is_determiner
from agreebase.ingest.languages.rules import value_of_pair
from agreebase.records import Token

_LONGEST_ENDING = 3
_SUPPLETIVE_PAIRS = (
    {"person", "people"},
    {"mouse", "mice"},
    {"goose", "geese"},
    {"foot", "feet"},
    {"tooth", "teeth"},
    {"œil", "yeux"},
)


class Comparison(NamedTuple):
    """What two prefixes with opposite answers show.

    Attributes:
        controller: The position of the word that decides the answer, if only one can be it.
        are_twins: Whether nothing else differs but words that may agree with it.
    """

    controller: int | None = None
    are_twins: bool = False


def compare_prefixes(
    words: Sequence[Token], others: Sequence[Token], language: str | None
) -> Comparison:
    """Compare the words of two prefixes, whose correct forms are each other's wrong ones."""
    if len(words) != len(others):
        return Comparison()
    changed = []  # Each word that differs, with the other's form, determiners aside.
    for word, other in zip(words, others, strict=True):
        are_determiners = is_determiner(language, word.form) and is_determiner(language, other.form)
        if word.form != other.form and not are_determiners:
            changed.append((word, other.form))
    if not changed:
        return Comparison()

    (first, other_form), *later = changed
    for word, _ in later:
        if is_determiner(language, words[word.position - 2].form):  # This is a second noun.
            return Comparison()
    # Of an adjective and a noun that change together, either may come first.
    stands_alone = not later or later[0][0].position > first.position + 1
    are_twins = _are_one_noun(first.form, other_form) and all(
        _may_be_one_word(word.form, form, language) for word, form in later
    )
    return Comparison(first.position if stands_alone else None, are_twins)


def _are_one_noun(form: str, other: str) -> bool:
    """Return whether two forms are spelt as one noun's, as *city* and *cities* are."""
    shorter, longer = sorted([_bare(form), _bare(other)], key=len)
    if {shorter, longer} in _SUPPLETIVE_PAIRS or shorter == longer:
        return True
    if {shorter[-3:], longer[-3:]} == {"man", "men"}:
        return shorter[:-3] == longer[:-3]
    if longer.startswith(shorter):
        return len(longer) - len(shorter) <= _LONGEST_ENDING
    stem = shorter[:-2] if shorter.endswith("fe") else shorter[:-1]
    ending = longer.removeprefix(stem)
    is_vowel_change = len(ending) == 1 and {ending, shorter[-1]} <= set("aeiouyаеиоыя")
    return longer.startswith(stem) and (is_vowel_change or ending in ("ies", "ves", "ces", "ux"))


def _may_be_one_word(form: str, other: str, language: str | None) -> bool:
    """Return whether two forms may be one verb's or one adjective's, which vary more than nouns."""
    if value_of_pair(language, "subject-verb", form, other):
        return True
    return _bare(form)[:2] == _bare(other)[:2]


def _bare(form: str) -> str:
    """Return a form in lower case and without accents, which a plural may move."""
    letters = unicodedata.normalize("NFD", form.lower())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
