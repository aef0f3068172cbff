"""Computing in float32 or in 16 bits, on weights that may be held in 16 bits.

The states between blocks are always float32. In 16 bits, autocast rounds the inputs of each matrix product. In
float32, each block's weights are widened while it runs, which is exact: the results are those of the model
loaded in float32, in little more memory than its file.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

NARROW_DTYPES = (torch.bfloat16, torch.float16)


def multiplying_in(dtype: str, device: torch.device) -> AbstractContextManager[object]:
    """The precision of the matrix products. Float32 holds within another autocast too, such as the caller's own."""
    if dtype != "float32":
        return torch.autocast(device.type, getattr(torch, dtype))
    return torch.autocast(device.type, enabled=False) if _is_rounding(device) else nullcontext()


def _is_rounding(device: torch.device) -> bool:
    return torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)


def widen_as_needed(model: Any, blocks: nn.ModuleList, device: torch.device) -> None:
    """Let a model whose weights are held in 16 bits keep float32 states, and multiply in any precision."""
    if not _narrow_weights(model, recurse=True):
        return
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    for module in model.modules():
        _widen_vectors(module)
        if type(module) is type(embedding) and isinstance(module, nn.Embedding):
            _widen_rows(module)
    if type(head) is nn.Linear:
        _widen_in_slices(head)
    in_blocks = set(blocks.modules())
    for block in blocks:
        _widen_while_running(block, device, is_block=True)
    for module in model.modules():
        if module not in in_blocks and _narrow_weights(module, recurse=False):
            _widen_while_running(module, device, is_block=False)


def _widen_while_running(unit: nn.Module, device: torch.device, *, is_block: bool) -> None:
    """A block is widened for float32 alone, and the few other layers always.

    An offloaded weight is an empty one here, and accelerate then fetches it in that one's dtype.
    """
    plain_forward = unit.forward

    def forward(*args: Any, **kwargs: Any) -> Any:
        narrow = (
            [] if is_block and _is_rounding(device) else _narrow_weights(unit, recurse=is_block)
        )
        try:
            for owner, name, weight in narrow:
                owner._parameters[name] = _parameter(weight.float())
            return plain_forward(*args, **kwargs)
        finally:
            for owner, name, weight in narrow:
                owner._parameters[name] = weight

    unit.forward = forward


def _narrow_weights(unit: nn.Module, *, recurse: bool) -> list[tuple[nn.Module, str, nn.Parameter]]:
    owners = unit.modules() if recurse else [unit]
    weights = (
        (owner, *named) for owner in owners for named in owner.named_parameters(recurse=False)
    )
    return [
        (owner, name, weight) for owner, name, weight in weights if weight.dtype in NARROW_DTYPES
    ]


def _parameter(values: Tensor) -> nn.Parameter:
    return nn.Parameter(values, requires_grad=False)


def _widen_vectors(module: nn.Module) -> None:
    """Norms, biases and buffers are small, and meet float32 states outside any matrix product."""
    for _, name, weight in _narrow_weights(module, recurse=False):
        if weight.ndim < 2:
            setattr(module, name, _parameter(weight.float()))
    for name, values in list(module.named_buffers(recurse=False)):
        if values.dtype in NARROW_DTYPES:
            setattr(module, name, values.float())


def _take_weight(module: nn.Embedding | nn.Linear) -> Tensor | None:
    """Take a narrow table from its layer, unless it is offloaded. A float32 stand-in of no size stays there,
    since some models cast their states to that weight's dtype."""
    weight = module.weight
    if weight.dtype not in NARROW_DTYPES:
        return None
    module.weight = _parameter(torch.full((), torch.nan, device=weight.device).expand(weight.shape))
    return None if weight.is_meta else weight


def is_stand_in(weight: Tensor) -> bool:
    return not any(weight.stride())


def _widen_rows(embedding: nn.Embedding) -> None:
    """Give the layer a float32 table of just the rows that it is about to look up."""
    if (table := _take_weight(embedding)) is None:
        return
    stand_in, embedding.padding_idx = embedding.weight, None

    def look_up(_module: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        ids = args[0].to(table.device)
        embedding.weight = _parameter(table[ids.flatten()].float())
        return torch.arange(ids.numel(), device=ids.device).view_as(ids), *args[1:]

    embedding.register_forward_pre_hook(look_up)
    embedding.register_forward_hook(
        lambda *_: setattr(embedding, "weight", stand_in), always_call=True
    )


def _widen_in_slices(head: nn.Linear) -> None:
    if (table := _take_weight(head)) is None:
        return
    n_rows = max(1, (2**22 if table.is_cpu else 2**26) // table.shape[1])

    def forward(states: Tensor) -> Tensor:
        states = states.to(table.device)
        logits = states.new_empty((*states.shape[:-1], len(table)))
        for start in range(0, len(table), n_rows):
            logits[..., start : start + n_rows] = functional.linear(
                states, table[start : start + n_rows].float()
            )
        return logits if head.bias is None else logits.add_(head.bias)

    head.forward = forward  # type: ignore[method-assign, assignment]
