"""The stand-in's tensors. Each operator is checked as CUDA would, and then run on the CPU."""

import torch
from torch._C import DispatchKey
from torch.utils._pytree import tree_flatten, tree_map

from stand_in.machine import machine

CPU = torch.device("cpu")

_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "_grouped_mm", "scaled_dot_product_attention"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_ON_ANY_DEVICES = {"_has_compatible_shallow_copy_type", "is_same_size"}
_WAITING = {
    # These give the host a value,
    *("_local_scalar_dense", "item", "is_nonzero", "equal", "allclose"),
    # and the sizes of these results depend on values.
    *("nonzero", "masked_select", "bincount", "_unique2", "unique_dim", "unique_consecutive"),
    *("_coalesce", "coalesce", "embedding_sparse_backward"),
}
_CPU_AUTOCAST = torch._C.DispatchKeySet(DispatchKey.AutocastCPU)


class GpuTensor(torch.Tensor):
    """A tensor that says that it is on a GPU. Its numbers, shape and dtype are `on_host`'s."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, on_host, device=None, requires_grad=False):
        # accelerate makes a parameter by calling the type of the one that it replaces.
        if device is None:
            return torch.nn.Parameter(on_host, requires_grad)
        machine.allocate(on_host, device.index)
        is_dense = on_host.layout == torch.strided
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            on_host.shape,
            strides=on_host.stride() if is_dense else None,
            storage_offset=on_host.storage_offset() if is_dense else None,
            dtype=on_host.dtype,
            layout=on_host.layout,
            device=device,
        )
        tensor.on_host = on_host
        return tensor

    def __init__(self, *_arguments, **_options):
        """`__new__` has done it all."""

    def __repr__(self):
        return f"GpuTensor({self.on_host!r}, {self.device})"

    def __deepcopy__(self, _memo):
        return self.clone()

    def __tensor_flatten__(self):
        return ["on_host"], self.device

    @staticmethod
    def __tensor_unflatten__(inner, device, *_sizes):
        return GpuTensor(inner["on_host"], device)

    def numpy(self, **_options):
        raise TypeError(
            f"can't convert {self.device} device type tensor to numpy. Use Tensor.cpu() first."
        )

    def tolist(self):
        return self.cpu().tolist()

    def new_tensor(self, values, **options):
        return torch.tensor(values, **{"dtype": self.dtype, "device": self.device} | options)

    def untyped_storage(self):
        return self.on_host.untyped_storage()

    def data_ptr(self):
        return self.on_host.data_ptr()

    @classmethod
    def __torch_dispatch__(cls, operator, _types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = operator.overloadpacket.__name__
        # In inference mode, an operator that is made of others arrives whole. A GPU gets its parts.
        is_composite = operator.has_kernel_for_dispatch_key(DispatchKey.CompositeImplicitAutograd)
        if is_composite and name not in _PRODUCTS:
            return operator._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        with torch._C._ExcludeDispatchKeyGuard(_CPU_AUTOCAST):
            if name == "copy_":
                return copy_into(*args, **kwargs)
            if name == "_to_copy":
                return convert(operator, *args, **kwargs)
            return compute(operator, name, args, kwargs)


def on_host(value):
    return value.on_host if isinstance(value, GpuTensor) else value


def pin(tensor):
    machine.start(min(machine.started, default=machine.current))  # Any context will do.
    machine.pinned.take(tensor)
    return tensor


def copy_into(target, source, non_blocking=False):
    if target.is_meta:
        return target
    if not isinstance(target, GpuTensor):
        if non_blocking and machine.pinned.holds(target):
            machine.copy_later(source.device.index, target, source.on_host)
            return target
        machine.wait(source.device.index, "a copy to the host")
        return target.copy_(source.on_host)
    is_queued = isinstance(source, GpuTensor) or non_blocking or not source.numel()
    if not is_queued:
        machine.wait(target.device.index, "a blocking copy to the GPU")
    with torch.inference_mode():
        target.on_host.copy_(on_host(source))
    return target


def convert(operator, source, device=None, non_blocking=False, pin_memory=None, **options):
    """`Tensor.to`, from a GPU."""
    device = device or source.device
    if device.type == "meta":
        return operator(source.on_host, device=device, **options)
    values = operator(source.on_host, **options)
    if device.type == "cuda":
        return GpuTensor(values, machine.device(device))
    if non_blocking:
        machine.copy_later(source.device.index, pin(values), values.clone())
    else:
        machine.wait(source.device.index, "a copy to the host")
    return values


def compute(operator, name, args, kwargs):
    tensors = [
        value for value in tree_flatten((args, kwargs))[0] if isinstance(value, torch.Tensor)
    ]
    on_gpu = [tensor for tensor in tensors if isinstance(tensor, GpuTensor)]
    if name in _INDEXING and isinstance(args[0], GpuTensor):
        wait_for_indices(name, *args[:3])
        tensors = [tensor for tensor in tensors if not any(tensor is index for index in args[1])]
    if name not in _ON_ANY_DEVICES:
        require_one_device(operator, tensors)
    device = kwargs.get("device") or on_gpu[0].device
    if name in _WAITING:
        machine.wait(device.index, name)

    host_args, host_kwargs = tree_map(on_host, (args, kwargs))
    if device.type == "cuda" and "device" in kwargs:
        host_kwargs["device"] = CPU
    if name in _PRODUCTS:
        results = multiply(operator, device, host_args, host_kwargs)
    elif operator._schema.is_mutable or operator.is_view:
        # Autograd follows the wrapper, and must not also follow what it wraps.
        is_inference = torch.is_inference_mode_enabled() or any(
            tensor.on_host.is_inference() for tensor in on_gpu
        )
        with torch.inference_mode(is_inference), torch.no_grad():
            results = operator(*host_args, **host_kwargs)
    else:
        results = operator(*host_args, **host_kwargs)
    if device.type != "cuda":
        return results
    return tree_map(
        lambda result: wrap_result(result, operator, machine.device(device), on_gpu), results
    )


def require_one_device(operator, tensors):
    """A single number may stay on the host."""
    devices = {tensor.device for tensor in tensors if isinstance(tensor, GpuTensor) or tensor.ndim}
    if len(devices) > 1:
        names = " and ".join(sorted(map(str, devices)))
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but found {names} ({operator})"
        )


def wait_for_indices(name, indexed, indices, new_values=None):
    """Wait to count a mask's flags, or to send an index or a number, unless filling by a mask."""
    indices = [index for index in indices if index is not None]
    has_mask = any(index.dtype == torch.bool for index in indices)
    if has_mask and name != "index" and new_values.ndim == 0:
        return
    sent = indices if name == "index" else [*indices, new_values]
    if has_mask or not all(isinstance(tensor, GpuTensor) for tensor in sent):
        machine.wait(indexed.device.index, "indexing")


def multiply(operator, device, args, kwargs):
    """Multiply as tensor cores do: narrow inputs, sums in float32, and a rounded result."""
    # Only CUDA has products whose result is wider than their inputs.
    if operator._overloadname == "dtype":
        *inputs, dtype = args
        return operator.overloadpacket(*(value.float() for value in inputs)).to(dtype)
    dtypes = {
        value.dtype
        for value in args
        if isinstance(value, torch.Tensor) and value.is_floating_point()
    }
    if dtypes in ({torch.float16}, {torch.bfloat16}):
        (dtype,) = dtypes
        machine.products[str(dtype).removeprefix("torch.")] += 1
        args, kwargs = tree_map(lambda value: widened(value, dtype), (args, kwargs))
        return operator(*args, **kwargs).to(dtype)
    if dtypes == {torch.float32} and uses_tf32(device):
        machine.products["tf32"] += 1
        return operator(*map(rounded_to_tf32, args), **kwargs)
    machine.products["float32"] += 1
    return operator(*args, **kwargs)


def uses_tf32(device):
    return (
        machine.gpus[device.index].capability >= (8, 0)
        and torch.backends.cuda.matmul.fp32_precision == "tf32"
    )


def widened(value, dtype):
    return value.float() if isinstance(value, torch.Tensor) and value.dtype == dtype else value


def rounded_to_tf32(value):
    """TF32 lacks the last 13 bits of float32."""
    if not isinstance(value, torch.Tensor) or value.dtype != torch.float32:
        return value
    bits = value.contiguous().view(torch.int32)
    return ((bits + 2**12) & -(2**13)).view(torch.float32)


def wrap_result(result, operator, device, arguments):
    if not isinstance(result, torch.Tensor):
        return result
    if operator._schema.is_mutable:
        for argument in arguments:
            if argument.on_host is result:
                return with_current_shape(argument)
    if operator.is_view and arguments[0].is_inference() != torch.is_inference_mode_enabled():
        # A view is of the same kind as its base.
        with torch.inference_mode(arguments[0].is_inference()):
            return GpuTensor(result, device)
    return GpuTensor(result, device)


def with_current_shape(tensor):
    """`out=` and `resize_` may have changed that of the tensor inside."""
    inside = tensor.on_host
    if tensor.shape != inside.shape or (
        inside.layout == torch.strided and tensor.stride() != inside.stride()
    ):
        with torch._C._DisableTorchDispatch():
            torch._C.TensorBase.data.__set__(tensor, GpuTensor(inside, tensor.device))
    return tensor
