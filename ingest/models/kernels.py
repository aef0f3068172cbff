"""Faster layers for the CPU, chosen by timing them on the machine at hand."""

import ctypes
import platform
import timeit
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.precision import is_stand_in

_WORTH_TIMING = 2_000_000
_ROWS = 1024
_NO_SUCH_KERNEL = (AttributeError, RuntimeError, TypeError)
"""oneDNN's operators are private to torch, and not in every build. Many CPUs cannot run them in bfloat16."""


class _OneDnnLinear(nn.Module):
    """A linear layer on oneDNN. Float32 weights are laid out for it once, with a copy for autocast if `fast`.

    Those in 16 bits are left where they are, and cast for each product.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, *, fast: bool) -> None:
        super().__init__()
        self.n_inputs, self._stored = weight.shape[1], weight
        self._packed: dict[torch.dtype, Tensor] = {}
        if weight.dtype == torch.float32:
            for dtype in (torch.float32, torch.bfloat16)[: 1 + fast]:
                self._packed[dtype] = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous().to(dtype), _ROWS)
            self.weight = self._stored = self._packed[torch.float32]
        self.bias = None if bias is None else bias.data

    def forward(self, states: Tensor, activation: str = "none") -> Any:
        if states.requires_grad:  # oneDNN's operator has no gradient.
            bias = None if self.bias is None else self.bias.float()
            product = nn.functional.linear(states.float(), self._stored.to_dense().float(), bias)
            return nn.functional.silu(product) if activation == "swish" else product
        dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        weight = self._packed[dtype] if self._packed else self._stored.to(dtype).contiguous()
        return torch.ops.mkldnn._linear_pointwise(states.to(dtype).contiguous(), weight, self.bias, activation, [], "")


class _GatedFeedForward(nn.Module):
    """down(silu(gate(x)) * up(x)), with the activation applied as each tile is written, and no copy made."""

    def __init__(self, gate: _OneDnnLinear, up: _OneDnnLinear, down: _OneDnnLinear) -> None:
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
        scales: Tensor = lengths.square().div_(self.n_inputs).add_(self.epsilon).rsqrt_()
        return (states * scales).mul_(self.weight)


def choose_kernels(architecture: Architecture, *, fast: bool = False) -> str:
    """Swap the model's layers for faster ones that compute the same. Returns the name of the matrix kernel."""
    model = architecture.model
    layers = _linear_weights(model)
    _keep_freed_memory()
    if sum(weight.numel() for weight in layers.values()) < _WORTH_TIMING:
        return "torch"
    swapper = _Swapper(architecture)
    typical = sorted(layers.values(), key=Tensor.numel)[len(layers) * 3 // 4]
    is_onednn = _is_onednn_faster(typical.float(), fast=fast)
    while is_onednn and layers:
        name, weight = layers.popitem()
        swapper.offer(name, _OneDnnLinear(weight, getattr(model.get_submodule(name), "bias", None), fast=fast))
    for name, module in list(model.named_modules()):
        if (candidate := _fused(module)) and _computes_the_same(module, candidate):
            swapper.offer(name, candidate)
    return "onednn" if is_onednn else "torch"


class _Swapper:
    """Tries the first swap of each kind on the whole model: some, like Mamba, reach into a layer for its weights."""

    def __init__(self, architecture: Architecture) -> None:
        self._architecture = architecture
        self._expected = self._logits()
        self._is_safe: dict[tuple[type, str], bool] = {}

    @torch.inference_mode()
    def _logits(self) -> Tensor:
        return self._architecture.logits(torch.arange(4)[None] % self._architecture.n_outputs)

    def offer(self, name: str, faster: nn.Module) -> None:
        path, _, attribute = name.rpartition(".")
        parent = self._architecture.model.get_submodule(path)
        kind, original = (type(parent), attribute), parent.get_submodule(attribute)
        setattr(parent, attribute, faster)
        if kind not in self._is_safe:
            self._is_safe[kind] = False
            with suppress(*_NO_SUCH_KERNEL):
                self._is_safe[kind] = torch.allclose(self._logits(), self._expected, rtol=1e-4, atol=1e-3)
        if not self._is_safe[kind]:
            setattr(parent, attribute, original)


def _linear_weights(model: nn.Module) -> dict[str, Tensor]:
    """The (out, in) weights of each plain linear layer. GPT-2 keeps them transposed, in a Conv1D."""
    return {
        name: module.weight.data if type(module) is nn.Linear else module.get_parameter("weight").data.T
        for name, module in model.named_modules()
        if (type(module) is nn.Linear or type(module).__name__ == "Conv1D")
        and not is_stand_in(module.get_parameter("weight"))
    }


def _keep_freed_memory() -> None:
    """glibc hands each large temporary back to the system, and the page faults to get it again cost a tenth."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)


def _is_onednn_faster(typical: Tensor, *, fast: bool) -> bool:
    states = torch.ones(_ROWS, typical.shape[1])
    try:
        packed = _OneDnnLinear(typical, None, fast=fast)
        trials = [
            (timeit.timeit(lambda: packed(states), number=1), timeit.timeit(lambda: states @ typical.T, number=1))
            for _ in range(7)
        ]
    except _NO_SUCH_KERNEL:
        return False
    with_packing, without = map(min, zip(*trials, strict=True))
    return bool(with_packing <= 1.05 * without)


def _fused(module: Any) -> _GatedFeedForward | _RootMeanSquareNorm | None:
    """What a module may be, going by the names of its parts."""
    parts: list[Any] = [getattr(module, f"{name}_proj", None) for name in ("gate", "up", "down")]
    if all(isinstance(part, _OneDnnLinear) for part in parts):
        return _GatedFeedForward(*parts)
    weight, epsilon = getattr(module, "weight", None), getattr(module, "variance_epsilon", None)
    if type(module).__name__.endswith("RMSNorm") and isinstance(weight, Tensor) and weight.ndim == 1 and epsilon:
        return _RootMeanSquareNorm(weight, epsilon)
    return None


@torch.inference_mode()
def _computes_the_same(module: nn.Module, candidate: _GatedFeedForward | _RootMeanSquareNorm) -> bool:
    """Names can mislead. Tiny inputs show an epsilon, and huge ones a clamp."""
    noise = torch.randn(1, 8, candidate.n_inputs, generator=torch.Generator().manual_seed(0))
    states = noise * torch.logspace(-4, 3, 8)[:, None]
    with suppress(*_NO_SUCH_KERNEL):
        expected = module(states)
        return bool(((candidate(states) - expected).abs().amax(-1) <= 1e-5 * expected.abs().amax(-1)).all())
    return False
