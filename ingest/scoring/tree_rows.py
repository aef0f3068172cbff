"""A causal model's sequences as trees, in the rows of forward passes."""

from dataclasses import replace

import numpy as np

from agreebase.ingest.arrays import Flags, Integers, Ragged
from agreebase.ingest.models.devices import Budget
from agreebase.ingest.scoring.layout import Placed
from agreebase.ingest.scoring.packing import Shape, pack
from agreebase.ingest.scoring.sequences import Sequences
from agreebase.ingest.scoring.trees import (
    PIECE_BITS,
    Branches,
    Nodes,
    grow_trees,
    lone_branches,
    symbols_of,
)


def place_trees(sequences: Sequences, budget: Budget, *, shares: bool) -> Placed:
    """Unless it `shares`, each sequence has a row to itself, as in a plain padded batch."""
    symbols = symbols_of(sequences)
    branches = grow_trees(symbols) if shares else lone_branches(symbols)
    shapes, branches, row_of_branch = _into_rows(
        sequences, symbols, branches, budget, shares=shares
    )
    nodes, branch_of = Nodes(branches), np.argsort(branches.sequence)

    n_rows, lengths = np.array(shapes).T
    columns = Ragged.ranges(np.zeros(n_rows.sum(), np.int64), np.repeat(lengths, n_rows))
    first_of_row = nodes.first_of_branch[np.searchsorted(row_of_branch, row_of_branch)][
        nodes.branch
    ]
    column = np.arange(len(nodes.depth)) - first_of_row
    slot = columns.offsets[row_of_branch][nodes.branch] + column
    sequence = branches.sequence[nodes.branch]
    symbol = symbols.at(sequence, nodes.depth)
    # Padding is piece 0 at depth 0, and sees only itself.
    pieces, depths = np.zeros((2, len(columns.values)), np.int64)
    subtree_ends = columns.values + 1
    pieces[slot], depths[slot] = symbol & ((1 << PIECE_BITS) - 1), nodes.depth
    subtree_ends[slot] = nodes.subtree_ends() - first_of_row

    def nodes_at(places: Ragged, shift: int = 0) -> Ragged:
        return places.with_values(slot[nodes.find(branch_of[places.rows], places.values + shift)])

    scored = Ragged.ranges(sequences.first_scored, sequences.pieces.lengths)
    treated = np.flatnonzero(symbol >> PIECE_BITS)
    hidden = sequences.hidden[sequence[treated]]
    return Placed(
        shapes=shapes,
        n_nodes=len(nodes.depth),
        pieces=pieces,
        depths=depths,
        subtree_ends=subtree_ends,
        scored_nodes=nodes_at(scored, -1),
        scored_pieces=sequences.pieces.at(scored.rows, scored.values),
        ended_nodes=nodes_at(sequences.end_places),
        vector_nodes=nodes_at(sequences.vector_places).values,
        treated_nodes=slot[treated],
        treatments=sequences.treatment[sequence[treated]],
        donor_rows=sequences.first_donor_row[sequence[treated]] + nodes.depth[treated],
        hidden_columns=hidden.with_values(
            column[nodes.find(nodes.branch[treated][hidden.rows], hidden.values)]
        ),
    )


def _into_rows(
    sequences: Sequences, symbols: Ragged, branches: Branches, budget: Budget, *, shares: bool
) -> tuple[list[Shape], Branches, Integers]:
    """The shapes of the passes; the branches in the order of their rows; and the row of each."""
    roots = symbols.values[symbols.offsets[:-1]]
    n_common = int(
        shares and (roots == roots[0]).all()
    )  # The trees of a row share the start token.
    firsts = np.flatnonzero(branches.starts_tree)
    sizes = np.add.reduceat(branches.length - branches.n_shared, firsts)
    first_read = np.maximum(branches.n_shared, sequences.first_scored[branches.sequence] - 1)
    fitting = (
        budget.max_reads
        * int(sizes.sum())
        // max(1, int((branches.length - first_read).clip(0).sum()))
    )
    if fitting < budget.max_pieces:
        budget = replace(budget, max_pieces=1 << max(0, fitting.bit_length() - 1))
    shapes, rows = pack((sizes - n_common).clip(1), budget, shares_rows=shares, n_reserved=n_common)

    by_tree = Ragged.ranges(firsts[rows.values], np.append(firsts[1:], len(branches))[rows.values])
    branches = branches[by_tree.values]
    follows: Flags = branches.starts_tree & (rows.places > 0)[by_tree.rows]
    return (
        shapes,
        replace(branches, n_shared=branches.n_shared + n_common * follows),
        rows.rows[by_tree.rows],
    )
