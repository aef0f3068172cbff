"""What the alignments of causal and masked models share: which pieces spell a word, and what cannot be scored."""

import numpy as np

from agreebase.ingest.arrays import Flags, Floats, Integers, Ragged, Strings
from agreebase.ingest.models.tokenization import Pieces, Tokenizer
from agreebase.ingest.scoring.batches import UNMASKED, Batch, Items
from agreebase.records import NO_TARGET

TOO_LONG = "it does not fit the model's context window"
UNKNOWN_FORM = "the model cannot spell one of the forms"
SAME_PIECES = "the model's tokenizer spells both forms alike"
NO_EFFECT = "at the last layer, this cannot change the choice between the forms"


def first_reasons(*cases: tuple[str, Flags]) -> Strings:
    """For each row, the first of these reasons that holds."""
    reasons = np.full(len(cases[0][1]), "", np.object_)
    for reason, holds in reversed(cases):
        reasons[holds] = reason
    return reasons


def filled(values: Floats, has_value: Flags) -> Floats:
    column = np.full(len(has_value), np.nan)
    column[has_value] = values
    return column


def is_unknown(pieces: Pieces, tokenizer: Tokenizer) -> Flags:
    is_text = pieces.ids.places >= len(tokenizer.start_ids)
    flags: Flags = is_text & (
        pieces.ids.values == (-1 if tokenizer.unknown_id is None else tokenizer.unknown_id)
    )
    return flags


def places_of(items: Items, pieces: Pieces, rows: Integers, positions: Integers) -> Ragged:
    """For each word, given by its item's row and its position, the places of its pieces."""
    starts, ends = (edges.at(rows, positions - 1) for edges in (items.word_starts, items.word_ends))
    return pieces.overlapping(rows, starts, ends)


def places_of_all(items: Items, pieces: Pieces, rows: Integers, positions: Ragged) -> Ragged:
    """For each of these rows of the items, the places of the pieces of all its listed words."""
    by_word = places_of(items, pieces, rows[positions.rows], positions.values)
    return Ragged(by_word.values, by_word.offsets[positions.offsets])


def last_places(
    items: Items, pieces: Pieces, rows: Integers, n_words: Integers
) -> tuple[Ragged, Ragged]:
    """Of the first words of these rows, the positions of those that have a piece; and the place of each one's last."""
    positions = Ragged.ranges(np.ones_like(rows), n_words + 1)
    places = places_of(items, pieces, rows[positions.rows], positions.values)
    positions = positions.filter(places.lengths > 0)
    return positions, positions.with_values(
        places.values[places.offsets[1:][places.lengths > 0] - 1]
    )


def find_forks(
    correct: Pieces, wrong: Pieces, texts: Strings, starts: Integers, n_start_tokens: int
) -> Integers:
    """Where the pieces of each item's forms begin: after the last piece of the prefix that both spellings share.

    `starts` are the targets' first characters. A piece that is only the space before the target goes with the target.
    """
    n_written = np.array(
        [len(text[:at].rstrip()) for text, at in zip(texts, starts.tolist(), strict=True)], np.int64
    )
    is_past = (correct.starts.values >= n_written[correct.ids.rows]) & (
        correct.ids.places >= n_start_tokens
    )
    forks: Integers = np.minimum(correct.ids.n_shared(wrong.ids), correct.ids.first(is_past))
    for form in (correct, wrong):
        forks = np.minimum(forks, form.ids.first(form.ends.values > starts[form.ids.rows]))
    return forks


def sentence_reasons(
    items: Items, good: Pieces, bad: Pieces, tokenizer: Tokenizer, context: int
) -> Strings:
    """Why two whole sentences cannot be compared. An unknown word is harmless only where both have it, spelt alike."""
    unknown = [pieces.filter(is_unknown(pieces, tokenizer)) for pieces in (good, bad)]
    is_unspelt = (items.wrong_text != "") & (unknown[0].ids.lengths + unknown[1].ids.lengths > 0)
    for row in np.flatnonzero(is_unspelt).tolist():
        own, other = (
            unknown[0].spellings(row, items.text[row]),
            unknown[1].spellings(row, items.wrong_text[row]),
        )
        is_unspelt[row] = sorted(own) != sorted(other)
    return first_reasons(
        (TOO_LONG, np.maximum(good.ids.lengths, bad.ids.lengths) > context),
        (UNKNOWN_FORM, is_unspelt),
        (SAME_PIECES, good.ids.equals(bad.ids)),
    )


def what_is_scored(
    batch: Batch, is_usable: Flags, are_comparable: Flags
) -> tuple[Strings, Flags, Flags]:
    """For each variant: why it does not apply, whether its two forms are scored, and whether its two sentences are.

    The flags given say of each item whether it can be scored at all, and whether its whole sentences can.
    """
    items, variants = batch.items, batch.variants
    has_target, is_pair = items.target_position > 0, items.wrong_text != ""
    is_unmasked = np.array([own == UNMASKED for own in batch.treatments], np.bool_)[
        variants.treatment
    ]
    reason = first_reasons((NO_TARGET, ~has_target[variants.item] & ~is_unmasked))
    has_sentences = is_unmasked & (is_usable & is_pair & are_comparable)[variants.item]
    return reason, (is_usable & has_target)[variants.item], has_sentences


def count_unknown(items: Items, unknown: Pieces, n_words: Integers) -> Integers:
    """How many of each item's first `n_words` have one of these pieces. A contraction counts once."""
    words = Ragged.ranges(np.zeros_like(n_words), n_words * (unknown.ids.lengths > 0))
    starts, ends = (
        edges.at(words.rows, words.values) for edges in (items.word_starts, items.word_ends)
    )
    is_repeat = (words.values > 0) & (starts == np.roll(starts, 1)) & (ends == np.roll(ends, 1))
    return words.count((unknown.overlapping(words.rows, starts, ends).lengths > 0) & ~is_repeat)
