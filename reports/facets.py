"""What the charts slice items by, and the explorer filters them by."""

from typing import NamedTuple


class Facet(NamedTuple):
    title: str
    sql: str
    """Over `predictions`."""


def _tag_at(position: str) -> str:
    return f"(select upos from item_tokens where item_id = predictions.item_id and position = {position})"


FACETS = {
    "attractors": Facet(
        "attractors",
        "case when n_attractors < 2 then n_attractors::varchar when n_attractors >= 2 then '2+' end",
    ),
    "value": Facet("value", "predictions.value"),
    "span": Facet(
        "distance",
        "case when abs(distance) <= 2 then '1-2' when abs(distance) <= 4 then '3-4' when abs(distance) <= 6 "
        "then '5-6' when abs(distance) <= 9 then '7-9' when abs(distance) >= 10 then '10+' end",
    ),
    "recovery": Facet("parse", "if(predictions.is_recovered, 'recovered', 'not recovered')"),
    "n_heuristics": Facet("heuristics right", "n_heuristics"),
    "upos_controller": Facet("controller's part of speech", _tag_at("controller_position")),
    "upos_before": Facet("part of speech before the target", _tag_at("target_position - 1")),
    "upos_after": Facet("part of speech after the target", _tag_at("target_end_position + 1")),
}
