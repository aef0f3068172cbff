"""What analyses need of a study's items.

Each analysis has one check, which its runner and the report both call. A check returns the reason
why the analysis would give nothing, or None if nothing stands in its way. This module has the facts
that checks read, and the checks that several analyses share. A reason speaks of the study as "it",
and its caller says which study that is.
"""

from collections.abc import Iterable
from functools import cached_property

import polars as pl

from agreebase.analyses.studies import Study
from agreebase.conditions import Condition, built_in
from agreebase.database.rows import fetch
from agreebase.database.sqltext import internal_sql
from agreebase.diagnostics import Diagnostic, Option
from agreebase.runs import Run
from agreebase.warehouse import Warehouse

NO_CONTROLLER = Diagnostic(
    "Its items have no controller. Mark one in the stimuli, or add them as a new dataset with ",
    Option("parser"),
    ".",
    code="no-controller",
)
NO_VALUE = Diagnostic(
    "Its items have no value, such as Sing or Plur. Give the stimuli a column `value`.",
    code="no-value",
)
TOO_FEW_ITEMS = Diagnostic("It has too few items.", code="too-few-items")


class StudyItems:
    """The facts about a study's items that checks read. Each is queried once, when first needed.

    Args:
        warehouse: Where the items are.
        run: The study's run.
        study: The study.
    """

    def __init__(self, warehouse: Warehouse, run: Run, study: Study) -> None:
        self.warehouse = warehouse
        self.run = run
        self.study = study
        self._hidden: dict[Condition, pl.Series] = {}

    @cached_property
    def scored(self) -> pl.DataFrame:
        """The scored items, without repeats, as `scored_items.sql` describes them."""
        return self.warehouse.query(internal_sql("scored_items", study=self.study.sql()))

    @cached_property
    def with_context(self) -> pl.DataFrame:
        """The scored items that have a value, and a word from the controller up to the target."""
        return self.scored.filter(pl.col("n_context") > 0).drop_nulls("value")

    @property
    def has_controllers(self) -> bool:
        """Whether any scored item has a controller."""
        return self.scored["controller_position"].count() > 0

    def hidden_by(self, mask: Condition) -> pl.Series:
        """Return the ids of the items with a fair target in which this mask hides a word.

        Those that the run has skipped under the mask are left out.
        """
        if mask not in self._hidden:
            self._hidden[mask] = self._find_hidden(mask)
        return self._hidden[mask]

    def _find_hidden(self, mask: Condition) -> pl.Series:
        run = self.run
        is_hidden = mask.words_sql(sees_suffix=run.sees_suffix)
        of_some_word = [is_hidden, *mask.needs(sees_suffix=run.sees_suffix).values()]
        tests = [f"bool_or({test})" for test in of_some_word]
        if run.predicts_from_previous_word:
            tests.append(f"bool_or({is_hidden} and from_target = -1) is not true")
        sql = internal_sql("hidden_items", study=self.study.sql(), tests=" and ".join(tests))
        with self.warehouse.read(is_sealed=mask.is_stored) as connection:
            return fetch(connection, sql, [run.run, mask.name])["item_id"]


def check_targets(items: StudyItems) -> Diagnostic | None:
    """Return why no item has a fair score of its target alone, or None if one has."""
    scored = items.scored
    if scored["is_target_fair"].any():
        return None
    if scored["needs_suffix"].all():
        cause = "What decides its targets' forms may follow them"
        code = "needs-suffix"
    elif not scored["target_position"].count():
        cause = "Its pairs have no single target"
        code = "no-target"
    elif items.run.sees_suffix or items.has_controllers:
        cause = "Its forms have unequal numbers of pieces"
        code = "unequal-pieces"
    else:
        return NO_CONTROLLER
    return Diagnostic(f"{cause}, so only whole sentences are compared.", code=code)


def check_regions(items: StudyItems) -> Diagnostic | None:
    """Return why no item has both a value and a word in its context, or None if one has."""
    if not items.with_context.is_empty():
        return None
    if items.scored["needs_suffix"].all():
        return check_targets(items) or Diagnostic(
            "What decides its targets' forms may follow them, so they have no regions.",
            code="no-regions",
        )
    if (items.scored["n_context"] > 0).any():
        return NO_VALUE
    return check_targets(items) or NO_CONTROLLER


def check_values(values: pl.Series) -> Diagnostic | None:
    """Return why these values of some items give nothing to tell apart, or None if two differ."""
    if not values.count():
        return NO_VALUE
    if values.drop_nulls().n_unique() < 2:
        return Diagnostic("All its items have the same value.", code="one-value")
    return None


def check_ability(run: Run, *, needs_scopes: bool = False) -> Diagnostic | None:
    """Return why words cannot be hidden from a run's model, or None if they can.

    With `needs_scopes`, they must be hidden from single blocks or heads.
    """
    is_able = run.takes_scopes if needs_scopes else run.takes_masks
    if is_able:
        return None
    lack = "masks in single layers or heads" if run.takes_masks else "attention masks"
    return Diagnostic(f"The model ({run.architecture}) cannot take {lack}.", code="cannot-mask")


def check_hiding(items: StudyItems, masks: Iterable[Condition]) -> Diagnostic | None:
    """Return why none of these masks can hide a word of any item, or None if one can."""
    if any(len(items.hidden_by(mask)) for mask in masks):
        return None
    if not items.has_controllers:
        return NO_CONTROLLER
    reason = "Its items have no word that these masks can hide."
    if items.run.predicts_from_previous_word:
        reason += " A causal model cannot do without the word before the target."
    return Diagnostic(reason, code="nothing-to-hide")


def check_masks(items: StudyItems) -> Diagnostic | None:
    """Return why `ingest` could measure the effect of no built-in mask, or None if it could."""
    masks = [Condition(name, predicate) for name, predicate in built_in().items() if name != "none"]
    return check_ability(items.run) or check_targets(items) or check_hiding(items, masks)
