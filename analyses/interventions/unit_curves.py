"""How few units carry the feature: rank them on some clusters, and patch the top ones in others."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from agreebase.analyses.interventions.donors import (
    CONTROL,
    OTHER_VALUE,
    Donations,
    Matchmaker,
    donor_rows,
)
from agreebase.analyses.interventions.experiment import in_random_order
from agreebase.analyses.interventions.places import Place, places_of
from agreebase.analyses.interventions.scoring import Description, Intervention, InterventionScorer
from agreebase.analyses.needs import StudyItems
from agreebase.ingest.arrays import Floats, Integers
from agreebase.ingest.scoring.batches import ComponentPatch, Treatment
from agreebase.requests import InterveneRequest

TRAINING_SAMPLE = 200
N_RANDOM_SETS = 3


class UnitCurves:
    """Ranks a component's units by attribution, and really patches the top 1, 2, 4 and so on.

    Half of the clusters are for ranking, and half for patching. Donors stay on their item's side.
    A ranking is stored, so a job that resumes does not make it again. Here a unit has one number,
    which counts from 0 through all the blocks.

    Args:
        items: The study's items.
        request: It has the `component`, and may have a `layer` and a `where`.
        pool: The rows of `donor_pool`.
        n_tested: The most held-out items to patch.
    """

    def __init__(
        self, items: StudyItems, request: InterveneRequest, pool: pl.DataFrame, n_tested: int
    ) -> None:
        self._warehouse = items.warehouse
        self._run = items.run
        self._study = items.study
        self._request = request
        self._pool = pool
        # The items come in a random order, so every other cluster is a random half.
        half = in_random_order(pool)["cluster_id"].unique(maintain_order=True)[::2]
        is_for_ranking = pool["cluster_id"].is_in(half.implode())
        self._training = _of_commonest_kind(
            _donations(pool.filter(is_for_ranking), TRAINING_SAMPLE)
        )
        self._test = _donations(pool.filter(~is_for_ranking), n_tested)

    @property
    def can_be_drawn(self) -> bool:
        """Whether both halves have an item with a donor."""
        return bool(self._training and self._test)

    def carry_out(self, scorer: InterventionScorer, n_units: int) -> None:
        """Do what is missing of each place's ranking and patches. A block has `n_units`."""
        tested = {place.role: place for place in self._places(self._test)}
        curves = []
        for place in self._places(self._training):
            if place.role not in tested:
                continue
            estimates = self._stored_estimates(place)
            if not len(estimates):
                estimates = self._estimate(scorer, place, n_units)
            held_out = tested[place.role]
            if interventions := self._sets(held_out, estimates, n_units):
                curves.append((held_out, interventions))
            else:
                scorer.note(
                    f"no {self._request.component} was ranked at `{place.role}`: in no training "
                    "item can a patch there reach the target.",
                    code="nothing-to-rank",
                )
        current = [intervention for _, interventions in curves for intervention in interventions]
        scorer.delete_earlier_fits(current, "component", "first_layer", "predicate")
        for place, interventions in curves:
            scorer.score_patches(place.donors, interventions, place.patchable)

    def _places(self, donations: Donations) -> list[Place]:
        donors = donor_rows(self._warehouse, donations)
        return places_of(self._run, self._request.where, self._pool, donors)

    @cached_property
    def _fit(self) -> str:
        """A checksum of what the units are ranked on."""
        keys = sorted(
            (item.sentence, item.target_position, item.cluster_id, donor.sentence)
            for item, donor in self._training.values()
        )
        kind = (self._study.phenomenon, self._study.feature)
        return hashlib.sha256(f"{kind} {keys}".encode()).hexdigest()[:6]

    @property
    def _rankings(self) -> str:
        """SQL for the stored rows of one ranking, whose parameters are its component and role."""
        return f"agreebase_attributions where {self._study.sql()} and component = ? and role = ?"

    def _stored_estimates(self, place: Place) -> Floats:
        rows = self._warehouse.query(
            f"select estimate from {self._rankings} and fit = ? order by layer, unit_index",
            [self._request.component, place.role, self._fit],
        )
        return rows["estimate"].to_numpy()

    def _estimate(self, scorer: InterventionScorer, place: Place, n_units: int) -> Floats:
        """Store and return each unit's mean attribution, in which the values weigh equally.

        There are none if no item can be patched at this place.
        """
        component = self._request.component
        every_unit = dict.fromkeys(range(1, self._run.n_layers + 1), np.arange(n_units))
        edit = ComponentPatch(1, component=component, units=every_unit, is_estimate=True)
        interventions = place.interventions(Treatment("estimate", edit=edit), Description(""))
        sums: dict[str | None, Floats] = {}
        counts: Counter[str | None] = Counter()
        for shard in scorer.attribute(place.donors, interventions, place.patchable):
            for item_id, estimates in zip(shard.item_id.tolist(), shard.estimates, strict=True):
                item, _ = self._training[item_id, OTHER_VALUE]
                sums[item.value] = sums.get(item.value, 0) + estimates.ravel().astype(np.float64)
                counts[item.value] += 1
        if not counts:
            return np.zeros(0)
        means: Floats = np.mean([sums[value] / counts[value] for value in counts], axis=0)

        blocks, indexes = np.divmod(np.arange(len(means)), n_units)
        rows = pl.DataFrame({"layer": blocks + 1, "unit_index": indexes, "estimate": means})
        constants = self._study._asdict() | {
            "component": component,
            "role": place.role,
            "fit": self._fit,
            "donor_kind": place.donors["donor_kind"][0],
            "n": counts.total(),
        }
        rows = rows.with_columns(pl.lit(value).alias(name) for name, value in constants.items())
        with self._warehouse.write(scorer.progress) as connection:
            connection.execute(f"delete from {self._rankings}", [component, place.role])
            connection.register("ranking", rows.to_arrow())
            connection.execute("insert into agreebase_attributions by name from ranking")
            connection.unregister("ranking")
        return means

    def _sets(self, place: Place, estimates: Floats, n_units: int) -> list[Intervention]:
        """Return the patches of one curve, with their controls. The last is of all the units."""
        layer = self._request.layer
        units = np.arange(len(estimates))
        if layer is not None:
            units = units[units // n_units == layer - 1]
        # A unit that cannot reach the target, as in the last block, would weaken the random sets.
        reaching = units[estimates[units] != 0]
        if not len(reaching):
            return []
        ranked = units[np.argsort(-np.abs(estimates[units]), kind="stable")]
        shuffles = [
            np.random.default_rng(seed).permutation(reaching) for seed in range(N_RANDOM_SETS)
        ]

        def patch(name: str, method: str, chosen: Integers, donor: int) -> list[Intervention]:
            component = self._request.component
            by_block = dict(_by_block(chosen, n_units))
            edit = ComponentPatch(min(by_block), donor, component=component, units=by_block)
            name += f": {len(chosen)} of the {component}s"
            if layer is not None:
                name += f" of block {layer}"
            description = Description(
                method,
                first_layer=layer,
                last_layer=layer,
                component=component,
                n_units=len(chosen),
            )
            return place.interventions(
                Treatment(f"{name} (fit {self._fit})", edit=edit), description
            )

        interventions = []
        sizes = _powers_of_two_below(min(len(reaching) + 1, len(units)))
        for size in [*sizes, len(units)]:
            for method, donor in (("top_units", OTHER_VALUE), ("top_units_same_value", CONTROL)):
                interventions += patch(method, method, ranked[:size], donor)
            if size == len(units):
                continue
            for draw, shuffled in enumerate(shuffles, 1):
                name = f"random_units, draw {draw}"
                interventions += patch(name, "random_units", shuffled[:size], OTHER_VALUE)
        return interventions


def _donations(pool: pl.DataFrame, size: int) -> Donations:
    """Return a seeded sample of a pool's items, with their donors and controls from that pool."""
    matchmaker = Matchmaker(pool)
    sample = in_random_order(pool)["item_id"][:size]
    return matchmaker.donations([matchmaker.items[item_id] for item_id in sample])


def _of_commonest_kind(donations: Donations) -> Donations:
    """Keep the twins, or the natural donors if those are more. No estimate pools the two."""
    by_kind: dict[bool, Donations] = {True: {}, False: {}}
    for (item_id, number), (item, donor) in donations.items():
        if number == OTHER_VALUE:
            by_kind[donor.item_id == item.twin_id][item_id, number] = item, donor
    return max(by_kind.values(), key=len)


def _by_block(units: Integers, n_units: int) -> Iterator[tuple[int, Integers]]:
    """Yield each block that has some of these units, from 1, with their indexes in it."""
    blocks, indexes = np.divmod(units, n_units)
    for block in np.unique(blocks).tolist():
        yield block + 1, indexes[blocks == block]


def _powers_of_two_below(number: int) -> list[int]:
    return [2**exponent for exponent in range((number - 1).bit_length())]
