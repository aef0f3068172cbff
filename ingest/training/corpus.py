"""From paragraphs of plain text to batches of whole sentences."""

import hashlib
import itertools
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
from tokenizers import Tokenizer

from agreebase.errors import AgreebaseError
from agreebase.ingest.languages.detection import detect_language
from agreebase.ingest.languages.sentences import split_sentences
from agreebase.ingest.training.vocabulary import END

Ids = npt.NDArray[np.int64]

OVERLAP_WORDS = 8
_LETTERS = re.compile(r"[^\W\d_]+")
_VALIDATION_TOKENS = 60_000


def _letter_words(text: str) -> list[str]:
    return _LETTERS.findall(unicodedata.normalize("NFC", text).lower().replace("œ", "oe"))


class Exclusions:
    """Finds text that shares eight words in a row with a test sentence, or all of a shorter one.

    Case and punctuation are ignored: editions and tokenisers differ in both.
    """

    def __init__(self, sentences: Iterable[str]) -> None:
        self._runs: dict[int, set[tuple[str, ...]]] = {}
        for words in filter(None, map(_letter_words, sentences)):
            n = min(len(words), OVERLAP_WORDS)
            self._runs.setdefault(n, set()).update(self._windows(words, n))

    @staticmethod
    def _windows(words: list[str], n: int) -> Iterator[tuple[str, ...]]:
        return zip(*(words[start:] for start in range(n)), strict=False)

    def overlap(self, text: str) -> bool:
        words = _letter_words(text) if self._runs else []
        return any(not runs.isdisjoint(self._windows(words, n)) for n, runs in self._runs.items())


@dataclass(frozen=True)
class Split:
    training: list[str]
    validation: list[str]
    n_excluded_paragraphs: int


def split_text(paragraphs: Iterable[str], exclusions: Exclusions) -> Split:
    """Cut paragraphs into sentences, and set some aside by their hash, so that no copy is on both sides."""
    sentences: list[str] = []
    n_excluded, rest = 0, iter(paragraphs)
    first = list(itertools.islice(rest, 500))
    language = detect_language(" ".join(paragraph[:1000] for paragraph in first))
    for paragraph in itertools.chain(first, rest):
        if exclusions.overlap(paragraph):
            n_excluded += 1
        else:
            sentences += split_sentences(paragraph, language)
    one_in = max(20, sum(sentence.count(" ") + 1 for sentence in sentences) // _VALIDATION_TOKENS)
    training: list[str] = []
    validation: list[str] = []
    for sentence in sentences:
        (training if zlib.crc32(sentence.encode()) % one_in else validation).append(sentence)
    if not training or not validation:
        raise AgreebaseError(f"{len(sentences)} sentences are too few to train on and to hold some out.")
    return Split(training, validation, n_excluded)


@dataclass(frozen=True)
class Batch:
    """Rows of whole sentences, end to end. Each array is (rows, context)."""

    inputs: Ids
    targets: Ids
    """-1 in padding."""
    positions: Ids
    """From 0 in each sentence."""


class Corpus:
    """Tokenised sentences, each drawn `repeats` times in a pass."""

    def __init__(self, sentences: Sequence[str], tokenizer: Tokenizer, repeats: Sequence[int]) -> None:
        parts = []
        lengths: list[int] = []
        for start in range(0, len(sentences), 10_000):
            rows = [[*row.ids, END] for row in tokenizer.encode_batch_fast(sentences[start : start + 10_000])]
            parts.append(np.concatenate(rows, dtype=np.int32))
            lengths += map(len, rows)
        self._ids = np.concatenate(parts)
        self._bounds = np.cumsum([0, *lengths])
        self._repeats = np.asarray(repeats)
        weights = np.repeat(self._repeats, lengths)
        self.counts = np.bincount(self._ids, weights, minlength=tokenizer.get_vocab_size())
        self.n_tokens = len(self._ids)

    def fingerprint(self) -> str:
        return hashlib.sha256(self._ids.tobytes() + self._repeats.tobytes()).hexdigest()

    def batches(self, n_rows: int, context: int, seed: Sequence[int]) -> Iterator[Batch]:
        """One shuffled pass. A sentence goes in the emptiest row, and is cut if longer than `context`."""
        order = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(self._repeats)), self._repeats))
        waiting: list[int] = []
        cursor = 0
        while waiting or cursor < len(order):
            batch = Batch(*(np.full((n_rows, context), fill, dtype=np.int64) for fill in (END, -1, 0)))
            used = np.zeros(n_rows, dtype=np.int64)
            # Long sentences that did not fit go first in the next batch, so that none is left behind.
            first, waiting = waiting[::-1], []
            while len(waiting) < n_rows and (first or cursor < len(order)):
                if first:
                    sentence = first.pop()
                else:
                    sentence, cursor = order[cursor], cursor + 1
                ids = self._ids[self._bounds[sentence] : self._bounds[sentence + 1]][: context + 1]
                row, n = int(used.argmin()), len(ids) - 1
                if used[row] + n > context:
                    waiting.append(sentence)
                    continue
                span = np.s_[row, used[row] : used[row] + n]
                batch.inputs[span], batch.targets[span], batch.positions[span] = (ids[:-1], ids[1:], np.arange(n))
                used[row] += n
            yield batch
