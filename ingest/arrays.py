"""Tables of numpy columns, some of which hold a list in each row."""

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
"""Python's own strings. Where there is none, the string is empty."""


def strings(values: Iterable[str]) -> Strings:
    return np.fromiter(values, np.object_)


@dataclass(frozen=True)
class Ragged:
    """A list of integers in each row, laid end to end as in Arrow: row i is `values[offsets[i] : offsets[i + 1]]`."""

    values: Integers
    offsets: Integers

    @classmethod
    def of_lengths(cls, values: Integers, lengths: Integers) -> Self:
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @classmethod
    def of(cls, lists: Sequence[Sequence[int]]) -> Self:
        values = np.fromiter(itertools.chain.from_iterable(lists), np.int64)
        return cls.of_lengths(values, np.fromiter(map(len, lists), np.int64))

    @classmethod
    def empty(cls, n_rows: int) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(n_rows + 1, np.int64))

    @classmethod
    def ranges(cls, starts: Integers, stops: Integers) -> Self:
        """Row i is `range(starts[i], stops[i])`."""
        lengths = np.maximum(stops - starts, 0)
        values = np.repeat(starts + lengths - np.cumsum(lengths), lengths)
        values += np.arange(len(values))
        return cls.of_lengths(values, lengths)

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> Self:
        values, lengths = [part.values for part in parts], [part.lengths for part in parts]
        return cls.of_lengths(np.concatenate(values), np.concatenate(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: Integers | Flags) -> "Ragged":
        return self.heads(rows, self.lengths[rows])

    def heads(self, rows: Integers | Flags, lengths: Integers) -> "Ragged":
        """The first `lengths` values of these rows."""
        starts = self.offsets[:-1][rows]
        indexes = Ragged.ranges(starts, starts + lengths)
        return indexes.with_values(self.values[indexes.values])

    @cached_property
    def lengths(self) -> Integers:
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
        values: Integers = self.values[self.offsets[rows] + places]
        return values

    def with_values(self, values: Integers) -> "Ragged":
        return Ragged(values, self.offsets)

    def filter(self, is_kept: Flags) -> "Ragged":
        """The same rows, with only the flagged values."""
        kept = np.flatnonzero(is_kept)
        return Ragged(self.values[kept], np.searchsorted(kept, self.offsets))

    def joined(self, other: "Ragged") -> "Ragged":
        """Each row, followed by the same row of the other."""
        return Ragged(
            np.insert(self.values, self.offsets[1:][other.rows], other.values),
            self.offsets + other.offsets,
        )

    def count(self, flags: Flags) -> Integers:
        """How many values of each row are flagged."""
        return self.filter(flags).lengths

    def any(self, flags: Flags) -> Flags:
        return self.count(flags) > 0

    def first(self, flags: Flags) -> Integers:
        """The place of each row's first flagged value; its length if it has none."""
        flagged = np.append(np.flatnonzero(flags), len(self.values))
        starts = self.offsets[:-1]
        places: Integers = np.minimum(
            flagged[np.searchsorted(flagged, starts)] - starts, self.lengths
        )
        return places

    def spread(self, is_filled: Flags) -> "Ragged":
        """These rows where `is_filled` is true, and empty ones between them."""
        lengths = np.zeros(len(is_filled), np.int64)
        lengths[is_filled] = self.lengths
        return Ragged.of_lengths(self.values, lengths)

    def n_shared(self, other: "Ragged") -> Integers:
        """How many values each row starts with in common with the same row of `other`."""
        every, lengths = np.arange(len(self)), np.minimum(self.lengths, other.lengths)
        own = self.heads(every, lengths)
        return own.first(own.values != other.heads(every, lengths).values)

    def equals(self, other: "Ragged") -> Flags:
        is_equal: Flags = self.n_shared(other) == np.maximum(self.lengths, other.lengths)
        return is_equal

    def keys(self) -> list[bytes]:
        """For hashing and sorting: a row's key starts with another's if, and only if, the row does."""
        whole = self.values.tobytes()
        return [
            whole[start:stop]
            for start, stop in itertools.pairwise((self.offsets * self.values.itemsize).tolist())
        ]


@dataclass(frozen=True)
class Columns:
    """A table: each field is an array or a `Ragged`, and all have the same number of rows."""

    def _columns(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def __len__(self) -> int:
        return len(self._columns()[0])

    def __getitem__(self, rows: Integers | Flags) -> Self:
        return type(self)(*(column[rows] for column in self._columns()))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(part._columns() for part in parts), strict=True)
        return cls(
            *(
                Ragged.concatenate(own) if isinstance(own[0], Ragged) else np.concatenate(own)
                for own in columns
            )
        )
