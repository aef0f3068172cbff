"""A model's pieces, with the characters that each covers."""

import os
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import numpy.typing as npt
from tokenizers import Tokenizer, decoders, models

Span = tuple[int, int]


class Text(NamedTuple):
    text: str
    words: Sequence[Span]

    def edited(self, other: str) -> "Text":
        """Another text, which keeps this one's words where the two start and end alike."""
        n_start = len(os.path.commonprefix([self.text, other]))  # noqa: RUF071 (characters, not paths)
        n_end = len(os.path.commonprefix([self.text[n_start:][::-1], other[n_start:][::-1]]))  # noqa: RUF071
        shift = len(other) - len(self.text)
        first = [w for w in self.words if w[1] < n_start or (w[1] == n_start and not other[n_start:][:1].isalnum())]
        last = [(a + shift, b + shift) for a, b in self.words if a > len(self.text) - n_end]
        middle = re.compile(r"\S+").finditer(other, first[-1][1] if first else 0, last[0][0] if last else len(other))
        return Text(other, [*first, *(match.span() for match in middle), *last])


class Pieces(NamedTuple):
    ids: list[int]
    """The start token comes first."""
    spans: list[Span]


class Speller(Protocol):
    unknown_id: int | None
    is_word_level: bool

    def spell(self, texts: Sequence[Text]) -> list[Pieces]: ...

    def word_ends(self, n_outputs: int) -> npt.NDArray[np.bool_]:
        """For each piece, whether the word before it is over."""


class TokenizerSpeller:
    """Any tokenizer of the Hugging Face library."""

    def __init__(self, tokenizer: Tokenizer, start_id: int, unknown_id: int | None) -> None:
        tokenizer = Tokenizer.from_str(tokenizer.to_str())  # A copy, whose settings are ours to change.
        self._tokenizer, self._start_id = tokenizer, start_id
        self.is_word_level = isinstance(tokenizer.model, models.WordLevel)
        self.unknown_id = unknown_id
        tokenizer.no_truncation()
        tokenizer.no_padding()
        # A sentence that happens to hold "<|endoftext|>" is text like any other.
        tokenizer.encode_special_tokens = True

    def spell(self, texts: Sequence[Text]) -> list[Pieces]:
        encodings = self._tokenizer.encode_batch([text.text for text in texts], add_special_tokens=False)
        return [Pieces([self._start_id, *found.ids], [(0, 0), *found.offsets]) for found in encodings]

    def word_ends(self, n_outputs: int) -> npt.NDArray[np.bool_]:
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


class VocabularySpeller:
    """A list of words, which reads the corpus's own surface words: du whole, and ’ as '."""

    is_word_level = True

    def __init__(self, ids: dict[str, int], start_id: int, unknown_id: int) -> None:
        self._ids, self._start_id, self._unknown_id = ids, start_id, unknown_id
        self.unknown_id: int | None = unknown_id

    def spell(self, texts: Sequence[Text]) -> list[Pieces]:
        spelt = []
        for text, words in texts:
            spans = list(dict.fromkeys(words))
            ids = [self._ids.get(text[start:end].replace("’", "'"), self._unknown_id) for start, end in spans]
            spelt.append(Pieces([self._start_id, *ids], [(0, 0), *spans]))
        return spelt

    def word_ends(self, n_outputs: int) -> npt.NDArray[np.bool_]:
        return np.ones(n_outputs, np.bool_)
