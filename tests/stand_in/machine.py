"""The imagined machine: its GPUs, their memory, and the copies on their way to the host."""

import threading
import weakref
from collections import Counter
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int]
    n_bytes: int
    """The memory that other programs leave to this one."""
    error: str | None = None
    """What starting CUDA on it raises."""


H100 = Gpu("stand-in for an H100", (9, 0), 80 * 2**30)
T4 = Gpu("stand-in for a T4", (7, 5), 15 * 2**30)


@dataclass
class LateCopy:
    """A non-blocking copy to the host. Its target holds NaN until the host has waited for it."""

    gpu: int
    target: torch.Tensor
    values: torch.Tensor


class Memory:
    """The bytes that the live tensors of one place take, and the most that they have taken."""

    def __init__(self):
        self.used = 0
        self.peak = 0
        self._storages = set()
        self._lock = threading.RLock()

    def holds(self, tensor):
        return tensor.untyped_storage()._cdata in self._storages

    def take(self, tensor, limit=float("inf")):
        """Count a tensor's storage, once for all its views, until it is freed."""
        storage = tensor.untyped_storage()
        key = storage._cdata
        n_bytes = storage.nbytes()
        with self._lock:
            if key in self._storages:
                return
            if self.used + n_bytes > limit:
                raise torch.OutOfMemoryError(
                    f"CUDA out of memory. Tried to allocate {n_bytes} bytes."
                )
            self._storages.add(key)
            self.used += n_bytes
            self.peak = max(self.peak, self.used)
        weakref.finalize(storage, self._free, key, n_bytes).atexit = False

    def _free(self, key, n_bytes):
        with self._lock:
            self._storages.discard(key)
            self.used -= n_bytes


class Machine:
    def __init__(self):
        self._lock = threading.RLock()
        self._thread = threading.local()
        self.plug_in(H100)

    def plug_in(self, *gpus):
        """Start anew with these GPUs."""
        self.gpus = list(gpus)
        self.started = set()
        """The numbers of the GPUs on which this process has made a context."""
        self.memories = [Memory() for _ in gpus]
        self.pinned = Memory()
        self.products = Counter()
        """The matrix products so far, by the precision of their inputs. TF32 counts as "tf32"."""
        self.dtypes = set()
        """Those of all the tensors that have been on a GPU."""
        self.forbids_waiting = False
        self._late_copies = []

    @property
    def current(self):
        """The GPU that "cuda" means. As in CUDA, each thread has its own, at first number 0."""
        return getattr(self._thread, "current", 0)

    @current.setter
    def current(self, index):
        self._thread.current = index

    def device(self, named=None):
        """A device with its number, from anything that torch takes for a GPU."""
        index = named if isinstance(named, int) else torch.device(named or "cuda").index
        return torch.device("cuda", self.current if index is None else index)

    def start(self, index):
        if index >= len(self.gpus):
            raise RuntimeError("CUDA error: invalid device ordinal")
        if self.gpus[index].error:
            raise RuntimeError(self.gpus[index].error)
        self.started.add(index)

    def allocate(self, values, index):
        self.start(index)
        self.dtypes.add(values.dtype)
        if values.layout == torch.strided:
            self.memories[index].take(values, self.gpus[index].n_bytes)

    def copy_later(self, index, target, values):
        target.fill_(torch.nan if target.is_floating_point() else -1)
        with self._lock:
            self._late_copies.append(LateCopy(index, target, values.clone()))

    def late_copies(self, index):
        with self._lock:
            return [copy for copy in self._late_copies if copy.gpu == index]

    def finish(self, copies):
        with self._lock, torch.inference_mode():
            due = {id(copy) for copy in copies}
            for copy in self._late_copies:
                if id(copy) in due:
                    copy.target.copy_(copy.values)
            self._late_copies = [copy for copy in self._late_copies if id(copy) not in due]

    def wait(self, index, cause):
        """The host waits for all that a GPU has been asked to do."""
        if self.forbids_waiting:
            raise RuntimeError(f"called a synchronizing CUDA operation ({cause})")
        self.finish(self.late_copies(index))


machine = Machine()
