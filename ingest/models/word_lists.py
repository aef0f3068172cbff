"""The words of a text, and the tokenizer of a model whose vocabulary is a list of whole words."""

import copy
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from agreebase.conventions import Conventions
from agreebase.errors import AgreebaseError
from agreebase.ingest.arrays import Flags, Integers, Ragged
from agreebase.ingest.models.tokenization import Pieces, Texts

_START_WORDS = ("<bos>", "<s>", "<sos>", "<eos>", "</s>")
_UNKNOWN_WORDS = ("<unk>", "<UNK>", "[UNK]")
_NOT_LISTED = -1
_BETWEEN_SPACES = re.compile(r"\S+")


def words_of(
    texts: Texts, spans: Mapping[int, tuple[int, int]] | None = None
) -> tuple[Ragged, Ragged, Ragged]:
    """Find the words of texts that may differ in one place from their originals.

    A text keeps its original's words where the two start alike, and where they end alike. Between
    those, it is cut at spaces.

    Args:
        texts: The texts, with their originals' words.
        spans: By row, the characters of the original that were replaced, where those are known.

    Returns:
        For each word of each text: where it starts, where it ends, and its position in the
        original, from 1. A changed word has the position 0.
    """
    changes = np.array(list(map(_find_change, texts.original, texts.text)), np.int64)
    same_until, same_from, growth = changes.reshape(-1, 3).T  # each (texts,)
    for row, span in (spans or {}).items():
        same_until[row], same_from[row] = span

    # The originals' words, each array of shape (words,). Those after the change have moved.
    rows = texts.word_starts.rows
    is_before = texts.word_ends.values <= same_until[rows]
    is_after = texts.word_starts.values >= same_from[rows]
    moves = np.where(is_after, growth[rows], 0)
    starts = texts.word_starts.values + moves
    ends = texts.word_ends.values + moves
    positions = texts.word_starts.places + 1
    kept = np.stack([rows, starts, ends, positions], axis=1)[is_before | is_after]

    # The gap that the kept words leave in each text.
    gap_starts = np.zeros(len(texts), np.int64)
    np.maximum.at(gap_starts, rows[is_before], texts.word_ends.values[is_before])
    gap_ends = np.array(list(map(len, texts.text)), np.int64)
    np.minimum.at(gap_ends, rows[is_after], starts[is_after])
    changed = []
    for row in np.flatnonzero(texts.text != texts.original).tolist():
        for word in _BETWEEN_SPACES.finditer(texts.text[row], gap_starts[row], gap_ends[row]):
            changed.append((row, word.start(), word.end(), 0))

    words = np.concatenate([kept, np.array(changed, np.int64).reshape(-1, 4)])
    word_starts, word_ends, word_positions = _by_text(words, len(texts))
    return word_starts, word_ends, word_positions


def _find_change(original: str, text: str) -> tuple[int, int, int]:
    """Compare a text with its original. A word that the change runs into counts as changed.

    Returns:
        Where in the original the last unchanged word may end, where the next one may start, and
        how much longer the text is.
    """
    n_first = _common_prefix_length(original, text)
    n_last = _common_prefix_length(original[n_first:][::-1], text[n_first:][::-1])
    same_until = n_first
    if _is_within_word(text, n_first):
        same_until -= 1
    same_from = len(original) - n_last
    if _is_within_word(text, len(text) - n_last):
        same_from += 1
    return same_until, same_from, len(text) - len(original)


def _common_prefix_length(first: str, second: str) -> int:
    return len(os.path.commonprefix([first, second]))  # noqa: RUF071 (characters, not paths)


def _is_within_word(text: str, cut: int) -> bool:
    """Return whether there is a letter or a digit on both sides of a cut."""
    return cut > 0 and text[cut - 1].isalnum() and text[cut : cut + 1].isalnum()


def _by_text(words: Integers, n_texts: int) -> list[Ragged]:
    """Sort a table of words by its first two columns, which are the text's row and the start.

    Returns:
        Each column but the first, with a row for each text.
    """
    words = words[np.lexsort((words[:, 1], words[:, 0]))]
    offsets = np.searchsorted(words[:, 0], np.arange(n_texts + 1))
    return [Ragged(column, offsets) for column in words.T[1:]]


def read_words(path: Path) -> list[str]:
    """Return the words of a file, which is split at any white space. A word's id is its index."""
    try:
        return path.read_text("utf-8-sig").split()
    except (OSError, UnicodeError) as error:
        raise AgreebaseError(
            f"Cannot read the vocabulary {path} as UTF-8 text: {error}", code="bad-vocabulary"
        ) from error


class WordListTokenizer:
    """A `Tokenizer` whose pieces are the corpus's surface words. It reads du whole, and ’ as '.

    Args:
        words: The vocabulary, in the order of its ids.
        start_id: What comes before every sentence.
        unknown_id: What stands for a word that the list lacks. With None, such a word is refused.
        splits: Whether a word that the list lacks is read as its parts. `changes,` and `doesn't`
            are then two each.
    """

    is_word_level = True

    def __init__(
        self, words: Sequence[str], start_id: int, unknown_id: int | None, *, splits: bool = False
    ) -> None:
        self.words = words
        self.start_ids: Sequence[int] = [start_id]
        self.unknown_id = unknown_id
        self._splits = splits
        self._ids = {word: index for index, word in enumerate(words)}

    @classmethod
    def of(cls, words: Sequence[str], *start_words: str) -> "WordListTokenizer":
        """Return a tokenizer that splits, and finds its unknown word by the usual names.

        Args:
            words: The vocabulary, in the order of its ids.
            start_words: The first of these that it has starts a sentence. By default, they are
                the usual names of a start token and of an end token.
        """
        start_words = start_words or _START_WORDS
        start_id = _first_id(words, start_words)
        if start_id is None:
            raise AgreebaseError(
                f"The vocabulary has no word to start a sentence with: {' or '.join(start_words)}.",
                code="no-start-token",
            )
        return cls(words, start_id, _first_id(words, _UNKNOWN_WORDS), splits=True)

    def following(self, conventions: Conventions) -> Self:
        """Return a copy that starts a text as these conventions say. A space changes no word."""
        adapted = copy.copy(self)
        if conventions.start_token == "none":
            adapted.start_ids = ()
        return adapted

    def encode(self, texts: Texts) -> Pieces:
        """Return the pieces of each text, after the start token."""
        starts, ends = _surface_words(texts)
        spelling = _Spelling(texts)
        ids = self._look_up(spelling, starts, ends)
        # A text that came with no words has been cut at spaces, and punctuation clings to them.
        may_split = self._splits | (texts.word_starts.lengths == 0)  # (texts,)
        is_split = may_split[starts.rows] & (ids == _NOT_LISTED)  # (words,)
        if is_split.any():
            starts, ends = self._split(spelling, starts, ends, is_split)
            ids = self._look_up(spelling, starts, ends)

        unlisted = np.flatnonzero(ids == _NOT_LISTED)
        if self.unknown_id is not None:
            ids[unlisted] = self.unknown_id
        elif len(unlisted):
            first = unlisted[0]
            word = texts.text[starts.rows[first]][starts.values[first] : ends.values[first]]
            raise AgreebaseError(
                f"The vocabulary lacks {word!r}, and has no {_UNKNOWN_WORDS[0]} to stand for it.",
                code="word-not-in-vocabulary",
            )
        return Pieces.after_start(
            self.start_ids, starts.with_values(ids), starts.values, ends.values
        )

    def encode_new_ends(self, texts: Texts, originals: Pieces) -> Pieces:
        """Return what `encode` does. Looking words up is fast enough without the originals."""
        return self.encode(texts)

    def word_ends(self, n_outputs: int) -> Flags:
        """Return True for each id, since every piece starts a word."""
        return np.ones(n_outputs, np.bool_)

    def _look_up(self, spelling: "_Spelling", starts: Ragged, ends: Ragged) -> Integers:
        words = spelling.of(starts.rows, starts.values, ends.values)
        return np.fromiter(map(self._ids.get, words, itertools.repeat(_NOT_LISTED)), np.int64)

    def _split(
        self, spelling: "_Spelling", starts: Ragged, ends: Ragged, is_split: Flags
    ) -> list[Ragged]:
        """Return the starts and the ends, with each flagged word replaced by its parts."""
        words = np.stack([starts.rows, starts.values, ends.values], axis=1)  # (words, 3)
        flagged = words[is_split]
        parts = []
        for (row, start, _), word in zip(flagged.tolist(), spelling.of(*flagged.T), strict=True):
            for part in self._parts(word):
                parts.append((row, start, start + len(part)))
                start += len(part)
        return _by_text(np.concatenate([words[~is_split], np.array(parts, np.int64)]), len(starts))

    def _parts(self, word: str) -> list[str]:
        """Cut off the punctuation around a word. Cut at an apostrophe, if both sides are listed."""
        if word in self._ids or len(word) < 2:
            return [word]
        if not word[-1].isalnum():
            return [*self._parts(word[:-1]), word[-1]]
        if not word[0].isalnum():
            return [word[0], *self._parts(word[1:])]
        for apostrophe in re.finditer("n?'", word):
            # As in do|n't, John|'s and l'|ami.
            for cut in (apostrophe.start(), apostrophe.end() - 1, apostrophe.end()):
                if word[:cut] in self._ids and word[cut:] in self._ids:
                    return [word[:cut], word[cut:]]
        return [word]


class _Spelling:
    """A batch's texts as one string, with plain apostrophes, to slice many words fast."""

    def __init__(self, texts: Texts) -> None:
        self._characters = "".join(texts.text).replace("’", "'")
        self._origins = np.cumsum([0, *map(len, texts.text)])

    def of(self, rows: Integers, starts: Integers, ends: Integers) -> Iterator[str]:
        """Return the characters of each span, in the text of its row."""
        origins = self._origins[rows]
        spans = map(slice, (origins + starts).tolist(), (origins + ends).tolist())
        return map(self._characters.__getitem__, spans)


def _surface_words(texts: Texts) -> tuple[Ragged, Ragged]:
    """Return the words' starts and ends. Words that share a span, as de and le in du, are one."""
    starts, ends, _ = words_of(texts)
    is_new_span = (
        (starts.places == 0)
        | (np.diff(starts.values, prepend=0) != 0)
        | (np.diff(ends.values, prepend=0) != 0)
    )
    return starts.filter(is_new_span), ends.filter(is_new_span)


def _first_id(words: Sequence[str], candidates: Sequence[str]) -> int | None:
    return next((words.index(word) for word in candidates if word in words), None)
