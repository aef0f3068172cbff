"""When does the model learn?

A study of training can have thousands of studies, which no page could show in full. Its report has
each family's last checkpoint in full, and the earlier ones in the curves of this section.
"""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from agreebase.analyses.caveats import find_caveats
from agreebase.analyses.studies import Study
from agreebase.database.rows import fetch
from agreebase.database.sqltext import empty_database, internal_sql
from agreebase.derivations import lineage
from agreebase.diagnostics import Diagnostic, Remedy
from agreebase.reports.data import QueryCache, QueryResult, items_key, items_name, predicate
from agreebase.reports.findings import Finding, Weight
from agreebase.reports.formats import ACCURACY, Row, in_words
from agreebase.reports.plots import Plot, make_point, need_rows, series_by_model
from agreebase.reports.sections import Panel, Section
from agreebase.reports.sections.accuracy import charts
from agreebase.reports.shapes import Curves, Series, SmallCurves
from agreebase.requests import ReportRequest
from agreebase.warehouse import Warehouse

MOST_STUDIES_IN_FULL = 100
"""A report of more studies has the earlier checkpoints only in its curves."""
MOST_RUNS_BY_NAME = 10
"""Up to so many runs that are asked for by name are shown in full, however many the studies."""

_HEADING_CHARACTERS = 34


def choose_studies(
    warehouse: Warehouse, studies: Sequence[Study], texts: Sequence[Study], request: ReportRequest
) -> QueryCache:
    """Return the queries of a report on these studies, which know the ones to show in full."""
    cache = QueryCache(warehouse, studies, texts=texts)
    if len(studies) <= MOST_STUDIES_IN_FULL or 0 < len(request.runs) <= MOST_RUNS_BY_NAME:
        return cache
    latest = set(cache.latest)
    earlier = [study for study in studies if study not in latest]
    return QueryCache(warehouse, cache.latest, only_in_curves=earlier, texts=texts)


def scope_note(cache: QueryCache, request: ReportRequest) -> Diagnostic | None:
    """Say which checkpoints the page has in full, and how to see another. None if it has all."""
    if not cache.only_in_curves:
        return None
    families = {cache.models[study.run] for study in cache.only_in_curves}
    last = [run for run in cache.runs.values() if cache.models[run.run] in families]
    names = in_words([f"{run.run} (step {run.step})" for run in last])
    earlier = _earlier_runs(cache)
    others = f"{len(earlier)} earlier ones are" if len(earlier) > 1 else "one earlier is"
    example = ReportRequest(runs=(earlier[-1],), datasets=request.datasets, path="checkpoint.html")
    return Diagnostic(
        f"Of each family's checkpoints, the report has only the last in full: {names}. The "
        f"{others} in the learning curves alone.",
        code="checkpoints-in-curves",
        remedy=Remedy("For another in full, name it", example),
    )


def _earlier_runs(cache: QueryCache) -> list[str]:
    names = {study.run for study in cache.only_in_curves}
    return sorted(names, key=lambda name: (cache.all_runs[name].step, name))


def earlier_caveats(cache: QueryCache) -> list[Diagnostic]:
    """Return the caveats of the checkpoints that are only in the curves."""
    if not cache.only_in_curves:
        return []
    find = partial(find_caveats, cache.warehouse, _earlier_runs(cache), cache.datasets, ["scores"])
    return cache.once(earlier_caveats, find)


# Over all the sets of items


def _control_sets(cache: QueryCache) -> list[str]:
    """Return the datasets that are derived from another of the report. No mean takes them in."""
    with cache.warehouse.read() as connection:
        sources = {name: lineage(connection, name)[1:] for name in cache.datasets}
    return [name for name in cache.datasets if set(sources[name]) & set(cache.datasets)]


def _overall(cache: QueryCache) -> QueryResult:
    """Return the rows of `overall_curve.sql`, from those of `learning_curve` that are at hand."""
    controls = _control_sets(cache)
    datasets = [name for name in cache.datasets if name not in controls]
    sql = internal_sql("overall_curve", scope=predicate(cache.curves_scope | {"dataset": datasets}))
    with empty_database().cursor() as connection:
        connection.register("learning_curve", cache.learning_curves.to_arrow())
        return QueryResult(sql, fetch(connection, sql).to_dicts())


def _overall_plot(cache: QueryCache, overall: QueryResult) -> Plot:
    rows = need_rows(row for row in overall.rows if row["accuracy"] is not None)
    points = [
        make_point(row, ACCURACY, x=row["step"], series=row["family"], baseline=None)
        for row in rows
    ]
    sizes = dict.fromkeys(f"{row['n_sets']} for {row['family']}" for row in rows)
    note = (
        f"The mean over the sets of items ({', '.join(sizes)}). Each weighs the same, and has its "
        "own score. The band is the mean of their 95% intervals."
    )
    if controls := _control_sets(cache):
        note += f" Left out, as control sets: {in_words(controls)}."
    lacking = [row for row in overall.rows if row["accuracy"] is None]
    if lacking:
        steps = in_words([f"{row['family']} at step {row['step']}" for row in lacking])
        note += f" Left out, as unfinished on some of the sets: {steps}."
    shape = Curves(
        charts.STEP_AXIS,
        "symlog",
        "mean accuracy",
        _series(cache, rows),
        x_values=charts.marked_steps([row["step"] for row in overall.rows]),
    )
    return Plot(
        shape,
        points,
        "How does accuracy grow over all the items?",
        note,
        overall.sql,
        280,
        series_title="family",
    )


def _series(cache: QueryCache, rows: Sequence[Row]) -> tuple[Series, ...]:
    """Return a series for each family of these rows, in the colour that it has in every chart."""
    families = {row["family"] for row in rows}
    runs = [{"run": run} for run, model in cache.models.items() if model in families]
    return series_by_model(cache, runs)


def _findings(overall: QueryResult) -> Iterator[Finding]:
    by_family = defaultdict(list)
    for row in overall.rows:
        if row["accuracy"] is not None:
            by_family[row["family"]].append(row)
    for family, rows in by_family.items():
        if len(rows) > 1:
            ends = [f"{ACCURACY.text(row)} at step {row['step']}" for row in (rows[0], rows[-1])]
            text = f"The mean accuracy of {family} goes from {ends[0]} to {ends[1]}."
            yield Finding(text, "overall_curve", Weight.ESSENTIAL)


# On each set of items


def _each_set_plot(cache: QueryCache) -> Plot:
    rows = []
    for study in {items_key(study): study for study in cache.studies}.values():
        name = items_name(study, cache.studies)
        for family in cache.curves_scope["family"]:
            curve = charts.curve_rows(cache, study, family)
            rows += [{**row, "items": name} for row in curve if len(curve) > 1]
    steps = charts.marked_steps([row["step"] for row in need_rows(rows)])
    names = dict.fromkeys(row["items"] for row in rows)
    places = {name: place for place, name in enumerate(names)}
    points = []
    for row in rows:
        fields = {
            "label": row["items"],
            "series": row["family"],
            "n": row["min_n"],
            "x": row["step"],
            "place": places[row["items"]],
            "lists": charts.items_at_step(cache, row),
        }
        points.append(make_point(row, charts.MEAN_ACCURACY, **fields))
    # One point of each curve's frame has its title.
    for point in {point["place"]: point for point in points}.values():
        point["heading"] = _in_two_lines(point["label"])
    shape = SmallCurves(_series(cache, rows), steps)
    return Plot(
        shape,
        points,
        title="When is each set of items learnt?",
        label_title="items",
        series_title="family",
        note="Accuracy against the training step, which is on a logarithmic scale. A band is a 95% "
        "interval. Choose a set below for its own curve, with its baseline and its attractors.",
        sql=f"select * from learning_curve\nwhere {predicate(cache.curves_scope)}",
        height=math.ceil(len(places) / shape.N_COLUMNS) * shape.ROW_HEIGHT,
        width=shape.N_COLUMNS * shape.COLUMN_WIDTH,
    )


def _in_two_lines(name: str) -> str:
    """Return a heading. A short name is on its lower line, and a long one loses its middle."""
    lines = textwrap.wrap(name, _HEADING_CHARACTERS)
    if len(lines) > 2:
        lines = [lines[0], f"…{name[1 - _HEADING_CHARACTERS :]}"]
    return "\n".join(["", *lines][-2:])


def _fill(panel: Panel, cache: QueryCache) -> None:
    if not cache.only_in_curves:
        return
    panel.notes += earlier_caveats(cache)
    if cache.n_item_sets > 1:
        overall = _overall(cache)
        panel.add_plot("overall_curve", None, partial(_overall_plot, cache, overall))
        panel.add_plot("each_curve", None, partial(_each_set_plot, cache))
        panel.summary += _findings(overall)


SECTION = Section(
    "training", "When does the model learn?", fill_report=_fill, is_above_chooser=True
)
