"""What the engine computes: sequences of pieces, some of which are treated."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from agreebase.ingest.scoring.arrays import Columns, Flags, Floats, Integers, Lists, Matrix


@dataclass(frozen=True)
class Sequences(Columns):
    """A piece's place in its sequence counts from 0, which is the first start token."""

    pieces: Lists
    first_scored: Integers
    """The log-probabilities of the pieces from this place on are summed."""
    wants_end: Flags
    """Whether to find the log-probability that a word ends after the last piece."""
    vector_places: Lists
    treatment: Integers
    """Its place among the batch's treatments. It applies to the treated pieces alone."""
    treated: Lists
    """The places of the treated pieces, besides all those from `treated_from` on."""
    treated_from: Integers
    hidden: Lists
    """The places of the pieces that a treated piece cannot attend to. They come before it."""

    @classmethod
    def plain(cls, pieces: Lists, first_scored: Integers | int, *, wants_end: Flags | bool = False) -> Self:
        n, nothing = len(pieces), Lists.empty(len(pieces))
        return cls(
            pieces=pieces,
            first_scored=np.zeros(n, np.int64) + first_scored,
            wants_end=np.full(n, wants_end),
            vector_places=nothing,
            treatment=np.zeros(n, np.int64),
            treated=nothing,
            treated_from=pieces.lengths,
            hidden=nothing,
        )

    @classmethod
    def for_vectors(cls, pieces: Lists, places: Lists) -> Self:
        return replace(cls.plain(pieces, pieces.lengths), vector_places=places)

    @property
    def n_inputs(self) -> Integers:
        """The last piece is only predicted, unless something may be read from it."""
        n_inputs: Integers = self.pieces.lengths - (~self.wants_end & (self.vector_places.lengths == 0))
        return n_inputs


@dataclass(frozen=True)
class Readings:
    logp: Floats
    """For each sequence, as is the next."""
    logp_end: Floats
    vectors: dict[int, Matrix]
    """By layer."""
    vector_order: Integers
    """For each row of the vectors, which of all the sequences' `vector_places` it was read at."""
