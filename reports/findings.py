"""A study's findings: plain sentences of one figure each, computed from its numbers."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from agreebase.analyses.stats import ALPHA, Estimate, are_clear
from agreebase.analyses.studies import Study
from agreebase.reports import probe_findings
from agreebase.reports.formats import (
    Row,
    accuracy_with_interval,
    balanced_difference,
    balanced_with_interval,
    difference,
    effect,
    percent,
    points,
)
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
    """The name of the chart or the table that has each of its numbers."""
    weight: Weight
    study: Study | None = None
    """Whose chart that is; None for one of the overview."""


def foremost(findings: Iterable[Finding]) -> list[Finding]:
    """The weightiest, in their own order."""
    found = list(findings)
    chosen = sorted(found, key=lambda own: own.weight)[:MOST_FINDINGS]
    return [own for own in found if own in chosen]


class Test(NamedTuple):
    row: Row
    estimate: Estimate
    is_clear: bool


def judged(
    results: StudyResults,
    rows_of: Callable[[StudyResults], Sequence[Row]],
    estimate_of: Callable[[Row], Estimate],
) -> list[Test]:
    """A study's rows of some result. Each verdict allows for the other rows, and for those of the other runs."""
    rows = rows_of(results.with_rivals)
    estimates = list(map(estimate_of, rows))
    tests = map(Test, rows, estimates, are_clear(estimates))
    return [test for test in tests if test.row["run"] == results.study.run]


def moves(change: Estimate, is_clear: bool) -> str:
    """lowers accuracy (-3.1 points [-6.4, -0.3]); or has no clear effect on it."""
    if is_clear:
        return f"{'lowers' if change.value < 0 else 'raises'} accuracy ({points(change)})"
    why = ", given how many were tested" if change.p_value() < ALPHA else ""
    return f"has no clear effect on accuracy{why} ({points(change)})"


def accuracy(results: StudyResults) -> Iterator[Finding]:
    rows = results.slice().rows
    for row in rows:
        figure = f"{accuracy_with_interval(row)} of {row['n']:,}"
        if row["score"] == "suite":
            text = f"By the suite's own formula, the model is right on {figure} items."
        elif row is not rows[0]:
            text = f"Taken singly, {figure} comparisons hold{_verdict(row)}"
        else:
            what = "items" if row["score"] == "target" else "pairs, scored as whole sentences"
            text = f"The model is right on {figure} {what}{_verdict(row)}"
        yield Finding(
            text, "accuracy_overall", Weight.ESSENTIAL if row is rows[0] else Weight.MINOR
        )


def _baseline(row: Row) -> float:
    """The choice is between two forms, so a coin gets half, however many values there are."""
    return float(max(row["majority_baseline"] or 0, 0.5))


def shows_agreement(row: Row) -> bool:
    return _beats_baseline(row) or _is_skilled(row)


def _beats_baseline(row: Row) -> bool:
    baseline = _baseline(row)
    return bool(
        row["ci_low"] > baseline and (row["accuracy"] >= baseline + CLEAR_LEAD or _is_skilled(row))
    )


def _is_skilled(row: Row) -> bool:
    return bool((row["balanced_low"] or 0) > _CLEAR_BALANCED)


def _verdict(row: Row) -> str:
    baseline = _baseline(row)
    name = (
        f"the majority baseline of {percent(baseline)}"
        if baseline == row["majority_baseline"]
        else "chance"
    )
    if baseline == 1:
        return ", but all have the same value, so this cannot tell agreement from a preference for one form."
    if _beats_baseline(row):
        return f", which beats {name}."
    if row["accuracy"] >= baseline + CLEAR_LEAD:
        return f", which at this size is within noise of {name}."
    relation = (
        "hardly above"
        if row["ci_low"] > baseline
        else "below"
        if row["ci_high"] < baseline
        else "within noise of"
    )
    warning = (
        ""
        if _is_skilled(row)
        else ": it shows little of this agreement, so the other results mean little"
    )
    return f", which is {relation} {name}{warning}."


class Gap(NamedTuple):
    """Between the accuracies of two values."""

    hard: Row
    easy: Row

    @property
    def size(self) -> Estimate:
        """Its interval holds however the two are correlated, as they are in frames."""
        hard, easy = self
        return Estimate(easy["accuracy"] - hard["accuracy"], easy["ci_low"] - hard["ci_high"], None)

    @property
    def is_wide(self) -> bool:
        return self.size.value >= _WIDE_GAP


def gaps_between_values(results: StudyResults) -> list[Gap]:
    rows = sorted(
        (row for row in results.slice("value").rows if row["value"]),
        key=lambda row: row["accuracy"],
    )
    return [
        Gap(hard, easy)
        for hard, easy in itertools.combinations(rows, 2)
        if hard["run"] == easy["run"]
    ]


def _items_of(value: str) -> str:
    return VALUES.get(value, f"the items of the value {value}")


def gap_in_words(gap: Gap) -> str:
    easy = f"{percent(gap.easy['accuracy'])} of {_items_of(gap.easy['value'])}"
    return f"is right on {easy}, but on only {accuracy_with_interval(gap.hard)} of {_items_of(gap.hard['value'])}"


def values(results: StudyResults) -> Iterator[Finding]:
    gaps = gaps_between_values(results.with_rivals)
    flags = are_clear([gap.size for gap in gaps])
    clear = [
        gap
        for gap, is_clear in zip(gaps, flags, strict=True)
        if is_clear and gap.hard["run"] == results.study.run
    ]
    if wide := [gap for gap in clear if gap.is_wide]:
        widest = max(wide, key=lambda gap: gap.size.value)
        yield Finding(f"It {gap_in_words(widest)}.", "accuracy_by_value", Weight.ESSENTIAL)


def attraction_in_words(row: Row, *, is_clear: bool) -> str:
    subject = "one attractor" if row["attractors"] == "1" else "having two or more attractors"
    text, values = f"{subject} {moves(effect(row), is_clear)}", row["compared_values"]
    if not values:
        return text
    return (
        f"{text}, with the values weighed equally"
        if "," in values
        else f"{text} among {_items_of(values)}"
    )


def attraction(results: StudyResults) -> Iterator[Finding]:
    """Of one attractor, unless only that of more is clear."""
    if not (tests := judged(results, lambda runs: runs.attraction().rows, effect)):
        return
    row, _, is_clear = min(tests, key=lambda test: (not test.is_clear, test.row["attractors"]))
    text = attraction_in_words(row, is_clear=is_clear)
    yield Finding(f"{text[0].upper()}{text[1:]}.", "attraction", Weight.MAJOR)
    if not results.has_recovered:
        return
    for plain, change, is_clear in judged(
        results, lambda runs: runs.attraction(with_recovered=False).rows, effect
    ):
        if plain["attractors"] == row["attractors"]:
            text = f"Without the items that were recovered from the parser's mistakes, it {moves(change, is_clear)}."
            yield Finding(text, "attraction-not_recovered", Weight.MAJOR)


def heuristics(results: StudyResults) -> Iterator[Finding]:
    for row, lead, is_clear in judged(
        results, lambda runs: runs.named("heuristics").rows, difference
    )[:1]:
        verdict = (
            "is within noise of"
            if not is_clear
            else "beats"
            if lead.value > 0
            else "falls short of"
        )
        where = (
            f", on the {row['n']:,} items where that has a guess"
            if row["n"] < row["n_items"]
            else ""
        )
        heuristic = f"the surface heuristic that is most often right, the {row['heuristic']}"
        text = f"It {verdict} {heuristic}{where} ({points(lead)})."
        yield Finding(
            text, "model_against_heuristics", Weight.MINOR if verdict == "beats" else Weight.USUAL
        )


def _hidden_by(mask: str) -> str:
    return MASKS.get(mask, f"the words of {mask}")


def masks(results: StudyResults) -> Iterator[Finding]:
    tests = judged(results, lambda runs: runs.named("mask_effects").rows, balanced_difference)
    by_mask = {test.row["condition"]: test for test in tests}
    of_attractors = by_mask.pop("mask_attractors", None)
    if clear := [test for test in by_mask.values() if test.is_clear]:
        chosen = max(clear, key=lambda test: abs(test.estimate.value))
        others = [test for test in tests if test is not chosen]
        text = f"Hiding {_hidden_by(chosen.row['condition'])} {moves(chosen.estimate, True)}"
        if not math.isclose(chosen.row["balanced_difference"], chosen.row["difference"]):
            text += ", with the values weighed equally"
        is_costliest = others and all(test.estimate.exceeds(chosen.estimate) for test in others)
        text += (
            ". No other mask costs as much." if is_costliest and chosen.estimate.value < 0 else "."
        )
        yield Finding(text, "mask_effects", Weight.MAJOR)
    elif by_mask:
        text = f"Hiding {' or '.join(map(_hidden_by, by_mask))} has no clear effect on accuracy."
        if len(by_mask) > 2:
            exception = (
                ", unless they are attractors" if of_attractors and of_attractors.is_clear else ""
            )
            text = f"Hiding words has no clear effect on accuracy{exception}."
        yield Finding(text, "mask_effects", Weight.USUAL)
    if of_attractors:
        text = f"In the items that have attractors, hiding those {moves(of_attractors.estimate, of_attractors.is_clear)}."
        yield Finding(
            text, "mask_effects", Weight.MAJOR if of_attractors.is_clear else Weight.MINOR
        )


def probes(results: StudyResults) -> Iterator[Finding]:
    regions = results.probed("regions", "table1", subset="all").rows
    if verdict := probe_findings.verdict_on_regions(
        regions, is_masked=results.run.kind == "masked"
    ):
        yield Finding(verdict, "table1", Weight.MAJOR)
    sets = {
        row["dimension_set"]: row
        for row in probe_findings.judgeable(results.probed("sparse", "sparse_summary").rows)
    }
    if {"all", "selected"} <= set(sets) and probe_findings.reads_well(sets["all"]):
        small, every = sets["selected"], sets["all"]
        text = f"A probe on only {small['n_dimensions']:.0f} of the {every['n_dimensions']:.0f} dimensions "
        text += f"reaches a balanced accuracy of {balanced_with_interval(small)} on the context's words."
        yield Finding(text, "dimensions", Weight.MINOR)
