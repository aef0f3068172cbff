"""Cutting text into sentences and words, fast enough for a hundred million words.

Both go by remembering: real text repeats the same junctions between sentences, and the same chunks
between spaces, so the slow rules see each of them only once.
"""

import itertools
import re
import string
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agreebase.ingest.arrays import Ragged
from agreebase.ingest.languages.text import split_sentences

_JUNCTION = re.compile(r"[.?!…][^\w .?!…]*+ \W*+.?")
"""From a full stop or the like, over a space, to the next letter."""
_STAND_IN = dict.fromkeys(string.ascii_uppercase, "A") | dict.fromkeys(string.ascii_lowercase, "a")
"""Of the letter after a junction, the rules ask only whether it is a capital."""
_LONGEST_SENTENCE = 4_000
"""In characters. `split_sentences` cuts a much longer sentence where it has no mark, too."""


def cut_sentences(paragraph: str, language: str | None) -> list[str]:
    """Return the same sentences as `split_sentences` does.

    Its rules cut only at a space after a full stop or the like, and look no further than the word
    before the mark and the first letter after it. So it is asked about each such junction, as in
    `Paris. « A`, and its answer is remembered.
    """
    text = " ".join(paragraph.split())
    sentences = []
    sentence_start = 0
    for junction in _JUNCTION.finditer(text):
        word_start = text.rfind(" ", 0, junction.start()) + 1
        around = text[word_start : junction.end()]
        around = around[:-1] + _STAND_IN.get(around[-1], around[-1])
        for space in _spaces_between_sentences(around, language):
            sentences.append(text[sentence_start : word_start + space])
            sentence_start = word_start + space + 1
    sentences.append(text[sentence_start:])
    if not text or max(map(len, sentences)) > _LONGEST_SENTENCE:
        return list(split_sentences(text, language))
    return sentences


@lru_cache(maxsize=2**18)
def _spaces_between_sentences(text: str, language: str | None) -> tuple[int, ...]:
    """Return the index of each space at which `split_sentences` cuts a text."""
    lengths = [len(sentence) + 1 for sentence in split_sentences(text, language)]
    return tuple(next_start - 1 for next_start in itertools.accumulate(lengths[:-1]))


def cut_words(
    texts: Sequence[str], cut_chunk: Callable[[str], Sequence[str]]
) -> tuple[list[str], Ragged]:
    """Cut many texts into words.

    Args:
        texts: The texts.
        cut_chunk: Gives the words of a chunk, which is what stands between two spaces. It is called
            once for each distinct chunk.

    Returns:
        The distinct words; and a row for each text, with its words as indexes into those.
    """
    chunks = pc.split_pattern(pa.array(texts, pa.large_string()), " ")  # A list for each text.
    encoded_chunks = chunks.flatten().dictionary_encode()

    word_lists = [cut_chunk(chunk) for chunk in encoded_chunks.dictionary.to_pylist()]
    all_words = list(itertools.chain.from_iterable(word_lists))
    encoded_words = pa.array(all_words, pa.large_string()).dictionary_encode()
    n_words = np.fromiter(map(len, word_lists), np.int64)

    by_distinct_chunk = Ragged.of_lengths(encoded_words.indices.to_numpy(), n_words)
    by_chunk = by_distinct_chunk[encoded_chunks.indices.to_numpy()]
    by_text = Ragged(by_chunk.values, by_chunk.offsets[chunks.offsets.to_numpy()])
    return encoded_words.dictionary.to_pylist(), by_text
