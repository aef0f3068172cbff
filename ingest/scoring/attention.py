"""Attention masks, built on the device.

Such a mask replaces the model's causal and sliding-window masks, so the windows are applied here. It is additive,
since a boolean one hides nothing under eager attention.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from agreebase.ingest.arrays import Flags
from agreebase.ingest.scoring.batches import Treatment
from agreebase.ingest.scoring.layout import Inputs
from agreebase.ingest.scoring.packing import Shape


def scope_table(
    treatments: Sequence[Treatment], n_layers: int, n_heads: int | None
) -> Flags | None:
    """Where each treatment's mask applies: (blocks, treatments, heads); None if they all apply everywhere.

    One head stands for all, unless some are singled out.
    """
    scopes = [treatment.scope for treatment in treatments]
    if all(scope is None for scope in scopes):
        return None
    has_heads = any(head for scope in scopes for _, head in scope or ())
    table = np.zeros((n_layers, len(scopes), n_heads or 1 if has_heads else 1), np.bool_)
    for index, scope in enumerate(scopes):
        table[:, index] = scope is None
        for block, head in scope or ():
            table[block - 1, index, slice(None) if head is None else head - 1] = True
    return table


class Masks:
    """Those of one pass of a causal model, each (rows, 1 or heads, queries, keys)."""

    def __init__(
        self,
        inputs: Inputs[Tensor],
        shape: Shape,
        windows: Sequence[int | None],
        scopes: Tensor | None,
        dtype: torch.dtype,
    ) -> None:
        self._inputs, self._shape, self._windows, self._scopes, self._dtype = (
            inputs,
            shape,
            windows,
            scopes,
            dtype,
        )
        self.differ_by_block = scopes is not None or len(set(windows)) > 1
        queries = inputs.treated_nodes[inputs.hiding]
        self._hidden = (
            queries // shape.length,
            slice(None),
            queries % shape.length,
            inputs.hidden_columns,
        )
        self._lowest = torch.finfo(dtype).min
        self._by_window: dict[int | None, Tensor] = {}

    def of_block(self, block: int) -> Tensor:
        """Blocks are numbered from 0."""
        window = self._windows[block]
        if window not in self._by_window:
            self._by_window[window] = self._unhidden(window)
            if self._scopes is None:
                self._by_window[window][self._hidden] = self._penalties(1)
        mask = self._by_window[window]
        if self._scopes is None:
            return mask
        applies = self._scopes[
            block, self._inputs.treatments[self._inputs.hiding]
        ]  # (hidden pairs, heads)
        mask = mask.repeat(1, applies.shape[1], 1, 1)
        mask[self._hidden] = torch.where(
            applies, self._penalties(applies.shape[1]), mask[self._hidden]
        )
        return mask

    def _penalties(self, n_heads: int) -> Tensor:
        """Made on the device: a Python number would have to be copied there, which waits for it."""
        hiding = self._inputs.hiding
        return hiding.new_full((len(hiding), n_heads), self._lowest, dtype=self._dtype)

    def _unhidden(self, window: int | None) -> Tensor:
        """A query sees a key if it stands from that key's column up to the end of its subtree."""
        n_rows, length = self._shape
        columns = torch.arange(length, device=self._inputs.pieces.device, dtype=torch.float32)
        needed = torch.where(
            columns <= columns[:, None], columns[:, None] + 1, torch.inf
        )  # (queries, keys)
        # How far each query is inside the key's reach. Arithmetic is several times as fast as comparing on a CPU.
        slack = self._inputs.subtree_ends.view(n_rows, 1, 1, length).float() - needed
        if window:
            depths = self._inputs.depths.view(n_rows, 1, 1, length).float()
            slack = torch.minimum(slack, depths + (window - 1) - depths.transpose(2, 3))
        return slack.clamp_(-1, 0).mul_(-self._lowest).to(self._dtype)


class BidirectionalMasks(Masks):
    def _unhidden(self, window: int | None) -> Tensor:
        """A query sees all of its row but the padding. A window reaches as far on both sides."""
        n_rows, length = self._shape
        is_unseen = (
            (self._inputs.subtree_ends == 0).view(n_rows, 1, 1, length).expand(-1, -1, length, -1)
        )
        if window:
            columns = torch.arange(length, device=is_unseen.device)
            is_unseen = is_unseen | ((columns - columns[:, None]).abs() > window)
        return is_unseen.to(self._dtype).mul_(self._lowest)
