"""The architecture of any torch module from ids to logits. One traced pass shows its layers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.architecture import (
    Architecture,
    Visitor,
    context_of,
    count_parameters,
    select_rows,
)
from agreebase.ingest.models.devices import is_out_of_memory

_N_ROWS = 3
_LENGTH = 5
"""The traced pass's two sizes differ, so that a tensor's shape shows which axis is time."""


class _HookPoint(NamedTuple):
    """Where a layer's states pass: out of a module, or into it."""

    module: nn.Module
    is_input: bool
    is_time_first: bool
    width: int

    def swap_axes(self, states: Tensor) -> Tensor:
        """Turn the module's states into (rows, length, width), or the other way round."""
        return states.transpose(0, 1) if self.is_time_first else states


class _HeadReachedError(Exception):
    """Ends a pass before the output layer, which is then applied only where it is read."""


class ModuleArchitecture(Architecture):
    """A plain module, which takes ids alone: no positions and no attention mask.

    Its layers are its recurrent ones; or else its list of like blocks; or else what its output
    layer reads. A layer that is narrower than the widest is filled out with zeros.
    """

    takes_kernels = False

    def __init__(self, model: nn.Module) -> None:
        self.model = model.float().eval().requires_grad_(False)
        self.name = type(model).__name__
        self.blocks = nn.ModuleList([model])
        self.n_heads = None
        self.n_parameters = count_parameters(model)
        self.context = context_of(model)
        self.can_branch = False
        self._read_rows: Tensor | None = None
        self._takes_time_first = False
        self._gives_time_first = False

        devices = (tensor.device for tensor in (*model.parameters(), *model.buffers()))
        ids = torch.arange(_N_ROWS * _LENGTH, device=next(devices, None)).view(_N_ROWS, _LENGTH) % 2
        self._find_axes(ids)
        self._split_recurrent_layers(ids)
        trace = _Trace()
        with torch.inference_mode():
            with trace.recording(model):
                logits = self._call(ids)
            self._head = trace.output_layer(logits)
        self._layers = trace.layers(model, self._head)

        self.n_outputs = logits.shape[2]
        self.n_layers = len(self._layers) - 1
        self.output_width = max(point.width for point in self._layers)
        self.windows = [None] * self.n_layers
        is_recurrent = any(isinstance(module, nn.RNNBase) for module in model.modules())
        is_even = all(point.width == self.output_width for point in self._layers)
        self.has_one_stream = is_even and not is_recurrent

    def _call(self, ids: Tensor) -> Tensor:
        """Return (rows, length, vocabulary) for ids of (rows, length), whichever axes it takes."""
        try:
            logits = first_of(self.model(ids.T.contiguous() if self._takes_time_first else ids))
        except Exception as error:  # It is the user's code.
            if is_out_of_memory(error) or isinstance(error, _HeadReachedError):
                raise
            raise AgreebaseError(
                f"{self.name} failed on ids of shape {tuple(ids.shape)}: {type(error).__name__}: "
                f"{error}. It must take ids alone. If it has a longest input, give it the "
                "attribute max_seq_len.",
                code="module-failed",
            ) from error
        if not _has_vector_for_each_piece(logits, ids.shape):
            raise AgreebaseError(
                f"{self.name} must return logits of shape (rows, length, vocabulary).",
                code="module-without-logits",
            )
        rows_first: Tensor = logits.transpose(0, 1) if self._gives_time_first else logits
        return rows_first

    @torch.inference_mode()
    def _find_axes(self, ids: Tensor) -> None:
        """Find which axis is time, in and out. A change to one row must reach no other."""
        changed = ids.clone()
        changed[0] = 1 - ids[0]
        self._gives_time_first = len(self._call(ids)) != _N_ROWS
        if not torch.allclose(self._call(ids)[1:], self._call(changed)[1:], atol=1e-5):
            self._takes_time_first = True
            self._gives_time_first = not self._gives_time_first

    def _split_recurrent_layers(self, ids: Tensor) -> None:
        """Have stacks of recurrent layers run one by one, and check that the logits stay."""
        with torch.inference_mode():
            expected = self._call(ids)
        for module in list(self.model.modules()):
            if _is_plain_stack(module):
                _run_layer_by_layer(module)
        with torch.inference_mode():
            is_same = torch.allclose(self._call(ids), expected, atol=1e-4)
        if not is_same:
            raise AgreebaseError(
                f"{self.name} gives other logits for the same ids. Does it keep a state?",
                code="module-keeps-state",
            )

    def logits(
        self, ids: Tensor, positions: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        """Run one forward pass. Each row is one sequence, and a mask is refused."""
        if mask is not None:
            raise AgreebaseError(f"{self.name} takes no attention mask.", code="mask-not-passed")
        if self._read_rows is None:
            return self._call(ids)
        if self._head is None:
            return select_rows(self._call(ids), self._read_rows)
        reached: list[Tensor] = []

        def stop(_module: nn.Module, args: tuple[Tensor]) -> None:
            reached.append(args[0])
            raise _HeadReachedError

        with self._head.module.register_forward_pre_hook(stop), suppress(_HeadReachedError):
            self._call(ids)
        states = select_rows(self._head.swap_axes(reached[0]), self._read_rows)
        logits: Tensor = self._head.module.forward(states)
        return logits

    @contextmanager
    def reading_only(self, rows: Tensor) -> Iterator[None]:
        """Have `logits` give these rows of the flattened batch alone."""
        self._read_rows = rows
        try:
            yield
        finally:
            self._read_rows = None

    @contextmanager
    def recomputing(self) -> Iterator[None]:
        """Do nothing. The weights are float32 and on the device, so a pass keeps no copy."""
        yield

    @contextmanager
    def at_layer(self, layer: int, visit: Visitor) -> Iterator[None]:
        """Show `visit` a layer's states, padded to the widest. What it returns replaces them."""
        point = self._layers[layer]

        def hook(_module: nn.Module, *args_and_output: Any) -> Any:
            passed = args_and_output[-1]  # A hook before the module gets no output.
            states = point.swap_axes(first_of(passed))
            changed = visit(functional.pad(states, (0, self.output_width - point.width)))
            if changed is None:
                return None
            changed = point.swap_axes(changed[..., : point.width]).contiguous()
            return changed if isinstance(passed, Tensor) else (changed, *passed[1:])

        if point.is_input:
            handle = point.module.register_forward_pre_hook(hook)
        else:
            handle = point.module.register_forward_hook(hook)
        with handle:
            yield


def first_of(passed: Any) -> Any:
    """Return the first of a module's arguments or results, or their attribute `logits`."""
    if isinstance(passed, tuple | list) and passed:
        return passed[0]
    return getattr(passed, "logits", passed)


def _has_vector_for_each_piece(values: Any, ids_shape: Iterable[int]) -> bool:
    """Return whether this is a tensor of (rows, length, width) or of (length, rows, width)."""
    if not isinstance(values, Tensor) or values.ndim != 3:
        return False
    return sorted(values.shape[:2]) == sorted(ids_shape)


class _Call(NamedTuple):
    input: Any
    output: Any


class _Trace:
    """What went into and came out of each module in one pass, in the order in which they ended."""

    def __init__(self) -> None:
        self._calls: dict[nn.Module, list[_Call]] = defaultdict(list)

    @contextmanager
    def recording(self, model: nn.Module) -> Iterator[None]:
        """Record the calls of all a model's modules within the block."""

        def record(module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
            self._calls[module].append(_Call(first_of(args), first_of(output)))

        with ExitStack() as hooks:
            for module in model.modules():
                hooks.enter_context(module.register_forward_hook(record))
            yield

    def output_layer(self, logits: Tensor) -> _HookPoint | None:
        """Return the input of the last linear layer, if that layer gave the model's logits."""
        candidates = self._points(self._called(nn.Linear), is_input=True)
        if not candidates:
            return None
        head = candidates[-1]
        output = head.swap_axes(self._calls[head.module][0].output)
        if output.shape != logits.shape:
            return None
        is_same = torch.allclose(output.log_softmax(-1), logits.log_softmax(-1), atol=1e-5)
        return head if is_same else None

    def layers(self, model: nn.Module, head: _HookPoint | None) -> list[_HookPoint]:
        """Return where each layer's states pass, from layer 0 on."""
        blocks = self._points(self._called(nn.RNNBase, _BetweenLayers)) or self._like_blocks(model)
        # Layer 0 is the input of the first block; or else the embeddings; or else as layer 1.
        candidates = []
        if blocks:
            recurrent = self._called(nn.RNNBase)
            first_block = recurrent[0] if recurrent else blocks[0].module
            candidates = self._points([first_block], is_input=True)
        else:
            blocks = [head] if head else self._points([model])
        candidates += self._points(self._called(nn.Embedding))
        return [(candidates or blocks)[0], *blocks]

    def _like_blocks(self, model: nn.Module) -> list[_HookPoint]:
        """Return the outputs of the longest list whose modules are all of one class."""
        lists = []
        for module in model.modules():
            if not isinstance(module, nn.ModuleList | nn.Sequential):
                continue
            if len({type(block) for block in module}) == 1:
                lists.append(self._points(module))
        return max(lists, key=len, default=[])

    def _called(self, *classes: type[nn.Module]) -> list[nn.Module]:
        return [module for module in self._calls if isinstance(module, classes)]

    def _points(self, modules: Iterable[nn.Module], *, is_input: bool = False) -> list[_HookPoint]:
        """Return a point for each of these that ran once, with a vector for each piece."""
        points = []
        for module in modules:
            calls = self._calls.get(module, [])
            if len(calls) != 1:
                continue
            states = calls[0].input if is_input else calls[0].output
            if _has_vector_for_each_piece(states, (_N_ROWS, _LENGTH)):
                is_time_first = len(states) != _N_ROWS
                points.append(_HookPoint(module, is_input, is_time_first, states.shape[2]))
        return points


class _BetweenLayers(nn.Identity):
    """The states pass through this after each layer of a recurrent stack but the last."""


def _is_plain_stack(module: Any) -> bool:
    """Return whether this is one of torch's recurrent networks, with several one-way layers."""
    if type(module) not in (nn.LSTM, nn.GRU, nn.RNN) or "forward" in vars(module):
        return False
    return module.num_layers > 1 and not module.bidirectional


def _run_layer_by_layer(stack: nn.RNNBase) -> None:
    """Have a recurrent stack run its layers one by one, since torch shows only the last's states.

    It stays the same module, so that the user's hooks, and pruning, go on working.
    """
    between = {str(index): _BetweenLayers() for index in range(stack.num_layers - 1)}
    stack.add_module("between_layers", nn.ModuleDict(between))
    layers = [_layer_without_weights(stack, index) for index in range(stack.num_layers)]
    vars(stack)["forward"] = partial(_forward_by_layer, stack, layers)


def _layer_without_weights(stack: Any, index: int) -> nn.Module:
    options = {"bias": stack.bias, "batch_first": stack.batch_first}
    if isinstance(stack, nn.LSTM):
        options["proj_size"] = stack.proj_size
    if isinstance(stack, nn.RNN):
        options["nonlinearity"] = stack.nonlinearity
    n_inputs = getattr(stack, f"weight_ih_l{index}").shape[1]
    layer: nn.Module = type(stack)(n_inputs, stack.hidden_size, device="meta", **options)
    return layer


def _forward_by_layer(
    stack: nn.RNNBase, layers: list[nn.Module], input: Any, hx: Any = None
) -> tuple[Any, Any]:
    """Stand in for a stack's `forward`, whose arguments' names and results this keeps."""
    states = input
    final_states = []
    for index, layer in enumerate(layers):
        weights = {
            name: getattr(stack, f"{name.removesuffix('0')}{index}")
            for name, _ in layer.named_parameters()
        }
        states, final = functional_call(layer, weights, (states, _initial_state(hx, index)))
        final_states.append(final)
        if index < len(layers) - 1:
            states = stack.get_submodule(f"between_layers.{index}")(states)
    if isinstance(final_states[0], Tensor):
        return states, torch.cat(final_states)
    hidden, cells = zip(*final_states, strict=True)
    return states, (torch.cat(hidden), torch.cat(cells))


def _initial_state(of_stack: Any, index: int) -> Any:
    """Return one layer's part of (layers, rows, width), or of an LSTM's two such tensors."""
    if isinstance(of_stack, tuple | list):
        return tuple(part[index : index + 1] for part in of_stack)
    return None if of_stack is None else of_stack[index : index + 1]
