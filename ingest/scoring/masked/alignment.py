"""From a batch's words to the clozes that score them in a masked model, and back to scores."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from agreebase.ingest.arrays import (
    Columns,
    Flags,
    Floats,
    Integers,
    Ragged,
    Strings,
    tag_with_rows,
)
from agreebase.ingest.models.tokenization import HuggingFaceTokenizer, Pieces
from agreebase.ingest.scoring.alignment import (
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
from agreebase.ingest.scoring.batches import Batch, ItemOutcomes, Result, Variants, VectorRows
from agreebase.ingest.scoring.layout import Readings, Terms
from agreebase.ingest.scoring.masked.clozes import Clozes
from agreebase.ingest.scoring.windows import Windows

# Reasons for leaving something out. Warehouses store these texts, which is why one has a flag.
NO_PLL = "the pair has no single target, and --pll none scores no whole sentence"
SHARES_A_PIECE = "a chosen word shares a piece with the target"


@dataclass(frozen=True)
class _Spellings(Columns):
    """A row is an item's sentence with either form. The pieces around the two are the same.

    Where there is no target, the forms have no pieces and stand at the end of the sentence.

    Attributes:
        correct: All the pieces that are read with the correct form, with the last tokens.
        n_correct: How many of them are the form's.
    """

    correct: Ragged
    wrong: Ragged
    prefix_lengths: Integers
    n_correct: Integers
    n_wrong: Integers

    def respaced(self, places: Ragged, n_pieces: Integers) -> Ragged:
        """Move places in the correct sentence to where they are if the form has `n_pieces`."""
        prefix_lengths = self.prefix_lengths[places.rows]
        shift = (n_pieces - self.n_correct)[places.rows]
        moved = np.maximum(places.values + shift, prefix_lengths)
        return places.with_values(np.where(places.values < prefix_lengths, places.values, moved))


class _Scored(NamedTuple):
    """Some forms or sentences, as a cloze for each of their pieces and the number of those."""

    clozes: Clozes
    n_pieces: Integers


class MaskedAlignment(Alignment[Clozes]):
    """A batch as one masked model reads it.

    Its `sequences` have a cloze for each scored piece of these, in turn:

    1. The untreated correct forms, and then the wrong ones.
    2. The treated correct forms, and then the wrong ones.
    3. The good sentences of pairs, and then the bad ones.
    4. The versions that are scored word by word.

    Last comes a cloze for each item's vectors.

    Args:
        batch: The batch.
        tokenizer: The model's tokenizer.
        context: The most pieces that the model can read.
        n_layers: The number of its blocks.
    """

    def __init__(
        self, batch: Batch, tokenizer: HuggingFaceTokenizer, context: int, n_layers: int
    ) -> None:
        self._batch = batch
        self._tokenizer = tokenizer
        self._room = context - len(tokenizer.end_ids)
        self._n_layers = n_layers
        self.n_start_tokens = len(tokenizer.start_ids)
        self._mask_id = tokenizer.mask_id or 0
        items = batch.items

        good, good_words = tokenizer.encode_with_words(items.text)
        bad, bad_words = tokenizer.encode_with_words(items.wrong_text)
        self.pieces, self._spellings, form_reason = self._spell_forms()
        self.prefix_lengths = self._spellings.prefix_lengths

        sentence_reason = sentence_reasons(items, good, bad, tokenizer, self._room)
        if batch.pll == "none":
            sentence_reason[:] = NO_PLL
        self.outcomes = self._outcomes(np.where(items.has_target, form_reason, sentence_reason))
        is_usable = self.outcomes.reason == ""
        plan = VariantPlan.of(batch, is_usable, are_comparable=sentence_reason == "")
        reasons, treated_forms = self._treated_forms(batch.variants[plan.treated])
        self._plan = plan.refusing(reasons)

        paired_items = batch.variants.item[plan.has_sentences]
        by_word, self._word_pieces = self._word_clozes()
        parts = [
            *self._plain_forms(plan.plain_items),
            *treated_forms,
            self._pseudo_likelihood(good.ids[paired_items], good_words[paired_items]),
            self._pseudo_likelihood(bad.ids[paired_items], bad_words[paired_items]),
            by_word,
        ]
        self._n_pieces_by_part = [part.n_pieces for part in parts]
        for_vectors, self._vector_rows = self._vector_clozes(is_usable)
        self.sequences = Clozes.concatenate([*(part.clozes for part in parts), for_vectors])

    def forms(self, rows: Integers) -> Forms[Clozes]:
        correct, wrong = self._plain_forms(rows)
        n_pieces = np.append(correct.n_pieces, wrong.n_pieces)  # (forms,)
        return Forms(
            sequences=Clozes.concatenate([correct.clozes, wrong.clozes]),
            owner=np.tile(np.arange(len(rows)), 2).repeat(n_pieces),
            is_wrong=np.repeat([False, True], len(rows)).repeat(n_pieces),
            n_pieces=n_pieces.repeat(n_pieces),
        )

    def queries(self, rows: Integers) -> Queries[Clozes]:
        """The prediction is the first mask token, with all of the correct form masked."""
        spellings = self._spellings[rows]
        first = spellings.prefix_lengths
        stops = first + spellings.n_correct
        masked = Clozes.masking(spellings.correct, first, stops, self._mask_id).pieces
        pieces = Ragged.concatenate([masked, spellings.correct, spellings.wrong])
        places = np.concatenate([first, stops - 1, first + spellings.n_wrong - 1])
        sequences = Clozes.for_vectors(pieces, Ragged.ranges(places, places + 1))
        owner = np.tile(np.arange(len(rows)), len(QUERIES))
        return Queries(sequences, owner, QUERIES.repeat(len(rows)), pieces.lengths)

    def result(self, readings: Readings) -> Result:
        *compared, _ = self._n_pieces_by_part
        edges = np.cumsum([n_pieces.sum() for n_pieces in compared])
        *terms, by_word = np.split(readings.by_piece.values, edges)
        correct, wrong, treated_correct, treated_wrong, good, bad = map(_sums, terms, compared)
        scores = self._plan.scores(
            plain=_without_ends(correct, wrong),
            treated=_without_ends(treated_correct, treated_wrong),
            sentence_margins=good - bad,
        )
        word_scores = self._word_pieces.scores(by_word, by_end=np.zeros(0))
        words = self._vector_rows[readings.vector_order]
        return Result(scores, self.outcomes, words, readings.vectors, word_scores)

    def _spell_forms(self) -> tuple[Pieces, _Spellings, Strings]:
        """Tokenise each item's sentence with either form.

        Returns:
            The pieces of the text with the correct form, both spellings, and why the two forms
            cannot be compared.
        """
        items = self._batch.items
        starts, ends = self._target_spans()
        correct_texts = []
        wrong_texts = []
        spans = zip(items.text, starts.tolist(), ends.tolist(), items.wrong_form, strict=True)
        for text, start, end, wrong_form in spans:
            suffix = "" if self._batch.context == "prefix" else text[end:]
            correct_texts.append(text[:end] + suffix)
            wrong_texts.append(text[:start] + wrong_form + suffix)
        correct = self._tokenizer.encode_plain(correct_texts)
        wrong = self._tokenizer.encode_plain(wrong_texts)

        n_start_tokens = len(self._tokenizer.start_ids)
        prefix_lengths = find_prefix_lengths(correct, wrong, items.text, starts, n_start_tokens)
        prefix_lengths = np.where(items.has_target, prefix_lengths, correct.ids.lengths)
        wrong_ends = starts + _lengths(items.wrong_form)
        suffix_lengths = _find_suffix_lengths(correct, wrong, ends, wrong_ends, prefix_lengths)
        n_around = prefix_lengths + suffix_lengths
        n_correct = np.where(items.has_target, correct.ids.lengths - n_around, 0)
        n_wrong = np.where(items.has_target, wrong.ids.lengths - n_around, 0)

        is_unspelt = np.minimum(n_correct, n_wrong) == 0
        for form, n_pieces in ((correct, n_correct), (wrong, n_wrong)):
            from_form = form.ids.places - prefix_lengths[form.ids.rows]
            in_form = (from_form >= 0) & (from_form < n_pieces[form.ids.rows])
            is_unspelt |= form.ids.any(is_unknown(form, self._tokenizer) & in_form)
        spellings = _Spellings(
            self._closed(correct.ids), self._closed(wrong.ids), prefix_lengths, n_correct, n_wrong
        )
        return correct, spellings, form_reasons(correct, wrong, is_unspelt, self._room)

    def _target_spans(self) -> tuple[Integers, Integers]:
        """Return each target's first character and the one after it, or else the text's end."""
        items = self._batch.items
        rows = np.flatnonzero(items.has_target)
        starts = _lengths(items.text)
        ends = starts.copy()
        starts[rows] = items.word_starts.at(rows, items.target_position[rows] - 1)
        ends[rows] = items.word_ends.at(rows, items.target_end_position[rows] - 1)
        return starts, ends

    def _closed(self, ids: Ragged) -> Ragged:
        """Return these sentences with the tokenizer's last tokens after them."""
        return ids.joined(Ragged.of([self._tokenizer.end_ids] * len(ids)))

    def _outcomes(self, item_reason: Strings) -> ItemOutcomes:
        items = self._batch.items
        unknown = self.pieces.filter(is_unknown(self.pieces, self._tokenizer))
        return ItemOutcomes(
            reason=item_reason,
            n_unknown=count_unknown(items, unknown, items.word_starts.lengths),
            n_pieces_correct=self._spellings.n_correct,
            n_pieces_wrong=self._spellings.n_wrong,
            is_cut=np.zeros(len(items), np.bool_),
        )

    def _plain_forms(self, rows: Integers) -> tuple[_Scored, _Scored]:
        """Return the correct and the wrong forms of these items.

        A form's pieces are scored from left to right, each with the later ones masked too.
        """
        spellings = self._spellings[rows]

        def clozes_of(ids: Ragged, n_pieces: Integers) -> _Scored:
            stops = spellings.prefix_lengths + n_pieces
            places = Ragged.ranges(spellings.prefix_lengths, stops)
            item = places.rows  # (clozes,)
            clozes = Clozes.masking(ids[item], places.values, stops[item], self._mask_id)
            return _Scored(clozes, n_pieces)

        correct = clozes_of(spellings.correct, spellings.n_correct)
        wrong = clozes_of(spellings.wrong, spellings.n_wrong)
        return correct, wrong

    def _treated_forms(self, variants: Variants) -> tuple[Strings, list[_Scored]]:
        """Return why each variant does not apply, and the correct and wrong forms of those that do.

        A mask hides its words from the form, and from the word before it unless that is one of
        them. So those are the treated pieces. An edit treats the words that it changes.
        """
        edited_layer = edited_layers(self._batch, variants)
        spellings = self._spellings[variants.item]
        chosen = places_of_words(self._batch.items, self.pieces, variants.item, variants.words)
        from_form = chosen.values - spellings.prefix_lengths[chosen.rows]
        in_form = (from_form >= 0) & (from_form < spellings.n_correct[chosen.rows])
        reasons = first_reasons(
            (NO_EFFECT, edited_layer == self._n_layers), (SHARES_A_PIECE, chosen.any(in_form))
        )

        # From here on, there is a row for each variant that applies.
        applies = reasons == ""
        variants = variants[applies]
        spellings = spellings[applies]
        chosen = chosen[applies]
        is_mask = edited_layer[applies] < 0
        before = self._unchosen_before_target(variants.item, chosen)
        before = before.filter(is_mask[before.rows])

        sides = []
        for clozes, n_pieces in self._plain_forms(variants.item):
            places = spellings.respaced(chosen, n_pieces)
            hidden = places.filter(is_mask[places.rows])
            edited = places.filter(~is_mask[places.rows])
            n_masked = np.where(is_mask, n_pieces, 0)
            form = Ragged.ranges(spellings.prefix_lengths, spellings.prefix_lengths + n_masked)
            treated = before.joined(form).joined(edited)
            variant = np.repeat(np.arange(len(variants)), n_pieces)  # (clozes,)
            treated_clozes = replace(
                clozes,
                treatment=variants.treatment[variant],
                treated=treated[variant],
                hidden=hidden[variant],
            )
            sides.append(_Scored(treated_clozes, n_pieces))
        return reasons, sides

    def _unchosen_before_target(self, rows: Integers, chosen: Ragged) -> Ragged:
        """Return the places of the word before each target, but for those chosen or in the form."""
        before = places_before_target(self._batch.items, self.pieces, rows)
        is_chosen = np.isin(
            tag_with_rows(before.values, before.rows), tag_with_rows(chosen.values, chosen.rows)
        )
        in_prefix = before.values < self.prefix_lengths[rows][before.rows]
        return before.filter(in_prefix & ~is_chosen)

    def _pseudo_likelihood(self, ids: Ragged, words: Ragged) -> _Scored:
        """Mask each piece of some sentences in turn: alone, or with the later pieces of its word.

        In a sentence that does not fit, each piece is read in the window that is centred on it.

        Args:
            ids: The sentences' pieces.
            words: For each piece after the start tokens, the number of its word.
        """
        places = words.places + len(self._tokenizer.start_ids)
        if self._batch.pll == "original":
            n_masked = np.ones_like(places)
        else:
            keys = tag_with_rows(words.values, words.rows)
            n_masked = np.searchsorted(keys, keys, side="right") - np.arange(len(keys))
        windows = Windows(self._room, len(self._tokenizer.start_ids))
        n_skipped = windows.centred_on(places, ids.lengths[words.rows])
        sentences = self._closed(windows.cut(ids, words.rows, n_skipped))
        places = places - n_skipped
        stops = np.minimum(places + n_masked, self._room)
        clozes = Clozes.masking(sentences, places, stops, self._mask_id)
        return _Scored(clozes, words.lengths)

    def _word_clozes(self) -> tuple[_Scored, WordPieces]:
        """Return the clozes of the versions, and which word each scored piece belongs to."""
        versions = self._batch.versions
        pieces, words = self._tokenizer.encode_with_words(versions.text)
        word_pieces = WordPieces(versions, pieces, self._tokenizer, len(self._tokenizer.start_ids))
        return self._pseudo_likelihood(pieces.ids, words), word_pieces

    def _vector_clozes(self, is_usable: Flags) -> tuple[Clozes, VectorRows]:
        """Return a cloze for each item's vectors, and the word of each vector.

        The target is exactly one mask token, since the number of its pieces would give its form
        away.
        """
        items = self._batch.items
        rows = np.flatnonzero(is_usable & bool(self._batch.layers))
        spellings = self._spellings[rows]
        sentences = spellings.correct
        n_masks = (spellings.n_correct > 0).astype(np.int64)
        masks = Ragged.of_lengths(np.full(n_masks.sum(), self._mask_id), n_masks)
        form_stops = spellings.prefix_lengths + spellings.n_correct
        suffixes = sentences.filter(sentences.places >= form_stops[sentences.rows])
        pieces = sentences.truncated(spellings.prefix_lengths).joined(masks).joined(suffixes)

        positions, last = last_places(items, self.pieces, rows)
        item = rows[positions.rows]  # (words,)
        words = VectorRows(items.sentence_id[item], positions.values, items.item_id[item])
        return Clozes.for_vectors(pieces, spellings.respaced(last, n_masks)), words


def _find_suffix_lengths(
    correct: Pieces,
    wrong: Pieces,
    correct_ends: Integers,
    wrong_ends: Integers,
    prefix_lengths: Integers,
) -> Integers:
    """Return how many pieces come after each item's forms, spelt alike with either.

    The ends given are the characters after the forms, each in its own text.
    """
    lengths = _reversed(correct.ids).common_prefix_lengths(_reversed(wrong.ids))
    for form, ends in ((correct, correct_ends), (wrong, wrong_ends)):
        is_after_form = form.starts.values >= ends[form.ids.rows]
        is_after_prefix = form.ids.places >= prefix_lengths[form.ids.rows]
        lengths = np.minimum(lengths, form.ids.count(is_after_form & is_after_prefix))
    return lengths


def _reversed(lists: Ragged) -> Ragged:
    from_end = lists.lengths[lists.rows] - 1 - lists.places
    return lists.with_values(lists.at(lists.rows, from_end))


def _lengths(texts: Strings) -> Integers:
    return np.fromiter(map(len, texts), np.int64)


def _sums(terms: Floats, lengths: Integers) -> Floats:
    return Terms(terms, np.append(0, np.cumsum(lengths))).sums


def _without_ends(correct: Floats, wrong: Floats) -> FormScores:
    """The model sees what follows a form, so the end of the word is certain."""
    certain = np.zeros(len(correct))
    return FormScores(correct, wrong, certain, certain)
