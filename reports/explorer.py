"""The items that the page's explorer lists, in the form that its script reads."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TypedDict

from agreebase.database.sqltext import internal_sql, literal
from agreebase.reports.data import FACETS, Facet, StudyResults, items_name, predicate
from agreebase.reports.formats import Row

MAX_LISTED_ITEMS = 3000

_FEWEST_LISTED_ITEMS = 100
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
    """For "surprisal" or "effect", and for each run: a figure for each word."""


class ItemList(TypedDict):
    """The listed items of one dataset, phenomenon and feature."""

    name: str
    first_run: str
    """The run that is chosen at first."""
    where: str
    """The SQL that keeps all such items."""
    runs: list[str]
    conditions: list[str]
    facets: dict[str, Facet]
    n_in_all: int
    n_worst: int
    """In a sample, how many are listed because their margins are the lowest."""
    items: list[ListedItem]


def explorer_data(groups: Sequence[StudyResults]) -> dict[str, object]:
    """Return all that the explorer needs, given the runs on each set of items.

    The more studies there are, the smaller is the sample of each set.
    """
    # An item takes about as much room for its text as for its margins in two runs.
    room = sum(2 + len(results.studies) for results in groups)
    n_listed = max(_FEWEST_LISTED_ITEMS, min(MAX_LISTED_ITEMS, 6 * MAX_LISTED_ITEMS // room))
    return {"groups": [_item_list(results, n_listed) for results in groups], "folded": _FOLDED}


def _item_list(results: StudyResults, n_listed: int) -> ItemList:
    facets = FACETS | _source_facets(results)
    selected = ", ".join(f"({facet.sql})::varchar" for facet in facets.values())
    sql = internal_sql("listed_items", studies=predicate(results.scope), facets=selected)
    n_worst = n_listed // 10
    rows = results.warehouse.query(sql, {"n": n_listed, "n_worst": n_worst}).to_dicts()
    items = {row["item_id"]: _item(row) for row in rows}
    runs = [study.run for study in results.studies]
    conditions = _add_margins(items, results, runs)
    _add_shades(items, results, runs)
    return ItemList(
        name=items_name(results.study, results.cache.studies),
        first_run=results.latest.study.run,
        where=predicate(results.items_filter),
        runs=runs,
        conditions=conditions,
        facets=facets,
        n_in_all=rows[0]["n_items"] if rows else 0,
        n_worst=n_worst,
        items=list(items.values()),
    )


def _source_facets(results: StudyResults) -> dict[str, Facet]:
    sql = internal_sql("listed_columns", items=predicate(results.items_filter))
    columns = results.warehouse.query(sql, {"n_levels": _MOST_LEVELS, "n": _MOST_SOURCE_FACETS})
    taken = {facet.title for facet in FACETS.values()}
    facets = {}
    for name in columns["name"]:
        title = f"{name} (yours)" if name in taken else name
        facets[f"extra.{name}"] = Facet(title, f"extra[{literal(name)}]")
    return facets


def _add_margins(
    items: Mapping[int, ListedItem], results: StudyResults, runs: list[str]
) -> list[str]:
    """Fill in the items' `margins`, and return the conditions in their order there."""
    margins = results.warehouse.query(
        f"select item_id, run, condition, margin from predictions where {predicate(results.scope)} "
        "and margin is not null and item_id in (select unnest($ids::bigint[]))",
        {"ids": list(items)},
    )
    conditions = sorted(set(margins["condition"]), key=lambda name: (name != "none", name))
    for item in items.values():
        item["margins"] = [[None] * len(conditions) for _ in runs]
    for item_id, run, condition, margin in margins.rows():
        # The script tells right from wrong by the sign, which rounding must keep.
        rounded = round(margin, 2) or (0.001 if margin > 0 else 0)
        items[item_id]["margins"][runs.index(run)][conditions.index(condition)] = rounded
    return conditions


def _add_shades(items: Mapping[int, ListedItem], results: StudyResults, runs: list[str]) -> None:
    rows = results.warehouse.query(internal_sql("listed_words"), {"ids": list(items)}).rows()
    for shade, run, item_id, positions, figures in rows:
        if run in runs:
            by_position = dict(zip(positions, figures, strict=True))
            by_word = [by_position.get(position) for position in range(1, max(positions) + 1)]
            items[item_id]["shades"].setdefault(shade, {})[runs.index(run)] = by_word


def _item(row: Row) -> ListedItem:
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
        facets=row["facets"],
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
