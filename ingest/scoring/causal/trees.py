"""A causal model's sequences, merged into trees so that a common prefix is computed once.

Sorted sequences list a trie in preorder: each is a branch, which adds the nodes that it does not
share with the one before. So no trie is ever walked, and a node's descendants are the nodes from it
up to the end of its subtree. A row of a pass holds one or more trees in that order, and the mask
lets each node see just its ancestors.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from agreebase.ingest.arrays import Columns, Flags, Integers, Ragged
from agreebase.ingest.models.devices import Budget
from agreebase.ingest.models.facts import Abilities
from agreebase.ingest.scoring.causal.packing import pack
from agreebase.ingest.scoring.layout import Inputs, PlacedSequences, Sequences, Shape

_PIECE_BITS = 32
"""A symbol has its piece in this many low bits, and a label for its treatment above them."""

# Attention over a row costs the square of its length, which sets both of these limits.
_SMALL_TREE = 64
_LARGE_TREE = 256
_CHEAP_CUT = 8
"""A new tree repeats its trunk. That is cheap once the last tree is this many times as large."""


@dataclass(frozen=True)
class CausalSequences(Sequences):
    """A row is a sequence in which each piece is predicted from those before it.

    A hidden piece comes before the treated ones.

    Attributes:
        first_scored: The log-probabilities of the pieces from this place on are wanted.
        end_places: The pieces after which to find the log-probability that a word ends.
        treated_from: All the pieces from this place on are treated, besides those in `treated`.
    """

    first_scored: Integers
    end_places: Ragged
    treated_from: Integers

    @classmethod
    def plain(
        cls, pieces: Ragged, first_scored: Integers | int, *, wants_end: Flags | bool = False
    ) -> Self:
        """Return untreated sequences. `wants_end` asks whether a word ends after the last piece."""
        n_rows = len(pieces)
        nothing = Ragged.empty(n_rows)
        return cls(
            pieces=pieces,
            vector_places=nothing,
            treatment=np.zeros(n_rows, np.int64),
            treated=nothing,
            hidden=nothing,
            first_source_row=np.zeros(n_rows, np.int64),
            first_scored=np.zeros(n_rows, np.int64) + first_scored,
            end_places=Ragged.ranges(pieces.lengths - wants_end, pieces.lengths),
            treated_from=pieces.lengths,
        )

    @classmethod
    def for_vectors(cls, pieces: Ragged, places: Ragged) -> Self:
        return replace(cls.plain(pieces, pieces.lengths), vector_places=places)

    def place(self, budget: Budget, abilities: Abilities) -> PlacedSequences:
        """Place these as trees, or else each in a row of its own, as in a plain padded batch."""
        shares = abilities.takes_trees
        symbols = _symbols(self)
        branches = _grow_trees(symbols) if shares else _lone_branches(symbols)
        rows = _into_rows(self, symbols, branches, budget, shares=shares)
        return _place(self, symbols, rows)


def _symbols(sequences: CausalSequences) -> Ragged:
    """Return the inputs as numbers that are equal where the same piece gets the same treatment.

    The label of an untreated piece is 0. Any other stands for a treatment together with what it
    hides, or whose states it takes.
    """
    labels: dict[tuple[int, bytes, int], int] = {}
    kinds = zip(
        sequences.treatment.tolist(),
        sequences.hidden.keys(),
        sequences.first_source_row.tolist(),
        strict=True,
    )
    label = np.array([labels.setdefault(kind, len(labels) + 1) for kind in kinds], np.int64)
    high_bits = label << _PIECE_BITS

    # The last piece is only predicted, and is no input, unless something may be read from it.
    # A lone piece is an input all the same, since a branch needs a node.
    is_last_unread = sequences.end_places.lengths + sequences.vector_places.lengths == 0
    n_inputs = (sequences.pieces.lengths - is_last_unread).clip(1)
    symbols = sequences.pieces.truncated(n_inputs)
    for places in (sequences.treated, Ragged.ranges(sequences.treated_from, n_inputs)):
        symbols.values[symbols.offsets[places.rows] + places.values] |= high_bits[places.rows]
    return symbols


@dataclass(frozen=True)
class _Branches(Columns):
    """A row is a sequence, in the order in which they add their nodes.

    Attributes:
        sequence: Its index among the sequences.
        length: How many inputs it has.
        n_shared: How many nodes it has in common with the branch before.
        starts_tree: Whether it is the first branch of a tree.
    """

    sequence: Integers
    length: Integers
    n_shared: Integers
    starts_tree: Flags


def _grow_trees(symbols: Ragged) -> _Branches:
    keys = symbols.keys()
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)
    lengths = symbols.lengths[order]
    shorter = np.minimum(lengths[1:], lengths[:-1])
    later = symbols.heads(order[1:], shorter)
    earlier = symbols.heads(order[:-1], shorter)
    n_shared = np.append(0, later.first(later.values != earlier.values))
    starts_tree = _cut_into_trees(lengths, n_shared)
    return _Branches(order, lengths, np.where(starts_tree, 0, n_shared), starts_tree)


def _lone_branches(symbols: Ragged) -> _Branches:
    """Make each sequence a tree of its own."""
    n_rows = len(symbols)
    n_shared = np.zeros(n_rows, np.int64)
    return _Branches(np.arange(n_rows), symbols.lengths, n_shared, np.ones(n_rows, np.bool_))


def _cut_into_trees(lengths: Integers, n_shared: Integers) -> Flags:
    """Flag the branches that start a new tree.

    One does if it shares at most its first piece, if that is cheap, or if the last tree is full.
    """
    cuts = []
    size = 0
    for length, trunk in zip(lengths.tolist(), n_shared.tolist(), strict=True):
        n_added = length - trunk
        is_cheap = size > _SMALL_TREE and size > _CHEAP_CUT * trunk
        is_full = size + n_added > _LARGE_TREE and size > 2 * trunk
        is_cut = trunk < 2 or (n_added > 0 and (is_cheap or is_full))
        cuts.append(is_cut)
        size = length if is_cut else size + n_added
    return np.array(cuts, np.bool_)


@dataclass(frozen=True)
class _Rows:
    """Trees in the rows of their passes: the branches, row after row, and the row of each."""

    shapes: list[Shape]
    branches: _Branches
    row_of_branch: Integers


def _into_rows(
    sequences: CausalSequences,
    symbols: Ragged,
    branches: _Branches,
    budget: Budget,
    *,
    shares: bool,
) -> _Rows:
    # The trees of a row share their first piece, if all have the same.
    roots = symbols.values[symbols.offsets[:-1]]
    n_common = 1 if shares and (roots == roots[0]).all() else 0

    first_branches = np.flatnonzero(branches.starts_tree)  # (trees,)
    stop_branches = np.append(first_branches[1:], len(branches))
    sizes = np.add.reduceat(branches.length - branches.n_shared, first_branches)
    budget = _limited_by_reads(budget, sequences, branches, int(sizes.sum()))
    shapes, trees = pack(
        (sizes - n_common).clip(1), budget, shares_rows=shares, n_reserved=n_common
    )

    by_tree = Ragged.ranges(first_branches[trees.values], stop_branches[trees.values])
    branches = branches[by_tree.values]
    joins_a_tree = branches.starts_tree & (trees.places > 0)[by_tree.rows]
    n_shared = np.where(joins_a_tree, n_common, branches.n_shared)
    return _Rows(shapes, replace(branches, n_shared=n_shared), trees.rows[by_tree.rows])


def _limited_by_reads(
    budget: Budget, sequences: CausalSequences, branches: _Branches, n_nodes: int
) -> Budget:
    """Lower the budget of pieces to a power of two, if a full pass would have too many reads."""
    first_read = np.maximum(branches.n_shared, sequences.first_scored[branches.sequence] - 1)
    n_reads = int((branches.length - first_read).clip(0).sum())
    n_fitting = budget.max_reads * n_nodes // max(1, n_reads)
    if n_fitting >= budget.max_pieces:
        return budget
    return replace(budget, max_pieces=1 << max(0, n_fitting.bit_length() - 1))


class _Nodes:
    """The nodes of some branches, numbered in preorder and without padding.

    Attributes:
        depth: Each node's place in its sequences.
        branch: The branch that adds each node.
        first_of_branch: The first node that each branch adds, and then the number of nodes.
    """

    def __init__(self, branches: _Branches) -> None:
        self._branches = branches
        added = Ragged.ranges(branches.n_shared, branches.length)
        self.depth = added.values
        self.branch = added.rows
        self.first_of_branch = added.offsets

    def __len__(self) -> int:
        return len(self.depth)

    def find(self, branches: Integers, depths: Integers) -> Integers:
        """Return the node of each branch at a depth: the last of that depth added so far."""
        first_later = self._key(depths, self.first_of_branch[branches + 1])
        return self._by_depth[np.searchsorted(self._keys_by_depth, first_later) - 1]

    def subtree_ends(self) -> Integers:
        """Return for each node the first after it that does not descend from it.

        After a branch, the subtrees below what the next one shares are closed. At each depth,
        subtrees close in the order in which they opened.
        """
        n_shared_next = np.append(self._branches.n_shared[1:], 0)
        closed = Ragged.ranges(n_shared_next, self._branches.length)  # Depths, by branch.
        ends = np.empty_like(self.depth)
        ends[self._by_depth] = self.first_of_branch[closed.rows + 1][self._sort(closed.values)]
        return ends

    @cached_property
    def _by_depth(self) -> Integers:
        return self._sort(self.depth)

    @cached_property
    def _keys_by_depth(self) -> Integers:
        return self._key(self.depth[self._by_depth], self._by_depth)

    def _key(self, depths: Integers, nodes: Integers) -> Integers:
        """Return numbers that sort by depth, and then by node."""
        return depths * (len(self) + 1) + nodes

    def _sort(self, depths: Integers) -> Integers:
        """Return a stable order of depths. In 16 bits or fewer, numpy finds it by counting."""
        narrow = np.min_scalar_type(self._branches.length.max())
        return np.argsort(depths.astype(narrow), kind="stable")


def _place(sequences: CausalSequences, symbols: Ragged, rows: _Rows) -> PlacedSequences:
    """Give each node its slot, which is its number among the nodes of all passes with padding."""
    nodes = _Nodes(rows.branches)
    branch_of_sequence = np.argsort(rows.branches.sequence)
    n_rows, lengths = np.array(rows.shapes).T
    grid = Ragged.ranges(np.zeros(n_rows.sum(), np.int64), np.repeat(lengths, n_rows))  # Columns.

    # These have an entry for each node.
    first_branch_of_row = np.searchsorted(rows.row_of_branch, rows.row_of_branch)
    first_of_row = nodes.first_of_branch[first_branch_of_row][nodes.branch]
    column = np.arange(len(nodes)) - first_of_row
    slot = grid.offsets[rows.row_of_branch][nodes.branch] + column
    sequence = rows.branches.sequence[nodes.branch]
    symbol = symbols.at(sequence, nodes.depth)

    # These have an entry for each slot. Padding is piece 0 at depth 0, and sees only itself.
    pieces = np.zeros(len(grid.values), np.int64)
    pieces[slot] = symbol & ((1 << _PIECE_BITS) - 1)
    depths = np.zeros(len(grid.values), np.int64)
    depths[slot] = nodes.depth
    sequence_of_slot = np.zeros(len(grid.values), np.int64)
    sequence_of_slot[slot] = sequence
    seen_until = grid.values + 1
    seen_until[slot] = nodes.subtree_ends() - first_of_row

    def slots_of(places: Ragged) -> Ragged:
        found = nodes.find(branch_of_sequence[places.rows], places.values)
        return places.with_values(slot[found])

    scored = Ragged.ranges(sequences.first_scored, sequences.pieces.lengths)
    treated = np.flatnonzero(symbol >> _PIECE_BITS)
    hidden = sequences.hidden[sequence[treated]]  # Places, for each treated node.
    hidden_nodes = nodes.find(nodes.branch[treated][hidden.rows], hidden.values)
    return PlacedSequences(
        shapes=rows.shapes,
        n_nodes=len(nodes),
        pieces=pieces,
        depths=depths,
        sequences=sequence_of_slot,
        seen_until=seen_until,
        scored_nodes=slots_of(scored.with_values(scored.values - 1)),
        scored_pieces=sequences.pieces.at(scored.rows, scored.values),
        ended_nodes=slots_of(sequences.end_places),
        vector_nodes=slots_of(sequences.vector_places).values,
        treated_nodes=slot[treated],
        treatments=sequences.treatment[sequence[treated]],
        source_rows=sequences.first_source_row[sequence[treated]] + nodes.depth[treated],
        hidden_columns=hidden.with_values(column[hidden_nodes]),
        plain_mask=_ancestor_mask,
    )


def _ancestor_mask(
    inputs: Inputs[Tensor], shape: Shape, window: int | None, dtype: torch.dtype
) -> Tensor:
    """Let a query see a key if it stands from that key's column up to the end of its subtree."""
    n_rows, length = shape
    keys = torch.arange(length, device=inputs.pieces.device, dtype=torch.float32)
    queries = keys[:, None]
    needed_reach = torch.where(keys <= queries, queries + 1, torch.inf)  # (queries, keys)
    # A query with slack of 0 or more is within the key's reach. On a CPU, this arithmetic is
    # several times as fast as comparing.
    slack = inputs.seen_until.view(n_rows, 1, 1, length).float() - needed_reach
    if window:
        depths = inputs.depths.view(n_rows, 1, 1, length).float()
        slack = torch.minimum(slack, depths + (window - 1) - depths.transpose(2, 3))
    return slack.clamp_(-1, 0).mul_(-torch.finfo(dtype).min).to(dtype)
