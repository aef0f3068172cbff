"""Accuracy over the steps of a training."""

from typing import Any

import altair as alt

from agreebase.analyses.studies import Names, find_studies
from agreebase.errors import AgreebaseError
from agreebase.reports.answers import Answers
from agreebase.reports.charts.plots import ChartFunction, NothingToDrawError, Plot, point, series_of
from agreebase.reports.charts.shapes import BLUE, GREEN, RED, Curves
from agreebase.reports.formats import counted, percent
from agreebase.reports.study_results import StudyResults
from agreebase.warehouse import Warehouse

_LINES = {
    "all items": (("mean_accuracy", "ci_low", "ci_high"), BLUE),
    "no attractor": (("accuracy_without_attractor", "none", "none"), GREEN),
    "an attractor": (("accuracy_with_attractor", "none", "none"), RED),
}


class FamilyChartFunction(ChartFunction):
    """A chart of all the runs of one family. That is the `run`'s, or the only one with several steps."""

    def __call__(
        self,
        warehouse: Warehouse,
        *,
        run: Names = None,
        dataset: str | None = None,
        phenomenon: str | None = None,
        feature: str | None = None,
        family: str | None = None,
        **options: Any,
    ) -> alt.LayerChart:
        sql = "select run, family from runs qualify count(distinct step) over (partition by family) > 1"
        families = {name: own for name, own in warehouse.query(sql).rows() if family in (None, own)}
        found = {
            (families[study.run], *study[1:]): study
            for study in find_studies(warehouse, run, dataset)
            if study.run in families
            and phenomenon in (None, study.phenomenon)
            and feature in (None, study.feature)
        }
        if not found:
            raise NothingToDrawError(
                "No such family has runs of several steps. Ingest some checkpoints of one model."
            )
        if len(found) > 1:
            listed = "; ".join(", ".join(filter(None, key)) for key in found)
            raise AgreebaseError(
                f"Choose one curve with family, dataset, phenomenon or feature. These fit: {listed}."
            )
        studies = list(found.values())
        return self.plot(StudyResults(Answers(warehouse, studies), studies), **options).chart()


@FamilyChartFunction
def learning_curve(results: StudyResults) -> Plot:
    """When does agreement appear, and when does attraction go?"""
    family, same_items = (
        results.run.family,
        {name: own for name, own in results.scope.items() if name != "run"},
    )
    sql, rows = results.answers.query("learning_curve", same_items | {"family": family})
    rows = [row for row in rows if row["score"] == max(own["score"] for own in rows)]
    if len(rows) < 2:
        raise NothingToDrawError(f"The family {family} has fewer than two steps on these items.")
    points = []
    for row in rows:
        row = {**row, "none": None, "n": row["min_n"]}
        for name, (columns, _) in _LINES.items():
            if row[columns[0]] is not None:
                is_main = name == "all items"
                own = point(
                    row,
                    columns,
                    "share",
                    x=row["step"],
                    series=name,
                    baseline=row["majority_baseline"] if is_main else None,
                )
                if is_main and row["n_runs"] > 1:
                    own |= {"least": row["min_accuracy"], "most": row["max_accuracy"]}
                    own["text"] += (
                        f"; {row['n_runs']} seeds, from {percent(own['least'])} to {percent(own['most'])}"
                    )
                points.append(own)
    series = series_of(points, {name: colour for name, (_, colour) in _LINES.items()})
    n_seeds = max(row["n_runs"] for row in rows)
    note = f"The band is a 95% interval; {counted(row['min_n'] for row in rows)}."
    note += f" An upright line is the range of up to {n_seeds} seeds." * (n_seeds > 1)
    note += " The dashes are the majority baseline." * any(row["majority_baseline"] for row in rows)
    note += " The two lines by attractors weigh the values equally." * (len(series) > 1)
    note += "".join(
        {
            f" Left out, as unfinished: {row['unfinished_runs']}."
            for row in rows
            if row["unfinished_runs"]
        }
    )
    shape = Curves(
        "training step (logarithmic)",
        "symlog",
        "accuracy",
        series,
        0,
        tuple(row["step"] for row in rows),
        has_ranges=n_seeds > 1,
    )
    return Plot(shape, points, f"When does {family} learn the agreement?", note, sql, 220)
