"""What `ingest` returns, and says on the command line and in a notebook."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

from agreebase.display import displayed


@dataclass(kw_only=True)
class RunCounts:
    """What one call added to a run."""

    run: str
    layers: Sequence[int] = ()
    n_items: int = 0
    n_predictions: int = 0
    n_sentence_scores: int = 0
    """The items that had a target's score, and got that of their whole sentences."""
    n_words: int = 0
    """The words that got vectors."""
    n_word_scores: int = 0
    """The words that got their surprisal."""
    skipped: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    """What was left out, counted by condition (None for whole items) and reason."""
    lacking_surprisal: Counter[str] = field(default_factory=Counter)
    """The sentences and wrong versions in which some words have no surprisal, by reason."""


@displayed
@dataclass(kw_only=True)
class Ingested(RunCounts):
    """What one call added in all. With several runs, `run` and `layers` are the last one's."""

    by_run: list[RunCounts]
    asked_for_items: bool = True
    """False with a limit of 0, which only mends or labels a run."""

    @classmethod
    def total(cls, by_run: list[RunCounts], *, asked_for_items: bool) -> Self:
        """Add up what each run got."""
        last = by_run[-1]
        total = cls(
            run=last.run, layers=last.layers, by_run=by_run, asked_for_items=asked_for_items
        )
        for counts in by_run:
            total.n_items += counts.n_items
            total.n_predictions += counts.n_predictions
            total.n_sentence_scores += counts.n_sentence_scores
            total.n_words += counts.n_words
            total.n_word_scores += counts.n_word_scores
            total.skipped += counts.skipped
            total.lacking_surprisal += counts.lacking_surprisal
        return total

    def summary(self) -> Iterator[str]:
        """Yield the lines that the command prints."""
        why_nothing = "up to date" if self.asked_for_items else "no item was asked for"
        for counts in self.by_run:
            news = ", and ".join(_news(counts)) or f"{why_nothing}, nothing to compute"
            yield f"Run {counts.run}: {news}."
            for condition, reason in sorted(counts.skipped, key=lambda key: (key[0] or "", key[1])):
                under = f" under {condition}" if condition else ""
                yield f"  {counts.skipped[condition, reason]:,} skipped{under}: {reason}"
            for reason, n in counts.lacking_surprisal.most_common():
                yield f"  in {n:,} sentences, some words have no surprisal: {reason}"


def _news(counts: RunCounts) -> Iterator[str]:
    if counts.n_items:
        yield f"{counts.n_predictions:,} new predictions on {counts.n_items:,} items"
    if counts.n_sentence_scores:
        yield f"the whole sentences of {counts.n_sentence_scores:,} items"
    if counts.n_words:
        yield f"vectors of {counts.n_words:,} words"
    if counts.n_word_scores:
        yield f"the surprisal of {counts.n_word_scores:,} words, in item_words and word_scores"
