"""Running a layout's passes through a model, without waiting for the device."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError, OutOfMemoryError
from agreebase.ingest.arrays import Flags, Integers, Matrix
from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.devices import as_current, is_out_of_memory, pass_budget
from agreebase.ingest.models.facts import Abilities
from agreebase.ingest.models.overrides import exact_float32, without_cudnn, without_hub_kernels
from agreebase.ingest.models.precision import multiplying_in, widen_as_needed
from agreebase.ingest.scoring.attention import Masks, scope_table
from agreebase.ingest.scoring.batches import UNMASKED, Edit, Patch, Treatment
from agreebase.ingest.scoring.layout import Inputs, Layout, Readings, Sequences, Shape
from agreebase.ingest.scoring.transfers import Transfers

_READS_STEP = 256
"""Where shapes are fixed, the output layer gets a multiple of this many rows."""
_LOGITS_IN_CACHE = 2**17


class PassHooks(Protocol):
    """Further hooks for the passes of a layout. A pass that runs out of memory comes again, halved.

    Attributes:
        is_in_last_mlp: Whether they need the last feed-forward layer to run on every node.
    """

    is_in_last_mlp: bool

    def around_pass(self, inputs: Inputs[Integers]) -> AbstractContextManager[None]:
        """Return a context in which the model has the hooks of one pass."""


class Engine:
    """Runs sequences of any kind through one model.

    Args:
        architecture: The model, on its devices.
        word_ends: For each piece of the vocabulary, whether the word before it is over.
        device: Where the model's inputs go.

    Attributes:
        abilities: The shortcuts that it takes. There are none until a self-test grants them.
        budget: What one pass may hold. It shrinks when memory runs out.
    """

    def __init__(self, architecture: Architecture, word_ends: Flags, device: torch.device) -> None:
        self.architecture = architecture
        self.device = device
        widen_as_needed(architecture.model, architecture.blocks, device)
        self.transfers = Transfers(device)
        self.abilities = Abilities()
        self.budget = pass_budget(device, architecture)
        self._word_ends = torch.from_numpy(word_ends).to(device, torch.float32)
        self._lock = threading.Lock()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Enclose any call of the model. A pass hangs its hooks on it, so threads take turns."""
        with (
            self._lock,
            as_current(self.device),
            exact_float32(),
            multiplying_in("float32", self.device),
            without_hub_kernels(),
        ):
            yield

    @contextmanager
    def taking_gradients(self) -> Iterator[None]:
        """Enclose `differentiable_sums`, and the backward pass that follows it."""
        with self.running(), without_cudnn(), self.architecture.recomputing(), torch.enable_grad():
            yield

    def lay_out(
        self, sequences: Sequences, treatments: Sequence[Treatment] = (UNMASKED,)
    ) -> Layout:
        """Return passes that compute one or more sequences, whose treatments are these."""
        return Layout(sequences.place(self.budget, self.abilities), treatments)

    @torch.inference_mode()
    def start(
        self,
        layout: Layout,
        layers: Sequence[int] = (),
        dtype: str = "float32",
        source_states: Mapping[int, Matrix] | None = None,
        hooks: PassHooks | None = None,
    ) -> Callable[[], Readings]:
        """Queue all the passes of a layout on the device.

        Args:
            layout: The passes.
            layers: The layers at which to keep vectors.
            dtype: The precision of the matrix products.
            source_states: For each layer that is patched, the states that patches take from.
            hooks: Whatever else is to be done in each pass.

        Returns:
            A function that waits for the passes, which is the host's only wait.
        """
        if not layout.n_vectors:
            layers = ()
        with self.running():
            queue = _Queue(self, layout, layers, dtype, source_states or {}, hooks=hooks)
            self._run(queue)
            return queue.fetch()

    def differentiable_sums(
        self,
        direction: Tensor | None,
        layout: Layout,
        n_sequences: int,
        dtype: str,
        source_states: Mapping[int, Matrix],
        hooks: PassHooks | None = None,
    ) -> Tensor:
        """Return each sequence's log-probability, as a function of the direction of its patches.

        `direction` is a unit vector of shape (width,), or None if the `hooks` put in what the
        gradient is taken for. The other arguments are as in `start`.
        """
        queue = _Queue(self, layout, (), dtype, source_states, direction, hooks)
        self._run(queue)
        piece_logp, end_logp = queue.terms()
        of_pieces, of_ends, end_indexes = map(self.transfers.send, layout.sequences_of_terms())
        sums = piece_logp.new_zeros(n_sequences).index_add(0, of_pieces, piece_logp)
        return sums.index_add(0, of_ends, end_logp[end_indexes])

    def _run(self, queue: "_Queue") -> None:
        start = 0
        for shape in queue.layout.shapes:
            self._run_within_memory(queue, start, shape)
            start += shape.size

    def _run_within_memory(self, queue: "_Queue", start: int, shape: Shape) -> None:
        """Run a pass, as two halves if it is over the budget or runs out of memory."""
        inputs = queue.layout.inputs(start, shape)
        budget = self.budget
        fits = shape.size <= budget.max_pieces and len(inputs.reads) <= 2 * budget.max_reads
        if fits or shape.n_rows == 1:
            try:
                queue.add(inputs, shape)
                return
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            self._shrink_budget(shape)
        first = Shape(shape.n_rows // 2, shape.length)
        second = Shape(shape.n_rows - first.n_rows, shape.length)
        self._run_within_memory(queue, start, first)
        self._run_within_memory(queue, start + first.size, second)

    def _shrink_budget(self, too_large: Shape) -> None:
        if too_large.n_rows == 1:
            raise OutOfMemoryError(
                f"One row of {too_large.length} pieces does not fit in the memory of "
                f"{self.device}. Free some, or leave more of it to the batches with ",
                Option("max_memory"),
                ". Finished work is kept.",
            )
        max_reads = max(1, self.budget.max_reads // 2)
        self.budget = replace(self.budget, max_pieces=too_large.size // 2, max_reads=max_reads)

    def log_probabilities(self, logits: Tensor, inputs: Inputs[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of a pass's scored pieces, and those of its word ends.

        `logits` has the shape (reads, vocabulary).
        """
        chunks: Sequence[Tensor] = [logits]
        if logits.is_cpu:
            # A few rows at a time stay in the cache.
            chunks = logits.split(max(1, _LOGITS_IN_CACHE // logits.shape[1]))
        by_chunk = [self._softmax_sums(chunk) for chunk in chunks]
        largest, total, ending = map(torch.cat, zip(*by_chunk, strict=True))  # Each is (reads,).
        reads = inputs.scored_reads
        piece_logp = logits[reads, inputs.scored_pieces] - largest[reads] - total[reads].log()
        end_logp = (ending / total)[inputs.ended_reads].log()
        return piece_logp, end_logp

    def _softmax_sums(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each row's largest logit, and two sums of odds against it.

        The first is over all pieces, and the second over those that end a word.
        """
        largest = logits.amax(-1, keepdim=True)
        odds = (logits - largest).exp_()
        return largest[:, 0], odds.sum(-1), odds @ self._word_ends


class _Queue:
    """The passes of one layout that have been given to the device, and their coming outputs.

    A patch that has no direction of its own takes `direction`, if there is one.
    """

    def __init__(
        self,
        engine: Engine,
        layout: Layout,
        layers: Sequence[int],
        dtype: str,
        source_states: Mapping[int, Matrix],
        direction: Tensor | None = None,
        hooks: PassHooks | None = None,
    ) -> None:
        self._engine = engine
        self._model = engine.architecture
        self._send = engine.transfers.send
        self.layout = layout
        self._layers = layers
        self._dtype = dtype
        self._source_states = source_states
        self._direction = direction
        self._hooks = hooks

        scopes = scope_table(layout.treatments, self._model.n_layers, self._model.n_heads)
        self._scopes = None if scopes is None else self._send(scopes)
        self._treatments_by_edit: dict[Edit | Patch, list[int]] = {}
        for index, treatment in enumerate(layout.treatments):
            if treatment.edit:
                self._treatments_by_edit.setdefault(treatment.edit, []).append(index)
        self._sent_edits: dict[Edit, list[Tensor]] = {}

        self._piece_logp: list[Tensor] = []
        self._end_logp: list[Tensor] = []
        self._vectors: dict[int, Matrix] = {}
        self._n_vectors = 0

    def add(self, on_host: Inputs[Integers], shape: Shape) -> None:
        """Give the device one more pass."""
        engine = self._engine
        # One small copy takes all of a pass to the device.
        sent = self._send(np.concatenate(on_host, dtype=np.int32)).long()
        inputs: Inputs[Tensor] = Inputs(*sent.split([len(array) for array in on_host]))
        reads = self._padded(inputs.reads)
        with ExitStack() as hooks:
            hooks.enter_context(multiplying_in(self._dtype, engine.device))
            hooks.enter_context(self._model.reading_only(reads))
            self._skip_unread_nodes(hooks, on_host, inputs)
            self._apply_edits(hooks, on_host)
            if self._hooks:
                hooks.enter_context(self._hooks.around_pass(on_host))
            for layer in self._layers:
                keep = partial(self._keep_vectors, layer, inputs.vector_nodes)
                hooks.enter_context(self._model.at_layer(layer, keep))
            positions = None
            mask = None
            if engine.abilities.takes_masks:
                positions = inputs.depths.view(shape)
                mask = self._apply_masks(hooks, on_host, inputs, shape)
            ids = inputs.pieces.view(shape)
            logits = self._model.logits(ids, positions, mask)[0]  # (reads, vocabulary)
        if len(logits) != len(reads):
            raise AgreebaseError(
                f"The architecture {self._model.name} does not use its output layer as others do.",
                code="unsupported-architecture",
            )
        logits = logits.to(engine.device, torch.float32)
        piece_logp, end_logp = engine.log_probabilities(logits, inputs)
        self._piece_logp.append(piece_logp)
        self._end_logp.append(end_logp)
        self._n_vectors += len(inputs.vector_nodes)

    def terms(self) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of the scored pieces and of the word ends, pass by pass."""
        return torch.cat(self._piece_logp), torch.cat(self._end_logp)

    def fetch(self) -> Callable[[], Readings]:
        """Start to copy the outputs to the host, and return a function that waits for them."""
        transfers = self._engine.transfers
        piece_terms, end_terms = self.terms()
        piece_logp = np.empty(len(piece_terms), np.float32)
        end_logp = np.empty(len(end_terms), np.float32)
        transfers.fetch(piece_terms, piece_logp)
        transfers.fetch(end_terms, end_logp)
        wait_for_copies = transfers.waiter()

        def wait() -> Readings:
            wait_for_copies()
            return self.layout.readings(piece_logp, end_logp, self._vectors)

        return wait

    def _padded(self, nodes: Tensor) -> Tensor:
        """Fill out a list of nodes with node 0, to a length that recurs if shapes are fixed.

        Node 0 also stands in where only vectors are wanted, since not every kernel takes no rows.
        """
        step = _READS_STEP if self._engine.budget.pads_rows else 1
        n_added = -len(nodes) % step if len(nodes) else step
        return functional.pad(nodes, (0, n_added))

    def _skip_unread_nodes(
        self, hooks: ExitStack, on_host: Inputs[Integers], inputs: Inputs[Tensor]
    ) -> None:
        """Have the last feed-forward layer run only on the nodes whose output is used."""
        # For a gradient, the last block runs again after these hooks have gone.
        if not self._engine.abilities.skips_unread_rows or self._direction is not None:
            return
        if self._hooks and self._hooks.is_in_last_mlp:
            return
        used = inputs.reads
        if self._model.n_layers in self._layers:
            used = self._send(np.union1d(on_host.reads, on_host.vector_nodes))
        hooks.enter_context(self._model.finishing_only(self._padded(used)))

    def _apply_edits(self, hooks: ExitStack, on_host: Inputs[Integers]) -> None:
        for edit, treatments in self._treatments_by_edit.items():
            is_edited = np.isin(on_host.treatments, treatments)
            if not is_edited.any():
                continue
            nodes = self._send(on_host.treated_nodes[is_edited])
            if isinstance(edit, Patch):
                change = partial(self._patched, edit, on_host.source_rows[is_edited], nodes)
            else:
                change = partial(self._edited, edit, nodes)
            hooks.enter_context(self._model.at_layer(edit.layer, change))

    def _apply_masks(
        self, hooks: ExitStack, on_host: Inputs[Integers], inputs: Inputs[Tensor], shape: Shape
    ) -> Tensor:
        """Return the mask to call the model with. Hooks swap it in any block that needs another."""
        deepest = on_host.depths.max()
        windows = [
            window if window and window <= deepest else None for window in self._model.windows
        ]
        dtype = getattr(torch, self._dtype)
        masks = Masks(inputs, shape, self.layout.plain_mask, windows, self._scopes, dtype)
        first = masks.of_block(0)
        if masks.differ_by_block:
            hooks.enter_context(self._model.masking_blocks(first, masks.of_block))
        return first

    def _patched(
        self, patch: Patch, source_rows: Integers, nodes: Tensor, states: Tensor
    ) -> Tensor:
        by_node = states.flatten(0, 1)  # (rows, length, width) to (all nodes, width)
        nodes = nodes.to(states.device)
        source = self._source_states[patch.layer][source_rows]
        patched = self._send(source).to(states.device)  # (nodes, width)
        direction = self._direction if patch.direction is None else self._send(patch.direction)
        if direction is not None:
            direction = direction.to(states.device)
            with multiplying_in("float32", states.device):
                distances = (patched - by_node[nodes]) @ direction  # (nodes,)
                patched = by_node[nodes] + distances[:, None] * direction
        return by_node.index_copy(0, nodes, patched.to(by_node.dtype)).view_as(states)

    def _edited(self, edit: Edit, nodes: Tensor, states: Tensor) -> Tensor:
        if edit not in self._sent_edits:
            matrices = (edit.mean, edit.read, edit.write)
            self._sent_edits[edit] = [self._send(matrix).to(states.device) for matrix in matrices]
        mean, read, write = self._sent_edits[edit]
        by_node = states.flatten(0, 1)  # (rows, length, width) to (all nodes, width)
        nodes = nodes.to(states.device)
        with multiplying_in("float32", states.device):
            removed = ((by_node[nodes] - mean) @ read) @ write  # (nodes, width)
        return by_node.index_add(0, nodes, removed.to(by_node.dtype), alpha=-1).view_as(states)

    def _keep_vectors(self, layer: int, nodes: Tensor, states: Tensor) -> None:
        vectors = states.flatten(0, 1)[nodes.to(states.device)]  # (nodes, width)
        vectors = vectors.to(self._engine.device, torch.float32)
        if layer not in self._vectors:
            self._vectors[layer] = np.empty((self.layout.n_vectors, vectors.shape[1]), np.float32)
        rows = slice(self._n_vectors, self._n_vectors + len(vectors))
        self._engine.transfers.fetch(vectors, self._vectors[layer][rows])
