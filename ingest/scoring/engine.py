"""Running batches of trees through a model."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.scoring.paths import Edit, Path, Readings
from agreebase.ingest.scoring.trees import Indexes, Layout, Packer, grow_trees

_MAX_PIECES = {"cpu": 1536, "mps": 4096, "cuda": 32768}
_MAX_LOGITS = {"cpu": 2**24, "mps": 2**26, "cuda": 2**28}


@dataclass(frozen=True)
class Abilities:
    """What a model has been shown to do right. With none of these it gets one plain pass for each path."""

    takes_masks: bool = False
    takes_trees: bool = False
    skips_unread_rows: bool = False
    takes_scopes: bool = False
    """Masks in some blocks and heads only."""


@dataclass(frozen=True)
class _Output:
    """One batch's results, which may still be on their way from the device."""

    scored_paths: Indexes
    logp: Tensor
    ended_paths: Indexes
    logp_end: Tensor
    vector_rows: Indexes
    vectors: dict[int, Tensor]


class Engine:
    def __init__(self, architecture: Architecture, word_ends: npt.NDArray[np.bool_], device: torch.device) -> None:
        self.architecture, self.device = architecture, device
        self.abilities = Abilities()
        self.max_pieces = _MAX_PIECES[device.type]
        self.n_pieces = self.n_reads = 0
        """How many nodes have gone through the blocks, padding apart, and through the output layer."""
        self._end_bias = torch.where(torch.from_numpy(word_ends), 0.0, -torch.inf).to(device)

    @torch.inference_mode()
    def read(self, groups: Sequence[Sequence[Path]], layers: Sequence[int] = (), *, fast: bool = False) -> Readings:
        """Compute every path. The paths of a group start alike. `fast` multiplies in bfloat16."""
        share = self.abilities.takes_trees
        packer = Packer(grow_trees(groups, share=share), self.architecture.output_width, share_rows=share)
        outputs = []
        while packer:
            shrunk = self.max_pieces / _MAX_PIECES[self.device.type]
            max_reads = int(shrunk * _MAX_LOGITS[self.device.type] / self.architecture.n_outputs)
            layout = packer.next_batch(self.max_pieces, max_reads)
            try:
                with torch.autocast(self.device.type, torch.bfloat16, enabled=fast):
                    outputs.append(self._run(layout, layers))
            except RuntimeError as error:
                if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
                    raise
                if len(layout.trees) == 1:
                    raise AgreebaseError(f"One sentence does not fit in the memory of {self.device}.") from None
                self.max_pieces = min(self.max_pieces, layout.pieces.size) // 2
                packer.put_back(layout.trees)
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return _gather(outputs, [path for group in groups for path in group], layers)

    def _send(self, array: npt.NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(np.ascontiguousarray(array))
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def _fetch(self, tensor: Tensor) -> Tensor:
        """From CUDA, this lands in pinned memory while the next batch is laid out."""
        return tensor.to("cpu", torch.float32, non_blocking=self.device.type == "cuda")

    def _run(self, layout: Layout, layers: Sequence[int]) -> _Output:
        model = self.architecture
        reads, read_of = np.unique(np.concatenate([layout.scored[:, 0], layout.ends[:, 0]]), return_inverse=True)
        vector_nodes = self._send(layout.vectors[:, 0])
        vectors: dict[int, Tensor] = {}

        def keep(layer: int, states: Tensor) -> None:
            vectors[layer] = self._fetch(states.flatten(0, 1)[vector_nodes])

        with ExitStack() as hooks:
            # Node 0 stands in where a batch wants only vectors, since not every kernel takes an empty input.
            reads = reads if len(reads) else np.zeros(1, np.int64)
            hooks.enter_context(model.reading_only(self._send(reads)))
            if self.abilities.skips_unread_rows:
                wanted = np.union1d(reads, layout.vectors[:, 0]) if model.n_layers in layers else reads
                hooks.enter_context(model.finishing_only(self._send(wanted)))
            for edit in {treatment.edit for treatment in layout.treatments if treatment.edit}:
                hooks.enter_context(model.at_layer(edit.layer, self._editor(layout, edit)))
            for layer in layers:
                hooks.enter_context(model.at_layer(layer, partial(keep, layer)))
            mask = self._mask(layout, hooks) if self.abilities.takes_masks else None
            positions = self._send(layout.depths) if self.abilities.takes_masks else None
            logits = model.logits(self._send(layout.pieces), positions, mask)[0]  # (reads, vocabulary)
        if len(logits) != len(reads):
            raise AgreebaseError(f"The architecture {model.name} does not use its output layer as others do.")

        # A few rows at a time: on the CPU, they then stay in the cache.
        parts = logits.split(max(1, _MAX_LOGITS[self.device.type] // 16 // logits.shape[1]))
        totals = torch.cat([part.logsumexp(-1) for part in parts])
        ending = torch.cat([(part + self._end_bias).logsumexp(-1) for part in parts]) if len(layout.ends) else totals
        scored_reads, ended_reads = self._send(read_of).split([len(layout.scored), len(layout.ends)])
        self.n_pieces += sum(map(len, layout.trees))
        self.n_reads += len(reads)
        return _Output(
            scored_paths=layout.scored[:, 2],
            logp=self._fetch(logits[scored_reads, self._send(layout.scored[:, 1])] - totals[scored_reads]),
            ended_paths=layout.ends[:, 1],
            logp_end=self._fetch((ending - totals)[ended_reads]),
            vector_rows=layout.vectors[:, 1],
            vectors=vectors,
        )

    def _mask(self, layout: Layout, hooks: ExitStack) -> Tensor:
        """The additive attention mask, (rows, 1, length, length). Where blocks differ, hooks give each its own."""
        model, treatments = self.architecture, layout.treatments
        sees, depths = self._send(layout.sees)[:, None], self._send(layout.depths)[:, None]
        hidden = self._send(layout.hidden())[:, None] if any(treatment.hidden for treatment in treatments) else None
        windows = [window if window and window <= layout.depths.max() else None for window in model.windows]

        def additive(window: int | None, hides: Tensor | None) -> Tensor:
            visible = sees if hides is None else sees & ~hides
            if window:
                visible = visible & (depths[..., :, None] - depths[..., None, :] < window)
            return torch.where(visible, 0.0, torch.finfo(torch.float32).min)

        everywhere = cache(lambda window: additive(window, hidden))
        mask: Tensor = everywhere(windows[0])
        if hidden is not None and any(treatment.scope is not None for treatment in treatments):
            applies = self._send(self._scopes(layout))[self._send(layout.treatment_ids)]
            by_block = applies.permute(2, 0, 3, 1)[..., None]  # (blocks, rows, heads, length, 1)
            hooks.enter_context(model.masking_blocks(mask, lambda at: additive(windows[at], hidden & by_block[at])))
        elif len(set(windows)) > 1:
            hooks.enter_context(model.masking_blocks(mask, lambda at: everywhere(windows[at])))
        return mask

    def _scopes(self, layout: Layout) -> npt.NDArray[np.bool_]:
        """(treatments, blocks, heads), with one head standing for all unless some are singled out."""
        scopes = [treatment.scope for treatment in layout.treatments]
        has_heads = any(head for scope in scopes for _, head in scope or ())
        n_heads = self.architecture.n_heads or 1 if has_heads else 1
        table = np.zeros((len(scopes), self.architecture.n_layers, n_heads), np.bool_)
        for index, scope in enumerate(scopes):
            table[index] = scope is None
            for block, head in scope or ():
                table[index, block - 1, slice(None) if head is None else head - 1] = True
        return table

    def _editor(self, layout: Layout, edit: Edit) -> Callable[[Tensor], Tensor]:
        is_edited = np.array([treatment.edit is edit for treatment in layout.treatments])
        nodes = self._send(np.flatnonzero(is_edited[layout.treatment_ids]))
        mean, read, write = (self._send(matrix.copy()) for matrix in (edit.mean, edit.read, edit.write))

        def change(states: Tensor) -> Tensor:
            flat = states.flatten(0, 1)
            with torch.autocast(self.device.type, enabled=False):
                removed = ((flat[nodes] - mean) @ read) @ write
            return flat.index_add(0, nodes, removed.to(flat.dtype), alpha=-1).view_as(states)

        return change


def _gather(outputs: list[_Output], paths: list[Path], layers: Sequence[int]) -> Readings:
    logp, logp_end = np.zeros((2, len(paths)))
    n_vectors = sum(len(path.vector_places) for path in paths)
    vectors = {
        layer: np.empty((n_vectors, outputs[0].vectors[layer].shape[1] if outputs else 0), np.float32)
        for layer in layers
    }
    for output in outputs:
        np.add.at(logp, output.scored_paths, output.logp.numpy())
        logp_end[output.ended_paths] = output.logp_end.numpy()
        for layer in layers:
            vectors[layer][output.vector_rows] = output.vectors.pop(layer).numpy()
    return Readings(logp, logp_end, vectors)
