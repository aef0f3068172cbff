"""Activation patching, in two rounds of sequences.

The *base* is the item whose states are replaced. The *source* is its donor's sentence, read with
the item's own two forms. The first round runs the sources and keeps their states. The second runs
the bases, with some of those states put in, and untreated for their baselines.

This module has the steps that all models share. A subclass says which pieces can be patched, and
which of the source's sequences they take their states from.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np

from agreebase.ingest.arrays import Columns, Flags, Floats, Integers, Matrix, Ragged, tag_with_rows
from agreebase.ingest.scoring.alignment import (
    Alignment,
    Forms,
    FormScores,
    VariantPlan,
    first_reasons,
    places_of_word,
    spread_with_nan,
)
from agreebase.ingest.scoring.batches import Batch, Donors, Patch, Result, VectorRows
from agreebase.ingest.scoring.layout import Readings, SequencesT

# Reasons for leaving a patch out. Warehouses store these texts.
DONOR_UNREAD = "the model cannot read the item's forms after its donor's context"
NO_OWN_PIECE = "the word, or its donor's, has no piece apart from the target's"


@dataclass(frozen=True)
class Matches(Columns):
    """A row lists the pieces of a base that have a counterpart in its source.

    Attributes:
        position: The position of each piece's word in the base.
        base_place: The piece's place in the base.
        source_place: The place of its counterpart in the source.
    """

    position: Ragged
    base_place: Ragged
    source_place: Ragged


class Patching(ABC, Generic[SequencesT]):
    """A batch of patches as one model reads it.

    Args:
        batch: A batch whose treatments are all patches.
        donors: Its donors.
        align: What aligns a batch for this model.

    Attributes:
        layers: The layers that are patched, whose states the first round must keep.
        first_round: The sources' sequences.
        patched: The patched sequences of the bases. A sequence's `owner` is its variant.
        plain: The untreated sequences of the bases that have a patched one.
        second_round: The patched sequences, followed by the untreated ones.
    """

    def __init__(
        self, batch: Batch, donors: Donors, align: Callable[[Batch], Alignment[SequencesT]]
    ) -> None:
        self._batch = batch
        self._patches = [edit for _, _, edit in batch.treatments if isinstance(edit, Patch)]
        asked = np.unique(batch.variants.treatment).tolist()
        self.layers = sorted({self._patches[index].layer for index in asked})

        no_variants = batch.variants[np.zeros(len(batch.variants), np.bool_)]
        bare = replace(batch, variants=no_variants, donors=None)
        self._base = align(bare)  # It has a row for each item,
        self._source = align(replace(bare, items=donors.context))  # and this for each donor.

        # From here on, a donor is an index among the usable ones.
        self._source_rows = np.flatnonzero(self._is_usable(donors))  # (donors,)
        self._donors = donors[self._source_rows]

        # The two have the same owners, which are donors, in the same order.
        self._source_forms = self._source.forms(self._source_rows)
        base_forms = self._base.forms(self._donors.item)
        matches = self._match_sequences(self._match_words(), base_forms)
        self.first_round, base_forms = self._ask_for_states(base_forms, matches)

        donor, self._first_donor = self._donors_of_variants()
        has_donor = (donor >= 0) & (self._first_donor >= 0)  # (variants,)
        patched = self._patch(base_forms, matches, donor, has_donor)
        self._plan = self._plan_variants(patched, has_donor)
        self.patched = patched[self._plan.has_forms[patched.owner]]

        self.plain = self._base.forms(self._plan.plain_items)
        parts = [self.patched.sequences, self.plain.sequences]
        self.second_round = self.plain.sequences.concatenate(parts)

    @abstractmethod
    def _corresponds(self, donors: Donors) -> Flags:
        """Flag those of all the batch's donors whose sequences correspond to their items'."""

    @abstractmethod
    def _is_context(self, from_form: Integers, n_form_pieces: Integers) -> Flags:
        """Flag the pieces that the forms are read with, and that are no part of them.

        Args:
            from_form: Each piece's place, counted from the correct form's first piece.
            n_form_pieces: For each piece, how many pieces that form has.
        """

    @abstractmethod
    def _match_sequences(self, by_donor: Matches, base_forms: Forms[SequencesT]) -> Matches:
        """Return a row for each of the bases' sequences, from a row for each donor."""

    @abstractmethod
    def _states_needed(self, base_forms: Forms[SequencesT]) -> tuple[Integers, Integers]:
        """Say which states the first round must keep.

        Returns:
            For each of the sources' sequences, the number of places of its base for which it keeps
            a state. For each of the bases' sequences, the source's sequence that keeps its states.
        """

    @abstractmethod
    def _can_reach_target(self, positions: Integers, target_positions: Integers) -> Flags:
        """Flag the words at these positions whose states can bear on their targets."""

    def _is_usable(self, donors: Donors) -> Flags:
        is_base_read = (self._base.outcomes.reason == "")[donors.item]
        is_source_read = self._source.outcomes.reason == ""
        is_usable: Flags = is_base_read & is_source_read & self._corresponds(donors)
        return is_usable

    def _match_words(self) -> Matches:
        """Return a row for each donor, with the pieces of the words around the target.

        Two words' pieces are matched from the last one backwards. If the base's word has more, its
        first pieces all take the source's first.
        """
        donors = self._donors
        has_counterpart = donors.positions.values > 0
        words = donors.positions.filter(has_counterpart)  # Their positions in the source.
        base_positions = donors.positions.places[has_counterpart] + 1  # (words,)
        base_rows = donors.item[words.rows]  # (words,)
        source_rows = self._source_rows[words.rows]  # (words,)

        # These have a row for each word, with the places of its pieces.
        in_base = places_of_word(self._batch.items, self._base.pieces, base_rows, base_positions)
        in_base = self._only_context(self._base, base_rows, in_base)
        source_pieces = self._source.pieces[self._source_rows]
        in_source = places_of_word(donors.context, source_pieces, words.rows, words.values)
        in_source = self._only_context(self._source, source_rows, in_source)
        in_base = in_base.filter((in_source.lengths > 0)[in_base.rows])

        word = in_base.rows  # (pieces,)
        n_extra = in_source.lengths[word] - in_base.lengths[word]
        counterparts = in_source.at(word, (n_extra + in_base.places).clip(0))
        places = in_base.merged_by(words)
        return Matches(
            position=places.with_values(base_positions[word]),
            base_place=places,
            source_place=places.with_values(counterparts),
        )

    def _only_context(
        self, alignment: Alignment[SequencesT], rows: Integers, places: Ragged
    ) -> Ragged:
        """Filter lists of places, each of which is in one of these rows of an alignment."""
        row = rows[places.rows]  # (pieces,)
        from_form = places.values - alignment.prefix_lengths[row]
        return places.filter(self._is_context(from_form, alignment.outcomes.n_pieces_correct[row]))

    def _ask_for_states(
        self, base_forms: Forms[SequencesT], matches: Matches
    ) -> tuple[SequencesT, Forms[SequencesT]]:
        """Return the first round, and the bases with the rows at which their states will be.

        A source keeps one state for each place of its base, so that a patch finds a piece's state
        by adding its place to `first_source_row`. A place with no counterpart gets the state of
        place 0, and is never patched.
        """
        n_states, keeper = self._states_needed(base_forms)  # Both are (sequences,).
        wanted = Ragged.of_lengths(np.zeros(n_states.sum(), np.int64), n_states)
        first_rows = wanted.offsets[keeper]
        matched_rows = first_rows[matches.base_place.rows] + matches.base_place.values
        wanted.values[matched_rows] = matches.source_place.values
        sources = replace(self._source_forms.sequences, vector_places=wanted)
        bases = replace(base_forms.sequences, first_source_row=first_rows)
        return sources, replace(base_forms, sequences=bases)

    def _donors_of_variants(self) -> tuple[Integers, Integers]:
        """Return the donor that each variant takes from, and its item's donor 0. None is -1."""
        donors = self._donors
        variants = self._batch.variants
        numbers = np.array([patch.donor for patch in self._patches])  # (treatments,)
        table = np.full((len(self._batch.items), 1 + numbers.max()), -1)  # (items, numbers)
        is_asked = donors.number <= numbers.max()
        table[donors.item[is_asked], donors.number[is_asked]] = np.flatnonzero(is_asked)
        return table[variants.item, numbers[variants.treatment]], table[variants.item, 0]

    def _patch(
        self, base_forms: Forms[SequencesT], matches: Matches, donor: Integers, has_donor: Flags
    ) -> Forms[SequencesT]:
        """Give each variant the base's sequences for its donor, with its words' pieces treated."""
        variants = self._batch.variants
        sequences_by_donor = Ragged.of_lengths(
            np.argsort(base_forms.owner, kind="stable"),
            np.bincount(base_forms.owner, minlength=len(self._donors)),
        )
        taken = sequences_by_donor[donor[has_donor]]
        variant = np.flatnonzero(has_donor)[taken.rows]  # (patched sequences,)
        copies = base_forms[taken.values]

        positions = matches.position[taken.values]
        is_chosen = np.isin(
            tag_with_rows(positions.values, variant[positions.rows]),
            tag_with_rows(variants.words.values, variants.words.rows),
        )
        treated = matches.base_place[taken.values].filter(is_chosen)
        treatment = variants.treatment[variant]
        sequences = replace(copies.sequences, treatment=treatment, treated=treated)
        return replace(copies, sequences=sequences, owner=variant)

    def _plan_variants(self, patched: Forms[SequencesT], has_donor: Flags) -> VariantPlan:
        """Refuse the variants that lack a donor, or that should change something and cannot."""
        variants = self._batch.variants
        words = variants.words
        targets = self._batch.items.target_position[variants.item]
        should_matter = words.any(self._can_reach_target(words.values, targets[words.rows]))
        n_treated = np.bincount(patched.owner, patched.sequences.treated.lengths, len(variants))
        reason = first_reasons(
            (DONOR_UNREAD, ~has_donor), (NO_OWN_PIECE, should_matter & (n_treated == 0))
        )
        is_scored = reason == ""
        return VariantPlan(
            variants=variants,
            reason=reason,
            has_forms=is_scored,
            has_sentences=np.zeros(len(variants), np.bool_),
            plain_items=np.unique(variants.item[is_scored]),
            treated=np.flatnonzero(is_scored),
        )

    def result(self, first: Readings, second: Readings) -> Result:
        """Return the batch's result, from what the engine gave for the two rounds."""
        plan = self._plan
        n_patched = len(self.patched.sequences)
        patched = _form_scores(self.patched, len(plan.variants), second, slice(n_patched))
        plain = _form_scores(self.plain, len(plan.plain_items), second, slice(n_patched, None))
        sources = _form_scores(self._source_forms, len(self._donors), first, slice(None))
        donor_margins = sources.margin[self._first_donor[plan.has_forms]]
        no_words = np.zeros(0, np.int64)
        return Result(
            scores=plan.scores(plain, patched[plan.treated], sentence_margins=np.zeros(0)),
            items=self._base.outcomes,
            words=VectorRows(no_words, no_words, no_words),
            vectors={},
            donor_margins=spread_with_nan(donor_margins, plan.has_forms),
        )


def source_states(first_round: Readings) -> dict[int, Matrix]:
    """Return each layer's states from the first round, in the rows where patches look for them."""
    order = np.argsort(first_round.vector_order)
    return {layer: vectors[order] for layer, vectors in first_round.vectors.items()}


def _form_scores(forms: Forms[Any], n_owners: int, readings: Readings, part: slice) -> FormScores:
    """Return a row for each owner of some forms, whose sequences are this part of the readings."""

    def by_owner(sums: Floats, is_counted: Flags) -> Floats:
        return np.bincount(forms.owner, sums * is_counted, n_owners).astype(np.float64)

    pieces = readings.by_piece.sums[part]
    ends = readings.by_end.sums[part]
    return FormScores(
        correct=by_owner(pieces, ~forms.is_wrong),
        wrong=by_owner(pieces, forms.is_wrong),
        end_correct=by_owner(ends, ~forms.is_wrong),
        end_wrong=by_owner(ends, forms.is_wrong),
    )
