"""From a batch's words to the sequences that score them in a causal model, and back to scores."""

from dataclasses import dataclass, replace

import numpy as np

from agreebase.ingest.arrays import Flags, Integers, Ragged, Strings, strings
from agreebase.ingest.languages.spelling import is_unspaced
from agreebase.ingest.models.tokenization import Pieces, Texts, Tokenizer
from agreebase.ingest.scoring.alignment import (
    FIRST_PIECE,
    NO_EFFECT,
    QUERIES,
    Alignment,
    Forms,
    FormScores,
    Queries,
    VariantPlan,
    WordPieces,
    count_unknown,
    edited_layers,
    find_prefix_lengths,
    first_reasons,
    form_reasons,
    is_unknown,
    last_places,
    places_before_target,
    places_of_words,
    sentence_reasons,
)
from agreebase.ingest.scoring.batches import (
    Batch,
    ItemOutcomes,
    Items,
    Result,
    Variants,
    VectorRows,
)
from agreebase.ingest.scoring.causal.trees import CausalSequences
from agreebase.ingest.scoring.layout import Readings
from agreebase.ingest.scoring.windows import Windows

# Reasons for leaving a mask out. Warehouses store these texts.
HIDES_WORD_BEFORE = "the mask would hide a piece of the word before the target"
NO_PIECE_BEFORE = "the word before the target has no piece of its own to mask"


@dataclass(frozen=True)
class _Spellings:
    """Each item's two forms, tokenised with their prefix and without what follows them.

    An item with no target has no pieces here, and all its sentence counts as prefix.

    Attributes:
        wants_end: Whether the end of the word is scored after each form.
    """

    correct: Pieces
    wrong: Pieces
    prefix_lengths: Integers
    wants_end: Flags


class CausalAlignment(Alignment[CausalSequences]):
    """A batch as one causal model reads it.

    Its `sequences` come in four parts:

    1. The good side of each comparison: the untreated correct forms, the treated ones, and the good
       sentences of pairs.
    2. The bad side of each, in the same order.
    3. The sentences that vectors are taken from.
    4. The versions that are scored word by word, each in as many windows as it needs.

    Args:
        batch: The batch.
        tokenizer: The model's tokenizer, following the batch's conventions.
        context: The most pieces that the model can read.
        n_layers: The number of its blocks.
    """

    def __init__(self, batch: Batch, tokenizer: Tokenizer, context: int, n_layers: int) -> None:
        self._batch = batch
        self._tokenizer = tokenizer
        self._context = context
        self._n_layers = n_layers
        self.n_start_tokens = len(tokenizer.start_ids)
        self._first_scored = max(1, len(tokenizer.start_ids))
        self._scores_ends = batch.conventions.word_end == "auto" and not tokenizer.is_word_level
        items = batch.items

        good, bad = self._encode_sentences()
        self._spellings = _spell_forms(
            items, tokenizer, good.ids.lengths, scores_ends=self._scores_ends
        )
        self.pieces = self._spellings.correct
        self.prefix_lengths = self._spellings.prefix_lengths

        sentence_reason = sentence_reasons(items, good, bad, tokenizer, context)
        item_reason = np.where(items.has_target, self._form_reasons(), sentence_reason)
        # With no start token, a target that comes first has no probability. Its sentence has one.
        is_first = items.has_target & (self.prefix_lengths == 0)
        item_reason[is_first] = np.where(items.is_pair, sentence_reason, FIRST_PIECE)[is_first]
        is_usable = item_reason == ""
        plan = VariantPlan.of(
            batch, is_usable, are_comparable=sentence_reason == "", is_first=is_first
        )
        reasons, treated_correct, treated_wrong = self._treated_forms(batch.variants[plan.treated])
        self._plan = plan.refusing(reasons)

        for_vectors, self._vector_rows, is_cut = self._vector_sequences(good, is_usable)
        by_word, self._word_pieces = self._word_sequences()
        self.sequences = CausalSequences.concatenate(
            [
                *self._side(self._spellings.correct, treated_correct, good),
                *self._side(self._spellings.wrong, treated_wrong, bad),
                for_vectors,
                by_word,
            ]
        )
        self._first_by_word = len(self.sequences) - len(by_word)
        self.outcomes = ItemOutcomes(
            reason=item_reason,
            n_unknown=self._count_unknown(good),
            n_pieces_correct=(self._spellings.correct.ids.lengths - self.prefix_lengths).clip(0),
            n_pieces_wrong=(self._spellings.wrong.ids.lengths - self.prefix_lengths).clip(0),
            is_cut=is_cut,
        )

    def forms(self, rows: Integers) -> Forms[CausalSequences]:
        correct = self._plain_forms(self._spellings.correct, rows)
        wrong = self._plain_forms(self._spellings.wrong, rows)
        sequences = CausalSequences.concatenate([correct, wrong])
        return Forms(
            sequences=sequences,
            owner=np.tile(np.arange(len(rows)), 2),
            is_wrong=np.repeat([False, True], len(rows)),
            n_pieces=sequences.pieces.lengths - sequences.first_scored,
        )

    def queries(self, rows: Integers) -> Queries[CausalSequences]:
        correct = self._spellings.correct.ids[rows]
        wrong = self._spellings.wrong.ids[rows]
        # The correct form's sequence has two queries, and the wrong form's has one.
        of_correct = np.stack([self.prefix_lengths[rows], correct.lengths], axis=1)
        n_seen = np.append(of_correct, wrong.lengths)
        places = Ragged.of_lengths(n_seen - 1, np.repeat([2, 1], len(rows)))
        sequences = CausalSequences.for_vectors(Ragged.concatenate([correct, wrong]), places)
        is_wrong = places.rows >= len(rows)
        names = QUERIES[np.where(is_wrong, 2, places.places)]
        return Queries(sequences, places.rows % len(rows), names, n_seen)

    def result(self, readings: Readings) -> Result:
        plan = self._plan
        n_plain = len(plan.plain_items)
        n_forms = n_plain + len(plan.treated)
        n_compared = n_forms + int(plan.has_sentences.sum())
        good, bad = readings.by_piece.sums[: 2 * n_compared].reshape(2, n_compared)
        end_good, end_bad = readings.by_end.sums[: 2 * n_compared].reshape(2, n_compared)
        compared = FormScores(good, bad, end_good, end_bad)
        scores = plan.scores(
            plain=compared[np.arange(n_plain)],
            treated=compared[np.arange(n_plain, n_forms)],
            sentence_margins=good[n_forms:] - bad[n_forms:],
        )
        word_scores = self._word_pieces.scores(
            readings.by_piece.starting_at(self._first_by_word),
            readings.by_end.starting_at(self._first_by_word),
        )
        words = self._vector_rows[readings.vector_order]
        return Result(scores, self.outcomes, words, readings.vectors, word_scores)

    def _encode_sentences(self) -> tuple[Pieces, Pieces]:
        """Return the pieces of each item's text and of its wrong text, where they are needed."""
        items = self._batch.items
        is_needed = items.is_pair | bool(self._batch.layers)
        texts = Texts(items.text, items.text, items.word_starts, items.word_ends)
        good = self._tokenizer.encode(texts[is_needed])
        bad = self._tokenizer.encode(replace(texts, text=items.wrong_text)[items.is_pair])
        return good.spread(is_needed), bad.spread(items.is_pair)

    def _form_reasons(self) -> Strings:
        correct = self._spellings.correct
        wrong = self._spellings.wrong
        is_unspelt = np.minimum(correct.ids.lengths, wrong.ids.lengths) == self.prefix_lengths
        for form in (correct, wrong):
            is_unspelt |= form.ids.any(is_unknown(form, self._tokenizer) & ~self._in_prefix(form))
        return form_reasons(correct, wrong, is_unspelt, self._context)

    def _in_prefix(self, pieces: Pieces) -> Flags:
        return pieces.ids.places < self.prefix_lengths[pieces.ids.rows]

    def _count_unknown(self, sentences: Pieces) -> Integers:
        """Count the unknown words before each target, or in the whole sentence if it has none."""
        items = self._batch.items

        def count(pieces: Pieces, n_words: Integers) -> Integers:
            unknown = pieces.filter(is_unknown(pieces, self._tokenizer) & self._in_prefix(pieces))
            return count_unknown(items, unknown, n_words)

        before_target = count(self._spellings.correct, items.target_position - 1)
        in_sentence = count(sentences, items.word_starts.lengths)
        return np.where(items.has_target, before_target, in_sentence)

    def _side(
        self, form: Pieces, treated: CausalSequences, sentences: Pieces
    ) -> list[CausalSequences]:
        """Return the good or the bad side of all that is compared."""
        paired_items = self._batch.variants.item[self._plan.has_sentences]
        whole = CausalSequences.plain(sentences.ids[paired_items], self._first_scored)
        return [self._plain_forms(form, self._plan.plain_items), treated, whole]

    def _plain_forms(self, form: Pieces, rows: Integers) -> CausalSequences:
        wants_end = self._spellings.wants_end[rows]
        return CausalSequences.plain(form.ids[rows], self.prefix_lengths[rows], wants_end=wants_end)

    def _treated_forms(
        self, variants: Variants
    ) -> tuple[Strings, CausalSequences, CausalSequences]:
        """Return why each variant does not apply, and the correct and wrong forms of those that do.

        A mask hides its words from the word before the target, which predicts it, and from the
        form. So those are the treated pieces. An edit treats the words that it changes.
        """
        items = self._batch.items
        edited_layer = edited_layers(self._batch, variants)
        chosen = places_of_words(items, self.pieces, variants.item, variants.words)
        before = places_before_target(items, self.pieces, variants.item)
        reasons = self._treatment_reasons(variants.item, edited_layer, chosen, before)

        # From here on, there is a row for each variant that applies.
        kept = np.flatnonzero(reasons == "")
        rows = variants.item[kept]
        prefix_lengths = self.prefix_lengths[rows]
        is_mask = edited_layer[kept] < 0
        treated = Ragged.concatenate([chosen, before])[np.where(is_mask, len(chosen) + kept, kept)]
        treated = treated.filter(treated.values < prefix_lengths[treated.rows])
        hidden = chosen.filter((edited_layer < 0)[chosen.rows])[kept]

        def treat(form: Pieces) -> CausalSequences:
            plain = self._plain_forms(form, rows)
            return replace(
                plain,
                treatment=variants.treatment[kept],
                treated=treated,
                treated_from=np.where(is_mask, prefix_lengths, plain.treated_from),
                hidden=hidden,
            )

        return reasons, treat(self._spellings.correct), treat(self._spellings.wrong)

    def _treatment_reasons(
        self, rows: Integers, edited_layer: Integers, chosen: Ragged, before: Ragged
    ) -> Strings:
        """Return why each of some variants does not apply, or the empty string if it does.

        Args:
            rows: Each variant's item.
            edited_layer: The layer that it edits, or -1 for a mask.
            chosen: The places of its words.
            before: The places of the word before its target.
        """
        prefix_lengths = self.prefix_lengths[rows]
        is_mask = edited_layer < 0
        first_places = np.append(before.values, 0)[before.offsets[:-1]]
        first_before = np.where(before.lengths > 0, first_places, prefix_lengths)

        # After the last block, an edit reaches only the prediction of the forms' first piece.
        edits_predictor = chosen.any(chosen.values == prefix_lengths[chosen.rows] - 1)
        first_correct = self._spellings.correct.ids.at(rows, prefix_lengths)
        first_wrong = self._spellings.wrong.ids.at(rows, prefix_lengths)
        is_decisive = edits_predictor & (first_correct != first_wrong)
        return first_reasons(
            (NO_EFFECT, (edited_layer == self._n_layers) & ~is_decisive),
            (NO_PIECE_BEFORE, is_mask & (first_before >= prefix_lengths)),
            (HIDES_WORD_BEFORE, is_mask & chosen.any(chosen.values >= first_before[chosen.rows])),
        )

    def _vector_sequences(
        self, sentences: Pieces, is_usable: Flags
    ) -> tuple[CausalSequences, VectorRows, Flags]:
        """Have each sentence read once, at the last piece of each word.

        Returns:
            The sequences, the word of each of their vectors, and for each item whether its
            sentence is cut short by the context window.
        """
        items = self._batch.items
        is_wanted = is_usable & bool(self._batch.layers)
        _, first_of_sentence = np.unique(items.sentence_id[is_wanted], return_index=True)
        rows = np.flatnonzero(is_wanted)[first_of_sentence]
        positions, last = last_places(items, sentences, rows)

        fits = last.values < self._context
        is_cut = np.zeros(len(items), np.bool_)
        is_cut[rows] = last.any(~fits)
        positions = positions.filter(fits)
        last = last.filter(fits)

        lengths = np.zeros_like(rows)
        np.maximum.at(lengths, last.rows, last.values + 1)
        sequences = CausalSequences.for_vectors(sentences.ids.heads(rows, lengths), last)
        words = VectorRows(
            sentence_id=items.sentence_id[rows[positions.rows]],
            position=positions.values,
            item_id=np.zeros_like(positions.values),
        )
        return sequences[last.lengths > 0], words, is_cut

    def _word_sequences(self) -> tuple[CausalSequences, WordPieces]:
        """Return sequences that score each piece of each version once, in order."""
        versions = self._batch.versions
        tokenizer = self._tokenizer
        # A sentence of no item may have only spaces to say where its words are, which a tokenizer
        # that is a list of words must not trust.
        is_of_item = self._batch.items.item_id[versions.item] > 0
        n_known = np.where(is_of_item, versions.word_starts.lengths, 0)
        texts = Texts(
            text=versions.text,
            original=np.where(n_known > 0, versions.text, ""),
            word_starts=versions.word_starts.truncated(n_known),
            word_ends=versions.word_ends.truncated(n_known),
        )
        pieces = tokenizer.encode(texts)
        words = WordPieces(versions, pieces, tokenizer, self._first_scored)
        ends = words.ask_for_ends() if self._scores_ends else Ragged.empty(len(versions))
        sequences = self._in_sliding_windows(pieces.ids, ends)
        return sequences[sequences.pieces.lengths > sequences.first_scored], words

    def _in_sliding_windows(self, texts: Ragged, end_places: Ragged) -> CausalSequences:
        """Score each piece, and each of these ends of words, in the first window that holds it."""
        windows = Windows(self._context, len(self._tokenizer.start_ids))
        n_windows = windows.first_reaching(texts.lengths - 1) + 1
        numbers = Ragged.ranges(np.zeros_like(n_windows), n_windows)
        pieces = windows.cut(texts, numbers.rows, numbers.values * windows.stride)
        after_overlap = windows.n_start_tokens + windows.overlap
        first_scored = np.where(numbers.values == 0, self._first_scored, after_overlap)

        number_of_end = windows.first_reaching(end_places.values)
        window_of_end = numbers.offsets[end_places.rows] + number_of_end
        ends = Ragged.of_lengths(
            end_places.values - number_of_end * windows.stride,
            np.bincount(window_of_end, minlength=len(pieces)),
        )
        return replace(CausalSequences.plain(pieces, first_scored), end_places=ends)


def _spell_forms(
    all_items: Items, tokenizer: Tokenizer, sentence_lengths: Integers, *, scores_ends: bool
) -> _Spellings:
    has_target = all_items.has_target
    items = all_items[has_target]
    every = np.arange(len(items))
    starts = items.word_starts.at(every, items.target_position - 1)
    ends = items.word_ends.at(every, items.target_end_position - 1)
    spans = list(zip(items.text, starts.tolist(), ends.tolist(), items.wrong_form, strict=True))
    with_correct = strings(text[:end] for text, _, end, _ in spans)
    with_wrong = strings(text[:start] + wrong_form for text, start, _, wrong_form in spans)
    texts = Texts(
        text=with_correct,
        original=with_correct,
        word_starts=items.word_starts.truncated(items.target_end_position),
        word_ends=items.word_ends.truncated(items.target_end_position),
    )
    correct = tokenizer.encode(texts)
    wrong = tokenizer.encode_new_ends(replace(texts, text=with_wrong), correct)

    prefix_lengths = sentence_lengths.copy()
    n_start_tokens = len(tokenizer.start_ids)
    prefix_lengths[has_target] = find_prefix_lengths(
        correct, wrong, items.text, starts, n_start_tokens
    )
    wants_end = np.zeros(len(all_items), np.bool_)
    if scores_ends:
        wants_end[has_target] = [
            not (is_unspaced(text[start:end]) or is_unspaced(wrong_form))
            for text, start, end, wrong_form in spans
        ]
    return _Spellings(
        correct.spread(has_target), wrong.spread(has_target), prefix_lengths, wants_end
    )
