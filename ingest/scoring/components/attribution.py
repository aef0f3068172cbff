"""Attribution patching: a first-order estimate of what a patch of each unit would do.

    estimate = (the donor's value - the item's) * the margin's gradient, summed over the pieces

One forward and one backward pass give it for every unit of every block. It only ranks units.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agreebase.errors import NotFiniteError
from agreebase.ingest.arrays import Integers, Matrix
from agreebase.ingest.models.components import at_component
from agreebase.ingest.scoring.alignment import Forms
from agreebase.ingest.scoring.components.donated import DonatedValues
from agreebase.ingest.scoring.das import gradients
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.layout import Inputs


def attribute(engine: Engine, forms: Forms[Any], donated: DonatedValues) -> Matrix:
    """Return the estimates of some patched variants, in the shape (variants, blocks, units).

    The variants are the distinct owners of the forms, in order. They go through the model a few
    at a time, so that the gradient holds about one pass.
    """
    _, variant = np.unique(forms.owner, return_inverse=True)  # (sequences,)
    n_pieces = np.bincount(variant, forms.sequences.pieces.lengths)  # (variants,)
    part = ((np.cumsum(n_pieces) - n_pieces) // engine.budget.max_pieces)[variant]
    estimates = np.zeros((len(n_pieces), len(donated.blocks), donated.n_units), np.float32)
    with engine.taking_gradients():
        for number in np.unique(part):
            chosen = forms[part == number]
            hooks = _GradientHooks(engine, donated, variant[part == number], estimates)
            layout = engine.lay_out(chosen.sequences)
            sums = engine.differentiable_sums(None, layout, len(chosen.owner), "float32", {}, hooks)
            margins = torch.where(engine.transfers.send(chosen.is_wrong), -sums, sums).sum()
            gradients(engine, margins, hooks.embeddings)
    if not np.isfinite(estimates).all():
        name = engine.architecture.name
        raise NotFiniteError(f"The gradient through {name} is infinite or not a number.")
    return estimates


class _GradientHooks:
    """Has the backward pass add each treated node's share to the estimates of its variant.

    Attributes:
        embeddings: Those of each pass, as far back as which the gradient must be taken.
    """

    is_in_last_mlp = True

    def __init__(
        self, engine: Engine, donated: DonatedValues, variants: Integers, estimates: Matrix
    ) -> None:
        self._model = engine.architecture
        self._send = engine.transfers.send
        self._donated = donated
        self._variant_of_sequence = variants
        self._estimates = estimates
        self.embeddings: list[Tensor] = []

    @contextmanager
    def around_pass(self, inputs: Inputs[Integers]) -> Iterator[None]:
        """Hang the hooks of one pass. None changes a value, so a block can run again without."""
        with ExitStack() as hooks:
            hooks.enter_context(self._model.at_layer(0, self._start_gradient))
            for block in self._donated.blocks:
                watch = partial(self._watch, block, inputs)
                hooks.enter_context(
                    at_component(self._model, self._donated.component, block, watch)
                )
            yield

    def _start_gradient(self, states: Tensor) -> Tensor:
        self.embeddings.append(states.detach().requires_grad_())
        return self.embeddings[-1]

    def _watch(self, block: int, inputs: Inputs[Integers], values: Tensor) -> None:
        by_unit = self._donated.by_unit
        nodes = self._send(inputs.treated_nodes).to(values.device)
        donated = self._send(self._donated.of(block, inputs.source_rows, slice(None)))
        difference = donated.to(values.device) - by_unit(values.detach())[nodes]
        variants = self._variant_of_sequence[inputs.sequences[inputs.treated_nodes]]

        def add(gradient: Tensor) -> None:
            shares = (by_unit(gradient)[nodes] * difference).sum(-1)  # (nodes, units)
            np.add.at(self._estimates[:, block - 1], variants, shares.cpu().numpy())

        values.register_hook(add)
