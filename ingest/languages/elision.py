"""Words whose form depends on the next word: *le* and *l'*, *a* and *an*, *de le* and *du*."""

import re
import unicodedata
from typing import Literal

from agreebase.ingest.languages.spelling import word_set

Onset = Literal["vowel", "consonant"]

CONTRACTIONS = {
    "fr": {
        ("de", "le"): "du",
        ("de", "les"): "des",
        ("à", "le"): "au",
        ("à", "les"): "aux",
        ("de", "lequel"): "duquel",
        ("de", "lesquels"): "desquels",
        ("de", "lesquelles"): "desquelles",
        ("à", "lequel"): "auquel",
        ("à", "lesquels"): "auxquels",
        ("à", "lesquelles"): "auxquelles",
    },
    "es": {("de", "el"): "del", ("a", "el"): "al"},
}
"""All the contractions of these languages."""

_UNSURE_ONSET = {
    "fr": re.compile("h|y|onz|oui"),
    "en": re.compile("h(on|our|eir)|u|eu|on[ec]"),
    "es": re.compile("h?[aá]|h?[ií]|h?[oó]"),
    "it": re.compile("h|s[^aeiou]|z|gn|ps|x|y|i[aeou]"),
    "ca": re.compile("h|[iu]"),
}
"""Beginnings after which the spelling does not show what the word before must be."""
_FRENCH_MUTE_H = re.compile(
    "h(omm|eur[e]|ist|abi|ôt|ôp|onn|onor|orr|ori|orl|erb|ive|um[aebio]|uil|uis|y|éri[t]|éroï|armo"
    "|ési|ost|alei|allu|éca)"
)
_FRENCH_ASPIRATE_H = re.compile(
    "h(ai|as|éros|ont|aut|ach|amea|ang|ar[aden]|ât|utt|url|all[e]|ouss)"
)
_FRENCH_BEFORE_VOWEL = {
    "ce": "cet",
    "ma": "mon",
    "ta": "ton",
    "sa": "son",
    "beau": "bel",
    "nouveau": "nouvel",
    "vieux": "vieil",
}
_FRENCH_ELIDING = word_set("le la de ne se me te je que lorsque puisque quoique")
_ONLY_BEFORE_CONSONANT = {"fr": _FRENCH_ELIDING | {*_FRENCH_BEFORE_VOWEL, "du", "au"}, "en": {"a"}}
_ONLY_BEFORE_VOWEL = {"fr": word_set("cet bel nouvel vieil"), "en": {"an"}}
_SPANISH_BEFORE_NOUN = {
    "bueno": "buen",
    "malo": "mal",
    "primero": "primer",
    "tercero": "tercer",
    "grande": "gran",
}


def onset(language: str | None, form: str) -> Onset | None:
    """Return how a word begins, for the word before it; or None if its spelling does not show.

    In a language whose words are not known to depend on that, all begin alike.
    """
    if language not in _UNSURE_ONSET:
        return "consonant"
    form = form.lower()
    if language == "fr" and _FRENCH_MUTE_H.match(form):
        return "vowel"
    if language == "fr" and _FRENCH_ASPIRATE_H.match(form):
        return "consonant"
    if not form[:1].isalpha() or _UNSURE_ONSET[language].match(form):
        return None
    is_vowel = language != "es" and unicodedata.normalize("NFD", form)[0] in "aeiouœæ"
    return "vowel" if is_vowel else "consonant"


def onset_of_slot(language: str | None, previous: str, form: str) -> Onset | None:
    """Return how a word must begin to take another's place, after the word `previous`."""
    previous = previous.lower()
    if language == "es":
        # El agua, padres e hijos and siete u ocho have their forms for these very words.
        depends = onset(language, form) is None and previous in ("el", "un", "e", "u")
        return None if depends else "consonant"
    if known := onset(language, form):
        return known
    if previous.endswith(("'", "’")) or previous in _ONLY_BEFORE_VOWEL.get(language or "", ()):
        return "vowel"
    if previous in _ONLY_BEFORE_CONSONANT.get(language or "", ()):
        return "consonant"
    return "vowel" if language in _ONLY_BEFORE_VOWEL else None


def in_full(language: str | None, form: str) -> str | None:
    """Return a word as it is before a consonant, or None if its spelling does not show that."""
    form = form.lower().replace("’", "'")
    if language == "en" and form == "an":
        return "a"
    if not form.endswith("'"):
        return form
    return f"{form[:-1]}e" if language == "fr" and form != "l'" else None


def before_word(language: str | None, form: str, following: str) -> str | None:
    """Return a word, which is given in full, as it is before another; or None if not sure.

    An adjective or a determiner is taken to be singular, and to stand before its noun.
    """
    begins = onset(language, following)
    if language == "es":
        may_take_el = form in ("la", "una") and re.match(
            "h?á|agua|alma|arma|aula|ha[bcdm]", following
        )
        return None if may_take_el else _SPANISH_BEFORE_NOUN.get(form, form)
    if language not in _ONLY_BEFORE_CONSONANT:
        return form if begins == "consonant" else None
    if begins == "consonant" or form not in _ONLY_BEFORE_CONSONANT[language]:
        return form
    if begins is None or form in ("du", "au"):
        return None
    if language == "en":
        return "an"
    return _FRENCH_BEFORE_VOWEL.get(form, f"{form[:-1]}'")
