"""Attention masks that hide words, built on the device.

Our mask replaces the model's own, so it has to impose the model's sliding windows too. It is
additive, since a boolean one hides nothing under eager attention.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from agreebase.ingest.arrays import Flags
from agreebase.ingest.scoring.batches import Treatment
from agreebase.ingest.scoring.layout import Inputs, PlainMask, Shape


def scope_table(
    treatments: Sequence[Treatment], n_layers: int, n_heads: int | None
) -> Flags | None:
    """Return where each treatment's mask applies, or None if they all apply everywhere.

    The shape is (blocks, treatments, heads). One head stands for all, unless a treatment singles
    some out.
    """
    scopes = [treatment.scope for treatment in treatments if treatment.scope is not None]
    if not scopes:
        return None
    names_heads = any(head for scope in scopes for _, head in scope)
    n_columns = n_heads if names_heads and n_heads else 1
    table = np.zeros((n_layers, len(treatments), n_columns), np.bool_)
    for index, treatment in enumerate(treatments):
        if treatment.scope is None:
            table[:, index] = True
            continue
        for block, head in treatment.scope:
            heads = slice(None) if head is None else head - 1
            table[block - 1, index, heads] = True
    return table


class Masks:
    """The masks of one pass, each of shape (rows, 1 or heads, queries, keys).

    Args:
        inputs: The pass.
        shape: Its shape.
        plain_mask: What builds its mask before any word is hidden.
        windows: Each block's window, or None where it has none that matters in this pass.
        scopes: What `scope_table` gave, on the device.
        dtype: The precision in which attention is computed.

    Attributes:
        differ_by_block: Whether each block needs a mask of its own.
    """

    def __init__(
        self,
        inputs: Inputs[Tensor],
        shape: Shape,
        plain_mask: PlainMask,
        windows: Sequence[int | None],
        scopes: Tensor | None,
        dtype: torch.dtype,
    ) -> None:
        self._inputs = inputs
        self._shape = shape
        self._plain_mask = plain_mask
        self._windows = windows
        self._scopes = scopes
        self._dtype = dtype
        self._by_window: dict[int | None, Tensor] = {}
        self.differ_by_block = scopes is not None or len(set(windows)) > 1

        # Indexing a mask with this gives a matrix of shape (hidden pairs, heads).
        queries = inputs.treated_nodes[inputs.hidden_from]
        rows = queries // shape.length
        columns = queries % shape.length
        self._hidden_cells = (rows, slice(None), columns, inputs.hidden_columns)

    def of_block(self, block: int) -> Tensor:
        """Return the mask of a block, which is numbered from 0."""
        mask = self._of_window(self._windows[block])
        if self._scopes is None:
            return mask
        treatments = self._inputs.treatments[self._inputs.hidden_from]
        applies = self._scopes[block, treatments]  # (hidden pairs, heads)
        n_heads = applies.shape[1]
        mask = mask.repeat(1, n_heads, 1, 1)
        cells = self._hidden_cells
        mask[cells] = torch.where(applies, self._penalties(n_heads), mask[cells])
        return mask

    def _of_window(self, window: int | None) -> Tensor:
        """Return what the blocks with this window share. Without scopes, that is all."""
        if window not in self._by_window:
            mask = self._plain_mask(self._inputs, self._shape, window, self._dtype)
            if self._scopes is None:
                mask[self._hidden_cells] = self._penalties(1)
            self._by_window[window] = mask
        return self._by_window[window]

    def _penalties(self, n_heads: int) -> Tensor:
        # Made on the device: a Python number would have to be copied there, which waits for it.
        pairs = self._inputs.hidden_from
        lowest = torch.finfo(self._dtype).min
        return pairs.new_full((len(pairs), n_heads), lowest, dtype=self._dtype)
