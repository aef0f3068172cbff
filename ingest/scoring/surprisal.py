"""From the log-probabilities of a text's pieces to those of its words."""

import numpy as np

from agreebase.ingest.arrays import Flags, Floats, Integers, Ragged
from agreebase.ingest.languages.scripts import is_unspaced
from agreebase.ingest.models.tokenization import Pieces, Tokenizer
from agreebase.ingest.scoring.batches import Versions
from agreebase.ingest.scoring.results import WordScores
from agreebase.ingest.scoring.spelling import TOO_LONG, filled, first_reasons, is_unknown

UNKNOWN_WORD = "the model cannot spell a word"


class WordPieces:
    """Each piece of some versions belongs to one word, so that the words' scores add up to the sentence's.

    That is the first word that it overlaps, or for a space the next word.
    """

    def __init__(
        self, versions: Versions, pieces: Pieces, tokenizer: Tokenizer, n_read: Integers
    ) -> None:
        """The model reads the first `n_read` pieces of each version, the start tokens included."""
        self._versions, ids, ends = versions, pieces.ids, versions.word_ends
        is_text = ids.places >= len(tokenizer.start_ids)
        rows, self._places = ids.rows[is_text], ids.places[is_text]
        # With its row in the high bits, a character's number is ordered across all the texts.
        word_ends = np.maximum.accumulate(ends.values + (ends.rows << 32))
        found = np.searchsorted(
            word_ends, pieces.starts.values[is_text] + (rows << 32), side="right"
        )
        self._word = np.maximum.accumulate(np.minimum(found, ends.offsets[rows + 1] - 1))
        self._is_read = self._places < n_read[rows]
        self._n_pieces = self._sums(np.ones(len(rows))).astype(np.int64)
        self._reason = first_reasons(
            (TOO_LONG, self._sums(~self._is_read) > 0),
            (UNKNOWN_WORD, self._sums(is_unknown(pieces, tokenizer)[is_text]) > 0),
        )
        self._is_scored = (self._n_pieces > 0) & (self._reason == "")
        self._wants_end = np.zeros(len(self._reason), np.bool_)

    def _sums(self, by_piece: Floats | Flags) -> Floats:
        return np.bincount(self._word, by_piece, len(self._versions.word_ends.values)).astype(
            np.float64
        )

    def ask_for_ends(self) -> Ragged:
        """The last piece of each word whose end can be scored: not in a script without spaces, nor of l' in l'ami."""
        starts, ends = self._versions.word_starts, self._versions.word_ends
        spans = zip(
            self._versions.text[ends.rows],
            starts.values.tolist(),
            ends.values.tolist(),
            strict=True,
        )
        has_end = [
            not (is_unspaced(text[start:end]) or text[end : end + 1].isalnum())
            for text, start, end in spans
        ]
        self._wants_end = self._is_scored & np.array(has_end, np.bool_)
        last = ends.filter(self._wants_end)
        return last.with_values(self._places[np.cumsum(self._n_pieces)[self._wants_end] - 1])

    def scores(self, by_piece: Floats, by_end: Floats) -> WordScores:
        """From the log-probabilities of the pieces that were read, and of the ends that were asked for."""
        logp = self._sums(np.nan_to_num(filled(by_piece, self._is_read)))
        logp_end = np.nan_to_num(filled(by_end, self._wants_end))
        return WordScores(
            self._reason, self._n_pieces, *np.where(self._is_scored, [logp, logp_end], np.nan)
        )
