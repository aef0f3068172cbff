"""Computing in float32 or in bfloat16, on weights that may be held in 16 bits.

The states between blocks are always float32. In bfloat16, autocast rounds the inputs of each matrix product. In
float32, each block's weights are widened while it runs, which is exact: the results are those of the model
loaded in float32, in little more memory than its file.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from agreebase.ingest.models.architecture import Architecture

NARROW_DTYPES = (torch.bfloat16, torch.float16)


class Precision:
    def __init__(self, architecture: Architecture, device: torch.device) -> None:
        self._device, self._is_exact = device, True
        model = architecture.model
        if not _narrow_weights(model, recurse=True):
            return
        embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
        for module in model.modules():
            _widen_vectors(module)
            if type(module) is type(embedding) and isinstance(module, nn.Embedding):
                _widen_rows(module)
        if type(head) is nn.Linear:
            _widen_in_slices(head)
        in_blocks = set(architecture.blocks.modules())
        for block in architecture.blocks:
            self._widen_while_running(block, is_block=True)
        for module in model.modules():
            if module not in in_blocks and _narrow_weights(module, recurse=False):
                self._widen_while_running(module, is_block=False)

    @contextmanager
    def multiplying_in(self, dtype: str) -> Iterator[None]:
        self._is_exact = dtype == "float32"
        try:
            with nullcontext() if self._is_exact else torch.autocast(self._device.type, torch.bfloat16):
                yield
        finally:
            self._is_exact = True

    def without_autocast(self) -> AbstractContextManager[object]:
        return nullcontext() if self._is_exact else torch.autocast(self._device.type, enabled=False)

    def _widen_while_running(self, unit: nn.Module, *, is_block: bool) -> None:
        """A block is widened for float32 alone, and the few other layers always.

        An offloaded weight is an empty one here, and accelerate then fetches it in that one's dtype.
        """
        narrow: list[tuple[nn.Module, str, nn.Parameter]] = []

        def widen(*_: object) -> None:
            narrow[:] = _narrow_weights(unit, recurse=is_block) if self._is_exact or not is_block else ()
            for owner, name, weight in narrow:
                owner._parameters[name] = _parameter(weight.float())

        def restore(*_: object) -> None:
            while narrow:
                owner, name, weight = narrow.pop()
                owner._parameters[name] = weight

        unit.register_forward_pre_hook(widen)
        unit.register_forward_hook(restore, always_call=True)


def _narrow_weights(unit: nn.Module, *, recurse: bool) -> list[tuple[nn.Module, str, nn.Parameter]]:
    owners = unit.modules() if recurse else [unit]
    weights = ((owner, *named) for owner in owners for named in owner.named_parameters(recurse=False))
    return [(owner, name, weight) for owner, name, weight in weights if weight.dtype in NARROW_DTYPES]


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
    embedding.register_forward_hook(lambda *_: setattr(embedding, "weight", stand_in), always_call=True)


def _widen_in_slices(head: nn.Linear) -> None:
    if (table := _take_weight(head)) is None:
        return
    n_rows = max(1, (2**22 if table.is_cpu else 2**26) // table.shape[1])

    def forward(states: Tensor) -> Tensor:
        states = states.to(table.device)
        logits = states.new_empty((*states.shape[:-1], len(table)))
        for start in range(0, len(table), n_rows):
            logits[..., start : start + n_rows] = functional.linear(states, table[start : start + n_rows].float())
        return logits if head.bias is None else logits.add_(head.bias)

    head.forward = forward  # type: ignore[method-assign, assignment]
