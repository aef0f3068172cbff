"""How a dictionary's spelling differs from a text's.

UniMorph was drawn from Wiktionary's tables, so it has their marks of stress and length, and what
their empty cells hold. A wrong form that is spelt so would lose to the right one on its spelling.
"""

import unicodedata

import regex

_SLAVIC_TONES = "\u0300\u0301\u0304\u030f\u0311"
_EAST_SLAVIC = r"(?<=[аеиіоуыэюяъ]\p{M}*)[\u0300\u0301]"
_SERBO_CROATIAN = rf"(?<=[aeiourаеиоур])[{_SLAVIC_TONES}]+"
_VOWEL_POINTS = "[\u064b-\u0652\u0670]"
_MARKS = {
    **dict.fromkeys(("ru", "uk", "be", "bg", "mk"), _EAST_SLAVIC),
    **dict.fromkeys(("hr", "sr", "bs", "sh"), _SERBO_CROATIAN),
    **dict.fromkeys(("la", "grc", "ang"), "[\u0304\u0306]"),
    **dict.fromkeys(("ar", "fa", "ur"), _VOWEL_POINTS),
    "sl": rf"(?<=[aeiourə])[{_SLAVIC_TONES}\u0302\u0323]+",
    "lt": r"[\u0300\u0301\u0303]|(?<=[ij]\u0328?)\u0307",
    "it": r"[\u0300\u0301](?=\p{L})",  # Texts mark the stress of a last vowel only.
}
"""By language: the marks that its texts leave out, in Unicode's decomposed form."""
_PATTERNS = {language: regex.compile(marks) for language, marks in _MARKS.items()}
_SLOVENE_SOUNDS = str.maketrans("əł", "el")
_HEBREW_POINT = regex.compile("[\u05b0-\u05bc]")
_MARK = regex.compile(r"\p{M}")

_WORD = regex.compile(r"(?=.*\p{L})['’]?\w[\w\p{M}\p{Cf}'’׳״·་]*(?:[-:][\w\p{M}'’]+)*")
_REMARKS = frozenset(
    ("countable", "uncountable", "indeclinable", "invariable", "defective", "unknown", "none")
)


def as_in_texts(form: str, language: str | None) -> str:
    """Return a lower-case form without the marks that only its language's dictionaries write."""
    marks = _PATTERNS.get(language or "")
    if marks is None or form.isascii():
        return form
    plain = unicodedata.normalize("NFC", marks.sub("", unicodedata.normalize("NFD", form)))
    return plain.translate(_SLOVENE_SOUNDS) if language == "sl" else plain


def is_form(form: str, lemma: str, language: str | None) -> bool:
    """Return whether a lexicon's cell holds one word that a text could have.

    A dash is none, nor is a remark such as *uncountable*, a list of variants, or a form with a
    footnote's sign. Nor is pointed Hebrew, which has fewer letters than a text would write.
    """
    if form in _REMARKS:
        return form[:3] == lemma[:3]
    if language == "he" and _HEBREW_POINT.search(form):
        return False
    return form.isalpha() or bool(_WORD.fullmatch(form))


def diacritics(form: str) -> set[str]:
    """Return the marks on a form's letters."""
    return set(_MARK.findall(unicodedata.normalize("NFD", form)))


def without_diacritics(form: str) -> str:
    """Return a form's bare letters."""
    return _MARK.sub("", unicodedata.normalize("NFD", form))
