"""What a masked model computes: sentences in which some pieces are the mask token, and their rows in passes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from agreebase.ingest.arrays import Columns, Integers, Ragged
from agreebase.ingest.models.devices import Budget
from agreebase.ingest.scoring.layout import Placed
from agreebase.ingest.scoring.packing import PASS_OVERHEAD, Shape

_FIXED_LENGTH_STEP = 16


@dataclass(frozen=True)
class Clozes(Columns):
    pieces: Ragged
    """All that the model reads, with the tokenizer's own first and last tokens."""
    scored_places: Ragged
    answers: Ragged
    """The piece whose log-probability is wanted, at each of the scored places."""
    vector_places: Ragged
    treatment: Integers
    """Its place among the batch's treatments. It applies to the treated pieces alone."""
    treated: Ragged
    hidden: Ragged
    """The places of the pieces that a treated piece cannot attend to."""
    first_donor_row: Integers
    """As in `Sequences`."""

    @classmethod
    def for_vectors(cls, pieces: Ragged, places: Ragged) -> Self:
        nothing, zeros = Ragged.empty(len(pieces)), np.zeros(len(pieces), np.int64)
        return cls(pieces, nothing, nothing, places, zeros, nothing, nothing, zeros)

    @classmethod
    def masking(cls, pieces: Ragged, places: Integers, stops: Integers, mask_id: int) -> Self:
        """Each row asks for its piece at one place, which is masked with all that follow it before the stop."""
        every, masked, values = (
            np.arange(len(pieces)),
            Ragged.ranges(places, stops),
            pieces.values.copy(),
        )
        values[pieces.offsets[masked.rows] + masked.values] = mask_id
        scored = Ragged.ranges(places, places + 1)
        plain = cls.for_vectors(pieces.with_values(values), Ragged.empty(len(pieces)))
        return replace(
            plain, scored_places=scored, answers=scored.with_values(pieces.at(every, places))
        )


def place_clozes(clozes: Clozes, budget: Budget, *, pads: bool) -> Placed:
    """Clozes that give the model the same input share a row. Unless it `pads`, a pass has rows of one length."""
    lists = (own.keys() for own in (clozes.pieces, clozes.treated, clozes.hidden))
    inputs = zip(*lists, clozes.treatment, clozes.first_donor_row, strict=True)
    firsts: dict[object, int] = {}
    first_alike = np.array([firsts.setdefault(key, n) for n, key in enumerate(inputs)], np.int64)
    distinct = np.fromiter(firsts.values(), np.int64)
    distinct = distinct[np.argsort(-clozes.pieces.lengths[distinct], kind="stable")]
    rows = clozes[distinct]
    shapes = _shapes(rows.pieces.lengths, budget, pads=pads)

    n_rows, lengths = np.array(shapes).T
    columns = Ragged.ranges(np.zeros(len(rows), np.int64), np.repeat(lengths, n_rows))
    slots = columns.offsets[rows.pieces.rows] + rows.pieces.places
    pieces, subtree_ends = np.zeros((2, len(columns.values)), np.int64)
    pieces[slots], subtree_ends[slots] = rows.pieces.values, rows.pieces.lengths[rows.pieces.rows]
    starts = np.zeros(len(clozes), np.int64)
    starts[distinct] = columns.offsets[:-1]

    def nodes_at(places: Ragged) -> Ragged:
        return places.with_values(starts[first_alike][places.rows] + places.values)

    treated, first = np.unique(
        columns.offsets[rows.treated.rows] + rows.treated.values, return_index=True
    )
    return Placed(
        shapes=shapes,
        n_nodes=len(slots),
        pieces=pieces,
        depths=columns.values,
        subtree_ends=subtree_ends,
        scored_nodes=nodes_at(clozes.scored_places),
        scored_pieces=clozes.answers.values,
        ended_nodes=Ragged.empty(len(clozes)),
        vector_nodes=nodes_at(clozes.vector_places).values,
        treated_nodes=treated,
        treatments=rows.treatment[rows.treated.rows[first]],
        donor_rows=rows.first_donor_row[rows.treated.rows[first]] + rows.treated.values[first],
        hidden_columns=rows.hidden[rows.treated.rows[first]],
    )


def _shapes(lengths: Integers, budget: Budget, *, pads: bool) -> list[Shape]:
    """For rows from the longest to the shortest. A pass ends where its padding would cost more than another pass.

    Where shapes should recur, lengths are rounded up and passes are full.
    """
    is_fixed, shapes, start = pads and budget.pads_rows, [], 0
    step = _FIXED_LENGTH_STEP if is_fixed else 1
    while start < len(lengths):
        length = min(-(-int(lengths[start]) // step) * step, budget.max_length)
        padding = np.cumsum(
            length - lengths[start:][: max(1, min(budget.max_pieces // length, budget.max_reads))]
        )
        n_rows = (
            len(padding)
            if is_fixed
            else int(np.searchsorted(padding, PASS_OVERHEAD * pads, side="right"))
        )
        shapes.append(Shape(n_rows, length))
        start += n_rows
    return shapes
