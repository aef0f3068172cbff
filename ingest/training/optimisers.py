"""Optimisers for the network, with a state that safetensors can hold."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from agreebase.ingest.models.devices import has_bfloat16
from agreebase.ingest.training.feeding import Feed
from agreebase.ingest.training.network import Network


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised by Newton-Schulz steps (Jordan et al., 2024).

    `torch.optim.Muon` takes one matrix at a time, and always in bfloat16, which takes longer than the rest of the step
    on a processor without it. Here matrices of one shape go together, in bfloat16 only where the device has it.
    The weights and the momentum stay in float32.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": lr})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in group["params"]:
            by_shape[weight.shape].append(weight)
        for (n_out, n_in), weights in by_shape.items():
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
            momenta, gradients = (
                [self.state[own]["momentum"] for own in weights],
                [own.grad for own in weights],
            )
            torch._foreach_lerp_(momenta, gradients, 0.05)
            x = torch.stack(torch._foreach_lerp(gradients, momenta, 0.95))  # (matrices, out, in)
            x = x.mT if n_out > n_in else x
            x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)).to(self._dtype)
            for _ in range(5):
                gram = x @ x.mT
                x = torch.baddbmm(
                    x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
                )
            updates = (x.mT if n_out > n_in else x).to(
                torch.float32, memory_format=torch.contiguous_format
            )
            torch._foreach_mul_(weights, 1 - 0.05 * group["lr"])
            torch._foreach_sub_(
                weights, updates.unbind(), alpha=group["lr"] * max(1, n_out / n_in) ** 0.5
            )


class Optimisers:
    """Muon for the blocks and Adam for the embedding and the norms, on one schedule."""

    def __init__(self, network: Network) -> None:
        preset, body = network.preset, list(network.body.parameters())
        self._network, self._is_bfloat16 = network, has_bfloat16(network.parts.device)
        dtype = torch.bfloat16 if self._is_bfloat16 else torch.float32
        # A sampled softmax leaves most words without a gradient.
        for_words = torch.optim.SparseAdam if preset.is_frugal else torch.optim.Adam
        self._n_steps = preset.n_steps
        self._all: list[torch.optim.Optimizer] = [
            Muon([weight for weight in body if weight.ndim == 2], preset.block_rate, dtype),
            for_words(network.vectors.parameters(), preset.embedding_rate, betas=(0.9, 0.99)),
            torch.optim.Adam([weight for weight in body if weight.ndim < 2], preset.embedding_rate),
        ]

    def step(self, feed: Feed, index: int) -> Tensor:
        """Learn from a batch. Returns its mean loss, without waiting for the device.

        The rate at step `index` follows a short warm-up, a plateau, and a linear fall over the last 60%.
        """
        with torch.autocast(feed.inputs.device.type, torch.bfloat16, enabled=self._is_bfloat16):
            loss: Tensor = self._network(feed).sum() / feed.n_tokens
        loss.backward()
        scale = min(
            (index + 1) / max(1, self._n_steps // 100), 1, (1 - index / self._n_steps) / 0.6
        )
        for optimiser in self._all:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * scale
            optimiser.step()
            optimiser.zero_grad()
        return loss.detach()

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
            states[int(which)][int(weight)][name] = (
                value if value.is_floating_point() else int(value)
            )
        for optimiser, state in zip(self._all, states, strict=True):
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
