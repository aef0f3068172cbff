"""Which column a name means, and what type it has."""

import polars as pl
import pytest

from agreebase.analyses import contrast, slice_accuracy, slice_sql
from agreebase.ingest import add, ingest

from support.diagnostics import Listener, refused
from support.planted import plant, stimuli


@pytest.fixture
def clashing(warehouse):
    """Eight items whose file has columns with the names of ours."""
    columns = {
        "score": [1, 2] * 4,
        "Family": ["f", "g"] * 4,
        "cluster_id": [7] * 8,
        "distance": [0.5] * 8,
        "mean_margin": [100] * 8,
        "freq": [9, 10, 20, 100] * 2,
    }
    add(warehouse, stimuli(2, **columns), language="en")
    plant(warehouse, range(8))
    return warehouse


def test_a_name_that_both_have_is_refused_until_the_user_says_whose_it_is(clashing):
    for options in ({"by": "family"}, {"where": "score > 1"}, {"within": "cluster_id"}):
        with refused("ambiguous-column"):
            slice_accuracy(clashing, **options)
    with refused("ambiguous-column") as raised:
        slice_sql(clashing, "upper(family)")
    assert "extra.Family" in str(raised.value)

    theirs = slice_accuracy(clashing, where="extra.score > 1")
    assert theirs["score", "n", "n_frames"].row(0) == ("target", 4, 4)
    both = slice_accuracy(clashing, "extra.family, predictions.family")
    assert both["extra.Family", "predictions.family"].rows() == [("f", "model"), ("g", "model")]
    assert slice_accuracy(clashing, within="extra.cluster_id")["n_frames"].item() == 1


def test_a_name_that_is_always_ours_is_said_to_be_so_even_in_an_error(clashing):
    listener = Listener()
    slice_accuracy(clashing, "distance", where="distance > 0", progress=listener)
    assert listener.codes == ["column-is-ours"]
    with refused("one-level") as raised:
        contrast(clashing, "distance")
    assert listener.notes[0] in str(raised.value)


def test_a_sources_column_never_takes_the_name_of_a_figure(clashing):
    rows = slice_accuracy(clashing, "mean_margin")
    assert rows["extra.mean_margin", "mean_margin"].row(0) == (100, 3.5)


def test_a_column_of_numbers_is_text_only_through_the_map(clashing):
    with refused("failed-expression") as raised:
        slice_accuracy(clashing, where="freq like '1%'")
    assert "extra['freq']" in str(raised.value)
    rows = slice_accuracy(clashing, "freq", where="extra['freq'] like '1%'")
    assert rows["freq"].to_list() == [10, 100]


def test_a_word_is_named_by_its_place(filled):
    plant(filled, range(24))
    expected = filled.query(
        "select upos, count(*) from item_tokens where from_target = -1 group by all"
    )
    rows = slice_accuracy(filled, "upos@target-1")
    assert dict(rows["upos@target-1", "n"].rows()) == dict(expected.rows())
    with refused("unknown-column"):
        slice_accuracy(filled, "colour")


@pytest.mark.slow
def test_a_files_column_named_grammaticality_can_be_a_declared_factor(warehouse, model_folder):
    rows = []
    for noun in ("cat", "dog", "bird"):
        rows.append((f"The {noun} {{sleeps}} here.", "good", noun))
        rows.append((f"The {noun}s {{sleeps}} here.", "bad", noun))
    sentences = pl.DataFrame(rows, ["sentence", "grammaticality", "frame"], orient="row")
    design = {"factors": "grammaticality", "within": "frame"}
    add(warehouse, sentences, format="sentences", language="en", **design)
    ingest(warehouse, model_folder(), layers="none", surprisal=True)
    effect = contrast(warehouse, measure="surprisal").row(-1, named=True)
    assert (effect["term"], effect["level"], effect["n"]) == ("grammaticality", "good", 6)
