"""Ragged arrays, against Python's lists."""

import doctest

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from agreebase.ingest import arrays
from agreebase.ingest.arrays import Ragged

ROWS = st.lists(st.integers(0, 2), max_size=6)


def common_prefix_length(one, other):
    return max(n for n in range(min(len(one), len(other)) + 1) if one[:n] == other[:n])


@given(st.lists(st.tuples(ROWS, ROWS), min_size=1, max_size=8))
@settings(deadline=None)
def test_ragged_arrays_do_what_lists_do(pairs):
    rows = [row for row, _ in pairs]
    lists = Ragged.of(rows)
    others = Ragged.of([other for _, other in pairs])
    assert lists[np.arange(len(rows))[::-1]].tolist() == rows[::-1]
    assert lists.filter(lists.values > 0).tolist() == [list(filter(None, row)) for row in rows]
    assert lists.truncated(lists.lengths // 2).tolist() == [row[: len(row) // 2] for row in rows]
    assert lists.first(lists.values == 2).tolist() == [[*row, 2].index(2) for row in rows]
    assert lists.joined(others).tolist() == [row + other for row, other in pairs]
    assert lists.equals(others).tolist() == [row == other for row, other in pairs]
    expected = [common_prefix_length(*pair) for pair in pairs]
    assert lists.common_prefix_lengths(others).tolist() == expected


def test_the_example_is_true():
    failed, attempted = doctest.testmod(arrays)
    assert attempted
    assert not failed
