"""Dealing trees into rows with little padding, and rows into passes of a few shapes."""

import bisect
from collections import Counter
from typing import NamedTuple

import numpy as np

from agreebase.ingest.arrays import Integers, Ragged
from agreebase.ingest.models.devices import Budget

_N_LENGTHS_TRIED = 8
PASS_OVERHEAD = 100
"""Reading all the weights once costs about as much as this many pieces."""


class Shape(NamedTuple):
    """Of the input of one forward pass."""

    n_rows: int
    length: int


_Rows = list[tuple[list[int], int]]
"""The sizes of the trees in a row, and how many such rows there are."""


def pack(
    sizes: Integers, budget: Budget, *, shares_rows: bool, n_reserved: int = 0
) -> tuple[list[Shape], Ragged]:
    """The shape of each pass, and the trees of each row. Each row keeps `n_reserved` places for itself."""
    waiting, shapes = Counter(sizes.tolist()), []
    dealt: list[list[int]] = []
    while waiting:
        longest = max(waiting) + n_reserved
        n_steps = -(-longest // budget.length_step)
        most = (
            max(n_steps, min(2 * n_steps, budget.max_pieces // budget.length_step))
            if shares_rows
            else n_steps
        )
        tried = range(n_steps, most + 1, (most - n_steps) // _N_LENGTHS_TRIED + 1)
        lengths = [max(longest, min(n * budget.length_step, budget.max_length)) for n in tried]
        plans = {
            length: _fill(
                waiting,
                length - n_reserved,
                max(1, budget.max_pieces // length),
                shares_rows=shares_rows,
            )
            for length in lengths
        }
        length = min(plans, key=lambda length: _cost(plans[length], length, budget))
        rows = [row for row, times in plans[length] for _ in range(times)]
        waiting -= Counter(size for row in rows for size in row)
        shapes.append(Shape(_padded(len(rows), length, budget), length))
        dealt += rows + [[]] * (shapes[-1].n_rows - len(rows))
    places = Ragged.of(dealt)
    trees = np.empty_like(places.values)
    trees[np.argsort(places.values, kind="stable")] = np.argsort(sizes, kind="stable")
    return shapes, places.with_values(trees)


def _fill(waiting: Counter[int], length: int, n_rows: int, *, shares_rows: bool) -> _Rows:
    """The largest tree first, and in the gap that it leaves the largest that fit."""
    left, sizes = dict(waiting), sorted(waiting)
    rows: _Rows = []
    while sizes and n_rows:
        row, room = [], length
        while n_fitting := bisect.bisect_right(sizes, room):
            row.append(size := sizes[n_fitting - 1])
            room = room - size if shares_rows else -1
            left[size] -= 1
            if not left[size]:
                del sizes[n_fitting - 1]
        n_more = min(n_rows - 1, *(left[size] // row.count(size) for size in row))
        for size in row if n_more else ():
            left[size] -= n_more
            if not left[size]:
                sizes.remove(size)
        rows.append((row, 1 + n_more))
        n_rows -= 1 + n_more
    return rows


def _padded(n_rows: int, length: int, budget: Budget) -> int:
    full = max(1, budget.max_pieces // length)
    return min(full, 1 << (n_rows - 1).bit_length()) if budget.pads_rows else n_rows


def _cost(rows: _Rows, length: int, budget: Budget) -> float:
    """Work for each useful piece. Attention over one and a half times the width costs about as much as the rest."""
    n_places = _padded(sum(times for _, times in rows), length, budget) * length
    work = n_places * (1 + length / (1.5 * budget.width)) + PASS_OVERHEAD
    return work / sum(sum(row) * times for row, times in rows)
