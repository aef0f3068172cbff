"""A stored dataset's sentences and items, as the records that they were made from."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from agreebase.records import Guesses, Item, Sentence, Token
from agreebase.warehouse import Warehouse

_SENTENCES_AT_ONCE = 10_000


class StoredItem(NamedTuple):
    """An item, with the columns of `items` that its record lacks."""

    item_id: int
    item: Item
    is_cue_first: bool
    is_mirrored: bool


class StoredSentence(NamedTuple):
    """A sentence, with its place in its file and its items."""

    file_id: int
    ordinal: int
    sentence: Sentence
    items: list[StoredItem]


def stored_sentences(
    warehouse: Warehouse, dataset: str, *, item_ids: Collection[int] | None = None
) -> Iterator[StoredSentence]:
    """Yield a dataset's sentences in order.

    Args:
        warehouse: Its datasets' lock must be held.
        dataset: The dataset's name.
        item_ids: Take only these items, and their sentences. By default, take all of both.
    """
    ids = warehouse.query(
        "select sentence_id from sentences where dataset = $1 and ($2::bigint[] is null or "
        "sentence_id in (select sentence_id from items where item_id in (select unnest($2)))) "
        "order by 1",
        [dataset, None if item_ids is None else list(item_ids)],
    )["sentence_id"].to_list()
    for first in range(0, len(ids), _SENTENCES_AT_ONCE):
        yield from _read(warehouse, ids[first : first + _SENTENCES_AT_ONCE], item_ids)


def _read(
    warehouse: Warehouse, ids: list[int], item_ids: Collection[int] | None
) -> list[StoredSentence]:
    chosen = "sentence_id in (select unnest($1::bigint[]))"
    words = defaultdict(list)
    items = defaultdict(list)
    with warehouse.read() as connection:
        rows = connection.execute(
            f"select sentence_id, {', '.join(Token._fields)} from tokens where {chosen} "
            "order by sentence_id, position",
            [ids],
        )
        for sentence_id, *columns in rows.fetchall():
            words[sentence_id].append(Token(*columns))

        rows = connection.execute(f"from items where {chosen} order by item_id", [ids])
        names = [name for name, *_ in rows.description]
        for cells in rows.fetchall():
            row = dict(zip(names, cells, strict=True))
            if item_ids is None or row["item_id"] in item_ids:
                items[row["sentence_id"]].append(_stored_item(row))

        sentences = connection.execute(
            "select sentence_id, file_id, ordinal, source_id, text, extra, region_of_interest "
            f"from sentences where {chosen} order by sentence_id",
            [ids],
        ).fetchall()
    stored = []
    for sentence_id, file_id, ordinal, source_id, text, extra, region in sentences:
        tokens = tuple(words[sentence_id])
        sentence = Sentence(source_id, text, tokens, extra, region and tuple(region))
        stored.append(StoredSentence(file_id, ordinal, sentence, items[sentence_id]))
    return stored


def _stored_item(row: dict[str, Any]) -> StoredItem:
    fields: dict[str, Any] = {}
    for name in Item.__slots__:
        value = row.get(name)
        if value is not None:
            fields[name] = tuple(value) if isinstance(value, list) else value
    fields["guesses"] = Guesses(*(row[f"guess_{name}"] for name in Guesses._fields))
    if not row["is_group_known"]:
        fields.pop("controller_group", None)
    return StoredItem(row["item_id"], Item(**fields), row["is_cue_first"], row["is_mirrored"])
