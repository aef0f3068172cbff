"""The sentences that the report lists, ready for its script."""

from collections.abc import Iterator
from typing import TypedDict

from agreebase.database.sqltext import internal_sql
from agreebase.reports.charts.accuracy import FACETS
from agreebase.reports.formats import Row
from agreebase.reports.study_results import StudyResults

Part = str | tuple[str, str | None, float | None]
"""Plain text; or a word, its mark and the effect of hiding it."""


class ListedItem(TypedDict):
    id: str
    parts: list[Part]
    wrong: str
    margin: float
    isRight: bool
    masks: dict[str, float]
    facets: dict[str, str | int | None]


class ItemList(TypedDict):
    name: str
    note: str
    items: list[ListedItem]


def listed_items(results: StudyResults, n: int) -> ItemList:
    """At most `n` items, worst first, and a note that says which."""
    facets = ", ".join(f"{sql} as {name}" for name, sql in FACETS.items())
    parameters = {"run": results.study.run, "n": n, "n_worst": n // 10}
    rows = results.warehouse.query(
        internal_sql("listed_items", study=results.study.sql(), facets=facets), parameters
    ).to_dicts()
    n_items = rows[0]["n_items"] if rows else 0
    note = "The list holds every item."
    if len(rows) < n_items:
        note = (
            f"A sample of {len(rows):,} of the {n_items:,} items: the {n // 10:,} with the lowest margins, and others "
            "at random (those with single-word effects first). Errors are over-represented, so count with SQL instead."
        )
    items: list[ListedItem] = [
        {
            "id": row["source_id"],
            "parts": list(_parts(row["text"], row["words"])),
            "wrong": row["wrong_form"] or row["wrong_text"],
            "margin": round(row["shown_margin"], 2),
            "isRight": row["shown_margin"] > 0,
            "masks": {own["name"]: own["margin"] for own in row["margins"] or ()},
            "facets": {name: row[name] for name in (*FACETS, "score")},
        }
        for row in rows
    ]
    return {"name": str(results.study), "note": note, "items": items}


def _parts(text: str, words: list[Row]) -> Iterator[Part]:
    """The text is cut here, since JavaScript counts characters otherwise."""
    done = 0
    for word in words:
        if word["char_start"] >= done and (word["mark"] or word["effect"] is not None):
            if word["char_start"] > done:
                yield text[done : word["char_start"]]
            yield text[word["char_start"] : word["char_end"]], word["mark"], word["effect"]
            done = word["char_end"]
    yield text[done:]
