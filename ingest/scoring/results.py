"""What a back end answers."""

from dataclasses import dataclass

from agreebase.ingest.arrays import Columns, Flags, Floats, Integers, Matrix, Strings


@dataclass(frozen=True)
class Scores(Columns):
    """A row for each of a batch's variants. A number that a variant does not have is NaN."""

    reason: Strings
    """Why the treatment does not apply to the item; empty if it does."""
    logp_correct: Floats
    logp_wrong: Floats
    logp_end_correct: Floats
    logp_end_wrong: Floats
    sentence_margin: Floats
    baseline_margin: Floats
    """The item's margin with no treatment, in the same precision."""
    is_rescored: Flags

    @property
    def margin(self) -> Floats:
        return (self.logp_correct + self.logp_end_correct) - (self.logp_wrong + self.logp_end_wrong)


@dataclass(frozen=True)
class ItemOutcomes(Columns):
    """A row for each of a batch's items."""

    reason: Strings
    """Why the item cannot be scored at all; empty if it can."""
    n_unknown: Integers
    n_pieces_correct: Integers
    """0 without a target, as is the next."""
    n_pieces_wrong: Integers
    is_cut: Flags
    """Whether its sentence runs past the context window, so that its last words have no vector."""


@dataclass(frozen=True)
class VectorRows(Columns):
    """The word that each row of a layer's vectors belongs to."""

    sentence_id: Integers
    position: Integers
    item_id: Integers
    """0 where all the items of the sentence share the vector, as in a causal model."""


@dataclass(frozen=True)
class WordScores(Columns):
    """A row for each word of each of a batch's versions. A word that has no score has NaN."""

    reason: Strings
    """Why the model could not score the word; empty if it could, or if the word has no piece of its own."""
    n_pieces: Integers
    logp: Floats
    logp_end: Floats


@dataclass(frozen=True)
class Result:
    scores: Scores
    items: ItemOutcomes
    words: VectorRows
    vectors: dict[int, Matrix]
    """By layer."""
    word_scores: WordScores | None = None
    donor_margins: Floats | None = None
    """For each variant of a batch with donors: the margin of the item's forms after the context of its donor 0."""
