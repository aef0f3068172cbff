"""The database is plain, documented, and readable with none of our code."""

import re

import duckdb
import numpy as np
import polars as pl

from agreebase.database import schema
from agreebase.database.sqltext import packaged
from agreebase.exporting import PUBLIC_RELATIONS


def test_plain_duckdb_reads_every_relation_of_a_moved_warehouse(studied):
    with duckdb.connect(studied.path, config={"autoload_known_extensions": False}) as connection:
        empty = {name for name in PUBLIC_RELATIONS if not connection.sql(f"from {name}").fetchall()}
        [(path, row)] = connection.sql(
            "select path, row_index from activation_refs "
            "where (sentence_id, position, layer) = (3, 2, 5)"
        ).fetchall()
        tags = connection.sql("select tags from duckdb_databases() where not internal").fetchall()
    assert empty <= {
        "skipped",
        "word_scores",
        "item_words",
        "word_frequencies",
        "responses",
        "reading_times",
    }
    assert "v1.2" in str(tags)
    vector = np.load(studied.path.parent / path, mmap_mode="r")[row]
    assert (vector == studied.activations("select 3 as sentence_id, 2 as position")).all()


def test_every_named_query_runs(studied):
    with studied.unchanging():
        empty = {name for name in packaged("queries") if studied.query(name).is_empty()}
    assert empty <= {
        "attributions",
        "comparisons",
        "component_effects",
        "directions",
        "learning_curve",
        "people_by_condition",
        "people_by_item",
        "people_correlations",
        "people_effects",
        "probes_custom",
        "response_counts",
        "skip_reasons",
        "suite_accuracy",
        "surprisal_gain",
        "target_scores",
        "transfer_custom",
        "unit_curves",
    }


def test_every_relation_and_column_has_a_comment(warehouse):
    uncommented = ("unmasked", *packaged("queries"))
    columns = f"(from duckdb_columns() where table_name not in {uncommented})"
    for catalog in (columns, "duckdb_tables()", "duckdb_views()"):
        rows = warehouse.query(f"select * from {catalog} where not internal")
        assert len(rows)
        assert rows.filter(pl.col("comment").is_null()).is_empty()


def test_no_view_has_what_another_version_of_duckdb_reads_otherwise():
    for name, definition in schema.definitions().items():
        assert not re.search(r"\bif\(", definition.sql), f"DuckDB 1.2 could not read {name}"
        # DuckDB 1.5 saves a list that is sorted by its own values as another call than 2.0 does.
        assert not re.search(r"list\((distinct )?(\w+) order by \2\)", definition.sql), name
