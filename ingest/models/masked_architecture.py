"""Where the insides of a masked model differ from those of a causal one."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.overrides import replaced


class MaskedArchitecture(Architecture):
    """A window is how many pieces a block sees on each side."""

    is_causal = False

    def __init__(self, model: Any) -> None:
        _unshare_blocks(model)
        super().__init__(model)
        for name, table in model.named_modules():
            # RoBERTa's kind counts positions from after its padding's.
            if (
                name.endswith("position_embeddings")
                and getattr(table, "padding_idx", None) is not None
            ):
                self.context -= table.padding_idx + 1

    def logits(
        self, ids: Tensor, positions: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        """A row is one sentence, so the model counts the positions itself."""
        logits: Tensor = self.model(input_ids=ids, attention_mask=mask).logits
        return logits

    @contextmanager
    def _around_last_feed_forward(
        self, before: Callable[..., Tensor], after: Callable[..., Tensor]
    ) -> Iterator[None]:
        """In BERT's block it is a method, and not a module."""
        block = self.blocks[-1]
        if not hasattr(block, "feed_forward_chunk"):
            with super()._around_last_feed_forward(before, after):
                yield
            return
        whole: Any = block.feed_forward_chunk
        with replaced(
            block,
            "feed_forward_chunk",
            lambda states: after(block, (), whole(before(block, (states,)))),
        ):
            yield


def _unshare_blocks(model: Any) -> None:
    """ALBERT runs the same blocks again and again. Give each turn a block of its own, with the same weights."""
    if model.config.model_type != "albert":
        return
    encoder, config = model.base_model.encoder, model.config
    groups, n_turns = encoder.albert_layer_groups, config.num_hidden_layers
    turns = (groups[turn * len(groups) // n_turns] for turn in range(n_turns))
    encoder.albert_layer_groups = nn.ModuleList(
        copy.deepcopy(group, {id(own): own for own in (config, *group.parameters())})
        for group in turns
    )
    config.num_hidden_groups = n_turns
