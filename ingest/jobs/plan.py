"""From a job's items in the warehouse to batches for workers.

The whole plan is copied to scratch files first, so that the job goes on whoever then holds the database.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from agreebase.conditions import Condition
from agreebase.database.results import fetch
from agreebase.database.sqltext import internal_sql
from agreebase.ingest.arrays import Flags, Integers, Ragged, Strings, strings
from agreebase.ingest.jobs.donors import donor_numbers, donors_of, integers_of, with_a_match
from agreebase.ingest.jobs.job import Job
from agreebase.ingest.jobs.versions import carriers, versions_of
from agreebase.ingest.scoring.batches import Batch, Items, Variants
from agreebase.runs import Run
from agreebase.store.shards import ItemKey
from agreebase.warehouse import Warehouse

ORIGIN = ("item_id", "dataset", "source_id", "phenomenon", "feature")
"""The columns that name an item in `skipped`."""
NO_SUCH_WORD = "the item has no such word where the model would read it"

_NOTHING = pl.lit([], pl.List(pl.Int64))
_ITEMS_AT_ONCE = 50_000
_VARIANTS_PER_TRUNK = 10
"""About as many branches cost as much as an item's trunk."""


@dataclass(frozen=True)
class PlannedShard:
    batch: Batch
    origins: pl.DataFrame
    """Of `ORIGIN`: a row for each of the batch's items, which are all of one dataset."""
    ruled_out: pl.DataFrame
    """The variants that no model need see: `item` and `treatment` as in a batch, and the `reason`."""
    keys: list[ItemKey]
    """The batch's items, as the warehouse has them."""
    is_asked: Flags
    """False of the items that are here only for the surprisal of their words."""


class Plan:
    def __init__(
        self,
        warehouse: Warehouse,
        run: Run,
        job: Job,
        shard_size: Callable[[int], int],
        scratch: Path,
    ) -> None:
        """`shard_size` gives the items in a shard that keeps this many layers."""
        self._run, self._job, self._files = run, job, []
        self._conditions = [
            condition for condition in job.conditions if condition.predicate != "false"
        ]
        items, alone = carriers(
            job, warehouse.query(f"select sentence_id, {', '.join(ORIGIN)} from items")
        )
        self.n_rows = len(items) + len(alone)
        for rows, describe in (
            (items, self._described),
            (_as_items(warehouse, alone), self._described_alone),
        ):
            for part in _parts(rows, shard_size):
                self._files.append(scratch / f"{uuid.uuid4().hex}.plan")
                with self._files[-1].open("wb") as file:
                    describe(warehouse, part).write_ipc(file, compression="lz4")

    def _described_alone(self, warehouse: Warehouse, part: pl.DataFrame) -> pl.DataFrame:
        """With each sentence's text and words. No condition chooses any."""
        with warehouse.read() as connection:
            connection.register("chosen", part.select("sentence_id").to_arrow())
            texts = fetch(connection, internal_sql("plan_sentences"))
        for n in range(len(self._conditions)):
            texts = texts.with_columns(_NOTHING.alias(f"words_{n}"), pl.lit("").alias(f"lacks_{n}"))
        return part.join(texts, on="sentence_id", maintain_order="left").with_columns(
            by_sentence=False
        )

    def _described(self, warehouse: Warehouse, part: pl.DataFrame) -> pl.DataFrame:
        """With each item's texts and words; and for each condition, the words that it chooses or what is lacking."""
        reach = {"sees_suffix": self._run.sees_suffix}
        needs_of = {condition: condition.needs(**reach) for condition in self._conditions}
        words_of = {condition: condition.words_sql(**reach) for condition in self._conditions}
        needs = {
            test: f"need_{n}"
            for n, test in enumerate({t for own in needs_of.values() for t in own.values()})
        }
        flags = needs | {sql: f"hides_{n}" for n, sql in enumerate(words_of.values())}
        bounds = {"first": part["item_id"].min(), "last": part["item_id"].max()}

        def read(sql: str, *, is_sealed: bool) -> pl.DataFrame:
            with warehouse.read(is_sealed=is_sealed) as connection:
                connection.register("chosen", part.select("item_id").to_arrow())
                return fetch(connection, sql, bounds)

        def flagged(tests: Iterable[str], *, is_sealed: bool) -> pl.DataFrame:
            selected = "".join(f",\n    coalesce({sql}, false) as {flags[sql]}" for sql in tests)
            return read(internal_sql("plan_words", flags=selected), is_sealed=is_sealed)

        stored = {sql for condition, sql in words_of.items() if condition.is_stored}
        texts = read(internal_sql("plan_items"), is_sealed=False)
        words = flagged([sql for sql in flags if sql not in stored], is_sealed=False)
        if stored:
            words = words.join(
                flagged(stored, is_sealed=True),
                on=["item_id", "position", "char_start", "char_end"],
            )
        columns = [pl.col("char_start", "char_end")]
        for n, condition in enumerate(self._conditions):
            lacks = [
                pl.when(~pl.col(needs[test]).any()).then(pl.lit(reason))
                for reason, test in needs_of[condition].items()
            ]
            chosen = pl.col("position").filter(flags[words_of[condition]])
            columns += [
                chosen.alias(f"words_{n}"),
                pl.coalesce(*lacks, pl.lit("")).alias(f"lacks_{n}"),
            ]
        by_item = (
            words.sort(pl.col("item_id") * 2**20 + pl.col("position"))
            .group_by("item_id")
            .agg(columns)
        )
        part = part.with_columns(
            by_sentence=pl.col("item_id").is_in(list(self._job.sentence_items))
        )
        return part.join(texts, on="item_id", maintain_order="left").join(
            by_item, on="item_id", maintain_order="left"
        )

    def shards(self) -> Iterator[PlannedShard]:
        for path in self._files:
            with path.open("rb") as file:
                part = pl.read_ipc(file)
            for _, rows in part.group_by("shard", maintain_order=True):
                yield self._planned(rows)

    def _planned(self, rows: pl.DataFrame) -> PlannedShard:
        items = Items(
            item_id=integers_of(rows["item_id"]),
            sentence_id=integers_of(rows["sentence_id"]),
            text=_strings(rows["text"]),
            wrong_form=_strings(rows["wrong_form"]),
            wrong_text=_strings(rows["wrong_text"]),
            target_position=integers_of(rows["target_position"]),
            target_end_position=integers_of(rows["target_end_position"]),
            word_starts=_lists(rows["char_start"]),
            word_ends=_lists(rows["char_end"]),
        )
        wrong_sides = (rows[name].replace("", None) for name in ("wrong_form", "wrong_text"))
        keys = list(
            zip(rows["item_id"], rows["sentence_id"], rows["text"], *wrong_sides, strict=True)
        )
        items = _with_wrong_texts(items, np.flatnonzero(rows["by_sentence"]))
        versions = versions_of(
            items, rows["wants_sentence"].to_numpy(), rows["wants_wrong"].to_numpy()
        )
        has_target = ~rows["needs_suffix"].to_numpy() | self._run.sees_suffix
        items = replace(items, target_position=items.target_position * has_target)
        job, wanted = self._job, _lists(rows["treatments"])
        words, reason = self._words(rows, wanted.rows, wanted.values)
        donors = None if job.donors is None else donors_of(items, job.donors)
        if donors is not None:
            words = with_a_match(
                words, wanted.rows, donor_numbers(job.treatments)[wanted.values], donors
            )
        if job.experiment:
            reason[(reason == "") & (words.lengths == 0)] = NO_SUCH_WORD
        variants, is_out = Variants(wanted.rows, wanted.values, words), reason != ""
        batch = Batch(
            items=items,
            variants=variants[~is_out],
            treatments=job.treatments,
            layers=rows["layers"][0].to_list(),
            judges_baselines=bool(job.experiment),
            versions=versions,
            context=self._run.context,
            pll=self._run.pll,
            donors=donors,
        )
        ruled_out = {
            "item": wanted.rows[is_out],
            "treatment": wanted.values[is_out],
            "reason": reason[is_out].tolist(),
        }
        origins = rows.select(ORIGIN).with_columns(pl.col("item_id").replace(0, None))
        left_out = pl.DataFrame(ruled_out, schema_overrides={"reason": pl.String})
        return PlannedShard(batch, origins, left_out, keys, rows["is_asked"].to_numpy())

    def _words(
        self, rows: pl.DataFrame, item: Integers, treatment: Integers
    ) -> tuple[Ragged, Strings]:
        """For each variant: the words to treat, and what the item lacks for that.

        Both are picked from one table, which has the choices of each condition for all items, then those of each
        treatment that is the same for all.
        """
        numbers, n_chosen = range(len(self._conditions)), len(self._conditions) * len(rows)
        sources: Sequence[Condition | int] = self._job.words
        fixed = Ragged.of([[source] if isinstance(source, int) else [] for source in sources])
        words = Ragged.concatenate([*(_lists(rows[f"words_{n}"]) for n in numbers), fixed])
        lacks = np.concatenate(
            [*(_strings(rows[f"lacks_{n}"]) for n in numbers), strings([""] * len(fixed))]
        )
        places = {condition: n for n, condition in enumerate(self._conditions)}
        number = np.array(
            [-1 if isinstance(own, int) else places.get(own, -1) for own in sources], np.int64
        )[treatment]
        picks = np.where(number < 0, n_chosen + treatment, number * len(rows) + item)
        return words[picks], lacks[picks]


def _with_wrong_texts(items: Items, rows: Integers) -> Items:
    """Give these rows a whole wrong sentence: their text, with the wrong form in the target's place."""
    starts = items.word_starts.at(rows, items.target_position[rows] - 1)
    ends = items.word_ends.at(rows, items.target_end_position[rows] - 1)
    wrong_texts = items.wrong_text.copy()
    for row, start, end in zip(rows, starts, ends, strict=True):
        wrong_texts[row] = items.text[row][:start] + items.wrong_form[row] + items.text[row][end:]
    return replace(items, wrong_text=wrong_texts)


def _as_items(warehouse: Warehouse, sentence_ids: pl.Series) -> pl.DataFrame:
    """Sentences that go with no item, in the columns of `carriers`."""
    sql = "select sentence_id, dataset, source_id from sentences where sentence_id in (select unnest(?::bigint[]))"
    unknown = pl.lit(None, pl.String)
    return warehouse.query(sql, [sentence_ids.to_list()]).with_columns(
        item_id=pl.lit(0, pl.Int64),
        phenomenon=unknown,
        feature=unknown,
        treatments=_NOTHING,
        layers=_NOTHING,
        is_asked=False,
        wants_sentence=True,
        wants_wrong=False,
    )


def _parts(items: pl.DataFrame, shard_size: Callable[[int], int]) -> list[pl.DataFrame]:
    """Whole shards, as many as are described at once."""
    if items.is_empty():
        return []
    part = pl.col("index").first().over("shard") // _ITEMS_AT_ONCE
    items = _into_shards(items, shard_size).with_row_index()
    return items.with_columns(part=part).drop("index").partition_by("part", include_key=False)


def _into_shards(items: pl.DataFrame, shard_size: Callable[[int], int]) -> pl.DataFrame:
    """Sort the items and number their shards.

    A shard's items keep the same layers. A sentence's stay together, and datasets apart, so that removing one
    frees whole files.
    """
    kind, n_layers = ["dataset", "layers"], pl.col("layers").list.len()
    sizes = {n: shard_size(n) for n in items.select(n_layers.unique()).to_series()}
    weight = 1 + pl.col("treatments").list.len() // _VARIANTS_PER_TRUNK
    items = (
        items.sort("item_id", "sentence_id")
        .with_row_index()
        .with_columns(kind=pl.col("index").min().over(kind), weight=weight)
    )
    items = items.sort("kind", "sentence_id", "item_id").with_columns(
        before=pl.col("weight").cum_sum().over("kind") - pl.col("weight")
    )
    number = pl.col("before").first().over("kind", "sentence_id") // n_layers.replace_strict(sizes)
    return items.with_columns(shard=pl.struct("kind", number).rle_id()).drop(
        "index", "kind", "weight", "before"
    )


def _strings(column: pl.Series) -> Strings:
    return strings(column.to_list())


def _lists(column: pl.Series) -> Ragged:
    values = column.explode(empty_as_null=False)
    return Ragged.of_lengths(integers_of(values), integers_of(column.list.len()))
