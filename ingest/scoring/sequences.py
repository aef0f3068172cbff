"""What the engine computes: sequences of pieces, some of which are treated."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from agreebase.ingest.arrays import Columns, Flags, Floats, Integers, Matrix, Ragged


@dataclass(frozen=True)
class Sequences(Columns):
    """A piece's place in its sequence counts from 0, which is the first start token."""

    pieces: Ragged
    first_scored: Integers
    """The log-probabilities of the pieces from this place on are summed."""
    end_places: Ragged
    """The pieces after which to find the log-probability that a word ends."""
    vector_places: Ragged
    treatment: Integers
    """Its place among the batch's treatments. It applies to the treated pieces alone."""
    treated: Ragged
    """The places of the treated pieces, besides all those from `treated_from` on."""
    treated_from: Integers
    hidden: Ragged
    """The places of the pieces that a treated piece cannot attend to. They come before it."""
    first_donor_row: Integers
    """For a patch: the row of the donors' states for its place 0, which those for its other places follow."""

    @classmethod
    def plain(
        cls, pieces: Ragged, first_scored: Integers | int, *, wants_end: Flags | bool = False
    ) -> Self:
        """`wants_end` asks whether a word ends after the last piece."""
        n, nothing = len(pieces), Ragged.empty(len(pieces))
        return cls(
            pieces=pieces,
            first_scored=np.zeros(n, np.int64) + first_scored,
            end_places=Ragged.ranges(pieces.lengths - wants_end, pieces.lengths),
            vector_places=nothing,
            treatment=np.zeros(n, np.int64),
            treated=nothing,
            treated_from=pieces.lengths,
            hidden=nothing,
            first_donor_row=np.zeros(n, np.int64),
        )

    @classmethod
    def for_vectors(cls, pieces: Ragged, places: Ragged) -> Self:
        return replace(cls.plain(pieces, pieces.lengths), vector_places=places)

    @property
    def n_inputs(self) -> Integers:
        """The last piece is only predicted, unless something may be read from it."""
        n_inputs: Integers = self.pieces.lengths - (
            self.end_places.lengths + self.vector_places.lengths == 0
        )
        return n_inputs


class Terms(NamedTuple):
    """A list of log-probabilities for each sequence, laid end to end."""

    values: Floats
    offsets: Integers

    @property
    def sums(self) -> Floats:
        lengths = np.diff(self.offsets)
        return np.bincount(
            np.repeat(np.arange(len(lengths)), lengths), self.values, len(lengths)
        ).astype(np.float64)

    def between(self, first: int, stop: int) -> Floats:
        """Those of some neighbouring sequences."""
        return self.values[self.offsets[first] : self.offsets[stop]]


@dataclass(frozen=True)
class Readings:
    by_piece: Terms
    """The log-probability of each scored piece of each sequence."""
    by_end: Terms
    """That of a word's end, at each of a sequence's `end_places`."""
    vectors: dict[int, Matrix]
    """By layer."""
    vector_order: Integers
    """For each row of the vectors, which of all the sequences' `vector_places` it was read at."""

    @classmethod
    def empty(cls) -> Self:
        nothing = Terms(np.zeros(0), np.zeros(1, np.int64))
        return cls(nothing, nothing, {}, np.zeros(0, np.int64))
