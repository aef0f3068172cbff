"""Which word, which layer and which head the choice rests on: masks, one part at a time.

A study in which nothing can be hidden is still scored, so that `skipped` has each item's reason.
"""

import hashlib
import itertools
import math
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl

from agreebase.analyses.interventions.experiment import (
    DIFFERENCE_COLUMNS,
    EFFECT_COLUMNS,
    Experiment,
    as_warning,
)
from agreebase.analyses.interventions.scoring import Description, Intervention, InterventionScorer
from agreebase.analyses.needs import check_ability, check_hiding
from agreebase.analyses.studies import Study
from agreebase.conditions import Condition, built_in, choose_conditions
from agreebase.database.sqltext import named_query
from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import AgreebaseError
from agreebase.ingest.scoring.batches import Treatment
from agreebase.warehouse import Warehouse

HEADS_SAMPLE = 100
N_TOP_HEADS = 5
_N_HEADS_SHOWN = 10
_N_WINDOWS = 6
_SCORES_WORTH_TELLING = 10_000
_SCORES_AS_COSTLY_AS_AN_ITEM = 12
_SINGLE_MASKS = ("mask_controller", "mask_relativizer")


class Words(Experiment):
    """Hide each word in turn, of those that can be hidden."""

    name = "words"

    def check(self) -> Diagnostic | None:
        if obstacle := check_ability(self.run):
            return obstacle
        targets = self.items.scored.filter("is_target_fair")["target_position"]
        if (targets + (self.run.last_hidden_word or 0) >= 1).any():
            return None
        return as_warning(Diagnostic("It has no word that can be hidden.", code="nothing-to-hide"))

    def carry_out(self, scorer: InterventionScorer) -> None:
        items = self.shuffled_items()[: self.request.limit]
        interventions = []
        for position in range(1, max(items["last_hidden"]) + 1):
            description = Description("word", position=position)
            interventions.append(Intervention(Treatment(f"word {position}"), position, description))
        scorer.score(items, interventions)

    @classmethod
    def table(cls, warehouse: Warehouse, study: Study) -> pl.DataFrame:
        by_role = warehouse.query(named_query("word_effects", study.sql())).filter(
            grouped_by="role"
        )
        return by_role.select(pl.col("level").alias("hidden word"), *EFFECT_COLUMNS)


class _ScopedMasks(Experiment):
    """An experiment that applies masks in only a part of the model."""

    usual_masks: ClassVar[tuple[str, ...]]

    def check(self) -> Diagnostic | None:
        if obstacle := check_ability(self.run, needs_scopes=True):
            return obstacle
        return as_warning(check_hiding(self.items, self._masks))

    @cached_property
    def _masks(self) -> list[Condition]:
        """The masks that the user named, or else those that suit the study."""
        if "none" in self.request.conditions:
            raise AgreebaseError(
                "The condition none hides nothing, so it can have no effect in any layer or head.",
                code="no-effect",
            )
        if self.request.conditions:
            return choose_conditions(self.warehouse, self.request.conditions)
        return self._default_masks()

    def _default_masks(self) -> list[Condition]:
        """Return the usual masks, unless another suits twice as many items."""
        predicates = built_in()
        masks = {
            name: Condition(name, predicates[name]) for name in self.usual_masks + _SINGLE_MASKS
        }
        sizes = {name: len(self.items.hidden_by(mask)) for name, mask in masks.items()}
        common = [name for name, size in sizes.items() if size and 2 * size >= max(sizes.values())]
        usual = [name for name in common if name in self.usual_masks]
        return [masks[name] for name in usual or common[:1] or ["mask_controller"]]

    def _sample(self, size: int | None) -> pl.DataFrame:
        """Return a sample of the items, which takes first those that can take one of the masks."""
        # This refuses a warehouse in which a built-in mask has been given another meaning.
        masks = choose_conditions(self.warehouse, [mask.name for mask in self._masks])
        maskable = pl.concat([self.items.hidden_by(mask) for mask in masks])
        is_maskable = pl.col("item_id").is_in(maskable.implode())
        return self.shuffled_items().sort(~is_maskable, maintain_order=True)[:size]


class Layers(_ScopedMasks):
    """Apply each mask in one window of blocks at a time."""

    name = "layers"
    usual_masks = _SINGLE_MASKS

    def carry_out(self, scorer: InterventionScorer) -> None:
        n_layers = self.run.n_layers
        window = self.request.window or math.ceil(n_layers / _N_WINDOWS)
        interventions = []
        for mask, first in itertools.product(self._masks, range(1, n_layers + 1, window)):
            last = min(first + window - 1, n_layers)
            scope = frozenset((block, None) for block in range(first, last + 1))
            treatment = Treatment(f"{mask.name} in layers {first}-{last}", scope)
            description = Description("window", mask.name, first_layer=first, last_layer=last)
            interventions.append(Intervention(treatment, mask, description))
        scorer.score(self._sample(self.request.limit), interventions)


class Heads(_ScopedMasks):
    """Apply each mask in one head at a time, and then in the most harmful heads together.

    Those heads are chosen on one half of the items, and tested on the other beside random heads.
    """

    name = "heads"
    usual_masks = ("mask_both",)

    def carry_out(self, scorer: InterventionScorer) -> None:
        items = self._sample(self.request.limit or HEADS_SAMPLE)
        interventions = []
        for mask, (block, head) in itertools.product(self._masks, self._heads):
            treatment = Treatment(f"{mask.name} in head {block}.{head}", frozenset([(block, head)]))
            description = Description(
                "head", mask.name, first_layer=block, last_layer=block, head=head
            )
            interventions.append(Intervention(treatment, mask, description))
        n_scores = len(items) * len(interventions)
        if n_scores > _SCORES_WORTH_TELLING:
            scorer.note(
                f"{len(self._heads):,} heads on {len(items):,} items make {n_scores:,} scores, "
                "which cost about as much as ingesting "
                f"{n_scores // _SCORES_AS_COSTLY_AS_AN_ITEM:,} items. ",
                Option("limit"),
                " sets the sample.",
                code="many-scores",
            )
        scorer.score(items, interventions)
        for mask in self._masks:
            self._mask_heads_together(scorer, mask)

    @cached_property
    def _heads(self) -> list[tuple[int, int]]:
        """Every (block, head), each numbered from 1."""
        blocks = range(1, self.run.n_layers + 1)
        return list(itertools.product(blocks, range(1, (self.run.n_heads or 0) + 1)))

    def _mask_heads_together(self, scorer: InterventionScorer, mask: Condition) -> None:
        effects = self.warehouse.query(
            "select item_id, first_layer as block, head, effect from interventions "
            f"where {self.study.sql()} and method = 'head' and condition = ? order by all",
            [mask.name],
        )
        items = self.shuffled_items().join(effects, on="item_id", how="semi")
        # The items come in a random order, so every other cluster is a random half.
        half = items["cluster_id"].unique(maintain_order=True)[::2]
        is_for_choosing = items["cluster_id"].is_in(half.implode())
        choosing = items.filter(is_for_choosing)
        testing = items.filter(~is_for_choosing)
        if testing.is_empty():
            scorer.note(
                "too few items to choose heads on some and test them on others.",
                code="too-few-for-top-heads",
            )
            return

        n_top = min(self.request.top or N_TOP_HEADS, len(self._heads))
        means = (
            effects.join(choosing, on="item_id").group_by("block", "head").agg(pl.mean("effect"))
        )
        most_harmful = means.sort("effect", "block", "head").select("block", "head").rows()[:n_top]
        drawn = np.random.default_rng(0).choice(len(self._heads), n_top, replace=False)
        sets = {"top_heads": most_harmful, "random_heads": [self._heads[index] for index in drawn]}
        fit = hashlib.sha256(choosing["sentence"].to_numpy().tobytes()).hexdigest()[:6]
        interventions = []
        for method, heads in sets.items():
            listed = " ".join(f"{block}.{head}" for block, head in sorted(heads))
            treatment = Treatment(f"{mask.name} in {method} {listed} (fit {fit})", frozenset(heads))
            description = Description(method, mask.name, heads=listed)
            interventions.append(Intervention(treatment, mask, description))
        scorer.delete_earlier_fits(interventions, "condition")
        scorer.score(testing, interventions)

    @classmethod
    def table(cls, warehouse: Warehouse, study: Study) -> pl.DataFrame:
        effects = cls.effects("intervention_effects", warehouse, study)
        most_harmful = effects.filter(method="head").sort("balanced_effect").head(_N_HEADS_SHOWN)
        shown = pl.concat([most_harmful, effects.filter(pl.col("method") != "head")])
        return shown.select("intervention", *EFFECT_COLUMNS, *DIFFERENCE_COLUMNS)
