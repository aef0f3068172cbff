"""From a batch's words to the sequences of pieces that score them, and back to its scores.

Each kind of model has its `Alignment`. This module has what they share: which pieces spell a word,
what cannot be scored, and how log-probabilities become the rows of a result.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Generic, Self

import numpy as np

from agreebase.ingest.arrays import (
    Columns,
    Flags,
    Floats,
    Integers,
    Ragged,
    Strings,
    strings,
    tag_with_rows,
)
from agreebase.ingest.languages.spelling import is_unspaced
from agreebase.ingest.models.tokenization import Pieces, Tokenizer
from agreebase.ingest.scoring.batches import (
    UNMASKED,
    Batch,
    ItemOutcomes,
    Items,
    Result,
    Scores,
    Variants,
    Versions,
    WordScores,
)
from agreebase.ingest.scoring.layout import Readings, SequencesT
from agreebase.records import NO_TARGET

# Reasons for leaving something out. Warehouses store these texts.
TOO_LONG = "it does not fit the model's context window"
UNKNOWN_FORM = "the model cannot spell one of the forms"
UNKNOWN_WORD = "the model cannot spell a word"
SAME_PIECES = "the model's tokenizer spells both forms alike"
FIRST_PIECE = "with no start token, nothing predicts a text's first piece"
NO_EFFECT = "at the last layer, this cannot change the choice between the forms"

QUERIES = strings(["prediction", "target", "wrong"])
"""The piece that predicts the target, the correct form's last piece, and the wrong form's."""


@dataclass(frozen=True)
class Forms(Generic[SequencesT]):
    """Sequences whose log-probabilities add up to those of some items' two forms.

    Attributes:
        sequences: A form may take one of them, or several.
        owner: For each sequence, the index of the item or the variant that it counts for.
        is_wrong: For each sequence, whether it counts for the wrong form.
        n_pieces: For each sequence, how many pieces its form has.
    """

    sequences: SequencesT
    owner: Integers
    is_wrong: Flags
    n_pieces: Integers

    def __getitem__(self, rows: Integers | Flags) -> "Forms[SequencesT]":
        return Forms(
            self.sequences[rows], self.owner[rows], self.is_wrong[rows], self.n_pieces[rows]
        )


@dataclass(frozen=True)
class Queries(Generic[SequencesT]):
    """The pieces whose attention is read. An item has the three of `QUERIES`.

    Attributes:
        sequences: The queries are their `vector_places`, in that order.
        owner: For each query, the index of its item.
        name: For each query, which of `QUERIES` it is.
        n_seen: For each query, how many pieces it can see, from the first of its sequence on.
    """

    sequences: SequencesT
    owner: Integers
    name: Strings
    n_seen: Integers


class Alignment(ABC, Generic[SequencesT]):
    """A batch as one model reads it.

    Attributes:
        sequences: All that the engine must compute for the batch.
        pieces: For each item, the pieces that the model reads with the correct form.
        prefix_lengths: For each item, the length of the prefix that is common to its two forms, in
            pieces. That is also the place of either form's first piece.
        outcomes: How each item was read, or why it cannot be scored.
        n_start_tokens: How many pieces come before every text.
    """

    sequences: SequencesT
    pieces: Pieces
    prefix_lengths: Integers
    outcomes: ItemOutcomes
    n_start_tokens: int

    @abstractmethod
    def forms(self, rows: Integers) -> Forms[SequencesT]:
        """Return the untreated correct forms of these items, and then their wrong forms.

        A sequence's `owner` is an index into `rows`.
        """

    @abstractmethod
    def queries(self, rows: Integers) -> Queries[SequencesT]:
        """Return the queries of these items. A query's `owner` is an index into `rows`."""

    @abstractmethod
    def result(self, readings: Readings) -> Result:
        """Return the batch's result, from what the engine gave for `sequences`."""


@dataclass(frozen=True)
class FormScores(Columns):
    """A row is the log-probabilities of two forms, and of the end of the word after each."""

    correct: Floats
    wrong: Floats
    end_correct: Floats
    end_wrong: Floats

    @property
    def margin(self) -> Floats:
        """The same difference as `Scores.margin`."""
        return (self.correct + self.end_correct) - (self.wrong + self.end_wrong)


@dataclass(frozen=True)
class VariantPlan:
    """What is computed for each of a batch's variants.

    Attributes:
        variants: The batch's variants.
        reason: For each, why its treatment does not apply. It is empty if it does.
        has_forms: For each, whether its two forms get scores.
        has_sentences: For each, whether its two whole sentences do.
        plain_items: The items whose forms are scored untreated, in rising order. Those scores are
            the baselines, and serve the variants that treat no word.
        treated: The variants whose forms are scored with some words treated, in rising order.
    """

    variants: Variants
    reason: Strings
    has_forms: Flags
    has_sentences: Flags
    plain_items: Integers
    treated: Integers

    @classmethod
    def of(
        cls, batch: Batch, is_usable: Flags, are_comparable: Flags, is_first: Flags | None = None
    ) -> Self:
        """Plan all that the items allow.

        Args:
            batch: The batch.
            is_usable: For each item, whether it can be scored at all.
            are_comparable: For each item, whether its whole sentences can be compared.
            is_first: For each item, whether its target takes in a first piece that nothing
                predicts. By default none does.
        """
        items = batch.items
        if is_first is None:
            is_first = np.zeros(len(items), np.bool_)
        variants = batch.variants
        by_treatment = np.array([treatment == UNMASKED for treatment in batch.treatments], np.bool_)
        is_unmasked = by_treatment[variants.treatment]
        has_forms = (is_usable & items.has_target & ~is_first)[variants.item]
        return cls(
            variants=variants,
            reason=first_reasons(
                (NO_TARGET, ~items.has_target[variants.item] & ~is_unmasked),
                (FIRST_PIECE, is_first[variants.item] & ~is_unmasked),
            ),
            has_forms=has_forms,
            has_sentences=is_unmasked & (is_usable & items.is_pair & are_comparable)[variants.item],
            plain_items=np.unique(variants.item[has_forms]),
            treated=np.flatnonzero(has_forms & (variants.words.lengths > 0)),
        )

    def refusing(self, reasons: Strings) -> Self:
        """Leave out some treated variants. `reasons` has an entry for each, empty to keep it."""
        reason = self.reason.copy()
        reason[self.treated] = reasons
        has_forms = self.has_forms & (reason == "")
        treated = self.treated[has_forms[self.treated]]
        return replace(self, reason=reason, has_forms=has_forms, treated=treated)

    def scores(self, plain: FormScores, treated: FormScores, sentence_margins: Floats) -> Scores:
        """Return a row for each variant.

        Args:
            plain: A row for each of `plain_items`.
            treated: A row for each of `treated`.
            sentence_margins: One for each variant that `has_sentences`.
        """
        baselines = plain[np.searchsorted(self.plain_items, self.variants.item[self.has_forms])]

        def column(of_baselines: Floats, of_treated: Floats) -> Floats:
            values = spread_with_nan(of_baselines, self.has_forms)
            values[self.treated] = of_treated
            return values

        return Scores(
            reason=self.reason,
            logp_correct=column(baselines.correct, treated.correct),
            logp_wrong=column(baselines.wrong, treated.wrong),
            logp_end_correct=column(baselines.end_correct, treated.end_correct),
            logp_end_wrong=column(baselines.end_wrong, treated.end_wrong),
            sentence_margin=spread_with_nan(sentence_margins, self.has_sentences),
            baseline_margin=spread_with_nan(baselines.margin, self.has_forms),
            is_rescored=np.zeros(len(self.reason), np.bool_),
        )


class WordPieces:
    """Gives each piece of some versions to one word, so that words add up to their sentence.

    A piece belongs to the first word that it overlaps, and a lone space to the next word.

    Args:
        versions: The texts to score word by word.
        pieces: Their pieces.
        tokenizer: What made those.
        first_scored: The place of the first piece that the model scores, in every version.
    """

    def __init__(
        self, versions: Versions, pieces: Pieces, tokenizer: Tokenizer, first_scored: int
    ) -> None:
        self._versions = versions
        # These have an entry for each piece but the start tokens.
        is_text = pieces.ids.places >= len(tokenizer.start_ids)
        rows = pieces.ids.rows[is_text]
        self._places = pieces.ids.places[is_text]
        self._word_of_piece = self._find_words(rows, pieces.starts.values[is_text])
        self._is_predicted = self._places >= first_scored

        # These have an entry for each word.
        self._n_pieces = self._sum_by_word(np.ones(len(rows))).astype(np.int64)
        self._reason = first_reasons(
            (FIRST_PIECE, self._sum_by_word(~self._is_predicted) > 0),
            (UNKNOWN_WORD, self._sum_by_word(is_unknown(pieces, tokenizer)[is_text]) > 0),
        )
        self._is_scored = (self._n_pieces > 0) & (self._reason == "")
        self._wants_end = np.zeros(len(self._reason), np.bool_)

    def _find_words(self, rows: Integers, piece_starts: Integers) -> Integers:
        """Return each piece's word, as an index among the words of all the versions."""
        ends = self._versions.word_ends
        ordered_ends = np.maximum.accumulate(tag_with_rows(ends.values, ends.rows))
        found = np.searchsorted(ordered_ends, tag_with_rows(piece_starts, rows), side="right")
        last_word = ends.offsets[rows + 1] - 1
        words: Integers = np.maximum.accumulate(np.minimum(found, last_word))
        return words

    def _sum_by_word(self, by_piece: Floats | Flags) -> Floats:
        n_words = len(self._versions.word_ends.values)
        return np.bincount(self._word_of_piece, by_piece, n_words).astype(np.float64)

    def ask_for_ends(self) -> Ragged:
        """Have `scores` expect the ends of words, and return the places after which they come.

        No end is scored in a script without spaces, nor after the l' of l'ami.
        """
        starts = self._versions.word_starts
        ends = self._versions.word_ends
        texts = self._versions.text[ends.rows]
        spans = zip(texts, starts.values.tolist(), ends.values.tolist(), strict=True)
        runs_on = [
            is_unspaced(text[start:end]) or text[end : end + 1].isalnum()
            for text, start, end in spans
        ]
        self._wants_end = self._is_scored & ~np.array(runs_on, np.bool_)
        last_pieces = np.cumsum(self._n_pieces)[self._wants_end] - 1
        return ends.filter(self._wants_end).with_values(self._places[last_pieces])

    def scores(self, by_piece: Floats, by_end: Floats) -> WordScores:
        """Return a row for each word, from the scored pieces and the ends asked for."""
        logp = self._sum_by_word(np.nan_to_num(spread_with_nan(by_piece, self._is_predicted)))
        logp_end = np.nan_to_num(spread_with_nan(by_end, self._wants_end))
        return WordScores(
            reason=self._reason,
            n_pieces=self._n_pieces,
            logp=np.where(self._is_scored, logp, np.nan),
            logp_end=np.where(self._is_scored, logp_end, np.nan),
        )


def first_reasons(*cases: tuple[str, Flags]) -> Strings:
    """Return for each row the first reason whose flag is set there, or else the empty string."""
    reasons = np.full(len(cases[0][1]), "", np.object_)
    for reason, holds in reversed(cases):
        reasons[holds] = reason
    return reasons


def spread_with_nan(values: Floats, has_value: Flags) -> Floats:
    """Return an entry for each flag: the next of the values if it is set, or else NaN."""
    column = np.full(len(has_value), np.nan)
    column[has_value] = values
    return column


def edited_layers(batch: Batch, variants: Variants) -> Integers:
    """Return the layer that each of these variants of the batch edits, or -1 if it is a mask."""
    layers = [treatment.edit.layer if treatment.edit else -1 for treatment in batch.treatments]
    return np.array(layers, np.int64)[variants.treatment]


def is_unknown(pieces: Pieces, tokenizer: Tokenizer) -> Flags:
    """Return for each piece whether it stands for text that the tokenizer cannot spell."""
    unknown_id = -1 if tokenizer.unknown_id is None else tokenizer.unknown_id
    is_text = pieces.ids.places >= len(tokenizer.start_ids)
    flags: Flags = is_text & (pieces.ids.values == unknown_id)
    return flags


def count_unknown(items: Items, unknown: Pieces, n_words: Integers) -> Integers:
    """Return how many of each item's first `n_words` have one of these unknown pieces.

    The words of a contraction count once.
    """
    n_searched = np.where(unknown.ids.lengths > 0, n_words, 0)
    words = Ragged.ranges(np.zeros_like(n_words), n_searched)
    starts = items.word_starts.at(words.rows, words.values)
    ends = items.word_ends.at(words.rows, words.values)
    has_unknown = unknown.overlapping(words.rows, starts, ends).lengths > 0
    is_repeat = (words.values > 0) & (starts == np.roll(starts, 1)) & (ends == np.roll(ends, 1))
    return words.count(has_unknown & ~is_repeat)


def places_of_word(items: Items, pieces: Pieces, rows: Integers, positions: Integers) -> Ragged:
    """Return the places of the pieces of one word in each of these rows of the items."""
    starts = items.word_starts.at(rows, positions - 1)
    ends = items.word_ends.at(rows, positions - 1)
    return pieces.overlapping(rows, starts, ends)


def places_of_words(items: Items, pieces: Pieces, rows: Integers, positions: Ragged) -> Ragged:
    """Return the places of the pieces of several words in each of these rows of the items."""
    by_word = places_of_word(items, pieces, rows[positions.rows], positions.values)
    return by_word.merged_by(positions)


def places_before_target(items: Items, pieces: Pieces, rows: Integers) -> Ragged:
    """Return the places of the word before each target, or of the target if it comes first."""
    return places_of_word(items, pieces, rows, np.maximum(items.target_position[rows] - 1, 1))


def last_places(items: Items, pieces: Pieces, rows: Integers) -> tuple[Ragged, Ragged]:
    """Find where to read the vectors of the words in these rows of the items.

    Returns:
        The positions of the words that have a piece, and the place of each one's last piece.
    """
    positions = Ragged.ranges(np.ones_like(rows), items.word_starts.lengths[rows] + 1)
    places = places_of_word(items, pieces, rows[positions.rows], positions.values)
    has_piece = places.lengths > 0
    positions = positions.filter(has_piece)
    last = places.values[places.offsets[1:][has_piece] - 1]
    return positions, positions.with_values(last)


def find_prefix_lengths(
    correct: Pieces, wrong: Pieces, texts: Strings, target_starts: Integers, n_start_tokens: int
) -> Integers:
    """Return how many pieces come before each item's forms, spelt alike with either.

    A piece that is only the space before the target, or that reaches into it, is part of the form.

    Args:
        correct: The pieces of each item's text with the correct form.
        wrong: Those with the wrong form.
        texts: The items' texts.
        target_starts: The first character of each target.
        n_start_tokens: How many pieces come before every text.
    """
    starts = zip(texts, target_starts.tolist(), strict=True)
    prefix_ends = np.array([len(text[:start].rstrip()) for text, start in starts], np.int64)
    is_text = correct.ids.places >= n_start_tokens
    is_after_prefix = is_text & (correct.starts.values >= prefix_ends[correct.ids.rows])
    lengths: Integers = np.minimum(
        correct.ids.common_prefix_lengths(wrong.ids), correct.ids.first(is_after_prefix)
    )
    for form in (correct, wrong):
        reaches_target = form.ends.values > target_starts[form.ids.rows]
        lengths = np.minimum(lengths, form.ids.first(reaches_target))
    return lengths


def form_reasons(correct: Pieces, wrong: Pieces, is_unspelt: Flags, context: int) -> Strings:
    """Return why each item's two forms cannot be compared, or the empty string if they can.

    Args:
        correct: The pieces that the model reads with each item's correct form.
        wrong: Those that it reads with the wrong form.
        is_unspelt: For each item, whether a form has no piece or an unknown one.
        context: The most pieces that fit.
    """
    return first_reasons(
        (UNKNOWN_FORM, is_unspelt),
        (SAME_PIECES, correct.ids.equals(wrong.ids)),
        (TOO_LONG, np.maximum(correct.ids.lengths, wrong.ids.lengths) > context),
    )


def sentence_reasons(
    items: Items, good: Pieces, bad: Pieces, tokenizer: Tokenizer, context: int
) -> Strings:
    """Return why each item's whole sentences cannot be compared, or the empty string if they can.

    An unknown word is harmless only where both sentences have it, spelt alike.

    Args:
        items: The items.
        good: The pieces of their texts.
        bad: The pieces of their wrong texts.
        tokenizer: What made those.
        context: The most pieces that fit.
    """
    unknown_good = good.filter(is_unknown(good, tokenizer))
    unknown_bad = bad.filter(is_unknown(bad, tokenizer))
    is_unspelt = items.is_pair & (unknown_good.ids.lengths + unknown_bad.ids.lengths > 0)
    for row in np.flatnonzero(is_unspelt).tolist():
        in_good = unknown_good.spellings(row, items.text[row])
        in_bad = unknown_bad.spellings(row, items.wrong_text[row])
        is_unspelt[row] = sorted(in_good) != sorted(in_bad)
    return first_reasons(
        (TOO_LONG, np.maximum(good.ids.lengths, bad.ids.lengths) > context),
        (UNKNOWN_FORM, is_unspelt),
        (SAME_PIECES, good.ids.equals(bad.ids)),
        (UNKNOWN_FORM, np.minimum(good.ids.lengths, bad.ids.lengths) == 0),
    )
