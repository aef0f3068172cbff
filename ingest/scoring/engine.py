"""Running a layout's passes through a model, without waiting for the device."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from agreebase.errors import AgreebaseError, OutOfMemoryError
from agreebase.ingest.arrays import Flags, Integers, Matrix
from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.devices import as_current, is_out_of_memory, pass_budget
from agreebase.ingest.models.facts import Abilities
from agreebase.ingest.models.overrides import exact_float32, without_cudnn, without_hub_kernels
from agreebase.ingest.models.precision import multiplying_in, widen_as_needed
from agreebase.ingest.scoring.attention import BidirectionalMasks, Masks, scope_table
from agreebase.ingest.scoring.batches import UNMASKED, Edit, Patch, Treatment
from agreebase.ingest.scoring.clozes import Clozes, place_clozes
from agreebase.ingest.scoring.layout import Inputs, Layout
from agreebase.ingest.scoring.packing import Shape
from agreebase.ingest.scoring.sequences import Readings, Sequences
from agreebase.ingest.scoring.transfers import Transfers
from agreebase.ingest.scoring.tree_rows import place_trees

_READS_STEP = 256
"""Where shapes are fixed, the output layer gets a multiple of this many rows."""
_LOGITS_IN_CACHE = 2**17


class Engine:
    def __init__(self, architecture: Architecture, word_ends: Flags, device: torch.device) -> None:
        """`word_ends` says of each piece whether the word before it is over."""
        self.architecture, self.device = architecture, device
        widen_as_needed(architecture.model, architecture.blocks, device)
        self.transfers = Transfers(device)
        self.abilities = Abilities()
        self.budget = pass_budget(device, architecture)
        self._word_ends = torch.from_numpy(word_ends).to(device, torch.float32)
        self._lock = threading.Lock()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around any call of the model. A pass hangs its hooks on it, so threads take turns."""
        device = self.device
        with (
            self._lock,
            as_current(device),
            exact_float32(),
            multiplying_in("float32", device),
            without_hub_kernels(),
        ):
            yield

    @contextmanager
    def taking_gradients(self) -> Iterator[None]:
        """Around `sums_along`, and the backward pass that follows it."""
        with self.running(), without_cudnn(), self.architecture.recomputing(), torch.enable_grad():
            yield

    def lay_out(
        self, sequences: Sequences | Clozes, treatments: Sequence[Treatment] = (UNMASKED,)
    ) -> Layout:
        if isinstance(sequences, Clozes):
            return Layout(
                place_clozes(sequences, self.budget, pads=self.abilities.takes_masks), treatments
            )
        return Layout(
            place_trees(sequences, self.budget, shares=self.abilities.takes_trees), treatments
        )

    @torch.inference_mode()
    def start(
        self,
        layout: Layout,
        layers: Sequence[int] = (),
        dtype: str = "float32",
        donor_states: Mapping[int, Matrix] | None = None,
    ) -> Callable[[], Readings]:
        """Queue all the passes on the device. The function returned waits for them: the one synchronisation.

        Patches take from the `donor_states` of their layers.
        """
        with self.running():
            return self._run(
                _Queue(self, layout, layers if layout.n_vectors else (), dtype, donor_states or {})
            ).close()

    def sums_along(
        self,
        direction: Tensor,
        layout: Layout,
        n_sequences: int,
        dtype: str,
        donor_states: Mapping[int, Matrix],
    ) -> Tensor:
        """Each sequence's log-probability, as a differentiable function of the one direction that patches swap."""
        logp, logp_end = self._run(_Queue(self, layout, (), dtype, donor_states, direction)).terms()
        of_pieces, of_ends, end_places = map(self.transfers.send, layout.sequences_of_terms())
        return (
            logp.new_zeros(n_sequences)
            .index_add(0, of_pieces, logp)
            .index_add(0, of_ends, logp_end[end_places])
        )

    def _run(self, queue: "_Queue") -> "_Queue":
        start = 0
        for shape in queue.layout.shapes:
            self._run_within_memory(queue, start, shape)
            start += shape.n_rows * shape.length
        return queue

    def _run_within_memory(self, queue: "_Queue", start: int, shape: Shape) -> None:
        """A pass that is over the budget, or that runs out of memory, is run as two halves."""
        inputs, size = queue.layout.inputs(start, shape), shape.n_rows * shape.length
        if shape.n_rows == 1 or (
            size <= self.budget.max_pieces and len(inputs.reads) <= 2 * self.budget.max_reads
        ):
            try:
                queue.add(inputs, shape)
                return
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            if shape.n_rows == 1:
                raise OutOfMemoryError(
                    f"One row of {shape.length} pieces does not fit in the memory of {self.device}. Free some, or "
                    "leave more of it to the batches with --max-memory. Finished work is kept."
                )
            self.budget = replace(
                self.budget, max_pieces=size // 2, max_reads=max(1, self.budget.max_reads // 2)
            )
        n_first = shape.n_rows // 2
        self._run_within_memory(queue, start, Shape(n_first, shape.length))
        self._run_within_memory(
            queue, start + n_first * shape.length, Shape(shape.n_rows - n_first, shape.length)
        )

    def log_probabilities(self, logits: Tensor, inputs: Inputs[Tensor]) -> tuple[Tensor, Tensor]:
        """Those of the scored pieces, and those of a word's end."""
        # On a CPU, a few rows at a time stay in the cache.
        parts = (
            logits.split(max(1, _LOGITS_IN_CACHE // logits.shape[1])) if logits.is_cpu else [logits]
        )
        tops, totals, endings = map(torch.cat, zip(*map(self._sums, parts), strict=True))
        reads = inputs.scored_reads
        logp = logits[reads, inputs.scored_pieces] - tops[reads] - totals[reads].log()
        return logp, (endings / totals)[inputs.ended_reads].log()

    def _sums(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's largest logit; and the odds against it of all pieces, and of those that end a word."""
        tops = logits.amax(-1, keepdim=True)
        odds = (logits - tops).exp_()
        return tops[:, 0], odds.sum(-1), odds @ self._word_ends


class _Queue:
    """The passes of one layout that have been given to the device, and where their results will land."""

    def __init__(
        self,
        engine: Engine,
        layout: Layout,
        layers: Sequence[int],
        dtype: str,
        donor_states: Mapping[int, Matrix],
        direction: Tensor | None = None,
    ) -> None:
        """A patch that has no direction of its own takes this `direction`."""
        self._donor_states, self._direction = donor_states, direction
        self._engine, self.layout, self._layers, self._dtype = engine, layout, layers, dtype
        table = scope_table(
            layout.treatments, engine.architecture.n_layers, engine.architecture.n_heads
        )
        self._scopes = None if table is None else engine.transfers.send(table)
        self._edits: dict[Edit, list[Tensor]] = {}
        self._treatments_of: dict[Edit | Patch, list[int]] = {}
        for index, treatment in enumerate(layout.treatments):
            if treatment.edit:
                self._treatments_of.setdefault(treatment.edit, []).append(index)
        self._logp: list[Tensor] = []
        self._logp_end: list[Tensor] = []
        self._vectors: dict[int, Matrix] = {}
        self._n_vectors = 0

    def add(self, on_host: Inputs[Integers], shape: Shape) -> None:
        engine, model = self._engine, self._engine.architecture
        # One small copy takes all of a pass to the device.
        sent = engine.transfers.send(np.concatenate(on_host, dtype=np.int32)).long()
        inputs: Inputs[Tensor] = Inputs(*sent.split(list(map(len, on_host))))
        # Node 0 is the padding. It also stands in where only vectors are wanted: not every kernel takes no rows.
        step = _READS_STEP if engine.budget.pads_rows else 1
        reads = _padded(inputs.reads, step)
        with ExitStack() as hooks:
            hooks.enter_context(multiplying_in(self._dtype, engine.device))
            hooks.enter_context(model.reading_only(reads))
            # For a gradient, the last block runs again after these hooks have gone.
            if engine.abilities.skips_unread_rows and self._direction is None:
                finished = inputs.reads
                if model.n_layers in self._layers:
                    finished = engine.transfers.send(
                        np.union1d(on_host.reads, on_host.vector_nodes)
                    )
                hooks.enter_context(model.finishing_only(_padded(finished, step)))
            for edit, indices in self._treatments_of.items():
                if (is_own := np.isin(on_host.treatments, indices)).any():
                    nodes = engine.transfers.send(on_host.treated_nodes[is_own])
                    if isinstance(edit, Patch):
                        change = partial(self._patch, edit, on_host.donor_rows[is_own], nodes)
                    else:
                        change = partial(self._change, edit, nodes)
                    hooks.enter_context(model.at_layer(edit.layer, change))
            for layer in self._layers:
                hooks.enter_context(
                    model.at_layer(layer, partial(self._keep, layer, inputs.vector_nodes))
                )
            positions = mask = None
            if engine.abilities.takes_masks:
                deepest = on_host.depths.max()
                windows = [
                    window if window and window <= deepest else None for window in model.windows
                ]
                kind = Masks if model.is_causal else BidirectionalMasks
                masks = kind(inputs, shape, windows, self._scopes, getattr(torch, self._dtype))
                positions, mask = inputs.depths.view(shape), masks.of_block(0)
                if masks.differ_by_block:
                    hooks.enter_context(model.masking_blocks(mask, masks.of_block))
            logits = model.logits(inputs.pieces.view(shape), positions, mask)[
                0
            ]  # (reads, vocabulary)
        if len(logits) != len(reads):
            raise AgreebaseError(
                f"The architecture {model.name} does not use its output layer as others do."
            )
        logp, logp_end = engine.log_probabilities(logits.to(engine.device, torch.float32), inputs)
        self._logp.append(logp)
        self._logp_end.append(logp_end)
        self._n_vectors += len(inputs.vector_nodes)

    def _patch(self, patch: Patch, rows: Integers, nodes: Tensor, states: Tensor) -> Tensor:
        send, flat, nodes = (
            self._engine.transfers.send,
            states.flatten(0, 1),
            nodes.to(states.device),
        )
        given = send(self._donor_states[patch.layer][rows]).to(states.device)
        direction = self._direction if patch.direction is None else send(patch.direction)
        if direction is not None:
            direction = direction.to(states.device)
            with multiplying_in("float32", states.device):
                given = flat[nodes] + ((given - flat[nodes]) @ direction)[:, None] * direction
        return flat.index_copy(0, nodes, given.to(flat.dtype)).view_as(states)

    def _change(self, edit: Edit, nodes: Tensor, states: Tensor) -> Tensor:
        if edit not in self._edits:
            self._edits[edit] = [
                self._engine.transfers.send(own).to(states.device)
                for own in (edit.mean, edit.read, edit.write)
            ]
        (mean, read, write), nodes, flat = (
            self._edits[edit],
            nodes.to(states.device),
            states.flatten(0, 1),
        )
        with multiplying_in("float32", states.device):
            removed = ((flat[nodes] - mean) @ read) @ write
        return flat.index_add(0, nodes, removed.to(flat.dtype), alpha=-1).view_as(states)

    def _keep(self, layer: int, nodes: Tensor, states: Tensor) -> None:
        vectors = states.flatten(0, 1)[nodes.to(states.device)].to(
            self._engine.device, torch.float32
        )
        if layer not in self._vectors:
            self._vectors[layer] = np.empty((self.layout.n_vectors, vectors.shape[1]), np.float32)
        self._engine.transfers.fetch(
            vectors, self._vectors[layer][self._n_vectors :][: len(vectors)]
        )

    def terms(self) -> tuple[Tensor, Tensor]:
        """The log-probabilities of the scored pieces and of the word ends, in the passes' order."""
        return torch.cat(self._logp), torch.cat(self._logp_end)

    def close(self) -> Callable[[], Readings]:
        transfers = self._engine.transfers
        on_device = self.terms()
        logp, logp_end = (np.empty(len(terms), np.float32) for terms in on_device)
        transfers.fetch(on_device[0], logp)
        transfers.fetch(on_device[1], logp_end)
        wait_for_copies = transfers.waiter()

        def wait() -> Readings:
            wait_for_copies()
            return self.layout.readings(logp, logp_end, self._vectors)

        return wait


def _padded(nodes: Tensor, step: int) -> Tensor:
    return functional.pad(nodes, (0, -len(nodes) % step if len(nodes) else step))
