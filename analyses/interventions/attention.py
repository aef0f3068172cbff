"""Which word, which layer and which head: masks applied one part at a time."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from agreebase.analyses.interventions.experiment import Description, Experiment, Intervention
from agreebase.analyses.obstacles import Obstacles
from agreebase.conditions import Condition, choose_conditions
from agreebase.errors import AgreebaseError
from agreebase.ingest.scoring.batches import Treatment

HEADS_SAMPLE = 100
N_TOP_HEADS = 5
_N_WINDOWS = 6
_SCORES_WORTH_TELLING = 10_000


def words(experiment: Experiment, limit: int | None) -> None:
    """Hide each word in turn, of those that can be hidden."""
    experiment.need("takes_masks")
    items = experiment.items()[:limit]
    positions = range(1, max(items["last_hidden"], default=0) + 1)
    experiment.carry_out(
        items,
        [
            Intervention(Treatment(f"word {at}"), at, Description("word", position=at))
            for at in positions
        ],
    )


def layers(
    experiment: Experiment, limit: int | None, names: Sequence[str], window: int | None
) -> None:
    """Apply each mask in one window of blocks at a time."""
    experiment.need("takes_scopes")
    conditions, items = _masks_and_items(experiment, names)
    items, n_layers = items[:limit], experiment.run.n_layers
    size = window or math.ceil(n_layers / _N_WINDOWS)
    interventions = []
    for condition in conditions:
        for first in range(1, n_layers + 1, size):
            last = min(first + size - 1, n_layers)
            scope = frozenset((block, None) for block in range(first, last + 1))
            treatment = Treatment(f"{condition.name} in layers {first}-{last}", scope)
            description = Description("window", condition.name, first_layer=first, last_layer=last)
            interventions.append(Intervention(treatment, condition, description))
    experiment.carry_out(items, interventions)


def heads(experiment: Experiment, limit: int | None, names: Sequence[str], n_top: int) -> None:
    """Apply each mask in one head at a time; then in the heads that did most harm to one half, on the other half."""
    experiment.need("takes_scopes")
    conditions, items = _masks_and_items(experiment, names)
    items, run = items[: limit or HEADS_SAMPLE], experiment.run
    every = [
        (block, head)
        for block in range(1, run.n_layers + 1)
        for head in range(1, (run.n_heads or 0) + 1)
    ]
    n_scores = len(items) * len(every) * len(conditions)
    if n_scores > _SCORES_WORTH_TELLING:
        experiment.progress.note(
            f"{experiment.study}: {len(every):,} heads on {len(items):,} items make {n_scores:,} scores, "
            f"which cost about as much as ingesting {n_scores // 12:,} items. --limit sets the sample."
        )
    singles = [
        Intervention(
            Treatment(f"{condition.name} in head {block}.{head}", frozenset([(block, head)])),
            condition,
            Description("head", condition.name, first_layer=block, last_layer=block, head=head),
        )
        for condition in conditions
        for block, head in every
    ]
    experiment.carry_out(items, singles)
    for condition in conditions:
        _joint_heads(experiment, condition, every, min(n_top, len(every)))


def _joint_heads(
    experiment: Experiment, condition: Condition, every: list[tuple[int, int]], n_top: int
) -> None:
    effects = experiment.warehouse.query(
        "select item_id, first_layer, head, effect from interventions "
        f"where {experiment.study.sql()} and method = 'head' and condition = ? order by all",
        [condition.name],
    )
    items = experiment.items().join(effects, on="item_id", how="semi")
    # The items come in a random order, so every other cluster is a random half.
    chooses = (
        items["cluster_id"]
        .is_in(items["cluster_id"].unique(maintain_order=True)[::2].implode())
        .to_numpy()
    )
    if chooses.all() or not chooses.any():
        experiment.progress.note(
            f"{experiment.study}: too few items to choose heads on some and test them on others."
        )
        return
    means = (
        effects.join(items.filter(chooses), on="item_id")
        .group_by("first_layer", "head")
        .agg(pl.mean("effect"))
    )
    sets = {
        "top_heads": means.sort("effect", "first_layer", "head")
        .select("first_layer", "head")
        .rows()[:n_top],
        "random_heads": [
            every[at] for at in np.random.default_rng(0).choice(len(every), n_top, replace=False)
        ],
    }
    joint, half = (
        [],
        hashlib.sha256(items.filter(chooses)["sentence"].to_numpy().tobytes()).hexdigest()[:6],
    )
    for method, chosen in sets.items():
        listed = " ".join(f"{block}.{head}" for block, head in sorted(chosen))
        treatment = Treatment(
            f"{condition.name} in {method} {listed} (fit {half})", frozenset(chosen)
        )
        joint.append(
            Intervention(treatment, condition, Description(method, condition.name, heads=listed))
        )
    experiment.forget_others(joint, "condition")
    experiment.carry_out(items.filter(~chooses), joint)


def _masks_and_items(
    experiment: Experiment, names: Sequence[str]
) -> tuple[list[Condition], pl.DataFrame]:
    """The named masks, or else those that suit the study; and the items, with those that can take one first."""
    if "none" in names:
        raise AgreebaseError(
            "The condition none hides nothing, so it can have no effect in any layer or head."
        )
    obstacles = Obstacles(experiment.warehouse, experiment.run, experiment.study)
    conditions = choose_conditions(
        experiment.warehouse, names or obstacles.default_masks(experiment.name)
    )
    able = pl.concat([obstacles.items_hidden_by(condition) for condition in conditions])
    items = experiment.items()
    return conditions, items.sort(~pl.col("item_id").is_in(able.implode()), maintain_order=True)
