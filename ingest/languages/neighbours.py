"""Whether a word can change its form, and leave the words beside it as they are."""

import re
from collections import Counter

from agreebase.records import Sentence, Token

_WITH_PREFIXES = ("he", "ar")
"""Their conjunctions, prepositions and articles are written onto the next word, whatever its form."""
_VOWEL = re.compile("[aeiouyhàâäáéèêëíîïóôöúùûüœ]")
_BEFORE_A_VOWEL = {
    "fr": r"le|la|de|je|me|te|se|ne|ce|\w*que|ma|ta|sa|cet|bel|nouvel|vieil",
    "en": "an?",
}
"""Words whose own form depends on whether a vowel follows, besides those that end in an apostrophe."""
_CONTRACTED = {"fr": r"(de|à) les?(quel\w*)?", "es": "(de|a) el"}
_FRENCH_BEFORE_VOWEL = ("cet", "bel", "nouvel", "vieil", "fol", "mol")
_FRENCH_BEFORE_CONSONANT = (
    "le",
    "la",
    "ce",
    "ma",
    "ta",
    "sa",
    "beau",
    "nouveau",
    "vieux",
    "fou",
    "mou",
)
_SPANISH_BEFORE_NOUN = (
    "buen",
    "mal",
    "primer",
    "tercer",
    "gran",
    "un",
    "algún",
    "ningún",
    "cualquier",
)
_SPANISH_AFTER_NOUN = ("bueno", "malo", "primero", "tercero", "uno", "alguno", "ninguno")
_BASQUE_CLAUSE = re.compile(r"(ba(?:it?)?)?.*?(lako\w*|larik|la|nean|netik|nez|nik|n)?")
"""A verb's prefix and suffix say what kind of clause it is in, and the treebank's features do not."""


def written_before(language: str | None, sentence: Sentence, word: Token) -> str | None:
    """What the text has before a word's form, within its span; None if the word cannot be taken out of it."""
    written = sentence.text[word.char_start : word.char_end]
    is_last = (
        word.position == len(sentence.tokens)
        or sentence.word(word.position + 1).char_start >= word.char_end
    )
    if written == word.form:
        has_suffix = (
            language in _WITH_PREFIXES
            and sentence.text[word.char_end : word.char_end + 1].isalpha()
        )
        return None if has_suffix else ""
    if language in _WITH_PREFIXES and is_last and written.endswith(word.form):
        return written.removesuffix(word.form)
    return None


class Neighbours:
    def __init__(self, language: str | None) -> None:
        self._language = language
        self._contractions = Counter[tuple[str, str]]()
        """For two words that the treebank contracts: how much more often it does so than not."""

    def add(self, sentence: Sentence) -> None:
        for word, following in zip(sentence.tokens, sentence.tokens[1:], strict=False):
            if (
                word.upos == "ADP"
                and following.upos in ("DET", "PRON")
                and self._language not in _WITH_PREFIXES
            ):
                is_contracted = word.char_start == following.char_start
                self._contractions[word.form.lower(), following.form.lower()] += (
                    1 if is_contracted else -1
                )

    def admit(
        self, sentence: Sentence, word: Token, form: str, *, precedes_controller: bool
    ) -> bool:
        """Whether `form`, in lower case, can stand in the word's place."""
        language, own = self._language or "", word.form.lower()
        before = sentence.word(word.position - 1).form.lower() if word.position > 1 else ""
        rest = sentence.text[word.char_end :].lower()
        if form == own:
            return True
        if own.endswith(("'", "’")) or (
            re.match(r"[^\W\d]|-t?-?(il|elle|on)", rest) and not _is_negated(form, rest)
        ):
            return False
        is_sensitive = before.endswith(("'", "’")) or re.fullmatch(
            _BEFORE_A_VOWEL.get(language, "$^"), before
        )
        if before and is_sensitive and bool(_VOWEL.match(own)) != bool(_VOWEL.match(form)):
            return False
        if self._contractions[before, form] > 0 or re.fullmatch(
            _CONTRACTED.get(language, ""), f"{before} {form}"
        ):
            return False
        if language == "fr":
            has_vowel = precedes_controller and _VOWEL.match(rest.lstrip())
            return form not in (_FRENCH_BEFORE_CONSONANT if has_vowel else _FRENCH_BEFORE_VOWEL)
        if language == "es":
            return form not in (
                _SPANISH_AFTER_NOUN if precedes_controller else _SPANISH_BEFORE_NOUN
            )
        return language != "eu" or _clause_marks(own) == _clause_marks(form)


def _is_negated(form: str, rest: str) -> bool:
    return rest.startswith(("n't", "n’t")) and form != "am"


def _clause_marks(form: str) -> tuple[str, ...]:
    match = _BASQUE_CLAUSE.fullmatch(form)
    return match.groups() if match else ()
