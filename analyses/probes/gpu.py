"""Finding a GPU, and handing it to scikit-learn. Where there is none, torch is not imported."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy.typing as npt
import sklearn

from agreebase.errors import OutOfMemoryError
from agreebase.ingest.models import cuda_driver

if TYPE_CHECKING:
    import torch


def find_gpu(device: str, tell: Callable[[str], object]) -> "torch.device | None":
    """The CUDA device that `--device` names. None means the CPU, which also stands in for MPS."""
    if device == "cpu" or (device == "auto" and not cuda_driver.has_cuda_driver()):
        return None
    from agreebase.ingest.models.devices import choose_device

    chosen = choose_device(device, tell)
    return chosen if chosen.type == "cuda" else None


@contextmanager
def on_gpu(gpu: "torch.device", *arrays: npt.NDArray[Any]) -> Iterator[list["torch.Tensor"]]:
    """The arrays as tensors, which scikit-learn leaves on the GPU within the block."""
    import torch

    from agreebase.ingest.models.devices import as_current
    from agreebase.ingest.models.overrides import environment_variable, exact_float32

    # scikit-learn refuses to work without this variable, and asks for it before SciPy's import. But its L-BFGS
    # gives SciPy no tensor, only the weights and their gradient as numpy's arrays; so it may be set this late.
    try:
        with (
            environment_variable("SCIPY_ARRAY_API", "1"),
            sklearn.config_context(array_api_dispatch=True),
            as_current(gpu),
            exact_float32(),
        ):
            yield [torch.as_tensor(array, device=gpu) for array in arrays]
    except torch.OutOfMemoryError as error:
        raise OutOfMemoryError(
            f"A probe's words do not fit in the memory of {gpu}. Use --device cpu, or a lower --max-words for every "
            "model that you compare."
        ) from error
