"""Settings of torch and transformers that would change our results. Each is overridden for a while, and comes back."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NoReturn

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

_TF32_VARIABLE = "NVIDIA_TF32_OVERRIDE"
_ABSENT = object()


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Give a module or an object this attribute. A method is replaced for that one object."""
    attributes = vars(owner)
    earlier = attributes.get(name, _ABSENT)
    attributes[name] = value
    try:
        yield
    finally:
        if earlier is _ABSENT:
            del attributes[name]
        else:
            attributes[name] = earlier


@contextmanager
def environment_variable(name: str, value: str) -> Iterator[None]:
    earlier = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if earlier is None:
            del os.environ[name]
        else:
            os.environ[name] = earlier


@contextmanager
def exact_float32() -> Iterator[None]:
    """Multiply float32 numbers with all their bits.

    TF32 keeps 10 of 23, as float16 does. It is cuDNN's default, and many containers and scripts turn it on for all
    products. On a CPU, the same switch allows bfloat16.
    """
    backends: Any = torch.backends
    switches = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    switches += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    with ExitStack() as afterwards:
        for switch in switches:
            afterwards.callback(_restore_switch, switch, switch.fp32_precision)
        # torch has an older switch too, which cannot be read once a newer one contradicts it.
        with suppress(RuntimeError):
            afterwards.callback(
                torch.set_float32_matmul_precision, torch.get_float32_matmul_precision()
            )
            torch.set_float32_matmul_precision("highest")
        for switch in switches:
            switch.fp32_precision = "ieee"
        if (
            _TF32_VARIABLE in os.environ
        ):  # NVIDIA's libraries read it when they start, and put it before torch's word.
            afterwards.enter_context(environment_variable(_TF32_VARIABLE, "0"))
        yield


def _restore_switch(switch: Any, precision: str) -> None:
    """A switch that is "none" follows a more general one, and shows that one's value."""
    switch.fp32_precision = "none"
    if switch.fp32_precision != precision:
        switch.fp32_precision = precision


@contextmanager
def without_cudnn() -> Iterator[None]:
    """For taking gradients.

    With a mask, cuDNN's attention can give NaN gradients in rows of 64, 192, 320... pieces (pytorch/pytorch#196678).
    Its recurrent layers give no gradient outside training.
    """
    was_enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        with sdpa_kernel(
            [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
        ):
            yield
    finally:
        torch.backends.cudnn.enabled = was_enabled


@contextmanager
def without_hub_kernels() -> Iterator[None]:
    """Refuse the GPU kernels that transformers would download and run, unasked.

    Its option `use_kernels` covers most layers. A few, such as RWKV's, fetch theirs whatever that says.
    """
    from transformers.integrations import hub_kernels

    def refuse(name: str, *_arguments: object, **_options: object) -> NoReturn:
        raise FileNotFoundError(f"agreebase runs no kernel from the Hub, such as {name}")

    with replaced(hub_kernels, "get_kernel", refuse):
        yield
