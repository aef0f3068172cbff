"""Faster layers for the CPU, chosen by timing them on the machine at hand."""

import ctypes
import platform
import timeit
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

_WORTH_TIMING = 2_000_000
_ROWS = 1024
_NO_SUCH_KERNEL = (AttributeError, RuntimeError, TypeError)
"""oneDNN's operators are private to torch, and not in every build."""


class _PackedLinear(nn.Module):
    """A linear layer whose weights are laid out once for oneDNN. With `fast`, it keeps a copy for autocast."""

    def __init__(self, weight: Tensor, bias: Tensor | None, *, fast: bool) -> None:
        super().__init__()
        self.n_inputs = weight.shape[1]
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _ROWS)
        self.fast_weight = self.weight
        if fast:
            self.fast_weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous().bfloat16(), _ROWS)
        self.bias = None if bias is None else bias.data

    def forward(self, states: Tensor, activation: str = "none") -> Any:
        weight = self.fast_weight if torch.is_autocast_enabled("cpu") else self.weight
        states = states.to(weight.dtype).contiguous()
        return torch.ops.mkldnn._linear_pointwise(states, weight, self.bias, activation, [], "")


class _GatedFeedForward(nn.Module):
    """down(silu(gate(x)) * up(x)), with the activation applied as each tile is written, and no copy made."""

    def __init__(self, gate: _PackedLinear, up: _PackedLinear, down: _PackedLinear) -> None:
        super().__init__()
        self.gate, self.up, self.down = gate, up, down
        self.n_inputs = gate.n_inputs

    def forward(self, states: Tensor) -> Any:
        gates = self.gate(states, "swish")
        return self.down(self.up(states).mul_(gates))


class _RootMeanSquareNorm(nn.Module):
    """Makes one tensor of the input's size, where the plain formula makes three."""

    def __init__(self, weight: Tensor, epsilon: float) -> None:
        super().__init__()
        self.n_inputs, self.weight, self.epsilon = len(weight), weight.data, epsilon

    def forward(self, states: Tensor) -> Tensor:
        lengths = torch.linalg.vector_norm(states, dim=-1, keepdim=True)
        scales: Tensor = lengths.square_().div_(self.n_inputs).add_(self.epsilon).rsqrt_()
        return (states * scales).mul_(self.weight)


def choose_kernels(model: nn.Module, *, fast: bool = False) -> str:
    """Swap the model's layers for faster ones that compute the same. Returns the name of the matrix kernel."""
    if sum(weight.numel() for weight in _linear_weights(model).values()) < _WORTH_TIMING:
        return "torch"
    _keep_freed_memory()
    is_packed = _pack(model, fast=fast)
    for name, module in list(model.named_modules()):
        for candidate in _fused(module):
            if _computes_the_same(module, candidate):
                model.set_submodule(name, candidate)
    return "onednn" if is_packed else "torch"


def _linear_weights(model: nn.Module) -> dict[str, Tensor]:
    """The (out, in) weights of each plain linear layer. GPT-2 keeps them transposed, in a Conv1D."""
    return {
        name: module.weight.data if type(module) is nn.Linear else module.get_parameter("weight").data.T
        for name, module in model.named_modules()
        if type(module) is nn.Linear or type(module).__name__ == "Conv1D"
    }


def _keep_freed_memory() -> None:
    """glibc hands each large temporary back to the system, and the page faults to get it again cost a tenth."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)


def _pack(model: nn.Module, *, fast: bool) -> bool:
    """Swap the linear layers for packed ones, unless those are slower here."""
    layers = _linear_weights(model)
    typical = sorted(layers.values(), key=Tensor.numel)[len(layers) * 3 // 4]
    states = torch.ones(_ROWS, typical.shape[1])
    try:
        packed = _PackedLinear(typical, None, fast=fast)
        trials = [
            (timeit.timeit(lambda: packed(states), number=1), timeit.timeit(lambda: states @ typical.T, number=1))
            for _ in range(7)
        ]
    except _NO_SUCH_KERNEL:
        return False
    with_packing, without = map(min, zip(*trials, strict=True))
    if with_packing > 1.05 * without:
        return False
    while layers:
        name, weight = layers.popitem()
        model.set_submodule(name, _PackedLinear(weight, getattr(model.get_submodule(name), "bias", None), fast=fast))
    return True


def _fused(module: Any) -> Iterator[_GatedFeedForward | _RootMeanSquareNorm]:
    """What a module may be, going by the names of its parts."""
    parts: list[Any] = [getattr(module, f"{name}_proj", None) for name in ("gate", "up", "down")]
    if all(isinstance(part, _PackedLinear) for part in parts):
        yield _GatedFeedForward(*parts)
    elif type(module).__name__.endswith("RMSNorm") and hasattr(module, "variance_epsilon"):
        yield _RootMeanSquareNorm(module.weight, module.variance_epsilon)


@torch.inference_mode()
def _computes_the_same(module: nn.Module, candidate: _GatedFeedForward | _RootMeanSquareNorm) -> bool:
    """Names can mislead. Tiny inputs show an epsilon, and huge ones a clamp."""
    noise = torch.randn(1, 8, candidate.n_inputs, generator=torch.Generator().manual_seed(0))
    states = noise * torch.logspace(-4, 3, 8)[:, None]
    with suppress(*_NO_SUCH_KERNEL):
        expected = module(states)
        return bool(((candidate(states) - expected).abs().amax(-1) <= 1e-5 * expected.abs().amax(-1)).all())
    return False
