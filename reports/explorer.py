"""The items that the page's explorer lists, in the form that its script reads."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypedDict

from agreebase.database.sqltext import internal_sql, literal
from agreebase.reports.data import (
    FACETS,
    Facet,
    ItemsKey,
    QueryCache,
    StudyResults,
    items_key,
    items_name,
    predicate,
)
from agreebase.reports.formats import Row
from agreebase.reports.sections.inspection import head_name, heads_by_weight

MAX_LISTED_ITEMS = 3000

_ROOM = 6 * MAX_LISTED_ITEMS
"""For the whole page, in items' margins in one run. An item's text takes as much as two."""
_ROOM_FOR_HEADS = 100_000
"""For the whole page, in weights of a head on a word."""
_WEIGHTS_IN_A_KEY = 8
"""An item's list of one head's weights has a key, which takes the room of this many."""
_FEWEST_LISTED_ITEMS = 10
_MOST_LEVELS = 40
_MOST_SOURCE_FACETS = 8
_FOLDED = {
    "œ": "oe",
    "æ": "ae",
    "ß": "ss",
    "ĳ": "ij",
    "ﬁ": "fi",
    "ﬂ": "fl",
    "ﬀ": "ff",
    "ς": "σ",
    "’": "'",
}
"""What a search takes as the same, besides accents and capitals."""


class ListedItem(TypedDict):
    """An item. Its words and the runs are counted from 0."""

    id: int
    source: str
    """Its id in the file that it came from."""
    words: list[str]
    """The text, cut before each word. The later words of a contraction are empty."""
    marks: dict[int, str]
    """The role of each word that has one."""
    wrong: str
    facets: list[str | None]
    margins: list[list[float | None]]
    """[n_runs, n_conditions]."""
    shades: dict[str, dict[int, list[float | None]]]
    """For "surprisal", "effect" or a head such as "5.4", and for each run: each word's figure."""


class ItemList(TypedDict):
    """The listed items of one dataset, phenomenon and feature."""

    name: str
    first_run: str
    """The run that is chosen at first."""
    where: str
    """The SQL that keeps all such items."""
    runs: list[str]
    conditions: list[str]
    heads: dict[int, list[str]]
    """For each run, the heads that can shade words, in the order of `heads_by_weight`."""
    facets: dict[str, Facet]
    n_in_all: int
    n_worst: int
    """In a sample, how many are listed because their margins are the lowest."""
    items: list[ListedItem]


def explorer_data(groups: Sequence[StudyResults]) -> dict[str, object]:
    """Return all that the explorer needs, given the runs on each set of items.

    The more studies there are, the smaller is the sample of each set. Each query is of all sets.
    """
    cache = groups[0].cache
    room_of_one_each = sum(2 + len(results.studies) for results in groups)
    n_listed = max(_FEWEST_LISTED_ITEMS, min(MAX_LISTED_ITEMS, _ROOM // room_of_one_each))
    n_worst = n_listed // 10
    source_facets = _source_facets(cache)
    all_facets = dict(FACETS)
    for facets in source_facets.values():
        all_facets |= facets
    selected = ", ".join(f"({facet.sql})::varchar" for facet in all_facets.values())
    sql = internal_sql("listed_items", studies=cache.scope_sql, facets=selected)
    rows_by_set = defaultdict(list)
    for row in cache.warehouse.query(sql, {"n": n_listed, "n_worst": n_worst}).to_dicts():
        levels = dict(zip(all_facets, row["facets"], strict=True))
        rows_by_set[_items_of(row)].append({**row, "facets": levels})

    item_lists = []
    for results in groups:
        rows = rows_by_set[items_key(results.study)]
        facets = FACETS | source_facets[items_key(results.study)]
        item_lists.append(
            ItemList(
                name=items_name(results.study, cache.studies),
                first_run=results.latest.study.run,
                where=predicate(results.items_filter),
                runs=[study.run for study in results.studies],
                conditions=[],
                heads={},
                facets=facets,
                n_in_all=rows[0]["n_items"] if rows else 0,
                n_worst=n_worst,
                items=[_item(row, list(facets)) for row in rows],
            )
        )
    _add_margins(item_lists, cache)
    _add_shades(item_lists, cache)
    _add_attention(item_lists, groups)
    return {"groups": item_lists, "folded": _FOLDED}


def _items_of(row: Row) -> ItemsKey:
    return row["dataset"], row["phenomenon"], row["feature"]


def _source_facets(cache: QueryCache) -> Mapping[ItemsKey, dict[str, Facet]]:
    """Return the facets that are columns of the source. Any set of items is a valid key."""
    sql = internal_sql("listed_columns", items=predicate({"dataset": cache.datasets}))
    columns = cache.warehouse.query(sql, {"n_levels": _MOST_LEVELS, "n": _MOST_SOURCE_FACETS})
    taken = {facet.title for facet in FACETS.values()}
    facets: dict[ItemsKey, dict[str, Facet]] = defaultdict(dict)
    for row in columns.to_dicts():
        name = row["name"]
        title = f"{name} (yours)" if name in taken else name
        facets[_items_of(row)][f"extra.{name}"] = Facet(title, f"extra[{literal(name)}]")
    return facets


def _by_id(item_lists: Sequence[ItemList]) -> dict[int, tuple[ListedItem, ItemList]]:
    return {item["id"]: (item, listed) for listed in item_lists for item in listed["items"]}


def _add_margins(item_lists: Sequence[ItemList], cache: QueryCache) -> None:
    """Fill in each list's `conditions`, and its items' `margins`."""
    rows = cache.warehouse.query(
        f"select item_id, run, condition, margin from predictions where {cache.scope_sql} "
        "and margin is not null and item_id in (select unnest($ids::bigint[]))",
        {"ids": list(_by_id(item_lists))},
    )
    margins: dict[tuple[int, str], dict[str, float]] = defaultdict(dict)
    for item_id, run, condition, margin in rows.iter_rows():
        # The script tells right from wrong by the sign, which rounding must keep.
        margins[item_id, run][condition] = round(margin, 2) or (0.001 if margin > 0 else 0)
    for listed in item_lists:
        conditions: set[str] = set()
        for item, run in itertools.product(listed["items"], listed["runs"]):
            conditions.update(margins[item["id"], run])
        listed["conditions"] = sorted(conditions, key=lambda name: (name != "none", name))
        for item, run in itertools.product(listed["items"], listed["runs"]):
            of_run = margins[item["id"], run]
            item["margins"].append([of_run.get(name) for name in listed["conditions"]])


def _add_shades(item_lists: Sequence[ItemList], cache: QueryCache) -> None:
    items = _by_id(item_lists)
    chosen = {"ids": list(items), "runs": list(cache.runs)}
    rows = cache.warehouse.query(internal_sql("listed_words"), chosen).rows()
    for shade, run, item_id, positions, figures in rows:
        item, listed = items[item_id]
        if run in listed["runs"]:
            by_position = dict(zip(positions, figures, strict=True))
            by_word = [by_position.get(position) for position in range(1, max(positions) + 1)]
            item["shades"].setdefault(shade, {})[listed["runs"].index(run)] = by_word


def _add_attention(item_lists: Sequence[ItemList], groups: Sequence[StudyResults]) -> None:
    """Fill in each list's `heads`, and their weights in percent, for as many as have room."""
    warehouse = groups[0].warehouse
    inspected = []
    for listed, results in zip(item_lists, groups, strict=True):
        for number, single in enumerate(results.each):
            heads = heads_by_weight(single)
            if heads:
                inspected.append((listed, number, heads))

    for listed, number, heads in inspected:
        items = {item["id"]: item for item in listed["items"]}
        chosen = {"run": listed["runs"][number], "ids": list(items)}
        first = warehouse.query(internal_sql("listed_attention"), chosen | _keys(heads[:1]))
        room_of_one = sum(weights.count() + _WEIGHTS_IN_A_KEY for weights in first["weights"])
        if not room_of_one:
            continue
        heads = heads[: max(1, _ROOM_FOR_HEADS // (len(inspected) * room_of_one))]
        listed["heads"][number] = [head_name(head) for head in heads]
        rows = warehouse.query(internal_sql("listed_attention"), chosen | _keys(heads))
        for row in rows.to_dicts():
            percents = [weight and round(100 * weight) for weight in row["weights"]]
            while percents and percents[-1] is None:
                percents.pop()
            items[row["item_id"]]["shades"].setdefault(head_name(row), {})[number] = percents


def _keys(heads: Sequence[Row]) -> dict[str, list[int]]:
    return {"layers": [row["layer"] for row in heads], "heads": [row["head"] for row in heads]}


def _item(row: Row, facets: Sequence[str]) -> ListedItem:
    # The words of a contraction have one start, and the first of them stands for all.
    starts: list[int] = row["starts"]
    marks: dict[int, str] = {}
    for start, mark in zip(starts, row["marks"], strict=True):
        if mark:
            marks.setdefault(starts.index(start), mark)
    return ListedItem(
        id=row["item_id"],
        source=row["source_id"],
        words=_cut_into_words(row["text"], starts),
        marks=marks,
        wrong=row["wrong_form"] or row["wrong_text"],
        facets=[row["facets"][name] for name in facets],
        margins=[],
        shades={},
    )


def _cut_into_words(text: str, starts: list[int]) -> list[str]:
    """Cut a text before each word. The script cannot, as JavaScript counts characters otherwise."""
    cuts = {0: 0}  # By a word's index, where its text starts.
    for index in range(1, len(starts)):
        if starts[index] != starts[index - 1]:
            cuts[index] = starts[index]
    ends = dict(itertools.pairwise([*cuts.values(), len(text)]))
    words = [""] * len(starts)
    for index, start in cuts.items():
        words[index] = text[start : ends[start]]
    return words
