"""Distributed alignment search (Geiger et al., 2024) for one direction, trained through the frozen model."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from agreebase.errors import AgreebaseError, NotFiniteError, OutOfMemoryError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.models.devices import is_out_of_memory
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.forms import Forms
from agreebase.ingest.scoring.layout import Layout

_STEP_LENGTH = 0.25
"""How far Adam's first steps move a direction of length 1, whatever its width. It falls to nothing by the last."""


class Lesson(NamedTuple):
    """One batch of patches, ready to be run many times."""

    forms: Forms
    layout: Layout
    donor_states: Mapping[int, Matrix]


def search_direction(
    engine: Engine,
    lessons: Sequence[Lesson],
    width: int,
    dtype: str,
    n_steps: int,
    advance: Callable[[int], object],
) -> Matrix:
    """The direction whose swap best makes the model choose the wrong forms, by their cross-entropy."""
    random = np.random.default_rng(0)
    start = random.normal(size=width).astype(np.float32)
    weights = torch.tensor(start / np.linalg.norm(start), device=engine.device, requires_grad=True)
    optimiser = torch.optim.Adam([weights], lr=_STEP_LENGTH / width**0.5)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, n_steps)
    order = np.concatenate(
        [random.permutation(len(lessons)) for _ in range(-(-n_steps // len(lessons)))]
    )
    with engine.taking_gradients():
        for at in order[:n_steps]:
            weights.grad = _gradient(engine, weights, lessons[at], dtype)
            optimiser.step()
            schedule.step()
            with torch.no_grad():
                weights /= weights.norm()
            advance(1)
    return weights.detach().cpu().numpy()


def _gradient(engine: Engine, weights: Tensor, lesson: Lesson, dtype: str) -> Tensor:
    """Of the loss on one batch, with respect to the direction."""
    forms, layout, donor_states = lesson
    sums = engine.sums_along(
        weights / weights.norm(), layout, len(forms.owner), dtype, donor_states
    )
    owners = np.unique(forms.owner, return_inverse=True)[1]
    signed = torch.where(engine.transfers.send(forms.is_wrong), -sums, sums)
    margins = sums.new_zeros(owners.max() + 1).index_add(0, engine.transfers.send(owners), signed)
    try:
        (gradient,) = torch.autograd.grad(functional.softplus(margins).mean(), weights)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise OutOfMemoryError(
                f"The gradient of one block does not fit in the memory of {engine.device}. Free some, or leave more "
                "of it to the batches with --max-memory."
            ) from error
        raise AgreebaseError(
            f"No gradient can be taken through {engine.architecture.name}: {error}"
        ) from error
    if gradient.isfinite().all():
        return gradient
    if dtype != "float32":
        return _gradient(engine, weights, lesson, "float32")
    raise NotFiniteError(
        f"The gradient through {engine.architecture.name} is infinite or not a number."
    )
