"""Standardising vectors, a few rows at a time, so that each step finds them in the processor's cache."""

import numpy as np

from agreebase.analyses.probes.logistic import Matrix
from agreebase.analyses.probes.sampling import Flags

_BLOCK = 2**16
"""Numbers in a block of rows."""


def standardised(vectors: Matrix, is_train: Flags, is_test: Flags) -> tuple[Matrix, Matrix]:
    """The training and the test vectors, both scaled by the training part's mean and deviation."""
    rows, width = np.flatnonzero(is_train), vectors.shape[1]
    size = min(256, _BLOCK // width + 1)
    blocks = [slice(start, start + size) for start in range(0, len(rows), size)]
    # Sums in float32 are exact enough around a value that is near the mean, and exact for a constant dimension.
    origin = np.median(vectors[rows[:: len(rows) // 32 + 1]], axis=0)
    train, ones = np.empty((len(rows), width), np.float32), np.ones(size, np.float32)
    sums, squares = np.zeros((2, width))
    for own in blocks:
        block = np.take(vectors, rows[own], axis=0, out=train[own], mode="clip")  # The default mode makes a copy.
        block -= origin
        sums += ones[: len(block)] @ block
        squares += np.einsum("ij,ij->j", block, block)
    deviation = np.sqrt(np.maximum(0, squares / len(rows) - (sums / len(rows)) ** 2))
    shift = (sums / len(rows)).astype(np.float32)
    deviation[deviation <= 1e-6 * np.abs(origin + shift)] = np.inf
    scale = (1 / deviation).astype(np.float32)
    test = vectors[is_test]
    test -= origin
    for block in (*(train[own] for own in blocks), test):
        block -= shift
        block *= scale
    return train, test
