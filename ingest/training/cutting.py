"""The sentences of `split_sentences`, fast enough for a hundred million words.

Its rules cut only at a space after a full stop or the like, and look no further than the word before the mark and the
first letter after it. So it is asked about each such junction, as in `Paris. « A`, and its answer is remembered.
"""

import itertools
import re
import string
from functools import lru_cache

from agreebase.ingest.languages.sentences import split_sentences

_JUNCTION = re.compile(r"[.?!…][^\w .?!…]*+ \W*+.?")
_ALIKE = dict.fromkeys(string.ascii_uppercase, "A") | dict.fromkeys(string.ascii_lowercase, "a")
"""The rules ask only whether a letter is a capital."""
_LONG = 4_000
"""Characters in a sentence. `split_sentences` also cuts where there is no mark, if a sentence is much longer."""


def cut_sentences(paragraph: str, language: str | None) -> list[str]:
    text, spaces = " ".join(paragraph.split()), [-1]
    for junction in _JUNCTION.finditer(text):
        start = text.rfind(" ", 0, junction.start()) + 1
        around = text[start : junction.end()]
        around = around[:-1] + _ALIKE.get(around[-1], around[-1])
        for place in _cuts(around, language):
            spaces.append(start + place)
    sentences = [
        text[before + 1 : after] for before, after in itertools.pairwise([*spaces, len(text)])
    ]
    if not text or max(map(len, sentences)) > _LONG:
        return list(split_sentences(text, language))
    return sentences


@lru_cache(maxsize=2**18)
def _cuts(text: str, language: str | None) -> tuple[int, ...]:
    """The places of the spaces at which it is cut."""
    ends = itertools.accumulate(len(sentence) + 1 for sentence in split_sentences(text, language))
    return tuple(end - 1 for end in ends)[:-1]
