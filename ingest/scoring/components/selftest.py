"""Finding out whether a model's components can be patched. It is done when one is first asked for.

A component is found by its name, and names mislead. So each is tried, in plain passes over two
sequences that differ in one piece. A patch of the MLP's or attention's output must change the
result, and equal a patch of all its neurons or heads. A mask in one head must change that head's
output alone.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from agreebase.ingest.models.components import SITES, at_component, starting_from
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.selftest import WrongResultError, expect_equal, first_failure

_LENGTH = 6
_CHANGED = 1
"""The place at which the two sequences differ."""
_WHOLE_AND_UNITS = {"attention": ("attention", "head"), "MLP": ("mlp", "neuron")}
"""For each part of a block, the components that leave its projection and that enter it."""
_ROUNDING = 1e-3
"""A change that is under this share of the largest may be rounding."""


class ComponentTest:
    """Checks of one model's components, each made once.

    Args:
        engine: The engine, with its abilities settled.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._model = engine.architecture
        self._blocks = range(1, self._model.n_layers + 1)
        n_pieces = self._model.n_outputs
        drawn = np.random.default_rng(0).permutation(min(n_pieces, 1000))
        *self._text, other_piece = drawn[np.arange(_LENGTH + 1) % n_pieces].tolist()
        self._other_text = list(self._text)
        self._other_text[_CHANGED] = other_piece
        self._obstacles: dict[str, str | None] = {}
        self._widths: dict[str, int] = {}

    def obstacle(self, component: str) -> str | None:
        """Return why a component cannot be patched, or None if it can."""
        if component not in self._obstacles:
            checks = [partial(self._check_part, SITES[component].part)]
            if component == "head":
                checks.append(partial(self._check_heads))
            self._obstacles[component] = self._first_failure(*checks)
        return self._obstacles[component]

    def n_units(self, component: str) -> int:
        """Return how many units a block has of a component that has no `obstacle`."""
        counts = {
            "head": self._model.n_heads,
            "neuron": self._widths.get("neuron"),
            "mlp-dimension": self._widths.get("mlp"),
        }
        return counts.get(component) or 1

    @cached_property
    def can_skip_blocks(self) -> bool:
        """Whether a pass can start from a layer's states: blocks hand on nothing but those."""
        return self._first_failure(self._check_skipping) is None

    @cached_property
    def gives_tuples(self) -> bool:
        """Whether a block returns a tuple. It is known once `can_skip_blocks` is true."""
        outputs = []
        with self._model.blocks[0].register_forward_hook(lambda *call: outputs.append(call[-1])):
            self._logp(self._text)
        return not isinstance(outputs[0], Tensor)

    def _first_failure(self, *checks: Callable[[], None]) -> str | None:
        with self._engine.running(), torch.inference_mode():
            return first_failure(*checks)

    def _logp(self, text: list[int], mask: Tensor | None = None) -> Tensor:
        """Return the log-probabilities of a plain pass, of shape (length, vocabulary)."""
        ids = torch.tensor([text], device=self._engine.device)
        positions = None if mask is None else torch.arange(len(text), device=ids.device)[None]
        return self._model.logits(ids, positions, mask)[0].float().log_softmax(-1).cpu()

    def _values(self, component: str, text: list[int], mask: Tensor | None = None) -> list[Tensor]:
        """Return a component's values in each block, of shape (length, width)."""
        kept: list[Tensor] = []
        with ExitStack() as hooks:
            for block in self._blocks:
                keep = at_component(
                    self._model, component, block, lambda values: kept.append(values.clone())
                )
                hooks.enter_context(keep)
            self._logp(text, mask)
        if any(values.shape[:-1] not in ((1, _LENGTH), (_LENGTH,)) for values in kept):
            raise WrongResultError(f"its {component} has no one vector for each piece")
        if len({values.shape[-1] for values in kept}) > 1:
            raise WrongResultError(f"its blocks differ in the width of their {component}")
        return [values.reshape(_LENGTH, -1) for values in kept]

    def _logp_patched(self, component: str) -> Tensor:
        """Give the changed place the other sequence's values of a component, in every block."""

        def patch(source: Tensor, values: Tensor) -> Tensor:
            by_place = values.reshape(_LENGTH, -1).clone()
            by_place[_CHANGED] = source[_CHANGED]
            return by_place.view(values.shape)

        sources = self._values(component, self._other_text)
        self._widths[component] = sources[0].shape[1]
        with ExitStack() as hooks:
            for block, source in zip(self._blocks, sources, strict=True):
                visit = partial(patch, source)
                hooks.enter_context(at_component(self._model, component, block, visit))
            return self._logp(self._text)

    def _check_part(self, part: str) -> None:
        """A patch of a part's output must change something, and equal that of all its units."""
        whole, units = _WHOLE_AND_UNITS[part]
        of_whole = self._logp_patched(whole)
        if torch.equal(of_whole, self._logp(self._text)):
            raise WrongResultError(f"a patch of its {part} changes nothing")
        fault = f"a patch of every {units} differs from one of its {part}"
        expect_equal(self._logp_patched(units).numpy(), of_whole.numpy(), fault)

    def _check_heads(self) -> None:
        """A mask in one head of the first block must change that head's output, and no other's."""
        n_heads = self._model.n_heads
        if not n_heads or not self._engine.abilities.takes_scopes:
            raise WrongResultError("its heads cannot be told apart by masking each")
        sees_all = torch.zeros(1, n_heads, _LENGTH, _LENGTH, device=self._engine.device)
        plain = self._values("head", self._text, sees_all)[0]
        for head in sorted({0, n_heads // 2, n_heads - 1}):
            mask = sees_all.clone()
            mask[0, head, :, : _LENGTH // 2] = torch.finfo(torch.float32).min
            change = self._values("head", self._text, mask)[0] - plain
            by_head = change.view(_LENGTH, n_heads, -1).abs().amax((0, 2)).cpu().numpy()
            if np.flatnonzero(by_head > _ROUNDING * by_head.max()).tolist() != [head]:
                raise WrongResultError("its heads' outputs do not stand side by side")

    def _check_skipping(self) -> None:
        n_layers = self._model.n_layers
        for layer in sorted({1, n_layers // 2, n_layers - 1} & set(range(1, n_layers))):
            self._check_start_from(layer)

    def _check_start_from(self, layer: int) -> None:
        kept: list[Tensor] = []
        with self._model.at_layer(layer, lambda states: kept.append(states.clone())):
            expected = self._logp(self._text)
        with starting_from(self._model, layer, lambda _: kept[0], gives_tuples=self.gives_tuples):
            found = self._logp(self._text)
        expect_equal(found.numpy(), expected.numpy(), "its blocks hand on more than their states")
