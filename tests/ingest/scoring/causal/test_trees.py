"""Trees in the rows of passes, with a stand-in for the model."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from agreebase.ingest.arrays import Ragged
from agreebase.ingest.models.devices import Budget
from agreebase.ingest.models.facts import Abilities
from agreebase.ingest.scoring.batches import UNMASKED
from agreebase.ingest.scoring.causal.trees import CausalSequences
from agreebase.ingest.scoring.layout import Layout


def logp(prefix, piece):
    """Return a number that depends on all that the piece's node sees, in order."""
    return hash((*prefix, piece)) % 1000


def run_pass(inputs, shape):
    found = []
    nodes = inputs.reads[inputs.scored_reads]
    for node, piece in zip(nodes, inputs.scored_pieces.tolist(), strict=True):
        column = node % shape.length
        seen = [key for key in range(node - column, node + 1) if inputs.seen_until[key] > column]
        assert inputs.depths[seen].tolist() == list(range(len(seen)))
        found.append(logp(inputs.pieces[seen].tolist(), piece))
    return found


@given(
    st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=30), min_size=1, max_size=40),
    st.sampled_from([16, 64, 1024]),
    st.booleans(),
    st.booleans(),
)
@settings(deadline=None)
def test_each_node_of_a_layout_sees_just_its_own_prefix(texts, max_pieces, pads_rows, takes_trees):
    texts = [[0, *text] for text in texts]
    budget = Budget(
        max_pieces, max_reads=100, length_step=8, pads_rows=pads_rows, width=32, max_length=10**9
    )
    sequences = CausalSequences.plain(Ragged.of(texts), first_scored=1)
    layout = Layout(sequences.place(budget, Abilities(takes_trees=takes_trees)), [UNMASKED])
    found = []
    start = 0
    for shape in layout.shapes:
        found += run_pass(layout.inputs(start, shape), shape)
        start += shape.size
    sums = layout.readings(np.array(found), np.zeros(0), {}).by_piece.sums
    for text, total in zip(texts, sums, strict=True):
        assert total == sum(logp(text[:place], text[place]) for place in range(1, len(text)))
