"""Word vectors as `.npy` files: one array of shape (words, width) for each shard and layer."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from agreebase.diagnostics import Remedy
from agreebase.errors import AgreebaseError
from agreebase.requests import CheckRequest
from agreebase.store.folder import Store, checksum

_VERIFYING_THREADS = 4
_VALUES_IN_BLOCK = 2**16
"""About this many values are copied at a time, so that they stay in the processor's cache."""


def write_layer(folder: Path, layer: int, vectors: npt.NDArray[np.float32]) -> Path:
    """Write one layer's vectors into a shard's folder, and return the file.

    They are stored in float16, or in float32 if a value would overflow.
    """
    largest = np.abs([vectors.min(initial=0), vectors.max(initial=0)]).max()
    if not np.isfinite(largest):
        raise AgreebaseError(
            "The model gave an activation that is infinite or not a number; it was not stored.",
            code="activation-not-finite",
        )
    dtype = np.float16 if largest <= np.finfo(np.float16).max else np.float32
    stored = np.ascontiguousarray(vectors, dtype)
    path = folder / f"layer-{layer}.npy"
    # np.save writes through C's stdio, whose error does not say that the disk is full.
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(stored))
        file.write(stored.data)
    return path


def verify_files(store: Store, checksums: Mapping[str, str]) -> None:
    """Raise an error if a file is damaged.

    A file that has not been touched since this process checked it is not read again.

    Args:
        store: Where the files are.
        checksums: The SHA-256 that each file should have, by its path in `activation_files`.
    """
    with ThreadPoolExecutor(_VERIFYING_THREADS) as threads:
        list(threads.map(lambda path: _verify(store, path, checksums[path]), checksums))


def _verify(store: Store, path: str, sha256: str) -> None:
    try:
        file = store.locate(path)
        status = file.stat()
        found = _cached_checksum(file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError as error:
        raise _unreadable(path, error) from error
    if found != sha256:
        raise _unreadable(path, "it fails its checksum")


@lru_cache(maxsize=2**16)
def _cached_checksum(file: Path, *_state: int) -> str:
    return checksum(file)


def _unreadable(path: str, cause: object) -> AgreebaseError:
    return AgreebaseError(
        f"Cannot read {path} ({cause}).",
        code="damaged-activations",
        remedy=Remedy("To find what is damaged", CheckRequest()),
    )


def read_vectors(
    store: Store, references: pl.DataFrame, n_words: int, width: int
) -> npt.NDArray[np.float32]:
    """Gather words' vectors from several files into one matrix of shape (n_words, width).

    Args:
        store: Where the files are.
        references: A row for each file, with its `path`, the list `row_index` of the rows to read
            from it, and the list `wanted` of the matrix's rows that they go to.
        n_words: How many words were asked for. It is an error if some have no vector.
        width: The length of a vector.
    """
    n_found = int(references["wanted"].list.len().sum())
    if n_found != n_words:
        raise AgreebaseError(
            f"{n_words - n_found:,} of {n_words:,} words have no stored vector. "
            "Join the words to activation_refs to keep those that have one.",
            code="missing-vectors",
        )
    matrix = np.empty((n_words, width), np.float32)
    for path, wanted, rows in zip(*references.select("path", "wanted", "row_index"), strict=True):
        try:
            _copy_rows(store.locate(path), rows.to_numpy(), matrix, wanted.to_numpy())
        except (OSError, ValueError, IndexError, EOFError) as error:
            raise _unreadable(path, error) from error
    return matrix


def _copy_rows(
    file: Path, rows: npt.NDArray[Any], matrix: npt.NDArray[np.float32], wanted: npt.NDArray[Any]
) -> None:
    """Copy these rows of a file's array to the `wanted` rows of the matrix."""
    stored = np.asarray(np.load(file, mmap_mode="r", allow_pickle=False))  # (its words, width)
    width = matrix.shape[1]
    has_layout = stored.shape[1:] == (width,) and stored.flags.c_contiguous
    if not (has_layout and 0 <= rows.min() <= rows.max() < len(stored)):
        raise ValueError("it is not the array that the database describes")
    block_size = _VALUES_IN_BLOCK // width + 1
    for start in range(0, len(rows), block_size):
        block = slice(start, start + block_size)
        vectors = stored.take(rows[block], axis=0)  # (block_size, width)
        matrix[wanted[block]] = _widened(vectors) if vectors.dtype == np.float16 else vectors


def _widened(halves: npt.NDArray[np.float16]) -> npt.NDArray[np.float32]:
    """Return finite float16 numbers as float32, exactly.

    Moving the bits is four times as fast as numpy's conversion.
    """
    bits = halves.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # The copies of the sign.
    numbers = bits.view(np.float32)
    numbers *= 2.0**112  # The difference between the two types' exponent biases.
    return numbers
