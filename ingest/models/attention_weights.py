"""Having a model give its attention weights, which a fused kernel never computes as a whole."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor
from transformers import PreTrainedModel

from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.overrides import logging_only_errors


@contextmanager
def showing_attention(architecture: Architecture) -> Iterator[None]:
    """Have a model of the Hugging Face library compute its attention step by step, for a while."""
    model = architecture.model
    if not isinstance(model, PreTrainedModel):
        yield
        return
    usual = model.config._attn_implementation
    with logging_only_errors("transformers"):
        model.set_attn_implementation("eager")
        try:
            yield
        finally:
            model.set_attn_implementation(usual)


def attention_weights(architecture: Architecture, ids: Tensor) -> list[Tensor]:
    """Run a plain pass within `showing_attention`, on pieces of shape (rows, length).

    Returns:
        For each block that gives them, weights of shape (rows, heads, queries, keys).
    """
    output = architecture.model(input_ids=ids, use_cache=False, output_attentions=True)
    by_block = getattr(output, "attentions", None) or ()
    return [weights for weights in by_block if isinstance(weights, Tensor)]
