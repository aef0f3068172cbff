"""Sequences as the rows of forward passes: the few integers from which the device builds its inputs and masks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from agreebase.ingest.scoring.arrays import Flags, Floats, Integers, Lists, Matrix
from agreebase.ingest.scoring.batches import Treatment
from agreebase.ingest.scoring.packing import Budget, Shape, pack
from agreebase.ingest.scoring.sequences import Readings, Sequences
from agreebase.ingest.scoring.trees import PIECE_BITS, Branches, Nodes, grow_trees, lone_branches, symbols_of

Array = TypeVar("Array")


class Inputs(NamedTuple, Generic[Array]):
    """One forward pass, in numpy on the host and in torch on the device. Its nodes are numbered row after row."""

    pieces: Array
    """For each node, as are the next two."""
    depths: Array
    subtree_ends: Array
    """The column before which its descendants stand. Only they and the node itself see it."""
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
    """For each treated node."""
    hiding: Array
    """With `hidden_columns`: a place in `treated_nodes`, and an ancestor that this node must not see."""
    hidden_columns: Array


class Layout:
    """All the passes of a batch, one after another, so that any run of whole rows can be taken as one."""

    def __init__(self, sequences: Sequences, treatments: Sequence[Treatment], budget: Budget, *, shares: bool) -> None:
        """Unless it `shares`, each sequence has a row to itself, as in a plain padded batch."""
        self.treatments, self._n_sequences = treatments, len(sequences)
        symbols = symbols_of(sequences)
        branches = grow_trees(symbols) if shares else lone_branches(symbols)
        self.shapes, branches, row_of_branch = _into_rows(sequences, symbols, branches, budget, shares=shares)
        nodes = Nodes(branches)
        self.n_nodes = len(nodes.depth)

        n_rows, lengths = np.array(self.shapes).T
        columns = Lists.ranges(np.zeros(n_rows.sum(), np.int64), np.repeat(lengths, n_rows))
        first_of_row = nodes.first_of_branch[np.searchsorted(row_of_branch, row_of_branch)][nodes.branch]
        column = np.arange(self.n_nodes) - first_of_row
        slot = columns.offsets[row_of_branch][nodes.branch] + column
        sequence = branches.sequence[nodes.branch]
        symbol = symbols.at(sequence, nodes.depth)
        # Padding is piece 0 at depth 0, and sees only itself.
        self._pieces, self._depths = np.zeros((2, len(columns.values)), np.int64)
        self._subtree_ends = columns.values + 1
        self._pieces[slot], self._depths[slot] = symbol & ((1 << PIECE_BITS) - 1), nodes.depth
        self._subtree_ends[slot] = nodes.subtree_ends() - first_of_row

        branch_of = np.argsort(branches.sequence)
        scored = Lists.ranges(sequences.first_scored, sequences.pieces.lengths)
        scored_nodes = slot[nodes.find(branch_of[scored.rows], scored.values - 1)]
        self._ended_sequences = ended = np.flatnonzero(sequences.wants_end)
        ended_nodes = slot[nodes.find(branch_of[ended], symbols.lengths[ended] - 1)]
        is_read = np.zeros(len(columns.values), np.bool_)
        is_read[scored_nodes] = is_read[ended_nodes] = True
        self._reads, read_of = np.flatnonzero(is_read), np.cumsum(is_read) - 1
        order = np.argsort(scored_nodes, kind="stable")
        self._scored_sequences = scored.rows[order]
        self._scored_reads = read_of[scored_nodes[order]]
        self._scored_pieces = sequences.pieces.at(scored.rows, scored.values)[order]
        self._ended_reads, self._end_of = np.unique(read_of[ended_nodes], return_inverse=True)

        places = sequences.vector_places
        vector_nodes = slot[nodes.find(branch_of[places.rows], places.values)]
        self._vector_order = np.argsort(vector_nodes, kind="stable")
        self._vector_nodes, self.n_vectors = vector_nodes[self._vector_order], len(vector_nodes)

        treated = np.flatnonzero(symbol >> PIECE_BITS)
        self._treated_nodes, self._treatments = slot[treated], sequences.treatment[sequence[treated]]
        hidden = sequences.hidden[sequence[treated]]
        self._hiding = hidden.rows
        self._hidden_columns = column[nodes.find(nodes.branch[treated][hidden.rows], hidden.values)]

    def inputs(self, start: int, shape: Shape) -> Inputs[Integers]:
        """Of the rows that begin at the node `start`."""

        def within(ordered: Integers, part: slice) -> slice:
            return slice(*np.searchsorted(ordered, [part.start, part.stop]).tolist())

        nodes = slice(start, start + shape.n_rows * shape.length)
        reads, treated = within(self._reads, nodes), within(self._treated_nodes, nodes)
        scored, hiding = within(self._scored_reads, reads), within(self._hiding, treated)
        return Inputs(
            pieces=self._pieces[nodes],
            depths=self._depths[nodes],
            subtree_ends=self._subtree_ends[nodes],
            reads=self._reads[reads] - start,
            scored_reads=self._scored_reads[scored] - reads.start,
            scored_pieces=self._scored_pieces[scored],
            ended_reads=self._ended_reads[within(self._ended_reads, reads)] - reads.start,
            vector_nodes=self._vector_nodes[within(self._vector_nodes, nodes)] - start,
            treated_nodes=self._treated_nodes[treated] - start,
            treatments=self._treatments[treated],
            hiding=self._hiding[hiding] - treated.start,
            hidden_columns=self._hidden_columns[hiding],
        )

    def readings(self, piece_logp: Matrix, end_logp: Matrix, vectors: dict[int, Matrix]) -> Readings:
        """From what all the passes gave, in their order."""
        logp: Floats = np.bincount(self._scored_sequences, piece_logp, self._n_sequences).astype(np.float64)
        logp_end = np.zeros(self._n_sequences)
        logp_end[self._ended_sequences] = end_logp[self._end_of]
        return Readings(logp, logp_end, vectors, self._vector_order)


def _into_rows(
    sequences: Sequences, symbols: Lists, branches: Branches, budget: Budget, *, shares: bool
) -> tuple[list[Shape], Branches, Integers]:
    """The shapes of the passes; the branches in the order of their rows; and the row of each."""
    roots = symbols.values[symbols.offsets[:-1]]
    n_common = int(shares and (roots == roots[0]).all())  # The trees of a row share the start token.
    firsts = np.flatnonzero(branches.starts_tree)
    sizes = np.add.reduceat(branches.length - branches.n_shared, firsts)
    first_read = np.maximum(branches.n_shared, sequences.first_scored[branches.sequence] - 1)
    fitting = budget.max_reads * int(sizes.sum()) // max(1, int((branches.length - first_read).clip(0).sum()))
    if fitting < budget.max_pieces:
        budget = replace(budget, max_pieces=1 << max(0, fitting.bit_length() - 1))
    shapes, rows = pack((sizes - n_common).clip(1), budget, shares_rows=shares, n_reserved=n_common)

    by_tree = Lists.ranges(firsts[rows.values], np.append(firsts[1:], len(branches))[rows.values])
    branches = branches[by_tree.values]
    follows: Flags = branches.starts_tree & (rows.places > 0)[by_tree.rows]
    return shapes, replace(branches, n_shared=branches.n_shared + n_common * follows), rows.rows[by_tree.rows]
