"""The sentences that the report lists, ready for its script."""

from collections.abc import Iterator
from typing import Any

from agreebase.reports.charts.accuracy import FACETS
from agreebase.reports.evidence import Evidence

_ITEMS = """
with ranked as (
    select
        item_id,
        coalesce(margin, sentence_margin) as shown_margin,
        count(*) over () as n_items,
        row_number() over (order by shown_margin, item_id) <= $n_worst as is_worst,
        item_id in (select item_id from interventions where run = $run and experiment = 'words') as has_effects
    from predictions
    where {study} and condition = 'none'
),

chosen as (
    select * from ranked order by not is_worst, not has_effects, md5(item_id::varchar) limit $n
),

margins as (
    select item_id, list({{'name': condition, 'margin': round(margin, 2)}} order by condition) as margins
    from predictions
    where run = $run and condition != 'none' and item_id in (select item_id from chosen)
    group by item_id
),

effects as (
    select item_id, position, round(effect, 2) as effect from interventions where run = $run and experiment = 'words'
),

words as (
    select
        item_id,
        list({{'start': char_start, 'end': char_end,
            'mark': coalesce(role, if(is_attractor, 'attractor', null)), 'effect': effect}}
            order by position) as words
    from item_tokens
    left join effects using (item_id, position)
    where item_id in (select item_id from chosen)
    group by item_id
)

select
    item_id, source_id, text, wrong_form, wrong_text, shown_margin, n_items, margins, words,
    if(margin is null, 'sentence', 'target') as score,
    {facets}
from predictions
inner join chosen using (item_id)
inner join words using (item_id)
left join margins using (item_id)
where run = $run and condition = 'none'
order by shown_margin, item_id
"""


def listed_items(evidence: Evidence, n: int) -> dict[str, Any]:
    """At most `n` items, worst first, and a note that says which."""
    facets = ", ".join(f"{sql} as {name}" for name, sql in FACETS.items())
    parameters = {"run": evidence.study.run, "n": n, "n_worst": n // 10}
    rows = evidence.warehouse.query(_ITEMS.format(study=evidence.study.sql(), facets=facets), parameters).to_dicts()
    n_items = rows[0]["n_items"] if rows else 0
    note = "The list holds every item."
    if len(rows) < n_items:
        note = (
            f"A sample of {len(rows):,} of the {n_items:,} items: the {n // 10:,} with the lowest margins, and others "
            "at random (those with single-word effects first). Errors are over-represented, so count with SQL instead."
        )
    items = [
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
    return {"name": str(evidence.study), "note": note, "items": items}


def _parts(text: str, words: list[dict[str, Any]]) -> Iterator[str | list[Any]]:
    """The text in parts: plain strings, and [word, mark, effect]. JavaScript would count characters otherwise."""
    done = 0
    for word in words:
        if word["start"] >= done and (word["mark"] or word["effect"] is not None):
            if word["start"] > done:
                yield text[done : word["start"]]
            yield [text[word["start"] : word["end"]], word["mark"], word["effect"]]
            done = word["end"]
    yield text[done:]
