"""Making warehouses once, and comparing what they hold."""

import os
import shutil
from pathlib import Path

import polars as pl
from filelock import FileLock
from polars.testing import assert_frame_equal

from agreebase import Warehouse
from agreebase.conditions import SAME_AS_OTHERS
from agreebase.integrity import check


def results(folder):
    warehouse = Warehouse(Path(folder, "agreebase.duckdb"))
    assert check(warehouse).is_empty()
    assert len(list(warehouse.store.root.glob("runs/*/*/*"))) == len(
        warehouse.query("from activation_files")
    ), "no leftovers"
    queries = [
        "from sentences",
        "from tokens",
        "select * exclude (extra) from items",
        # Format 5 scored the control even where it is none, and earlier formats lack some columns.
        "select * exclude (n_pieces_correct, n_pieces_wrong, has_tried_sentences) from scores "
        "where condition != 'mask_random' "
        "or item_id in (select item_id from items where random_order[3])",
        f"from skipped where reason != '{SAME_AS_OTHERS}'",
        "from probe_scores",
        "from probe_outcomes",
    ]
    with warehouse.read() as connection:
        found = [connection.sql(f"{query} order by all").pl() for query in queries]
    words = warehouse.query(
        "select sentence_id, position from activation_refs where layer = 3 order by all"
    )
    return [*found, words, pl.DataFrame(warehouse.activations(words))] if len(words) else found


def assert_same(first, *others):
    expected = results(first)
    for folder in others:
        for one, other in zip(expected, results(folder), strict=True):
            assert_frame_equal(one, other, abs_tol=1e-3, rel_tol=2e-3)


def made_once(tmp_path_factory, name, make):
    """Return a folder that `make` has filled, once for all of pytest's processes."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.with_suffix(".done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            folder.with_suffix(".done").touch()
    return folder
