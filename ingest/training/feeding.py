"""Batches on their way to the device. What depends on their content is worked out on the host, ahead of it."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from agreebase.ingest.arrays import Floats
from agreebase.ingest.training.corpus import Batch

_N_AHEAD = 4
_WORDS_STEP = 128
"""A sample of words is padded to a multiple of this, since kernels are chosen and kept for each new shape."""


class Feed(NamedTuple):
    """A batch on the device."""

    n_tokens: int
    inputs: Tensor
    targets: Tensor
    positions: Tensor
    words: Tensor | None = None
    """In a sampled softmax, the batch's own words. The inputs and targets are then places among them."""
    correction: Tensor | None = None
    """What is added to those words' logits."""


def feeds(
    batches: Iterator[Batch], device: torch.device, word_shares: Floats | None = None
) -> Iterator[Feed]:
    """Another thread makes them, and nothing waits for the device. With `word_shares`, the softmax is sampled."""
    is_cuda = device.type == "cuda"

    def make() -> tuple[int, list[Tensor]] | None:
        if (batch := next(batches, None)) is None:
            return None
        n_tokens = int(np.count_nonzero(batch.targets >= 0))
        arrays = (batch.inputs, batch.targets, batch.positions)
        tensors = map(
            torch.from_numpy,
            arrays if word_shares is None else _sampled(batch, n_tokens, word_shares),
        )
        return n_tokens, [own.pin_memory() if is_cuda else own for own in tensors]

    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(make) for _ in range(_N_AHEAD))
        while made := coming.popleft().result():
            coming.append(thread.submit(make))
            yield Feed(made[0], *(own.to(device, non_blocking=is_cuda) for own in made[1]))


def _sampled(batch: Batch, n_tokens: int, word_shares: Floats) -> tuple[npt.NDArray[Any], ...]:
    is_real = batch.targets >= 0
    words = np.union1d(batch.inputs, batch.targets[is_real])
    # A sampled word stands for all those like it: divide by its chance of being in the batch.
    correction = -np.log(-np.expm1(-n_tokens * word_shares[words])).astype(np.float32)
    padding = (0, -len(words) % _WORDS_STEP)
    return (
        words.searchsorted(batch.inputs),
        np.where(is_real, words.searchsorted(batch.targets), -1),
        batch.positions,
        np.pad(words, padding, "edge"),
        np.pad(correction, padding, constant_values=-np.inf),
    )
