"""Looking inside a model without changing it: its heads' attention, and the logit lens.

Both run plain passes in float32, with a row for each sequence and the model's own mask. So they
need none of the abilities that the self-test grants.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import entr
from torch import Tensor

from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError, NotFiniteError, OutOfMemoryError
from agreebase.ingest.arrays import Integers, Matrix
from agreebase.ingest.models.architecture import select_rows
from agreebase.ingest.models.attention_weights import attention_weights, showing_attention
from agreebase.ingest.models.devices import is_out_of_memory
from agreebase.ingest.models.facts import Abilities
from agreebase.ingest.scoring.alignment import Alignment
from agreebase.ingest.scoring.batches import UNMASKED, Attention, Items, Lens, Result
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.layout import Inputs, Layout, Readings, Sequences, Shape
from agreebase.ingest.scoring.selftest import TOLERANCE

_MOST_WEIGHTS_IN_A_PASS = 2**25
"""A pass holds the attention of all its blocks at once, which this keeps to 128 MiB."""


class Inspection(ABC):
    """One batch, to be looked into on one engine.

    Args:
        engine: The model.
        items: The batch's items.
        alignment: How the model reads them. Its batch has no variants.
    """

    def __init__(self, engine: Engine, items: Items, alignment: Alignment[Any]) -> None:
        self._engine = engine
        self._model = engine.architecture
        self._items = items
        self._alignment = alignment
        is_readable = (alignment.outcomes.reason == "") & items.has_target
        self._rows = np.flatnonzero(is_readable & (alignment.prefix_lengths > 0))
        self._max_pieces = engine.budget.max_pieces

    def result(self) -> Result:
        """Run the model. If memory runs out, start again with passes of half the size."""
        unscored = self._alignment.result(Readings.empty())
        if not len(self._rows):
            return unscored
        while self._max_pieces:
            try:
                with self._engine.running(), torch.inference_mode():
                    return replace(unscored, inspected=self._inspect())
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            self._max_pieces //= 2
        raise OutOfMemoryError(
            f"One sentence does not fit in the memory of {self._engine.device}. Free some, or "
            "leave more of it to the batches with ",
            Option("max_memory"),
            ". Finished work is kept.",
        )

    @abstractmethod
    def _inspect(self) -> list[Attention] | Lens:
        """Return what is seen of the items in `_rows`."""

    def _lay_out(self, sequences: Sequences, max_pieces: int) -> Layout:
        budget = replace(self._engine.budget, max_pieces=max_pieces, length_step=1, pads_rows=False)
        return Layout(sequences.place(budget, Abilities()), [UNMASKED])

    def _passes(self, layout: Layout) -> Iterator[tuple[Inputs[Tensor], Shape]]:
        start = 0
        for shape in layout.shapes:
            on_host = layout.inputs(start, shape)
            yield Inputs(*map(self._engine.transfers.send, on_host)), shape
            start += shape.size

    def _refusal(self, reason: str) -> AgreebaseError:
        return AgreebaseError(f"The model ({self._model.name}) {reason}.", code="cannot-inspect")

    def _finite(self, values: Tensor) -> Matrix:
        on_host: Matrix = values.float().cpu().numpy()
        if not np.isfinite(on_host).all():
            raise NotFiniteError(f"{self._model.name} gave a value that is not a finite number.")
        return on_host


class AttentionInspection(Inspection):
    """Finds each head's weight on each word, from the three queries of each item."""

    def _inspect(self) -> list[Attention]:
        queries = self._alignment.queries(self._rows)
        n_heads = self._model.n_layers * (self._model.n_heads or 1)
        longest = int(queries.sequences.pieces.lengths.max())
        n_fitting = max(1, _MOST_WEIGHTS_IN_A_PASS // (n_heads * longest))
        layout = self._lay_out(queries.sequences, min(self._max_pieces, n_fitting))
        by_query: list[Matrix] = []
        with showing_attention(self._model):
            for inputs, shape in self._passes(layout):
                by_query.extend(self._weights_on_pieces(inputs, shape))

        found = []
        for query, weights in zip(layout.vector_order, by_query, strict=True):
            row = int(self._rows[queries.owner[query]])
            seen = weights[..., : queries.n_seen[query]]
            found.append(self._by_word(row, queries.name[query], seen))
        return found

    def _weights_on_pieces(self, inputs: Inputs[Tensor], shape: Shape) -> Matrix:
        """Return the weights of one pass's queries, of shape (queries, blocks, heads, length)."""
        model = self._model
        with model.reading_only(inputs.vector_nodes[:1]):
            by_block = attention_weights(model, inputs.pieces.view(shape))
        expected = (shape.n_rows, model.n_heads, shape.length, shape.length)
        if [weights.shape for weights in by_block] != [expected] * model.n_layers:
            raise self._refusal("does not give the attention of each head in each of its blocks")
        of_queries = [
            select_rows(weights.transpose(1, 2), inputs.vector_nodes)[0].to(self._engine.device)
            for weights in by_block
        ]
        return self._finite(torch.stack(of_queries, dim=1))

    def _by_word(self, row: int, query: str, weights: Matrix) -> Attention:
        """Sum one query's weights, of shape (blocks, heads, pieces), over each word's pieces."""
        if not np.allclose(weights.sum(-1), 1, atol=TOLERANCE) or weights.min() < 0:
            raise self._refusal("has heads whose weights are not shares of a text's pieces")
        positions = self._positions(row, query, weights.shape[-1])
        n_words = self._items.word_starts.lengths[row]
        is_of_word = positions[:, None] == np.arange(n_words + 2)  # (pieces, words + 2)
        by_word = weights @ is_of_word.astype(np.float32)
        by_word[..., ~is_of_word.any(axis=0)] = np.nan
        return Attention(row, query, by_word, entropy=entr(weights).sum(-1) / np.log(2))

    def _positions(self, row: int, query: str, n_seen: int) -> Integers:
        """Return the position of the word of each piece that a query sees.

        A piece belongs to the first word that it overlaps, and a lone space to the next word. All
        of a form's pieces count for the target's first word. Start tokens have the position 0, and
        a masked model's last tokens the one after the last word.
        """
        alignment = self._alignment
        only_row = np.array([row])
        word_ends = np.maximum.accumulate(self._items.word_ends[only_row].values)
        piece_starts = alignment.pieces.starts[only_row].values
        n_words = len(word_ends)
        positions = (np.searchsorted(word_ends, piece_starts, side="right") + 1).clip(max=n_words)
        positions[: alignment.n_start_tokens] = 0

        prefix_length = alignment.prefix_lengths[row]
        n_correct = alignment.outcomes.n_pieces_correct[row]
        n_pieces = alignment.outcomes.n_pieces_wrong[row] if query == "wrong" else n_correct
        parts = [
            positions[:prefix_length],
            np.full(n_pieces, self._items.target_position[row]),
            positions[prefix_length + n_correct :],
            np.full(n_seen, n_words + 1),
        ]
        return np.concatenate(parts)[:n_seen]


class LensInspection(Inspection):
    """The logit lens: scores both forms from each layer's states, as if they were the last's.

    The states take the place of the last block's output in a pass of one piece a row. So they go
    through whatever the model does from there on, such as its final norm or a cap on its logits.
    """

    def _inspect(self) -> Lens:
        if not self._model.has_one_stream:
            raise self._refusal("has no residual stream that its output layer could read")
        forms = self._alignment.forms(self._rows)
        layout = self._lay_out(forms.sequences, self._max_pieces)
        by_pass = [self._read_layers(inputs, shape) for inputs, shape in self._passes(layout)]
        piece_logp = np.concatenate([of_pieces for of_pieces, _ in by_pass], axis=1)
        end_logp = np.concatenate([of_ends for _, of_ends in by_pass], axis=1)

        signs = np.where(forms.is_wrong, -1, 1)
        by_pieces = np.zeros((len(self._rows), self._model.n_layers + 1))
        by_ends = np.zeros_like(by_pieces)
        for layer in range(self._model.n_layers + 1):
            readings = layout.readings(piece_logp[layer], end_logp[layer], {})
            by_pieces[:, layer] = np.bincount(forms.owner, signs * readings.by_piece.sums)
            by_ends[:, layer] = np.bincount(forms.owner, signs * readings.by_end.sums)
        return Lens(self._rows, by_pieces + by_ends, by_pieces)

    def _read_layers(self, inputs: Inputs[Tensor], shape: Shape) -> tuple[Matrix, Matrix]:
        """Return a pass's log-probabilities of pieces and of word ends, each (layers, terms)."""
        model = self._model
        layers = range(model.n_layers + 1)
        kept: dict[int, Tensor] = {}

        def keep(layer: int, states: Tensor) -> None:
            kept[layer] = select_rows(states, inputs.reads).transpose(0, 1)  # (reads, 1, width)

        with ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(model.at_layer(layer, partial(keep, layer)))
            expected, _ = self._terms(inputs.pieces.view(shape), inputs.reads, inputs)

        by_layer = [self._terms_from(kept[layer], inputs) for layer in layers]
        piece_logp, end_logp = (
            self._finite(torch.stack(terms)) for terms in zip(*by_layer, strict=True)
        )
        if not np.allclose(piece_logp[-1], self._finite(expected), rtol=1e-4, atol=TOLERANCE):
            raise self._refusal("does not compute its logits from its last layer alone")
        return piece_logp, end_logp

    def _terms_from(self, states: Tensor, inputs: Inputs[Tensor]) -> tuple[Tensor, Tensor]:
        """Return what the model predicts if its last layer has these states, (reads, 1, width)."""
        ids = inputs.reads.new_zeros((len(states), 1))
        every_row = torch.arange(len(states), device=ids.device)
        with self._model.at_layer(self._model.n_layers, lambda last: states.to(last, copy=True)):
            return self._terms(ids, every_row, inputs)

    def _terms(self, ids: Tensor, reads: Tensor, inputs: Inputs[Tensor]) -> tuple[Tensor, Tensor]:
        with self._model.reading_only(reads):
            logits = self._model.logits(ids)[0]  # (reads, vocabulary)
        return self._engine.log_probabilities(logits.to(self._engine.device, torch.float32), inputs)


INSPECTIONS: dict[str, type[Inspection]] = {
    "attention": AttentionInspection,
    "lens": LensInspection,
}
"""By the name that a batch has as its `inspection`."""
