"""Where a model runs."""

import torch

from agreebase.errors import AgreebaseError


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
