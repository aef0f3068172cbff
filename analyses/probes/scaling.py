"""Standardising vectors, a few rows at a time, so that each step finds them in the processor's cache."""

import numpy as np

from agreebase.analyses.probes.logistic import Matrix
from agreebase.analyses.probes.sampling import Flags

_BLOCK = 2**16
"""Numbers in a block of rows."""


def standardised(
    vectors: Matrix, is_train: Flags, is_test: Flags, room: Matrix | None = None
) -> tuple[Matrix, Matrix]:
    """The training and the test vectors, both scaled by the training part's mean and deviation.

    They are written in `room`, if there is one: an array of the shape of `vectors`.
    """
    rows, tested = np.flatnonzero(is_train), np.flatnonzero(is_test)
    size = min(256, _BLOCK // vectors.shape[1] + 1)
    # Sums in float32 are exact enough around a value that is near the mean, and exact for a constant dimension.
    origin = np.median(vectors[rows[:: len(rows) // 32 + 1]], axis=0)
    ones, (sums, squares) = np.ones(size, np.float32), np.zeros((2, vectors.shape[1]))
    for start in range(0, len(rows), size):
        block = vectors[rows[start : start + size]]
        block -= origin
        sums += ones[: len(block)] @ block
        squares += np.einsum("ij,ij->j", block, block)
    deviation = np.sqrt(np.maximum(0, squares / len(rows) - (sums / len(rows)) ** 2))
    mean = (origin + sums / len(rows)).astype(np.float32)
    deviation[deviation <= 1e-6 * np.abs(mean)] = np.inf
    scale = (1 / deviation).astype(np.float32)
    order = np.concatenate([rows, tested])
    both = (np.empty(vectors.shape, np.float32) if room is None else room)[: len(order)]
    for own in (slice(start, start + size) for start in range(0, len(order), size)):
        block = np.take(
            vectors, order[own], axis=0, out=both[own], mode="clip"
        )  # The default mode makes a copy.
        block -= mean
        block *= scale
    return both[: len(rows)], both[len(rows) :]
