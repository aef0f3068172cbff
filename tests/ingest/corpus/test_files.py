"""Data frames, which are added as files are."""

from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from agreebase.ingest import add
from agreebase.removal import remove_dataset

from support.diagnostics import refused
from support.planted import stimuli


@pytest.mark.slow
def test_a_data_frame_is_added_as_its_file_is(warehouse):
    rows = stimuli(2, freq=[1.5, None] * 4, note=['=a, "b"\nc'] * 8)
    rows.write_csv("file.csv")
    add(warehouse, "file.csv", language="en")
    add(warehouse, rows, language="en")
    add(warehouse, rows.to_pandas().set_index("frame"), dataset="pandas", language="en")
    assert add(warehouse, rows.lazy())[0].is_repeat
    with refused("changed-data-frame"):
        add(warehouse, rows.head(3))
    found = warehouse.query(
        "select dataset, wrong_text, extra from items order by item_id", unpack_extra=True
    )
    first, *others = found.partition_by("dataset", include_key=False)
    assert len(others) == 2
    for other in others:
        assert_frame_equal(first, other)
    for dataset in ("stimuli", "pandas"):
        remove_dataset(warehouse, dataset)
    assert not list(warehouse.store.root.glob("frames/*"))


def test_a_column_of_a_type_that_csv_lacks_is_saved_as_text(warehouse):
    rows = stimuli(1).select("sentence").head(1)
    rows = rows.with_columns(
        ratings=pl.Series([[1.5, float("nan")]]),
        cost=pl.Series([{"whole": Decimal(3), "part": Decimal("0.5")}]),
        group=pl.Series(["é"], dtype=pl.Categorical),
    )
    add(warehouse, rows, language="en")
    stored = warehouse.query("select extra['ratings'], extra['cost'], extra['group'] from items")
    assert stored.row(0) == ("[1.5, null]", '{"whole": 3, "part": 0.5}', "é")


def test_a_data_frame_with_no_rows_is_refused(warehouse):
    with refused("empty-data-frame"):
        add(warehouse, stimuli(1).head(0))
