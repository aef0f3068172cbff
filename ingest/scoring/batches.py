"""What a back end is asked, a `Batch`, and what it answers, a `Result`. Nothing here needs torch.

A word's position counts from 1, and a character's offset from 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from agreebase.conventions import DEFAULT_CONVENTIONS, Conventions
from agreebase.ingest.arrays import (
    Columns,
    Flags,
    Floats,
    Integers,
    Matrix,
    Ragged,
    Strings,
    strings,
)


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to the states of a layer: x becomes x - ((x - mean) @ read) @ write."""

    layer: int
    mean: Matrix  # (width,)
    read: Matrix  # (width, rank)
    write: Matrix  # (rank, width)

    def applied(self, states: Matrix) -> Matrix:
        """Return these states, of shape (words, width), as the edit leaves them."""
        return (states - ((states - self.mean) @ self.read) @ self.write).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Patch:
    """A change to the states of a layer, which become those of the item's donor.

    Attributes:
        layer: The layer, where 0 is the input of the first block.
        donor: Which of the item's donors. Donor 0 has the other value, and 1 is the control.
        direction: A unit vector of shape (width,). With one, only the component along it is taken.
    """

    layer: int
    donor: int = 0
    direction: Matrix | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class ComponentPatch(Patch):
    """A change inside some blocks, where units of one component get the donor's values.

    Its `layer` is the first of those blocks. All the patches of a batch are of one component.

    Attributes:
        component: "attention", "mlp", "head", "neuron" or "mlp-dimension".
        units: By block, from 1, the indexes of its units, from 0. The first two components are
            one unit each.
        is_estimate: If true, nothing is patched. The result has `Attributions` for every unit of
            the model, and `units` lists every block. That holds for all of a batch or for none.
    """

    component: str
    units: Mapping[int, Integers]
    is_estimate: bool = False


Scope = frozenset[tuple[int, int | None]]
"""Where a mask applies: pairs of a block and a head, from 1. A head of None stands for all."""


class Treatment(NamedTuple):
    """What is done to some of an item's words. They are hidden by a mask, or changed by an edit.

    Attributes:
        name: The name of the condition or the intervention.
        scope: Where a mask applies. None is every block and head.
        edit: The change. Without one, this is a mask.
    """

    name: str
    scope: Scope | None = None
    edit: Edit | Patch | None = None


UNMASKED = Treatment("none")
"""Under this treatment alone, a pair is also scored as two whole sentences."""


@dataclass(frozen=True)
class Items(Columns):
    """A row is a sentence with its wrong form, its wrong version, or both.

    Attributes:
        item_id: 0 for a sentence that is here only for the surprisal of its words.
        wrong_text: The whole wrong sentence, if the item came as a pair.
        target_position: The target's first word. It is 0 for a pair that is compared as whole
            sentences alone.
        target_end_position: The target's last word.
        word_starts: The first character of each word. The words of a contraction share theirs.
        word_ends: The character after each word.
    """

    item_id: Integers
    sentence_id: Integers
    text: Strings
    wrong_form: Strings
    wrong_text: Strings
    target_position: Integers
    target_end_position: Integers
    word_starts: Ragged
    word_ends: Ragged

    @property
    def has_target(self) -> Flags:
        """Whether each item has two forms to compare at one place."""
        return self.target_position > 0

    @property
    def is_pair(self) -> Flags:
        """Whether each item has two whole sentences to compare."""
        is_pair: Flags = self.wrong_text != ""
        return is_pair


@dataclass(frozen=True)
class Variants(Columns):
    """A row is one item under one treatment, which is what gets a margin.

    Attributes:
        item: The item's row in the batch.
        treatment: The treatment's index in the batch.
        words: The positions of the words to treat. With none, the item is scored as it is.
    """

    item: Integers
    treatment: Integers
    words: Ragged


@dataclass(frozen=True)
class Versions(Columns):
    """A row is a text to score word by word: a sentence as written, or an item's wrong version.

    Attributes:
        item: The item's row in the batch.
        token_positions: Each word's position in the sentence as it is written. It is 0 for a word
            that the wrong version changes.
    """

    item: Integers
    is_wrong: Flags
    text: Strings
    word_starts: Ragged
    word_ends: Ragged
    token_positions: Ragged

    @classmethod
    def empty(cls) -> Self:
        """Return a table of no versions, for a batch that wants no surprisal."""
        nothing = Ragged.empty(0)
        return cls(
            np.zeros(0, np.int64), np.zeros(0, np.bool_), strings([]), nothing, nothing, nothing
        )


@dataclass(frozen=True)
class Donors(Columns):
    """A row is one donor of one item: another sentence, whose states a patch puts into the item.

    Attributes:
        item: The item's row in the batch.
        number: Which of the item's donors this is, as in `Patch.donor`.
        context: The donor's sentence, with the item's own two forms in place of its target.
        positions: For each of the item's words, the position of the donor's word whose states it
            takes, or 0 if there is none.
    """

    item: Integers
    number: Integers
    context: Items
    positions: Ragged


@dataclass(frozen=True)
class Batch:
    """One shard's worth of work. All the items of a sentence are in one batch.

    Attributes:
        layers: The layers at which to keep each word's vector.
        judges_baselines: Whether each variant's baseline is stored as a decision of its own, as in
            an intervention.
        context: The run's setting of that name, if its model has the choice.
        pll: The run's kind of pseudo-log-likelihood, if its model has the choice.
        conventions: The run's conventions.
        inspection: "attention" or "lens", to look inside the model. Such a batch has no variants.
        donors: The items' donors. In a batch that has them, every treatment is a patch.
    """

    items: Items
    variants: Variants
    treatments: Sequence[Treatment]
    layers: Sequence[int] = ()
    judges_baselines: bool = False
    versions: Versions = field(default_factory=Versions.empty)
    context: str | None = None
    pll: str | None = None
    conventions: Conventions = DEFAULT_CONVENTIONS
    inspection: str | None = None
    donors: Donors | None = None

    def only(self, is_chosen: Flags) -> "Batch":
        """Return a batch of the flagged variants, which asks for neither vectors nor surprisal."""
        variants = self.variants[is_chosen]
        kept_items, new_rows = np.unique(variants.item, return_inverse=True)
        donors = self.donors
        if donors is not None:
            donors = donors[np.isin(donors.item, kept_items)]
            donors = replace(donors, item=np.searchsorted(kept_items, donors.item))
        return replace(
            self,
            items=self.items[kept_items],
            variants=replace(variants, item=new_rows),
            layers=(),
            versions=Versions.empty(),
            donors=donors,
        )


@dataclass(frozen=True)
class Scores(Columns):
    """A row is the scores of one of a batch's variants, in nats. A number that it lacks is NaN.

    Attributes:
        reason: Why the treatment does not apply to the item. It is empty if it does.
        logp_correct: The log-probability of the correct form's pieces.
        logp_end_correct: The log-probability that the word ends after them, or 0 where that is
            not scored.
        sentence_margin: The log-probability of a pair's good sentence, less that of its bad one.
        baseline_margin: The item's margin with no treatment, in the same precision.
        is_rescored: Whether these are scores in float32 that have replaced those in 16 bits.
    """

    reason: Strings
    logp_correct: Floats
    logp_wrong: Floats
    logp_end_correct: Floats
    logp_end_wrong: Floats
    sentence_margin: Floats
    baseline_margin: Floats
    is_rescored: Flags

    @property
    def margin(self) -> Floats:
        """The log-probability of the correct form as a whole word, less that of the wrong one."""
        return (self.logp_correct + self.logp_end_correct) - (self.logp_wrong + self.logp_end_wrong)


@dataclass(frozen=True)
class ItemOutcomes(Columns):
    """A row is how the model read one of a batch's items.

    Attributes:
        reason: Why the item cannot be scored at all. It is empty if it can.
        n_unknown: How many of the words that the model read have an unknown piece.
        n_pieces_correct: How many pieces spell the correct form, or 0 without a target.
        n_pieces_wrong: The same for the wrong form.
        is_cut: Whether the sentence runs past the context window, so that its last words have no
            vector.
    """

    reason: Strings
    n_unknown: Integers
    n_pieces_correct: Integers
    n_pieces_wrong: Integers
    is_cut: Flags


@dataclass(frozen=True)
class VectorRows(Columns):
    """A row is the word that the same row of each layer's vectors belongs to.

    Its `item_id` is 0 where all the items of the sentence share the vector.
    """

    sentence_id: Integers
    position: Integers
    item_id: Integers


@dataclass(frozen=True)
class WordScores(Columns):
    """A row is a word of one of a batch's versions. One that has no score has NaN.

    Its `reason` says why the model could not score it. That is empty if it could, or if the word
    has no piece of its own.
    """

    reason: Strings
    n_pieces: Integers
    logp: Floats
    logp_end: Floats


class Attention(NamedTuple):
    """Where all the heads attend from one query of one item.

    Attributes:
        item: The item's row in the batch.
        query: "prediction", "target" or "wrong".
        weights: Of shape (blocks, heads, words + 2): on the start token, on each word, and on the
            closing token. It is NaN for one of which the query sees no piece.
        entropy: Of each head's weights on the pieces, in bits: (blocks, heads).
    """

    item: int
    query: str
    weights: Matrix
    entropy: Matrix


@dataclass(frozen=True)
class Lens(Columns):
    """A row is an item's margin as it is read from each layer.

    Attributes:
        item: The item's row in the batch.
        margins: Of shape (items, layers).
        piece_margins: The same without the word ends.
    """

    item: Integers
    margins: Floats
    piece_margins: Floats


class Attributions(NamedTuple):
    """For each variant that could be patched, what a patch of each unit is estimated to do.

    Attributes:
        item_id: The variant's item.
        estimates: Changes of its margin, of shape (variants, blocks, units).
    """

    item_id: Integers
    estimates: Matrix


@dataclass(frozen=True)
class Result:
    """All that a back end found for one batch.

    Attributes:
        vectors: For each layer that was asked for, a matrix with a row for each of `words`.
        inspected: What the batch's `inspection` saw, if any of its items could be read.
        donor_margins: For each variant of a batch with donors, the margin of the item's forms in
            the context of its donor 0.
    """

    scores: Scores
    items: ItemOutcomes
    words: VectorRows
    vectors: dict[int, Matrix]
    word_scores: WordScores | None = None
    inspected: list[Attention] | Lens | None = field(default=None, kw_only=True)
    donor_margins: Floats | None = None
    attributions: Attributions | None = None
