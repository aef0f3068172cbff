"""The words of a text that differs in places from one whose words are known."""

import os
import re
from collections.abc import Mapping

import numpy as np

from agreebase.ingest.arrays import Ragged
from agreebase.ingest.models.tokenization import Texts


def words_of(
    texts: Texts, spans: Mapping[int, tuple[int, int]] | None = None
) -> tuple[Ragged, Ragged, Ragged]:
    """A text keeps its original's words where the two start and end alike. Between those, it is cut at spaces.

    Returns where each word starts, where it ends, and its position in the original, which is 0 for a changed word.
    `spans` gives, by row, the characters of the original that were replaced, where those are known.
    """
    starts, ends, rows = texts.word_starts, texts.word_ends, texts.word_starts.rows
    changes = np.array(
        [_change(*pair) for pair in zip(texts.original, texts.text, strict=True)], np.int64
    )
    same_until, same_from, shift = changes.reshape(-1, 3).T
    for row, span in (spans or {}).items():
        same_until[row], same_from[row] = span
    is_first, is_last = ends.values <= same_until[rows], starts.values >= same_from[rows]
    opens, closes = np.zeros(len(texts), np.int64), np.array(list(map(len, texts.text)), np.int64)
    np.maximum.at(opens, rows[is_first], ends.values[is_first])
    np.minimum.at(closes, rows[is_last], (starts.values + shift[rows])[is_last])
    middle = [
        (row, *match.span(), 0)
        for row in np.flatnonzero(texts.text != texts.original).tolist()
        for match in re.compile(r"\S+").finditer(texts.text[row], opens[row], closes[row])
    ]
    moves = is_last * shift[rows]
    kept = np.stack([rows, starts.values + moves, ends.values + moves, starts.places + 1], axis=1)
    words = np.concatenate([kept[is_first | is_last], np.array(middle, np.int64).reshape(-1, 4)])
    words = words[np.lexsort((words[:, 1], words[:, 0]))]
    offsets = np.searchsorted(words[:, 0], np.arange(len(texts) + 1))
    return Ragged(words[:, 1], offsets), Ragged(words[:, 2], offsets), Ragged(words[:, 3], offsets)


def _change(original: str, text: str) -> tuple[int, int, int]:
    """Where the last unchanged word may end, where the next may start, and how much longer the text is.

    A word that the change runs into, letter to letter, is not unchanged.
    """
    n_start = len(os.path.commonprefix([original, text]))  # noqa: RUF071 (characters, not paths)
    n_end = len(os.path.commonprefix([original[n_start:][::-1], text[n_start:][::-1]]))  # noqa: RUF071
    seam = len(text) - n_end
    runs_into_end = text[:seam][-1:].isalnum() and text[seam:][:1].isalnum()
    runs_into_start = text[:n_start][-1:].isalnum() and text[n_start:][:1].isalnum()
    return (
        n_start - runs_into_start,
        len(original) - n_end + runs_into_end,
        len(text) - len(original),
    )
