"""Accuracy over the steps of a training."""

from typing import Any

import altair as alt
import polars as pl

from agreebase.analyses.studies import find_studies
from agreebase.database.sqltext import literal, named_query
from agreebase.errors import AgreebaseError
from agreebase.reports.charts.marks import (
    BLUE,
    GREEN,
    GREY,
    RED,
    Chart,
    ChartFunction,
    NothingToDrawError,
    base,
    finished,
    series_encoding,
)
from agreebase.reports.study_results import StudyResults
from agreebase.warehouse import Warehouse

_LINES = {
    "mean_accuracy": ("all items", BLUE),
    "accuracy_without_attractor": ("no attractor", GREEN),
    "accuracy_with_attractor": ("an attractor", RED),
}


def family_of(results: StudyResults) -> str:
    return str(results.query(f"select family from runs where run = {literal(results.study.run)}").rows.item())


class FamilyChartFunction(ChartFunction):
    """A chart of all the runs of one family. That is the `run`'s, or the only one with several steps."""

    def __call__(
        self,
        warehouse: Warehouse,
        *,
        run: str | None = None,
        dataset: str | None = None,
        phenomenon: str | None = None,
        feature: str | None = None,
        family: str | None = None,
        **options: Any,
    ) -> Chart:
        sql = "select run, family from runs qualify count(distinct step) over (partition by family) > 1"
        families = {name: own for name, own in warehouse.query(sql).rows() if family in (None, own)}
        found = {
            (families[study.run], *study[1:]): study
            for study in find_studies(warehouse, run, dataset)
            if study.run in families and phenomenon in (None, study.phenomenon) and feature in (None, study.feature)
        }
        if not found:
            raise NothingToDrawError("No such family has runs of several steps. Ingest some checkpoints of one model.")
        if len(found) > 1:
            listed = "; ".join(", ".join(filter(None, key)) for key in found)
            raise AgreebaseError(f"Choose one curve with family, dataset, phenomenon or feature. These fit: {listed}.")
        return self.draw(StudyResults(warehouse, *found.values()), **options)


@FamilyChartFunction
def learning_curve(results: StudyResults) -> Chart:
    """When does agreement appear, and when does attraction go?"""
    family = family_of(results)
    same_items = results.study.sql(of_any_run=True)
    result = results.query(named_query("learning_curve", same_items, f"family = {literal(family)}"))
    rows = result.rows.filter(pl.col("score") == pl.col("score").max())
    if len(rows) < 2:
        raise NothingToDrawError(f"The family {family} has fewer than two steps on these items.")
    drawn = {column: own for column, own in _LINES.items() if rows[column].is_not_null().any()}
    lines = pl.concat(
        rows.select("step", "n_runs", items=pl.lit(name), accuracy=column) for column, (name, _) in drawn.items()
    )
    steps = rows["step"].to_list()
    axis = alt.Axis(values=steps, format="~s", labelOverlap="greedy", labelSeparation=4)
    scale = alt.Scale(type="symlog", constant=min(filter(None, steps)), nice=False, domain=[steps[0], steps[-1]])
    x = alt.X("step:Q", title="training step (logarithmic)", scale=scale, axis=axis)

    def at(field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", title="accuracy", axis=alt.Axis(format=".0%"), scale=alt.Scale(domain=[0, 1]))

    columns = ["step", "ci_low", "ci_high", "min_accuracy", "max_accuracy", "majority_baseline"]
    ranges, lined = base(rows.select(columns)).encode(x=x), base(lines).encode(x=x, y=at("accuracy"))
    coloured = series_encoding("items", lines, dict(drawn.values()), has_shapes=True)
    layers = [
        ranges.mark_area(opacity=0.15, color=BLUE).encode(y=at("ci_low"), y2="ci_high"),
        ranges.mark_line(color=GREY, strokeDash=[4, 3], strokeWidth=1).encode(y=at("majority_baseline")),
        ranges.mark_rule(color=BLUE, strokeWidth=2).encode(y=at("min_accuracy"), y2="max_accuracy"),
        lined.mark_line(strokeWidth=1.5).encode(color=coloured["color"]),
        lined.mark_point(filled=True, size=35, opacity=1).encode(**coloured),
    ]
    note = f"At least {min(rows['min_n']):,} items. Band: 95% interval."
    note += f" Upright line: the range of up to {max(rows['n_runs'])} seeds." * (max(rows["n_runs"]) > 1)
    note += " Dashes: majority baseline." * rows["majority_baseline"].is_not_null().any()
    note += " The two lines by attractors weigh the values equally." * (len(drawn) > 1)
    return finished(layers, result, f"Learning curve of {family}", note, 220, is_of_family=True)
