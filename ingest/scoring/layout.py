"""From sequences of pieces to the rows of forward passes, and from the passes' outputs back.

`Sequences` say what to compute. Each kind of them places itself in rows, where sequences may share
nodes. A `Layout` cuts the rows into the `Inputs` of each pass, and sorts the outputs into
`Readings`, which go by sequence again.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
import torch

from agreebase.ingest.arrays import Columns, Floats, Integers, Matrix, Ragged
from agreebase.ingest.models.devices import Budget
from agreebase.ingest.models.facts import Abilities
from agreebase.ingest.scoring.batches import Treatment

PASS_OVERHEAD = 100
"""A pass reads all the weights once, which costs about as much as this many pieces."""

Array = TypeVar("Array")


class Shape(NamedTuple):
    """The shape of the input of one forward pass."""

    n_rows: int
    length: int

    @property
    def size(self) -> int:
        """The number of nodes in the pass, with the padding."""
        return self.n_rows * self.length


class Inputs(NamedTuple, Generic[Array]):
    """The few integers from which the device builds one forward pass, with its masks.

    They are numpy arrays on the host and tensors on the device, all of one dimension. The nodes are
    numbered row after row.

    Attributes:
        pieces: Each node's piece.
        depths: Each node's place in its sequences, which the model gets as its position id.
        sequences: For each node, one of the sequences that have it. For padding it is any.
        seen_until: For each node, the column before which the nodes that can see it stand.
        reads: The nodes that go through the output layer.
        scored_reads: For each log-probability of a piece that is wanted, an index into `reads`.
        scored_pieces: The piece whose log-probability that is.
        ended_reads: The indexes into `reads` after which a word may end.
        vector_nodes: The nodes whose states are kept.
        vector_rows: For each of those, its index among all the sequences' `vector_places`.
        treated_nodes: The nodes that get a treatment.
        treatments: For each treated node, the treatment's index in the batch.
        source_rows: For each treated node, the row of the source's states that a patch gives it.
        hidden_from: For each pair of a node and what it must not see, an index into
            `treated_nodes`.
        hidden_columns: The column that this node must not see.
    """

    pieces: Array
    depths: Array
    sequences: Array
    seen_until: Array
    reads: Array
    scored_reads: Array
    scored_pieces: Array
    ended_reads: Array
    vector_nodes: Array
    vector_rows: Array
    treated_nodes: Array
    treatments: Array
    source_rows: Array
    hidden_from: Array
    hidden_columns: Array


PlainMask: TypeAlias = Callable[
    [Inputs[torch.Tensor], Shape, int | None, torch.dtype], torch.Tensor
]
"""A function that builds a pass's attention mask for one window, before any word is hidden.

The mask is additive, and of shape (rows, 1, queries, keys).
"""


class PlacedSequences(NamedTuple):
    """Where some sequences stand among the nodes of all their passes, numbered row after row.

    A field that `Inputs` also has means the same here.

    Attributes:
        shapes: The shape of each pass.
        n_nodes: The number of nodes, without the padding.
        scored_nodes: For each sequence, the nodes that predict its `scored_pieces`.
        ended_nodes: For each sequence, the nodes after which a word may end.
        treated_nodes: These are in rising order.
        hidden_columns: For each treated node, the columns that it must not see.
        plain_mask: What turns `seen_until` into a mask.
    """

    shapes: list[Shape]
    n_nodes: int
    pieces: Integers
    depths: Integers
    sequences: Integers
    seen_until: Integers
    scored_nodes: Ragged
    scored_pieces: Integers
    ended_nodes: Ragged
    vector_nodes: Integers
    treated_nodes: Integers
    treatments: Integers
    source_rows: Integers
    hidden_columns: Ragged
    plain_mask: PlainMask


@dataclass(frozen=True)
class Sequences(Columns, ABC):
    """A row is a sequence of pieces for the model to read. A subclass says which are scored.

    Attributes:
        pieces: The pieces' ids. A place in them counts from 0, which is the first start token.
        vector_places: The places whose states are kept.
        treatment: A treatment's index in the batch. It applies to the treated pieces alone.
        treated: The places of the treated pieces.
        hidden: The places of the pieces that a treated piece cannot attend to.
        first_source_row: Under a patch, the row of the source's states for place 0. The rows for
            the other places follow it.
    """

    pieces: Ragged
    vector_places: Ragged
    treatment: Integers
    treated: Ragged
    hidden: Ragged
    first_source_row: Integers

    @classmethod
    @abstractmethod
    def for_vectors(cls, pieces: Ragged, places: Ragged) -> Self:
        """Return untreated sequences that score nothing, and keep the states at these places."""

    @abstractmethod
    def place(self, budget: Budget, abilities: Abilities) -> PlacedSequences:
        """Place these in passes within a budget, sharing as many nodes as the abilities allow."""


SequencesT = TypeVar("SequencesT", bound=Sequences)


class Terms(NamedTuple):
    """A list of log-probabilities for each sequence, laid end to end as in `Ragged`."""

    values: Floats
    offsets: Integers

    @property
    def sums(self) -> Floats:
        """The sum of each list."""
        lengths = np.diff(self.offsets)
        sequence = np.repeat(np.arange(len(lengths)), lengths)
        return np.bincount(sequence, self.values, len(lengths)).astype(np.float64)

    def starting_at(self, sequence: int) -> Floats:
        """Return the terms of this sequence and of all the later ones, end to end."""
        return self.values[self.offsets[sequence] :]


@dataclass(frozen=True)
class Readings:
    """What the model gave for some sequences.

    Attributes:
        by_piece: The log-probability of each scored piece of each sequence.
        by_end: The log-probability that a word ends, wherever a sequence asked for it.
        vectors: For each layer, a matrix with a row for each of the sequences' `vector_places`.
        vector_order: For each of those rows, its index among all the `vector_places`.
    """

    by_piece: Terms
    by_end: Terms
    vectors: dict[int, Matrix]
    vector_order: Integers

    @classmethod
    def empty(cls) -> Self:
        """Return the readings of no sequences."""
        nothing = Terms(np.zeros(0), np.zeros(1, np.int64))
        return cls(nothing, nothing, {}, np.zeros(0, np.int64))


class Layout:
    """All the passes of a batch, one after another, so that any run of whole rows can be a pass.

    Args:
        placed: The batch's sequences, in their rows.
        treatments: The batch's treatments, which the sequences refer to by index.

    Attributes:
        vector_order: For each of the passes' `vector_nodes`, its index among the `vector_places`.
    """

    def __init__(self, placed: PlacedSequences, treatments: Sequence[Treatment]) -> None:
        self._placed = placed
        self.treatments = treatments
        self.shapes = placed.shapes
        self.plain_mask = placed.plain_mask
        self.n_nodes = placed.n_nodes
        self.n_vectors = len(placed.vector_nodes)

        # A node goes through the output layer once, however many sequences want something of it.
        scored_nodes = placed.scored_nodes.values
        ended_nodes = placed.ended_nodes.values
        is_read = np.zeros(len(placed.pieces), np.bool_)
        is_read[scored_nodes] = True
        is_read[ended_nodes] = True
        self._reads = np.flatnonzero(is_read)
        read_of_node = np.cumsum(is_read) - 1

        # All that is wanted is sorted by node, so that the share of each pass is a slice.
        self._scored_order = np.argsort(scored_nodes, kind="stable")
        self._scored_reads = read_of_node[scored_nodes[self._scored_order]]
        self._scored_pieces = placed.scored_pieces[self._scored_order]
        self._ended_reads, self._end_indexes = np.unique(
            read_of_node[ended_nodes], return_inverse=True
        )
        self.vector_order = np.argsort(placed.vector_nodes, kind="stable")
        self._vector_nodes = placed.vector_nodes[self.vector_order]

    def inputs(self, start: int, shape: Shape) -> Inputs[Integers]:
        """Return the inputs of a pass of this shape, whose first row begins at the node `start`."""
        placed = self._placed
        nodes = slice(start, start + shape.size)
        reads = _within(self._reads, nodes)
        scored = _within(self._scored_reads, reads)
        ended = _within(self._ended_reads, reads)
        kept = _within(self._vector_nodes, nodes)
        treated = _within(placed.treated_nodes, nodes)
        hidden = _within(placed.hidden_columns.rows, treated)
        return Inputs(
            pieces=placed.pieces[nodes],
            depths=placed.depths[nodes],
            sequences=placed.sequences[nodes],
            seen_until=placed.seen_until[nodes],
            reads=self._reads[reads] - start,
            scored_reads=self._scored_reads[scored] - reads.start,
            scored_pieces=self._scored_pieces[scored],
            ended_reads=self._ended_reads[ended] - reads.start,
            vector_nodes=self._vector_nodes[kept] - start,
            vector_rows=self.vector_order[kept],
            treated_nodes=placed.treated_nodes[treated] - start,
            treatments=placed.treatments[treated],
            source_rows=placed.source_rows[treated],
            hidden_from=placed.hidden_columns.rows[hidden] - treated.start,
            hidden_columns=placed.hidden_columns.values[hidden],
        )

    def readings(
        self, piece_logp: Matrix, end_logp: Matrix, vectors: dict[int, Matrix]
    ) -> Readings:
        """Sort by sequence what all the passes gave, which comes in the passes' order."""
        by_piece = np.empty(len(piece_logp))
        by_piece[self._scored_order] = piece_logp
        by_end = end_logp[self._end_indexes].astype(np.float64)
        return Readings(
            Terms(by_piece, self._placed.scored_nodes.offsets),
            Terms(by_end, self._placed.ended_nodes.offsets),
            vectors,
            self.vector_order,
        )

    def sequences_of_terms(self) -> tuple[Integers, Integers, Integers]:
        """Return the indexes with which to sum the passes' outputs by sequence, on the device.

        Returns:
            The sequence of each scored piece, in the passes' order; the sequence of each word end
            that was asked for; and the index of that end among the passes' outputs.
        """
        of_pieces = self._placed.scored_nodes.rows[self._scored_order]
        return of_pieces, self._placed.ended_nodes.rows, self._end_indexes


def _within(ordered: Integers, bounds: slice) -> slice:
    """Return the slice of a sorted array whose values lie within these bounds."""
    start, stop = np.searchsorted(ordered, [bounds.start, bounds.stop]).tolist()
    return slice(start, stop)
