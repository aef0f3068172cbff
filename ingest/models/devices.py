"""Where a model runs, and what the memory there allows."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch

from agreebase.errors import AgreebaseError, OutOfMemoryError, first_line
from agreebase.ingest.machine import available_memory
from agreebase.ingest.models import cuda_driver
from agreebase.ingest.models.architecture import Architecture

CPU = torch.device("cpu")

_LEAST_FREE_BYTES = 2**30
"""A GPU with less is passed over as full, unless it is named."""
_MOST_PIECES = {"mps": 4096, "cuda": 32768}
_MOST_LOGITS = {"cpu": 2**24, "mps": 2**26, "cuda": 2**29}
_LOGIT_BYTES = 24
"""Three copies in float32, and a pass may have twice its share."""
_OUT_OF_MEMORY = re.compile(
    r"out of memory|not enough memory|can(no|')t allocate memory|bad_alloc|ALLOC(ATION)?_FAILED|Invalid buffer size",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Budget:
    """What one forward pass may hold."""

    max_pieces: int
    max_reads: int
    """Nodes that go through the output layer."""
    length_step: int
    """A row's length is a multiple of this."""
    pads_rows: bool
    """Whether a pass that is not full still has a power of two of rows, so that its shape recurs."""
    width: int
    """The model's, which sets what attention costs beside the rest."""
    max_length: int
    """The model's context. Padding takes no row past it, since many models have a table of that size."""


def choose_device(name: str, tell: Callable[[str], object]) -> torch.device:
    """The first of `usable_devices`."""
    return next(usable_devices(name, tell))


def usable_devices(name: str, tell: Callable[[str], object]) -> Iterator[torch.device]:
    """The devices that a name allows. Starting CUDA on a GPU takes some of its memory, so each starts in its turn.

    Args:
        name: "cuda" is each GPU that starts and is not full. "auto" is the same, or else MPS, or else the CPU.
            Any other name is that one device.
        tell: Hears why "auto" did not take a GPU that this machine seems to have.
    """
    if name not in ("auto", "cuda"):
        yield _named_device(name)
        return
    obstacles = []
    n_gpus = torch.cuda.device_count()
    for index in range(n_gpus):
        gpu = torch.device("cuda", index)
        obstacle = _why_not_started(gpu) or _why_full(gpu)
        if obstacle:
            obstacles.append(obstacle)
        else:
            yield gpu
    if len(obstacles) < n_gpus:
        return
    if not torch.backends.cuda.is_built() and not n_gpus and cuda_driver.has_cuda_driver():
        obstacles.append(
            f"This machine has NVIDIA's driver, but torch {torch.__version__} was built without CUDA."
        )
    if name == "cuda":
        raise AgreebaseError(" ".join(obstacles) or _no_such_device(name))
    if obstacles:
        tell(f"{' '.join(obstacles)} The CPU is used.")
    yield torch.device("mps") if torch.backends.mps.is_available() else CPU


def _named_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise AgreebaseError(
            f"Unknown device {name!r}. Use auto, cpu, mps, cuda or cuda:N."
        ) from None
    if device == CPU or (name in ("mps", "mps:0") and torch.backends.mps.is_available()):
        return torch.device(device.type)
    if device.type != "cuda" or device.index >= torch.cuda.device_count():
        raise AgreebaseError(_no_such_device(name))
    if obstacle := _why_not_started(device):
        raise AgreebaseError(obstacle)
    return device


def _no_such_device(name: str) -> str:
    return f"This machine has no device {name!r} that torch can use. Try --device auto."


def _why_not_started(gpu: torch.device) -> str | None:
    """torch also counts a GPU whose driver is too old, that it has no code for, or that is taken."""
    try:
        torch.ones(1, device=gpu).sum().item()
    except (AssertionError, RuntimeError) as error:
        return f"CUDA does not start on {gpu} ({first_line(error)})."
    return None


def _why_full(gpu: torch.device) -> str | None:
    free = free_memory(gpu)
    return f"{gpu} has only {free / 1e6:,.0f} MB free." if free < _LEAST_FREE_BYTES else None


def as_current(device: torch.device) -> AbstractContextManager[object]:
    """Within it, a call that names no GPU goes to this one, and does not start CUDA on the first."""
    is_another_gpu = device.type == "cuda" and device.index != torch.cuda.current_device()
    return torch.cuda.device(device) if is_another_gpu else nullcontext()


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def fast_dtypes(device: torch.device) -> tuple[str, ...]:
    """The 16-bit precisions that `auto` tries: those that a GPU's tensor cores compute in."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (7, 0):
        return ()
    return ("float16", "bfloat16") if has_bfloat16(device) else ("float16",)


def describe(device: torch.device) -> str:
    return (
        f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)
    )


def free_memory(device: torch.device) -> int:
    """In bytes. What torch has reserved on a GPU and is not using counts as free."""
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(torch.cuda.mem_get_info(device)[0] + unused)
    if device.type == "mps":
        return int(torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    return available_memory()


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's own allocator has an error type for it."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError | OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError | OSError) and bool(_OUT_OF_MEMORY.search(str(error)))


def pass_budget(device: torch.device, architecture: Architecture) -> Budget:
    """As much as keeps the device busy, within the memory left beside the weights and one block in float32."""
    width, is_cpu = architecture.output_width, device.type == "cpu"
    devices = {
        device,
        *(weight.device for weight in architecture.model.parameters() if weight.is_cuda),
    }
    block_bytes = 4 * max(
        sum(weight.numel() for weight in block.parameters()) for block in architecture.blocks
    )
    free = max(0, min(map(free_memory, devices)) - block_bytes)
    # A CPU is fastest on states that stay in its cache.
    most_pieces = min(8192, max(512, 900_000 // width)) if is_cpu else _MOST_PIECES[device.type]
    # In float32: a dozen copies of a piece's state, three of the feed-forward layer's, three of a row's attention.
    piece_bytes = 4 * (24 * width + 3 * 256 * (architecture.n_heads or 1))
    n_logits = min(_MOST_LOGITS[device.type], free // 4 // _LOGIT_BYTES)
    return Budget(
        max_pieces=min(most_pieces, 1 << (free // 2 // piece_bytes).bit_length() >> 1) or 1,
        max_reads=max(1, n_logits // architecture.n_outputs),
        length_step=8 if is_cpu else 64,
        pads_rows=not is_cpu,
        width=width,
        max_length=architecture.context,
    )
