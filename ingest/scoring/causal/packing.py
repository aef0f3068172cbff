"""Dealing trees into rows with little padding, and rows into passes of a few shapes."""

import bisect
import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from agreebase.ingest.arrays import Integers, Ragged
from agreebase.ingest.models.devices import Budget
from agreebase.ingest.scoring.layout import PASS_OVERHEAD, Shape

_N_LENGTHS_TRIED = 8


class _LikeRows(NamedTuple):
    """Some rows of a pass, each of which holds trees of the same sizes."""

    sizes: list[int]
    n_rows: int


def pack(
    sizes: Integers, budget: Budget, *, shares_rows: bool, n_reserved: int = 0
) -> tuple[list[Shape], Ragged]:
    """Deal trees into passes. Each pass takes the length at which it wastes least.

    Args:
        sizes: The number of nodes in each tree.
        budget: What one pass may hold.
        shares_rows: Whether a row may hold several trees.
        n_reserved: How many nodes of each row are kept free of trees.

    Returns:
        The shape of each pass, and for each row of all the passes the indexes of its trees.
    """
    waiting = Counter(sizes.tolist())
    shapes = []
    all_rows: list[list[int]] = []
    while waiting:
        plans = {}
        for length in _lengths_to_try(max(waiting) + n_reserved, budget, shares_rows=shares_rows):
            n_rows = _most_rows(length, budget)
            plans[length] = _fill(waiting, length - n_reserved, n_rows, shares_rows=shares_rows)
        length = min(plans, key=lambda length: _cost(plans[length], length, budget))
        rows = [like.sizes for like in plans[length] for _ in range(like.n_rows)]
        waiting -= Counter(size for row in rows for size in row)
        shape = Shape(_with_padding(len(rows), length, budget), length)
        shapes.append(shape)
        all_rows += rows + [[]] * (shape.n_rows - len(rows))

    # So far a row has only sizes. The trees of each size take those slots in turn.
    slots = Ragged.of(all_rows)
    trees = np.empty_like(slots.values)
    trees[np.argsort(slots.values, kind="stable")] = np.argsort(sizes, kind="stable")
    return shapes, slots.with_values(trees)


def _lengths_to_try(longest: int, budget: Budget, *, shares_rows: bool) -> list[int]:
    """Return lengths for a row, from that of the longest tree up to twice that if trees share."""
    step = budget.length_step
    fewest_steps = math.ceil(longest / step)
    most_steps = fewest_steps
    if shares_rows:
        most_steps = max(fewest_steps, min(2 * fewest_steps, budget.max_pieces // step))
    stride = (most_steps - fewest_steps) // _N_LENGTHS_TRIED + 1
    tried = range(fewest_steps, most_steps + 1, stride)
    return [max(longest, min(n_steps * step, budget.max_length)) for n_steps in tried]


def _fill(waiting: Counter[int], length: int, n_rows: int, *, shares_rows: bool) -> list[_LikeRows]:
    """Fill up to `n_rows`, each with the largest tree and then the largest that fit beside it."""
    n_left = dict(waiting)
    sizes = sorted(waiting)
    plan = []
    while sizes and n_rows:
        row = []
        room = length
        while n_fitting := bisect.bisect_right(sizes, room):
            size = sizes[n_fitting - 1]
            row.append(size)
            n_left[size] -= 1
            if not n_left[size]:
                del sizes[n_fitting - 1]
            if not shares_rows:
                break
            room -= size

        # The same row is repeated for as long as there are trees for it.
        n_repeats = min(n_rows - 1, *(n_left[size] // row.count(size) for size in row))
        if n_repeats:
            for size in row:
                n_left[size] -= n_repeats
                if not n_left[size]:
                    sizes.remove(size)
        plan.append(_LikeRows(row, 1 + n_repeats))
        n_rows -= 1 + n_repeats
    return plan


def _most_rows(length: int, budget: Budget) -> int:
    return max(1, budget.max_pieces // length)


def _with_padding(n_rows: int, length: int, budget: Budget) -> int:
    """Where shapes should recur, a pass is full or has a power of two of rows."""
    if not budget.pads_rows:
        return n_rows
    return min(_most_rows(length, budget), 1 << (n_rows - 1).bit_length())


def _cost(plan: list[_LikeRows], length: int, budget: Budget) -> float:
    """Return the work of a pass for each node that is not padding."""
    n_nodes = _with_padding(sum(like.n_rows for like in plan), length, budget) * length
    # Attention over one and a half times the model's width costs about as much as all the rest.
    work = n_nodes * (1 + length / (1.5 * budget.width)) + PASS_OVERHEAD
    return work / sum(sum(like.sizes) * like.n_rows for like in plan)
