"""Finding a GPU, and handing it to scikit-learn. Where there is none, torch is not imported."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy.typing as npt
import sklearn

from agreebase.errors import OutOfMemoryError

if TYPE_CHECKING:
    import torch


def find_gpu(device: str) -> "torch.device | None":
    """The CUDA device that `--device` names. None means the CPU, which also stands in for MPS."""
    if device == "cpu" or (device == "auto" and not _has_cuda_driver()):
        return None
    from agreebase.ingest.models.devices import choose_device

    chosen = choose_device(device)
    return chosen if chosen.type == "cuda" else None


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


@contextmanager
def on_gpu(gpu: "torch.device", *arrays: npt.NDArray[Any]) -> Iterator[list["torch.Tensor"]]:
    """The arrays as tensors, which scikit-learn leaves on the GPU within the block."""
    import torch

    # scikit-learn refuses to work without this variable, and asks for it before SciPy's import. But its L-BFGS
    # gives SciPy no tensor, only the weights and their gradient as numpy's arrays; so it may be set this late.
    before = os.environ.get("SCIPY_ARRAY_API")
    os.environ["SCIPY_ARRAY_API"] = "1"
    try:
        with sklearn.config_context(array_api_dispatch=True):
            yield [torch.as_tensor(array, device=gpu) for array in arrays]
    except torch.OutOfMemoryError as error:
        raise OutOfMemoryError(
            f"A probe's words do not fit in the memory of {gpu}. Use --device cpu, or a lower --max-words for every "
            "model that you compare."
        ) from error
    finally:
        if before is None:
            del os.environ["SCIPY_ARRAY_API"]
        else:
            os.environ["SCIPY_ARRAY_API"] = before
