"""A masked model's sequences, in which some pieces are the mask token, and their rows in passes."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from agreebase.ingest.arrays import Integers, Ragged
from agreebase.ingest.models.devices import Budget
from agreebase.ingest.models.facts import Abilities
from agreebase.ingest.scoring.layout import (
    PASS_OVERHEAD,
    Inputs,
    PlacedSequences,
    Sequences,
    Shape,
)

_FIXED_LENGTH_STEP = 16


@dataclass(frozen=True)
class Clozes(Sequences):
    """A row is a sentence with gaps. Its `pieces` include the tokenizer's first and last tokens.

    Attributes:
        scored_places: The gaps at which a log-probability is wanted.
        answers: The piece whose log-probability that is, for each of them.
    """

    scored_places: Ragged
    answers: Ragged

    @classmethod
    def for_vectors(cls, pieces: Ragged, places: Ragged) -> Self:
        nothing = Ragged.empty(len(pieces))
        zeros = np.zeros(len(pieces), np.int64)
        return cls(
            pieces=pieces,
            vector_places=places,
            treatment=zeros,
            treated=nothing,
            hidden=nothing,
            first_source_row=zeros,
            scored_places=nothing,
            answers=nothing,
        )

    @classmethod
    def masking(cls, pieces: Ragged, places: Integers, stops: Integers, mask_id: int) -> Self:
        """Return untreated clozes, each of which asks for one piece of a sentence.

        Args:
            pieces: The sentences.
            places: For each, the place of the piece that is scored.
            stops: For each, the place up to which the pieces from that one on are masked.
            mask_id: The mask token.
        """
        gaps = Ragged.ranges(places, stops)
        with_gaps = pieces.values.copy()
        with_gaps[pieces.offsets[gaps.rows] + gaps.values] = mask_id
        scored = Ragged.ranges(places, places + 1)
        answers = scored.with_values(pieces.at(np.arange(len(pieces)), places))
        unscored = cls.for_vectors(pieces.with_values(with_gaps), Ragged.empty(len(pieces)))
        return replace(unscored, scored_places=scored, answers=answers)

    def place(self, budget: Budget, abilities: Abilities) -> PlacedSequences:
        """Give each distinct input a row, from the longest to the shortest.

        Padding has to be masked, so without that ability a pass has rows of only one length.
        """
        distinct, first_alike = self._distinct_inputs()
        rows = self[distinct]
        shapes = _shapes(rows.pieces.lengths, budget, pads=abilities.takes_masks)
        n_rows, lengths = np.array(shapes).T
        grid = Ragged.ranges(np.zeros(len(rows), np.int64), np.repeat(lengths, n_rows))  # Columns.

        # All of a row sees each of its pieces, and none of it sees its padding.
        nodes = grid.offsets[rows.pieces.rows] + rows.pieces.places
        pieces = np.zeros(len(grid.values), np.int64)
        pieces[nodes] = rows.pieces.values
        seen_until = np.zeros(len(grid.values), np.int64)
        seen_until[nodes] = rows.pieces.lengths[rows.pieces.rows]

        first_nodes = np.zeros(len(self), np.int64)
        first_nodes[distinct] = grid.offsets[:-1]
        first_nodes = first_nodes[first_alike]  # (clozes,)

        def nodes_at(places: Ragged) -> Ragged:
            return places.with_values(first_nodes[places.rows] + places.values)

        listed_nodes = grid.offsets[rows.treated.rows] + rows.treated.values
        treated_nodes, listing = np.unique(listed_nodes, return_index=True)
        treated_rows = rows.treated.rows[listing]
        return PlacedSequences(
            shapes=shapes,
            n_nodes=len(nodes),
            pieces=pieces,
            depths=grid.values,
            sequences=distinct[grid.rows],
            seen_until=seen_until,
            scored_nodes=nodes_at(self.scored_places),
            scored_pieces=self.answers.values,
            ended_nodes=Ragged.empty(len(self)),
            vector_nodes=nodes_at(self.vector_places).values,
            treated_nodes=treated_nodes,
            treatments=rows.treatment[treated_rows],
            source_rows=rows.first_source_row[treated_rows] + rows.treated.values[listing],
            hidden_columns=rows.hidden[treated_rows],
            plain_mask=_padding_mask,
        )

    def _distinct_inputs(self) -> tuple[Integers, Integers]:
        """Find the clozes that give the model the same input.

        Returns:
            The first cloze of each input, from the longest to the shortest; and for each cloze,
            the first that is like it.
        """
        inputs = zip(
            self.pieces.keys(),
            self.treated.keys(),
            self.hidden.keys(),
            self.treatment,
            self.first_source_row,
            strict=True,
        )
        firsts: dict[object, int] = {}
        first_alike = [firsts.setdefault(key, index) for index, key in enumerate(inputs)]
        distinct = np.fromiter(firsts.values(), np.int64)
        longest_first = np.argsort(-self.pieces.lengths[distinct], kind="stable")
        return distinct[longest_first], np.array(first_alike, np.int64)


def _shapes(lengths: Integers, budget: Budget, *, pads: bool) -> list[Shape]:
    """Cut rows of falling lengths into passes.

    A pass ends where its padding would cost more than another pass. Where shapes should recur,
    lengths are rounded up and passes are full.
    """
    is_fixed = pads and budget.pads_rows
    step = _FIXED_LENGTH_STEP if is_fixed else 1
    most_padding = PASS_OVERHEAD if pads else 0
    shapes = []
    start = 0
    while start < len(lengths):
        length = min(math.ceil(lengths[start] / step) * step, budget.max_length)
        most_rows = max(1, min(budget.max_pieces // length, budget.max_reads))
        padding = np.cumsum(length - lengths[start : start + most_rows])
        n_rows = len(padding)
        if not is_fixed:
            n_rows = int(np.searchsorted(padding, most_padding, side="right"))
        shapes.append(Shape(n_rows, length))
        start += n_rows
    return shapes


def _padding_mask(
    inputs: Inputs[Tensor], shape: Shape, window: int | None, dtype: torch.dtype
) -> Tensor:
    """Let a query see all of its row but the padding. A window reaches as far on both sides."""
    n_rows, length = shape
    is_padding = (inputs.seen_until == 0).view(n_rows, 1, 1, length)
    is_unseen = is_padding.expand(-1, -1, length, -1)
    if window:
        columns = torch.arange(length, device=is_unseen.device)
        is_unseen = is_unseen | ((columns - columns[:, None]).abs() > window)
    return is_unseen.to(dtype).mul_(torch.finfo(dtype).min)
