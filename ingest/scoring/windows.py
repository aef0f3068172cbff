"""Reading a text that is longer than the model's context window, in several windows.

A *window* holds the text's start tokens, and then a stretch of its other pieces. A text that fits
is its own only window. Both kinds of model read a number of pieces that is linear in the text's.
With distilgpt2 in float32, `ingest` took 4.6 CPU seconds on the first of the Natural Stories (1,289
pieces), and 8.8 and 16.8 on two and four copies of it in one text.
"""

from dataclasses import dataclass

import numpy as np

from agreebase.ingest.arrays import Integers, Ragged


@dataclass(frozen=True)
class Windows:
    """How one model's windows are cut.

    Attributes:
        length: The most pieces in a window, with the start tokens.
        n_start_tokens: How many pieces come first in every text, and so in every window.
    """

    length: int
    n_start_tokens: int

    @property
    def overlap(self) -> int:
        """Half the pieces of text in a window, rounded down."""
        return (self.length - self.n_start_tokens) // 2

    @property
    def stride(self) -> int:
        """How far a sliding window moves at a time."""
        return self.length - self.n_start_tokens - self.overlap

    def first_reaching(self, places: Integers) -> Integers:
        """Return the number, from 0, of the first sliding window that holds each of these places.

        Past window 0, at least `overlap` pieces of text come before the place in that window.
        """
        return ((places - self.length) // self.stride + 1).clip(0)

    def centred_on(self, places: Integers, text_lengths: Integers) -> Integers:
        """Return how many pieces a window skips to have each place in its middle.

        Near either end of the text, it is the first or the last full window.
        """
        n_skipped = places - self.n_start_tokens - self.overlap
        within_text: Integers = np.minimum(n_skipped, text_lengths - self.length).clip(0)
        return within_text

    def cut(self, texts: Ragged, rows: Integers, n_skipped: Integers) -> Ragged:
        """Return a window of each of these rows, which skips so many pieces after the start."""
        lengths = np.minimum(texts.lengths[rows] - n_skipped, self.length)
        places = Ragged.ranges(np.zeros_like(lengths), lengths)
        shifts = np.where(places.values < self.n_start_tokens, 0, n_skipped[places.rows])
        return places.with_values(texts.at(rows[places.rows], places.values + shifts))
