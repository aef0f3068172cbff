"""Where the feature can be swapped: put a donor's state into an item, and score it again."""

import itertools
from functools import cached_property

import polars as pl

from agreebase.analyses.interventions.donors import (
    CONTROL,
    OTHER_VALUE,
    Candidate,
    Donations,
    Matchmaker,
    donor_pool,
    donor_rows,
)
from agreebase.analyses.interventions.experiment import Experiment, in_random_order
from agreebase.analyses.interventions.scoring import Description, Intervention, InterventionScorer
from agreebase.analyses.needs import check_values
from agreebase.analyses.studies import Study
from agreebase.conditions import Condition
from agreebase.diagnostics import Diagnostic
from agreebase.ingest.scoring.batches import Patch, Treatment
from agreebase.runs import Run
from agreebase.warehouse import Warehouse

PATCH_SAMPLE = 200
NO_DONOR = "it has no twin, and no item of another value can be its donor"
_METHODS = {OTHER_VALUE: "other_value", CONTROL: "same_value"}


class Patching(Experiment):
    """Patch each word in turn, or the words of `where` together; at each layer, or at `layer`.

    Each item takes states from a donor of another value, and as a control from one of the same.
    """

    name = "patch"

    def check(self) -> Diagnostic | None:
        layer = self.request.layer
        if layer is not None and not 0 <= layer <= self.run.n_layers:
            return Diagnostic(
                f"Its model has the layers 0 to {self.run.n_layers}, and no layer {layer}.",
                code="unknown-layer",
            )
        if any(self._matchmaker.of_other_value(item) for item in self._sample):
            return None
        return check_values(self._pool["value"]) or Diagnostic(
            "No item of its sample has a twin, or a donor of another value.", code="no-donors"
        )

    @cached_property
    def _pool(self) -> pl.DataFrame:
        return donor_pool(self.warehouse, self.study)

    @cached_property
    def _matchmaker(self) -> Matchmaker:
        return Matchmaker(self._pool)

    @cached_property
    def _sample(self) -> list[Candidate]:
        item_ids = in_random_order(self._pool)["item_id"][: self.request.limit or PATCH_SAMPLE]
        return [self._matchmaker.items[item_id] for item_id in item_ids]

    def _donations(self, scorer: InterventionScorer) -> Donations:
        """Return the sample's donors, and count the items that have none."""
        donations = self._matchmaker.donations(self._sample)
        for item in self._sample:
            if (item.item_id, OTHER_VALUE) not in donations:
                scorer.outcome.skipped[NO_DONOR] += 1
        return donations

    def carry_out(self, scorer: InterventionScorer) -> None:
        donors = donor_rows(self.warehouse, self._donations(scorer))
        if where := self.request.where:
            scorer.score_patches(donors, self._interventions([Condition(where, where)]))
        else:
            n_words = max(donors["positions"].list.len())
            interventions = self._interventions(list(range(1, n_words + 1)))
            scorer.score_patches(
                donors, interventions, patchable_words(self.run, self._pool, donors)
            )

    def _interventions(self, places: list[Condition | int]) -> list[Intervention]:
        """Return a patch from each donor at each layer, for each condition or position."""
        asked = self.request.layer
        layers = range(self.run.n_layers + 1) if asked is None else [asked]
        interventions = []
        for layer, (number, method) in itertools.product(layers, _METHODS.items()):
            edit = Patch(layer, number)
            for place in places:
                if isinstance(place, Condition):
                    name = f"{method} at layer {layer} where {place.predicate}"
                    description = Description(method, predicate=place.predicate)
                else:
                    name = f"{method} at layer {layer} in word {place}"
                    description = Description(method, position=place)
                description = description._replace(first_layer=layer, last_layer=layer)
                interventions.append(Intervention(Treatment(name, edit=edit), place, description))
        return interventions

    @classmethod
    def table(cls, warehouse: Warehouse, study: Study) -> pl.DataFrame:
        effects = cls.effects("swap_effects", warehouse, study).filter(method="other_value")
        percentage = (100 * pl.col("recovery")).round().cast(pl.Int64)
        recoveries = effects.select(
            "donor_kind",
            pl.col("slot").alias("recovery at layer:"),
            "n",
            "layer",
            recovery=pl.format("{}%", percentage),
        )
        return recoveries.sort("layer", maintain_order=True).pivot("layer", values="recovery")


def patchable_words(run: Run, pool: pl.DataFrame, donors: pl.DataFrame) -> pl.DataFrame:
    """Return the `item_id`, donor's `number` and `position` of each patch that can matter."""
    words = donors.select(
        "item_id",
        "number",
        "first_change",
        donor_position="positions",
        position=pl.int_ranges(1, pl.col("positions").list.len() + 1),
    ).explode("position", "donor_position")
    words = words.filter(pl.col("donor_position") > 0)
    words = words.join(pool.select("item_id", "target_position"), "item_id")
    position = pl.col("position")
    if run.predicts_from_previous_word:
        # Such a model reads twins alike until they differ.
        words = words.filter(position.is_between("first_change", "target_position", "left"))
    elif not run.sees_suffix:
        words = words.filter(position <= pl.col("target_position"))
    return words.select("item_id", "number", "position")
