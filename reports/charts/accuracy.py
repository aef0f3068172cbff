"""Accuracy, by the properties of items and under masks."""

import re
from collections import defaultdict
from typing import Literal

from agreebase.reports import paper
from agreebase.reports.charts.plots import (
    ACCURACY,
    BALANCED_DIFFERENCE,
    DIFFERENCE,
    ChartFunction,
    Plot,
    by_model,
    dots,
    dots_by_run,
    joined,
    need_rows,
    point,
    series_of,
)
from agreebase.reports.charts.shapes import GREY, PALETTE
from agreebase.reports.formats import NOT_KNOWN, Row
from agreebase.reports.study_results import StudyResults

INTERVAL = "A line is a 95% interval."
BASELINE = "A tick is the majority baseline: the score of always choosing the commonest value."
EQUAL_WEIGHTS = "The values weigh equally."
_BALANCED = "A ring is the balanced accuracy, in which each value, such as singular or plural, weighs the same."


def _in_order(level: object) -> tuple[bool, int, str]:
    number = re.match("[0-9]+", str(level))
    return level is None, int(number[0]) if number else 0, str(level)


def _by(results: StudyResults, title: str, *facets: str) -> Plot:
    sql, rows = results.slice(*facets)
    need_rows(row for row in rows if row[facets[0]] is not None)
    is_mixed, is_by_value = len({row["score"] for row in rows}) > 1, "value" in facets
    points = [
        point(
            row,
            ACCURACY,
            "share",
            label=joined(*(row[name] for name in facets), *[row["score"]] * is_mixed),
            # Within one value, the majority baseline is 100% and says nothing.
            baseline=None if is_by_value else row["majority_baseline"],
            balanced=row["balanced_accuracy"],
            **{name: row[name] for name in facets},
        )
        for row in sorted(rows, key=lambda row: [_in_order(row[name]) for name in facets])
    ]
    if results.is_together:
        series = by_model(results.answers, points)
    else:
        points = (
            [own | {"series": own["value"] or NOT_KNOWN} for own in points]
            if is_by_value
            else points
        )
        series = series_of(points) if is_by_value else ()
    marks = {"baseline": BASELINE, "balanced": _BALANCED}
    note = " ".join(
        [INTERVAL, *(text for name, text in marks.items() if any(own[name] for own in points))]
    )
    return dots(
        points,
        series,
        "share",
        "accuracy",
        title=title,
        note=note,
        sql=sql,
        has_bars=not results.is_together,
        facets=() if is_mixed else facets,
    )


@ChartFunction
def accuracy_overall(results: StudyResults) -> Plot:
    sql, rows = results.slice()
    points = [
        point(
            row,
            ACCURACY,
            "share",
            label=_SCORES[row["score"]],
            baseline=row["majority_baseline"],
            balanced=row["balanced_accuracy"],
        )
        for row in need_rows(rows)
    ]
    series = by_model(results.answers, points) if results.is_together else ()
    note = (
        f"{INTERVAL} {BASELINE} {_BALANCED}" if any(own["baseline"] for own in points) else INTERVAL
    )
    return dots(
        points,
        series,
        "share",
        "accuracy",
        title="How often is the correct form preferred?",
        note=note,
        sql=sql,
        has_bars=not series,
    )


_SCORES = {
    "target": "all items",
    "sentence": "pairs scored as whole sentences",
    "suite": "the suite's formula",
}


@ChartFunction
def attraction(results: StudyResults, items: Literal["all", "not_recovered"] = "all") -> Plot:
    result = results.attraction(with_recovered=items == "all")
    names = {"1": "one attractor", "2+": "two or more"}
    rows = sorted(need_rows(result.rows), key=lambda row: row["attractors"])
    columns = ("effect", "effect_low", "effect_high")
    points = [
        point(row, columns, "points", label=names[row["attractors"]], n=row["n_compared"])
        for row in rows
    ]
    note = f"The difference from the items with none, averaged over the values that both groups have. {INTERVAL}"
    title = f"What does an attractor cost{', without the recovered items' * (items != 'all')}?"
    return dots_by_run(results, result, points, "points", "change in accuracy", title, note)


@ChartFunction
def accuracy_by_attractors_and_recovery(results: StudyResults) -> Plot:
    """The two are confounded, since an antecedent is recovered where a nearer noun does not fit the participle."""
    return _by(results, "Are the items that the parser missed harder?", "attractors", "recovery")


@ChartFunction
def accuracy_by_attractors(results: StudyResults) -> Plot:
    return _by(results, "Does accuracy fall with the number of attractors?", "attractors")


@ChartFunction
def accuracy_by_attractors_and_value(results: StudyResults) -> Plot:
    """The two are confounded in natural text, where attractors go with plural controllers."""
    return _by(
        results, "Do attractors mislead for one value more than for another?", "attractors", "value"
    )


@ChartFunction
def accuracy_by_distance(results: StudyResults) -> Plot:
    return _by(results, "Does accuracy fall with the words from controller to target?", "span")


@ChartFunction
def accuracy_by_value(results: StudyResults) -> Plot:
    return _by(results, "Is one value easier than another?", "value")


@ChartFunction
def accuracy_by_heuristics(results: StudyResults) -> Plot:
    return _by(
        results,
        "Does accuracy depend on how many of five surface heuristics are right?",
        "n_heuristics",
    )


@ChartFunction
def accuracy_by_pos_before(results: StudyResults) -> Plot:
    return _by(results, "Does the part of speech before the target matter?", "upos_before")


@ChartFunction
def accuracy_by_pos_after(results: StudyResults) -> Plot:
    return _by(results, "Does the part of speech after the target matter?", "upos_after")


@ChartFunction
def model_against_heuristics(results: StudyResults) -> Plot:
    result = results.named("heuristics")
    points = [
        point(row, DIFFERENCE, "points", label=row["heuristic"]) for row in need_rows(result.rows)
    ]
    note = f"A heuristic guesses the value from the words that it names. Each difference is paired. {INTERVAL}"
    return dots_by_run(
        results,
        result,
        points,
        "points",
        "model minus heuristic",
        "Does the model beat a surface heuristic?",
        note,
    )


@ChartFunction
def table2(results: StudyResults) -> Plot:
    """Accuracy under the paper's five conditions: by attractors for one run, and in all for several."""
    result = (
        results.named("table2", attractors="all")
        if results.is_together
        else results.named("table2")
    )
    need_rows(row for row in result.rows if row["condition"] != "none")
    has_paper = paper.applies(results.study)

    def published(row: Row) -> float | None:
        return (
            paper.TABLE2[row["attractors"]][1][paper.CONDITIONS.index(row["condition"])]
            if has_paper
            else None
        )

    points = [
        point(
            row,
            ACCURACY,
            "share",
            series=row["condition"],
            baseline=row["majority_baseline"],
            balanced=row["balanced_accuracy"],
            paper=published(row),
        )
        | {"label": row["condition"] if results.is_together else _ATTRACTORS[row["attractors"]]}
        for row in result.rows
    ]
    colours = dict(zip(paper.CONDITIONS, [GREY, *PALETTE], strict=False))
    series = (
        by_model(results.answers, points) if results.is_together else series_of(points, colours)
    )
    note = (
        f"{INTERVAL} {BASELINE} {_BALANCED}"
        + f" A hollow diamond is from Table 2 of {paper.CREDIT}." * has_paper
    )
    return dots(
        points,
        series,
        "share",
        "accuracy",
        title="How accurate is it under each mask?",
        note=note,
        sql=result.sql,
    )


_ATTRACTORS = {"all": "all items", "0": "no attractor", "1": "one attractor", "2+": "two or more"}


@ChartFunction
def mask_effects(results: StudyResults) -> Plot:
    result, costs = results.named("mask_effects"), defaultdict[str, float](float)
    for row in need_rows(result.rows):
        costs[row["condition"]] += row["balanced_difference"]
    points = [
        point(row, BALANCED_DIFFERENCE, "points", label=row["condition"])
        for row in sorted(result.rows, key=lambda row: costs[row["condition"]])
    ]
    note = f"Each mask is paired with none, on the items where it hides a word. {EQUAL_WEIGHTS} {INTERVAL}"
    return dots_by_run(
        results, result, points, "points", "change in accuracy", "What does each mask cost?", note
    )
