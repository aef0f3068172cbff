"""The tokenizer of a model whose vocabulary is a list of whole words."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agreebase.errors import AgreebaseError
from agreebase.ingest.arrays import Flags, Integers, Ragged
from agreebase.ingest.models.changed_words import words_of
from agreebase.ingest.models.tokenization import Pieces, Texts

_STARTS = ("<bos>", "<s>", "<sos>", "<eos>", "</s>")
_UNKNOWNS = ("<unk>", "<UNK>", "[UNK]")
_NOT_LISTED = -1


def read_words(path: Path) -> list[str]:
    """A word's id is its place in the file, which is split at any white space."""
    try:
        return path.read_text("utf-8-sig").split()
    except (OSError, UnicodeError) as error:
        raise AgreebaseError(f"Cannot read the vocabulary {path} as UTF-8 text: {error}") from error


class WordListTokenizer:
    """It reads the corpus's own surface words: du whole, and ’ as '."""

    is_word_level = True

    def __init__(
        self, words: Sequence[str], start_id: int, unknown_id: int | None, *, splits: bool = False
    ) -> None:
        """If it `splits`, a word that the list lacks is read as its parts: `changes,` and `doesn't` are two each."""
        self.start_ids: Sequence[int] = [start_id]
        self.words, self.unknown_id, self._splits = words, unknown_id, splits
        self._ids = {word: index for index, word in enumerate(words)}

    @classmethod
    def of(cls, words: Sequence[str], *start_words: str) -> "WordListTokenizer":
        """The unknown word goes by its usual names, and so by default does the start token."""
        start_words = start_words or _STARTS
        starts, unknowns = (
            [words.index(own) for own in names if own in words]
            for names in (start_words, _UNKNOWNS)
        )
        if not starts:
            raise AgreebaseError(
                f"The vocabulary has no word to start a sentence with: {' or '.join(start_words)}."
            )
        return cls(words, starts[0], next(iter(unknowns), None), splits=True)

    def encode(self, texts: Texts) -> Pieces:
        starts, ends, _ = words_of(texts)
        is_new = (
            (starts.places == 0)
            | (np.diff(starts.values, prepend=0) != 0)
            | (np.diff(ends.values, prepend=0) != 0)
        )
        starts, ends = starts.filter(is_new), ends.filter(is_new)
        whole = "".join(texts.text).replace("’", "'")
        origins = np.cumsum([0, *map(len, texts.text)])
        ids = self._look_up(
            whole, origins[starts.rows] + starts.values, origins[starts.rows] + ends.values
        )
        # A text that came with no words has been cut at spaces, and its punctuation still clings to them.
        splits = (self._splits | (texts.word_starts.lengths == 0))[starts.rows] & (
            ids == _NOT_LISTED
        )
        if splits.any():
            starts, ends = self._split(whole, origins, starts, ends, splits)
            ids = self._look_up(
                whole, origins[starts.rows] + starts.values, origins[starts.rows] + ends.values
            )
        for at in np.flatnonzero(ids == _NOT_LISTED)[:1] if self.unknown_id is None else ():
            word = texts.text[starts.rows[at]][starts.values[at] : ends.values[at]]
            raise AgreebaseError(
                f"The vocabulary lacks {word!r}, and has no {_UNKNOWNS[0]} to stand for it."
            )
        ids[ids == _NOT_LISTED] = self.unknown_id or 0
        return Pieces.after_start(
            self.start_ids, starts.with_values(ids), starts.values, ends.values
        )

    def _look_up(self, whole: str, starts: Integers, ends: Integers) -> Integers:
        words = map(whole.__getitem__, map(slice, starts.tolist(), ends.tolist()))
        return np.fromiter(map(self._ids.get, words, itertools.repeat(_NOT_LISTED)), np.int64)

    def _split(
        self, whole: str, origins: Integers, starts: Ragged, ends: Ragged, splits: Flags
    ) -> tuple[Ragged, Ragged]:
        parts = np.stack([starts.rows, starts.values, ends.values], axis=1)
        added = []
        for row, start, end in parts[splits].tolist():
            cuts = itertools.accumulate(
                map(len, self._parts(whole[origins[row] + start : origins[row] + end]))
            )
            added += [(row, start + a, start + b) for a, b in itertools.pairwise([0, *cuts])]
        parts = np.concatenate([parts[~splits], np.array(added, np.int64)])
        parts = parts[np.lexsort((parts[:, 1], parts[:, 0]))]
        offsets = np.searchsorted(parts[:, 0], np.arange(len(starts) + 1))
        return Ragged(parts[:, 1], offsets), Ragged(parts[:, 2], offsets)

    def _parts(self, word: str) -> list[str]:
        """Without the punctuation around it; and cut at an apostrophe, if the list has both sides."""
        if word in self._ids or len(word) < 2:
            return [word]
        if not word[-1].isalnum():
            return [*self._parts(word[:-1]), word[-1]]
        if not word[0].isalnum():
            return [word[0], *self._parts(word[1:])]
        for cut in (
            at
            for found in re.finditer("n?'", word)
            for at in (found.start(), found.end() - 1, found.end())
        ):
            if word[:cut] in self._ids and word[cut:] in self._ids:
                return [word[:cut], word[cut:]]
        return [word]

    def encode_new_ends(self, texts: Texts, originals: Pieces) -> Pieces:
        return self.encode(texts)

    def word_ends(self, n_outputs: int) -> Flags:
        return np.ones(n_outputs, np.bool_)
