"""Faster matrix products on the CPU, chosen by timing them on the machine at hand."""

import ctypes
import platform
import timeit
from typing import Any

import torch
from torch import Tensor, nn

_WORTH_TIMING = 2_000_000
_ROWS = 1024


class _PackedLinear(nn.Module):
    """A linear layer whose weights are laid out once for oneDNN."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _ROWS)
        self.bias = None if bias is None else bias.data

    def forward(self, states: Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(states.contiguous(), self.weight, self.bias, "none", [], "")


def _weight(module: nn.Module) -> Tensor | None:
    """A plain linear layer's (out, in) weights. GPT-2 keeps them transposed, in a Conv1D."""
    if type(module) is nn.Linear:
        return module.weight.data
    return module.get_parameter("weight").data.T if type(module).__name__ == "Conv1D" else None


def _keep_freed_memory() -> None:
    """glibc hands each large temporary back to the system, and the page faults to get it again cost a tenth."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)


def choose_kernels(model: nn.Module) -> str:
    """Swap the linear layers for packed ones if those are faster here. Returns the kernel's name."""
    layers = {name: weight for name, module in model.named_modules() if (weight := _weight(module)) is not None}
    if sum(weight.numel() for weight in layers.values()) < _WORTH_TIMING or not torch.backends.mkldnn.is_available():
        return "torch"
    _keep_freed_memory()
    typical = sorted(layers.values(), key=Tensor.numel)[len(layers) * 3 // 4]
    states = torch.ones(_ROWS, typical.shape[1])
    try:
        packed = _PackedLinear(typical, None)
    except (AttributeError, RuntimeError):  # These operators are private, and not in every build.
        return "torch"
    trials = [
        (timeit.timeit(lambda: packed(states), number=1), timeit.timeit(lambda: states @ typical.T, number=1))
        for _ in range(7)
    ]
    with_packing, without = map(min, zip(*trials, strict=True))
    if with_packing > 1.05 * without:
        return "torch"
    while layers:
        name, weight = layers.popitem()
        model.set_submodule(name, _PackedLinear(weight, getattr(model.get_submodule(name), "bias", None)))
    return "onednn"
