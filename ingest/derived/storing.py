"""The rows of one `derive`, written aside and then committed all at once."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from agreebase.database.rows import Staging, load_staged, table_schemas
from agreebase.database.sqltext import internal_sql
from agreebase.datasets import READ_INTO_ITEMS
from agreebase.ingest.derived.base import CannotDeriveError, Stimulus
from agreebase.ingest.derived.source import StoredItem, StoredSentence
from agreebase.ingest.phenomena.measures import item_columns
from agreebase.records import EXTRACTION_VERSION, Sentence, parse_feats
from agreebase.warehouse import Warehouse

_COUNTERS = ("file_id", "sentence_id", "item_id")


class DerivedRows:
    """The new rows of a derived dataset.

    It has a row of `files` for each of its source's, so that its items keep their language and are
    scored as their format is.

    Args:
        warehouse: Its datasets' lock must be held, since ids are given before they are committed.
        scratch: The folder in which the rows wait.
        source: The dataset that they are made from.
        dataset: The dataset that they go to.

    Attributes:
        source_files: The source's rows of `files`, by their id.
    """

    def __init__(self, warehouse: Warehouse, scratch: Path, source: str, dataset: str) -> None:
        self._dataset = dataset
        with warehouse.read() as connection:
            self._staging = Staging(scratch, table_schemas(connection))
        counters = dict(warehouse.query("select name, next_id from counters").rows())
        self._next_ids: dict[str, int] = {name: counters[name] for name in _COUNTERS}
        self._first_item_id = self._next_ids["item_id"]
        self._sentence_ids: dict[tuple[str, Any], int] = {}
        self._current: StoredSentence | None = None

        sql = "select * exclude (added_at) from files where dataset = ? order by file_id"
        self.source_files = {
            row["file_id"]: row for row in warehouse.query(sql, [source]).to_dicts()
        }
        own = {row["sha256"]: row["file_id"] for row in warehouse.query(sql, [dataset]).to_dicts()}
        self._file_ids = {
            file_id: own.get(row["sha256"]) or self._add_file(row)
            for file_id, row in self.source_files.items()
        }

    def _take_id(self, name: str) -> int:
        self._next_ids[name] += 1
        return self._next_ids[name] - 1

    def _add_file(self, row: dict[str, Any]) -> int:
        file_id = self._take_id("file_id")
        # A suite's own score compares its conditions, which a derived set does not keep whole.
        read_as = "derived" if row["format"] == "syntaxgym" else row["format"]
        changes = {"file_id": file_id, "dataset": self._dataset, "format": read_as}
        # Only the source's file can be checked against today's rules of reading.
        self._staging.add("files", row | changes | {"extraction_version": EXTRACTION_VERSION})
        return file_id

    def add_items(
        self,
        stored: StoredSentence,
        source: StoredItem,
        variants: Sequence[Stimulus],
        *,
        are_twins: bool,
    ) -> None:
        """Stage what one item has become."""
        language = self.source_files[stored.file_id]["language"]
        ids = [self._take_id("item_id") for _ in variants]
        for item_id, other_id, variant in zip(ids, reversed(ids), variants, strict=True):
            row = item_columns(variant.item, variant.sentence, language)
            row.update(
                dataset=self._dataset,
                item_id=item_id,
                sentence_id=self._sentence_id(stored, variant.sentence),
                source_id=stored.sentence.source_id,
                source_item_id=source.item_id,
                is_mirrored=variant.is_mirrored,
                twin_id=other_id if are_twins else None,
                extra=_own_columns(variant),
            )
            self._staging.add("items", row)

    def add_skip(self, stored: StoredSentence, source: StoredItem, why: CannotDeriveError) -> None:
        """Stage the reason why an item has become nothing."""
        row = {
            "dataset": self._dataset,
            "file_id": self._file_ids[stored.file_id],
            "source_id": stored.sentence.source_id,
            "item_id": source.item_id,
            "phenomenon": source.item.phenomenon,
            "feature": source.item.feature,
            "reason": why.reason,
            "detail": why.detail,
        }
        self._staging.add("agreebase_skips", row)

    def _sentence_id(self, stored: StoredSentence, sentence: Sentence) -> int:
        """Stage a sentence, unless another item of the same source sentence has."""
        if stored is not self._current:
            self._current = stored
            self._sentence_ids.clear()
        key = (sentence.text, sentence.tokens)
        if key in self._sentence_ids:
            return self._sentence_ids[key]

        sentence_id = self._sentence_ids[key] = self._take_id("sentence_id")
        names = {"dataset": self._dataset, "sentence_id": sentence_id}
        columns = {
            "source_id": sentence.source_id,
            "file_id": self._file_ids[stored.file_id],
            "ordinal": stored.ordinal,
            "text": sentence.text,
            "extra": sentence.extra,
            "region_of_interest": sentence.region_of_interest,
        }
        self._staging.add("sentences", names | columns)
        for word in sentence.tokens:
            feats = parse_feats(word.feats)
            marks = {"number": feats.get("number"), "gender": feats.get("gender")}
            self._staging.add("tokens", names | word._asdict() | marks)
        return sentence_id

    def commit(self, connection: DuckDBPyConnection) -> None:
        """Load all that was staged, in the caller's transaction."""
        self._staging.close()
        load_staged(connection, self._staging.folder)
        for statement in ("describe_items", "item_frequencies"):
            connection.execute(internal_sql(statement), {"first": self._first_item_id})
        for name, next_id in self._next_ids.items():
            connection.execute("update counters set next_id = ? where name = ?", [next_id, name])


def _own_columns(variant: Stimulus) -> dict[str, str]:
    """Return the file's columns, but for those that are also ours, and may no longer hold."""
    extra = variant.item.extra
    return {name: cell for name, cell in extra.items() if name.lower() not in READ_INTO_ITEMS}
