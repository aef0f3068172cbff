"""Faster layers for the CPU, chosen by timing them on the machine at hand."""

import ctypes
import platform
import timeit
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.precision import is_stand_in

_WORTH_TIMING = 2_000_000
_ROWS = 1024
_NO_SUCH_KERNEL = (AttributeError, RuntimeError, TypeError)
"""oneDNN's operators are private to torch, and not in every build. Many CPUs cannot run them in 16 bits."""


class _OneDnnLinear(nn.Module):
    """A linear layer on oneDNN. Float32 weights are laid out for it once, in float32 and in the job's `dtype`.

    Those in 16 bits are left where they are, and cast for each product.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.in_features, self._stored = weight.shape[1], weight
        self._packed: dict[torch.dtype, Tensor] = {}
        if weight.dtype == torch.float32:
            for held in {torch.float32, dtype}:
                self._packed[held] = torch.ops.mkldnn._reorder_linear_weight(
                    weight.contiguous().to(held), _ROWS
                )
            self.weight = self._stored = self._packed[torch.float32]
        self.bias = None if bias is None else bias.data

    def forward(self, states: Tensor, activation: str = "none") -> Any:
        if states.requires_grad:  # oneDNN's operator has no gradient.
            bias = None if self.bias is None else self.bias.float()
            product = functional.linear(states.float(), self._stored.to_dense().float(), bias)
            return functional.silu(product) if activation == "swish" else product
        dtype = (
            torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32
        )
        weight = self._packed[dtype] if self._packed else self._stored.to(dtype).contiguous()
        return torch.ops.mkldnn._linear_pointwise(
            states.to(dtype).contiguous(), weight, self.bias, activation, [], ""
        )


class _GatedFeedForward(nn.Module):
    """down(silu(gate(x)) * up(x)), with no copy made. oneDNN applies the activation as it writes each tile."""

    def __init__(self, gate: nn.Linear | _OneDnnLinear, up: nn.Module, down: nn.Module) -> None:
        super().__init__()
        self.gate, self.up, self.down = gate, up, down
        self.in_features = gate.in_features

    def forward(self, states: Tensor) -> Any:
        if isinstance(self.gate, _OneDnnLinear):
            gates = self.gate(states, "swish")
        else:
            gates = functional.silu(self.gate(states), inplace=True)
        return self.down(self.up(states).mul_(gates))


class _RootMeanSquareNorm(nn.Module):
    """Makes one tensor of the input's size, where the plain formula makes three."""

    def __init__(self, weight: Tensor, epsilon: float) -> None:
        super().__init__()
        self.in_features, self.weight, self.epsilon = len(weight), weight.data, epsilon

    def forward(self, states: Tensor) -> Tensor:
        lengths = torch.linalg.vector_norm(states, dim=-1, keepdim=True)
        scales: Tensor = lengths.square().div_(self.in_features).add_(self.epsilon).rsqrt_()
        return (states * scales).mul_(self.weight)


class _TanhGelu(nn.GELU):
    """GPT-2's activation as one operator, where its formula takes eight."""

    in_features = 64
    """Any width will do to test it."""

    def __init__(self) -> None:
        super().__init__(approximate="tanh")


_Fused = _GatedFeedForward | _RootMeanSquareNorm | _TanhGelu


def choose_kernels(architecture: Architecture, dtype: torch.dtype) -> list[str]:
    """Swap the model's layers for faster ones that are shown to compute the same. Returns their names."""
    model = architecture.model
    weights = _linear_weights(model)
    if sum(weight.numel() for weight in weights.values()) < _WORTH_TIMING:
        return []
    swapper = _Swapper(architecture)
    typical = sorted(weights.values(), key=Tensor.numel)[len(weights) * 3 // 4]
    is_onednn = _is_onednn_faster(typical.float(), dtype)
    while is_onednn and weights:  # Each weight is freed once it has been laid out.
        name, weight = weights.popitem()
        swapper.offer(name, _on_onednn(model.get_submodule(name), weight, dtype))
    for name, module in list(model.named_modules()):
        candidate = _fused(module)
        if candidate and _computes_the_same(module, candidate):
            swapper.offer(name, candidate)
    return swapper.swapped


def use_kernels(architecture: Architecture, dtype: torch.dtype, names: Collection[str]) -> None:
    """Swap the layers that `choose_kernels` chose for the same model, with no timing and no checks."""
    model = architecture.model
    weights = _linear_weights(model)
    for name in names:
        module = model.get_submodule(name)
        faster = _on_onednn(module, weights.pop(name), dtype) if name in weights else _fused(module)
        model.set_submodule(name, faster)


def matrix_kernel(architecture: Architecture) -> str:
    """What multiplies most of its matrices: "onednn" or "torch"."""
    return (
        "onednn"
        if any(isinstance(module, _OneDnnLinear) for module in architecture.model.modules())
        else "torch"
    )


class _Swapper:
    """Tries the first swap of each kind on the whole model: some, like Mamba, reach into a layer for its weights."""

    def __init__(self, architecture: Architecture) -> None:
        self._architecture = architecture
        self._expected = self._logits()
        self._is_safe: dict[tuple[type, str], bool] = {}
        self.swapped: list[str] = []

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
                self._is_safe[kind] = torch.allclose(
                    self._logits(), self._expected, rtol=1e-4, atol=1e-3
                )
        if self._is_safe[kind]:
            self.swapped.append(name)
        else:
            setattr(parent, attribute, original)


def _on_onednn(layer: nn.Module, weight: Tensor, dtype: torch.dtype) -> _OneDnnLinear:
    return _OneDnnLinear(weight, getattr(layer, "bias", None), dtype)


def _linear_weights(model: nn.Module) -> dict[str, Tensor]:
    """The (out, in) weights of each plain linear layer. GPT-2 keeps them transposed, in a Conv1D."""
    return {
        name: module.weight.data
        if type(module) is nn.Linear
        else module.get_parameter("weight").data.T
        for name, module in model.named_modules()
        if (type(module) is nn.Linear or type(module).__name__ == "Conv1D")
        and not is_stand_in(module.get_parameter("weight"))
    }


def keep_freed_memory() -> None:
    """glibc hands each large temporary back to the system, and the page faults to get it again cost a tenth."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)


def _is_onednn_faster(typical: Tensor, dtype: torch.dtype) -> bool:
    states = torch.ones(_ROWS, typical.shape[1])
    try:
        packed = _OneDnnLinear(typical, None, dtype)
        trials = [
            (
                timeit.timeit(lambda: packed(states), number=1),
                timeit.timeit(lambda: states @ typical.T, number=1),
            )
            for _ in range(7)
        ]
    except _NO_SUCH_KERNEL:
        return False
    with_packing, without = map(min, zip(*trials, strict=True))
    return bool(with_packing <= without)


def _fused(module: Any) -> _Fused | None:
    """What a module may be, going by its name and those of its parts."""
    parts: list[Any] = [getattr(module, f"{name}_proj", None) for name in ("gate", "up", "down")]
    if all(type(part) in (nn.Linear, _OneDnnLinear) for part in parts):
        return _GatedFeedForward(*parts)
    weight, epsilon = getattr(module, "weight", None), getattr(module, "variance_epsilon", None)
    if (
        type(module).__name__.endswith("RMSNorm")
        and isinstance(weight, Tensor)
        and weight.ndim == 1
        and epsilon
    ):
        return _RootMeanSquareNorm(weight, epsilon)
    return _TanhGelu() if type(module).__name__ == "NewGELUActivation" else None


@torch.inference_mode()
def _computes_the_same(module: nn.Module, candidate: _Fused) -> bool:
    """Names can mislead. Tiny inputs show an epsilon, and huge ones a clamp."""
    noise = torch.randn(1, 8, candidate.in_features, generator=torch.Generator().manual_seed(0))
    states = noise * torch.logspace(-4, 3, 8)[:, None]
    with suppress(*_NO_SUCH_KERNEL):
        expected = module(states)
        return bool(
            ((candidate(states) - expected).abs().amax(-1) <= 1e-5 * expected.abs().amax(-1)).all()
        )
    return False
