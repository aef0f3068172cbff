"""What each experiment needs of a study."""

import polars as pl

from agreebase.analyses import needs
from agreebase.analyses.interventions.donors import FEWEST_TRAINING_ITEMS, donor_pool
from agreebase.analyses.needs import StudyItems
from agreebase.analyses.probes.needs import check_probe
from agreebase.analyses.probes.sampling import MIN_WORDS, SEEDS, is_held_out
from agreebase.conditions import Condition, built_in
from agreebase.diagnostics import Diagnostic


def needs_stored_layer(name: str) -> bool:
    """Return whether an experiment reads vectors that `ingest` must have stored."""
    return name == "erase"


def check_experiment(items: StudyItems, name: str) -> Diagnostic | None:
    """Return why an experiment, with no options, would give no figure. None if it would."""
    inability = needs.check_ability(items.run, needs_scopes=name != "words")
    if inability and name in ("words", "layers", "heads"):
        return inability
    if obstacle := needs.check_targets(items) or _check_skipped(items, name):
        return obstacle
    fair = items.scored.filter("is_target_fair")
    if name == "erase":
        return _check_erasure(items, fair)
    if name in ("patch", "direction"):
        return _check_swaps(items, name)
    if name == "words":
        if (fair["target_position"] >= 1 - (items.run.last_hidden_word or 0)).any():
            return None
        return Diagnostic("It has no word that can be hidden.", code="nothing-to-hide")
    names = ["mask_controller", "mask_relativizer"]
    return needs.check_hiding(items, [Condition(mask, built_in()[mask]) for mask in names])


def _check_skipped(items: StudyItems, name: str) -> Diagnostic | None:
    reason = items.warehouse.query(
        "select mode(reason order by reason) from skipped "
        f"where {items.study.sql()} and experiment = ?",
        [name],
    ).item()
    return Diagnostic(f"Its items were skipped: {reason}.", code="all-skipped") if reason else None


def _check_swaps(items: StudyItems, name: str) -> Diagnostic | None:
    pool = donor_pool(items.warehouse, items.study)
    if name == "patch" and pool["twin_id"].is_in(pool["item_id"].implode()).any():
        return None
    if pool["value"].drop_nulls().n_unique() < 2:
        return needs.ONE_VALUE if pool["value"].count() else needs.NO_VALUE
    if name == "patch":
        return None
    pool = pool.drop_nulls("value")
    is_test = is_held_out(pool["cluster_id"].to_numpy(), SEEDS[0])
    n_tested_values = pool.filter(is_test)["value"].n_unique()
    is_enough = (~is_test).sum() >= FEWEST_TRAINING_ITEMS and n_tested_values > 1
    return needs.check_regions(items) or (None if is_enough else needs.TOO_FEW_ITEMS)


def _check_erasure(items: StudyItems, fair: pl.DataFrame) -> Diagnostic | None:
    if obstacle := check_probe(items, "sparse"):
        return obstacle
    usable = items.with_context
    fitted = usable.filter(~is_held_out(usable["cluster_id"].to_numpy(), SEEDS[0]))
    is_tested = is_held_out(fair["cluster_id"].to_numpy(), SEEDS[0]).any()
    if is_tested and fitted["n_context"].sum() >= MIN_WORDS and fitted["value"].n_unique() > 1:
        return None
    return needs.TOO_FEW_ITEMS
