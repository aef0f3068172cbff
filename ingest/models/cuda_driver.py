"""Whether this machine has NVIDIA's driver. Asking needs no torch, which is slow to import."""

import ctypes
import sys


def has_cuda_driver() -> bool:
    """Whether the driver's library loads. There may still be no GPU that works."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
