"""The array code of scoring, against loops over Python's lists."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agreebase.ingest.arrays import Ragged, strings
from agreebase.ingest.models.devices import Budget
from agreebase.ingest.models.tokenization import Texts
from agreebase.ingest.models.tokenizer_setup import tokenizer_for
from agreebase.ingest.models.word_lists import WordListTokenizer
from agreebase.ingest.scoring.batches import UNMASKED
from agreebase.ingest.scoring.layout import Layout
from agreebase.ingest.scoring.sequences import Sequences
from agreebase.ingest.scoring.tree_rows import place_trees

from support import tiny

ROWS = st.lists(st.integers(0, 2), max_size=6)


def rows_of(lists):
    return [part.tolist() for part in np.split(lists.values, lists.offsets[1:-1])][: len(lists)]


@given(st.lists(st.tuples(ROWS, ROWS), min_size=1))
@settings(deadline=None)
def test_lists_equal_pythons(pairs):
    own, other = map(list, zip(*pairs, strict=True))
    lists = Ragged.of(own)
    assert rows_of(lists[np.arange(len(own))[::-1]]) == own[::-1]
    assert rows_of(lists.filter(lists.values > 0)) == [
        [value for value in row if value] for row in own
    ]
    assert lists.first(lists.values == 2).tolist() == [[*row, 2].index(2) for row in own]
    assert lists.equals(Ragged.of(other)).tolist() == [a == b for a, b in pairs]
    n_shared = [max(n for n in range(min(len(a), len(b)) + 1) if a[:n] == b[:n]) for a, b in pairs]
    assert lists.n_shared(Ragged.of(other)).tolist() == n_shared


@given(
    st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=30), min_size=1, max_size=40),
    st.sampled_from([16, 64, 1024]),
    st.booleans(),
    st.booleans(),
)
@settings(deadline=None)
def test_each_node_of_a_layout_sees_just_its_own_prefix(sequences, max_pieces, pads_rows, shares):
    """A stand-in for the model gives a piece a number that depends on all that its node sees, in order."""

    def logp(prefix, piece):
        return hash((*prefix, piece)) % 1000

    sequences = [[0, *own] for own in sequences]
    budget = Budget(
        max_pieces, max_reads=100, length_step=8, pads_rows=pads_rows, width=32, max_length=10**9
    )
    layout, found, start = (
        Layout(
            place_trees(Sequences.plain(Ragged.of(sequences), 1), budget, shares=shares), [UNMASKED]
        ),
        [],
        0,
    )
    for shape in layout.shapes:
        inputs = layout.inputs(start, shape)
        for node, piece in zip(
            inputs.reads[inputs.scored_reads], inputs.scored_pieces.tolist(), strict=True
        ):
            column = node % shape.length
            seen = [
                key for key in range(node - column, node + 1) if inputs.subtree_ends[key] > column
            ]
            assert inputs.depths[seen].tolist() == list(range(len(seen)))
            found.append(logp(inputs.pieces[seen].tolist(), piece))
        start += shape.n_rows * shape.length
    expected = [sum(logp(own[:at], own[at]) for at in range(1, len(own))) for own in sequences]
    assert layout.readings(np.array(found), np.zeros(0), {}).by_piece.sums.tolist() == expected


def texts_of(texts, originals):
    spans = [[word.span() for word in re.finditer(r"\w+['’]?|\S", own)] for own in originals]
    edges = (Ragged.of([[span[side] for span in own] for own in spans]) for side in (0, 1))
    return Texts(strings(texts), strings(originals), *edges)


@pytest.fixture(scope="module", params=["bytes", "sentencepiece", "lowercase"])
def tokenizer(request):
    return tokenizer_for(tiny.tokenizer(request.param), None, request.param)


PARTS = st.lists(
    st.sampled_from([" ", " ", " ", "  ", "a", "les", "amis", "é", "qu'", ",", "œ", "的", "\u00a0"])
).map("".join)


@given(st.lists(st.tuples(PARTS, PARTS, PARTS), min_size=1, max_size=5))
@settings(deadline=None)
def test_tokenising_only_a_new_ending_gives_the_pieces_of_the_whole_text(tokenizer, cases):
    originals, changed = ([case[0] + case[side] for case in cases] for side in (1, 2))
    texts = texts_of(changed, originals)
    spliced, whole = (
        tokenizer.encode_new_ends(texts, tokenizer.encode(texts_of(originals, originals))),
        tokenizer.encode(texts),
    )
    for column in ("ids", "starts", "ends"):
        assert rows_of(getattr(spliced, column)) == rows_of(getattr(whole, column))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("qu’il a vu, hier", "qu' il a vu , hier"),
        ("qu’il a vus, hier", "qu' il a vus , hier"),
        ("qu’il les a vu, hier", "qu' il les a vu , hier"),
        ("qu’il vu, hier", "qu' il vu , hier"),
        ("qu’il a vu, demain", "qu' il a vu , ?"),
    ],
)
def test_a_word_list_reads_a_changed_text_with_its_originals_words(text, expected):
    words = ["<s>", "?", "qu'", "il", "les", "a", "vu", "vus", ",", "hier"]
    pieces = WordListTokenizer(words, 0, 1).encode(texts_of([text], ["qu’il a vu, hier"]))
    assert [words[piece] for piece in pieces.ids.values[1:]] == expected.split()
