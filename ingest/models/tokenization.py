"""A model's pieces, with the characters that each covers."""

import itertools
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import tokenizers
from tokenizers import decoders, models

from agreebase.ingest.arrays import Columns, Flags, Integers, Ragged, Strings
from agreebase.ingest.languages.scripts import is_unspaced

SAMPLING_SETTINGS = ("dropout", "alpha")
"""Those with which BPE and Unigram cut the same text in another way each time."""


@dataclass(frozen=True)
class Texts(Columns):
    text: Strings
    original: Strings
    """The text whose words are known: this one, or the one that it is the wrong version of."""
    word_starts: Ragged
    word_ends: Ragged


@dataclass(frozen=True)
class Pieces(Columns):
    """Each text's pieces and their characters. The start tokens come first, and cover none."""

    ids: Ragged
    starts: Ragged
    ends: Ragged

    @classmethod
    def after_start(
        cls, start_ids: Sequence[int], ids: Ragged, starts: Integers, ends: Integers
    ) -> "Pieces":
        offsets = ids.offsets + len(start_ids) * np.arange(len(ids) + 1)
        places = ids.offsets[:-1].repeat(len(start_ids))
        columns = ((ids.values, np.tile(start_ids, len(ids))), (starts, 0), (ends, 0))
        return cls(
            *(Ragged(np.insert(values, places, first), offsets) for values, first in columns)
        )

    def spread(self, is_filled: Flags) -> "Pieces":
        return Pieces(
            self.ids.spread(is_filled), self.starts.spread(is_filled), self.ends.spread(is_filled)
        )

    def filter(self, is_kept: Flags) -> "Pieces":
        return Pieces(
            self.ids.filter(is_kept), self.starts.filter(is_kept), self.ends.filter(is_kept)
        )

    def shifted(self, n_characters: Integers) -> "Pieces":
        shift = n_characters[self.ids.rows] * (self.ends.values > 0)
        return Pieces(
            self.ids,
            *(edges.with_values(edges.values + shift) for edges in (self.starts, self.ends)),
        )

    def first_past(self, characters: Integers) -> tuple[Integers, Integers]:
        """The place of each text's first piece to end after a character; and, in two rows, its id and its end."""
        places = self.ids.first(self.ends.values > characters[self.ids.rows])
        every, within = np.arange(len(self)), np.minimum(places, self.ids.lengths - 1)
        return places, np.stack([self.ids.at(every, within), self.ends.at(every, within)])

    def joined(self, places: Integers, other: "Pieces", other_places: Integers) -> "Pieces":
        """Each text's pieces before a place, then the other's from a place on."""
        n_own = len(self.ids.values)
        starts = np.stack(
            [self.ids.offsets[:-1], n_own + other.ids.offsets[:-1] + other_places], axis=1
        )
        stops = np.stack([self.ids.offsets[:-1] + places, n_own + other.ids.offsets[1:]], axis=1)
        picks = Ragged.ranges(starts.ravel(), stops.ravel())
        columns = zip(
            (self.ids, self.starts, self.ends), (other.ids, other.starts, other.ends), strict=True
        )
        return Pieces(
            *(
                Ragged(np.append(a.values, b.values)[picks.values], picks.offsets[::2])
                for a, b in columns
            )
        )

    def spellings(self, row: int, text: str) -> list[str]:
        own = slice(*self.ids.offsets[row : row + 2])
        return [
            text[start:end]
            for start, end in zip(self.starts.values[own], self.ends.values[own], strict=True)
        ]

    def overlapping(self, rows: Integers, starts: Integers, ends: Integers) -> Ragged:
        """For each span of characters in the text of a row, the places of the pieces that overlap it."""
        if not len(rows):
            return Ragged.empty(0)
        # With its row in the high bits, a character's number is ordered across all the texts.
        piece_starts, piece_ends = (
            np.maximum.accumulate(edges.values + (self.ids.rows << 32))
            for edges in (self.starts, self.ends)
        )
        first = np.searchsorted(piece_ends, starts + (rows << 32), side="right")
        found = Ragged.ranges(first, np.searchsorted(piece_starts, ends + (rows << 32)))
        found = found.filter(self.starts.values[found.values] < self.ends.values[found.values])
        return found.with_values(found.values - self.ids.offsets[rows][found.rows])


class Tokenizer(Protocol):
    start_ids: Sequence[int]
    """What comes before every sentence: usually one token."""
    unknown_id: int | None
    is_word_level: bool

    def encode(self, texts: Texts) -> Pieces: ...

    def encode_new_ends(self, texts: Texts, originals: Pieces) -> Pieces:
        """The same as `encode`, for texts that differ near their ends from originals that have these pieces."""

    def word_ends(self, n_outputs: int) -> Flags:
        """For each piece, whether the word before it is over."""


class HuggingFaceTokenizer:
    """Any tokenizer of the Hugging Face library."""

    def __init__(
        self,
        tokenizer: tokenizers.Tokenizer,
        start_ids: Sequence[int],
        unknown_id: int | None,
        end_ids: Sequence[int] = (),
        mask_id: int | None = None,
    ) -> None:
        """`end_ids` and `mask_id` are for a masked model."""
        tokenizer = tokenizers.Tokenizer.from_str(
            tokenizer.to_str()
        )  # A copy, whose settings are ours to change.
        self._tokenizer, self.start_ids = tokenizer, start_ids
        self.is_word_level = isinstance(tokenizer.model, models.WordLevel)
        self.unknown_id, self.end_ids, self.mask_id = unknown_id, end_ids, mask_id
        tokenizer.no_truncation()
        tokenizer.no_padding()
        for setting in SAMPLING_SETTINGS:
            if getattr(tokenizer.model, setting, None):
                setattr(tokenizer.model, setting, None)
        # A sentence that happens to hold "<|endoftext|>" is text like any other.
        tokenizer.encode_special_tokens = True

    def to_json(self) -> dict[str, Any]:
        ids = {
            name: getattr(self, name) for name in ("start_ids", "unknown_id", "end_ids", "mask_id")
        }
        return {"tokenizer": self._tokenizer.to_str(), **ids}

    @classmethod
    def from_json(cls, tokenizer: str, **ids: Any) -> "HuggingFaceTokenizer":
        return cls(tokenizers.Tokenizer.from_str(tokenizer), **ids)

    def encode(self, texts: Texts) -> Pieces:
        return self.encode_plain(texts.text.tolist())

    def encode_new_ends(self, texts: Texts, originals: Pieces) -> Pieces:
        """Tokenise only the last two words, and join them to the original's pieces at a piece that both have.

        A text whose first piece there is not the original's is tokenised whole.
        """
        found = (own.rfind(" ", 0, max(own.rfind(" "), 0)) for own in texts.original)
        pairs = zip(found, texts.text, texts.original, strict=True)
        cuts = np.array(
            [
                cut if cut > 0 and text[: cut + 1] == own[: cut + 1] else 0
                for cut, text, own in pairs
            ],
            int,
        )
        ends = self.encode_plain(
            [text[cut:] for text, cut in zip(texts.text, cuts.tolist(), strict=True)]
        ).shifted(cuts)
        (own_seam, own_piece), (seam, piece) = (
            pieces.first_past(cuts + 1) for pieces in (originals, ends)
        )
        shares = zip(texts.text, texts.original, (cuts + 2).tolist(), strict=True)
        is_seam_shared = np.array([text[:end] == own[:end] for text, own, end in shares], np.bool_)
        fits = (
            (own_piece == piece).all(axis=0)
            & (seam < ends.ids.lengths)
            & (cuts > 0)
            & is_seam_shared
        )
        joined = originals.joined(own_seam, ends, seam)
        rows = np.where(fits, np.arange(len(texts)), len(texts) + np.cumsum(~fits) - 1)
        return Pieces.concatenate([joined, self.encode(texts[~fits])])[rows]

    def encode_with_words(self, texts: Strings) -> tuple[Pieces, Ragged]:
        """Also, for each piece after the start tokens, the number of its word as the tokenizer cuts words.

        In a script without spaces it may not cut at all, so there each piece that starts a character starts a word.
        """
        encodings = self._tokenizer.encode_batch(texts.tolist(), add_special_tokens=False)
        return self._pieces(encodings), Ragged.of(list(map(_word_numbers, texts, encodings)))

    def encode_plain(self, texts: list[str]) -> Pieces:
        return self._pieces(self._tokenizer.encode_batch(texts, add_special_tokens=False))

    def _pieces(self, encodings: list[tokenizers.Encoding]) -> Pieces:
        ids = Ragged.of([encoding.ids for encoding in encodings])
        spans = itertools.chain.from_iterable(encoding.offsets for encoding in encodings)
        edges = np.fromiter(itertools.chain.from_iterable(spans), np.int64, 2 * len(ids.values))
        return Pieces.after_start(self.start_ids, ids, edges[::2], edges[1::2])

    def word_ends(self, n_outputs: int) -> Flags:
        tokenizer = self._tokenizer
        if tokenizer.decoder is None:
            tokenizer.decoder = self._likely_decoder()
        # Decoded alone, a SentencePiece piece loses its leading space; so decode each after a letter.
        anchor = tokenizer.encode("a", add_special_tokens=False).ids
        n_before = len(tokenizer.decode(anchor, skip_special_tokens=False))
        decoded = tokenizer.decode_batch(
            [[*anchor, piece] for piece in range(n_outputs)], skip_special_tokens=False
        )
        ends = np.array([not _continues_word(text[n_before:][:1]) for text in decoded])
        added = tokenizer.get_added_tokens_decoder()
        ends[[piece for piece, token in added.items() if token.special and piece < n_outputs]] = (
            True
        )
        return ends

    def _likely_decoder(self) -> decoders.Decoder:
        if isinstance(self._tokenizer.model, models.WordPiece):
            return decoders.WordPiece(cleanup=False)
        if self._tokenizer.token_to_id("Ġ") is not None:
            return decoders.ByteLevel()
        return decoders.Sequence(
            [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        )


def _word_numbers(text: str, encoding: tokenizers.Encoding) -> list[int]:
    words, spans = encoding.word_ids, encoding.offsets
    stands_alone = [not text.isascii() and is_unspaced(text[start:end]) for start, end in spans]
    starts_word = (
        words[at] != words[at - 1]
        or (spans[at][0] >= spans[at - 1][1] and any(stands_alone[at - 1 : at + 1]))
        for at in range(1, len(words))
    )
    return list(itertools.accumulate(starts_word, initial=0))[: len(words)]


def _continues_word(character: str) -> bool:
    """A letter, a digit, a combining mark, or the replacement for part of a character."""
    return character == "\ufffd" or (
        bool(character) and unicodedata.category(character)[0] in "LNM"
    )
