"""Cutting texts into a model's pieces, with the characters that each piece covers.

A batch of texts is one table, with a row for each text. A piece's *place* is its index in its row,
from 0, and the start tokens count. A span of characters has its start and its end, as a slice does.
"""

import bisect
import copy
import itertools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import tokenizers
from tokenizers import decoders, models

from agreebase.conventions import Conventions
from agreebase.ingest.arrays import Columns, Flags, Integers, Ragged, Strings
from agreebase.ingest.languages.spelling import is_unspaced

SAMPLING_SETTINGS = ("dropout", "alpha")
"""The settings with which BPE and Unigram cut the same text in another way each time."""


@dataclass(frozen=True)
class Texts(Columns):
    """Texts to tokenize, with the words that the corpus gives them.

    Attributes:
        text: What the model reads.
        original: The text whose words are known: this one, or the one that it is the wrong
            version of.
        word_starts: Where each word of the original starts. The row is empty if none are known.
        word_ends: Where each ends.
    """

    text: Strings
    original: Strings
    word_starts: Ragged
    word_ends: Ragged


@dataclass(frozen=True)
class Pieces(Columns):
    """Each text's pieces. The start tokens come first, and cover no characters.

    Attributes:
        ids: The id of each piece.
        starts: Where its characters start in the text.
        ends: Where they end.
    """

    ids: Ragged
    starts: Ragged
    ends: Ragged

    @classmethod
    def after_start(
        cls, start_ids: Sequence[int], ids: Ragged, starts: Integers, ends: Integers
    ) -> "Pieces":
        """Put the start tokens before each row of `ids`, whose values have these spans."""
        offsets = ids.offsets + len(start_ids) * np.arange(len(ids) + 1)
        before = ids.offsets[:-1].repeat(len(start_ids))
        return cls(
            Ragged(np.insert(ids.values, before, np.tile(start_ids, len(ids))), offsets),
            Ragged(np.insert(starts, before, 0), offsets),
            Ragged(np.insert(ends, before, 0), offsets),
        )

    def spread(self, is_filled: Flags) -> "Pieces":
        """Return these rows where `is_filled` is true, with empty rows between them."""
        return Pieces(
            self.ids.spread(is_filled), self.starts.spread(is_filled), self.ends.spread(is_filled)
        )

    def filter(self, is_kept: Flags) -> "Pieces":
        """Return the same rows, with only the flagged pieces."""
        return Pieces(
            self.ids.filter(is_kept), self.starts.filter(is_kept), self.ends.filter(is_kept)
        )

    def shifted(self, n_characters: Integers) -> "Pieces":
        """Return these pieces with each row's spans moved on by its number of characters."""
        covers_text = self.ends.values > 0
        shifts = np.where(covers_text, n_characters[self.ids.rows], 0)
        return Pieces(
            self.ids,
            self.starts.with_values(self.starts.values + shifts),
            self.ends.with_values(self.ends.values + shifts),
        )

    def first_past(self, characters: Integers) -> tuple[Integers, Integers]:
        """Find each text's first piece that ends after a character.

        Returns:
            Its place, (texts,), which is the row's length if there is none. Then its id and its
            end, (2, texts), which are the last piece's if there is none.
        """
        places = self.ids.first(self.ends.values > characters[self.ids.rows])
        rows = np.arange(len(self))
        within = np.minimum(places, self.ids.lengths - 1)
        return places, np.stack([self.ids.at(rows, within), self.ends.at(rows, within)])

    def joined(self, places: Integers, other: "Pieces", other_places: Integers) -> "Pieces":
        """Return each text's pieces before its place, and then the other's from its place on."""
        # With the other's values after ours, each new row is two ranges of indexes.
        offsets = self.ids.offsets
        other_offsets = len(self.ids.values) + other.ids.offsets
        starts = np.stack([offsets[:-1], other_offsets[:-1] + other_places], axis=1)  # (texts, 2)
        stops = np.stack([offsets[:-1] + places, other_offsets[1:]], axis=1)
        indexes = Ragged.ranges(starts.ravel(), stops.ravel())

        def join(first: Ragged, second: Ragged) -> Ragged:
            values = np.append(first.values, second.values)
            return Ragged(values[indexes.values], indexes.offsets[::2])

        return Pieces(
            join(self.ids, other.ids), join(self.starts, other.starts), join(self.ends, other.ends)
        )

    def spellings(self, row: int, text: str) -> list[str]:
        """Return the characters of `text` that each piece of a row covers."""
        pieces = slice(self.ids.offsets[row], self.ids.offsets[row + 1])
        spans = zip(self.starts.values[pieces], self.ends.values[pieces], strict=True)
        return [text[start:end] for start, end in spans]

    def overlapping(self, rows: Integers, starts: Integers, ends: Integers) -> Ragged:
        """Return, for each span of characters, the places of the pieces that overlap it.

        Args:
            rows: The text that each span is in, (spans,).
            starts: Where each starts, (spans,).
            ends: Where each ends, (spans,).
        """
        if not len(rows):
            return Ragged.empty(0)
        # With its row in the high bits, a character's number is ordered across all the texts.
        piece_starts = np.maximum.accumulate(self.starts.values + (self.ids.rows << 32))
        piece_ends = np.maximum.accumulate(self.ends.values + (self.ids.rows << 32))
        first = np.searchsorted(piece_ends, starts + (rows << 32), side="right")
        after_last = np.searchsorted(piece_starts, ends + (rows << 32))
        found = Ragged.ranges(first, after_last)
        found = found.filter(self.starts.values[found.values] < self.ends.values[found.values])
        return found.with_values(found.values - self.ids.offsets[rows][found.rows])


class Tokenizer(Protocol):
    """What scoring needs of a tokenizer.

    Attributes:
        start_ids: What comes before every sentence: usually one token, and perhaps none.
        unknown_id: The piece that stands for what the vocabulary lacks, if there is one.
        is_word_level: Whether its pieces are whole words.
    """

    start_ids: Sequence[int]
    unknown_id: int | None
    is_word_level: bool

    def following(self, conventions: Conventions) -> Self:
        """Return a copy that starts a text as these conventions say."""

    def encode(self, texts: Texts) -> Pieces:
        """Return the pieces of each text, after the start tokens."""

    def encode_new_ends(self, texts: Texts, originals: Pieces) -> Pieces:
        """Return what `encode` does, for texts that differ from their originals near the end.

        Given the originals' pieces, a tokenizer may do that faster.
        """

    def word_ends(self, n_outputs: int) -> Flags:
        """Return, for each of the model's ids, whether the word before that piece is over."""


class HuggingFaceTokenizer:
    """A `Tokenizer` made of any tokenizer of the Hugging Face library.

    Args:
        tokenizer: It is copied, and left as it is. The copy cuts a text in one way only, and never
            truncates or pads.
        start_ids: What comes before every sentence.
        unknown_id: The piece that stands for what the vocabulary lacks.
        end_ids: For a masked model, what comes after every sentence.
        mask_id: For a masked model, the mask token.
    """

    def __init__(
        self,
        tokenizer: tokenizers.Tokenizer,
        start_ids: Sequence[int],
        unknown_id: int | None,
        end_ids: Sequence[int] = (),
        mask_id: int | None = None,
    ) -> None:
        self.start_ids = start_ids
        self.unknown_id = unknown_id
        self.end_ids = end_ids
        self.mask_id = mask_id
        self.is_word_level = isinstance(tokenizer.model, models.WordLevel)

        self._before_text = ""
        self._tokenizer = tokenizers.Tokenizer.from_str(tokenizer.to_str())
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        for setting in SAMPLING_SETTINGS:
            if getattr(self._tokenizer.model, setting, None):
                setattr(self._tokenizer.model, setting, None)
        # A sentence that happens to hold "<|endoftext|>" is text like any other.
        self._tokenizer.encode_special_tokens = True

    def to_json(self) -> dict[str, Any]:
        """Return the keywords of `from_json`, in values that JSON can hold."""
        return {
            "tokenizer": self._tokenizer.to_str(),
            "start_ids": self.start_ids,
            "unknown_id": self.unknown_id,
            "end_ids": self.end_ids,
            "mask_id": self.mask_id,
        }

    @classmethod
    def from_json(cls, tokenizer: str, **ids: Any) -> "HuggingFaceTokenizer":
        """Return the tokenizer that `to_json` described."""
        return cls(tokenizers.Tokenizer.from_str(tokenizer), **ids)

    def following(self, conventions: Conventions) -> Self:
        """Return a copy that starts a text as these conventions say.

        A leading space is no character of the text, so a piece that is only that covers none.
        """
        adapted = copy.copy(self)
        if conventions.start_token == "none":
            adapted.start_ids = ()
        adapted._before_text = " " if conventions.leading_space else ""
        return adapted

    def encode(self, texts: Texts) -> Pieces:
        """Return the pieces of each text, after the start tokens. Its words play no part."""
        return self.encode_plain(texts.text.tolist())

    def encode_plain(self, texts: list[str]) -> Pieces:
        """Return the pieces of each string, after the start tokens."""
        read = [self._before_text + text for text in texts]
        return self._pieces(self._encodings(read), len(self._before_text))

    def encode_with_words(self, texts: Strings) -> tuple[Pieces, Ragged]:
        """Return the pieces of each string, and how the tokenizer itself groups them into words.

        Returns:
            The pieces; and for each piece after the start tokens, the number of its word, from 0.
            A tokenizer may not cut words at all, so a word also ends at a space; and in a script
            without spaces, each piece that starts a character starts a word.
        """
        read = [self._before_text + text for text in texts]
        encodings = self._encodings(read)
        words = Ragged.of(list(map(_word_numbers, read, encodings)))
        return self._pieces(encodings, len(self._before_text)), words

    def encode_new_ends(self, texts: Texts, originals: Pieces) -> Pieces:
        """Return what `encode` does, by tokenizing only the last two words of each text.

        This tail is joined to the original's pieces at its first piece, the seam. A text whose
        piece there is not the original's is tokenized whole.
        """
        cuts = np.array(list(map(_start_of_tail, texts.text, texts.original)), np.int64)
        tail_texts = [text[cut:] for text, cut in zip(texts.text, cuts.tolist(), strict=True)]
        tails = self._pieces(self._encodings(tail_texts), n_added=0).shifted(cuts)

        original_seams, original_piece = originals.first_past(cuts + 1)
        tail_seams, tail_piece = tails.first_past(cuts + 1)
        # Past the space at the cut, the first letter too must be the original's.
        is_same_letter = map(_start_alike, texts.text, texts.original, (cuts + 2).tolist())
        can_join = (
            (cuts > 0)
            & (tail_seams < tails.ids.lengths)
            & (original_piece == tail_piece).all(axis=0)
            & np.fromiter(is_same_letter, np.bool_)
        )

        joined = originals.joined(original_seams, tails, tail_seams)
        whole = self.encode(texts[~can_join])
        rows_of_whole = len(texts) + np.cumsum(~can_join) - 1
        rows = np.where(can_join, np.arange(len(texts)), rows_of_whole)
        return Pieces.concatenate([joined, whole])[rows]

    def _encodings(self, texts: list[str]) -> list[tokenizers.Encoding]:
        return self._tokenizer.encode_batch(texts, add_special_tokens=False)

    def _pieces(self, encodings: list[tokenizers.Encoding], n_added: int) -> Pieces:
        """`n_added` characters were put before each text, and count in no span."""
        ids = Ragged.of([encoding.ids for encoding in encodings])
        spans = itertools.chain.from_iterable(encoding.offsets for encoding in encodings)
        edges = np.fromiter(itertools.chain.from_iterable(spans), np.int64, 2 * len(ids.values))
        edges = (edges - n_added).clip(0)
        return Pieces.after_start(self.start_ids, ids, edges[::2], edges[1::2])

    def word_ends(self, n_outputs: int) -> Flags:
        """Return, for each of the model's ids, whether the word before that piece is over."""
        tokenizer = self._tokenizer
        if tokenizer.decoder is None:
            tokenizer.decoder = self._likely_decoder()
        # Decoded alone, a SentencePiece piece loses its leading space. So each follows a letter.
        letter = tokenizer.encode("a", add_special_tokens=False).ids
        n_before = len(tokenizer.decode(letter, skip_special_tokens=False))
        decoded = tokenizer.decode_batch(
            [[*letter, piece] for piece in range(n_outputs)], skip_special_tokens=False
        )
        ends = np.array([not _continues_word(text[n_before : n_before + 1]) for text in decoded])
        for piece, token in tokenizer.get_added_tokens_decoder().items():
            if token.special and piece < n_outputs:
                ends[piece] = True
        return ends

    def _likely_decoder(self) -> decoders.Decoder:
        if isinstance(self._tokenizer.model, models.WordPiece):
            return decoders.WordPiece(cleanup=False)
        if self._tokenizer.token_to_id("Ġ") is not None:
            return decoders.ByteLevel()
        return decoders.Sequence(
            [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        )


def _start_of_tail(text: str, original: str) -> int:
    """Return where the original's last space but one is; or 0, if the text differs by then."""
    last_space = max(original.rfind(" "), 0)
    cut = original.rfind(" ", 0, last_space)
    return cut if cut > 0 and text[: cut + 1] == original[: cut + 1] else 0


def _start_alike(text: str, original: str, n_characters: int) -> bool:
    return text[:n_characters] == original[:n_characters]


def _word_numbers(text: str, encoding: tokenizers.Encoding) -> list[int]:
    words = encoding.word_ids
    spans = encoding.offsets
    if not words:
        return []
    may_be_unspaced = not text.isascii()
    stands_alone = [may_be_unspaced and is_unspaced(text[start:end]) for start, end in spans]
    # A piece that is only a space goes with what follows it.
    stretch_ends = [stretch.end() for stretch in re.finditer("[^ ]+", text)]
    stretches = [bisect.bisect_right(stretch_ends, start) for start, _ in spans]
    numbers = [0]
    for place in range(1, len(words)):
        starts_word = words[place] != words[place - 1] or stretches[place] != stretches[place - 1]
        if not starts_word and (stands_alone[place - 1] or stands_alone[place]):
            starts_word = spans[place][0] >= spans[place - 1][1]  # It starts a character.
        numbers.append(numbers[-1] + 1 if starts_word else numbers[-1])
    return numbers


def _continues_word(character: str) -> bool:
    """Return whether this is a letter, a digit, a combining mark, or a part of a character."""
    if character == "\ufffd":
        return True
    return bool(character) and unicodedata.category(character)[0] in "LNM"
