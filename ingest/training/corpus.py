"""Tokenised sentences, and their packing into batches."""

import hashlib
import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from agreebase.ingest.arrays import Floats, Integers, Ragged
from agreebase.ingest.training.vocabulary import END

_SENTENCES_AT_ONCE = 100_000


@dataclass(frozen=True)
class Batch:
    """Rows of whole sentences, end to end. Each array is (rows, context)."""

    inputs: Integers
    targets: Integers
    """-1 in padding."""
    positions: Integers
    """From 0 in each sentence."""


@dataclass(frozen=True)
class Corpus:
    sentences: Ragged
    """Each with its start and end tokens."""
    repeats: Integers
    """How often a pass draws each sentence."""
    n_words: int

    @property
    def n_tokens(self) -> int:
        return len(self.sentences.values)

    def _pieces(self) -> Iterator[tuple[slice, Integers]]:
        """Some sentences at a time, with their tokens: all of them as wider numbers would not fit in memory."""
        for start in range(0, len(self.sentences), _SENTENCES_AT_ONCE):
            bounds = self.sentences.offsets[start : start + _SENTENCES_AT_ONCE + 1]
            yield (
                slice(start, start + _SENTENCES_AT_ONCE),
                self.sentences.values[bounds[0] : bounds[-1]],
            )

    def word_shares(self) -> Floats:
        """Each word's share of the tokens of a pass."""
        counts = np.zeros(self.n_words)
        for own, tokens in self._pieces():
            counts += np.bincount(
                tokens, np.repeat(self.repeats[own], self.sentences.lengths[own]), self.n_words
            )
        return counts / float(counts.sum())

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for _, tokens in self._pieces():
            digest.update(tokens.astype(np.int32).data)
        digest.update(self.repeats.data)
        return digest.hexdigest()

    def batches(self, n_rows: int, context: int, seed: Sequence[int]) -> Iterator[Batch]:
        """One shuffled pass. A sentence goes in the emptiest row, and is cut if longer than `context`."""
        order = np.random.default_rng(seed).permutation(
            np.repeat(np.arange(len(self.repeats)), self.repeats)
        )
        sizes = np.minimum(self.sentences.lengths - 1, context)
        coming = zip(order.data, sizes[order].data, strict=True)
        waiting: list[tuple[int, int]] = []
        while True:
            rows, placed = [(0, row) for row in range(n_rows)], []
            # Long sentences that did not fit go first in the next batch, so that none is left behind.
            candidates, waiting = itertools.chain(waiting, coming), []
            for sentence, size in candidates:
                used, row = rows[0]
                if used + size <= context:
                    placed.append((sentence, size, row * context + used))
                    heapq.heapreplace(rows, (used + size, row))
                else:
                    waiting.append((sentence, size))
                    if len(waiting) == n_rows:
                        break
            if not placed:
                return
            yield self._filled((n_rows, context), *np.array(placed).T)

    def _filled(
        self, shape: tuple[int, int], sentences: Integers, sizes: Integers, starts: Integers
    ) -> Batch:
        batch = Batch(*(np.full(shape, fill, np.int64) for fill in (END, -1, 0)))
        cells = Ragged.ranges(starts, starts + sizes)
        batch.inputs.put(cells.values, self.sentences.at(sentences[cells.rows], cells.places))
        batch.targets.put(cells.values, self.sentences.at(sentences[cells.rows], cells.places + 1))
        batch.positions.put(cells.values, cells.places)
        return batch
