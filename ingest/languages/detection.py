"""Telling a text's language."""

import re
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from agreebase.errors import AgreebaseError

_LEAST_CONFIDENCE = 0.15
_NAMES = {"french": "fr", "français": "fr", "fra": "fr", "fre": "fr", "english": "en", "eng": "en"}
_NAMES |= {
    "german": "de",
    "deu": "de",
    "spanish": "es",
    "spa": "es",
    "russian": "ru",
    "rus": "ru",
    "italian": "it",
}


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(
        MODEL_FILE, norm_probs=True, min_confidence=_LEAST_CONFIDENCE
    )


def detect_language(text: str) -> str | None:
    """An ISO 639 code, or None if the text does not show one."""
    code: str = _identifier().classify(text)[0]
    return None if code in ("und", "zxx") else code


def language_code(name: str) -> str:
    code = _NAMES.get(name.lower(), re.split("[-_]", name.lower())[0])
    if not re.fullmatch("[a-z]{2,3}", code):
        raise AgreebaseError(
            f"Give the language as an ISO 639 code, such as fr or en, not {name!r}."
        )
    return code
