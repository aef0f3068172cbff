"""What `add` tells of one file."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from agreebase.ingest.corpus.design import DesignSummary
from agreebase.ingest.corpus.repeats import Repeats
from agreebase.records import Item, Skip

Kind = tuple[str | None, str | None]
"""A phenomenon and a feature."""


@dataclass
class Added:
    """What one file gave."""

    path: Path
    dataset: str
    format: str
    language: str | None
    encoding: str
    is_repeat: bool = False
    """Whether this had been added before, so that nothing was done."""
    n_read: int = 0
    n_sentences: int = 0
    items: Counter[Kind] = field(default_factory=Counter)
    """New items, by phenomenon and feature."""
    n_without_target: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    why_no_items: str | None = None
    n_repeats: int = 0
    """New items that repeat an earlier one, and count once with it."""
    repeats: Repeats | None = None
    """In a benchmark: new items that another file of the dataset has too."""
    n_without_group: int = 0
    """Items whose controller's determiners and modifiers cannot be told."""
    word_as_read: str | None = None
    """If the encoding is not UTF-8: a word that shows whether it is the right one."""
    notes: list[str] = field(default_factory=list)
    """How its marks were taken."""
    warnings: list[str] = field(default_factory=list)
    """What may be a mistake in the file."""
    sentence_only: Counter[Kind] = field(default_factory=Counter)
    """Items whose controller follows their target, or may."""
    adjacent: Counter[Kind] = field(default_factory=Counter)
    """Items whose controller is the word before the target, which no mask can hide."""
    losses: dict[Kind, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """`skipped`, for each kind of item."""
    design: DesignSummary | None = None
    """That of the whole dataset, with the last of its files; as is the next."""
    n_twins: int = 0
    """The items that have a twin."""

    @property
    def n_items(self) -> int:
        return self.items.total()

    def count_item(self, item: Item) -> None:
        kind = item.phenomenon, item.feature
        self.items[kind] += 1
        self.n_without_target += item.target_position is None
        self.sentence_only[kind] += item.needs_suffix and item.target_position is not None
        self.adjacent[kind] += bool(
            item.controller_position and item.controller_position + 1 == item.target_position
        )

    def count_skip(self, skip: Skip) -> None:
        self.skipped[skip.reason] += 1
        self.losses[skip.phenomenon, skip.feature][skip.reason] += 1
