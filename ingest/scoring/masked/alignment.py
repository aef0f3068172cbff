"""From a batch's words to the clozes that score them in a masked model, and back to its scores."""

from dataclasses import dataclass, replace

import numpy as np

from agreebase.ingest.arrays import Columns, Flags, Floats, Integers, Ragged, Strings, strings
from agreebase.ingest.models.tokenization import HuggingFaceTokenizer, Pieces
from agreebase.ingest.scoring.batches import Batch, Items
from agreebase.ingest.scoring.clozes import Clozes
from agreebase.ingest.scoring.forms import Forms
from agreebase.ingest.scoring.results import ItemOutcomes, Result, Scores, VectorRows
from agreebase.ingest.scoring.sequences import Readings, Terms
from agreebase.ingest.scoring.spelling import (
    NO_EFFECT,
    SAME_PIECES,
    TOO_LONG,
    UNKNOWN_FORM,
    count_unknown,
    filled,
    find_forks,
    first_reasons,
    is_unknown,
    last_places,
    places_of,
    places_of_all,
    sentence_reasons,
    what_is_scored,
)
from agreebase.ingest.scoring.surprisal import WordPieces

NO_PLL = "the pair has no single target, and --pll none scores no whole sentence"
SHARES_A_PIECE = "a chosen word shares a piece with the target"


@dataclass(frozen=True)
class _Forms(Columns):
    """Each item's sentence with either form. The two have the same pieces before the fork, and after the form."""

    correct: Ragged
    wrong: Ragged
    fork: Integers
    n_correct: Integers
    n_wrong: Integers

    def respaced(self, places: Ragged, n_pieces: Integers) -> Ragged:
        """Places in the correct sentence, as they are when the form has this many pieces."""
        fork, n_own = self.fork[places.rows], n_pieces[places.rows]
        later = np.maximum(places.values + n_own - self.n_correct[places.rows], fork)
        return places.with_values(np.where(places.values < fork, places.values, later))


class MaskedAlignment:
    """A batch as one masked model reads it.

    Its `sequences` have a cloze for each scored piece of: the items' two forms, the treated variants' two forms, the
    two sentences of pairs, and the versions to score word by word. Then comes a cloze for each item's vectors.
    """

    def __init__(
        self, batch: Batch, tokenizer: HuggingFaceTokenizer, context: int, n_layers: int
    ) -> None:
        self._batch, self._tokenizer, self._room = (
            batch,
            tokenizer,
            context - len(tokenizer.end_ids),
        )
        self._mask_id = tokenizer.mask_id or 0
        items, variants = batch.items, batch.variants
        has_target = items.target_position > 0
        good, bad = (tokenizer.encode_with_words(texts) for texts in (items.text, items.wrong_text))
        self._pieces, self._forms, form_reason = self._spell_forms(items, has_target)
        sentence_reason = sentence_reasons(items, good[0], bad[0], tokenizer, self._room)
        if batch.pll == "none":
            sentence_reason[:] = NO_PLL
        self._item_reason = np.where(has_target, form_reason, sentence_reason)
        unknown = self._pieces.filter(is_unknown(self._pieces, tokenizer))
        self._n_unknown = count_unknown(items, unknown, items.word_starts.lengths)

        is_usable = self._item_reason == ""
        self._reason, self._has_forms, self._has_sentences = what_is_scored(
            batch, is_usable, sentence_reason == ""
        )
        self._formed_items = np.unique(variants.item[self._has_forms])
        self._treated = np.flatnonzero(self._has_forms & (variants.words.lengths > 0))
        self._reason[self._treated], treated_forms = self._treated_forms(self._treated, n_layers)
        self._has_forms &= self._reason == ""
        self._treated = self._treated[self._has_forms[self._treated]]

        paired = variants.item[self._has_sentences]
        pieces, words = tokenizer.encode_with_words(batch.versions.text)
        fits = pieces.ids.lengths <= self._room
        self._word_pieces = WordPieces(batch.versions, pieces, tokenizer, pieces.ids.lengths * fits)
        parts = [
            *self._both_forms(self._formed_items),
            *treated_forms,
            *(
                self._pseudo_likelihood(own.ids[paired], own_words[paired])
                for own, own_words in (good, bad)
            ),
            self._pseudo_likelihood(pieces.ids[fits], words[fits]),
        ]
        self._n_terms = [n_terms for _, n_terms in parts]
        for_vectors, self._words = self._vector_clozes(
            np.flatnonzero(is_usable & bool(batch.layers))
        )
        self.sequences = Clozes.concatenate([*(clozes for clozes, _ in parts), for_vectors])

    @property
    def pieces(self) -> Pieces:
        return self._pieces

    @property
    def fork(self) -> Integers:
        return self._forms.fork

    @property
    def outcomes(self) -> ItemOutcomes:
        is_cut = np.zeros(len(self._forms), np.bool_)
        return ItemOutcomes(
            self._item_reason, self._n_unknown, self._forms.n_correct, self._forms.n_wrong, is_cut
        )

    def forms(self, rows: Integers) -> Forms:
        (correct, n_correct), (wrong, n_wrong) = self._both_forms(rows)
        n_pieces = np.append(n_correct, n_wrong)
        is_wrong, owner = np.divmod(
            np.repeat(np.arange(len(n_pieces)), n_pieces), max(1, len(rows))
        )
        return Forms(
            Clozes.concatenate([correct, wrong]), owner, is_wrong > 0, np.repeat(n_pieces, n_pieces)
        )

    def _spell_forms(self, items: Items, has_target: Flags) -> tuple[Pieces, _Forms, Strings]:
        """The pieces of what is read with the correct form; both forms; and why they cannot be compared.

        Where there is no target, the forms are nothing, at the end of the sentence.
        """
        tokenizer, rows = self._tokenizer, np.flatnonzero(has_target)
        starts, ends = (np.array(list(map(len, items.text)), np.int64) for _ in range(2))
        starts[rows] = items.word_starts.at(rows, items.target_position[rows] - 1)
        ends[rows] = items.word_ends.at(rows, items.target_end_position[rows] - 1)
        spans = list(zip(items.text, starts.tolist(), ends.tolist(), items.wrong_form, strict=True))
        heads = (
            strings(text[:end] for text, _, end, _ in spans),
            strings(text[:at] + form for text, at, _, form in spans),
        )
        suffixes = strings(
            "" if self._batch.context == "prefix" else text[end:] for text, _, end, _ in spans
        )
        correct, wrong = (tokenizer.encode_plain((head + suffixes).tolist()) for head in heads)

        fork = find_forks(correct, wrong, items.text, starts, len(tokenizer.start_ids))
        fork = np.where(has_target, fork, correct.ids.lengths)
        n_after = _backwards(correct.ids).n_shared(_backwards(wrong.ids))
        for form, head in zip((correct, wrong), heads, strict=True):
            is_after = form.starts.values >= np.array(list(map(len, head)), np.int64)[form.ids.rows]
            n_after = np.minimum(
                n_after, form.ids.count(is_after & (form.ids.places >= fork[form.ids.rows]))
            )
        n_correct, n_wrong = (
            (form.ids.lengths - fork - n_after) * has_target for form in (correct, wrong)
        )

        is_unspelt = np.minimum(n_correct, n_wrong) == 0
        for form, n in ((correct, n_correct), (wrong, n_wrong)):
            place = form.ids.places - fork[form.ids.rows]
            is_unspelt |= form.ids.any(
                is_unknown(form, tokenizer) & (place >= 0) & (place < n[form.ids.rows])
            )
        reason = first_reasons(
            (UNKNOWN_FORM, is_unspelt),
            (SAME_PIECES, correct.ids.equals(wrong.ids)),
            (TOO_LONG, np.maximum(correct.ids.lengths, wrong.ids.lengths) > self._room),
        )
        return (
            correct,
            _Forms(self._closed(correct.ids), self._closed(wrong.ids), fork, n_correct, n_wrong),
            reason,
        )

    def _closed(self, ids: Ragged) -> Ragged:
        """With the tokenizer's own last tokens."""
        return ids.joined(Ragged.of([self._tokenizer.end_ids] * len(ids)))

    def _both_forms(self, rows: Integers) -> list[tuple[Clozes, Integers]]:
        """A form's pieces are scored from left to right, each with the later ones masked. Also, how many each has."""
        forms, sides = self._forms[rows], []
        for ids, n_pieces in ((forms.correct, forms.n_correct), (forms.wrong, forms.n_wrong)):
            places = Ragged.ranges(forms.fork, forms.fork + n_pieces)
            stops = (forms.fork + n_pieces)[places.rows]
            sides.append(
                (Clozes.masking(ids[places.rows], places.values, stops, self._mask_id), n_pieces)
            )
        return sides

    def _treated_forms(
        self, chosen: Integers, n_layers: int
    ) -> tuple[Strings, list[tuple[Clozes, Integers]]]:
        """Why each of these variants does not apply; and both forms of those that do.

        A mask treats the form, and the word before it unless that is hidden. An edit treats the words that it changes.
        """
        items, variants = self._batch.items, self._batch.variants[chosen]
        edited_layer = np.array(
            [own.edit.layer if own.edit else -1 for own in self._batch.treatments], np.int64
        )
        edited_layer, forms = edited_layer[variants.treatment], self._forms[variants.item]
        places = places_of_all(items, self._pieces, variants.item, variants.words)
        in_form = places.values - forms.fork[places.rows]
        reason = first_reasons(
            (NO_EFFECT, edited_layer == n_layers),
            (SHARES_A_PIECE, places.any((in_form >= 0) & (in_form < forms.n_correct[places.rows]))),
        )
        kept = reason == ""
        variants, forms, places, is_mask = (
            variants[kept],
            forms[kept],
            places[kept],
            edited_layer[kept] < 0,
        )
        before = places_of(
            items, self._pieces, variants.item, (items.target_position[variants.item] - 1).clip(1)
        )
        is_hidden = np.isin(
            before.values + (before.rows << 32), places.values + (places.rows << 32)
        )
        before = before.filter(
            ~is_hidden & (before.values < forms.fork[before.rows]) & is_mask[before.rows]
        )

        sides = []
        for clozes, n_pieces in self._both_forms(variants.item):
            own, owner = (
                forms.respaced(places, n_pieces),
                np.repeat(np.arange(len(forms)), n_pieces),
            )
            blind = before.joined(Ragged.ranges(forms.fork, forms.fork + n_pieces * is_mask))
            treated, hidden = (
                blind.joined(own.filter(~is_mask[own.rows])),
                own.filter(is_mask[own.rows]),
            )
            changes = replace(
                clozes,
                treatment=variants.treatment[owner],
                treated=treated[owner],
                hidden=hidden[owner],
            )
            sides.append((changes, n_pieces))
        return reason, sides

    def _pseudo_likelihood(self, ids: Ragged, words: Ragged) -> tuple[Clozes, Integers]:
        """Each piece is masked in turn: alone, or with the later pieces of its word."""
        places = words.places + len(self._tokenizer.start_ids)
        n_masked = np.ones_like(places)
        if self._batch.pll != "original":
            keys = words.values + (words.rows << 32)
            n_masked = np.searchsorted(keys, keys, side="right") - np.arange(len(keys))
        return Clozes.masking(
            self._closed(ids)[words.rows], places, places + n_masked, self._mask_id
        ), words.lengths

    def _vector_clozes(self, rows: Integers) -> tuple[Clozes, VectorRows]:
        """The target is exactly one mask token, since the number of its pieces would give its form away."""
        items, forms = self._batch.items, self._forms[rows]
        every, n_masks = np.arange(len(rows)), (forms.n_correct > 0).astype(np.int64)
        is_later = forms.correct.places >= (forms.fork + forms.n_correct)[forms.correct.rows]
        mask = Ragged.of_lengths(np.full(n_masks.sum(), self._mask_id), n_masks)
        pieces = (
            forms.correct.heads(every, forms.fork)
            .joined(mask)
            .joined(forms.correct.filter(is_later))
        )
        positions, last = last_places(items, self._pieces, rows, items.word_starts.lengths[rows])
        owners = rows[positions.rows]
        words = VectorRows(items.sentence_id[owners], positions.values, items.item_id[owners])
        return Clozes.for_vectors(pieces, forms.respaced(last, n_masks)), words

    def result(self, readings: Readings) -> Result:
        *parts, by_word = np.split(
            readings.by_piece.values, np.cumsum([own.sum() for own in self._n_terms[:-1]])
        )
        plain_correct, plain_wrong, treated_correct, treated_wrong, good, bad = (
            Terms(part, np.append(0, np.cumsum(n))).sums
            for part, n in zip(parts, self._n_terms, strict=False)
        )
        plain_pair = np.searchsorted(self._formed_items, self._batch.variants.item[self._has_forms])

        def of_forms(plain: Floats, treated: Floats | None = None) -> Floats:
            column = filled(plain[plain_pair], self._has_forms)
            if treated is not None:
                column[self._treated] = treated
            return column

        scores = Scores(
            reason=self._reason,
            logp_correct=of_forms(plain_correct, treated_correct),
            logp_wrong=of_forms(plain_wrong, treated_wrong),
            logp_end_correct=np.where(self._has_forms, 0, np.nan),
            logp_end_wrong=np.where(self._has_forms, 0, np.nan),
            sentence_margin=filled(good - bad, self._has_sentences),
            baseline_margin=of_forms(plain_correct - plain_wrong),
            is_rescored=np.zeros(len(self._reason), np.bool_),
        )
        word_scores = self._word_pieces.scores(by_word, np.zeros(0))
        return Result(
            scores, self.outcomes, self._words[readings.vector_order], readings.vectors, word_scores
        )


def _backwards(lists: Ragged) -> Ragged:
    return lists.with_values(lists.at(lists.rows, lists.lengths[lists.rows] - 1 - lists.places))
