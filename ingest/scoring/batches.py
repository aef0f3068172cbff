"""What a back end is asked: a batch of items, and the ways to score each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from agreebase.ingest.arrays import Columns, Flags, Integers, Matrix, Ragged, Strings, strings


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to the states of a layer: x becomes x - ((x - mean) @ read) @ write."""

    layer: int
    mean: Matrix
    read: Matrix
    """(width, rank)"""
    write: Matrix
    """(rank, width)"""

    def applied(self, states: Matrix) -> Matrix:
        return (states - ((states - self.mean) @ self.read) @ self.write).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Patch:
    """The states of a layer become those of the item's donor: whole, or along one direction."""

    layer: int
    donor: int = 0
    """Which of the item's donors: 0 has the other value, and 1 is the control."""
    direction: Matrix | None = None
    """(width,), of length 1."""


Scope = frozenset[tuple[int, int | None]]
"""Where a mask applies: (block, head) pairs, numbered from 1. A head of None is all the block's heads."""


class Treatment(NamedTuple):
    """What is done to some words: they are hidden; or, given an `edit`, changed."""

    name: str
    scope: Scope | None = None
    """None for every block and head."""
    edit: Edit | Patch | None = None


UNMASKED = Treatment("none")
"""Under this treatment alone, a pair is also scored as two whole sentences."""


@dataclass(frozen=True)
class Items(Columns):
    item_id: Integers
    """0 for a sentence that is here only for the surprisal of its words."""
    sentence_id: Integers
    text: Strings
    wrong_form: Strings
    wrong_text: Strings
    target_position: Integers
    """From 1; 0 for a pair that is compared as whole sentences alone."""
    target_end_position: Integers
    word_starts: Ragged
    """The first character of each word. The words of a contraction share theirs."""
    word_ends: Ragged


@dataclass(frozen=True)
class Variants(Columns):
    """A row is one item under one treatment: what gets a margin."""

    item: Integers
    """Its row of the batch's items."""
    treatment: Integers
    """Its place among the batch's treatments."""
    words: Ragged
    """The positions of the words to treat. With none, the item is scored as it is."""


@dataclass(frozen=True)
class Versions(Columns):
    """A row is a text to score word by word: a sentence as it is written, or an item's wrong version."""

    item: Integers
    """Its row of the batch's items."""
    is_wrong: Flags
    text: Strings
    word_starts: Ragged
    word_ends: Ragged
    token_positions: Ragged
    """Each word's position in the sentence as it is written; 0 for a word that the wrong version changes."""

    @classmethod
    def empty(cls) -> Self:
        return cls(
            np.zeros(0, np.int64), np.zeros(0, np.bool_), strings([]), *[Ragged.empty(0)] * 3
        )


@dataclass(frozen=True)
class Donors(Columns):
    """A row is one donor of one item."""

    item: Integers
    """Its row of the batch's items."""
    number: Integers
    """As in `Patch.donor`."""
    context: Items
    """The donor's sentence, with the item's own two forms in place of its target."""
    positions: Ragged
    """For each of the item's words, the position of the donor's word that it takes after; 0 if there is none."""


@dataclass(frozen=True)
class Batch:
    """One shard's worth of work. The items of a sentence are in one batch."""

    items: Items
    variants: Variants
    treatments: Sequence[Treatment]
    layers: Sequence[int] = ()
    """Those at which to keep each word's vector."""
    judges_baselines: bool = False
    """Whether each variant's baseline is stored as a decision of its own, as in an intervention."""
    versions: Versions = field(default_factory=Versions.empty)
    context: str | None = None
    """With `pll`: the settings of a masked model's run."""
    pll: str | None = None
    donors: Donors | None = None
    """With these, every treatment is a patch."""

    def only(self, is_chosen: Flags) -> "Batch":
        """These variants with their items, and neither vectors nor surprisal."""
        variants = self.variants[is_chosen]
        rows, item = np.unique(variants.item, return_inverse=True)
        variants = replace(variants, item=item)
        if (donors := self.donors) is not None:
            donors = donors[np.isin(donors.item, rows)]
            donors = replace(donors, item=np.searchsorted(rows, donors.item))
        return replace(
            self,
            items=self.items[rows],
            variants=variants,
            layers=(),
            versions=Versions.empty(),
            donors=donors,
        )
