"""What the engine computes: sequences of pieces, some of which are treated."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

Matrix = npt.NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to the states of a layer: x becomes x - ((x - mean) @ read) @ write."""

    layer: int
    mean: Matrix
    read: Matrix
    """(width, rank)"""
    write: Matrix
    """(rank, width)"""


Scope = frozenset[tuple[int, int | None]]
"""Where a mask applies: (block, head) pairs, numbered from 1. A head of None is all the block's heads."""


class Treatment(NamedTuple):
    hidden: frozenset[int] = frozenset()
    """The places, in the path, of the pieces that a treated piece cannot attend to."""
    scope: Scope | None = None
    """None for every block and head."""
    edit: Edit | None = None


class Path(NamedTuple):
    pieces: list[int]
    first_scored: int
    """The log-probabilities of the pieces from here on are summed."""
    wants_end: bool = False
    """Whether to find the log-probability that a word ends after the last piece."""
    treatment: Treatment | None = None
    treated: Collection[int] = ()
    vector_places: Sequence[int] = ()

    @property
    def n_inputs(self) -> int:
        """The last piece is only predicted, unless something is read from it."""
        return len(self.pieces) - (not self.wants_end and len(self.pieces) - 1 not in self.vector_places)


@dataclass(frozen=True)
class Readings:
    """For each path, in order."""

    logp: npt.NDArray[np.float64]
    logp_end: npt.NDArray[np.float64]
    vectors: dict[int, Matrix]
    """By layer: a row for each of the paths' `vector_places`."""
