"""Tables of numpy columns, some of which are ragged: they hold a list in each row.

>>> lists = Ragged.of([[7, 8], [], [9]])
>>> lists.values, lists.offsets
(array([7, 8, 9]), array([0, 2, 2, 3]))
>>> lists.rows, lists.places
(array([0, 0, 2]), array([0, 1, 0]))

So `column[lists.rows]` repeats a column's entry for each value of its row, and
`lists.count(flags)` goes back from values to rows. That is how we do without loops over rows.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import numpy.typing as npt

Integers = npt.NDArray[np.int64]
Flags = npt.NDArray[np.bool_]
Floats = npt.NDArray[np.float64]
Matrix = npt.NDArray[np.float32]
Strings = npt.NDArray[np.object_]
"""An array of Python's own strings. A missing one is the empty string."""


def strings(values: Iterable[str]) -> Strings:
    """Return an array that holds these very strings, with no padding to the longest."""
    return np.fromiter(values, np.object_)


def tag_with_rows(values: Integers, rows: Integers) -> Integers:
    """Return each value with its row in the high bits.

    The results sort by row and then by value, so that one search or sort serves all the rows.
    """
    return values + (rows << 32)


@dataclass(frozen=True)
class Ragged:
    """A list of integers in each row, laid end to end as in Arrow.

    Row i is `values[offsets[i] : offsets[i + 1]]`. An argument named `flags` or `is_kept` has an
    entry for each value.
    """

    values: Integers
    offsets: Integers

    @classmethod
    def of_lengths(cls, values: Integers, lengths: Integers) -> Self:
        """Cut `values` into rows of these lengths."""
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @classmethod
    def of(cls, lists: Sequence[Sequence[int]]) -> Self:
        """Make a row of each of Python's lists."""
        values = np.fromiter(itertools.chain.from_iterable(lists), np.int64)
        return cls.of_lengths(values, np.fromiter(map(len, lists), np.int64))

    @classmethod
    def empty(cls, n_rows: int) -> Self:
        """Make this many rows, with no value in any."""
        return cls(np.zeros(0, np.int64), np.zeros(n_rows + 1, np.int64))

    @classmethod
    def ranges(cls, starts: Integers, stops: Integers) -> Self:
        """Make the array whose row i is `range(starts[i], stops[i])`."""
        lengths = np.maximum(stops - starts, 0)
        values = np.repeat(starts + lengths - np.cumsum(lengths), lengths)
        values += np.arange(len(values))
        return cls.of_lengths(values, lengths)

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> Self:
        """Put the rows of several arrays one after another."""
        values = np.concatenate([part.values for part in parts])
        lengths = np.concatenate([part.lengths for part in parts])
        return cls.of_lengths(values, lengths)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: Integers | Flags) -> "Ragged":
        return self.heads(rows, self.lengths[rows])

    @cached_property
    def lengths(self) -> Integers:
        """The number of values in each row."""
        return np.diff(self.offsets)

    @cached_property
    def rows(self) -> Integers:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def places(self) -> Integers:
        """The place of each value in its row, from 0."""
        return np.arange(len(self.values)) - self.offsets[self.rows]

    def at(self, rows: Integers, places: Integers) -> Integers:
        """Return the value at each of these places of these rows."""
        values: Integers = self.values[self.offsets[rows] + places]
        return values

    def heads(self, rows: Integers | Flags, lengths: Integers) -> "Ragged":
        """Return a copy of the chosen rows, each cut to one of these lengths."""
        starts = self.offsets[:-1][rows]
        indexes = Ragged.ranges(starts, starts + lengths)
        return indexes.with_values(self.values[indexes.values])

    def truncated(self, lengths: Integers) -> "Ragged":
        """Return a copy of all the rows, each cut to one of these lengths."""
        return self.heads(np.arange(len(self)), lengths)

    def with_values(self, values: Integers) -> "Ragged":
        """Return rows of the same lengths, which hold these values instead."""
        return Ragged(values, self.offsets)

    def filter(self, is_kept: Flags) -> "Ragged":
        """Return the same rows, with only the flagged values."""
        kept = np.flatnonzero(is_kept)
        return Ragged(self.values[kept], np.searchsorted(kept, self.offsets))

    def joined(self, other: "Ragged") -> "Ragged":
        """Return each row followed by the same row of `other`."""
        values = np.insert(self.values, self.offsets[1:][other.rows], other.values)
        return Ragged(values, self.offsets + other.offsets)

    def merged_by(self, groups: "Ragged") -> "Ragged":
        """Merge neighbouring rows. There is one for each value of `groups`, whose rows result."""
        return Ragged(self.values, self.offsets[groups.offsets])

    def spread(self, is_filled: Flags) -> "Ragged":
        """Return a row for each flag: the next of these rows if it is set, or else an empty one."""
        lengths = np.zeros(len(is_filled), np.int64)
        lengths[is_filled] = self.lengths
        return Ragged.of_lengths(self.values, lengths)

    def count(self, flags: Flags) -> Integers:
        """Return how many values of each row are flagged."""
        return self.filter(flags).lengths

    def any(self, flags: Flags) -> Flags:
        """Return whether each row has a flagged value."""
        return self.count(flags) > 0

    def first(self, flags: Flags) -> Integers:
        """Return the place of each row's first flagged value, or its length if it has none."""
        flagged = np.append(np.flatnonzero(flags), len(self.values))
        starts = self.offsets[:-1]
        next_flagged = flagged[np.searchsorted(flagged, starts)]
        places: Integers = np.minimum(next_flagged - starts, self.lengths)
        return places

    def common_prefix_lengths(self, other: "Ragged") -> Integers:
        """Return how many values each row starts with in common with the same row of `other`."""
        shorter = np.minimum(self.lengths, other.lengths)
        heads = self.truncated(shorter)
        return heads.first(heads.values != other.truncated(shorter).values)

    def equals(self, other: "Ragged") -> Flags:
        """Return whether each row is the same list as that row of `other`."""
        longer = np.maximum(self.lengths, other.lengths)
        is_equal: Flags = self.common_prefix_lengths(other) == longer
        return is_equal

    def tolist(self) -> list[list[int]]:
        """Return the rows as Python's lists."""
        edges = itertools.pairwise(self.offsets)
        return [self.values[start:stop].tolist() for start, stop in edges]

    def keys(self) -> list[bytes]:
        """Return the rows as bytes, for hashing and sorting.

        One key starts with another if, and only if, its row starts with the other's.
        """
        whole = self.values.tobytes()
        edges = (self.offsets * self.values.itemsize).tolist()
        return [whole[start:stop] for start, stop in itertools.pairwise(edges)]


@dataclass(frozen=True)
class Columns:
    """A table. Each field of a subclass is an array or a `Ragged`, and all have as many rows.

    It is indexed as an array is, by the numbers of rows or by a flag for each.
    """

    def _columns(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def __len__(self) -> int:
        return len(self._columns()[0])

    def __getitem__(self, rows: Integers | Flags) -> Self:
        return type(self)(*(column[rows] for column in self._columns()))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Put the rows of several tables one after another."""
        columns: list[Any] = []
        for chunks in zip(*(part._columns() for part in parts), strict=True):
            if isinstance(chunks[0], Ragged):
                columns.append(Ragged.concatenate(chunks))
            else:
                columns.append(np.concatenate(chunks))
        return cls(*columns)
