"""Any torch module from ids to logits. One traced pass shows where its layers are."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.architecture import Architecture, context_of
from agreebase.ingest.models.devices import is_out_of_memory
from agreebase.ingest.models.recurrent import BetweenLayers, show_layers

_N_ROWS, _LENGTH = 3, 5
"""Of the traced pass. They differ, so that a tensor's shape shows which axis is time."""


class _Tap(NamedTuple):
    """Where a layer's states pass: out of a module, or into it."""

    module: nn.Module
    is_input: bool
    is_time_first: bool
    width: int


class _HeadReachedError(Exception):
    """Ends a pass before the output layer, which is then applied only where it is read."""


class ModuleArchitecture(Architecture):
    """Its layers are its recurrent ones; or else its list of like blocks; or else what its output layer reads.

    A layer that is narrower than the widest is filled out with zeros.
    """

    takes_kernels = False

    def __init__(self, model: nn.Module) -> None:
        self.model, self.name = model.float().eval().requires_grad_(False), type(model).__name__
        self.blocks, self.n_heads, self.can_branch = nn.ModuleList([model]), None, False
        self.context, self.n_parameters = (
            context_of(model),
            sum(weight.numel() for weight in model.parameters()),
        )
        self._rows: Tensor | None = None
        device = next((own.device for own in (*model.parameters(), *model.buffers())), None)
        ids = torch.arange(_N_ROWS * _LENGTH, device=device).view(_N_ROWS, _LENGTH) % 2
        self._takes_time_first = self._gives_time_first = False
        with torch.inference_mode():
            self._find_axes(ids)
            expected = self._call(ids)
        show_layers(model)
        with torch.inference_mode():
            if not torch.allclose(self._call(ids), expected, atol=1e-4):
                raise AgreebaseError(
                    f"{self.name} gives other logits for the same ids. Does it keep a state?"
                )
            self._find_layers(ids)
        self.n_layers, self.output_width = len(self._taps) - 1, max(tap.width for tap in self._taps)
        self.windows = [None] * self.n_layers

    def _call(self, ids: Tensor) -> Tensor:
        try:
            logits = first_of(self.model(ids.T.contiguous() if self._takes_time_first else ids))
        except Exception as error:  # It is the user's code.
            if is_out_of_memory(error) or isinstance(error, _HeadReachedError):
                raise
            raise AgreebaseError(
                f"{self.name} failed on ids of shape {tuple(ids.shape)}: {type(error).__name__}: {error}. It must "
                "take ids alone. If it has a longest input, give it the attribute max_seq_len."
            ) from error
        if (
            not isinstance(logits, Tensor)
            or logits.ndim != 3
            or sorted(logits.shape[:2]) != sorted(ids.shape)
        ):
            raise AgreebaseError(
                f"{self.name} must return logits of shape (rows, length, vocabulary)."
            )
        return logits.transpose(0, 1) if self._gives_time_first else logits

    def _find_axes(self, ids: Tensor) -> None:
        """A change to one row reaches no other."""
        changed = ids.clone()
        changed[0] = 1 - ids[0]
        self._gives_time_first = len(self._call(ids)) != _N_ROWS
        if not torch.allclose(self._call(ids)[1:], self._call(changed)[1:], atol=1e-5):
            self._takes_time_first, self._gives_time_first = True, not self._gives_time_first

    def _find_layers(self, ids: Tensor) -> None:
        calls: dict[nn.Module, list[tuple[Any, Any]]] = defaultdict(list)

        def record(module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
            calls[module].append((first_of(args), first_of(output)))

        def tap(module: nn.Module, *, is_input: bool = False) -> list[_Tap]:
            """None, unless the module ran once, with a vector for each piece."""
            states = calls[module][0][not is_input] if len(calls.get(module, ())) == 1 else None
            if not (
                isinstance(states, Tensor)
                and states.ndim == 3
                and sorted(states.shape[:2]) == sorted(ids.shape)
            ):
                return []
            return [_Tap(module, is_input, len(states) != _N_ROWS, states.shape[2])]

        with ExitStack() as hooks:
            for module in self.model.modules():
                hooks.enter_context(module.register_forward_hook(record))
            logits = self._call(ids)
        self.n_outputs, self._head = logits.shape[2], None
        for head in [
            own
            for module in calls
            if isinstance(module, nn.Linear)
            for own in tap(module, is_input=True)
        ][-1:]:
            own = calls[head.module][0][1].transpose(0, int(head.is_time_first))
            if own.shape == logits.shape and torch.allclose(
                own.log_softmax(-1), logits.log_softmax(-1), atol=1e-5
            ):
                self._head = head
        lists = [
            [own for block in module for own in tap(block)]
            for module in self.model.modules()
            if isinstance(module, nn.ModuleList | nn.Sequential)
            and len(set(map(type, module))) == 1
        ]
        recurrent = [module for module in calls if isinstance(module, nn.RNNBase)]
        blocks = [
            own
            for module in calls
            if isinstance(module, nn.RNNBase | BetweenLayers)
            for own in tap(module)
        ]
        blocks = blocks or max(lists, key=len, default=[])
        first = tap([*recurrent, blocks[0].module][0], is_input=True) if blocks else []
        first += [
            own for module in calls if isinstance(module, nn.Embedding) for own in tap(module)
        ]
        blocks = blocks or ([self._head] if self._head else tap(self.model))
        self._taps = [(first or blocks)[0], *blocks]

    def logits(
        self, ids: Tensor, positions: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        if mask is not None:
            raise AgreebaseError(f"{self.name} takes no attention mask.")
        if self._rows is None:
            return self._call(ids)
        if self._head is None:
            return self._call(ids).flatten(0, 1)[None, self._rows]
        reached: list[Tensor] = []

        def stop(_module: nn.Module, args: tuple[Tensor]) -> None:
            reached.append(args[0])
            raise _HeadReachedError

        with self._head.module.register_forward_pre_hook(stop), suppress(_HeadReachedError):
            self._call(ids)
        states = reached[0].transpose(0, int(self._head.is_time_first)).flatten(0, 1)
        logits: Tensor = self._head.module.forward(states[None, self._rows])
        return logits

    @contextmanager
    def reading_only(self, rows: Tensor) -> Iterator[None]:
        self._rows = rows
        try:
            yield
        finally:
            self._rows = None

    @contextmanager
    def recomputing(self) -> Iterator[None]:
        """Its weights are float32 and on the device, so a pass has no copy of them to keep."""
        yield

    @contextmanager
    def at_layer(self, layer: int, visit: Callable[[Tensor], Tensor | None]) -> Iterator[None]:
        tap = self._taps[layer]

        def hook(_module: nn.Module, *passing: Any) -> Any:
            whole, axis = passing[-1], int(tap.is_time_first)
            changed = visit(
                functional.pad(
                    first_of(whole).transpose(0, axis), (0, self.output_width - tap.width)
                )
            )
            if changed is None:
                return None
            changed = changed[..., : tap.width].transpose(0, axis).contiguous()
            return changed if isinstance(whole, Tensor) else (changed, *whole[1:])

        with (
            tap.module.register_forward_pre_hook
            if tap.is_input
            else tap.module.register_forward_hook
        )(hook):
            yield


def first_of(passed: Any) -> Any:
    """Of what a module takes or returns: the first, or the logits."""
    return (
        passed[0]
        if isinstance(passed, tuple | list) and passed
        else getattr(passed, "logits", passed)
    )
