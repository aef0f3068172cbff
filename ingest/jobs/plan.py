"""A job's items with their words, read from the warehouse and cut into shards.

The whole plan is copied to scratch files first, so the job goes on whoever then holds the database.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import polars as pl

from agreebase.conditions import Condition
from agreebase.database.rows import fetch
from agreebase.database.sqltext import internal_sql
from agreebase.ingest.jobs.batching import ORIGIN, PlannedShard, choosing_conditions, shard_of
from agreebase.ingest.jobs.job import Job
from agreebase.runs import Run
from agreebase.warehouse import Warehouse

_NO_NUMBERS = pl.lit([], pl.List(pl.Int64))
_ITEMS_IN_A_FILE = 50_000
_VARIANTS_PER_ITEM = 10
"""About this many variants cost as much as the item that they branch from."""


class Plan:
    """The shards of one job.

    Args:
        warehouse: Where the items are. It is read only here, in the constructor.
        run: The run that the job is for.
        job: What to compute.
        shard_size: Gives the number of items in a shard that keeps so many layers.
        scratch: A folder that lasts as long as the job.

    Attributes:
        n_rows: The number of items, and of sentences that go with no item.
    """

    def __init__(
        self,
        warehouse: Warehouse,
        run: Run,
        job: Job,
        shard_size: Callable[[int], int],
        scratch: Path,
    ) -> None:
        self._run = run
        self._job = job
        self._scratch = scratch
        self._files: list[Path] = []
        items = _items_of(warehouse, job)
        sentences = _sentences_without_items(warehouse, job, items)
        self.n_rows = len(items) + len(sentences)
        for part in _parts(items, shard_size):
            self._save(_with_item_texts(warehouse, part, job, sees_suffix=run.sees_suffix))
        for part in _parts(sentences, shard_size):
            self._save(_with_sentence_texts(warehouse, part, job))

    def _save(self, part: pl.DataFrame) -> None:
        self._files.append(self._scratch / f"{uuid.uuid4().hex}.plan")
        with self._files[-1].open("wb") as file:
            part.write_ipc(file, compression="lz4")

    def shards(self) -> Iterator[PlannedShard]:
        """Yield each shard, building its batch only when it is asked for."""
        for path in self._files:
            with path.open("rb") as file:
                part = pl.read_ipc(file)
            for _, rows in part.group_by("shard", maintain_order=True):
                yield shard_of(rows, self._job, self._run)


def _items_of(warehouse: Warehouse, job: Job) -> pl.DataFrame:
    """Return the job's items, with the versions whose surprisal goes in the same pass.

    `wants_wrong` asks for an item's wrong version. `wants_sentence` asks for the sentence as it is
    written, of its first item. `is_asked` is false of an item that is here for those alone.
    """
    origins = warehouse.query(f"select sentence_id, {', '.join(ORIGIN)} from items")
    wrong_versions = job.versions.drop_nulls().select("item_id", wants_wrong=True)
    items = job.missing.with_columns(is_asked=True)
    items = items.join(wrong_versions, on="item_id", how="full", coalesce=True)
    is_first_of_sentence = pl.col("item_id") == pl.col("item_id").min().over("sentence_id")
    lacks_surprisal = pl.col("sentence_id").is_in(_written_sentences(job).implode())
    return items.join(origins, on="item_id").with_columns(
        pl.col("treatments", "layers").fill_null([]),
        pl.col("is_asked", "wants_wrong").fill_null(False),
        wants_sentence=is_first_of_sentence & lacks_surprisal,
    )


def _written_sentences(job: Job) -> pl.Series:
    return job.versions.filter(pl.col("item_id").is_null())["sentence_id"]


def _sentences_without_items(warehouse: Warehouse, job: Job, items: pl.DataFrame) -> pl.DataFrame:
    """Return the sentences that lack surprisal and have none of these items, as items of id 0."""
    written = _written_sentences(job)
    alone = written.filter(~written.is_in(items["sentence_id"].implode()))
    sentences = warehouse.query(
        "select sentence_id, dataset, source_id from sentences "
        "where sentence_id in (select unnest(?::bigint[]))",
        [alone.to_list()],
    )
    return sentences.with_columns(
        item_id=pl.lit(0, pl.Int64),
        phenomenon=pl.lit(None, pl.String),
        feature=pl.lit(None, pl.String),
        treatments=_NO_NUMBERS,
        layers=_NO_NUMBERS,
        is_asked=False,
        wants_sentence=True,
        wants_wrong=False,
    )


def _parts(items: pl.DataFrame, shard_size: Callable[[int], int]) -> list[pl.DataFrame]:
    """Cut the items into parts of whole shards, each of which fits in memory with its words."""
    if items.is_empty():
        return []
    items = _into_shards(items, shard_size).with_row_index()
    part = pl.col("index").first().over("shard") // _ITEMS_IN_A_FILE
    return items.with_columns(part=part).drop("index").partition_by("part", include_key=False)


def _into_shards(items: pl.DataFrame, shard_size: Callable[[int], int]) -> pl.DataFrame:
    """Sort the items, and number their shards in the column `shard`.

    A shard's items keep the same layers, and a sentence's items stay together. Datasets stay
    apart, so that removing one frees whole files.
    """
    n_layers = pl.col("layers").list.len()
    sizes = {n: shard_size(n) for n in items.select(n_layers.unique()).to_series()}
    items = items.sort("item_id", "sentence_id").with_row_index()
    items = items.with_columns(
        group=pl.col("index").min().over("dataset", "layers"),
        cost=1 + pl.col("treatments").list.len() // _VARIANTS_PER_ITEM,
    )
    items = items.sort("group", "sentence_id", "item_id")
    items = items.with_columns(cost_before=pl.col("cost").cum_sum().over("group") - pl.col("cost"))
    cost_before_sentence = pl.col("cost_before").first().over("group", "sentence_id")
    number_in_group = cost_before_sentence // n_layers.replace_strict(sizes)
    items = items.with_columns(shard=pl.struct("group", number_in_group).rle_id())
    return items.drop("index", "group", "cost", "cost_before")


def _with_sentence_texts(warehouse: Warehouse, part: pl.DataFrame, job: Job) -> pl.DataFrame:
    """Give sentences with no item the columns of `_with_item_texts`, with no word chosen."""
    with warehouse.read() as connection:
        connection.register("chosen", part.select("sentence_id").to_arrow())
        texts = fetch(connection, internal_sql("plan_sentences"))
    for n in range(len(choosing_conditions(job))):
        texts = texts.with_columns(_NO_NUMBERS.alias(f"words_{n}"), pl.lit("").alias(f"lacks_{n}"))
    part = part.join(texts, on="sentence_id", maintain_order="left")
    return part.with_columns(by_sentence=False)


def _with_item_texts(
    warehouse: Warehouse, part: pl.DataFrame, job: Job, *, sees_suffix: bool
) -> pl.DataFrame:
    """Add each item's texts and words, and what each condition makes of them."""
    texts = _read_for_items(warehouse, part, internal_sql("plan_items"))
    words = _chosen_words(warehouse, part, choosing_conditions(job), sees_suffix=sees_suffix)
    part = part.with_columns(by_sentence=pl.col("item_id").is_in(list(job.sentence_items)))
    part = part.join(texts, on="item_id", maintain_order="left")
    return part.join(words, on="item_id", maintain_order="left")


def _chosen_words(
    warehouse: Warehouse, part: pl.DataFrame, conditions: list[Condition], *, sees_suffix: bool
) -> pl.DataFrame:
    """Return a row for each item, with lists of its words' `char_start` and `char_end`.

    For the nth condition, `words_n` has the positions that it chooses. `lacks_n` is the reason why
    the item cannot take it, or "".
    """
    needs = [condition.needs(sees_suffix=sees_suffix) for condition in conditions]
    choices = [condition.words_sql(sees_suffix=sees_suffix) for condition in conditions]
    tests = list(choices)
    for by_reason in needs:
        tests += by_reason.values()
    column_of = {test: f"test_{n}" for n, test in enumerate(dict.fromkeys(tests))}

    # SQL from the warehouse runs apart, where it can reach no other file.
    untrusted = {
        sql for sql, condition in zip(choices, conditions, strict=True) if condition.is_stored
    }
    trusted = [test for test in column_of if test not in untrusted]
    words = _read_for_items(warehouse, part, _testing_words(trusted, column_of))
    if untrusted:
        others = _read_for_items(
            warehouse, part, _testing_words(untrusted, column_of), is_sealed=True
        )
        words = words.join(others, on=["item_id", "position", "char_start", "char_end"])

    columns = [pl.col("char_start", "char_end")]
    for n, (choice, by_reason) in enumerate(zip(choices, needs, strict=True)):
        reasons = [
            pl.when(~pl.col(column_of[test]).any()).then(pl.lit(reason))
            for reason, test in by_reason.items()
        ]
        columns.append(pl.col("position").filter(column_of[choice]).alias(f"words_{n}"))
        columns.append(pl.coalesce(*reasons, pl.lit("")).alias(f"lacks_{n}"))
    in_order = words.sort(pl.col("item_id") * 2**20 + pl.col("position"))  # One key sorts faster.
    return in_order.group_by("item_id").agg(columns)


def _testing_words(tests: Iterable[str], column_of: Mapping[str, str]) -> str:
    """Return SQL for the chosen items' words, with a true or false column for each test."""
    flags = "".join(f",\n    coalesce({test}, false) as {column_of[test]}" for test in tests)
    return internal_sql("plan_words", flags=flags)


def _read_for_items(
    warehouse: Warehouse, part: pl.DataFrame, sql: str, *, is_sealed: bool = False
) -> pl.DataFrame:
    """Run SQL that reads these items from the relation `chosen`."""
    bounds = {"first": part["item_id"].min(), "last": part["item_id"].max()}
    with warehouse.read(is_sealed=is_sealed) as connection:
        connection.register("chosen", part.select("item_id").to_arrow())
        return fetch(connection, sql, bounds)
