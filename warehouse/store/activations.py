"""Word vectors as `.npy` files."""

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
from agreebase.requests import (
    CheckRequest,
)
from agreebase.store.folder import Store, checksum

_READERS = 4


def write_layer(folder: Path, layer: int, vectors: npt.NDArray[np.float32]) -> Path:
    """Store in float16, or in float32 if a value would overflow."""
    largest = np.abs([vectors.min(initial=0), vectors.max(initial=0)]).max()
    if not np.isfinite(largest):
        raise AgreebaseError(
            "The model gave an activation that is infinite or not a number; it was not stored."
        )
    fits = largest <= np.finfo(np.float16).max
    path = folder / f"layer-{layer}.npy"
    with path.open("wb") as file:
        # np.save writes through C's stdio, whose error does not say that the disk is full.
        stored = np.ascontiguousarray(vectors, np.float16 if fits else np.float32)
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(stored))
        file.write(stored.data)
    return path


def verify_files(store: Store, checksums: Mapping[str, str]) -> None:
    """Refuse a damaged file. One that has not been touched since this process checked it is not read again."""
    with ThreadPoolExecutor(_READERS) as threads:
        list(threads.map(lambda path: _verify(store, path, checksums[path]), checksums))


def _verify(store: Store, path: str, sha256: str) -> None:
    try:
        file = store.locate(path)
        state = file.stat()
        found = _checksum_at(file, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
    except OSError as error:
        raise _unreadable(store, path, error) from error
    if found != sha256:
        raise _unreadable(store, path, "it fails its checksum")


@lru_cache(maxsize=2**16)
def _checksum_at(file: Path, *_state: int) -> str:
    return checksum(file)


def _unreadable(store: Store, path: str, cause: object) -> AgreebaseError:
    return AgreebaseError(
        f"Cannot read {path} ({cause}).",
        code="damaged-activations",
        remedy=Remedy("To find what is damaged", CheckRequest()),
    )


def read_vectors(
    store: Store, references: pl.DataFrame, n_words: int, width: int
) -> npt.NDArray[np.float32]:
    """Gather rows. `references` has a `path`, and lists of `wanted` and `row_index`."""
    n_found = int(references["wanted"].list.len().sum())
    if n_found != n_words:
        raise AgreebaseError(
            f"{n_words - n_found:,} of {n_words:,} words have no stored vector. "
            "Join the words to activation_refs to keep those that have one."
        )
    matrix = np.empty((n_words, width), np.float32)
    for path, wanted, rows in zip(*references.select("path", "wanted", "row_index"), strict=True):
        try:
            _copy_rows(store.locate(path), rows.to_numpy(), matrix, wanted.to_numpy())
        except (OSError, ValueError, IndexError, EOFError) as error:
            raise _unreadable(store, path, error) from error
    return matrix


def _copy_rows(
    file: Path, rows: npt.NDArray[Any], matrix: npt.NDArray[np.float32], wanted: npt.NDArray[Any]
) -> None:
    """A few rows at a time, which stay in the processor's cache."""
    stored, width = np.load(file, mmap_mode="r", allow_pickle=False), matrix.shape[1]
    if (
        stored.shape[1:] != (width,)
        or not stored.flags.c_contiguous
        or not 0 <= rows.min() <= rows.max() < len(stored)
    ):
        raise ValueError("it is not the array that the database describes")
    size = 2**16 // width + 1
    mapped = np.asarray(stored)
    for start in range(0, len(rows), size):
        block = mapped.take(rows[start : start + size], axis=0)
        matrix[wanted[start : start + size]] = (
            _widened(block) if block.dtype == np.float16 else block
        )


def _widened(halves: npt.NDArray[np.float16]) -> npt.NDArray[np.float32]:
    """Finite numbers, exactly. Moving the bits is four times as fast as numpy's conversion."""
    bits = halves.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # The copies of the sign.
    numbers = bits.view(np.float32)
    numbers *= 2.0**112  # The difference between the two types' exponent biases.
    return numbers
