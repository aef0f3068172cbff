"""Distributed alignment search (Geiger et al., 2024) for one direction.

The model is frozen. Only the direction along which patches take the source's states is trained.
Each block is computed again for the gradient, so memory holds one block's widened weights at a
time. cuDNN is avoided, since its attention can give NaN gradients.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError, NotFiniteError, OutOfMemoryError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.models.devices import is_out_of_memory
from agreebase.ingest.scoring.alignment import Forms
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.layout import Layout

_STEP_LENGTH = 0.25
"""How far Adam's first steps move a unit vector, whatever its width. The last move it by 0."""


class TrainingBatch(NamedTuple):
    """One batch of patches, ready to be run many times."""

    forms: Forms[Any]
    layout: Layout
    source_states: Mapping[int, Matrix]


def search_direction(
    engine: Engine,
    batches: Sequence[TrainingBatch],
    width: int,
    dtype: str,
    n_steps: int,
    advance: Callable[[int], object],
) -> Matrix:
    """Return the unit vector along which patches best make the model choose the wrong forms.

    The loss is the cross-entropy of that choice. `width` is the length of the vector, and the last
    three arguments are as in `Backend.search_direction`.
    """
    random = np.random.default_rng(0)
    start = random.normal(size=width).astype(np.float32)
    weights = torch.tensor(start / np.linalg.norm(start), device=engine.device, requires_grad=True)
    optimiser = torch.optim.Adam([weights], lr=_STEP_LENGTH / width**0.5)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, n_steps)
    n_epochs = math.ceil(n_steps / len(batches))
    order = np.concatenate([random.permutation(len(batches)) for _ in range(n_epochs)])
    with engine.taking_gradients():
        for index in order[:n_steps]:
            weights.grad = _gradient(engine, weights, batches[index], dtype)
            optimiser.step()
            schedule.step()
            with torch.no_grad():
                weights /= weights.norm()
            advance(1)
    return weights.detach().cpu().numpy()


def _margins(engine: Engine, direction: Tensor, batch: TrainingBatch, dtype: str) -> Tensor:
    """Return the margin of each patched variant, as a differentiable function of the direction."""
    forms = batch.forms
    sums = engine.differentiable_sums(
        direction, batch.layout, len(forms.owner), dtype, batch.source_states
    )  # (sequences,)
    variants, variant_of_sequence = np.unique(forms.owner, return_inverse=True)
    signed = torch.where(engine.transfers.send(forms.is_wrong), -sums, sums)
    margins = sums.new_zeros(len(variants))
    return margins.index_add(0, engine.transfers.send(variant_of_sequence), signed)


def _gradient(engine: Engine, weights: Tensor, batch: TrainingBatch, dtype: str) -> Tensor:
    """Return the gradient of the loss on one batch. If 16 bits overflow, it is taken in float32."""
    margins = _margins(engine, weights / weights.norm(), batch, dtype)
    (gradient,) = gradients(engine, functional.softplus(margins).mean(), [weights])
    if gradient.isfinite().all():
        return gradient
    if dtype != "float32":
        return _gradient(engine, weights, batch, "float32")
    name = engine.architecture.name
    raise NotFiniteError(f"The gradient through {name} is infinite or not a number.")


def gradients(engine: Engine, total: Tensor, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """Take a number's gradient through the model, or raise an error that the user can act on.

    An input of a pass that ran out of memory, and was made again, has a gradient of zeros.
    """
    try:
        return torch.autograd.grad(total, inputs, materialize_grads=True)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise OutOfMemoryError(
                f"The gradient of one block does not fit in the memory of {engine.device}. "
                "Free some, or leave more of it to the batches with ",
                Option("max_memory"),
                ".",
            ) from error
        raise AgreebaseError(
            f"No gradient can be taken through {engine.architecture.name}: {error}",
            code="no-gradient",
        ) from error
