"""How few and how many words a cell may have."""

from agreebase.ingest.upgrade.outdated import format_5_max_words
from agreebase.requests import DEFAULT_MAX_WORDS

_MAX_MAP_WORDS = 10_000
"""The maps by layer repeat every cell at every layer, so their cells are smaller."""


def word_limit(analysis: str, max_words: int) -> int:
    """The size that larger cells are sampled down to, when the user asks for `max_words`. Every model has the same."""
    return min(max_words, _MAX_MAP_WORDS) if analysis == "layers" else max_words


def is_default_limit(analysis: str, width: int, stored: int) -> bool:
    """Whether an analysis has this `max_words` without the user's asking. Format 5 lowered it for a wide model."""
    usual = word_limit(analysis, DEFAULT_MAX_WORDS)
    return stored in (usual, min(usual, format_5_max_words(width)))
