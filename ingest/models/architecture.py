"""Where a model's parts are: its blocks, its attention windows, and where hooks go."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.overrides import replaced
from agreebase.ingest.models.precision import multiplying_in

_NO_LIMIT = 10**9
_NOT_FOR_TEXT = re.compile("audio|image|vision|visual")
"""Such an encoder may have as many blocks as the decoder."""


class Architecture:
    """A causal model, seen as embeddings, a list of blocks and an output layer."""

    is_causal = True
    takes_kernels = True
    """Whether faster layers may take the place of its own."""

    def __init__(self, model: Any) -> None:
        config = (
            model.config.get_text_config()
            if hasattr(model.config, "get_text_config")
            else model.config
        )
        self.model = model.eval().requires_grad_(False)
        self.name: str = config.model_type
        self.n_layers: int = getattr(config, "num_hidden_layers", 0)
        by_block = (
            config.per_layer_config
            if getattr(config, "is_heterogeneous", False)
            else [config] * self.n_layers
        )
        heads = {getattr(own, "num_attention_heads", None) for own in by_block}
        self.n_heads: int | None = heads.pop() if len(heads) == 1 else None
        """None if there are none, or if blocks differ in it."""
        lists = [
            module
            for name, module in model.named_modules()
            if isinstance(module, nn.ModuleList)
            and len(module) == self.n_layers
            and not _NOT_FOR_TEXT.search(name)
        ]
        if not (self.n_layers and lists) or model.get_output_embeddings() is None:
            raise AgreebaseError(
                f"The architecture {self.name} is not supported: it is not one stack of blocks."
            )
        self.blocks = max(
            lists, key=lambda blocks: sum(weight.numel() for weight in blocks.parameters())
        )
        self._skipped = set(getattr(config, "cross_attention_layers", None) or ())
        """The blocks that read an image, which text goes round."""
        self.n_outputs, self.output_width = map(int, model.get_output_embeddings().weight.shape)
        self.n_parameters: int = sum(weight.numel() for weight in model.parameters())
        self.context = context_of(config)
        self._stream_axis = 0 if hasattr(config, "altup_num_inputs") else 2

        kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * self.n_layers
        self.windows: list[int | None] = [
            (getattr(own, "sliding_window", None) or None) if kind == "sliding_attention" else None
            for own, kind in zip(by_block, kinds, strict=False)
        ]
        """For each block, how many pieces it sees, the current one included. A 4D mask must impose this."""
        self.can_branch = "local" not in getattr(config, "attention_layers", ())
        """GPT-Neo counts its window in places of the row, which a short self-test would not show."""

    def logits(
        self, ids: Tensor, positions: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        given = {"position_ids": positions, "attention_mask": mask}
        output = self.model(
            input_ids=ids, use_cache=False, **{k: v for k, v in given.items() if v is not None}
        )
        logits: Tensor = output.logits
        return logits

    @contextmanager
    def reading_only(self, rows: Tensor) -> Iterator[None]:
        """Apply the output layer, in float32, to these rows of the flattened batch alone."""
        head = self.model.get_output_embeddings()
        whole = head.forward

        def forward(states: Tensor) -> Any:
            with multiplying_in("float32", states.device):
                return whole(states.flatten(0, 1)[None, rows.to(states.device)].float())

        with replaced(head, "forward", forward):
            yield

    @contextmanager
    def recomputing(self) -> Iterator[None]:
        """Keep only each block's input for a gradient, and run the block again when the gradient reaches it.

        Otherwise each pass would keep its own copy of every weight that it widened, rounded or fetched.
        """

        def checkpointed(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            return checkpoint(
                partial(forward, **kwargs), *args, use_reentrant=False, preserve_rng_state=False
            )

        with ExitStack() as stack:
            # A block that was stopped half way would leave the weights that it fetched on the device.
            stack.enter_context(set_checkpoint_early_stop(False))
            for unit in {*self.blocks, self.model.get_output_embeddings()}:
                stack.enter_context(replaced(unit, "forward", partial(checkpointed, unit.forward)))
            yield

    @contextmanager
    def finishing_only(self, rows: Tensor) -> Iterator[None]:
        """Apply the last block's feed-forward layer to these rows alone: nothing attends to its output."""
        shape: list[int] = []

        def gather(_module: nn.Module, args: tuple[Tensor]) -> Tensor:
            shape[:] = args[0].shape
            return args[0].flatten(0, 1)[None, rows.to(args[0].device)]

        def scatter(_module: nn.Module, _args: Any, output: Tensor) -> Tensor:
            return (
                output.new_zeros(shape)
                .flatten(0, 1)
                .index_copy_(0, rows.to(output.device), output[0])
                .view(shape)
            )

        with self._around_last_feed_forward(gather, scatter):
            yield

    @contextmanager
    def _around_last_feed_forward(
        self, before: Callable[..., Tensor], after: Callable[..., Tensor]
    ) -> Iterator[None]:
        feed_forward = self.blocks[-1].get_submodule("mlp")
        with (
            feed_forward.register_forward_pre_hook(before),
            feed_forward.register_forward_hook(after),
        ):
            yield

    @contextmanager
    def at_layer(self, layer: int, visit: Callable[[Tensor], Tensor | None]) -> Iterator[None]:
        """Show `visit` a layer's states, (rows, length, width). What it returns takes their place."""
        visit = partial(self._visit_streams, visit)

        def before(_module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if (states := visit(args[0] if args else kwargs["hidden_states"])) is None:
                return None
            return (
                ((states, *args[1:]), kwargs)
                if args
                else (args, kwargs | {"hidden_states": states})
            )

        def after(_module: nn.Module, _args: Any, output: Any) -> Any:
            if isinstance(output, Tensor):
                return visit(output)
            return None if (states := visit(output[0])) is None else (states, *output[1:])

        while layer - 1 in self._skipped:
            layer -= 1
        if layer == 0:
            hook = self.blocks[0].register_forward_pre_hook(before, with_kwargs=True)
        else:
            hook = self.blocks[layer - 1].register_forward_hook(after)
        with hook:
            yield

    def _visit_streams(
        self, visit: Callable[[Tensor], Tensor | None], states: Tensor
    ) -> Tensor | None:
        """Where a model has several residual streams, a piece's vector is all of them, end to end."""
        if states.ndim == 3:
            return visit(states)
        streams = states.movedim(self._stream_axis, 2)
        changed = visit(streams.flatten(2))
        return (
            None if changed is None else changed.view(streams.shape).movedim(2, self._stream_axis)
        )

    @contextmanager
    def masking_blocks(self, given: Tensor, mask_for: Callable[[int], Tensor]) -> Iterator[None]:
        """Hand each block, numbered from 0, its own mask in place of the one that the model was given."""

        def hook(index: int) -> Callable[..., Any]:
            def swap(_module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
                if not any(value is given for value in (*args, *kwargs.values())):
                    raise AgreebaseError(
                        f"The architecture {self.name} does not pass its blocks the attention mask."
                    )
                mask = mask_for(index)
                swapped = {
                    name: mask if value is given else value for name, value in kwargs.items()
                }
                return tuple(mask if value is given else value for value in args), swapped

            return swap

        with ExitStack() as hooks:
            for index, block in enumerate(self.blocks):
                hooks.enter_context(block.register_forward_pre_hook(hook(index), with_kwargs=True))
            yield


def context_of(config: Any) -> int:
    """The most pieces that a sequence may have.

    Past an attention chunk the mask is not the one that we build, and past its original length a
    long-context rotary model changes its frequencies for the whole batch.
    """
    names = ("max_position_embeddings", "max_seq_len", "attention_chunk_size")
    limits = [getattr(config, name, None) for name in names]
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        limits.append(rope.get("original_max_position_embeddings"))
    return min((limit for limit in limits if limit and limit > 0), default=_NO_LIMIT)
