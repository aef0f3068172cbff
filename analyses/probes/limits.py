"""How few and how many words a cell may have."""

MIN_WORDS = 40
DEFAULT_MAX_WORDS = 50_000

_MAX_MAP_WORDS = 10_000
"""The maps by layer repeat every cell at every layer, so their cells are smaller."""
_MAX_CELL_BYTES = 160 * 2**20


def word_limit(analysis: str, width: int, max_words: int) -> int:
    """The size that larger cells are sampled down to, when the user asks for `max_words`."""
    most = min(max_words, _MAX_CELL_BYTES // (4 * width))
    return min(most, _MAX_MAP_WORDS) if analysis == "layers" else most
