"""Which part of a block carries the feature: patch its attention, its MLP, or their units."""

import itertools
from collections.abc import Iterator

import numpy as np
import polars as pl

from agreebase.analyses.interventions.donors import CONTROL, OTHER_VALUE, donor_rows
from agreebase.analyses.interventions.patch import PATCH_SAMPLE, Patching
from agreebase.analyses.interventions.places import Place, places_of
from agreebase.analyses.interventions.scoring import Description, Intervention, InterventionScorer
from agreebase.analyses.interventions.unit_curves import UnitCurves
from agreebase.analyses.studies import Study
from agreebase.database.sqltext import literal, named_query
from agreebase.diagnostics import Diagnostic, Option
from agreebase.display import Block
from agreebase.errors import AgreebaseError
from agreebase.ingest.scoring.batches import ComponentPatch, Treatment
from agreebase.requests import COMPONENTS_WITH_UNITS, InterveneRequest
from agreebase.warehouse import Warehouse

_METHODS = {OTHER_VALUE: "other_value", CONTROL: "same_value"}
_TOO_MANY_TO_PATCH_EACH = ("neuron", "mlp-dimension")
_SCORES_WORTH_TELLING = 50_000
_N_SHOWN = 10
_NO_SPLIT = "Too few clusters to rank units on some, and to patch them in others."


class ComponentPatching(Patching):
    """Patch a component at each role in turn, or at the words of `where`; in each block, or one.

    Attention, the MLP, each head and the named `units` are patched one at a time. Unless `units`
    are named, heads, neurons and dimensions are also ranked, and the top ones patched together.
    """

    def check(self) -> Diagnostic | None:
        layer = self.request.layer
        if layer is not None and not 1 <= layer <= self.run.n_layers:
            return Diagnostic(
                f"Its model has the blocks 1 to {self.run.n_layers}, and no block {layer}.",
                code="unknown-layer",
            )
        if obstacle := super().check():
            return obstacle
        if not self._patches_each and not self._curves().can_be_drawn:
            return Diagnostic(f"{_NO_SPLIT} Name some with ", Option("units"), ".", code="no-split")
        return None

    @property
    def _patches_each(self) -> bool:
        return bool(self.request.units) or self.request.component not in _TOO_MANY_TO_PATCH_EACH

    def _curves(self) -> UnitCurves:
        return UnitCurves(self.items, self.request, self._pool, self.request.limit or PATCH_SAMPLE)

    def carry_out(self, scorer: InterventionScorer) -> None:
        n_units = scorer.n_units(self.request.component)
        if self._patches_each:
            self._patch_each(scorer, self._indexes(n_units))
        if self.request.units or self.request.component not in COMPONENTS_WITH_UNITS:
            return
        curves = self._curves()
        if curves.can_be_drawn:
            curves.carry_out(scorer, n_units)
        else:
            scorer.note(_NO_SPLIT, code="no-split")

    def _indexes(self, n_units: int) -> list[int]:
        """Return the units of a block to patch, counted from 0."""
        component = self.request.component
        first = 1 if component == "head" else 0
        for unit in self.request.units:
            if not first <= unit < first + n_units:
                raise AgreebaseError(
                    f"A block of its model has the {component}s {first} to {first + n_units - 1}, "
                    f"and no {component} {unit}.",
                    code="unknown-unit",
                    about=self.study.subject,
                )
        return [unit - first for unit in self.request.units] or list(range(n_units))

    def _patch_each(self, scorer: InterventionScorer, indexes: list[int]) -> None:
        donors = donor_rows(self.warehouse, self._donations(scorer))
        layer = self.request.layer
        blocks = range(1, self.run.n_layers + 1) if layer is None else [layer]
        units = list(itertools.product(blocks, indexes))
        places = places_of(self.run, self.request.where, self._pool, donors)
        if not places:
            scorer.note(
                "no word with a role can be patched. Choose words with ",
                Option("where"),
                ".",
                code="no-words",
            )
        n_scores = len(units) * sum(len(place.donors) for place in places)
        if n_scores > _SCORES_WORTH_TELLING:
            scorer.note(
                f"{len(units):,} units make {n_scores:,} scores, with their controls. ",
                Option("limit"),
                " sets the sample, and ",
                Option("where"),
                " the words.",
                code="many-scores",
            )
        for place in places:
            interventions = []
            for (block, index), number in itertools.product(units, _METHODS):
                interventions += self._patch_of(place, block, index, number)
            scorer.score_patches(place.donors, interventions, place.patchable)

    def _patch_of(self, place: Place, block: int, index: int, number: int) -> list[Intervention]:
        """Return the patch of one unit at a place, from the donor of this number."""
        component = self.request.component
        method = _METHODS[number]
        description = Description(method, first_layer=block, last_layer=block, component=component)
        name = f"{method} of {component} {block}"
        if component == "head":
            description = description._replace(head=index + 1)
            name += f".{index + 1}"
        elif component in COMPONENTS_WITH_UNITS:
            description = description._replace(unit=index)
            name += f".{index}"
        edit = ComponentPatch(block, number, component=component, units={block: np.array([index])})
        return place.interventions(Treatment(name, edit=edit), description)

    @classmethod
    def tables(
        cls, warehouse: Warehouse, study: Study, request: InterveneRequest
    ) -> Iterator[Block]:
        """Yield the largest patches of the component that was asked for, and its curves."""

        def rows_of(query: str) -> pl.DataFrame:
            of_component = f"component = {literal(request.component)}"
            rows = warehouse.query(named_query(query, study.sql(), of_component))
            return rows if request.layer is None else rows.filter(layer=request.layer)

        unit = ["head"] if request.component == "head" else ["unit"]
        if request.component not in COMPONENTS_WITH_UNITS:
            unit = []
        recovery = ["n", "recovery", "recovery_low", "recovery_high"]
        singles = rows_of("component_effects")
        if request.units:
            singles = singles.filter(pl.col(unit).is_in(request.units))
        if len(singles):
            largest = singles.sort(pl.col("mean_effect").abs(), descending=True).head(_N_SHOWN)
            yield f"Of {len(singles):,} patches, those that change the margin most:"
            yield largest.select(
                "donor_kind", "role", "layer", *unit, *recovery, "mean_effect", "control_effect"
            )
        curves = rows_of("unit_curves")
        if request.layer is None:
            curves = curves.filter(pl.col("layer").is_null())
        if len(curves) and not request.units:
            yield "The top units by attribution, patched together in held-out clusters:"
            yield curves.select("donor_kind", "role", "n_units", *recovery, "random_recovery")
            yield "The named query attributions says which units those are."
