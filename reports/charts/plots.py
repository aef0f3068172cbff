"""A plot: a shape with its rows, its question and its query. The page draws it, and it can become an Altair chart."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, update_wrapper
from typing import Any

import altair as alt

from agreebase.analyses.studies import Names
from agreebase.errors import AgreebaseError
from agreebase.reports.answers import Answers, QueryResult
from agreebase.reports.charts.shapes import Dots, Series, Shape, style
from agreebase.reports.formats import NOT_KNOWN, Row, Unit, counted, percent, with_interval
from agreebase.reports.study_results import StudyResults
from agreebase.warehouse import Warehouse

Point = dict[str, Any]
"""A row of a plot, as `shapes.py` describes it."""

ACCURACY = ("accuracy", "ci_low", "ci_high")
DIFFERENCE = ("difference", "difference_low", "difference_high")
BALANCED_ACCURACY = ("balanced_accuracy", "balanced_low", "balanced_high")
BALANCED_DIFFERENCE = ("balanced_difference", "balanced_low", "balanced_high")
BALANCED_EFFECT = ("balanced_effect", "balanced_effect_low", "balanced_effect_high")
_EXTRAS = {
    "balanced": "balanced",
    "baseline": "baseline",
    "control": "shuffled labels",
    "paper": "the paper",
}
_LABEL_CHARACTERS = 24


class NothingToDrawError(AgreebaseError):
    """The warehouse has no rows for a chart."""


@dataclass(frozen=True)
class Plot:
    shape: Shape
    points: Sequence[Point]
    title: str
    note: str
    sql: str
    height: float
    facets: Sequence[str] = ()
    """Those of the explorer by which a point's items can be listed."""
    width: float | None = None
    """None for a plot that fits any."""

    def heading(self) -> dict[str, Any]:
        return {
            "text": textwrap.wrap(self.title, 56),
            "subtitle": textwrap.wrap(self.note, 80),
            "anchor": "start",
            "frame": "bounds",
        }

    def chart(self) -> alt.LayerChart:
        """Values go in as plain records, which Altair takes in any number."""
        return alt.LayerChart(
            data=alt.InlineData(values=list(self.points)),
            layer=self.shape.layers(),
            title=alt.TitleParams(**self.heading()),
            width=self.width or 420,
            height=self.height,
            usermeta={"sql": self.sql},
            config=style(),
        )

    def specification(self) -> dict[str, Any]:
        """That of `chart`, made without Altair's copying and checking."""
        own = {"title": self.heading(), "width": self.width or 420, "height": self.height}
        return own | {
            "data": {"values": self.points},
            "layer": layers_of(self.shape),
            "config": style().to_dict(),
        }


@lru_cache(maxsize=512)
def layers_of(shape: Shape) -> list[dict[str, Any]]:
    chart = alt.LayerChart(data=alt.NamedData("points"), layer=shape.layers())
    return list(chart.to_dict(validate=False)["layer"])


class ChartFunction:
    """A chart of one study, or of a list of runs. The chart's `usermeta["sql"]` is the query that feeds it."""

    def __init__(self, plot: Callable[..., Plot]) -> None:
        self.plot, self.name = plot, plot.__name__
        update_wrapper(self, plot, updated=())

    def __call__(
        self,
        warehouse: Warehouse,
        *,
        run: Names = None,
        dataset: str | None = None,
        phenomenon: str | None = None,
        feature: str | None = None,
        **options: Any,
    ) -> alt.LayerChart:
        return self.plot(
            StudyResults.of(warehouse, run, dataset, phenomenon, feature), **options
        ).chart()


def need_rows(rows: Iterable[Row]) -> list[Row]:
    if not (found := list(rows)):
        raise NothingToDrawError(
            "The warehouse has nothing for this chart yet. The report names the command that fills it."
        )
    return found


def point(row: Row, columns: Sequence[str], unit: Unit, **fields: Any) -> Point:
    """`columns` are the row's estimate and the ends of its interval. `fields` may be any of a point's others."""
    value, low, high = (row[name] if row[name] == row[name] else None for name in columns)
    extras = [
        f"{title} {percent(fields[name])}"
        for name, title in _EXTRAS.items()
        if fields.get(name) is not None
    ]
    text = "; ".join([with_interval(value, low, high, unit), *extras])
    return {
        "run": row.get("run"),
        "n": row.get("n", row.get("n_test")),
        "estimate": value,
        "low": low,
        "high": high,
        "text": text,
        **fields,
    }


def joined(*parts: object) -> str:
    return ", ".join(NOT_KNOWN if part is None else str(part) for part in parts)


def with_ticks(points: Sequence[Point], *, has_n: bool = True) -> int:
    """Give each point its `tick`, the label as the axis shows it. Returns the most lines that one has."""
    sizes = defaultdict(list)
    for own in points:
        sizes[own["label"]].append(own["n"] or 0)
    ticks = {}
    for label, n in sizes.items():
        lines, count = (
            textwrap.wrap(str(label), _LABEL_CHARACTERS) or [""],
            f"({counted(n)})" * has_n,
        )
        is_short = len(lines[-1]) + len(count) < _LABEL_CHARACTERS
        ticks[label] = "\n".join(
            [*lines[:-1], f"{lines[-1]} {count}".strip()]
            if is_short or not count
            else [*lines, count]
        )
    for own in points:
        own["tick"] = ticks[own["label"]]
    return 1 + max(tick.count("\n") for tick in ticks.values())


def by_model(answers: Answers, points: Sequence[Point]) -> tuple[Series, ...]:
    """Make each point's model its series. A model has the same colour and symbol in every chart of a report."""
    for own in points:
        own["series"] = answers.models.get(own["run"], "all runs")
    present = {own["series"] for own in points}
    names = dict.fromkeys([*answers.models.values(), *present])
    return tuple(Series.nth(number, name) for number, name in enumerate(names) if name in present)


def series_of(
    points: Sequence[Point], colours: Mapping[str, str] | None = None
) -> tuple[Series, ...]:
    present = dict.fromkeys(own["series"] for own in points)
    return tuple(
        Series.nth(n, name, (colours and colours[name]) or None)
        for n, name in enumerate(colours or present)
        if name in present
    )


def dots(
    points: Sequence[Point],
    series: tuple[Series, ...],
    unit: Unit,
    axis_title: str,
    *,
    title: str,
    note: str,
    sql: str,
    has_bars: bool = False,
    facets: Sequence[str] = (),
) -> Plot:
    """Series get lanes of their own where they share a label."""
    n_lines, labels = with_ticks(points), {own["label"] for own in points}
    has_lanes = len({(own["label"], own.get("series")) for own in points}) > len(labels)
    extras = tuple(name for name in _EXTRAS if any(own.get(name) is not None for own in points))
    lanes = len(series) * (12 if len(series) < 5 else 9) + 8 if has_lanes else 0
    shape = Dots(unit, axis_title, series, has_lanes, has_bars, extras)
    return Plot(
        shape, points, title, note, sql, len(labels) * max(22, 13 * n_lines + 6, lanes), facets
    )


def dots_by_run(
    results: StudyResults,
    result: QueryResult,
    points: Sequence[Point],
    unit: Unit,
    axis_title: str,
    title: str,
    note: str,
) -> Plot:
    """With a colour for each model, if there are several runs."""
    series = by_model(results.answers, points) if results.is_together else ()
    return dots(points, series, unit, axis_title, title=title, note=note, sql=result.sql)
