"""Where a Hugging Face model's parts are: its blocks, its attention windows, and where hooks go.

Layer 0 is the input of the first block, and layer n the output of block n. States have the shape
(rows, length, width). Where a method takes the `rows` that are read, those are indexes into the
flattened batch, of shape (rows * length, width).
"""

import copy
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.overrides import logging_only_errors, replaced
from agreebase.ingest.models.precision import multiplying_in

Visitor = Callable[[Tensor], Tensor | None]
"""Is shown a layer's states. What it returns takes their place, unless that is None."""

_NO_LIMIT = 10**9
_NOT_FOR_TEXT = re.compile("audio|image|vision|visual")
"""In the name of an encoder that text does not use. It may have as many blocks as the decoder."""


class Architecture:
    """A causal model, seen as embeddings, a list of blocks and an output layer.

    Args:
        model: A module that is called as a Hugging Face model is. It is put in evaluation mode,
            and its weights are frozen.

    Attributes:
        name: The name of the architecture, such as "llama".
        blocks: The blocks that text goes through.
        n_layers: How many those are.
        n_heads: The attention heads in a block. None if there are none, or if blocks differ.
        n_outputs: How many logits a piece gets.
        output_width: The width of the states that the output layer reads.
        n_parameters: How many numbers the weights hold.
        context: The most pieces that a sequence may have.
        windows: For each block, how many pieces it sees, the current one included; or None if it
            sees all. A 4D mask must impose this.
        can_branch: Whether the self-test may try several sequences in one row.
    """

    takes_kernels = True
    """Whether faster layers may take the place of the model's."""
    has_one_stream = True
    """Whether all its layers are states of one residual stream, which the logit lens can read."""

    def __init__(self, model: Any) -> None:
        config = model.config
        if hasattr(config, "get_text_config"):
            config = config.get_text_config()
        self.model = model.eval().requires_grad_(False)
        self.name: str = config.model_type
        self.n_layers: int = getattr(config, "num_hidden_layers", 0)
        self.blocks = self._find_blocks()
        self.n_outputs, self.output_width = map(int, model.get_output_embeddings().weight.shape)
        self.n_parameters = count_parameters(model)
        self.context = context_of(config)

        if getattr(config, "is_heterogeneous", False):
            block_configs = config.per_layer_config
        else:
            block_configs = [config] * self.n_layers
        head_counts = {getattr(block, "num_attention_heads", None) for block in block_configs}
        self.n_heads: int | None = head_counts.pop() if len(head_counts) == 1 else None
        self.windows = _windows_of(config, block_configs)
        # GPT-Neo counts its window in places of the row, which a short self-test would not show.
        self.can_branch = "local" not in getattr(config, "attention_layers", ())

        # Text goes round the blocks that read an image.
        self._image_blocks = set(getattr(config, "cross_attention_layers", None) or ())
        self._stream_axis = 0 if hasattr(config, "altup_num_inputs") else 2

    def _find_blocks(self) -> nn.ModuleList:
        """Return the heaviest of the lists that have a module for each layer."""
        candidates = []
        for name, module in self.model.named_modules():
            is_stack = isinstance(module, nn.ModuleList) and len(module) == self.n_layers
            if is_stack and not _NOT_FOR_TEXT.search(name):
                candidates.append(module)
        if not self.n_layers or not candidates or self.model.get_output_embeddings() is None:
            raise AgreebaseError(
                f"The architecture {self.name} is not supported: it is not one stack of blocks.",
                code="unsupported-architecture",
            )
        blocks: nn.ModuleList = max(candidates, key=count_parameters)
        return blocks

    def logits(
        self, ids: Tensor, positions: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        """Run one forward pass.

        Args:
            ids: The pieces, (rows, length).
            positions: Each piece's position in its sequence, (rows, length). By default, its
                place in the row.
            mask: An additive attention mask, (rows, 1 or heads, length, length). By default, the
                model makes its own.

        Returns:
            The logits, (rows, length, n_outputs). Within `reading_only`, (1, reads, n_outputs).
        """
        inputs = {"input_ids": ids}
        if positions is not None:
            inputs["position_ids"] = positions
        if mask is not None:
            inputs["attention_mask"] = mask
        return self._forward(use_cache=False, **inputs)

    def _forward(self, **inputs: object) -> Tensor:
        # Some models warn as they run, of slow kernels or of padding, which the user cannot mend.
        with logging_only_errors("transformers"):
            logits: Tensor = self.model(**inputs).logits
        return logits

    @contextmanager
    def reading_only(self, rows: Tensor) -> Iterator[None]:
        """Apply the output layer, in float32, to these rows of the flattened batch alone."""
        head = self.model.get_output_embeddings()
        plain_forward = head.forward

        def forward(states: Tensor) -> Any:
            with multiplying_in("float32", states.device):
                return plain_forward(select_rows(states, rows).float())

        with replaced(head, "forward", forward):
            yield

    @contextmanager
    def finishing_only(self, rows: Tensor) -> Iterator[None]:
        """Apply the last block's feed-forward layer to these rows of the flattened batch alone.

        Nothing attends to its output, so the other rows get zeros.
        """
        batch_shape: tuple[int, ...] = ()

        def gather(states: Tensor) -> Tensor:
            nonlocal batch_shape
            batch_shape = states.shape
            return select_rows(states, rows)

        def scatter(output: Tensor) -> Tensor:
            flat = output.new_zeros(batch_shape).flatten(0, 1)
            return flat.index_copy_(0, rows.to(output.device), output[0]).view(batch_shape)

        with self._around_last_feed_forward(gather, scatter):
            yield

    @contextmanager
    def _around_last_feed_forward(
        self, before: Callable[[Tensor], Tensor], after: Callable[[Tensor], Tensor]
    ) -> Iterator[None]:
        feed_forward = self.blocks[-1].get_submodule("mlp")
        with (
            feed_forward.register_forward_pre_hook(lambda _module, args: before(args[0])),
            feed_forward.register_forward_hook(lambda _module, _args, output: after(output)),
        ):
            yield

    @contextmanager
    def recomputing(self) -> Iterator[None]:
        """Keep only each block's input for a gradient, and run the block again when it is needed.

        Otherwise each pass would keep a copy of every weight that it widened, rounded or fetched.
        """

        def checkpointed(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            return checkpoint(
                partial(forward, **kwargs), *args, use_reentrant=False, preserve_rng_state=False
            )

        with ExitStack() as stack:
            # A block that was stopped half way would leave its fetched weights on the device.
            stack.enter_context(set_checkpoint_early_stop(False))
            for unit in {*self.blocks, self.model.get_output_embeddings()}:
                stack.enter_context(replaced(unit, "forward", partial(checkpointed, unit.forward)))
            yield

    @contextmanager
    def at_layer(self, layer: int, visit: Visitor) -> Iterator[None]:
        """Show `visit` a layer's states in each pass. What it returns takes their place."""

        def visit_input(_module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            states = self._visit_streams(visit, args[0] if args else kwargs["hidden_states"])
            if states is None:
                return None
            if args:
                return (states, *args[1:]), kwargs
            return args, kwargs | {"hidden_states": states}

        def visit_output(_module: nn.Module, _args: Any, output: Any) -> Any:
            if isinstance(output, Tensor):
                return self._visit_streams(visit, output)
            states = self._visit_streams(visit, output[0])
            return None if states is None else (states, *output[1:])

        while layer - 1 in self._image_blocks:
            layer -= 1
        if layer == 0:
            hook = self.blocks[0].register_forward_pre_hook(visit_input, with_kwargs=True)
        else:
            hook = self.blocks[layer - 1].register_forward_hook(visit_output)
        with hook:
            yield

    def _visit_streams(self, visit: Visitor, states: Tensor) -> Tensor | None:
        """Visit the states. Of several residual streams, a piece's vector is all, end to end."""
        if states.ndim == 3:
            return visit(states)
        streams = states.movedim(self._stream_axis, 2)  # (rows, length, streams, width)
        changed = visit(streams.flatten(2))
        if changed is None:
            return None
        return changed.view(streams.shape).movedim(2, self._stream_axis)

    @contextmanager
    def masking_blocks(self, given: Tensor, mask_for: Callable[[int], Tensor]) -> Iterator[None]:
        """Hand each block a mask of its own.

        Args:
            given: The very mask that `logits` is given, which the model passes to its blocks.
            mask_for: Gives the mask that takes its place in a block, numbered from 0.
        """

        def swap_mask(
            index: int, _module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
        ) -> Any:
            if not any(value is given for value in (*args, *kwargs.values())):
                raise AgreebaseError(
                    f"The architecture {self.name} does not pass its blocks the attention mask.",
                    code="mask-not-passed",
                )
            mask = mask_for(index)
            args = tuple(mask if value is given else value for value in args)
            kwargs = {name: mask if value is given else value for name, value in kwargs.items()}
            return args, kwargs

        with ExitStack() as hooks:
            for index, block in enumerate(self.blocks):
                hook = block.register_forward_pre_hook(partial(swap_mask, index), with_kwargs=True)
                hooks.enter_context(hook)
            yield


class MaskedArchitecture(Architecture):
    """A masked model, such as BERT. A window is how many pieces a block sees on each side."""

    def __init__(self, model: Any) -> None:
        if model.config.model_type == "albert":
            _unshare_blocks(model)
        super().__init__(model)
        for name, module in model.named_modules():
            # RoBERTa's kind counts positions from after that of its padding.
            padding_position = getattr(module, "padding_idx", None)
            if name.endswith("position_embeddings") and padding_position is not None:
                self.context -= padding_position + 1

    def logits(
        self, ids: Tensor, positions: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        """Run one forward pass. A row is one sentence, so the model counts the positions itself."""
        return self._forward(input_ids=ids, attention_mask=mask)

    @contextmanager
    def _around_last_feed_forward(
        self, before: Callable[[Tensor], Tensor], after: Callable[[Tensor], Tensor]
    ) -> Iterator[None]:
        block = self.blocks[-1]
        method = getattr(block, "feed_forward_chunk", None)  # In BERT's block it is no module.
        if method is None:
            context = super()._around_last_feed_forward(before, after)
        else:
            context = replaced(
                block, "feed_forward_chunk", lambda states: after(method(before(states)))
            )
        with context:
            yield


def _unshare_blocks(albert: Any) -> None:
    """Give each of ALBERT's turns through the same weights a block of its own, to hang hooks on."""
    config = albert.config
    encoder = albert.base_model.encoder
    groups = encoder.albert_layer_groups
    n_turns = config.num_hidden_layers
    blocks = nn.ModuleList()
    for turn in range(n_turns):
        group = groups[turn * len(groups) // n_turns]
        not_copied = {id(shared): shared for shared in (config, *group.parameters())}
        blocks.append(copy.deepcopy(group, not_copied))
    encoder.albert_layer_groups = blocks
    config.num_hidden_groups = n_turns


def _windows_of(config: Any, block_configs: list[Any]) -> list[int | None]:
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * len(block_configs)
    windows: list[int | None] = []
    for block, kind in zip(block_configs, kinds, strict=False):
        window = getattr(block, "sliding_window", None) if kind == "sliding_attention" else None
        windows.append(window or None)
    return windows


def context_of(config: Any) -> int:
    """Return the most pieces that a sequence may have, by a configuration's attributes.

    Past an attention chunk the mask is not the one that we build, and past its original length a
    long-context rotary model changes its frequencies for the whole batch.
    """
    names = ("max_position_embeddings", "max_seq_len", "attention_chunk_size")
    limits = [getattr(config, name, None) for name in names]
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        limits.append(rope.get("original_max_position_embeddings"))
    return min((limit for limit in limits if limit and limit > 0), default=_NO_LIMIT)


def count_parameters(module: nn.Module) -> int:
    """Return how many numbers a module's weights hold."""
    return sum(weight.numel() for weight in module.parameters())


def select_rows(states: Tensor, rows: Tensor) -> Tensor:
    """Return these rows of a flattened batch, as a batch of one row: (1, reads, width)."""
    return states.flatten(0, 1)[None, rows.to(states.device)]
