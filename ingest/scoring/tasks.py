"""What a worker is asked, and what it answers. Nothing here needs the database or torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agreebase.ingest.scoring.paths import Edit, Matrix, Scope


class Variant(NamedTuple):
    """One way to score an item: a condition, or an intervention."""

    name: str
    words: Sequence[int] = ()
    """The positions of the words to hide; or, given an `edit`, to change."""
    scope: Scope | None = None
    edit: Edit | None = None


PLAIN = Variant("none")


class Task(NamedTuple):
    item_id: int
    sentence_id: int
    text: str
    spans: Sequence[tuple[int, int]]
    """The characters of each word."""
    target: tuple[int, int] | None
    """The positions of its first and last word."""
    wrong_form: str | None
    wrong_text: str | None = None
    variants: Sequence[Variant] = (PLAIN,)


class Score(NamedTuple):
    item_id: int
    condition: str
    n_hidden: int
    n_unknown: int
    logp_correct: float | None = None
    logp_wrong: float | None = None
    logp_end_correct: float | None = None
    logp_end_wrong: float | None = None
    sentence_margin: float | None = None

    @property
    def margin(self) -> float | None:
        if self.logp_correct is None or self.logp_wrong is None:
            return None
        return (self.logp_correct + (self.logp_end_correct or 0)) - (self.logp_wrong + (self.logp_end_wrong or 0))


class Omission(NamedTuple):
    item_id: int
    condition: str | None
    """None for the whole item."""
    reason: str


@dataclass
class Answer:
    scores: list[Score] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    words: list[tuple[int, int]] = field(default_factory=list)
    """The sentence and the position of each row of `vectors`."""
    vectors: dict[int, Matrix] = field(default_factory=dict)
    cut_items: list[int] = field(default_factory=list)
    """Items whose sentence runs past the context window, so that its last words have no vector."""


@dataclass(frozen=True)
class ModelFacts:
    """What a loaded model says about itself: the rest of a row of `runs`."""

    device: str
    dtype: str
    architecture: str
    n_layers: int
    n_heads: int | None
    width: int
    settings: dict[str, str]
    versions: dict[str, str]
