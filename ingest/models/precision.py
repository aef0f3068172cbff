"""Computing in float32 or in 16 bits, on weights that may be held in 16 bits.

A weight in 16 bits is called narrow. The states between blocks are always float32. For products in
16 bits, autocast rounds their inputs. For products in float32, each block's weights are widened
while it runs, which is exact: the results are those of the model loaded in float32, in little more
memory than its file.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

NARROW_DTYPES = (torch.bfloat16, torch.float16)


def multiplying_in(dtype: str, device: torch.device) -> AbstractContextManager[object]:
    """Return a context in which the matrix products on a device have this precision.

    "float32" also holds within another autocast, such as the caller's.
    """
    if dtype != "float32":
        return torch.autocast(device.type, getattr(torch, dtype))
    return torch.autocast(device.type, enabled=False) if _is_rounding(device) else nullcontext()


def _is_rounding(device: torch.device) -> bool:
    return torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)


def widen_as_needed(model: Any, blocks: nn.ModuleList, device: torch.device) -> None:
    """Let a model with narrow weights keep float32 states, and multiply in any precision.

    Args:
        model: A Hugging Face model, which is changed in place if it has narrow weights.
        blocks: Its blocks.
        device: Where its products are computed.
    """
    if not _narrow_weights(model, recurse=True):
        return
    embedding = model.get_input_embeddings()
    head = model.get_output_embeddings()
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


def is_stand_in(weight: Tensor) -> bool:
    """Return whether a weight only holds the place of a narrow table, and has no values."""
    return not any(weight.stride())


def _widen_while_running(unit: nn.Module, device: torch.device, *, is_block: bool) -> None:
    """Widen a block's weights for each pass in float32, and another layer's for every pass.

    An offloaded weight is an empty one here, and accelerate then fetches it in that one's dtype.
    """
    plain_forward = unit.forward

    def forward(*args: Any, **kwargs: Any) -> Any:
        if is_block and _is_rounding(device):
            return plain_forward(*args, **kwargs)
        narrow = _narrow_weights(unit, recurse=is_block)
        try:
            for owner, name, weight in narrow:
                owner._parameters[name] = _parameter(weight.float())
            return plain_forward(*args, **kwargs)
        finally:
            for owner, name, weight in narrow:
                owner._parameters[name] = weight

    unit.forward = forward


def _narrow_weights(unit: nn.Module, *, recurse: bool) -> list[tuple[nn.Module, str, nn.Parameter]]:
    """Return each narrow weight, after the module that owns it and its name there."""
    owners = unit.modules() if recurse else [unit]
    narrow = []
    for owner in owners:
        for name, weight in owner.named_parameters(recurse=False):
            if weight.dtype in NARROW_DTYPES:
                narrow.append((owner, name, weight))
    return narrow


def _parameter(values: Tensor) -> nn.Parameter:
    return nn.Parameter(values, requires_grad=False)


def _widen_vectors(module: nn.Module) -> None:
    """Widen norms, biases and buffers for good: they are small, and meet float32 states."""
    for _, name, weight in _narrow_weights(module, recurse=False):
        if weight.ndim < 2:
            setattr(module, name, _parameter(weight.float()))
    for name, values in list(module.named_buffers(recurse=False)):
        if values.dtype in NARROW_DTYPES:
            setattr(module, name, values.float())


def _take_table(layer: nn.Embedding | nn.Linear) -> Tensor | None:
    """Take a layer's narrow weight from it. Return None if that is float32, or offloaded.

    A float32 stand-in that takes no memory stays in its place, since some models cast their states
    to that weight's dtype.
    """
    table = layer.weight
    if table.dtype not in NARROW_DTYPES:
        return None
    layer.weight = _parameter(torch.full((), torch.nan, device=table.device).expand(table.shape))
    return None if table.is_meta else table


def _widen_rows(embedding: nn.Embedding) -> None:
    """Give the layer a float32 table of just the rows that it is about to look up."""
    table = _take_table(embedding)  # (vocabulary, width)
    if table is None:
        return
    stand_in = embedding.weight
    embedding.padding_idx = None

    def gather_rows(_module: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        ids = args[0].to(table.device)
        embedding.weight = _parameter(table[ids.flatten()].float())  # (pieces, width)
        return torch.arange(ids.numel(), device=ids.device).view_as(ids), *args[1:]

    def drop_rows(*_: object) -> None:
        embedding.weight = stand_in

    embedding.register_forward_pre_hook(gather_rows)
    embedding.register_forward_hook(drop_rows, always_call=True)


def _widen_in_slices(head: nn.Linear) -> None:
    """Have the output layer widen its table a slice at a time, as it multiplies."""
    table = _take_table(head)  # (vocabulary, width)
    if table is None:
        return
    numbers_in_slice = 2**22 if table.is_cpu else 2**26
    n_rows = max(1, numbers_in_slice // table.shape[1])

    def forward(states: Tensor) -> Tensor:
        states = states.to(table.device)
        logits = states.new_empty((*states.shape[:-1], len(table)))
        for start in range(0, len(table), n_rows):
            rows = slice(start, start + n_rows)
            logits[..., rows] = functional.linear(states, table[rows].float())
        return logits if head.bias is None else logits.add_(head.bias)

    head.forward = forward  # type: ignore[method-assign, assignment]
