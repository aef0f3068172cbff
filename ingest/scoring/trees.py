"""Merging sequences into trees, so that what they start with in common is computed once.

Sorted sequences list a trie in preorder: each adds the nodes that it does not share with the one before. So no
trie is ever walked, and a node's descendants are the nodes from it up to the end of its subtree.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agreebase.ingest.arrays import Columns, Flags, Integers, Ragged
from agreebase.ingest.scoring.sequences import Sequences

PIECE_BITS = 32

# Attention over a row costs the square of its length, which sets both limits.
_SMALL_TREE = 64
_LARGE_TREE = 256
_CHEAP_CUT = 8
"""A new tree repeats its trunk. That is cheap once the last tree is this many times as large as the trunk."""


def symbols_of(sequences: Sequences) -> Ragged:
    """The inputs of each sequence, as numbers that are equal where the same piece gets the same treatment.

    The low bits are the piece. The others are 0, or a label for a treatment together with what it hides
    or whose states it takes.
    """
    labels: dict[tuple[int, bytes, int], int] = {}
    kinds = zip(
        sequences.treatment.tolist(),
        sequences.hidden.keys(),
        sequences.first_donor_row.tolist(),
        strict=True,
    )
    marks = (
        np.array([labels.setdefault(kind, len(labels) + 1) for kind in kinds], np.int64)
        << PIECE_BITS
    )
    n_inputs = sequences.n_inputs
    symbols = sequences.pieces.heads(np.arange(len(sequences)), n_inputs)
    for places in (sequences.treated, Ragged.ranges(sequences.treated_from, n_inputs)):
        symbols.values[symbols.offsets[places.rows] + places.values] |= marks[places.rows]
    return symbols


@dataclass(frozen=True)
class Branches(Columns):
    """Sequences in the order in which they add their nodes."""

    sequence: Integers
    length: Integers
    n_shared: Integers
    """How many nodes it has in common with the branch before."""
    starts_tree: Flags


def grow_trees(symbols: Ragged) -> Branches:
    keys = symbols.keys()
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)
    lengths = symbols.lengths[order]
    common = np.minimum(lengths[1:], lengths[:-1])
    later, earlier = symbols.heads(order[1:], common), symbols.heads(order[:-1], common)
    n_shared = np.append(0, later.first(later.values != earlier.values))
    starts_tree = _cuts(lengths, n_shared)
    return Branches(order, lengths, n_shared * ~starts_tree, starts_tree)


def lone_branches(symbols: Ragged) -> Branches:
    """Each sequence as a tree of its own."""
    n = len(symbols)
    return Branches(np.arange(n), symbols.lengths, np.zeros(n, np.int64), np.ones(n, np.bool_))


def _cuts(lengths: Integers, n_shared: Integers) -> Flags:
    """Where to start a new tree: where only the start token is shared, where that is cheap, or where it is full."""
    cuts, size = [], 0
    for length, trunk in zip(lengths.tolist(), n_shared.tolist(), strict=True):
        is_cheap = size > _SMALL_TREE and size > _CHEAP_CUT * trunk
        is_full = size + length - trunk > _LARGE_TREE and size > 2 * trunk
        cuts.append(trunk < 2 or (length > trunk and (is_cheap or is_full)))
        size = length if cuts[-1] else size + length - trunk
    return np.array(cuts, np.bool_)


class Nodes:
    """The nodes of some branches, numbered in preorder."""

    def __init__(self, branches: Branches) -> None:
        self._branches = branches
        added = Ragged.ranges(branches.n_shared, branches.length)
        self.depth, self.branch = added.values, added.rows
        self.first_of_branch = added.offsets
        """With one more at the end: the number of nodes."""

    def _by_depth(self, depths: Integers) -> Integers:
        """A stable order. In 16 bits, numpy finds it by counting."""
        return np.argsort(
            depths.astype(np.min_scalar_type(self._branches.length.max())), kind="stable"
        )

    @cached_property
    def _levels(self) -> tuple[Integers, Integers]:
        nodes = self._by_depth(self.depth)
        return nodes, self.depth[nodes] * (len(nodes) + 1) + nodes

    def find(self, branches: Integers, depths: Integers) -> Integers:
        """The node of each branch at a depth: the last of that depth among those added so far."""
        nodes, keys = self._levels
        return nodes[
            np.searchsorted(keys, depths * (len(nodes) + 1) + self.first_of_branch[branches + 1])
            - 1
        ]

    def subtree_ends(self) -> Integers:
        """For each node, the first after it that does not descend from it.

        After a branch, the subtrees below what the next one shares are closed. At each depth, subtrees close in
        the order in which they opened.
        """
        closed = Ragged.ranges(np.append(self._branches.n_shared[1:], 0), self._branches.length)
        ends = np.empty_like(self.depth)
        ends[self._levels[0]] = self.first_of_branch[closed.rows + 1][self._by_depth(closed.values)]
        return ends
