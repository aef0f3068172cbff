"""A reason is stored once for an item, and `skipped` still has a row for each run and mask."""

import random
from pathlib import Path

import polars as pl
import pytest

from agreebase.ingest import add, ingest
from agreebase.removal import remove_dataset, remove_run
from agreebase.skips import fold_mask_skips

from support.planted import plant, stimuli

ROWS = "from skipped order by all"
SLOW_REASONS = (
    "select dataset, run, phenomenon, feature, experiment, "
    "case when experiment is null then condition end, reason, count(*) from skipped "
    "group by all order by all"
)


def n_rows(warehouse, table):
    return warehouse.query(f"select count(*) from {table}").item()


def store_at_random(warehouse, run, item_ids, generator):
    """Store some skips of these items unfolded, of every kind."""
    kinds = [("a", None), ("b", None), ("c", None), (None, None), ("a", "words")]
    rows = [
        (item_id, condition, experiment, generator.choice(["this", "this", "that"]))
        for item_id in item_ids
        for condition, experiment in kinds
        if generator.random() < 0.7
    ]
    frame = pl.DataFrame(rows, ["item_id", "condition", "experiment", "reason"], orient="row")
    with warehouse.write() as connection:
        connection.register("chosen", frame.to_arrow())
        connection.execute(
            "insert into agreebase_skips by name "
            "select chosen.*, ? as run, dataset, source_id, phenomenon, feature "
            "from chosen inner join items using (item_id)",
            [run],
        )


@pytest.mark.slow
def test_folding_and_removing_leave_just_the_rows_that_plain_storage_would(warehouse):
    add(warehouse, stimuli(3), dataset="one", language="en")
    add(warehouse, stimuli(4), dataset="two", language="en")
    generator = random.Random(0)
    for run, item_ids in (("x", range(1, 18)), ("y", range(1, 29)), ("x", range(18, 29))):
        plant(warehouse, [None], run)
        store_at_random(warehouse, run, item_ids, generator)
        expected = warehouse.query(ROWS)
        with warehouse.write() as connection:
            fold_mask_skips(connection, run)
        assert warehouse.query(ROWS).equals(expected)
    under_masks = expected.filter(pl.col("condition").is_not_null(), pl.col("experiment").is_null())
    assert n_rows(warehouse, "agreebase_skips") == len(expected) - len(under_masks)
    assert n_rows(warehouse, "agreebase_item_skips") == under_masks.n_unique(["item_id", "reason"])
    reasons = warehouse.query("from skip_reasons order by all")
    assert reasons.rows() == warehouse.query(SLOW_REASONS).rows()

    remove_run(warehouse, "x")
    remove_dataset(warehouse, "one")
    assert warehouse.query(ROWS).equals(expected.filter(run="y", dataset="two"))
    remove_run(warehouse, "y")
    assert n_rows(warehouse, "agreebase_item_skips") == 0


@pytest.mark.slow
def test_a_second_run_stores_no_reason_again_and_counts_and_resumes_as_the_first(
    warehouse, model_folder
):
    lines = [f"The key to room {number} {{is|are}} here" for number in range(10)]
    Path("pairs.csv").write_text("\n".join(["sentence", *lines]))
    add(warehouse, "pairs.csv")
    first = ingest(warehouse, model_folder(), run="first", layers="none")
    assert first.skipped.total() == 6 * 10
    # No controller, no relativizer, and no known attractors.
    assert n_rows(warehouse, "agreebase_item_skips") == 3 * 10
    assert n_rows(warehouse, "agreebase_skip_ranges") == 6

    options = {"run": "second", "layers": "none"}
    begun = ingest(warehouse, model_folder(), conditions="none,mask_both", limit=4, **options)
    of_second = warehouse.query("select condition, item_id from skipped where run = 'second'")
    assert sorted(of_second.rows()) == [("mask_both", item_id) for item_id in (1, 2, 3, 4)]
    rest = ingest(warehouse, **options)
    assert begun.skipped + rest.skipped == first.skipped
    assert ingest(warehouse, **options).n_items == 0
    assert n_rows(warehouse, "agreebase_item_skips") == 3 * 10
    assert n_rows(warehouse, "skipped") == 2 * 6 * 10
