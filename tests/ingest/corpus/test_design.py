"""Declaring a dataset's design."""

import polars as pl

from agreebase.datasets import Design, stored_designs
from agreebase.ingest import add

from support.diagnostics import codes, refused
from support.planted import stimuli


def test_add_reports_empty_and_uneven_cells(warehouse, cli):
    rows = stimuli(5).filter((pl.col("a") == "x") | (pl.col("b") == "p")).slice(1)
    rows.rename({"a": "Condition"}).write_csv("s.csv")
    told = cli("add", "s.csv", "--factors", "condition, b", "--within", "frame", "--language", "en")
    assert "extra.Condition (x, y) × b (p, q), within 5 frames" in told.stdout
    assert "3 cells of 4 to 5 items" in told.stdout
    assert told.codes == ["empty-cells", "uneven-cells", "incomplete-frames"]
    assert "empty: extra.Condition = y and b = q" in told.stderr
    assert "x and b = p has 4 items" in told.stderr

    (again,) = add(warehouse, "s.csv", factors="")
    assert "cells" not in again.design.description
    assert stored_designs(warehouse) == {"s": Design((), "frame")}


def test_levels_that_look_like_slips_are_warned_of(warehouse):
    rows = stimuli(1, a=["x", "X", "NA", None], b=["p"] * 4, frame=[1, 2, 3, None])
    (file,) = add(warehouse, rows, factors=["a", "b"], within="frame", language="en")
    assert codes(file.design.warnings) == [
        "missing-level",
        "missing-frame",
        "placeholder-level",
        "levels-spelt-alike",
        "too-few-levels",
        "unshared-frames",
    ]


def test_a_wrong_design_adds_nothing(warehouse):
    with refused("unknown-column") as raised:
        add(warehouse, stimuli(2), within="frames", language="en")
    assert "'frames'. Did you mean frame?" in str(raised.value)
    with refused("frame-is-a-factor"):
        add(warehouse, stimuli(2), factors="a", within="a", language="en")
    assert warehouse.query("from items").is_empty()
