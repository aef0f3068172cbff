"""What an update of a dataset does to the control sets that `derive` made from it.

A derived item stays, with its results, while its source is as it was in words, marks and columns.
The others are deleted, so that the next `derive` makes them from the new version.
"""

from typing import NamedTuple

import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database.rows import fetch
from agreebase.database.schema import take_ids
from agreebase.derivations import Derivation
from agreebase.ingest.corpus.clusters import relate_derived_items
from agreebase.ingest.corpus.matching import match_survivors
from agreebase.ingest.corpus.stored_results import Losses, StoredResults
from agreebase.records import EXTRACTION_VERSION
from agreebase.result_views import store_result_view

_IS_GONE = "in (select id from agreebase_gone)"


class Followed(NamedTuple):
    """What a control set has lost: how many items, and which results."""

    n_gone: int
    losses: Losses


def follow_update(
    connection: DuckDBPyConnection, derivation: Derivation, altered_ids: pl.Series
) -> Followed:
    """Bring a control set into line with its source, in the caller's transaction.

    Args:
        connection: The source has its new version alone.
        derivation: The last call that added to the control set.
        altered_ids: The items that have kept their ids, but not all that they are derived by.
    """
    dataset = derivation.dataset
    altered = altered_ids.to_list()
    connection.execute(
        "delete from agreebase_skips where dataset = ? and run is null "
        "and item_id in (select unnest(?::bigint[]))",
        [dataset, altered],
    )
    survivors = fetch(
        connection,
        "select items.item_id, items.sentence_id, source.source_id from items "
        "inner join items as source on items.source_item_id = source.item_id "
        "where items.dataset = ? and source.item_id not in (select unnest(?::bigint[]))",
        [dataset, altered],
    )
    sentences, items = match_survivors(connection, dataset, survivors)
    results = StoredResults(connection, sentences, items)
    results.drop_untrue()
    connection.register("agreebase_gone", items.gone.to_arrow())
    connection.execute(f"delete from items where item_id {_IS_GONE}")
    connection.register("agreebase_gone", sentences.gone.to_arrow())
    for table in ("tokens", "sentences"):
        connection.execute(f"delete from {table} where sentence_id {_IS_GONE}")

    _take_places_of_sources(connection, derivation)
    relate_derived_items(connection, derivation)
    store_result_view(connection, dataset)
    results.finish()
    return Followed(len(items.gone), results.losses)


def _take_places_of_sources(connection: DuckDBPyConnection, derivation: Derivation) -> None:
    """Give a control set a copy of each of its source's files, and its rows their places there."""
    dataset = derivation.dataset
    copies = fetch(
        connection,
        "select file_id as original_id from files where dataset = ? order by file_id",
        [derivation.source],
    )
    first_id = take_ids(connection, "file_id", len(copies))
    copies = copies.with_columns(copy_id=first_id + pl.int_range(pl.len()))
    connection.register("agreebase_copies", copies.to_arrow())
    connection.execute("delete from files where dataset = ?", [dataset])
    connection.execute(
        """
        insert into files by name
        select files.* replace (
            copy_id as file_id,
            ? as dataset,
            ? as extraction_version,
            null as outdated,
            case when format = 'syntaxgym' then 'derived' else format end as format
        )
        from files inner join agreebase_copies on file_id = original_id
        """,
        [dataset, EXTRACTION_VERSION],
    )

    places = """(
        select item_id as origin_id, copy_id, ordinal, sentences.source_id from items
        inner join sentences using (sentence_id)
        inner join agreebase_copies on file_id = original_id
    ) as places"""
    for statement in (
        f"update items set source_id = places.source_id from {places} "
        "where source_item_id = origin_id and items.dataset = ?",
        "update sentences set file_id = copy_id, ordinal = places.ordinal, "
        f"source_id = places.source_id from items, {places} where source_item_id = origin_id "
        "and sentences.sentence_id = items.sentence_id and items.dataset = ?",
        f"update agreebase_skips set file_id = copy_id from {places} "
        "where item_id = origin_id and dataset = ?",
    ):
        connection.execute(statement, [dataset])
