"""How frequent a word is, on the Zipf scale: log10 of its occurrences in a billion words.

The figures come from wordfreq's lists, or are counted in a text. Case is ignored. A form of several
words gets 1 / (1/f1 + 1/f2 + ...), as in wordfreq, so it is a little rarer than its rarest word.
"""

import importlib.metadata
import importlib.util
import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Protocol

from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError

_CLITIC = re.compile(r"(?i)n['’]t|['’]\w{1,2}")
"""A treebank's word that running text never has alone, so that no count is of it."""
_LIST_OF_LANGUAGE = {"bs": "sh", "hr": "sh", "sr": "sh", "no": "nb", "tl": "fil"}


class Frequencies(Protocol):
    """A source of word frequencies.

    Attributes:
        name: What it is, for a reader.
    """

    name: str

    def zipf(self, words: list[str]) -> float | None:
        """Return the frequency of these words as one form, or None if it is not known."""

    def has(self, words: list[str]) -> bool:
        """Return whether the source has met all of these words."""


def is_clitic(form: str) -> bool:
    """Return whether a form, such as n't, is only ever written as the end of another word."""
    return bool(_CLITIC.fullmatch(form))


class Wordfreq:
    """The list that wordfreq has for one language (Speer 2022).

    Args:
        language: Its ISO 639 code.
    """

    def __init__(self, language: str) -> None:
        if importlib.util.find_spec("wordfreq") is None:
            raise AgreebaseError(
                "Word frequencies need wordfreq. In agreebase's source folder, run: pip install "
                "'.[frequency]'. Or give a text to count, as ",
                Option("files"),
                ".",
                code="wordfreq-not-installed",
            )
        import wordfreq

        self._language = _LIST_OF_LANGUAGE.get(language, language)
        # wordfreq itself would take the nearest language, such as Spanish for Basque.
        if self._language not in wordfreq.available_languages():
            raise AgreebaseError(
                f"wordfreq has no list for the language {language}. Give a text to count, as ",
                Option("files"),
                ".",
                code="no-frequency-list",
            )
        self._per_word = wordfreq.word_frequency
        try:
            self._per_word("a", self._language)
        except ModuleNotFoundError as error:
            raise AgreebaseError(
                f"For the language {language}, run: pip install 'wordfreq[cjk]'",
                code="wordfreq-not-installed",
            ) from error
        self.name = f"wordfreq {importlib.metadata.version('wordfreq')} ({self._language})"

    def zipf(self, words: list[str]) -> float | None:
        """Return the frequency of these words as one form, or None if one is not listed."""
        share = self._per_word(" ".join(words), self._language)
        return round(math.log10(share) + 9, 2) if share else None

    def has(self, words: list[str]) -> bool:
        """Return whether all of these words are listed."""
        return self.zipf(words) is not None


class Counted:
    """The words of a text. Each count is raised by one, so that an unseen word has a frequency.

    This is the Zipf value of van Heuven et al. (2014).

    Args:
        words: The text's words, without its punctuation.
    """

    def __init__(self, words: Iterable[str]) -> None:
        self._counts = Counter(map(_key, words))
        self._total = self._counts.total() + len(self._counts)
        self.name = f"a text of {self._counts.total():,} words"

    def zipf(self, words: list[str]) -> float:
        """Return the frequency of these words as one form."""
        count = 1 / sum(1 / (self._counts[_key(word)] + 1) for word in words)
        return math.log10(count / self._total) + 9

    def has(self, words: list[str]) -> bool:
        """Return whether the text has all of these words."""
        return all(_key(word) in self._counts for word in words)


def _key(word: str) -> str:
    # The French l' has its apostrophe in a text, and loses it when it is cut into words alone.
    return word.lower().replace("’", "'").rstrip("'")
