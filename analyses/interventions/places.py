"""The words at which a component is patched: those of one role, or of the user's predicate."""

from typing import NamedTuple

import polars as pl

from agreebase.analyses.interventions.patch import patchable_words
from agreebase.analyses.interventions.scoring import Description, Intervention
from agreebase.conditions import Condition
from agreebase.ingest.scoring.batches import Treatment
from agreebase.runs import Run

_ROLES = ("controller", "relativizer", "auxiliary")
_BEFORE_TARGET = "word before the target"


class Place(NamedTuple):
    """Some items' words that are patched.

    Attributes:
        role: What `patches` calls them: their role, or else their predicate.
        donors: The rows of `donor_rows` for the items that are patched here.
        patchable: For a role, the `item_id`, the donor's `number` and the `position` of each word.
    """

    role: str
    donors: pl.DataFrame
    patchable: pl.DataFrame | None = None

    def interventions(self, treatment: Treatment, description: Description) -> list[Intervention]:
        """Return a patch here. For a role, it is one for each position, and all have one name."""
        if self.patchable is None:
            treatment = treatment._replace(name=f"{treatment.name} where {self.role}")
            words = Condition(self.role, self.role)
            return [Intervention(treatment, words, description._replace(predicate=self.role))]
        treatment = treatment._replace(name=f"{treatment.name} at the {self.role}")
        return [
            Intervention(treatment, position, description._replace(position=position))
            for position in self.patchable["position"].unique().sort()
        ]


def places_of(run: Run, where: str | None, pool: pl.DataFrame, donors: pl.DataFrame) -> list[Place]:
    """Return the place of a predicate; or with none, each role that some of these items have.

    The word at which the target is predicted is one of those roles, if it has no other. `pool` has
    the rows of `donor_pool`, and `donors` those of `donor_rows`.
    """
    if where:
        return [Place(where, donors)]
    position = pl.col("position")
    is_of_role = {role: position == pl.col(f"{role}_position") for role in _ROLES}
    if run.predicts_from_previous_word:
        is_in_group = pl.col("controller_group").list.contains(position)
        is_of_role[_BEFORE_TARGET] = (position == pl.col("target_position") - 1) & ~is_in_group
    else:
        is_of_role = {"target": position == pl.col("target_position")} | is_of_role
    # A word that has two roles has the first, as in the view `patches`.
    first_role = pl.coalesce(pl.when(test).then(pl.lit(role)) for role, test in is_of_role.items())
    words = patchable_words(run, pool, donors).join(pool, "item_id").with_columns(role=first_role)

    places = []
    for role in is_of_role:
        patchable = words.filter(role=role).select("item_id", "number", "position")
        if len(patchable):
            of_items = donors.join(patchable, "item_id", "semi", maintain_order="left")
            places.append(Place(role, of_items, patchable))
    return places
