"""Which items a mark of a chart stands for.

A point that has the field `lists` can be clicked, and the explorer then lists those items:

    make_point(row, ACCURACY, label=row["value"], lists=items_of(row, levels={"value": ["Sing"]}))

Where no filter of the explorer picks them, as for a sample that was intervened on, a `Subset` does.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agreebase.analyses.studies import Study
from agreebase.reports.data import predicate, study_of
from agreebase.reports.formats import Row

TARGET_ALONE = "none (target alone)"
"""What stands among the masks for the target's margin, where a study is of whole sentences."""


class Subset(NamedTuple):
    """Some of a run's items, which a query picks.

    Attributes:
        title: What the explorer calls them. It follows "Only the items".
        relation: A view, or a bracketed query, that has `run` and `item_id`.
        where: A trusted SQL predicate for the rows of that relation.
    """

    title: str
    relation: str
    where: str


class Listing(NamedTuple):
    """A view of the explorer.

    Attributes:
        study: The items, and the run whose margins are shown.
        levels: By the name of a facet, the levels to keep. None is an unknown level.
        subset: Any other limit on the items.
        mask: The condition whose margins are shown, if it is not none.
        other: A run to compare with.
        shade: What shades an item's words, if the page has it: "effect", or a head such as "5.4".
    """

    study: Study
    levels: Mapping[str, Sequence[object]]
    subset: Subset | None
    mask: str | None
    other: str | None
    shade: str | None


def items_of(
    row: Row,
    *,
    levels: Mapping[str, Sequence[object]] | None = None,
    subset: Subset | None = None,
    mask: str | None = None,
    other: str | None = None,
    shade: str | None = None,
) -> Listing:
    """Return the listing of the items of a row's study. `Listing` explains the keywords."""
    return Listing(study_of(row), levels or {}, subset, mask, other, shade)


def with_attractors(level: str) -> dict[str, list[str]]:
    """Return the `levels` of a level of attractors: "0", "1", "2+", "1+" or "all"."""
    if level == "all":
        return {}
    return {"attractors": ["1", "2+"] if level == "1+" else [level]}


def intervened_on(row: Row, title: str, *columns: str, **others: object) -> Listing:
    """Return the listing of the items that an intervention was measured on.

    Args:
        row: A row of a named query about interventions.
        title: As in `Subset`.
        columns: Those of the row that decide the items.
        others: What other columns of `agreebase_placed_interventions` must be.
    """
    wanted = {name: row[name] for name in columns} | others
    return items_of(row, subset=Subset(title, "agreebase_placed_interventions", predicate(wanted)))
