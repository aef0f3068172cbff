"""Raw text: which language it is in, and where its sentences end."""

import re
from collections.abc import Iterator
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier
from sentence_splitter import SentenceSplitter, SentenceSplitterException

from agreebase.errors import AgreebaseError

_LEAST_CONFIDENCE = 0.15
_CODE_OF_NAME = {
    "french": "fr",
    "français": "fr",
    "fra": "fr",
    "fre": "fr",
    "english": "en",
    "eng": "en",
    "german": "de",
    "deu": "de",
    "spanish": "es",
    "spa": "es",
    "russian": "ru",
    "rus": "ru",
    "italian": "it",
}
_TO_KNOWN_MARKS = str.maketrans("…—–", ".««")
"""The splitter does not know that an ellipsis ends a sentence, or that a dash opens dialogue."""
_WINDOW = 5_000
"""The characters that the splitter gets at once. Its time grows with their square."""


def detect_language(text: str) -> str | None:
    """Return the ISO 639 code of a text's language, or None if the text does not show one."""
    code: str = _identifier().classify(text)[0]
    return None if code in ("und", "zxx") else code


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(
        MODEL_FILE, norm_probs=True, min_confidence=_LEAST_CONFIDENCE
    )


def language_code(name: str) -> str:
    """Return the ISO 639 code of a language as a user named it, such as `fr` for `fr-CA`."""
    without_region = re.split("[-_]", name.lower())[0]
    code = _CODE_OF_NAME.get(name.lower(), without_region)
    if not re.fullmatch("[a-z]{2,3}", code):
        raise AgreebaseError(
            f"Give the language as an ISO 639 code, such as fr or en, not {name!r}.",
            code="unknown-language",
        )
    return code


def split_sentences(paragraph: str, language: str | None) -> Iterator[str]:
    """Yield a paragraph's sentences, with single, plain spaces between their words.

    It is cut by the Moses rules, with the language's list of abbreviations. English abbreviations
    serve where the language has no list.
    """
    text = " ".join(paragraph.split())
    start = 0
    while start < len(text):
        window = text[start : start + _WINDOW].translate(_TO_KNOWN_MARKS)
        sentences = _splitter(language).split(window)
        if start + _WINDOW < len(text) and len(sentences) > 1:
            sentences = sentences[:-1]  # The window may have cut the last one short.
        for sentence in sentences:
            yield text[start : start + len(sentence)]
            start += len(sentence)
            if text.startswith(" ", start):
                start += 1


@cache
def _splitter(language: str | None) -> SentenceSplitter:
    try:
        return SentenceSplitter(language or "en")
    except SentenceSplitterException:
        return SentenceSplitter("en")
