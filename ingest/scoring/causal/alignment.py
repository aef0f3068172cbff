"""From a batch's words to the sequences of pieces that score them in a causal model, and back to its scores."""

from dataclasses import replace

import numpy as np

from agreebase.ingest.arrays import Flags, Floats, Integers, Ragged, Strings, strings
from agreebase.ingest.languages.scripts import is_unspaced
from agreebase.ingest.models.tokenization import Pieces, Texts, Tokenizer
from agreebase.ingest.scoring.batches import Batch, Items
from agreebase.ingest.scoring.forms import Forms
from agreebase.ingest.scoring.results import ItemOutcomes, Result, Scores, VectorRows
from agreebase.ingest.scoring.sequences import Readings, Sequences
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

HIDES_OWN_ROW = "the mask would hide a piece of the word before the target"
NO_OWN_ROW = "the word before the target has no piece of its own to mask"


class Alignment:
    """A batch as one model reads it.

    Its `sequences` are the good side of each pair, then the bad side of each, then the sentences to take vectors
    from, then the versions to score word by word. The pairs are the items' two forms, the treated variants' two
    forms, and the whole sentences of pairs.
    """

    def __init__(self, batch: Batch, tokenizer: Tokenizer, context: int, n_layers: int) -> None:
        self._batch, self._tokenizer, self._context = batch, tokenizer, context
        items, variants = batch.items, batch.variants
        has_target, is_pair = items.target_position > 0, items.wrong_text != ""
        sentences = Texts(items.text, items.text, items.word_starts, items.word_ends)
        self._whole = tokenizer.encode(sentences[is_pair | bool(batch.layers)]).spread(
            is_pair | bool(batch.layers)
        )
        wrong_whole = tokenizer.encode(replace(sentences, text=items.wrong_text)[is_pair]).spread(
            is_pair
        )
        correct, wrong, fork, wants_end = _forms(items[has_target], tokenizer)
        self._wants_end = has_target.copy()
        self._wants_end[has_target] = wants_end
        self._correct, self._wrong = correct.spread(has_target), wrong.spread(has_target)
        self._fork = self._whole.ids.lengths.copy()
        self._fork[has_target] = fork

        sentence_reason = sentence_reasons(items, self._whole, wrong_whole, tokenizer, context)
        self._item_reason = np.where(has_target, self._form_reasons(), sentence_reason)
        self._n_unknown = np.where(
            has_target,
            self._count_unknown(self._correct, items.target_position - 1),
            self._count_unknown(self._whole, items.word_starts.lengths),
        )
        is_usable = self._item_reason == ""
        self._reason, self._has_forms, self._has_sentences = what_is_scored(
            batch, is_usable, sentence_reason == ""
        )
        self._formed_items = np.unique(variants.item[self._has_forms])
        self._treated = np.flatnonzero(self._has_forms & (variants.words.lengths > 0))
        self._reason[self._treated], *treated_forms = self._treated_forms(self._treated, n_layers)
        self._has_forms &= self._reason == ""
        self._treated = self._treated[self._has_forms[self._treated]]
        sides = [
            [
                self._plain_forms(form, self._formed_items),
                treated,
                Sequences.plain(
                    whole.ids[variants.item[self._has_sentences]], len(tokenizer.start_ids)
                ),
            ]
            for form, treated, whole in zip(
                (self._correct, self._wrong), treated_forms, (self._whole, wrong_whole), strict=True
            )
        ]
        for_vectors, self._words, self._is_cut = self._vector_sequences(
            is_usable & bool(batch.layers)
        )
        by_word, self._word_pieces = _word_sequences(batch, tokenizer, context)
        self.sequences = Sequences.concatenate([*sides[0], *sides[1], for_vectors, by_word])
        self._by_word = len(self.sequences) - len(by_word), len(self.sequences)

    @property
    def pieces(self) -> Pieces:
        return self._correct

    @property
    def fork(self) -> Integers:
        return self._fork

    @property
    def outcomes(self) -> ItemOutcomes:
        n_correct, n_wrong = (
            (form.ids.lengths - self._fork).clip(0) for form in (self._correct, self._wrong)
        )
        return ItemOutcomes(self._item_reason, self._n_unknown, n_correct, n_wrong, self._is_cut)

    def forms(self, rows: Integers) -> Forms:
        sequences = Sequences.concatenate(
            [self._plain_forms(form, rows) for form in (self._correct, self._wrong)]
        )
        is_wrong, owner = np.divmod(np.arange(len(sequences)), max(1, len(rows)))
        return Forms(
            sequences, owner, is_wrong > 0, sequences.pieces.lengths - sequences.first_scored
        )

    def _form_reasons(self) -> Strings:
        correct, wrong, fork = self._correct.ids, self._wrong.ids, self._fork
        is_unspelt = np.minimum(correct.lengths, wrong.lengths) == fork
        for form in (self._correct, self._wrong):
            is_unspelt |= form.ids.any(
                is_unknown(form, self._tokenizer) & (form.ids.places >= fork[form.ids.rows])
            )
        return first_reasons(
            (UNKNOWN_FORM, is_unspelt),
            (SAME_PIECES, correct.equals(wrong)),
            (TOO_LONG, np.maximum(correct.lengths, wrong.lengths) > self._context),
        )

    def _count_unknown(self, pieces: Pieces, n_words: Integers) -> Integers:
        is_before = pieces.ids.places < self._fork[pieces.ids.rows]
        return count_unknown(
            self._batch.items,
            pieces.filter(is_unknown(pieces, self._tokenizer) & is_before),
            n_words,
        )

    def _plain_forms(self, form: Pieces, rows: Integers) -> Sequences:
        return Sequences.plain(form.ids[rows], self._fork[rows], wants_end=self._wants_end[rows])

    def _treated_forms(
        self, chosen: Integers, n_layers: int
    ) -> tuple[Strings, Sequences, Sequences]:
        """Why each of these variants does not apply; and both forms of those that do.

        A mask treats the word before the target, and the forms. An edit treats the words that it changes.
        """
        variants, treatments = self._batch.variants[chosen], self._batch.treatments
        rows, fork = variants.item, self._fork[variants.item]
        edited_layer = np.array([own.edit.layer if own.edit else -1 for own in treatments])[
            variants.treatment
        ]
        is_mask = edited_layer < 0
        items = self._batch.items
        places = places_of_all(items, self._correct, rows, variants.words)
        before = places_of(
            items, self._correct, rows, np.maximum(items.target_position[rows] - 1, 1)
        )
        own_row = np.where(
            before.lengths > 0, np.append(before.values, 0)[before.offsets[:-1]], fork
        )
        # After the last block, an edit reaches only the prediction of the forms' first piece.
        is_decisive = places.any(places.values == fork[places.rows] - 1)
        is_decisive &= self._correct.ids.at(rows, fork) != self._wrong.ids.at(rows, fork)
        reason = first_reasons(
            (NO_EFFECT, (edited_layer == n_layers) & ~is_decisive),
            (NO_OWN_ROW, is_mask & (own_row >= fork)),
            (HIDES_OWN_ROW, is_mask & places.any(places.values >= own_row[places.rows])),
        )
        kept = np.flatnonzero(reason == "")
        treated = Ragged.concatenate([places, before])[kept + len(rows) * is_mask[kept]]
        treated = treated.filter(treated.values < fork[kept][treated.rows])
        hidden = places.filter(is_mask[places.rows])[kept]

        def treat(form: Pieces) -> Sequences:
            plain = self._plain_forms(form, rows[kept])
            first = np.where(is_mask[kept], fork[kept], plain.treated_from)
            return replace(
                plain,
                treatment=variants.treatment[kept],
                treated=treated,
                treated_from=first,
                hidden=hidden,
            )

        return reason, treat(self._correct), treat(self._wrong)

    def _vector_sequences(self, is_wanted: Flags) -> tuple[Sequences, VectorRows, Flags]:
        """Each sentence once, to be read at each word's last piece; those words; and the items that are cut."""
        items = self._batch.items
        rows = np.flatnonzero(is_wanted)[
            np.unique(items.sentence_id[is_wanted], return_index=True)[1]
        ]
        positions, last = last_places(items, self._whole, rows, items.word_starts.lengths[rows])
        is_cut = np.zeros(len(items), np.bool_)
        is_cut[rows] = last.any(last.values >= self._context)
        positions, last = (own.filter(last.values < self._context) for own in (positions, last))
        lengths = np.ones_like(rows)
        np.maximum.at(lengths, last.rows, last.values + 1)
        sequences = Sequences.for_vectors(self._whole.ids.heads(rows, lengths), last)[
            last.lengths > 0
        ]
        words = VectorRows(
            items.sentence_id[rows[positions.rows]],
            positions.values,
            np.zeros_like(positions.values),
        )
        return sequences, words, is_cut

    def result(self, readings: Readings) -> Result:
        n_plain, n_forms = len(self._formed_items), len(self._formed_items) + len(self._treated)
        n_pairs = n_forms + int(self._has_sentences.sum())
        terms = readings.by_piece, readings.by_end
        logp, logp_end = (own.sums[: 2 * n_pairs].reshape(2, n_pairs) for own in terms)
        plain_pair = np.searchsorted(self._formed_items, self._batch.variants.item)
        own_pair = plain_pair.copy()
        own_pair[self._treated] = np.arange(n_plain, n_forms)

        def of_forms(values: Floats, pair: Integers) -> Floats:
            return filled(values[pair[self._has_forms]], self._has_forms)

        scores = Scores(
            reason=self._reason,
            logp_correct=of_forms(logp[0], own_pair),
            logp_wrong=of_forms(logp[1], own_pair),
            logp_end_correct=of_forms(logp_end[0], own_pair),
            logp_end_wrong=of_forms(logp_end[1], own_pair),
            sentence_margin=filled(logp[0, n_forms:] - logp[1, n_forms:], self._has_sentences),
            baseline_margin=of_forms((logp[0] + logp_end[0]) - (logp[1] + logp_end[1]), plain_pair),
            is_rescored=np.zeros(len(self._reason), np.bool_),
        )
        word_scores = self._word_pieces.scores(*(own.between(*self._by_word) for own in terms))
        return Result(
            scores, self.outcomes, self._words[readings.vector_order], readings.vectors, word_scores
        )


def _word_sequences(
    batch: Batch, tokenizer: Tokenizer, context: int
) -> tuple[Sequences, WordPieces]:
    """Each version, as far as the context window goes."""
    versions = batch.versions
    # A sentence of no item may have only spaces to say where its words are, which a list of words must not trust.
    n_known = versions.word_starts.lengths * (batch.items.item_id[versions.item] > 0)
    known = (
        edges.heads(np.arange(len(versions)), n_known)
        for edges in (versions.word_starts, versions.word_ends)
    )
    pieces = tokenizer.encode(
        Texts(versions.text, np.where(n_known > 0, versions.text, ""), *known)
    )
    n_read, first = np.minimum(pieces.ids.lengths, context), len(tokenizer.start_ids)
    words = WordPieces(versions, pieces, tokenizer, n_read)
    sequences = Sequences.plain(pieces.ids.heads(np.arange(len(versions)), n_read), first)
    if not tokenizer.is_word_level:
        sequences = replace(sequences, end_places=words.ask_for_ends())
    return sequences[n_read > first], words


def _forms(items: Items, tokenizer: Tokenizer) -> tuple[Pieces, Pieces, Integers, Flags]:
    """Each form, tokenised with its prefix and without what follows it; the fork, where its own pieces begin; and
    whether the end of the word is scored too.
    """
    every = np.arange(len(items))
    starts = items.word_starts.at(every, items.target_position - 1)
    ends = items.word_ends.at(every, items.target_end_position - 1)
    prefixes = strings(
        text[:start] for text, start in zip(items.text, starts.tolist(), strict=True)
    )
    rights = strings(text[:end] for text, end in zip(items.text, ends.tolist(), strict=True))
    words = (
        edges.heads(every, items.target_end_position)
        for edges in (items.word_starts, items.word_ends)
    )
    texts = Texts(rights, rights, *words)
    correct = tokenizer.encode(texts)
    wrong = tokenizer.encode_new_ends(replace(texts, text=prefixes + items.wrong_form), correct)

    fork = find_forks(correct, wrong, items.text, starts, len(tokenizer.start_ids))
    forms = zip(rights, starts.tolist(), items.wrong_form, strict=True)
    has_spaces = np.array(
        [not (is_unspaced(text[at:]) or is_unspaced(other)) for text, at, other in forms], np.bool_
    )
    return correct, wrong, fork, has_spaces & (not tokenizer.is_word_level)
