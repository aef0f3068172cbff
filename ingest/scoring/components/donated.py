"""The values that donors give to a component, kept from the first round of a batch of patches."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from agreebase.ingest.arrays import Integers, Matrix
from agreebase.ingest.models.components import SITES, at_component
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.layout import Inputs, Readings
from agreebase.ingest.scoring.patching import Patching


class DonatedValues:
    """Runs the sources, and keeps one component's values at the pieces that some patch takes.

    Args:
        engine: The engine.
        patching: The batch, of which some patch can be scored.
        component: The component.
        blocks: The blocks in which it is patched.
        n_units: How many units it has in a block.
        dtype: The precision of the matrix products.

    Attributes:
        readings: What the engine gave for the first round.
    """

    def __init__(
        self,
        engine: Engine,
        patching: Patching[Any],
        component: str,
        blocks: Iterable[int],
        n_units: int,
        dtype: str,
    ) -> None:
        self._engine = engine
        self.component = component
        self.blocks = sorted(blocks)
        self.n_units = n_units
        self.is_in_last_mlp = (
            SITES[component].part == "MLP" and engine.architecture.n_layers in self.blocks
        )
        sequences = patching.patched.sequences
        treated = sequences.treated
        self._source_rows = np.unique(sequences.first_source_row[treated.rows] + treated.values)
        self._by_block: dict[int, Matrix] = {}  # Each is (source rows, units, numbers in a unit).
        layout = engine.lay_out(patching.first_round)
        self.readings: Readings = engine.start(layout, dtype=dtype, hooks=self)()

    def of(self, block: int, source_rows: Integers, units: Integers | slice) -> Matrix:
        """Return a unit's values for each source row, or with a slice several units' values."""
        return self._by_block[block][np.searchsorted(self._source_rows, source_rows), units]

    @contextmanager
    def around_pass(self, inputs: Inputs[Integers]) -> Iterator[None]:
        """Keep what a pass of the first round has of the values."""
        is_taken = np.isin(inputs.vector_rows, self._source_rows)
        nodes = self._engine.transfers.send(inputs.vector_nodes[is_taken])
        rows = np.searchsorted(self._source_rows, inputs.vector_rows[is_taken])
        model = self._engine.architecture
        with ExitStack() as hooks:
            for block in self.blocks:
                keep = partial(self._keep, block, nodes, rows)
                hooks.enter_context(at_component(model, self.component, block, keep))
            yield

    def by_unit(self, values: Tensor) -> Tensor:
        """Return a pass's values in the shape (nodes, units, numbers in a unit)."""
        return values.reshape(-1, self.n_units, values.shape[-1] // self.n_units)

    def _keep(self, block: int, nodes: Tensor, rows: Integers, values: Tensor) -> None:
        kept = self.by_unit(values)[nodes.to(values.device)].float().cpu().numpy()
        if block not in self._by_block:
            self._by_block[block] = np.empty((len(self._source_rows), *kept.shape[1:]), np.float32)
        self._by_block[block][rows] = kept
