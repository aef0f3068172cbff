"""Where a model runs, and what the memory there allows."""

import re

import psutil
import torch

from agreebase.errors import AgreebaseError, OutOfMemoryError
from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.scoring.packing import Budget

_MOST_PIECES = {"mps": 4096, "cuda": 32768}
_MOST_LOGITS = {"cpu": 2**24, "mps": 2**26, "cuda": 2**29}
_LOGIT_BYTES = 24
"""Three copies in float32, and a pass may have twice its share."""
_OUT_OF_MEMORY = re.compile(
    r"out of memory|not enough memory|can(no|')t allocate memory|bad_alloc|ALLOC(ATION)?_FAILED|Invalid buffer size",
    re.IGNORECASE,
)


def choose_device(name: str) -> torch.device:
    """`auto` takes CUDA, then MPS, then the CPU."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if name == "auto":
        name = next(kind for kind, n in counts.items() if n)
    try:
        device = torch.device(name)
    except RuntimeError:
        raise AgreebaseError(f"Unknown device {name!r}. Use auto, cpu, mps, cuda or cuda:N.") from None
    if (device.index or 0) >= counts.get(device.type, 0):
        raise AgreebaseError(f"This machine has no device {name!r} that torch can use. Try --device auto.")
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def choose_dtype(name: str, device: torch.device) -> str:
    """`auto` is bfloat16 on a GPU that has it, and float32 elsewhere."""
    if name != "auto":
        return name
    return "bfloat16" if device.type == "cuda" and has_bfloat16(device) else "float32"


def describe(device: torch.device) -> str:
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)


def free_memory(device: torch.device) -> int:
    """In bytes. What torch has reserved on a GPU and is not using counts as free."""
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(torch.cuda.mem_get_info(device)[0] + unused)
    if device.type == "mps":
        return int(torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    return int(psutil.virtual_memory().available)


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's own allocator has an error type for it."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError | OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError | OSError) and bool(_OUT_OF_MEMORY.search(str(error)))


def pass_budget(device: torch.device, architecture: Architecture) -> Budget:
    """As much as keeps the device busy, within the memory left beside the weights and one block in float32."""
    width, is_cpu = architecture.output_width, device.type == "cpu"
    devices = {device, *(weight.device for weight in architecture.model.parameters() if weight.is_cuda)}
    block_bytes = 4 * max(sum(weight.numel() for weight in block.parameters()) for block in architecture.blocks)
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
    )
