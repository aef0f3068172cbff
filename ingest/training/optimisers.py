"""Optimisers for the network, with a state that safetensors can hold."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from agreebase.ingest.models.devices import has_bfloat16
from agreebase.ingest.training.network import DeviceBatch, Network

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.05
_NEWTON_SCHULZ_STEPS = 5
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised by Newton-Schulz steps (Jordan et al., 2024).

    This is `torch.optim.Muon`, but for two things. Matrices of one shape are orthogonalised
    together. And the precision is a choice, where torch's always takes bfloat16, which many
    processors only emulate. On one core of an AMD EPYC with AVX2, a step over the matrices of the
    preset `small` takes 0.2 s here in float32, and 3 s with the Muon of torch 2.13.

    Args:
        matrices: The weights, each of two dimensions. They and their momentum stay in float32.
        lr: The learning rate.
        dtype: The precision of the Newton-Schulz steps.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": lr})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Move each matrix by its gradient."""
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in group["params"]:
            by_shape[weight.shape].append(weight)
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)

        for (n_out, n_in), weights in by_shape.items():
            momenta = [self.state[weight]["momentum"] for weight in weights]
            gradients = [weight.grad for weight in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            directions = torch.stack(torch._foreach_lerp(gradients, momenta, _MOMENTUM))
            updates = _orthogonalise(directions, self._dtype)
            rate = group["lr"] * max(1, n_out / n_in) ** 0.5
            torch._foreach_mul_(weights, 1 - _WEIGHT_DECAY * group["lr"])
            torch._foreach_sub_(weights, updates.unbind(), alpha=rate)


def _orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring the singular values of (matrices, out, in) near to 1. The result is in float32."""
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices  # (matrices, shorter side, longer side)
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)).to(dtype)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)  # b G + c G G
        x = torch.baddbmm(x, polynomial, x, beta=a)  # a X + (b G + c G G) X
    if is_tall:
        x = x.mT
    return x.to(torch.float32, memory_format=torch.contiguous_format)


class Optimisers:
    """Muon for a network's blocks, and Adam for its embedding and its norms, on one schedule.

    Where the device has bfloat16, the forward pass and Muon's matrix products use it.
    """

    def __init__(self, network: Network) -> None:
        preset = network.preset
        self._network = network
        self._uses_bfloat16 = has_bfloat16(network.device)
        matrices = [weight for weight in network.body.parameters() if weight.ndim == 2]
        norms = [weight for weight in network.body.parameters() if weight.ndim < 2]
        dtype = torch.bfloat16 if self._uses_bfloat16 else torch.float32
        # A sampled softmax leaves most words without a gradient.
        for_words = torch.optim.SparseAdam if preset.is_frugal else torch.optim.Adam
        # Checkpoints name them by their places in this list.
        self._optimisers: list[torch.optim.Optimizer] = [
            Muon(matrices, preset.block_rate, dtype),
            for_words(network.vectors.parameters(), preset.embedding_rate, betas=(0.9, 0.99)),
            torch.optim.Adam(norms, preset.embedding_rate),
        ]

    def step(self, batch: DeviceBatch, n_steps_done: int) -> Tensor:
        """Learn from a batch, and return its mean loss without waiting for the device.

        Args:
            batch: The batch.
            n_steps_done: How many came before it, which sets the learning rate.
        """
        with torch.autocast(batch.inputs.device.type, torch.bfloat16, enabled=self._uses_bfloat16):
            loss: Tensor = self._network(batch).sum() / batch.n_tokens
        loss.backward()
        share = _share_of_peak_rate(n_steps_done, self._network.preset.n_steps)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * share
            optimiser.step()
            optimiser.zero_grad()
        return loss.detach()

    def tensors(self) -> dict[str, Tensor]:
        """Return the state, under names such as `1.0.step`: an optimiser, a weight and a field."""
        tensors = {}
        for index, optimiser in enumerate(self._optimisers):
            for weight, state in optimiser.state_dict()["state"].items():
                for field, value in state.items():
                    tensors[f"{index}.{weight}.{field}"] = torch.as_tensor(value)
        return tensors

    def load(self, tensors: dict[str, Tensor]) -> None:
        """Take on the state that `tensors` gave."""
        states: list[dict[int, dict[str, Tensor | int]]] = [
            defaultdict(dict) for _ in self._optimisers
        ]
        for name, tensor in tensors.items():
            index, weight, field = name.split(".")
            value = tensor if tensor.is_floating_point() else int(tensor)  # SparseAdam's step.
            states[int(index)][int(weight)][field] = value
        for optimiser, state in zip(self._optimisers, states, strict=True):
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})


def _share_of_peak_rate(n_steps_done: int, n_steps: int) -> float:
    """The rate rises over the first 1% of the steps, stays, and falls to 0 over the last 60%."""
    rising = (n_steps_done + 1) / max(1, n_steps // 100)
    falling = (1 - n_steps_done / n_steps) / 0.6
    return min(rising, 1, falling)
