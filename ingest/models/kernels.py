"""Faster layers for the CPU, chosen by timing them on the machine at hand.

A linear layer may move to oneDNN, and a few others are fused into fewer operators. A swap is kept
only if the model is shown to compute the same.
"""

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
"""A model with fewer numbers in its linear layers is left as it is."""
_TYPICAL_PIECES = 1024
"""The pieces in a product, for which weights are laid out and with which kernels are timed."""
_N_TIMINGS = 7
_NO_SUCH_KERNEL = (AttributeError, RuntimeError, TypeError)
"""oneDNN's operators are private to torch, and not in every build. Many CPUs lack 16-bit ones."""


def choose_kernels(architecture: Architecture, dtype: torch.dtype) -> list[str]:
    """Swap a model's layers for faster ones that are shown to compute the same.

    Args:
        architecture: A model that is wholly on the CPU.
        dtype: The precision of the job's matrix products.

    Returns:
        The names of the swapped layers, which `use_kernels` takes.
    """
    model = architecture.model
    weights = _linear_weights(model)
    if sum(weight.numel() for weight in weights.values()) < _WORTH_TIMING:
        return []
    swapper = _Swapper(architecture)
    typical = sorted(weights.values(), key=Tensor.numel)[len(weights) * 3 // 4]
    if _is_onednn_faster(typical.float(), dtype):
        while weights:  # Each weight is freed once it has been laid out.
            name, weight = weights.popitem()
            swapper.offer(name, _on_onednn(model.get_submodule(name), weight, dtype))
    for name, module in list(model.named_modules()):
        candidate = _fused(module)
        if candidate and _computes_the_same(module, candidate):
            swapper.offer(name, candidate)
    return swapper.swapped


def use_kernels(architecture: Architecture, dtype: torch.dtype, names: Collection[str]) -> None:
    """Swap the layers that `choose_kernels` named for this model, with no timing and no checks."""
    model = architecture.model
    weights = _linear_weights(model)
    for name in names:
        module = model.get_submodule(name)
        faster = _on_onednn(module, weights.pop(name), dtype) if name in weights else _fused(module)
        model.set_submodule(name, faster)


def matrix_kernel(architecture: Architecture) -> str:
    """Return what multiplies most of a model's matrices: "onednn" or "torch"."""
    is_onednn = any(isinstance(module, _OneDnnLinear) for module in architecture.model.modules())
    return "onednn" if is_onednn else "torch"


class _OneDnnLinear(nn.Module):
    """A linear layer on oneDNN.

    Float32 weights are laid out for it once, in float32 and in the job's `dtype`. Those in 16 bits
    are left where they are, and cast for each product.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.in_features = weight.shape[1]
        self.bias = None if bias is None else bias.data
        self._stored = weight  # (out, in)
        self._packed: dict[torch.dtype, Tensor] = {}
        if weight.dtype == torch.float32:
            for held in {torch.float32, dtype}:
                self._packed[held] = torch.ops.mkldnn._reorder_linear_weight(
                    weight.contiguous().to(held), _TYPICAL_PIECES
                )
            self.weight = self._stored = self._packed[torch.float32]

    def forward(self, states: Tensor, activation: str = "none") -> Any:
        if states.requires_grad:  # oneDNN's operator has no gradient.
            bias = None if self.bias is None else self.bias.float()
            product = functional.linear(states.float(), self._stored.to_dense().float(), bias)
            return functional.silu(product) if activation == "swish" else product
        is_rounding = torch.is_autocast_enabled("cpu")
        dtype = torch.get_autocast_dtype("cpu") if is_rounding else torch.float32
        weight = self._packed[dtype] if self._packed else self._stored.to(dtype).contiguous()
        return torch.ops.mkldnn._linear_pointwise(
            states.to(dtype).contiguous(), weight, self.bias, activation, [], ""
        )


class _GatedFeedForward(nn.Module):
    """down(silu(gate(x)) * up(x)), with no copy made. oneDNN applies silu as it writes a tile."""

    def __init__(self, gate: nn.Linear | _OneDnnLinear, up: nn.Module, down: nn.Module) -> None:
        super().__init__()
        self.in_features = gate.in_features
        self.gate = gate
        self.up = up
        self.down = down

    def forward(self, states: Tensor) -> Any:
        if isinstance(self.gate, _OneDnnLinear):
            gates = self.gate(states, "swish")
        else:
            gates = functional.silu(self.gate(states), inplace=True)
        return self.down(self.up(states).mul_(gates))


class _RootMeanSquareNorm(nn.Module):
    """RMSNorm that makes one tensor of the input's size, where the plain formula makes three."""

    def __init__(self, weight: Tensor, epsilon: float) -> None:
        super().__init__()
        self.in_features = len(weight)
        self.weight = weight.data
        self.epsilon = epsilon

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


class _Swapper:
    """Swaps layers, and tries the first swap of each kind on the whole model.

    A right layer is not enough: some models, such as Mamba, reach into a layer for its weights.
    """

    def __init__(self, architecture: Architecture) -> None:
        self._architecture = architecture
        self._expected = self._logits()
        self._is_safe: dict[tuple[type, str], bool] = {}
        self.swapped: list[str] = []

    def offer(self, name: str, faster: nn.Module) -> None:
        """Put a faster layer in the named one's place, unless that kind of swap does harm."""
        path, _, attribute = name.rpartition(".")
        parent = self._architecture.model.get_submodule(path)
        original = parent.get_submodule(attribute)
        setattr(parent, attribute, faster)
        kind = (type(parent), attribute)
        if kind not in self._is_safe:
            self._is_safe[kind] = self._gives_the_same_logits()
        if self._is_safe[kind]:
            self.swapped.append(name)
        else:
            setattr(parent, attribute, original)

    def _gives_the_same_logits(self) -> bool:
        with suppress(*_NO_SUCH_KERNEL):
            return torch.allclose(self._logits(), self._expected, rtol=1e-4, atol=1e-3)
        return False

    @torch.inference_mode()
    def _logits(self) -> Tensor:
        return self._architecture.logits(torch.arange(4)[None] % self._architecture.n_outputs)


def _linear_weights(model: nn.Module) -> dict[str, Tensor]:
    """Return the (out, in) weight of each plain linear layer, by the layer's name."""
    weights = {}
    for name, module in model.named_modules():
        is_transposed = type(module).__name__ == "Conv1D"  # GPT-2's linear layer.
        if type(module) is nn.Linear or is_transposed:
            weight = module.get_parameter("weight")
            if not is_stand_in(weight):
                weights[name] = weight.data.T if is_transposed else weight.data
    return weights


def _on_onednn(layer: nn.Module, weight: Tensor, dtype: torch.dtype) -> _OneDnnLinear:
    return _OneDnnLinear(weight, getattr(layer, "bias", None), dtype)


def _is_onednn_faster(weight: Tensor, dtype: torch.dtype) -> bool:
    """Time a product with this weight in both kernels, in turns, and compare their best times."""
    states = torch.ones(_TYPICAL_PIECES, weight.shape[1])
    onednn_seconds = []
    torch_seconds = []
    try:
        layer = _OneDnnLinear(weight, None, dtype)
        for _ in range(_N_TIMINGS):
            onednn_seconds.append(timeit.timeit(lambda: layer(states), number=1))
            torch_seconds.append(timeit.timeit(lambda: states @ weight.T, number=1))
    except _NO_SUCH_KERNEL:
        return False
    return min(onednn_seconds) <= min(torch_seconds)


def _fused(module: Any) -> _Fused | None:
    """Return the fused layer that a module seems to be, by its name and those of its parts."""
    parts: list[Any] = [getattr(module, f"{name}_proj", None) for name in ("gate", "up", "down")]
    if all(type(part) in (nn.Linear, _OneDnnLinear) for part in parts):
        return _GatedFeedForward(*parts)
    class_name = type(module).__name__
    if class_name.endswith("RMSNorm"):
        weight = getattr(module, "weight", None)
        epsilon = getattr(module, "variance_epsilon", None)
        if isinstance(weight, Tensor) and weight.ndim == 1 and epsilon:
            return _RootMeanSquareNorm(weight, epsilon)
    return _TanhGelu() if class_name == "NewGELUActivation" else None


@torch.inference_mode()
def _computes_the_same(module: nn.Module, candidate: _Fused) -> bool:
    """Compare two layers, since names mislead. Tiny inputs show an epsilon, huge ones a clamp."""
    noise = torch.randn(1, 8, candidate.in_features, generator=torch.Generator().manual_seed(0))
    states = noise * torch.logspace(-4, 3, 8)[:, None]  # (1, scales, width)
    with suppress(*_NO_SUCH_KERNEL):
        expected = module(states)
        errors = (candidate(states) - expected).abs().amax(-1)
        return bool((errors <= 1e-5 * expected.abs().amax(-1)).all())
    return False
