"""The sizes and optimiser settings of the models that `train` makes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    n_words: int
    n_layers: int
    n_heads: int
    width: int
    feed_forward: int
    context: int
    """Tokens in a row of a batch, and the longest sentence that the model reads."""
    batch_rows: int
    n_tokens: int
    """How long training lasts, in tokens."""
    is_frugal: bool
    """Lower-case, share vectors between words of the same stem or ending, and sample the softmax."""
    block_rate: float
    embedding_rate: float

    @property
    def n_steps(self) -> int:
        return max(1, self.n_tokens // (self.context * self.batch_rows))


PRESETS = {
    "small": Preset(
        n_words=48_000,
        n_layers=5,
        n_heads=6,
        width=192,
        feed_forward=448,
        context=128,
        batch_rows=32,
        n_tokens=13_000_000,
        is_frugal=True,
        block_rate=0.012,
        embedding_rate=0.004,
    ),
    "paper": Preset(
        n_words=50_000,
        n_layers=16,
        n_heads=16,
        width=768,
        feed_forward=2048,
        context=256,
        batch_rows=64,
        n_tokens=360_000_000,
        is_frugal=False,
        block_rate=0.005,
        embedding_rate=0.001,
    ),
}
