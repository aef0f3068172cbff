"""Sequences as the rows of forward passes: the few integers from which the device builds its inputs and masks."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from agreebase.ingest.arrays import Integers, Matrix, Ragged
from agreebase.ingest.scoring.batches import Treatment
from agreebase.ingest.scoring.packing import Shape
from agreebase.ingest.scoring.sequences import Readings, Terms

Array = TypeVar("Array")


class Inputs(NamedTuple, Generic[Array]):
    """One forward pass, in numpy on the host and in torch on the device. Its nodes are numbered row after row."""

    pieces: Array
    """For each node, as are the next two."""
    depths: Array
    subtree_ends: Array
    """The column before which its descendants stand. Only they and the node itself see it.

    In a masked model all of a row sees a node, so this is the row's length; and 0 for padding.
    """
    reads: Array
    """The nodes that go through the output layer."""
    scored_reads: Array
    """With `scored_pieces`: the log-probabilities wanted, as a place in `reads` and the next piece."""
    scored_pieces: Array
    ended_reads: Array
    """The places in `reads` after which a word may end."""
    vector_nodes: Array
    treated_nodes: Array
    treatments: Array
    """For each treated node, as is the next."""
    donor_rows: Array
    """Under a patch: the row of the donors' states that it takes."""
    hiding: Array
    """With `hidden_columns`: a place in `treated_nodes`, and a column that this node must not see."""
    hidden_columns: Array


class Placed(NamedTuple):
    """Where a batch's sequences stand among the nodes of all its passes, which are numbered row after row."""

    shapes: list[Shape]
    n_nodes: int
    """Without the padding."""
    pieces: Integers
    depths: Integers
    subtree_ends: Integers
    scored_nodes: Ragged
    """For each sequence, the nodes that predict its `scored_pieces`."""
    scored_pieces: Integers
    ended_nodes: Ragged
    vector_nodes: Integers
    treated_nodes: Integers
    """In rising order."""
    treatments: Integers
    donor_rows: Integers
    hidden_columns: Ragged
    """For each treated node."""


class Layout:
    """All the passes of a batch, one after another, so that any run of whole rows can be taken as one."""

    def __init__(self, placed: Placed, treatments: Sequence[Treatment]) -> None:
        self._placed, self.treatments = placed, treatments
        self.shapes, self.n_nodes, self.n_vectors = (
            placed.shapes,
            placed.n_nodes,
            len(placed.vector_nodes),
        )
        scored_nodes, ended_nodes = placed.scored_nodes.values, placed.ended_nodes.values
        is_read = np.zeros(len(placed.pieces), np.bool_)
        is_read[scored_nodes] = is_read[ended_nodes] = True
        self._reads, read_of = np.flatnonzero(is_read), np.cumsum(is_read) - 1
        self._scored_order = order = np.argsort(scored_nodes, kind="stable")
        self._scored_reads, self._scored_pieces = (
            read_of[scored_nodes[order]],
            placed.scored_pieces[order],
        )
        self._ended_reads, self._end_of = np.unique(read_of[ended_nodes], return_inverse=True)
        self._vector_order = np.argsort(placed.vector_nodes, kind="stable")
        self._vector_nodes = placed.vector_nodes[self._vector_order]

    def inputs(self, start: int, shape: Shape) -> Inputs[Integers]:
        """Of the rows that begin at the node `start`."""

        def within(ordered: Integers, part: slice) -> slice:
            return slice(*np.searchsorted(ordered, [part.start, part.stop]).tolist())

        placed, nodes = self._placed, slice(start, start + shape.n_rows * shape.length)
        reads, treated = within(self._reads, nodes), within(placed.treated_nodes, nodes)
        scored, hiding = (
            within(self._scored_reads, reads),
            within(placed.hidden_columns.rows, treated),
        )
        return Inputs(
            pieces=placed.pieces[nodes],
            depths=placed.depths[nodes],
            subtree_ends=placed.subtree_ends[nodes],
            reads=self._reads[reads] - start,
            scored_reads=self._scored_reads[scored] - reads.start,
            scored_pieces=self._scored_pieces[scored],
            ended_reads=self._ended_reads[within(self._ended_reads, reads)] - reads.start,
            vector_nodes=self._vector_nodes[within(self._vector_nodes, nodes)] - start,
            treated_nodes=placed.treated_nodes[treated] - start,
            treatments=placed.treatments[treated],
            donor_rows=placed.donor_rows[treated],
            hiding=placed.hidden_columns.rows[hiding] - treated.start,
            hidden_columns=placed.hidden_columns.values[hiding],
        )

    def sequences_of_terms(self) -> tuple[Integers, Integers, Integers]:
        """The sequence of each scored piece, in the passes' order; then of each word end, and its place in that."""
        return (
            self._placed.scored_nodes.rows[self._scored_order],
            self._placed.ended_nodes.rows,
            self._end_of,
        )

    def readings(
        self, piece_logp: Matrix, end_logp: Matrix, vectors: dict[int, Matrix]
    ) -> Readings:
        """From what all the passes gave, in their order."""
        by_piece = np.empty(len(piece_logp))
        by_piece[self._scored_order] = piece_logp
        return Readings(
            Terms(by_piece, self._placed.scored_nodes.offsets),
            Terms(end_logp[self._end_of].astype(np.float64), self._placed.ended_nodes.offsets),
            vectors,
            self._vector_order,
        )
