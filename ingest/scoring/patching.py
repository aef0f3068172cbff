"""A batch of patches as two rounds of sequences: the donors' contexts, whose states are kept, and then the items.

A donor's context is read with the item's own forms. So in a masked model, each cloze of the item has one of the donor
with the same mask tokens, and takes its states from that.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from agreebase.ingest.arrays import Columns, Floats, Integers, Matrix, Ragged
from agreebase.ingest.scoring.batches import Batch, Donors, Patch
from agreebase.ingest.scoring.forms import Aligned, Forms
from agreebase.ingest.scoring.results import Result, Scores, VectorRows
from agreebase.ingest.scoring.sequences import Readings
from agreebase.ingest.scoring.spelling import filled, first_reasons, places_of

DONOR_UNREAD = "the model cannot read the item's forms after its donor's context"
NO_OWN_PIECE = "the word, or its donor's, has no piece apart from the target's"


@dataclass(frozen=True)
class _Matches(Columns):
    """For each donor or each sequence: the item's pieces that have a match, with their words and their matches."""

    position: Ragged
    place: Ragged
    donor_place: Ragged


class Patching:
    def __init__(
        self, batch: Batch, donors: Donors, align: Callable[[Batch], Aligned], *, is_causal: bool
    ) -> None:
        variants, self._batch, self._is_causal = batch.variants, batch, is_causal
        bare = replace(batch, variants=variants[np.zeros(len(variants), np.bool_)], donors=None)
        self._own, self._lent = own, lent = align(bare), align(replace(bare, items=donors.context))
        is_usable = (own.outcomes.reason == "")[donors.item] & (lent.outcomes.reason == "")
        for name in () if is_causal else ("n_pieces_correct", "n_pieces_wrong"):
            is_usable &= getattr(own.outcomes, name)[donors.item] == getattr(lent.outcomes, name)
        self._rows, self._donors = np.flatnonzero(is_usable), donors[is_usable]

        self._lent_forms, hosts = lent.forms(self._rows), own.forms(self._donors.item)
        matches = self._matches(hosts)
        # In a causal model, both forms follow the same states.
        n_states = (
            own.fork[self._donors.item][hosts.owner] * ~hosts.is_wrong
            if is_causal
            else hosts.sequences.pieces.lengths
        )
        wanted = Ragged.of_lengths(np.zeros(n_states.sum(), np.int64), n_states)
        first_row = wanted.offsets[hosts.owner] if is_causal else wanted.offsets[:-1]
        wanted.values[first_row[matches.place.rows] + matches.place.values] = (
            matches.donor_place.values
        )
        self.contexts = replace(self._lent_forms.sequences, vector_places=wanted)
        """The first round."""

        patches = [own.edit for own in batch.treatments if isinstance(own.edit, Patch)]
        donor_of = np.full((len(batch.items), 1 + max(patch.donor for patch in patches)), -1)
        is_asked = self._donors.number < donor_of.shape[1]
        donor_of[self._donors.item[is_asked], self._donors.number[is_asked]] = np.flatnonzero(
            is_asked
        )
        donor = donor_of[
            variants.item, np.array([patch.donor for patch in patches])[variants.treatment]
        ]
        self._real_donor = donor_of[variants.item, 0]
        has_donor = (donor >= 0) & (self._real_donor >= 0)
        self.layers = sorted(
            {patches[index].layer for index in np.unique(variants.treatment).tolist()}
        )

        # A variant has each of its donor's sequences, with some of their matched pieces treated.
        by_donor = Ragged.of_lengths(
            np.argsort(hosts.owner, kind="stable"),
            np.bincount(hosts.owner, minlength=len(self._rows)),
        )
        taken = by_donor[donor[has_donor]]
        variant, host = np.flatnonzero(has_donor)[taken.rows], taken.values
        places, positions = matches.place[host], matches.position[host]
        chosen = variants.words.values + (variants.words.rows << 32)
        treated = places.filter(np.isin(positions.values + (variant[positions.rows] << 32), chosen))
        # What follows the target cannot reach it in a causal model: such a patch is no fault, and changes nothing.
        is_read = (
            variants.words.values < batch.items.target_position[variants.item][variants.words.rows]
        ) | (not is_causal)
        is_idle = variants.words.any(is_read) & (
            np.bincount(variant, treated.lengths, len(variants)) == 0
        )
        self._reason = first_reasons((DONOR_UNREAD, ~has_donor), (NO_OWN_PIECE, is_idle))
        sequences = replace(
            hosts.sequences[host],
            treatment=variants.treatment[variant],
            treated=treated,
            first_donor_row=first_row[host],
        )
        is_kept = ~is_idle[variant]
        self.patched = Forms(
            sequences[is_kept],
            variant[is_kept],
            hosts.is_wrong[host][is_kept],
            hosts.n_pieces[host][is_kept],
        )
        """A form's `owner` is its variant."""
        self._plain_items = np.unique(variants.item[self._reason == ""])
        self._plain = own.forms(self._plain_items)
        self.sequences = type(sequences).concatenate(
            [self.patched.sequences, self._plain.sequences]
        )  # type: ignore[list-item]
        """The second round."""

    def _matches(self, hosts: Forms) -> _Matches:
        """For each of these sequences. Two words' pieces are matched from the last one backwards.

        If the item's word has more, its first pieces all take the donor's first.
        """
        donors, own, lent = self._donors, self._own, self._lent
        words = donors.positions.filter(donors.positions.values > 0)
        positions = donors.positions.places[donors.positions.values > 0] + 1
        items, rows = donors.item[words.rows], self._rows[words.rows]
        places = self._outside_forms(
            own, places_of(self._batch.items, own.pieces, items, positions), items
        )
        given = self._outside_forms(
            lent, places_of(donors.context, lent.pieces[self._rows], words.rows, words.values), rows
        )
        places = places.filter((given.lengths > 0)[places.rows])
        word = places.rows
        donor_places = given.at(
            word, (given.lengths[word] - places.lengths[word] + places.places).clip(0)
        )
        offsets = places.offsets[words.offsets]
        matches = _Matches(
            *(Ragged(values, offsets) for values in (positions[word], places.values, donor_places))
        )[hosts.owner]
        if self._is_causal:
            return matches
        # A cloze's form may be longer than the correct one, and its own pieces are matched one to one.
        items = donors.item[hosts.owner]
        shift = hosts.n_pieces - own.outcomes.n_pieces_correct[items]
        columns = [
            matches.position.joined(
                Ragged.of_lengths(
                    np.repeat(self._batch.items.target_position[items], hosts.n_pieces),
                    hosts.n_pieces,
                )
            )
        ]
        for found, fork in (
            (matches.place, own.fork[items]),
            (matches.donor_place, lent.fork[self._rows][hosts.owner]),
        ):
            moved = found.with_values(
                found.values + shift[found.rows] * (found.values >= fork[found.rows])
            )
            columns.append(moved.joined(Ragged.ranges(fork, fork + hosts.n_pieces)))
        return _Matches(*columns)

    def _outside_forms(self, aligned: Aligned, places: Ragged, rows: Integers) -> Ragged:
        in_form = places.values - aligned.fork[rows][places.rows]
        is_later = (in_form >= aligned.outcomes.n_pieces_correct[rows][places.rows]) & (
            not self._is_causal
        )
        return places.filter((in_form < 0) | is_later)

    @staticmethod
    def donor_states(contexts: Readings) -> dict[int, Matrix]:
        """From what the first round read."""
        order = np.argsort(contexts.vector_order)
        return {layer: vectors[order] for layer, vectors in contexts.vectors.items()}

    def result(self, contexts: Readings, readings: Readings) -> Result:
        variants, is_scored, n_patched = (
            self._batch.variants,
            self._reason == "",
            len(self.patched.sequences),
        )
        own = _sums(self.patched, readings, slice(n_patched), len(variants))[:, is_scored]
        plain = _sums(self._plain, readings, slice(n_patched, None), len(self._plain_items))
        lent = _sums(self._lent_forms, contexts, slice(None), len(self._rows))
        baselines = _margins(plain)[np.searchsorted(self._plain_items, variants.item[is_scored])]
        correct, wrong, end_correct, end_wrong = (filled(values, is_scored) for values in own)
        scores = Scores(
            reason=self._reason,
            logp_correct=correct,
            logp_wrong=wrong,
            logp_end_correct=end_correct,
            logp_end_wrong=end_wrong,
            sentence_margin=np.full(len(variants), np.nan),
            baseline_margin=filled(baselines, is_scored),
            is_rescored=np.zeros(len(variants), np.bool_),
        )
        donor_margins = filled(_margins(lent)[self._real_donor[is_scored]], is_scored)
        return Result(
            scores,
            self._own.outcomes,
            VectorRows(*np.zeros((3, 0), np.int64)),
            {},
            None,
            donor_margins,
        )


def _sums(forms: Forms, readings: Readings, part: slice, n_owners: int) -> Floats:
    """(4, owners): the log-probabilities of the correct and the wrong form, and then of their ends."""
    terms = (own.sums[part] for own in (readings.by_piece, readings.by_end))
    sums = [
        np.bincount(forms.owner, own * (forms.is_wrong == side), n_owners)
        for own in terms
        for side in (False, True)
    ]
    return np.array(sums, np.float64)


def _margins(sums: Floats) -> Floats:
    margins: Floats = (sums[0] + sums[2]) - (sums[1] + sums[3])
    return margins
