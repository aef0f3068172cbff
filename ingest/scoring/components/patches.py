"""Scoring patches of components.

Each item is first read with no patch, for its baseline and its states at each layer. The patches
then go in groups, by the first block that they change, and a group's passes start at that block.
Within a group, a causal model's patches share the words before the patched one, as a tree does.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from agreebase.ingest.arrays import Floats, Integers, Matrix, Ragged
from agreebase.ingest.models.components import at_component, starting_from
from agreebase.ingest.scoring.batches import ComponentPatch
from agreebase.ingest.scoring.components.donated import DonatedValues
from agreebase.ingest.scoring.components.selftest import ComponentTest
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.layout import Inputs, Readings, Sequences, Terms
from agreebase.ingest.scoring.patching import Patching, source_states

_NO_UNITS = np.zeros(0, np.int64)


class _Start(NamedTuple):
    """The known states from which a group's passes start.

    Attributes:
        layer: Their layer.
        states: A row for each piece of the unpatched sequences.
        first_rows: For each of the group's sequences, the row of its first piece.
        gives_tuples: As in `starting_from`.
    """

    layer: int
    states: Matrix
    first_rows: Integers
    gives_tuples: bool


def start_patches(
    engine: Engine,
    test: ComponentTest,
    patching: Patching[Any],
    patches: Sequence[ComponentPatch],
    donated: DonatedValues,
    dtype: str,
) -> Callable[[], Readings]:
    """Give the device the second round of a batch, and return a function that waits for it.

    Args:
        engine: The engine.
        test: Says whether blocks can be left out.
        patching: The batch.
        patches: The edit of each of its treatments.
        donated: What its first round gave.
        dtype: The precision of the matrix products.
    """
    patched = patching.patched.sequences
    plain = patching.plain.sequences
    first_layers = np.zeros(len(patched), np.int64)  # The last layer that a patch leaves as it is.
    if test.can_skip_blocks:
        first_layers = np.array([patch.layer - 1 for patch in patches])[patched.treatment]
    layers = np.unique(first_layers).tolist()

    every_place = plain.pieces.with_values(plain.pieces.places)
    layout = engine.lay_out(replace(plain, vector_places=every_place))
    baselines = engine.start(layout, [layer for layer in layers if layer], dtype)()
    states = source_states(baselines)
    first_rows = _first_rows(patched, plain)

    groups = []
    for layer in layers:
        members = np.flatnonzero(first_layers == layer)
        start = None
        if layer:
            start = _Start(layer, states[layer], first_rows[members], test.gives_tuples)
        hooks = _PatchHooks(engine, patches, donated, start)
        wait = engine.start(engine.lay_out(patched[members]), dtype=dtype, hooks=hooks)
        groups.append((members, wait))

    def wait_for_all() -> Readings:
        by_piece = np.append(np.zeros(len(patched)), baselines.by_piece.sums)
        by_end = np.append(np.zeros(len(patched)), baselines.by_end.sums)
        for members, wait in groups:
            readings = wait()
            by_piece[members] = readings.by_piece.sums
            by_end[members] = readings.by_end.sums
        return replace(Readings.empty(), by_piece=_as_terms(by_piece), by_end=_as_terms(by_end))

    return wait_for_all


def _first_rows(patched: Sequences, plain: Sequences) -> Integers:
    """Return where the states of each patched sequence's unpatched copy begin."""
    row_of_pieces = dict(zip(plain.pieces.keys(), plain.pieces.offsets.tolist(), strict=False))
    return np.array([row_of_pieces[key] for key in patched.pieces.keys()], np.int64)  # noqa: SIM118


def _as_terms(sums: Floats) -> Terms:
    return Terms(sums, np.arange(len(sums) + 1))


class _PatchHooks:
    """What the passes of one group do: start from known states, and take the donors' values."""

    def __init__(
        self,
        engine: Engine,
        patches: Sequence[ComponentPatch],
        donated: DonatedValues,
        start: _Start | None,
    ) -> None:
        self._model = engine.architecture
        self._send = engine.transfers.send
        self._patches = patches
        self._donated = donated
        self._start = start
        self.is_in_last_mlp = donated.is_in_last_mlp

    @contextmanager
    def around_pass(self, inputs: Inputs[Integers]) -> Iterator[None]:
        """Hang the hooks of one pass."""
        treatments, treatment_of_node = np.unique(inputs.treatments, return_inverse=True)
        patches = [self._patches[index] for index in treatments]
        with ExitStack() as hooks:
            if start := self._start:
                known = partial(self._known_states, start, inputs)
                hooks.enter_context(
                    starting_from(self._model, start.layer, known, gives_tuples=start.gives_tuples)
                )
            for block in {block for patch in patches for block in patch.units}:
                lists = [patch.units.get(block, _NO_UNITS) for patch in patches]
                units = Ragged.of_lengths(np.concatenate(lists), np.array([*map(len, lists)]))
                change = partial(self._patched, block, inputs, units, treatment_of_node)
                component = self._donated.component
                hooks.enter_context(at_component(self._model, component, block, change))
            yield

    def _known_states(self, start: _Start, inputs: Inputs[Integers], embedded: Tensor) -> Tensor:
        rows = start.first_rows[inputs.sequences] + inputs.depths
        # Padding is of no sequence, and any state will do for it.
        distinct, row_of_node = np.unique(rows.clip(max=len(start.states) - 1), return_inverse=True)
        states = self._send(start.states[distinct])[self._send(row_of_node)]  # (nodes, width)
        return states.to(embedded.device, embedded.dtype).view(embedded.shape)

    def _patched(
        self,
        block: int,
        inputs: Inputs[Integers],
        units_of_patches: Ragged,
        patch_of_node: Integers,
        values: Tensor,
    ) -> Tensor:
        units = units_of_patches[patch_of_node]  # A row for each treated node.
        donated = self._donated.of(block, inputs.source_rows[units.rows], units.values)
        nodes = self._send(inputs.treated_nodes[units.rows]).to(values.device)
        columns = self._send(units.values.astype(np.int64)).to(values.device)
        taken = self._send(donated).to(values.device, values.dtype)  # (cells, numbers in a unit)
        return self._donated.by_unit(values).index_put((nodes, columns), taken).view(values.shape)
