"""Tokenised sentences, and their packing into batches."""

import hashlib
import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from agreebase.ingest.arrays import Floats, Integers, Ragged
from agreebase.ingest.training.vocabulary import END

NO_TARGET = -1
"""The target in padding, which has no loss."""

_SENTENCES_AT_ONCE = 100_000


@dataclass(frozen=True)
class Batch:
    """Rows of whole sentences, end to end, and then padding. Each array is (rows, context).

    Attributes:
        inputs: The tokens that are read.
        targets: The token after each, or `NO_TARGET`.
        positions: Each token's place in its sentence, from 0.
    """

    inputs: Integers
    targets: Integers
    positions: Integers


@dataclass(frozen=True)
class Corpus:
    """Sentences as the ids of their words.

    Attributes:
        sentences: A row for each sentence, with its start and end tokens.
        repeats: How often one pass draws each sentence.
        n_words: The size of the vocabulary.
    """

    sentences: Ragged
    repeats: Integers
    n_words: int

    @property
    def n_tokens(self) -> int:
        """The tokens of all the sentences, each counted once."""
        return len(self.sentences.values)

    def word_shares(self) -> Floats:
        """Return each word's share of the tokens of one pass."""
        counts = np.zeros(self.n_words)
        for rows, tokens in self._slices():
            weights = np.repeat(self.repeats[rows], self.sentences.lengths[rows])
            counts += np.bincount(tokens, weights, self.n_words)
        return counts / float(counts.sum())

    def fingerprint(self) -> str:
        """Return a hash of the tokens and the repeats, by which training knows its text again."""
        digest = hashlib.sha256()
        for _, tokens in self._slices():
            digest.update(tokens.astype(np.int32).data)
        digest.update(self.repeats.data)
        return digest.hexdigest()

    def _slices(self) -> Iterator[tuple[slice, Integers]]:
        """Yield some sentences at a time, with their tokens.

        All the tokens at once, as wider numbers, would not fit in memory.
        """
        for start in range(0, len(self.sentences), _SENTENCES_AT_ONCE):
            stop = start + _SENTENCES_AT_ONCE
            offsets = self.sentences.offsets[start : stop + 1]
            yield slice(start, stop), self.sentences.values[offsets[0] : offsets[-1]]

    def batches(self, n_rows: int, context: int, seed: Sequence[int]) -> Iterator[Batch]:
        """Yield the batches of one shuffled pass. Each sentence goes in the emptiest row.

        Args:
            n_rows: The rows of a batch.
            context: The tokens of a row. A longer sentence is cut short.
            seed: Sets the order of the sentences.
        """
        drawn = np.repeat(np.arange(len(self.repeats)), self.repeats)
        order = np.random.default_rng(seed).permutation(drawn)
        sizes = np.minimum(self.sentences.lengths - 1, context)  # The end token is never an input.
        coming = zip(order.data, sizes[order].data, strict=True)
        left_over: list[tuple[int, int]] = []
        while True:
            # Sentences that did not fit go first in the next batch, so that none is left behind.
            placed, left_over = _pack(itertools.chain(left_over, coming), n_rows, context)
            if not placed:
                return
            yield self._batch((n_rows, context), *np.array(placed).T)

    def _batch(
        self, shape: tuple[int, int], sentences: Integers, sizes: Integers, starts: Integers
    ) -> Batch:
        batch = Batch(
            inputs=np.full(shape, END, np.int64),
            targets=np.full(shape, NO_TARGET, np.int64),
            positions=np.zeros(shape, np.int64),
        )
        cells = Ragged.ranges(starts, starts + sizes)  # A row for each sentence.
        sentence_of_cell = sentences[cells.rows]
        batch.inputs.put(cells.values, self.sentences.at(sentence_of_cell, cells.places))
        batch.targets.put(cells.values, self.sentences.at(sentence_of_cell, cells.places + 1))
        batch.positions.put(cells.values, cells.places)
        return batch


def _pack(
    candidates: Iterator[tuple[int, int]], n_rows: int, context: int
) -> tuple[list[tuple[int, int, int]], list[tuple[int, int]]]:
    """Fill one batch, until as many sentences as it has rows have failed to fit.

    Args:
        candidates: Each sentence's index and size. Those that are not needed stay in it.
        n_rows: The rows of the batch.
        context: The tokens of a row.

    Returns:
        The sentences that were placed, each as its index, its size and its first cell in the
        flattened batch; and the candidates that did not fit.
    """
    rows = [(0, row) for row in range(n_rows)]  # A heap, by the number of cells used.
    placed = []
    left_over = []
    for sentence, size in candidates:
        n_used, row = rows[0]
        if n_used + size <= context:
            placed.append((sentence, size, row * context + n_used))
            heapq.heapreplace(rows, (n_used + size, row))
        else:
            left_over.append((sentence, size))
            if len(left_over) == n_rows:
                break
    return placed, left_over
