"""A model's pieces, with the characters that each covers."""

import itertools
import os
import re
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import tokenizers
from tokenizers import decoders, models

from agreebase.ingest.scoring.arrays import Columns, Flags, Integers, Lists, Strings

SAMPLING_SETTINGS = ("dropout", "alpha")
"""Those with which BPE and Unigram cut the same text in another way each time."""


@dataclass(frozen=True)
class Texts(Columns):
    text: Strings
    original: Strings
    """The text whose words are known: this one, or the one that it is the wrong version of."""
    word_starts: Lists
    word_ends: Lists


@dataclass(frozen=True)
class Pieces(Columns):
    """Each text's pieces and their characters. The start tokens come first, and cover none."""

    ids: Lists
    starts: Lists
    ends: Lists

    @classmethod
    def after_start(cls, start_ids: Sequence[int], ids: Lists, starts: Integers, ends: Integers) -> "Pieces":
        offsets = ids.offsets + len(start_ids) * np.arange(len(ids) + 1)
        places = ids.offsets[:-1].repeat(len(start_ids))
        columns = ((ids.values, np.tile(start_ids, len(ids))), (starts, 0), (ends, 0))
        return cls(*(Lists(np.insert(values, places, first), offsets) for values, first in columns))

    def spread(self, is_filled: Flags) -> "Pieces":
        return Pieces(self.ids.spread(is_filled), self.starts.spread(is_filled), self.ends.spread(is_filled))

    def filter(self, is_kept: Flags) -> "Pieces":
        return Pieces(self.ids.filter(is_kept), self.starts.filter(is_kept), self.ends.filter(is_kept))

    def shifted(self, n_characters: Integers) -> "Pieces":
        shift = n_characters[self.ids.rows] * (self.ends.values > 0)
        return Pieces(self.ids, *(edges.with_values(edges.values + shift) for edges in (self.starts, self.ends)))

    def first_past(self, characters: Integers) -> tuple[Integers, Integers]:
        """The place of each text's first piece to end after a character; and, in two rows, its id and its end."""
        places = self.ids.first(self.ends.values > characters[self.ids.rows])
        every, within = np.arange(len(self)), np.minimum(places, self.ids.lengths - 1)
        return places, np.stack([self.ids.at(every, within), self.ends.at(every, within)])

    def joined(self, places: Integers, other: "Pieces", other_places: Integers) -> "Pieces":
        """Each text's pieces before a place, then the other's from a place on."""
        n_own = len(self.ids.values)
        starts = np.stack([self.ids.offsets[:-1], n_own + other.ids.offsets[:-1] + other_places], axis=1)
        stops = np.stack([self.ids.offsets[:-1] + places, n_own + other.ids.offsets[1:]], axis=1)
        picks = Lists.ranges(starts.ravel(), stops.ravel())
        columns = zip((self.ids, self.starts, self.ends), (other.ids, other.starts, other.ends), strict=True)
        return Pieces(*(Lists(np.append(a.values, b.values)[picks.values], picks.offsets[::2]) for a, b in columns))

    def spellings(self, row: int, text: str) -> list[str]:
        own = slice(*self.ids.offsets[row : row + 2])
        return [text[start:end] for start, end in zip(self.starts.values[own], self.ends.values[own], strict=True)]

    def overlapping(self, rows: Integers, starts: Integers, ends: Integers) -> Lists:
        """For each span of characters in the text of a row, the places of the pieces that overlap it."""
        if not len(rows):
            return Lists.empty(0)
        # With its row in the high bits, a character's number is ordered across all the texts.
        piece_starts, piece_ends = (
            np.maximum.accumulate(edges.values + (self.ids.rows << 32)) for edges in (self.starts, self.ends)
        )
        first = np.searchsorted(piece_ends, starts + (rows << 32), side="right")
        found = Lists.ranges(first, np.searchsorted(piece_starts, ends + (rows << 32)))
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

    def __init__(self, tokenizer: tokenizers.Tokenizer, start_ids: Sequence[int], unknown_id: int | None) -> None:
        tokenizer = tokenizers.Tokenizer.from_str(tokenizer.to_str())  # A copy, whose settings are ours to change.
        self._tokenizer, self.start_ids = tokenizer, start_ids
        self.is_word_level = isinstance(tokenizer.model, models.WordLevel)
        self.unknown_id = unknown_id
        tokenizer.no_truncation()
        tokenizer.no_padding()
        for setting in SAMPLING_SETTINGS:
            if getattr(tokenizer.model, setting, None):
                setattr(tokenizer.model, setting, None)
        # A sentence that happens to hold "<|endoftext|>" is text like any other.
        tokenizer.encode_special_tokens = True

    def encode(self, texts: Texts) -> Pieces:
        return self._encode(texts.text.tolist())

    def encode_new_ends(self, texts: Texts, originals: Pieces) -> Pieces:
        """Tokenise only the last two words, and join them to the original's pieces at a piece that both have.

        A text whose first piece there is not the original's is tokenised whole.
        """
        found = (own.rfind(" ", 0, max(own.rfind(" "), 0)) for own in texts.original)
        pairs = zip(found, texts.text, texts.original, strict=True)
        cuts = np.array([cut if cut > 0 and text[: cut + 1] == own[: cut + 1] else 0 for cut, text, own in pairs], int)
        ends = self._encode([text[cut:] for text, cut in zip(texts.text, cuts.tolist(), strict=True)]).shifted(cuts)
        (own_seam, own_piece), (seam, piece) = (pieces.first_past(cuts + 1) for pieces in (originals, ends))
        shares = zip(texts.text, texts.original, (cuts + 2).tolist(), strict=True)
        is_seam_shared = np.array([text[:end] == own[:end] for text, own, end in shares], np.bool_)
        fits = (own_piece == piece).all(axis=0) & (seam < ends.ids.lengths) & (cuts > 0) & is_seam_shared
        joined = originals.joined(own_seam, ends, seam)
        rows = np.where(fits, np.arange(len(texts)), len(texts) + np.cumsum(~fits) - 1)
        return Pieces.concatenate([joined, self.encode(texts[~fits])])[rows]

    def _encode(self, texts: list[str]) -> Pieces:
        encodings = self._tokenizer.encode_batch(texts, add_special_tokens=False)
        ids = Lists.of([encoding.ids for encoding in encodings])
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
        decoded = tokenizer.decode_batch([[*anchor, piece] for piece in range(n_outputs)], skip_special_tokens=False)
        ends = np.array([not _continues_word(text[n_before:][:1]) for text in decoded])
        added = tokenizer.get_added_tokens_decoder()
        ends[[piece for piece, token in added.items() if token.special and piece < n_outputs]] = True
        return ends

    def _likely_decoder(self) -> decoders.Decoder:
        if isinstance(self._tokenizer.model, models.WordPiece):
            return decoders.WordPiece(cleanup=False)
        if self._tokenizer.token_to_id("Ġ") is not None:
            return decoders.ByteLevel()
        return decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])


def _continues_word(character: str) -> bool:
    """A letter, a digit, a combining mark, or the replacement for part of a character."""
    return character == "\ufffd" or (bool(character) and unicodedata.category(character)[0] in "LNM")


class WordListTokenizer:
    """A list of words, which reads the corpus's own surface words: du whole, and ’ as '."""

    is_word_level = True

    def __init__(self, words: Sequence[str], start_id: int, unknown_id: int) -> None:
        self.start_ids: Sequence[int] = [start_id]
        self._unknown_id = unknown_id
        self.unknown_id: int | None = unknown_id
        self._ids = {word: index for index, word in enumerate(words)}

    def encode(self, texts: Texts) -> Pieces:
        starts, ends = _words_of(texts)
        is_new = (
            (starts.places == 0) | (np.diff(starts.values, prepend=0) != 0) | (np.diff(ends.values, prepend=0) != 0)
        )
        starts, ends = starts.filter(is_new), ends.filter(is_new)
        origins = np.cumsum([0, *map(len, texts.text)])[starts.rows]
        spans = map(slice, (origins + starts.values).tolist(), (origins + ends.values).tolist())
        words = map("".join(texts.text).replace("’", "'").__getitem__, spans)
        ids = np.fromiter(map(self._ids.get, words, itertools.repeat(self._unknown_id)), np.int64)
        return Pieces.after_start(self.start_ids, starts.with_values(ids), starts.values, ends.values)

    def encode_new_ends(self, texts: Texts, originals: Pieces) -> Pieces:
        return self.encode(texts)

    def word_ends(self, n_outputs: int) -> Flags:
        return np.ones(n_outputs, np.bool_)


def _words_of(texts: Texts) -> tuple[Lists, Lists]:
    """A text keeps its original's words where the two start and end alike. Between those, it is cut at spaces."""
    starts, ends, rows = texts.word_starts, texts.word_ends, texts.word_starts.rows
    changes = np.array([_change(*pair) for pair in zip(texts.original, texts.text, strict=True)], np.int64)
    same_until, same_from, shift = changes.reshape(-1, 3).T
    is_first, is_last = ends.values <= same_until[rows], starts.values >= same_from[rows]
    opens, closes = np.zeros(len(texts), np.int64), np.array(list(map(len, texts.text)), np.int64)
    np.maximum.at(opens, rows[is_first], ends.values[is_first])
    np.minimum.at(closes, rows[is_last], (starts.values + shift[rows])[is_last])
    middle = [
        (row, *match.span())
        for row in np.flatnonzero(texts.text != texts.original).tolist()
        for match in re.compile(r"\S+").finditer(texts.text[row], opens[row], closes[row])
    ]
    kept = np.stack([rows, starts.values + is_last * shift[rows], ends.values + is_last * shift[rows]], axis=1)
    words = np.concatenate([kept[is_first | is_last], np.array(middle, np.int64).reshape(-1, 3)])
    words = words[np.lexsort((words[:, 1], words[:, 0]))]
    offsets = np.searchsorted(words[:, 0], np.arange(len(texts) + 1))
    return Lists(words[:, 1], offsets), Lists(words[:, 2], offsets)


def _change(original: str, text: str) -> tuple[int, int, int]:
    """Where the last unchanged word may end, where the next may start, and how much longer the text is.

    A word that the change runs into, letter to letter, is not unchanged.
    """
    n_start = len(os.path.commonprefix([original, text]))  # noqa: RUF071 (characters, not paths)
    n_end = len(os.path.commonprefix([original[n_start:][::-1], text[n_start:][::-1]]))  # noqa: RUF071
    seam = len(text) - n_end
    runs_into_end = text[:seam][-1:].isalnum() and text[seam:][:1].isalnum()
    return n_start - text[n_start:][:1].isalnum(), len(original) - n_end + runs_into_end, len(text) - len(original)


def __getattr__(name: str) -> type:
    if name != "Speller":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    warnings.warn("Speller is deprecated: use Tokenizer.", DeprecationWarning, stacklevel=2)
    return Tokenizer
