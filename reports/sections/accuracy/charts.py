"""Charts of accuracy: in all, by the properties of items, and over the steps of a training."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import altair as alt

from agreebase.analyses.studies import Study, find_studies
from agreebase.database.sqltext import internal_sql
from agreebase.errors import AgreebaseError
from agreebase.reports.data import (
    QueryCache,
    QueryResult,
    StudyResults,
    items_key,
    predicate,
    select_from,
)
from agreebase.reports.formats import (
    ACCURACY,
    ATTRACTOR_EFFECT,
    DIFFERENCE,
    NOT_KNOWN,
    Row,
    Statistic,
    counted,
    percent,
)
from agreebase.reports.listings import Listing, Subset, items_of, with_attractors
from agreebase.reports.plots import (
    BALANCED,
    BASELINE,
    INTERVAL,
    ChartFunction,
    NothingToDrawError,
    Plot,
    Point,
    dot_plot,
    joined,
    make_point,
    need_rows,
    series_by_run,
    series_of,
)
from agreebase.reports.sections.design import declared_designs
from agreebase.reports.sections.sources import generated_datasets
from agreebase.reports.shapes import BLUE, GREEN, RED, Curves
from agreebase.requests import Names
from agreebase.warehouse import Warehouse

_SCORES = {
    "target": "all items",
    "sentence": "pairs scored as whole sentences",
    "suite": "the suite's formula",
}
_ATTRACTORS = {"1": "one attractor", "2+": "two or more"}
_GUESSES = {
    "first noun": "guess_first_noun",
    "closest noun": "guess_closest_noun",
    "closest marked word": "guess_closest_word",
    "majority of marked words": "guess_majority",
    "noun before que": "guess_noun_before_que",
}

STEP_AXIS = "training step (logarithmic)"
_MOST_MARKED_STEPS = 12
MEAN_ACCURACY = Statistic("share", "mean_accuracy", "ci_low", "ci_high")
_CURVE_COLOURS = {"all items": BLUE, "no attractor": GREEN, "an attractor": RED}
_CURVES_BY_ATTRACTOR = {
    "no attractor": Statistic("share", "accuracy_without_attractor"),
    "an attractor": Statistic("share", "accuracy_with_attractor"),
}


def attractor_effects(results: StudyResults, *, with_recovered: bool = True) -> QueryResult:
    """Return the rows of `attractor_effects` that have an effect, with no mask."""
    items = "all" if with_recovered else "not recovered"
    sql, rows = results.named("attractor_effects", condition="none", items=items)
    return QueryResult(sql, [row for row in rows if row["effect"] is not None])


def is_natural(results: StudyResults) -> bool:
    """Return whether the items were found in text, where attractors go with distance."""
    cache = results.cache
    dataset = results.study.dataset
    return dataset not in declared_designs(cache) and dataset not in generated_datasets(cache)


def effects_within_distance(results: StudyResults, *, with_recovered: bool = True) -> QueryResult:
    """Return the rows of `attractor_effects_within_distance`."""
    items = "all" if with_recovered else "not recovered"
    return results.named("attractor_effects_within_distance", items=items)


@ChartFunction
def accuracy_overall(results: StudyResults) -> Plot:
    """Draw the accuracy on all the items, beside its baseline."""
    sql, rows = results.slice()
    points = [
        make_point(
            row,
            ACCURACY,
            label=_SCORES[row["score"]],
            baseline=row["majority_baseline"],
            balanced=row["balanced_accuracy"],
            lists=items_of(row),
        )
        for row in rows
    ]
    note = INTERVAL
    if any(point["baseline"] for point in points):
        note += f" {BASELINE} {BALANCED}"
    return dot_plot(
        points,
        series_by_run(results, points),
        "share",
        "accuracy",
        title="How often is the correct form preferred?",
        label_title="items",
        note=note,
        sql=sql,
        has_bars=not results.has_several_runs,
    )


def _accuracy_by(results: StudyResults, title: str, *facets: str) -> Plot:
    sql, rows = results.slice(*facets)
    need_rows(row for row in rows if row[facets[0]] is not None)
    has_several_scores = len({row["score"] for row in rows}) > 1
    labelled_by = [*facets, "score"] if has_several_scores else facets
    is_by_value = "value" in facets
    points = []
    for row in sorted(rows, key=lambda row: [_natural_order(row[name]) for name in facets]):
        fields = {
            "label": joined(*(row[name] for name in labelled_by)),
            # Within one value, the majority baseline is 100% and says nothing.
            "baseline": None if is_by_value else row["majority_baseline"],
            "balanced": row["balanced_accuracy"],
            "lists": items_of(row, levels={name: [row[name]] for name in facets}),
            **{name: row[name] for name in facets},
        }
        points.append(make_point(row, ACCURACY, **fields))
    if is_by_value and not results.has_several_runs:
        points = [point | {"series": point["value"] or NOT_KNOWN} for point in points]
        series = series_of(points)
    else:
        series = series_by_run(results, points)
    note = INTERVAL
    if any(point["baseline"] for point in points):
        note += f" {BASELINE}"
    if any(point["balanced"] for point in points):
        note += f" {BALANCED}"
    return dot_plot(
        points,
        series,
        "share",
        "accuracy",
        title=title,
        note=note,
        sql=sql,
        has_bars=not results.has_several_runs,
        facets=facets,
        label_title=", ".join(labelled_by),
    )


def _natural_order(level: object) -> tuple[bool, int, str]:
    """Return a key that sorts "7-9" before "10+", and an unknown level last."""
    number = re.match("[0-9]+", str(level))
    return level is None, int(number[0]) if number else 0, str(level)


@ChartFunction
def accuracy_by_value(results: StudyResults) -> Plot:
    """Draw the accuracy for each value of the feature, such as singular and plural."""
    return _accuracy_by(results, "Is one value easier than another?", "value")


@ChartFunction
def accuracy_by_attractors(results: StudyResults) -> Plot:
    """Draw the accuracy with no attractor, with one, and with more."""
    return _accuracy_by(results, "Does accuracy fall with the number of attractors?", "attractors")


@ChartFunction
def accuracy_by_attractors_and_recovery(results: StudyResults) -> Plot:
    """Draw the accuracy by attractors, with the items recovered from a parser's mistakes apart.

    The two are confounded, since an antecedent is recovered where a nearer noun does not fit the
    participle.
    """
    title = "Are the items that the parser missed harder?"
    return _accuracy_by(results, title, "attractors", "recovery")


@ChartFunction
def accuracy_by_attractors_and_value(results: StudyResults) -> Plot:
    """Draw the accuracy by attractors, for each value.

    The two are confounded in natural text, where attractors go with plural controllers.
    """
    title = "Do attractors mislead for one value more than for another?"
    return _accuracy_by(results, title, "attractors", "value")


@ChartFunction
def accuracy_by_distance(results: StudyResults) -> Plot:
    """Draw the accuracy by the number of words from the controller to the target."""
    title = "Does accuracy fall with the words from controller to target?"
    return _accuracy_by(results, title, "span")


@ChartFunction
def accuracy_by_heuristics(results: StudyResults) -> Plot:
    """Draw the accuracy by the number of surface heuristics that get an item right."""
    title = "Does accuracy depend on how many of five surface heuristics are right?"
    return _accuracy_by(results, title, "n_heuristics")


@ChartFunction
def accuracy_by_pos_before(results: StudyResults) -> Plot:
    """Draw the accuracy by the part of speech of the word before the target."""
    return _accuracy_by(results, "Does the part of speech before the target matter?", "upos_before")


@ChartFunction
def accuracy_by_pos_after(results: StudyResults) -> Plot:
    """Draw the accuracy by the part of speech of the word after the target."""
    return _accuracy_by(results, "Does the part of speech after the target matter?", "upos_after")


@ChartFunction
def attraction(results: StudyResults, items: Literal["all", "not_recovered"] = "all") -> Plot:
    """Draw what attractors cost, on all `items` or without those that were recovered."""
    sql, rows = attractor_effects(results, with_recovered=items == "all")
    points = [
        make_point(
            row,
            ATTRACTOR_EFFECT,
            label=_ATTRACTORS[row["attractors"]],
            n=row["n_compared"],
            lists=_attracted_items(row),
        )
        for row in sorted(rows, key=lambda row: row["attractors"])
    ]
    note = (
        "The difference from the items with none, averaged over the values that both groups have."
    )
    if points and is_natural(results):
        banded_sql, banded = effects_within_distance(results, with_recovered=items == "all")
        for row in sorted(banded, key=lambda row: row["attractors"]):
            label = f"{_ATTRACTORS[row['attractors']]}, at a like distance"
            points.append(
                make_point(
                    row,
                    ATTRACTOR_EFFECT,
                    label=label,
                    n=row["n_compared"],
                    lists=_banded_items(row),
                )
            )
        if banded:
            note += " At a like distance is within the bands of distance that hold both groups."
            sql = (
                f"select false as is_within_distance, * from ({sql})\nunion all by name\n"
                f"select true as is_within_distance, * from ({banded_sql})"
            )
    which = "" if items == "all" else ", without the recovered items"
    return dot_plot(
        points,
        series_by_run(results, points),
        "points",
        "change in accuracy",
        title=f"What does an attractor cost{which}?",
        note=f"{note} {INTERVAL}",
        label_title="attractors",
        sql=sql,
    )


def _attracted_items(row: Row) -> Listing:
    """Return the items with attractors that a row of `attractor_effects` has compared."""
    levels = with_attractors(row["attractors"])
    if row["items"] != "all":
        levels["recovery"] = [row["items"]]
    if row["n_compared"] < row["n"]:
        levels["value"] = (row["compared_values"] or NOT_KNOWN).split(", ")
    return items_of(row, levels=levels)


def _banded_items(row: Row) -> Listing:
    """Return the items with attractors that have been compared with others at a like distance."""
    levels = with_attractors(row["attractors"])
    levels["value"] = (row["compared_values"] or NOT_KNOWN).split(", ")
    where = predicate({"items": row["items"], "attractors": row["attractors"]})
    title = "that were compared at a like distance"
    if row["items"] != "all":
        title += f", and are {row['items']}"
    return items_of(row, levels=levels, subset=Subset(title, internal_sql("banded_items"), where))


def _guessed_items(row: Row) -> Listing:
    name = row["heuristic"]
    where = f"condition = 'none' and value is not null and {_GUESSES[name]} is not null"
    return items_of(row, subset=Subset(f"where the {name} has a guess", "predictions", where))


@ChartFunction
def model_against_heuristics(results: StudyResults) -> Plot:
    """Draw the model's lead in accuracy over each surface heuristic."""
    sql, rows = results.named("heuristics")
    points = [
        make_point(row, DIFFERENCE, label=row["heuristic"], lists=_guessed_items(row))
        for row in rows
    ]
    return dot_plot(
        points,
        series_by_run(results, points),
        "points",
        "model minus heuristic",
        title="Does the model beat a surface heuristic?",
        label_title="heuristic",
        note="A heuristic guesses the value from the words that it names. Each difference is "
        f"paired. {INTERVAL}",
        sql=sql,
    )


class _FamilyChartFunction(ChartFunction):
    """A chart of all the runs of one family."""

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
        """Draw the `family`, or else the family of the `run`, or the only one with several steps.

        The other arguments and the result are those of any chart.
        """
        sql = (
            "select run, family from runs "
            "qualify count(distinct step) over (partition by family) > 1"
        )
        families = dict(warehouse.query(sql).rows())
        curves: dict[tuple[str | None, ...], Study] = {}
        for study in find_studies(warehouse, run, dataset):
            is_wanted = phenomenon in (None, study.phenomenon) and feature in (None, study.feature)
            if is_wanted and study.run in families and family in (None, families[study.run]):
                curves[(families[study.run], *items_key(study))] = study
        if not curves:
            raise NothingToDrawError(
                "No such family has runs of several steps. Ingest some checkpoints of one model."
            )
        if len(curves) > 1:
            listed = "; ".join(", ".join(filter(None, key)) for key in curves)
            raise AgreebaseError(
                "Choose one curve with family, dataset, phenomenon or feature. "
                f"These fit: {listed}.",
                code="ambiguous-study",
            )
        studies = list(curves.values())
        return self.plot(StudyResults(QueryCache(warehouse, studies), studies), **options).chart()


@_FamilyChartFunction
def learning_curve(results: StudyResults) -> Plot:
    """Draw a family's accuracy over the steps of its training, with and without attractors."""
    family = results.run.family
    sql = select_from("learning_curve", predicate(results.items_filter | {"family": family}))
    rows = curve_rows(results.cache, results.study, family)
    if len(rows) < 2:
        raise NothingToDrawError(f"The family {family} has fewer than two steps on these items.")
    points = [point for row in rows for point in _points_of_step(results.cache, row)]
    series = series_of(points, _CURVE_COLOURS)
    n_seeds = max(row["n_runs"] for row in rows)

    notes = [f"The band is a 95% interval; {counted(row['min_n'] for row in rows)}."]
    if n_seeds > 1:
        notes.append(f"An upright line is the range of up to {n_seeds} seeds.")
    if any(row["majority_baseline"] for row in rows):
        notes.append("The dashes are the majority baseline.")
    if len(series) > 1:
        notes.append("The two lines by attractors weigh the values equally.")
    unfinished = dict.fromkeys(row["unfinished_runs"] for row in rows)
    notes += [f"Left out, as unfinished: {runs}." for runs in unfinished if runs]

    shape = Curves(
        STEP_AXIS,
        "symlog",
        "accuracy",
        series,
        x_values=marked_steps([row["step"] for row in rows]),
        has_ranges=n_seeds > 1,
    )
    title = f"When does {family} learn the agreement?"
    return Plot(shape, points, title, " ".join(notes), sql, 220, series_title="items")


def curve_rows(cache: QueryCache, study: Study, family: str | None) -> list[Row]:
    """Return a family's rows of `learning_curve` on a study's items, in the order of the steps."""
    columns = ["family", *Study._fields[1:]]
    curves = cache.once(
        curve_rows, lambda: cache.learning_curves.rows_by_key(columns, named=True, include_key=True)
    )
    rows: Sequence[Row] = curves.get((family, *items_key(study)), [])
    # One curve has one score, and "target" goes before "sentence".
    score = max((row["score"] for row in rows), default=None)
    return [row for row in rows if row["score"] == score]


def marked_steps(steps: Sequence[int]) -> tuple[int, ...]:
    """Return where an axis of these steps has marks: at each, or of many at round numbers."""
    ordered = sorted(set(steps))
    if len(ordered) <= _MOST_MARKED_STEPS:
        return tuple(ordered)
    marks = {ordered[0], ordered[1], ordered[-1]}
    for power in range(len(str(ordered[-1]))):
        round_steps = [10**power, 2 * 10**power, 5 * 10**power]
        marks.update(step for step in round_steps if ordered[1] < step < ordered[-1])
    return tuple(sorted(marks))


def items_at_step(cache: QueryCache, row: Row, attractors: str = "all") -> Listing | None:
    """Return the items of a row of `learning_curve`, in its first seed that the report has."""
    for run in cache.runs.values():
        if (run.family, run.step) == (row["family"], row["step"]):
            return items_of({**row, "run": run.run}, levels=with_attractors(attractors))
    return None


def _points_of_step(cache: QueryCache, row: Row) -> list[Point]:
    shared = {"n": row["min_n"], "x": row["step"]}
    points = []
    if row["mean_accuracy"] is not None:
        baseline = row["majority_baseline"]
        mean = make_point(row, MEAN_ACCURACY, **shared, series="all items", baseline=baseline)
        mean["lists"] = items_at_step(cache, row)
        if row["n_runs"] > 1:
            mean["least"] = row["min_accuracy"]
            mean["most"] = row["max_accuracy"]
            spread = f"from {percent(mean['least'])} to {percent(mean['most'])}"
            mean["text"] += f"; {row['n_runs']} seeds, {spread}"
        points.append(mean)
    for name, statistic in _CURVES_BY_ATTRACTOR.items():
        if row[statistic.value] is not None:
            point = make_point(row, statistic, **shared, series=name, baseline=None)
            point["lists"] = items_at_step(cache, row, "0" if name == "no attractor" else "1+")
            points.append(point)
    return points
