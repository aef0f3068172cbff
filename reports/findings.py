"""A study's findings: plain sentences of one figure each, computed from its numbers."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from agreebase.analyses.stats import Estimate
from agreebase.analyses.studies import Study
from agreebase.reports.formats import Row, accuracy_with_interval, difference, few, is_clear, percent, points
from agreebase.reports.probe_findings import CLEAR_LEAD
from agreebase.reports.study_results import StudyResults

MOST_FINDINGS = 6
VALUES = {
    "Sing": "singulars",
    "Plur": "plurals",
    "Dual": "duals",
    "Masc": "masculines",
    "Fem": "feminines",
    "Neut": "neuters",
}
MASKS = {
    "none": "nothing",
    "mask_controller": "the controller with its determiners and modifiers",
    "mask_relativizer": "the relativizer",
    "mask_both": "both the controller and the relativizer",
    "mask_others": "the other words between controller and target",
    "mask_attractors": "the attractors",
    "mask_random": "up to two other words at random (a control)",
}
"""What each of the built-in masks hides."""

_CLEAR_BALANCED, _WIDE_GAP = 0.6, 0.1


class Weight(IntEnum):
    """What decides which findings come at the top. The others stand beside their charts."""

    ESSENTIAL = 0
    MAJOR = 1
    USUAL = 2
    MINOR = 3


class Finding(NamedTuple):
    text: str
    chart: str
    """The name of the chart behind it."""
    weight: Weight
    study: Study | None = None
    """Whose chart that is; None for one of the overview."""


def foremost(findings: Iterable[Finding]) -> list[Finding]:
    """The weightiest, in their own order."""
    found = list(findings)
    chosen = sorted(found, key=lambda own: own.weight)[:MOST_FINDINGS]
    return [own for own in found if own in chosen]


def moves(change: Estimate, what: str = "accuracy") -> str:
    """lowers accuracy (-3.1 points [-6.4, -0.3]); or has no clear effect on it."""
    verb = "has no clear effect on" if not is_clear(change) else "lowers" if change.value < 0 else "raises"
    return f"{verb} {what} ({points(change)})"


def accuracy(results: StudyResults) -> Iterator[Finding]:
    for row in results.slice().rows:
        what = "items" if row["score"] == "target" else "pairs, scored as whole sentences"
        text = f"The model is right on {accuracy_with_interval(row)} of {row['n']:,} {what}{_verdict(row)}"
        known = f" The value is known for {row['n_with_value']:,} of them." * (0 < row["n_with_value"] < row["n"])
        yield Finding(f"{text}{known}{few(row['n'])}", "accuracy_overall", Weight.ESSENTIAL)


def _baseline(row: Row) -> float:
    """The choice is between two forms, so a coin gets half, however many values there are."""
    return float(max(row["majority_baseline"] or 0, 0.5))


def shows_agreement(row: Row) -> bool:
    return _beats_baseline(row) or _is_skilled(row)


def _beats_baseline(row: Row) -> bool:
    baseline = _baseline(row)
    return bool(row["ci_low"] > baseline and (row["accuracy"] >= baseline + CLEAR_LEAD or _is_skilled(row)))


def _is_skilled(row: Row) -> bool:
    return bool((row["balanced_low"] or 0) > _CLEAR_BALANCED)


def _verdict(row: Row) -> str:
    baseline = _baseline(row)
    name = f"the majority baseline of {percent(baseline)}" if baseline == row["majority_baseline"] else "chance (50%)"
    if baseline == 1:
        return ", but all have the same value, so this cannot tell agreement from a preference for one form."
    if _beats_baseline(row):
        return f", which beats {name}."
    if row["accuracy"] >= baseline + CLEAR_LEAD:
        return f", which at this size is within noise of {name}."
    relation = (
        "hardly above" if row["ci_low"] > baseline else "below" if row["ci_high"] < baseline else "within noise of"
    )
    warning = "" if _is_skilled(row) else ": it shows little of this agreement, so the other results mean little"
    return f", which is {relation} {name}{warning}."


def widest_gap(results: StudyResults) -> tuple[Row, Row] | None:
    """The hardest and the easiest value, if they are far apart and clearly so."""
    rows = [row for row in results.slice("value").rows if row["value"]]
    pairs = [
        (low, high)
        for low in rows
        for high in rows
        if low["score"] == high["score"] and low["ci_high"] < high["ci_low"]
    ]
    found = max(pairs, key=lambda pair: pair[1]["accuracy"] - pair[0]["accuracy"], default=None)
    return found if found and found[1]["accuracy"] - found[0]["accuracy"] >= _WIDE_GAP else None


def _items_of(value: str) -> str:
    return VALUES.get(value, f"the items of the value {value}")


def gap_in_words(low: Row, high: Row) -> str:
    easy, hard = _items_of(high["value"]), _items_of(low["value"])
    return f"is right on {percent(high['accuracy'])} of {easy}, but on only {accuracy_with_interval(low)} of {hard}"


def values(results: StudyResults) -> Iterator[Finding]:
    if gap := widest_gap(results):
        yield Finding(f"It {gap_in_words(*gap)}.{few(gap[0]['n'])}", "accuracy_by_value", Weight.ESSENTIAL)


def cost_of_attractors(rows: Sequence[Row]) -> Row | None:
    """Of a study's rows of `attraction`: that for one attractor, unless only that for more is clear."""
    return min(rows, key=lambda row: (not is_clear(difference(row)), row["attractors"], -row["n"]), default=None)


def attraction_in_words(row: Row) -> str:
    subject = "one attractor" if row["attractors"] == "1" else "having two or more attractors"
    text, values = f"{subject} {moves(difference(row))}", row["compared_values"]
    if row["is_balanced"]:
        return f"{text}, with the values weighed equally"
    return f"{text} among {_items_of(values)}" if values else text


def attraction(results: StudyResults) -> Iterator[Finding]:
    if row := cost_of_attractors(results.attraction().rows):
        text = attraction_in_words(row)
        text = f"{text[0].upper()}{text[1:]}.{few(row['n'], 'items with an attractor')}"
        yield Finding(text, "attraction", Weight.MAJOR)
        plain = results.attraction(with_recovered=False).rows if results.has_recovered else []
        for own in (own for own in plain if (own["attractors"], own["score"]) == (row["attractors"], row["score"])):
            text = f"Without the items that were recovered from the parser's mistakes, it {moves(difference(own))}."
            yield Finding(text + few(own["n"], "items with an attractor"), "attraction-not_recovered", Weight.MAJOR)


def heuristics(results: StudyResults) -> Iterator[Finding]:
    for row in results.named("heuristics").rows[:1]:
        lead = difference(row)
        verdict = "is within noise of" if not is_clear(lead) else "beats" if lead.value > 0 else "falls short of"
        of_all = f" on the {row['n']:,} of {row['n_items']:,} items where that has a guess" * (
            row["n"] < row["n_items"]
        )
        text = (
            f"It {verdict} the best surface heuristic, which follows the {row['heuristic']}{of_all} ({points(lead)})."
        )
        yield Finding(
            text + few(row["n"]), "model_against_heuristics", Weight.MINOR if verdict == "beats" else Weight.USUAL
        )


def _hidden_by(mask: str) -> str:
    return MASKS.get(mask, f"the words of {mask}")


def masks(results: StudyResults) -> Iterator[Finding]:
    effects = results.named("mask_effects").rows
    rows = {row["condition"]: row for row in effects}
    of_attractors = rows.pop("mask_attractors", None)
    is_of_attractors = of_attractors is not None and is_clear(difference(of_attractors))
    if clear := [row for row in rows.values() if is_clear(difference(row))]:
        row = max(clear, key=lambda row: abs(row["difference"]))
        is_largest = len(effects) > 1 and abs(row["difference"]) == max(abs(own["difference"]) for own in effects)
        text = f"Hiding {_hidden_by(row['condition'])} {moves(difference(row))}"
        text += f"{', the largest effect of the masks' * is_largest}."
        yield Finding(text + few(row["n"]), "mask_effects", Weight.MAJOR)
    elif rows:
        text = f"Hiding {' or '.join(map(_hidden_by, rows))} has no clear effect on accuracy."
        if len(rows) > 2:
            text = f"Hiding words has no clear effect on accuracy{', unless they are attractors' * is_of_attractors}."
        yield Finding(text + few(max(row["n"] for row in rows.values())), "mask_effects", Weight.USUAL)
    if of_attractors:
        text = f"In the items that have attractors, hiding those {moves(difference(of_attractors))}."
        weight = Weight.MAJOR if is_of_attractors else Weight.MINOR
        yield Finding(text + few(of_attractors["n"]), "mask_effects", weight)


def probes(results: StudyResults) -> Iterator[Finding]:
    rows, feature = results.probed("regions", "table1", subset="all").rows, results.study.feature or "value"
    if rows:
        best, second = sorted(rows, key=lambda row: -row["accuracy"])[:2]
        figure = f"({accuracy_with_interval(best)} at layer {best['layer']})"
        if best["ci_low"] <= max(best["majority_baseline"], best["control_accuracy"]):
            text = f"No probe reads the {feature} clearly above its baseline, "
            text += f"not even in {_REGIONS[best['region']]} {figure}."
        elif best["ci_low"] <= second["ci_high"]:
            text = f"Linear probes read the {feature} in {_REGIONS[best['region']]} {figure}, "
            text += f"but not clearly better than in {_REGIONS[second['region']]}."
        else:
            text = f"Linear probes read the {feature} best in {_REGIONS[best['region']]} {figure}."
        yield Finding(text + few(best["n_test"], "test words"), "table1", Weight.MAJOR)
    sets = {row["dimension_set"]: row for row in results.probed("sparse", "sparse_summary").rows}
    if {"all", "selected"} <= set(sets) and sets["all"]["ci_low"] > sets["all"]["control_accuracy"] + CLEAR_LEAD:
        small, every = sets["selected"], sets["all"]
        text = f"A probe on only {small['n_dimensions']:.0f} of the {every['n_dimensions']:.0f} dimensions "
        text += f"is right on {accuracy_with_interval(small)} of the context's words."
        yield Finding(text + few(small["n_test"], "test words"), "sparse_path", Weight.MINOR)


_REGIONS = {
    "prefix": "the words before the controller",
    "context": "the words from the controller up to the target",
    "suffix": "the words after the target",
}
