"""How a word is written into a text: its capitals, its spaces, and the words beside it."""

import re
from collections import Counter

import regex

from agreebase.records import Sentence, Token


def word_set(words: str) -> frozenset[str]:
    """Return the words of a list that is written with spaces between them."""
    return frozenset(words.split())


_UNSPACED_END = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]\P{L}*$"
)
_LANGUAGES_WITH_PREFIXES = ("he", "ar")
"""These write conjunctions, prepositions and articles onto the next word, whatever its form."""
_APOSTROPHES = ("'", "’")
_VOWEL = re.compile("[aeiouyhàâäáéèêëíîïóôöúùûüœ]")
_JOINED_ON = re.compile(r"[^\W\d]|-t?-?(il|elle|on)")
"""What may follow a word with no space, and depend on its form: *dog's*, *a-t-il*."""
_CHANGES_BEFORE_VOWEL = {
    "fr": re.compile(r"le|la|de|je|me|te|se|ne|ce|\w*que|ma|ta|sa|cet|bel|nouvel|vieil"),
    "en": re.compile("an?"),
}
"""Words whose form depends on whether a vowel follows, besides those that end in an apostrophe."""
_ALWAYS_CONTRACTED = {
    "fr": re.compile(r"(de|à) les?(quel\w*)?"),
    "es": re.compile("(de|a) el"),
}
_FRENCH_ONLY_BEFORE_VOWEL = word_set("cet bel nouvel vieil fol mol")
_FRENCH_NEVER_BEFORE_VOWEL = word_set("le la ce ma ta sa beau nouveau vieux fou mou")
_SPANISH_ONLY_BEFORE_NOUN = word_set("buen mal primer tercer gran un algún ningún cualquier")
_SPANISH_NEVER_BEFORE_NOUN = word_set("bueno malo primero tercero uno alguno ninguno")
_BASQUE_CLAUSE_AFFIXES = re.compile(r"(ba(?:it?)?)?.*?(lako\w*|larik|la|nean|netik|nez|nik|n)?")
"""A verb's prefix and suffix say what kind of clause it is in. The treebank's features do not."""


def match_case(form: str, model: str) -> str:
    """Capitalise a lower-case form as `model` is: after XVIIIe, xviiies becomes XVIIIes."""
    if model.isupper() and len(model) > 1:
        return form.upper()
    n_shared = 0
    for in_model, in_form in zip(model, form, strict=False):
        if in_model.lower() != in_form:
            break
        n_shared += 1
    if not n_shared and model[:1].isupper():
        return form[:1].upper() + form[1:]
    return model[:n_shared] + form[n_shared:]


def is_unspaced(form: str) -> bool:
    """Return whether a form's last letter is of a script that puts no space between words.

    Any letter may then follow it.
    """
    return not form.isascii() and bool(_UNSPACED_END.search(form))


def written_prefix(language: str | None, sentence: Sentence, word: Token) -> str | None:
    """Return what the text has before a word's form, within the word's span.

    That is "" for most words, and the attached particles for one of Hebrew or Arabic. It is None
    if the word cannot be taken out of what is written, as *le* cannot be out of *du*.
    """
    written = sentence.text[word.char_start : word.char_end]
    if language not in _LANGUAGES_WITH_PREFIXES:
        return "" if written == word.form else None
    if written == word.form:
        has_suffix = sentence.text[word.char_end : word.char_end + 1].isalpha()
        return None if has_suffix else ""
    is_last_in_span = (
        word.position == len(sentence.tokens)
        or sentence.word(word.position + 1).char_start >= word.char_end
    )
    if is_last_in_span and written.endswith(word.form):
        return written.removesuffix(word.form)
    return None


class Neighbours:
    """Says whether a word can change its form, and leave the words beside it as they are."""

    def __init__(self, language: str | None) -> None:
        self._language = language or ""
        # For a preposition and the next word: how much more often they are contracted than not.
        self._contractions = Counter[tuple[str, str]]()

    def add(self, sentence: Sentence) -> None:
        """Learn from a sentence of the treebank which words it contracts."""
        if self._language in _LANGUAGES_WITH_PREFIXES:
            return
        for word, following in zip(sentence.tokens, sentence.tokens[1:], strict=False):
            if word.upos == "ADP" and following.upos in ("DET", "PRON"):
                pair = (word.form.lower(), following.form.lower())
                is_contracted = word.char_start == following.char_start
                self._contractions[pair] += 1 if is_contracted else -1

    def admit(
        self, sentence: Sentence, word: Token, form: str, *, precedes_controller: bool
    ) -> bool:
        """Return whether another form can stand in a word's place.

        Args:
            sentence: The sentence that has the word.
            word: The word to replace.
            form: What would replace it, in lower case.
            precedes_controller: Whether the word stands before the noun that it agrees with.
        """
        old_form = word.form.lower()
        if form == old_form:
            return True
        previous = sentence.word(word.position - 1).form.lower() if word.position > 1 else ""
        rest = sentence.text[word.char_end :].lower()
        if (
            _alters_what_follows(old_form, form, rest)
            or self._alters_previous(previous, old_form, form)
            or self._would_contract(previous, form)
        ):
            return False
        if self._language == "fr":
            if precedes_controller and _VOWEL.match(rest.lstrip()):
                return form not in _FRENCH_NEVER_BEFORE_VOWEL
            return form not in _FRENCH_ONLY_BEFORE_VOWEL
        if self._language == "es":
            if precedes_controller:
                return form not in _SPANISH_NEVER_BEFORE_NOUN
            return form not in _SPANISH_ONLY_BEFORE_NOUN
        if self._language == "eu":
            return _basque_clause_affixes(old_form) == _basque_clause_affixes(form)
        return True

    def _alters_previous(self, previous: str, old_form: str, new_form: str) -> bool:
        """Return whether the word before would have to change, as in *n'est* and *ne sont*."""
        if bool(_VOWEL.match(old_form)) == bool(_VOWEL.match(new_form)):
            return False
        changing = _CHANGES_BEFORE_VOWEL.get(self._language)
        return previous.endswith(_APOSTROPHES) or bool(changing and changing.fullmatch(previous))

    def _would_contract(self, previous: str, form: str) -> bool:
        if self._contractions[previous, form] > 0:
            return True
        contracted = _ALWAYS_CONTRACTED.get(self._language)
        return bool(contracted and contracted.fullmatch(f"{previous} {form}"))


def _alters_what_follows(old_form: str, new_form: str, rest: str) -> bool:
    if old_form.endswith(_APOSTROPHES):
        return True
    keeps_negation = rest.startswith(("n't", "n’t")) and new_form != "am"
    return bool(_JOINED_ON.match(rest)) and not keeps_negation


def _basque_clause_affixes(form: str) -> tuple[str, ...]:
    match = _BASQUE_CLAUSE_AFFIXES.fullmatch(form)
    return match.groups() if match else ()
