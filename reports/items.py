"""The items that the report's explorer lists, ready for its script."""

import itertools
from collections.abc import Sequence
from typing import Any, TypedDict

from agreebase.analyses.studies import Study
from agreebase.database.sqltext import internal_sql, literal
from agreebase.reports.answers import Answers, predicate
from agreebase.reports.facets import FACETS, Facet
from agreebase.reports.formats import Row

FOLDED = {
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

_MOST_LEVELS, _MOST_OWN_FACETS = 40, 8


class ListedItem(TypedDict):
    id: int
    source: str
    words: list[str]
    """The text, cut before each word. The later words of a contraction are empty."""
    marks: dict[int, str]
    """By a word's place, from 0."""
    wrong: str
    facets: list[str | None]
    margins: list[list[float | None]]
    """By run and condition."""
    shades: dict[str, dict[int, list[float | None]]]
    """By surprisal or effect, and by a run's place: each word's figure."""


class ItemList(TypedDict):
    where: str
    runs: list[str]
    conditions: list[str]
    facets: dict[str, Facet]
    n_in_all: int
    n_worst: int
    items: list[ListedItem]


def listed_items(answers: Answers, studies: Sequence[Study], n: int) -> ItemList:
    """At most `n` of the items that these studies share."""
    warehouse, runs = answers.warehouse, [study.run for study in studies]
    same_items = {name: own for name, own in studies[0]._asdict().items() if name != "run"}
    facets = FACETS | _own_facets(answers, predicate(same_items))
    selected = ", ".join(f"({own.sql})::varchar" for own in facets.values())
    scored = predicate(same_items | {"run": runs})
    rows = warehouse.query(
        internal_sql("listed_items", studies=scored, facets=selected), {"n": n, "n_worst": n // 10}
    ).to_dicts()
    items, ids = (
        {row["item_id"]: _item(row) for row in rows},
        {"ids": [row["item_id"] for row in rows]},
    )
    margins = warehouse.query(
        "select item_id, run, condition, margin from predictions "
        f"where {scored} and margin is not null and item_id in (select unnest($ids::bigint[]))",
        ids,
    )
    conditions = sorted(set(margins["condition"]), key=lambda name: (name != "none", name))
    for item in items.values():
        item["margins"] = [[None] * len(conditions) for _ in runs]
    for item_id, run, condition, margin in margins.rows():
        # The script tells right from wrong by the sign, which rounding must keep.
        rounded = round(margin, 2) or (0.001 if margin > 0 else 0)
        items[item_id]["margins"][runs.index(run)][conditions.index(condition)] = rounded
    for shade, run, item_id, positions, figures in warehouse.query(
        internal_sql("listed_words"), ids
    ).rows():
        if run in runs:
            found = dict(zip(positions, figures, strict=True))
            by_word = [found.get(position) for position in range(1, max(positions) + 1)]
            items[item_id]["shades"].setdefault(shade, {})[runs.index(run)] = by_word
    n_in_all = rows[0]["n_items"] if rows else 0
    return ItemList(
        where=predicate(same_items),
        runs=runs,
        conditions=conditions,
        facets=facets,
        n_in_all=n_in_all,
        n_worst=n // 10,
        items=list(items.values()),
    )


def _own_facets(answers: Answers, same_items: str) -> dict[str, Facet]:
    """The source's own columns that have a few levels, with the declared factors first."""
    found = answers.warehouse.query(
        f"select own.key from (select dataset, unnest(map_entries(extra)) as own from items where {same_items}) "
        "left join agreebase_designs using (dataset) group by own.key "
        "having count(distinct own.value) between 2 and $levels and count(distinct own.value) < count(*) "
        "order by bool_or(list_has_any(factors, [own.key, 'extra.' || own.key])) desc, count(distinct own.value), 1 "
        "limit $n",
        {"levels": _MOST_LEVELS, "n": _MOST_OWN_FACETS},
    )
    ours = {own.title for own in FACETS.values()}
    return {
        f"extra.{name}": Facet(f"{name}{' (yours)' * (name in ours)}", f"extra[{literal(name)}]")
        for name in found.to_series()
    }


def _item(row: Row) -> ListedItem:
    """The text is cut here, since JavaScript counts characters otherwise."""
    text, starts = row["text"], [0, *row["starts"][1:]]
    firsts = [
        start if at == 0 or start != row["starts"][at - 1] else None
        for at, start in enumerate(starts)
    ]
    ends = dict(itertools.pairwise([*(start for start in firsts if start is not None), len(text)]))
    marks: dict[int, Any] = {}
    for at, mark in enumerate(row["marks"]):
        if mark:
            marks.setdefault(row["starts"].index(row["starts"][at]), mark)
    return ListedItem(
        id=row["item_id"],
        source=row["source_id"],
        words=["" if start is None else text[start : ends[start]] for start in firsts],
        marks=marks,
        wrong=row["wrong_form"] or row["wrong_text"],
        facets=row["facets"],
        margins=[],
        shades={},
    )
