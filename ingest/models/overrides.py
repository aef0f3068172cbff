"""Process-wide settings that we override for a while. Each context puts back what it found."""

import logging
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
    """Give an environment variable this value within the block."""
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
def logging_only_errors(logger_name: str) -> Iterator[None]:
    """Drop the warnings that reach a logger's handlers; or, if it has none, those that it logs.

    This adds a filter and leaves the level alone. Setting a level takes too long to do for every
    forward pass, and two threads could put it back in the wrong order.
    """

    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    logger = logging.getLogger(logger_name)
    filtered: list[logging.Filterer] = list(logger.handlers) or [logger]
    for place in filtered:
        place.addFilter(is_error)
    try:
        yield
    finally:
        for place in filtered:
            place.removeFilter(is_error)


@contextmanager
def exact_float32() -> Iterator[None]:
    """Multiply float32 numbers with all their bits.

    TF32 keeps 10 of 23, as float16 does. It is cuDNN's default, and many containers and scripts
    turn it on for all products. On a CPU, the same switch allows bfloat16.
    """
    backends: Any = torch.backends
    switches = [
        backends.cuda.matmul,
        backends.cudnn.conv,
        backends.cudnn.rnn,
        backends.mkldnn.matmul,
        backends.mkldnn.conv,
        backends.mkldnn.rnn,
    ]
    with ExitStack() as afterwards:
        for switch in switches:
            afterwards.callback(_restore_switch, switch, switch.fp32_precision)
        # torch has an older switch too, which cannot be read once a newer one contradicts it.
        with suppress(RuntimeError):
            earlier = torch.get_float32_matmul_precision()
            afterwards.callback(torch.set_float32_matmul_precision, earlier)
            torch.set_float32_matmul_precision("highest")
        for switch in switches:
            switch.fp32_precision = "ieee"
        # NVIDIA's libraries read this variable when they start, and put it before torch's word.
        if _TF32_VARIABLE in os.environ:
            afterwards.enter_context(environment_variable(_TF32_VARIABLE, "0"))
        yield


def _restore_switch(switch: Any, precision: str) -> None:
    """Try "none" first: such a switch follows a more general one, and shows that one's value."""
    switch.fp32_precision = "none"
    if switch.fp32_precision != precision:
        switch.fp32_precision = precision


@contextmanager
def without_cudnn() -> Iterator[None]:
    """Keep cuDNN out of the passes of which a gradient is taken.

    With a mask, its attention can give NaN gradients in rows of 64, 192, 320... pieces
    (pytorch/pytorch#196678). Its recurrent layers give no gradient outside training.
    """
    other_kernels = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    was_enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        with sdpa_kernel(other_kernels):
            yield
    finally:
        torch.backends.cudnn.enabled = was_enabled


@contextmanager
def without_hub_kernels() -> Iterator[None]:
    """Refuse the GPU kernels that transformers would download and run, unasked.

    Its option `use_kernels` covers most layers. A few, such as RWKV's, fetch theirs whatever that
    says.
    """
    from transformers.integrations import hub_kernels

    def refuse(name: str, *_arguments: object, **_options: object) -> NoReturn:
        raise FileNotFoundError(f"agreebase runs no kernel from the Hub, such as {name}")

    with replaced(hub_kernels, "get_kernel", refuse):
        yield
