"""Where a model runs: choosing devices, placing its weights, and sizing its forward passes."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch

from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import AgreebaseError, OutOfMemoryError, first_line
from agreebase.ingest import machine
from agreebase.ingest.models.architecture import Architecture, count_parameters
from agreebase.ingest.models.precision import NARROW_DTYPES

CPU = torch.device("cpu")

_LEAST_FREE_BYTES = 2**30
"""A GPU with less is passed over as full, unless it is named."""
_SHARE_FOR_WEIGHTS = 0.8
"""The share of a device's free memory that weights may take. The rest is for the batches."""
_MOST_PIECES = {"mps": 4096, "cuda": 32768}
_MOST_LOGITS = {"cpu": 2**24, "mps": 2**26, "cuda": 2**29}
_LOGIT_BYTES = 24
"""A logit has three copies in float32, and a pass may have twice its share of them."""
_OUT_OF_MEMORY = re.compile(
    r"out of memory|not enough memory|can(no|')t allocate memory|bad_alloc|ALLOC(ATION)?_FAILED"
    r"|Invalid buffer size",
    re.IGNORECASE,
)


def choose_device(name: str, tell: Callable[[Diagnostic], object]) -> torch.device:
    """Return the first of `usable_devices`, which takes the same arguments."""
    return next(usable_devices(name, tell))


def usable_devices(name: str, tell: Callable[[Diagnostic], object]) -> Iterator[torch.device]:
    """Yield the devices that a name allows, which are at least one.

    Starting CUDA on a GPU takes some of its memory, so each is started only when it is asked for.

    Args:
        name: "cuda" is each GPU that starts and is not full. "auto" is the same, or else MPS, or
            else the CPU. Any other name is that one device.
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

    if not torch.backends.cuda.is_built() and not n_gpus and machine.has_cuda_driver():
        obstacles.append(
            f"This machine has NVIDIA's driver, but torch {torch.__version__} was built without "
            "CUDA."
        )
    if name == "cuda" and obstacles:
        raise AgreebaseError(" ".join(obstacles), code="unusable-gpu")
    if name == "cuda":
        raise _no_such_device(name)
    if obstacles:
        tell(Diagnostic(" ".join(obstacles), " The CPU is used.", code="gpu-not-used"))
    yield torch.device("mps") if torch.backends.mps.is_available() else CPU


def _named_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise AgreebaseError(
            f"Unknown device {name!r}. Use auto, cpu, mps, cuda or cuda:N.", code="unknown-device"
        ) from None
    if device == CPU or (name in ("mps", "mps:0") and torch.backends.mps.is_available()):
        return torch.device(device.type)
    if device.type != "cuda" or device.index >= torch.cuda.device_count():
        raise _no_such_device(name)
    if obstacle := _why_not_started(device):
        raise AgreebaseError(obstacle, code="unusable-gpu")
    return device


def _no_such_device(name: str) -> AgreebaseError:
    return AgreebaseError(
        f"This machine has no device {name!r} that torch can use. Try ",
        Option("device", "auto"),
        ".",
        code="no-such-device",
    )


def _why_not_started(gpu: torch.device) -> str | None:
    """Try a GPU: torch also counts one that is taken, or whose driver or code does not suit."""
    try:
        torch.ones(1, device=gpu).sum().item()
    except (AssertionError, RuntimeError) as error:
        return f"CUDA does not start on {gpu} ({first_line(error)})."
    return None


def _why_full(gpu: torch.device) -> str | None:
    free = free_memory(gpu)
    return f"{gpu} has only {free / 1e6:,.0f} MB free." if free < _LEAST_FREE_BYTES else None


def as_current(device: torch.device) -> AbstractContextManager[object]:
    """Return a context in which a call that names no GPU goes to this one.

    Such a call would otherwise start CUDA on the first GPU, and take some of its memory.
    """
    is_another_gpu = device.type == "cuda" and device.index != torch.cuda.current_device()
    return torch.cuda.device(device) if is_another_gpu else nullcontext()


def has_bfloat16(device: torch.device) -> bool:
    """Return whether the hardware computes in bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def fast_dtypes(device: torch.device) -> tuple[str, ...]:
    """Return the 16-bit precisions that "auto" tries: those of a GPU's tensor cores."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (7, 0):
        return ()
    return ("float16", "bfloat16") if has_bfloat16(device) else ("float16",)


def describe(device: torch.device) -> str:
    """Return a device's name for the user, such as "cpu" or "cuda:0 (NVIDIA H100)"."""
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return str(device)


def free_memory(device: torch.device) -> int:
    """Return a device's free bytes, with those that torch has reserved and is not using."""
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(torch.cuda.mem_get_info(device)[0] + unused)
    if device.type == "mps":
        return int(torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    return machine.available_memory()


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error is for lack of memory. Only CUDA's allocator has a type for that."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError | OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError | OSError) and bool(_OUT_OF_MEMORY.search(str(error)))


@dataclass(frozen=True)
class Placement:
    """Where a model's weights go.

    Attributes:
        dtype: The dtype in which they are held.
        rooms: The bytes that they may take on each device.
        is_offloaded: Whether what these devices cannot take waits in the host's memory and on disk.
    """

    dtype: torch.dtype
    rooms: dict[torch.device, int]
    is_offloaded: bool = False

    @property
    def is_spread(self) -> bool:
        """Whether the weights are not all on one device."""
        return self.is_offloaded or len(self.rooms) > 1


def room_on(device: torch.device, max_memory: int | None) -> int:
    """Return the bytes that weights may take on a device, within the user's limit if any."""
    room = int(_SHARE_FOR_WEIGHTS * free_memory(device))
    return min(room, max_memory or room)


def choose_placement(
    n_weights: int, saved: torch.dtype, dtype: str, rooms: Iterable[tuple[torch.device, int]]
) -> Placement:
    """Put the weights on the first device that holds them, or else on all, or else offload some.

    Float32 weights are rounded only if the user names a 16-bit precision, and rounding spares them
    offloading.

    Args:
        n_weights: How many numbers the model has.
        saved: The dtype of most of them in its files.
        dtype: The precision of the matrix products, or "auto".
        rooms: Each device with its `room_on`, in the order in which to try them. None is asked for
            after one that is enough.
    """
    smallest_exact = saved if saved in NARROW_DTYPES else torch.float32
    tried = {}
    for device, room in rooms:
        multiplies_in_float32 = dtype == "float32" or (dtype == "auto" and not fast_dtypes(device))
        if multiplies_in_float32 and n_weights * torch.float32.itemsize <= room:
            return Placement(torch.float32, {device: room})
        # Float32 products can widen 16-bit weights as they go, at a small cost.
        if n_weights * smallest_exact.itemsize <= room:
            return Placement(smallest_exact, {device: room})
        tried[device] = room
    total_room = sum(tried.values())
    if n_weights * smallest_exact.itemsize <= total_room:
        return Placement(smallest_exact, tried)
    named = getattr(torch, dtype, None)
    if named in NARROW_DTYPES and n_weights * named.itemsize <= total_room:
        return choose_placement(n_weights, named, dtype, tried.items())
    return Placement(smallest_exact, tried, is_offloaded=True)


@dataclass(frozen=True)
class Budget:
    """What one forward pass may hold.

    Attributes:
        max_pieces: The most pieces in all its rows, padding included.
        max_reads: The most pieces that go through the output layer.
        length_step: A row's length is a multiple of this.
        pads_rows: Whether a pass that is not full still has a power of two of rows, so that its
            shape recurs.
        width: The model's width, which sets what attention costs beside the rest.
        max_length: The model's context. Padding takes no row past it, since many models have a
            table of that size.
    """

    max_pieces: int
    max_reads: int
    length_step: int
    pads_rows: bool
    width: int
    max_length: int


def pass_budget(device: torch.device, architecture: Architecture) -> Budget:
    """Return the budget that keeps a device busy with this model, within the memory that is left.

    Half of that memory is for the pieces' states, and a quarter for their logits.
    """
    width = architecture.output_width
    is_cpu = device.type == "cpu"
    free = _memory_for_passes(device, architecture)
    # A CPU is fastest on states that stay in its cache.
    most_pieces = min(8192, max(512, 900_000 // width)) if is_cpu else _MOST_PIECES[device.type]
    # In float32: a dozen copies of a piece's state, three of the feed-forward layer's, and three
    # of a row's attention.
    piece_bytes = 4 * (24 * width + 3 * 256 * (architecture.n_heads or 1))
    n_logits = min(_MOST_LOGITS[device.type], free // 4 // _LOGIT_BYTES)
    return Budget(
        max_pieces=min(most_pieces, _power_of_two_up_to(free // 2 // piece_bytes)),
        max_reads=max(1, n_logits // architecture.n_outputs),
        length_step=8 if is_cpu else 64,
        pads_rows=not is_cpu,
        width=width,
        max_length=architecture.context,
    )


def _memory_for_passes(device: torch.device, architecture: Architecture) -> int:
    """Return the free bytes of the model's fullest device, less one block widened to float32."""
    gpus = {weight.device for weight in architecture.model.parameters() if weight.is_cuda}
    block_bytes = 4 * max(map(count_parameters, architecture.blocks))
    return max(0, min(map(free_memory, {device, *gpus})) - block_bytes)


def _power_of_two_up_to(number: int) -> int:
    """Return the largest power of two that is at most this number, and 1 for 0."""
    return 1 << max(0, number.bit_length() - 1)
