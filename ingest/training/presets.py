"""The sizes and optimiser settings of the models that `train` makes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    """The size of a model, and how it is trained. A model's `training.json` stores these fields.

    Attributes:
        n_words: The most words in the vocabulary, special tokens included.
        n_layers: The number of blocks.
        n_heads: The attention heads of a block.
        width: The size of a hidden state.
        feed_forward: The inner size of a feed-forward layer.
        context: The tokens in a row of a batch, and the longest sentence that the model reads.
        batch_rows: The rows of a batch.
        n_tokens: How long training lasts, in tokens, padding included.
        is_frugal: Whether to lower-case the text, share vectors between words of the same stem or
            ending, and sample the softmax.
        block_rate: The peak learning rate of the blocks' matrices.
        embedding_rate: The peak learning rate of the embedding and the norms.
    """

    n_words: int
    n_layers: int
    n_heads: int
    width: int
    feed_forward: int
    context: int
    batch_rows: int
    n_tokens: int
    is_frugal: bool
    block_rate: float
    embedding_rate: float

    @property
    def n_steps(self) -> int:
        """The number of batches that training takes."""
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
