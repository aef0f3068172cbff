"""Keeping test sentences out of the text that a model is trained on."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import numpy.typing as npt
import polars as pl

from agreebase.ingest.training.chunks import numbered_words

Hashes = npt.NDArray[np.uint64]

OVERLAP_WORDS = 8
_LETTERS = re.compile(r"[^\W\d_]+")
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Exclusions:
    """Finds text that shares eight words in a row with a test sentence, or all of a shorter one.

    Case and punctuation are ignored: editions and tokenisers differ in both. Runs of words are compared by a hash.
    """

    def __init__(self, sentences: Iterable[str]) -> None:
        words, owners = _hashed_words(list(sentences))
        lengths = np.bincount(owners).clip(max=OVERLAP_WORDS)
        self._runs = [pl.Series(runs[lengths[own] == n]) for n, runs, own in _runs(words, owners)]

    def overlap(self, texts: Sequence[str]) -> npt.NDArray[np.bool_]:
        found = np.zeros(len(texts), np.bool_)
        if any(map(len, self._runs)):
            for (_, runs, owners), known in zip(
                _runs(*_hashed_words(texts)), self._runs, strict=True
            ):
                found[owners[pl.Series(runs).is_in(known.implode()).to_numpy()]] = True
        return found


def _hashed_words(texts: Sequence[str]) -> tuple[Hashes, npt.NDArray[np.int64]]:
    """The words of all the texts, and the text that each is from."""
    words, places = numbered_words(texts, _letter_words)
    return pl.Series(words, dtype=pl.String).hash().to_numpy()[places.values], places.rows


def _letter_words(text: str) -> list[str]:
    return _LETTERS.findall(unicodedata.normalize("NFC", text).lower().replace("œ", "oe"))


def _runs(
    words: Hashes, owners: npt.NDArray[np.int64]
) -> Iterator[tuple[int, Hashes, npt.NDArray[np.int64]]]:
    """For each length: that length, the runs of so many words that stay within a text, and their texts."""
    runs = words
    for n in range(1, OVERLAP_WORDS + 1):
        starts = owners[: len(runs)]
        is_within = starts == owners[n - 1 :]
        yield n, runs[is_within], starts[is_within]
        runs = (runs[:-1] ^ (runs[:-1] >> np.uint64(32))) * _MIXER + words[n:]
