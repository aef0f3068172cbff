"""The items that the page's explorer lists, in the form that its script reads."""

import itertools
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

import numpy as np

from agreebase.database.sqltext import internal_sql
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
from agreebase.reports.differences import Extremes, find_extremes, unlike_runs
from agreebase.reports.formats import NOT_KNOWN, Row
from agreebase.reports.item_filters import factor_facets, members_of, source_facets
from agreebase.reports.listings import TARGET_ALONE, Listing, Subset
from agreebase.reports.sections.inspection import head_name, heads_by_weight

MAX_LISTED_ITEMS = 3000

_ROOM = 6 * MAX_LISTED_ITEMS
"""For the whole page, in items' margins in one run. An item's text takes as much as two."""
_ROOM_FOR_HEADS = 100_000
"""For the whole page, in weights of a head on a word."""
_WEIGHTS_IN_A_KEY = 8
"""An item's list of one head's weights has a key, which takes the room of this many."""
_FEWEST_LISTED_ITEMS = 10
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


class ListedSubset(TypedDict):
    """A `Subset`. The page has each long text once, so those are indices of its `texts`."""

    title: str
    relation: int
    where: str
    members: list[int]
    """For each run: a bit for each listed item, in Base64."""


class ItemList(TypedDict):
    """The listed items of one dataset, phenomenon and feature."""

    name: str
    first_run: str
    """The run that is chosen at first."""
    where: str
    """The SQL that keeps all such items."""
    runs: list[str]
    scores: list[str]
    """For each run, what its margins with no mask compare: "target" or "sentence"."""
    unlike: dict[str, list[list[int]]]
    """By score, and for each run: the runs whose margins are of another kind."""
    conditions: list[str]
    heads: dict[int, list[str]]
    """For each run, the heads that can shade words, in the order of `heads_by_weight`."""
    facets: dict[str, Facet]
    n_factors: int
    """So many of the first facets are the factors of a design."""
    subsets: list[ListedSubset]
    repeats: list[int]
    """The ids of the items that repeat an earlier one."""
    n_in_all: int
    n_worst: int
    """In a sample, how many are listed because their margins are the lowest."""
    n_extreme: int
    """In a sample, how many are listed at either end of each two runs' difference of margins."""
    items: list[ListedItem]


def explorer_data(
    groups: Sequence[StudyResults], listings: Mapping[str, Sequence[Listing | None]]
) -> dict[str, object]:
    """Return all that the explorer needs. Each query is of all the sets of items.

    Args:
        groups: The runs on each set of items.
        listings: By a chart's id, what each of its points lists.
    """
    if not groups:
        no_marks: dict[str, list[list[int]]] = {
            chart: [[] for _ in points] for chart, points in listings.items()
        }
        return {"groups": [], "marks": no_marks}
    cache = groups[0].cache
    item_lists = _item_lists(groups)
    _add_margins(item_lists, cache)
    _add_shades(item_lists, cache)
    _add_attention(item_lists, groups)
    by_items = {
        items_key(results.study): listed for results, listed in zip(groups, item_lists, strict=True)
    }
    marks = _marks(cache, by_items, listings)
    return {"groups": item_lists, "folded": _FOLDED, "target_alone": TARGET_ALONE, **marks}


def _item_lists(groups: Sequence[StudyResults]) -> list[ItemList]:
    """Choose each set's items. The more studies there are, the smaller is the sample of each."""
    cache = groups[0].cache
    room_of_one_each = sum(2 + len(results.studies) for results in groups)
    n_listed = max(_FEWEST_LISTED_ITEMS, min(MAX_LISTED_ITEMS, _ROOM // room_of_one_each))
    n_worst = n_listed // 10
    extremes = find_extremes(cache, n_listed, room=n_listed // 3)
    of_source = source_facets(cache)
    facets_by_set = {}
    for results in groups:
        key = items_key(results.study)
        factors = factor_facets(cache, results.study.dataset)
        facets_by_set[key] = factors | of_source[key] | FACETS | factors
    expressions = list(
        dict.fromkeys(facet.sql for facets in facets_by_set.values() for facet in facets.values())
    )
    selected = ", ".join(f"({expression})::varchar" for expression in expressions)
    sql = internal_sql("listed_items", studies=cache.scope_sql, facets=selected)
    extreme_ids = [item_id for of_set in extremes.values() for item_id in of_set.item_ids]
    parameters = {"n": n_listed, "n_worst": n_worst, "extremes": extreme_ids}
    rows_by_set = defaultdict(list)
    for row in cache.warehouse.query(sql, parameters).to_dicts():
        levels = dict(zip(expressions, row["facets"], strict=True))
        rows_by_set[row["dataset"], row["phenomenon"], row["feature"]].append(
            {**row, "facets": levels}
        )

    item_lists = []
    for results in groups:
        key = items_key(results.study)
        rows = rows_by_set[key]
        facets = facets_by_set[key]
        runs = [study.run for study in results.studies]
        item_lists.append(
            ItemList(
                name=items_name(results.study, cache.studies),
                first_run=results.latest.study.run,
                where=predicate(results.items_filter),
                runs=runs,
                scores=[],
                unlike=unlike_runs([cache.runs[run] for run in runs]),
                conditions=[],
                heads={},
                facets=facets,
                n_factors=len(factor_facets(cache, results.study.dataset)),
                subsets=[],
                repeats=[row["item_id"] for row in rows if row["is_repeat"]],
                n_in_all=rows[0]["n_items"] if rows else 0,
                n_worst=n_worst,
                n_extreme=extremes.get(key, Extremes([], 0)).depth,
                items=[_item(row, [facet.sql for facet in facets.values()]) for row in rows],
            )
        )
    return item_lists


def _marks(
    cache: QueryCache,
    item_lists: Mapping[ItemsKey, ItemList],
    listings: Mapping[str, Sequence[Listing | None]],
) -> dict[str, object]:
    """Fill in each list's `subsets`, and return what each point of each chart sets in the address.

    A point's `marks` are indices of `settings`, each of which is a name and a value. A point of a
    study that the page does not have in full, such as an early checkpoint, has none.
    """
    studies = set(cache.studies)
    subsets: dict[ItemsKey, dict[Subset, int]] = defaultdict(dict)
    settings: dict[tuple[str, str], int] = {}
    marks: dict[str, list[list[int]]] = {}
    for chart, of_points in listings.items():
        marks[chart] = []
        for listing in of_points:
            pairs = []
            if listing and listing.study in studies:
                key = items_key(listing.study)
                pairs = list(_settings(listing, item_lists[key], subsets[key]))
            marks[chart].append([settings.setdefault(pair, len(settings)) for pair in pairs])

    every_subset = [subset for of_set in subsets.values() for subset in of_set]
    members = members_of(cache, every_subset, list(_by_id(list(item_lists.values()))))
    texts: dict[str, int] = {}
    for key, of_set in subsets.items():
        listed = item_lists[key]
        for subset in of_set:
            bits = [_as_bits(listed["items"], members[subset, run]) for run in listed["runs"]]
            listed["subsets"].append(
                ListedSubset(
                    title=subset.title,
                    relation=texts.setdefault(subset.relation, len(texts)),
                    where=subset.where,
                    members=[texts.setdefault(text, len(texts)) for text in bits],
                )
            )
    return {"marks": marks, "settings": list(settings), "texts": list(texts)}


def _settings(
    listing: Listing, listed: ItemList, subsets: dict[Subset, int]
) -> Iterator[tuple[str, str]]:
    """Yield the parts of a listing's address. A subset that is new is numbered in `subsets`."""
    yield "items", listed["name"]
    yield "run", listing.study.run
    for facet, levels in listing.levels.items():
        for level in levels:
            yield f"is.{facet}", NOT_KNOWN if level is None else str(level)
    if listing.subset:
        yield "among", str(subsets.setdefault(listing.subset, len(subsets) + 1))
    # Where all margins are the target's, there is nothing to tell apart from none.
    if listing.mask and (listing.mask != TARGET_ALONE or TARGET_ALONE in listed["conditions"]):
        yield "mask", listing.mask
    if listing.other:
        yield "other", listing.other
    if listing.shade:
        yield "shade", listing.shade


def _as_bits(items: Sequence[ListedItem], ids: set[int]) -> str:
    flags = np.array([item["id"] in ids for item in items], dtype=bool)
    return b64encode(np.packbits(flags, bitorder="little").tobytes().rstrip(b"\0")).decode()


def _by_id(item_lists: Sequence[ItemList]) -> dict[int, tuple[ListedItem, ItemList]]:
    return {item["id"]: (item, listed) for listed in item_lists for item in listed["items"]}


def _add_margins(item_lists: Sequence[ItemList], cache: QueryCache) -> None:
    """Fill in each list's `scores` and `conditions`, and its items' `margins`."""
    items = _by_id(item_lists)
    sql = internal_sql("listed_margins", studies=cache.scope_sql)
    rows = cache.warehouse.query(sql, {"ids": list(items)})
    margins: dict[tuple[int, str], dict[str, float]] = defaultdict(dict)
    scores = {}
    for item_id, run, condition, score, margin, target_margin in rows.iter_rows():
        scores[items[item_id][1]["name"], run] = score
        margins[item_id, run][condition] = _rounded(margin)
        if condition == "none" and target_margin is not None:
            margins[item_id, run][TARGET_ALONE] = _rounded(target_margin)
    for listed in item_lists:
        listed["scores"] = [scores.get((listed["name"], run), "target") for run in listed["runs"]]
        conditions: set[str] = set()
        for item, run in itertools.product(listed["items"], listed["runs"]):
            conditions.update(margins[item["id"], run])
        # The target's margins are wanted only where others stand beside those of whole sentences.
        has_masks = bool(conditions - {"none", TARGET_ALONE})
        if "sentence" not in listed["scores"] or not (has_masks or "target" in listed["scores"]):
            conditions.discard(TARGET_ALONE)
        listed["conditions"] = sorted(
            conditions, key=lambda name: (name != "none", name != TARGET_ALONE, name)
        )
        for item, run in itertools.product(listed["items"], listed["runs"]):
            of_run = margins[item["id"], run]
            item["margins"].append([of_run.get(name) for name in listed["conditions"]])


def _rounded(margin: float) -> float:
    """The script tells right from wrong by the sign, which rounding must keep."""
    return round(margin, 2) or (0.001 if margin > 0 else 0)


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
