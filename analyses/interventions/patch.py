"""Where can the feature be swapped? Put a donor's state at one word and one layer into the item, and score again."""

import polars as pl

from agreebase.analyses.interventions.donors import (
    CONTROL,
    NO_DONOR,
    OTHER_VALUE,
    Matchmaker,
    donor_pool,
    donor_rows,
)
from agreebase.analyses.interventions.experiment import Description, Experiment, Intervention
from agreebase.conditions import Condition
from agreebase.ingest.scoring.batches import Patch, Treatment

PATCH_SAMPLE = 200
_METHODS = {OTHER_VALUE: "other_value", CONTROL: "same_value"}


def patch(
    experiment: Experiment, limit: int | None, layer: int | None, predicate: str | None
) -> str | None:
    """Each word in turn, or the words of a `predicate` together; at each layer, or at one.

    Returns why this study was refused, if it was.
    """
    warehouse, run, study = experiment.warehouse, experiment.run, experiment.study
    if layer is not None and not 0 <= layer <= run.n_layers:
        return f"{run.run} has the layers 0 to {run.n_layers}, and no layer {layer}."
    matchmaker, pairs = Matchmaker(donor_pool(warehouse, study)), {}
    items = experiment.items()[: limit or PATCH_SAMPLE]
    for item in (matchmaker.items[item_id] for item_id in items["item_id"]):
        if (donor := matchmaker.of_other_value(item)) is None:
            experiment.outcome.skipped[NO_DONOR] += 1
            continue
        pairs[item.item_id, OTHER_VALUE] = item, donor
        if control := matchmaker.of_same_value(item):
            pairs[item.item_id, CONTROL] = item, control
    if not pairs:
        return f"{study}: no item can be patched. That needs twins, or items of two values."
    donors = donor_rows(warehouse, pairs)
    places: list[int | Condition] = (
        [Condition(predicate, predicate)]
        if predicate
        else list(range(1, max(donors["positions"].list.len()) + 1))
    )
    interventions = []
    for own_layer in range(run.n_layers + 1) if layer is None else [layer]:
        for number, method in _METHODS.items():
            edit = Patch(own_layer, number)
            for place in places:
                position = place if isinstance(place, int) else None
                name = f"{method} at layer {own_layer} " + (
                    f"where {predicate}" if predicate else f"in word {place}"
                )
                description = Description(
                    method, None, position, own_layer, own_layer, predicate=predicate
                )
                interventions.append(Intervention(Treatment(name, edit=edit), place, description))
    experiment.carry_out(
        items,
        interventions,
        donors,
        _patchable(donors, items, run.predicts_from_previous_word, run.sees_suffix),
    )
    return None


def _patchable(
    donors: pl.DataFrame, items: pl.DataFrame, is_causal: bool, sees_suffix: bool
) -> pl.DataFrame:
    """The `position`s at which each donor can change something. A causal model reads twins alike until they differ."""
    position, target = pl.col("position"), pl.col("target_position")
    words = donors.select("item_id", "number", "positions", "first_change").with_columns(
        position=pl.int_ranges(1, pl.col("positions").list.len() + 1)
    )
    words = (
        words.explode("position", "positions")
        .filter(pl.col("positions") > 0)
        .join(items, "item_id")
    )
    is_read = (
        position.is_between("first_change", target, closed="left")
        if is_causal
        else (position <= target) | sees_suffix
    )
    return words.filter(is_read).select("item_id", "number", "position")
