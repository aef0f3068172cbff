"""Which sentences and items of an edited file are those that the warehouse holds already.

Two are the same if a model is given the same of both. Where a file has several such copies, those
that are most alike in other ways go together, and the rest in the file's order.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database.rows import fetch
from agreebase.database.sqltext import internal_sql


@dataclass(frozen=True)
class Matches:
    """The stored and the new rows of one table, each with its `id` and its checksums.

    Attributes:
        kept: The stored rows that have a match. The match's columns end in `_new`.
        gone: The stored rows that have none.
        added: The new rows that have none.
    """

    kept: pl.DataFrame
    gone: pl.DataFrame
    added: pl.DataFrame

    def changed(self, *columns: str) -> pl.DataFrame:
        """Return the kept rows whose match differs in any of these columns."""
        differs = [pl.col(name).ne_missing(pl.col(f"{name}_new")) for name in columns]
        return self.kept.filter(pl.any_horizontal(differs))

    def final_ids(self, first_id: int) -> pl.DataFrame:
        """Return the `id` that each new row is to have, by its `staged_id`.

        That is its match's, or else the next from `first_id`.
        """
        next_ids = pl.int_range(first_id, first_id + len(self.added), dtype=pl.Int64)
        kept = self.kept.select("id", staged_id="id_new")
        return pl.concat([kept, self.added.select(id=next_ids, staged_id="id")])


def match_versions(
    connection: DuckDBPyConnection, file_ids: Collection[int], first_sentence_id: int
) -> tuple[Matches, Matches]:
    """Match the sentences of some stored files with the new ones, and then their items.

    Args:
        connection: It holds both versions.
        file_ids: The stored files.
        first_sentence_id: The new sentences are those from this id on.
    """
    parameters = {"file_ids": list(file_ids), "first": first_sentence_id}
    rows = fetch(connection, internal_sql("sentence_signatures"), parameters)
    is_new = pl.col("id") >= first_sentence_id
    sentences = _match(
        rows.filter(~is_new),
        rows.filter(is_new),
        same=["dataset", "as_read"],
        alike=["targets", "marks", "own_columns", "source_id"],
    )

    rows = fetch(connection, internal_sql("item_signatures"), parameters)
    is_new = pl.col("sentence_id") >= first_sentence_id
    stored_id = pl.col("sentence_id").replace(sentences.kept["id_new"], sentences.kept["id"])
    items = _match(
        rows.filter(~is_new),
        rows.filter(is_new).with_columns(stored_id),
        same=["sentence_id", "as_read"],
        alike=["phenomenon", "feature", "words"],
    )
    return sentences, items


def match_survivors(
    connection: DuckDBPyConnection, dataset: str, survivors: pl.DataFrame
) -> tuple[Matches, Matches]:
    """Return a dataset's sentences and items as if matched with a version that has only some.

    Args:
        connection: It holds the dataset.
        dataset: Its name.
        survivors: The `item_id` and `sentence_id` of each item that stays, and its new `source_id`.
    """
    files = fetch(connection, "select file_id from files where dataset = ?", [dataset])
    parameters = {"file_ids": files["file_id"].to_list(), "first": 2**62}
    sentences = fetch(connection, internal_sql("sentence_signatures"), parameters)
    items = fetch(connection, internal_sql("item_signatures"), parameters)
    renamed = survivors.select("source_id", id="sentence_id").unique()
    staying = sentences.join(renamed, "id", "semi").update(renamed, on="id")
    return (
        _match_by_id(sentences, staying),
        _match_by_id(items, items.join(survivors.select(id="item_id"), "id", "semi")),
    )


def _match_by_id(stored: pl.DataFrame, staying: pl.DataFrame) -> Matches:
    """Pair rows with their own later state. No row was staged for it, so `id_new` is null."""
    kept = stored.join(staying, "id", suffix="_new").with_columns(id_new=pl.lit(None, pl.Int64))
    return Matches(kept, gone=stored.join(staying, "id", "anti"), added=stored.clear())


def _match(
    stored: pl.DataFrame, new: pl.DataFrame, *, same: Sequence[str], alike: Sequence[str]
) -> Matches:
    """Pair rows that are equal in the columns `same`, and in as many as can be of `alike`."""
    kept = []
    for n_alike in range(len(alike), -1, -1):
        keys = [*same, *alike[:n_alike]]
        copy = pl.int_range(pl.len()).over(keys)
        pairs = stored.with_columns(copy=copy).join(
            new.with_columns(copy=copy),
            on=[*keys, "copy"],
            nulls_equal=True,
            coalesce=False,
            suffix="_new",
        )
        kept.append(pairs)
        stored = stored.filter(~pl.col("id").is_in(pairs["id"].implode()))
        new = new.filter(~pl.col("id").is_in(pairs["id_new"].implode()))
    return Matches(pl.concat(kept), gone=stored, added=new)
