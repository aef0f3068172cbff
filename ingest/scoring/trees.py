"""Laying paths out as trees, so that what they share is computed once, and trees as rows of a batch."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from agreebase.ingest.scoring.paths import Path, Treatment

Indexes = npt.NDArray[np.int64]

# Attention over a row costs the square of its length, which sets both limits.
_SHARED_TREE = 64
_LARGEST_TREE = 256
_N_TRIALS = 12
_BATCH_OVERHEAD = 100
"""Reading all the weights once costs about as much as this many pieces."""


class Tree:
    """A trie of treated pieces, with what is to be read from its nodes."""

    def __init__(self) -> None:
        self.nodes: dict[tuple[int, int, Treatment | None], int] = {}
        """(parent, piece, treatment) to node. A parent comes before its children; the root's is -1."""
        self.depths: list[int] = []
        self.scored: list[tuple[int, int, int]] = []
        """(node, the next piece, path)"""
        self.ends: list[tuple[int, int]] = []
        """(node, path)"""
        self.vectors: list[tuple[int, int]] = []
        """(node, row of the output)"""

    def __len__(self) -> int:
        return len(self.depths)

    def add(self, path: Path, index: int, first_vector: int) -> None:
        nodes, node, visited = self.nodes, -1, []
        for depth, piece in enumerate(path.pieces[: path.n_inputs]):
            node = nodes.setdefault((node, piece, path.treatment if depth in path.treated else None), len(nodes))
            if node == len(self.depths):
                self.depths.append(depth)
            visited.append(node)
        self.scored += [(visited[at - 1], path.pieces[at], index) for at in range(path.first_scored, len(path.pieces))]
        self.ends += [(node, index)] * path.wants_end
        self.vectors += [(visited[at], row) for row, at in enumerate(path.vector_places, first_vector)]

    def n_shared(self, path: Path) -> int:
        node: int | None = -1
        for depth, piece in enumerate(path.pieces[: path.n_inputs]):
            if node is None or (node := self.nodes.get((node, piece, None))) is None or depth in path.treated:
                return depth
        return path.n_inputs


def grow_trees(groups: Sequence[Sequence[Path]], *, share: bool) -> list[Tree]:
    """A group's paths share a tree until it is large. So do groups that start alike."""
    first_paths = np.cumsum([0, *map(len, groups)]).tolist()
    first_vectors = np.cumsum([0, *(len(path.vector_places) for group in groups for path in group)]).tolist()
    trees: list[Tree] = []
    for which in sorted(filter(groups.__getitem__, range(len(groups))), key=lambda which: groups[which][0].pieces):
        group = groups[which]
        largest = max(_LARGEST_TREE, 2 * max(len(path.pieces) for path in group))
        is_apart = not trees or len(trees[-1]) > _SHARED_TREE or trees[-1].n_shared(group[0]) < 2
        for index, path in enumerate(group, first_paths[which]):
            if is_apart or not share or len(trees[-1]) > largest:
                trees.append(Tree())
                is_apart = False
            trees[-1].add(path, index, first_vectors[index])
    return trees


@dataclass(frozen=True)
class Layout:
    """Trees in rows. A node is numbered by its place in the flattened batch."""

    trees: list[Tree]
    pieces: Indexes
    """(rows, length), as are the next two."""
    depths: Indexes
    treatment_ids: Indexes
    treatments: list[Treatment]
    """The first does nothing."""
    sees: npt.NDArray[np.bool_]
    """(rows, length, length): each node sees itself and its ancestors. Padding sees itself."""
    scored: Indexes
    ends: Indexes
    vectors: Indexes

    def hidden(self) -> npt.NDArray[np.bool_]:
        """(rows, length, length): whether a node's treatment hides the depth at which another stands."""
        table = np.zeros((len(self.treatments), self.depths.shape[1]), np.bool_)
        for index, treatment in enumerate(self.treatments):
            table[index, list(treatment.hidden)] = True
        hidden: npt.NDArray[np.bool_] = table[self.treatment_ids[:, :, None], self.depths[:, None, :]]
        return hidden


class Packer:
    """Deals trees into batches: the largest first, with the gaps filled by the largest that fit."""

    def __init__(self, trees: Sequence[Tree], width: int, *, share_rows: bool) -> None:
        self._width, self._share_rows = width, share_rows
        self._waiting: dict[int, list[Tree]] = defaultdict(list)
        """By size."""
        self.put_back(trees)

    def __bool__(self) -> bool:
        return any(self._waiting.values())

    def put_back(self, trees: Sequence[Tree]) -> None:
        for tree in trees:
            self._waiting[len(tree)].append(tree)

    def next_batch(self, max_pieces: int, max_reads: int) -> Layout:
        """At least one tree, and as many more as the two budgets allow, in rows of the cheapest length."""
        sizes = sorted(size for size, trees in self._waiting.items() if trees)
        longest = max(sizes[-1], min(2 * sizes[-1], max_pieces)) if self._share_rows else sizes[-1]
        lengths = np.unique(np.linspace(sizes[-1], longest, _N_TRIALS, dtype=int)).tolist()
        rows: list[list[Tree]] = []
        n_reads = 0
        for row in min((self._plan(sizes.copy(), length, max_pieces) for length in lengths), key=self._cost):
            rows.append([self._waiting[size].pop() for size in row])
            n_reads += sum(len({read[0] for read in (*tree.scored, *tree.ends)}) for tree in rows[-1])
            if n_reads >= max_reads:
                break
        return _lay_out(rows)

    def _plan(self, sizes: list[int], length: int, max_pieces: int) -> list[list[int]]:
        """The sizes of the trees in each row."""
        left = {size: len(self._waiting[size]) for size in sizes}
        rows: list[list[int]] = []
        while sizes and len(rows) < max(1, max_pieces // length):
            rows.append([])
            room = length
            while n_fitting := bisect.bisect_right(sizes, room):
                rows[-1].append(size := sizes[n_fitting - 1])
                room = (room - size) * self._share_rows
                left[size] -= 1
                if not left[size]:
                    sizes.remove(size)
        return rows

    def _cost(self, rows: list[list[int]]) -> float:
        """Work for each useful piece. Attention over three times the width costs about as much as the rest."""
        length = max(map(sum, rows))
        return (len(rows) * length * (1 + length / (3 * self._width)) + _BATCH_OVERHEAD) / sum(map(sum, rows))


def _lay_out(rows: list[list[Tree]]) -> Layout:
    length = max(sum(map(len, row)) for row in rows)
    pieces, depths, treatment_ids, parents = np.zeros((4, len(rows) * length), np.int64)
    treatments: dict[Treatment | None, int] = {None: 0}
    scored, ends, vectors = [], [], []
    for row_index, row in enumerate(rows):
        start = row_index * length
        for tree in row:
            span = np.s_[start : start + len(tree)]
            own_parents, pieces[span], own_treatments = zip(*tree.nodes, strict=True)
            parents[span], depths[span] = np.add(own_parents, start), tree.depths
            if any(own_treatments):
                treatment_ids[span] = [treatments.setdefault(own, len(treatments)) for own in own_treatments]
            scored += [(node + start, piece, path) for node, piece, path in tree.scored]
            ends += [(node + start, path) for node, path in tree.ends]
            vectors += [(node + start, output) for node, output in tree.vectors]
            start += len(tree)
    sees = np.tile(np.eye(length, dtype=np.bool_), (len(rows), 1))
    for depth in range(1, depths.max() + 1):
        level = np.flatnonzero(depths == depth)
        sees[level] |= sees[parents[level]]
    return Layout(
        trees=[tree for row in rows for tree in row],
        pieces=pieces.reshape(-1, length),
        depths=depths.reshape(-1, length),
        treatment_ids=treatment_ids.reshape(-1, length),
        treatments=[treatment or Treatment() for treatment in treatments],
        sees=sees.reshape(-1, length, length),
        scored=np.array(scored, np.int64).reshape(-1, 3),
        ends=np.array(ends, np.int64).reshape(-1, 2),
        vectors=np.array(vectors, np.int64).reshape(-1, 2),
    )
