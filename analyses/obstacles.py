"""Why an analysis would give nothing on a study. An analysis that has an obstacle is never suggested."""

from functools import cached_property

import polars as pl

from agreebase.analyses.interventions.donors import FEWEST_TRAINING_ITEMS, donor_pool
from agreebase.analyses.probes.cells import PAPER_PATTERNS
from agreebase.analyses.probes.sampling import MIN_WORDS, SEEDS, is_held_out
from agreebase.analyses.studies import Study
from agreebase.conditions import Condition, built_in
from agreebase.database.results import fetch
from agreebase.runs import Run
from agreebase.warehouse import Warehouse

_NO_CONTROLLER = "Its items have no controller. Mark one in the stimuli, or add them as a new dataset with --parser."
_NO_VALUE = "Its items have no value, such as Sing or Plur. Give the stimuli a column `value`."
_TOO_FEW = "It has too few items."


class Obstacles:
    """Each method gives its reason in whole sentences, or None if nothing stands in the way."""

    def __init__(self, warehouse: Warehouse, run: Run, study: Study) -> None:
        self._warehouse, self._run, self._study = warehouse, run, study
        self._hidden: dict[Condition, pl.Series] = {}

    @cached_property
    def _items(self) -> pl.DataFrame:
        """The scored items. `n_context` counts the words from the controller up to the target."""
        return self._warehouse.query(
            "select distinct item_id, cluster_id, value, pattern, needs_suffix, controller_position, "
            "relativizer_position, target_position, is_target_fair as has_margin, "
            "if(needs_suffix, null, target_position - controller_position) as n_context "
            f"from predictions where {self._study.sql()} and not is_repeat "
            "qualify has_margin = bool_or(has_margin) over (partition by item_id)"
        )

    @cached_property
    def _with_context(self) -> pl.DataFrame:
        return self._items.filter(pl.col("n_context") > 0).drop_nulls("value")

    def to_targets(self) -> str | None:
        if self._items["has_margin"].any():
            return None
        if self._items["needs_suffix"].all():
            return "What decides its targets' forms may follow them, so only whole sentences are compared."
        if not self._items["target_position"].count():
            return "Its pairs have no single target, so only whole sentences are compared."
        if self._run.sees_suffix or self._items["controller_position"].count():
            return "Its forms have unequal numbers of pieces, so only whole sentences are compared."
        return _NO_CONTROLLER

    def to_regions(self) -> str | None:
        """To there being any context word whose item has a value."""
        if not self._with_context.is_empty():
            return None
        if self._items["needs_suffix"].all():
            return (
                self.to_targets()
                or "What decides its targets' forms may follow them, so they have no regions."
            )
        return (
            _NO_VALUE
            if (self._items["n_context"] > 0).any()
            else self.to_targets() or _NO_CONTROLLER
        )

    def to_probe(self, analysis: str) -> str | None:
        items = self._with_context
        if obstacle := self.to_regions():
            return obstacle
        if items["value"].n_unique() < 2:
            return "All its items have the same value."
        if analysis != "patterns":
            return _TOO_FEW if items["n_context"].sum() < MIN_WORDS else None
        patterns = items["pattern"].drop_nulls()
        if patterns.is_empty():
            return "Its items have no pattern, since their words have no parts of speech. --parser gives them some."
        which = "any one pattern"
        if self._study.phenomenon == "object-participle":
            which = "one of the paper's patterns"
            patterns = patterns.filter(patterns.is_in(list(PAPER_PATTERNS)))
        if max(patterns.unique_counts(), default=0) < MIN_WORDS:
            return f"Too few of its items have {which}."
        return None

    def to_masks(self) -> str | None:
        """To `ingest` measuring the effect of some built-in mask."""
        if obstacle := self._to_ability("takes_masks") or self.to_targets():
            return obstacle
        masks = [
            Condition(name, predicate) for name, predicate in built_in().items() if name != "none"
        ]
        return self._to_hiding(masks)

    def to_experiment(self, name: str) -> str | None:
        """To `intervene` giving a figure, with no options."""
        ability = {"words": "takes_masks", "layers": "takes_scopes", "heads": "takes_scopes"}.get(
            name
        )
        if (
            obstacle := (ability and self._to_ability(ability))
            or self.to_targets()
            or self._all_skipped(name)
        ):
            return obstacle
        items = self._items.filter("has_margin")
        if name == "erase":
            return self._to_erasure(items)
        if name in ("patch", "direction"):
            return self._to_swaps(name)
        if name == "words":
            first_target = 1 - (self._run.last_hidden_word or 0)
            return (
                None
                if (items["target_position"] >= first_target).any()
                else "It has no word that can be hidden."
            )
        return self._to_hiding(
            [Condition(own, built_in()[own]) for own in self.default_masks(name)]
        )

    def default_masks(self, experiment: str) -> list[str]:
        """For "layers" or "heads": its usual masks, unless another suits twice as many items."""
        usual = ["mask_both"] if experiment == "heads" else ["mask_controller", "mask_relativizer"]
        names = dict.fromkeys([*usual, "mask_controller", "mask_relativizer"])
        sizes = {
            name: len(self.items_hidden_by(Condition(name, built_in()[name]))) for name in names
        }
        common = [name for name, size in sizes.items() if size and 2 * size >= max(sizes.values())]
        return [name for name in common if name in usual] or common[:1] or ["mask_controller"]

    def items_hidden_by(self, mask: Condition) -> pl.Series:
        """The ids of the fair targets of which this mask hides a word, and which it has not been found unfit for."""
        if mask not in self._hidden:
            self._hidden[mask] = self._find_hidden(mask)
        return self._hidden[mask]

    def _find_hidden(self, mask: Condition) -> pl.Series:
        run, hides = self._run, mask.words_sql(sees_suffix=self._run.sees_suffix)
        tests = [
            f"bool_or({test})"
            for test in (hides, *mask.needs(sees_suffix=run.sees_suffix).values())
        ]
        if run.predicts_from_previous_word:
            tests.append(f"bool_or({hides} and from_target = -1) is not true")
        with self._warehouse.read(is_sealed=mask.is_stored) as connection:
            found = fetch(
                connection,
                "select item_id from item_tokens where item_id in "
                f"(select item_id from predictions where {self._study.sql()} "
                "and is_target_fair except select item_id from skipped where run = ? and condition = ?) "
                f"group by item_id having {' and '.join(tests)}",
                [run.run, mask.name],
            )
        return found["item_id"]

    def _to_ability(self, ability: str) -> str | None:
        if getattr(self._run, ability):
            return None
        what = "masks in single layers or heads" if self._run.takes_masks else "attention masks"
        return f"The model ({self._run.architecture}) cannot take {what}."

    def _to_hiding(self, masks: list[Condition]) -> str | None:
        if any(len(self.items_hidden_by(mask)) for mask in masks):
            return None
        if not self._items["controller_position"].count():
            return _NO_CONTROLLER
        adjacent = (
            " A causal model cannot do without the word before the target."
            * self._run.predicts_from_previous_word
        )
        return f"Its items have no word that these masks can hide.{adjacent}"

    def _all_skipped(self, experiment: str) -> str | None:
        """Asked only of an experiment that has no figure, so one that has left out items has left out all."""
        reason = self._warehouse.query(
            f"select mode(reason order by reason) from skipped where {self._study.sql()} and experiment = ?",
            [experiment],
        ).item()
        return reason and f"Its items were skipped: {reason}."

    def _to_swaps(self, name: str) -> str | None:
        pool = donor_pool(self._warehouse, self._study)
        if name == "patch" and pool["twin_id"].is_in(pool["item_id"].implode()).any():
            return None
        if pool["value"].drop_nulls().n_unique() < 2:
            return "All its items have the same value." if pool["value"].count() else _NO_VALUE
        if name == "patch":
            return None
        pool = pool.drop_nulls("value")
        is_test = is_held_out(pool["cluster_id"].to_numpy(), SEEDS[0])
        is_enough = (~is_test).sum() >= FEWEST_TRAINING_ITEMS and pool.filter(is_test)[
            "value"
        ].n_unique() > 1
        return self.to_regions() or (None if is_enough else _TOO_FEW)

    def _to_erasure(self, with_targets: pl.DataFrame) -> str | None:
        if obstacle := self.to_probe("sparse"):
            return obstacle
        fitted = self._with_context.filter(
            ~is_held_out(self._with_context["cluster_id"].to_numpy(), SEEDS[0])
        )
        is_tested = is_held_out(with_targets["cluster_id"].to_numpy(), SEEDS[0]).any()
        is_enough = (
            is_tested and fitted["n_context"].sum() >= MIN_WORDS and fitted["value"].n_unique() > 1
        )
        return None if is_enough else _TOO_FEW
