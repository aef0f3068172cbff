"""Accuracy, by the properties of items and under masks."""

import polars as pl

from agreebase.reports import paper
from agreebase.reports.charts.marks import GREY, PALETTE, Chart, ChartFunction, estimates, finished, labelled, need_rows
from agreebase.reports.study_results import QueryResult, StudyResults

FACETS = {
    "attractors": "case when n_attractors < 2 then n_attractors::varchar when n_attractors >= 2 then '2+' end",
    "span": "case when abs(distance) <= 2 then '1-2' when abs(distance) <= 4 then '3-4' when abs(distance) <= 6 "
    "then '5-6' when abs(distance) <= 9 then '7-9' when abs(distance) >= 10 then '10+' end",
    "n_heuristics": "n_heuristics",
    "value": "predictions.value",
    "upos_before": (
        "(select upos from tokens where sentence_id = predictions.sentence_id and position = target_position - 1)"
    ),
    "upos_after": (
        "(select upos from tokens where sentence_id = predictions.sentence_id and position = target_end_position + 1)"
    ),
}
"""What the charts slice by, in SQL over `predictions`. The report's list of items is filtered by the same."""

_MARKS = "Line: 95% interval. Tick: majority baseline. Dot: accuracy balanced over values."


def _by(results: StudyResults, title: str, y_title: str, *facets: str) -> Chart:
    sql, rows = results.slice(derived={name: FACETS[name] for name in facets})
    result = QueryResult(sql, rows.filter(pl.col(facets[0]).is_not_null().any()))
    rows = need_rows(result)
    if facets == ("span",):
        rows = rows.sort(pl.col("span").str.extract(r"\d+", 0).cast(pl.Int32), nulls_last=True)
    parts = [*facets, *["score"] * (rows["score"].n_unique() > 1)]
    series, note = None, _MARKS
    if "value" in facets:
        # Within one value, the majority baseline is 100% and says nothing.
        rows, series, note = rows.drop("majority_baseline"), "value", "Line: 95% interval."
    rows = labelled(rows, *parts).with_columns(pl.col(series).fill_null("not known") if series else pl.col("n"))
    layers, height = estimates(
        rows, value="accuracy", x_title="accuracy", y_title=y_title, series=series, has_bars=True
    )
    return finished(layers, result, title, note, height, filters=[*facets, "score"])


@ChartFunction
def accuracy_by_attractors(results: StudyResults) -> Chart:
    return _by(results, "Accuracy by attractors", "attractors", "attractors")


@ChartFunction
def accuracy_by_attractors_and_value(results: StudyResults) -> Chart:
    """The two are confounded in natural text, where attractors go with plural controllers."""
    return _by(results, "Accuracy by attractors, for each value", "attractors, value", "attractors", "value")


@ChartFunction
def accuracy_by_distance(results: StudyResults) -> Chart:
    return _by(results, "Accuracy by distance", "distance", "span")


@ChartFunction
def accuracy_by_value(results: StudyResults) -> Chart:
    return _by(results, "Accuracy by value", "value", "value")


@ChartFunction
def accuracy_by_heuristics(results: StudyResults) -> Chart:
    return _by(results, "Accuracy by how many heuristics are right", "heuristics right, of 5", "n_heuristics")


@ChartFunction
def accuracy_by_pos_before(results: StudyResults) -> Chart:
    return _by(results, "Accuracy by the word before the target", "part of speech", "upos_before")


@ChartFunction
def accuracy_by_pos_after(results: StudyResults) -> Chart:
    return _by(results, "Accuracy by the word after the target", "part of speech", "upos_after")


@ChartFunction
def model_against_heuristics(results: StudyResults) -> Chart:
    result = results.named("heuristics")
    rows = labelled(need_rows(result), "heuristic")
    layers, height = estimates(rows, value="difference", x_title="model minus heuristic", y_title="heuristic")
    return finished(
        layers, result, "The model against surface heuristics", "Paired differences, with 95% intervals.", height
    )


@ChartFunction
def table2(results: StudyResults) -> Chart:
    """Accuracy under the paper's five conditions, by attractors."""
    result = results.named("table2")
    rows = need_rows(QueryResult(result.sql, result.rows.filter(pl.col("condition").n_unique() > 1)))
    note = "Line: 95% interval. Tick: majority baseline."
    if paper.applies(results.study):
        figures = [
            paper.TABLE2[key][1][paper.CONDITIONS.index(name)]
            for key, name in rows.select("attractors", "condition").rows()
        ]
        rows, note = rows.with_columns(paper=pl.Series(figures)), f"{note} Diamond: {paper.CREDIT}."
    colours = dict(zip(paper.CONDITIONS, [GREY, *PALETTE], strict=False))
    layers, height = estimates(
        labelled(rows, "attractors"),
        value="accuracy",
        x_title="accuracy",
        y_title="attractors",
        series="condition",
        colours=colours,
        is_dodged=True,
    )
    return finished(layers, result, "Table 2: accuracy under each mask", note, height)


@ChartFunction
def mask_effects(results: StudyResults) -> Chart:
    result = results.named("mask_effects")
    layers, height = estimates(
        labelled(need_rows(result), "condition"),
        value="difference",
        x_title="change in accuracy from none",
        y_title="mask",
    )
    note = "Paired differences with 95% intervals, on the items where the mask hides a word. mask_random is a control."
    return finished(layers, result, "What each mask costs", note, height)
