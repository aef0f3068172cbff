"""From items in the warehouse to orders for workers.

The whole plan is copied to scratch files first, so that the job goes on whoever then holds the database.
"""

import itertools
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from agreebase.database.connections import fetch
from agreebase.ingest.jobs.workers import Order
from agreebase.ingest.scoring.tasks import Answer, Omission, Task, Variant
from agreebase.masks import Condition
from agreebase.warehouse import Warehouse

_ITEMS_AT_ONCE = 50_000
_VARIANTS_PER_TRUNK = 10
"""About as many branches cost as much as an item's trunk."""
_ORIGIN = ("item_id", "dataset", "source_id", "phenomenon", "feature")

_DESCRIBE = """
with words as (
    select item_id, list_sort(list([position, char_start, char_end])) as spans{choices}
    from item_tokens
    where item_id between $first and $last and item_id in (select item_id from chosen)
    group by item_id
)

select
    words.*, dataset, source_id, phenomenon, feature, text,
    target_position, target_end_position, wrong_form, wrong_text
from words
inner join items using (item_id)
inner join (select sentence_id, text from sentences) using (sentence_id)
"""


class Plan:
    """Items with all that a worker needs, and the words that each condition chooses in them."""

    def __init__(
        self, warehouse: Warehouse, chosen: pl.DataFrame, conditions: Sequence[Condition], scratch: Path
    ) -> None:
        """`chosen` has `item_id`, `sentence_id`, and any columns that the caller wants to see again."""
        self.n_items = len(chosen)
        self._columns = {c.name: f"choice_{n}" for n, c in enumerate(conditions) if c.predicate != "false"}
        choices = "".join(
            f", {c.words_sql()} as {self._columns[c.name]}" for c in conditions if c.name in self._columns
        )
        self._files = []
        for part in chosen.sort("sentence_id", "item_id").iter_slices(_ITEMS_AT_ONCE):
            with warehouse.read() as connection:
                connection.register("chosen", part.select("item_id").to_arrow())
                bounds = {"first": part["item_id"].min(), "last": part["item_id"].max()}
                described = fetch(connection, _DESCRIBE.format(choices=choices), bounds)
            self._files.append(scratch / f"{uuid.uuid4().hex}.plan")
            with self._files[-1].open("wb") as file:
                part.join(described, on="item_id", maintain_order="left").write_ipc(file, compression="lz4")

    def rows(self) -> Iterator[dict[str, Any]]:
        for path in self._files:
            with path.open("rb") as file:
                yield from pl.read_ipc(file).iter_rows(named=True)

    def words(self, row: dict[str, Any], condition: str) -> Sequence[int] | str:
        """The positions that a condition chooses in an item, or what the item lacks."""
        if condition not in self._columns:
            return ()
        choice = row[self._columns[condition]]
        found: Sequence[int] | str = choice["lacks"] or choice["words"] or ()
        return found


def task_of(row: dict[str, Any], variants: Sequence[Variant]) -> Task:
    target = (row["target_position"], row["target_end_position"]) if row["target_position"] else None
    spans = [(start, end) for _, start, end in row["spans"]]
    return Task(
        row["item_id"], row["sentence_id"], row["text"], spans, target, row["wrong_form"], row["wrong_text"], variants
    )


Work = Callable[[dict[str, Any]], tuple[list[Variant | Omission], Sequence[int]]]
"""Says what to do for a row of a plan: its variants, or why not, and the layers to keep."""


def orders_of(rows: Iterable[dict[str, Any]], work: Work, size: Callable[[Sequence[int]], int]) -> Iterator[Order]:
    """Group items that keep the same layers into orders of `size(layers)`.

    A sentence's items stay together, and datasets apart, so that removing one frees whole files.
    """
    open_orders: dict[tuple[str, Sequence[int]], Order] = {}
    for _, together in itertools.groupby(rows, key=lambda row: row["sentence_id"]):
        for row in together:
            steps, layers = work(row)
            order = open_orders.setdefault((row["dataset"], layers), Order(layers))
            order.tasks.append(task_of(row, [step for step in steps if isinstance(step, Variant)]))
            order.omissions += [step for step in steps if isinstance(step, Omission)]
            order.origins[row["item_id"]] = {name: row[name] for name in _ORIGIN}
            order.weight += 1 + len(steps) // _VARIANTS_PER_TRUNK
        if order.weight >= size(layers):
            yield open_orders.pop((row["dataset"], layers))
    yield from open_orders.values()


def skipped_rows(order: Order, answer: Answer) -> list[dict[str, Any]]:
    """What the plan and the model left out. An item that is left out whole gets one row."""
    whole = {omission.item_id for omission in answer.omissions if omission.condition is None}
    omissions = answer.omissions + [omission for omission in order.omissions if omission.item_id not in whole]
    return [order.origins[omission.item_id] | omission._asdict() for omission in omissions]
