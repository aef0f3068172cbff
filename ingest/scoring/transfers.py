"""Copying arrays to a device and back.

On CUDA the copies go through pinned memory, so that the host need not wait for them.
"""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from agreebase.ingest.arrays import Matrix
from agreebase.ingest.models.devices import as_current

# Pinned memory cannot be swapped out, and torch never gives it back. So results pass through a
# ring of buffers, of 256 MiB in all.
_N_BUFFERS = 32
_BUFFER_NUMBERS = 2**21
_MOST_BYTES_PINNED_TO_SEND = 2**20


class _Copy(NamedTuple):
    """A copy to the host that the GPU has been asked for.

    The pinned `buffer` has the values once the CUDA event `done` has passed.
    """

    number: int
    buffer: Tensor
    done: Any
    destination: Matrix


class Transfers:
    """The copies between the host and one device."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pending: deque[_Copy] = deque()
        self._free_buffers: list[Tensor] = []
        self._n_copies = 0
        # One thread may wait for a batch's results while another fetches the next one's.
        self._lock = threading.Lock()

    def send(self, array: npt.NDArray[np.generic]) -> Tensor:
        """Return the array as a tensor on the device. The host waits only for a large one."""
        tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
        if self._device.type == "cuda" and array.nbytes <= _MOST_BYTES_PINNED_TO_SEND:
            return tensor.pin_memory().to(self._device, non_blocking=True)
        return tensor.to(self._device)

    def fetch(self, values: Tensor, destination: Matrix) -> None:
        """Start to copy float32 values into a contiguous array of their shape.

        The array may be read only after a function from `waiter` has returned.
        """
        if self._device.type != "cuda":
            torch.from_numpy(destination).copy_(values)
            return
        flat_values = values.flatten()
        flat_destination = destination.reshape(-1)
        with self._lock:
            for start in range(0, len(flat_values), _BUFFER_NUMBERS):
                part = slice(start, start + _BUFFER_NUMBERS)
                self._start_copy(flat_values[part], flat_destination[part])

    def waiter(self) -> Callable[[], None]:
        """Return a function that waits until all that has been fetched so far is in its array."""
        with self._lock:
            if not self._pending:
                return lambda: None
            last = self._pending[-1]

        def wait() -> None:
            with as_current(self._device):
                last.done.synchronize()
                with self._lock:
                    while self._pending and self._pending[0].number <= last.number:
                        self._finish_oldest()

        return wait

    def _start_copy(self, values: Tensor, destination: Matrix) -> None:
        if len(self._pending) == _N_BUFFERS:
            self._finish_oldest()
        if self._free_buffers:
            buffer = self._free_buffers.pop()
        else:
            buffer = torch.empty(_BUFFER_NUMBERS, dtype=torch.float32, pin_memory=True)
        buffer[: len(values)].copy_(values, non_blocking=True)
        done = torch.cuda.current_stream(self._device).record_event()
        self._n_copies += 1
        self._pending.append(_Copy(self._n_copies, buffer, done, destination))

    def _finish_oldest(self) -> None:
        copy = self._pending.popleft()
        copy.done.synchronize()
        copy.destination[:] = copy.buffer[: len(copy.destination)].numpy()
        self._free_buffers.append(copy.buffer)
