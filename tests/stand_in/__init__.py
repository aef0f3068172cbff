"""A stand-in for CUDA, on which a CPU build of torch runs the CUDA branches of our code.

    pytest -p stand_in tests/gpu
    PYTHONPATH=tests python -m stand_in ingest --model openai-community/gpt2

Its tensors say that they are on `cuda:N`, and hold their numbers on the CPU. Autocast and autograd
are torch's own, and transformers and accelerate take their CUDA branches too.

It shows mixed devices, a copy that is read before it has been waited for, each wait of the host,
running out of memory, which GPUs have been started, and the rounding of 16-bit and TF32 products.
It cannot show the speed, the numerics or the bugs of real kernels, so a result from it is never a
measurement on a GPU.

It needs Linux and g++, and it must be imported before torch.
"""

from stand_in.device_guard import load_device_guard

load_device_guard()

from stand_in.cuda_api import install  # noqa: E402 (these import torch)
from stand_in.machine import H100, T4, Gpu, machine  # noqa: E402

install()

__all__ = ["H100", "T4", "Gpu", "machine"]
