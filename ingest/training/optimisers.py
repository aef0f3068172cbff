"""Optimisers for the network, with a state that safetensors can hold."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from agreebase.ingest.training.network import Network


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised by Newton-Schulz steps (Jordan et al., 2024).

    `torch.optim.Muon` does this in bfloat16, one matrix at a time, which takes longer than the rest of
    the step on a processor without bfloat16 instructions.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float) -> None:
        super().__init__(matrices, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in group["params"]:
            by_shape[weight.shape].append(weight)
        for (n_out, n_in), weights in by_shape.items():
            updates = []
            for weight in weights:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                updates.append(weight.grad.lerp(momentum.lerp_(weight.grad, 0.05), 0.95))
            x = torch.stack(updates)  # (matrices, out, in)
            x = x.mT if n_out > n_in else x
            x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
            for _ in range(5):
                gram = x @ x.mT
                x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            for weight, update in zip(weights, x.mT if n_out > n_in else x, strict=True):
                weight.mul_(1 - 0.05 * group["lr"]).sub_(update, alpha=group["lr"] * max(1, n_out / n_in) ** 0.5)


class Optimisers:
    """Muon for the blocks, sparse Adam for the embedding and Adam for the norms, on one schedule."""

    def __init__(self, network: Network) -> None:
        preset = network.preset
        body = list(network.body.parameters())
        self._n_steps = preset.n_steps
        self._all: list[torch.optim.Optimizer] = [
            Muon([weight for weight in body if weight.ndim == 2], preset.block_rate),
            torch.optim.SparseAdam(network.vectors.parameters(), preset.embedding_rate, betas=(0.9, 0.99)),
            torch.optim.Adam([weight for weight in body if weight.ndim < 2], preset.embedding_rate),
        ]

    def step(self, index: int) -> None:
        """Update at step `index`: a short warm-up, a plateau, and a linear fall over the last 60%."""
        scale = min((index + 1) / max(1, self._n_steps // 100), 1, (1 - index / self._n_steps) / 0.6)
        for optimiser in self._all:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * scale
            optimiser.step()
            optimiser.zero_grad()

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{which}.{weight}.{name}": torch.as_tensor(value)
            for which, optimiser in enumerate(self._all)
            for weight, state in optimiser.state_dict()["state"].items()
            for name, value in state.items()
        }

    def load(self, tensors: dict[str, Tensor]) -> None:
        states: list[dict[int, dict[str, Tensor | int]]] = [defaultdict(dict) for _ in self._all]
        for key, value in tensors.items():
            which, weight, name = key.split(".")
            states[int(which)][int(weight)][name] = value if value.is_floating_point() else int(value)
        for optimiser, state in zip(self._all, states, strict=True):
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
