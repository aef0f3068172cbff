"""Making torch's own functions answer for the stand-in's machine."""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import torch
from torch.utils._pytree import tree_map_only

from stand_in.machine import machine
from stand_in.tensors import CPU, GpuTensor, pin

_libraries = []
"""torch forgets an operator's implementation when its library is freed."""


def install():
    # These look for a driver as they are imported, if torch says that there is CUDA.
    import torch._dynamo
    import transformers.modeling_utils  # noqa: F401

    import agreebase.ingest.machine

    # torch caches this list. Were it made later, `with torch.device("meta")` would miss the
    # functions that we replace.
    torch.utils._device._device_constructors()
    agreebase.ingest.machine.has_cuda_driver = lambda: True
    torch.autograd.set_multithreading_enabled(False)
    replace_queries()
    replace_streams()
    replace_constructors()
    replace_recurrent_layers()


def gpu(device=None):
    return machine.gpus[machine.device(device).index]


def memory(device=None):
    return machine.memories[machine.device(device).index]


def properties(device=None):
    major, minor = gpu(device).capability
    return SimpleNamespace(
        name=gpu(device).name,
        major=major,
        minor=minor,
        total_memory=gpu(device).n_bytes,
        # From these, transformers chooses how to run a mixture of experts.
        memory_clock_rate=2_600_000,
        memory_bus_width=5120,
        multi_processor_count=132,
    )


def mem_get_info(device=None):
    machine.start(machine.device(device).index)
    return gpu(device).n_bytes - memory(device).used, gpu(device).n_bytes


def reset_peak(device=None):
    memory(device).peak = memory(device).used


def replace_queries():
    cuda = torch.cuda
    cuda._lazy_init = cuda.empty_cache = lambda: None
    cuda.manual_seed_all = lambda _seed: None
    cuda.is_available = lambda: bool(machine.gpus)
    cuda.device_count = lambda: len(machine.gpus)
    cuda.get_device_properties = properties
    cuda.get_device_name = lambda device=None: gpu(device).name
    cuda.get_device_capability = lambda device=None: gpu(device).capability
    cuda.is_bf16_supported = lambda including_emulation=True: (
        including_emulation or gpu().capability >= (8, 0)
    )
    cuda.mem_get_info = mem_get_info
    cuda.memory_allocated = cuda.memory_reserved = lambda device=None: memory(device).used
    cuda.max_memory_allocated = lambda device=None: memory(device).peak
    cuda.reset_peak_memory_stats = reset_peak


class Stream:
    def __init__(self, device=None):
        self._index = machine.device(device).index

    def record_event(self):
        """Waiting for the event finishes the earlier copies, and starts the thread's GPU."""
        copies = machine.late_copies(self._index)

        def synchronize():
            machine.start(machine.current)
            machine.finish(copies)

        return SimpleNamespace(synchronize=synchronize)


@contextmanager
def current_device(device):
    earlier = machine.current
    machine.current = machine.device(device).index
    try:
        yield
    finally:
        machine.current = earlier


def set_sync_debug_mode(mode):
    machine.forbids_waiting = mode == "error"


def replace_streams():
    cuda = torch.cuda
    cuda.device = current_device
    cuda.current_device = lambda: machine.current
    cuda.current_stream = Stream
    cuda.is_current_stream_capturing = lambda: False
    cuda.synchronize = lambda device=None: machine.wait(machine.device(device).index, "synchronize")
    cuda.set_sync_debug_mode = set_sync_debug_mode


def empty_on_gpu(operator, *args, device=None, **options):
    """Every new tensor on a GPU starts as an empty one."""
    return GpuTensor(
        operator(*args, **options | {"device": CPU, "pin_memory": False}), machine.device(device)
    )


def from_values(constructor, values, *args, device=None, requires_grad=False, **options):
    """Stand in for `torch.tensor` and its kin, whose move to a GPU never reaches Python."""
    is_on_gpu = isinstance(values, GpuTensor)
    if device is None and is_on_gpu:
        device = values.device
    if device is None or not (isinstance(device, int) or torch.device(device).type == "cuda"):
        tensor = constructor(values.cpu() if is_on_gpu else values, *args, device=device, **options)
    elif is_on_gpu:
        is_copy = constructor.__name__ == "tensor" or bool(options.get("copy"))
        tensor = values.to(machine.device(device), options.get("dtype"), copy=is_copy)
    else:
        tensor = constructor(values, *args, **options).to(machine.device(device))
    return tensor.requires_grad_() if requires_grad else tensor


def replace_constructors():
    library = torch.library.Library("aten", "IMPL")
    _libraries.append(library)
    for operator in (torch.ops.aten.empty.memory_format, torch.ops.aten.empty_strided.default):
        library.impl(operator, partial(empty_on_gpu, operator), "CUDA")
    for name in ("tensor", "as_tensor", "asarray"):
        setattr(torch, name, partial(from_values, getattr(torch, name)))
    torch._C._set_only_lift_cpu_tensors(True)

    plain_empty = torch.empty

    def empty(*args, pin_memory=False, **options):
        tensor = plain_empty(*args, **options)
        return pin(tensor) if pin_memory else tensor

    torch.empty = empty
    torch.Tensor.pin_memory = lambda tensor: pin(tensor.clone())

    # `Module.to` would otherwise put a plain tensor's data inside one of ours, or the reverse.
    are_compatible = torch._has_compatible_shallow_copy_type
    torch._has_compatible_shallow_copy_type = lambda first, second: (
        isinstance(first, GpuTensor) == isinstance(second, GpuTensor)
        and are_compatible(first, second)
    )


def by_way_of_the_host(function, states, *args):
    """Run an operator whose CUDA form has no twin on the CPU. Gradients follow it and return."""
    if not isinstance(states, GpuTensor):
        return function(states, *args)
    results = function(*tree_map_only(GpuTensor, torch.Tensor.cpu, (states, *args)))
    return tuple(result.to(states.device) for result in results)


def replace_recurrent_layers():
    for name in ("lstm", "gru"):
        setattr(torch._VF, name, partial(by_way_of_the_host, getattr(torch._VF, name)))
