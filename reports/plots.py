"""Plots. A plot is a shape with its points, its question and its query.

The page draws plots with its own script, and a notebook gets them as Altair charts.
"""

import math
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import lru_cache, update_wrapper
from typing import Any

import altair as alt

from agreebase.display import printable
from agreebase.errors import AgreebaseError
from agreebase.reports.data import QueryCache, StudyResults
from agreebase.reports.formats import (
    NOT_KNOWN,
    Row,
    Statistic,
    Unit,
    counted,
    percent,
    with_interval,
)
from agreebase.reports.listings import Listing
from agreebase.reports.shapes import LINE_HEIGHT, Dots, Series, Shape, style
from agreebase.requests import Names
from agreebase.warehouse import Warehouse

Point = dict[str, Any]
"""A row of a plot's data, whose fields `shapes.py` describes."""

# Sentences that the notes of many charts share.
INTERVAL = "A line is a 95% interval."
BASELINE = "A tick is the majority baseline: the score of always choosing the commonest value."
BALANCED = (
    "A ring is the balanced accuracy, in which each value, such as singular or plural, "
    "weighs the same."
)
OVER_FRAMES = "A line is a 95% interval, over frames."
CHANCE_AND_CONTROL = (
    "A tick is chance. A cross is the same probe on shuffled labels, where there is nothing to "
    "learn."
)
BANDS = "A band is a 95% interval."
EQUAL_WEIGHTS = "The values weigh equally."
_KEYS_TO_MARKS = (INTERVAL, BASELINE, BALANCED, OVER_FRAMES, CHANCE_AND_CONTROL, BANDS)

MOST_NUMBERED_COLUMNS = 14
"""A heat map with more columns has no room for numbers in its cells."""

_EXTRAS = {
    "balanced": "balanced",
    "baseline": "baseline",
    "control": "shuffled labels",
    "paper": "the paper",
}
"""The fields of a point that are marked beside its estimate, with their names in its text."""
_VALUE_TITLES = {
    "low": "ci_low",
    "high": "ci_high",
    "n": "n",
    **_EXTRAS,
    "least": "lowest of the seeds",
    "most": "highest of the seeds",
    "is_check": "is_check",
}
_LABEL_CHARACTERS = 24
_USUAL_WIDTH = 420


class NothingToDrawError(AgreebaseError):
    """The warehouse has no rows for a chart. The report then leaves that chart out."""

    code = "nothing-to-draw"


@dataclass(frozen=True)
class Plot:
    """A chart before it is drawn.

    Attributes:
        shape: How the points are drawn.
        points: The data. A point's field `lists`, a `Listing`, is moved to `listings`.
        title: The question that the chart answers.
        note: How to read it.
        sql: The query that gives its rows.
        height: In pixels.
        facets: The fields of a point that have the levels by which the items are sliced.
        width: In pixels, or None for a plot that fits any width.
        listings: For each point, the items that it stands for, if it stands for any.
        label_title: What the points' `label` is, as the heading of a column of their values.
        series_title: What their `series` is, unless it is their model.
    """

    shape: Shape
    points: Sequence[Point]
    title: str
    note: str
    sql: str
    height: float
    facets: Sequence[str] = ()
    width: float | None = None
    listings: Sequence[Listing | None] = ()
    label_title: str = "group"
    series_title: str = "subset"

    def __post_init__(self) -> None:
        """Set the listings apart, and escape control characters, since no SVG can hold one."""
        if any("lists" in point for point in self.points):
            object.__setattr__(self, "listings", [point.get("lists") for point in self.points])
        points = [_printable_point(point, self.facets) for point in self.points]
        object.__setattr__(self, "points", points)
        for name in ("shape", "title", "note", "label_title", "series_title"):
            object.__setattr__(self, name, _printable_within(getattr(self, name)))

    def as_sentence(self) -> str | None:
        """Return what the page says in place of a chart that has one level, or None for any other.

        Runs count as levels, unless the chart is there to compare the levels of a facet.
        """
        if self.facets and n_labels(self.points) == 1:
            level = self.points[0]["label"]
            return f"All the items have one level, “{level}”, so there is nothing to compare."
        if len(self.points) != 1 or "estimate" not in self.points[0]:
            return None
        (point,) = self.points
        names = [point.get("series"), point.get("label")]
        if point.get("x") is not None:
            names.append(f"{getattr(self.shape, 'x_title', None) or ''} {point['x']}".strip())
        whose, *details = [str(name) for name in dict.fromkeys(names) if name is not None]
        if details:
            whose += f" ({', '.join(details)})"
        measure = getattr(self.shape, "axis_title", None) or getattr(self.shape, "legend_title", "")
        size = f"; {counted([point['n']])}" if point.get("n") else ""
        return f"For {whose}, the {measure} is {point['text']}{size}."

    def note_without_marks(self) -> str:
        """Return the note for `as_sentence`, which has no lines, ticks or rings to explain."""
        note = self.note
        for key in _KEYS_TO_MARKS:
            note = note.replace(key, "")
        return " ".join(note.split())

    def heading(self) -> dict[str, Any]:
        """Return the title and the note as Vega-Lite's `title`, for a chart outside the page."""
        return {
            "text": textwrap.wrap(self.title, 56),
            "subtitle": textwrap.wrap(self.note, 80),
            "anchor": "start",
            "frame": "bounds",
        }

    def key_fields(self) -> list[str]:
        """Return the fields that tell the points apart, without any that only repeats another."""
        kept: dict[tuple[str, ...], str] = {}
        for name in ("run", "model", *self.facets, "label", "x", "series"):
            values = [point.get(name) for point in self.points]
            if any(value not in (None, "") for value in values):
                kept.setdefault(tuple(map(joined, values)), name)
        by_facets = {tuple(point.get(name) for name in self.facets) for point in self.points}
        if self.facets and len(by_facets) == n_labels(self.points):  # The label is made of them.
            return [name for name in kept.values() if name != "label"]
        return list(kept.values())

    def titles(self) -> dict[str, str]:
        """Return the fields that a file of the values has, each with what it shows."""
        of_shape = vars(self.shape)
        of_keys = {
            "label": of_shape.get("y_title") or self.label_title,
            "x": of_shape.get("x_title") or "model",
            "series": self.series_title,
        }
        titles = {name: of_keys.get(name, name) for name in self.key_fields()}
        measures = (of_shape.get(name) for name in ("axis_title", "legend_title", "y_title"))
        titles["estimate"] = next(filter(None, measures), "figure")
        titles |= _VALUE_TITLES
        has_value = {name for point in self.points for name in point if point[name] is not None}
        return {name: title for name, title in titles.items() if name in has_value}

    def chart(self) -> alt.LayerChart:
        """Return the Altair chart. Its data are plain records, of which Altair takes any number."""
        return alt.LayerChart(
            data=alt.InlineData(values=list(self.points)),
            layer=self.shape.layers(),
            title=alt.TitleParams(**self.heading()),
            width=self.width or _USUAL_WIDTH,
            height=self.height,
            usermeta={"sql": self.sql},
            config=style(),
        )

    def specification(self) -> dict[str, Any]:
        """Return the Vega-Lite of `chart`, made without Altair's slow copying and checking."""
        return {
            "title": self.heading(),
            "width": self.width or _USUAL_WIDTH,
            "height": self.height,
            "data": {"values": self.points},
            "layer": layers_of(self.shape),
            "config": style().to_dict(),
        }


def _printable_point(point: Point, facets: Sequence[str]) -> Point:
    """Return a point as it is drawn. A facet's value is not, and stays as the warehouse has it."""
    if "lists" in point:
        point = {name: value for name, value in point.items() if name != "lists"}
    escaped = {
        name: printable(value)
        for name, value in point.items()
        if isinstance(value, str) and not value.isprintable() and name not in facets
    }
    return point | escaped if escaped else point


def _printable_within(value: Any) -> Any:
    """Return a text, or a shape with all the texts in it, with control characters as escapes."""
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, Series):
        return value._replace(name=_printable_within(value.name))
    if type(value) is tuple:
        return tuple(map(_printable_within, value))
    if is_dataclass(value) and not isinstance(value, type):
        fields = {name: _printable_within(field) for name, field in vars(value).items()}
        return replace(value, **fields)
    return value


@lru_cache(maxsize=512)
def layers_of(shape: Shape) -> list[dict[str, Any]]:
    """Return a shape's layers as Vega-Lite."""
    chart = alt.LayerChart(data=alt.NamedData("points"), layer=shape.layers())
    return list(chart.to_dict(validate=False)["layer"])


class ChartFunction:
    """A decorator that lets a function from `StudyResults` to a `Plot` be called on a warehouse.

    Attributes:
        plot: The function itself, which the report calls.
        name: Its name.
    """

    def __init__(self, plot: Callable[..., Plot]) -> None:
        self.plot = plot
        self.name = plot.__name__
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
        """Draw one study. Each name is needed only where several studies would fit without it.

        Args:
            warehouse: Where the results are.
            run: The study's run, or a list of runs to draw together.
            dataset: Its dataset.
            phenomenon: Its phenomenon.
            feature: Its feature.
            options: Those of this chart.

        Returns:
            The chart, whose `usermeta["sql"]` is the query that feeds it.
        """
        results = StudyResults.of(warehouse, run, dataset, phenomenon, feature)
        return self.plot(results, **options).chart()


def need_rows(rows: Iterable[Row]) -> list[Row]:
    """Return these rows as a list, or raise `NothingToDrawError` if there are none."""
    listed = list(rows)
    if not listed:
        raise NothingToDrawError(
            "The warehouse has nothing for this chart yet. "
            "The report names the command that fills it."
        )
    return listed


def make_point(row: Row, statistic: Statistic, **fields: Any) -> Point:
    """Return the point that shows one statistic of a row, with any other fields of a point."""
    estimate = statistic.estimate(row)
    value = _none_for_nan(estimate.value)
    low = _none_for_nan(estimate.low)
    high = _none_for_nan(estimate.high)
    texts = [with_interval(value, low, high, statistic.unit)]
    for name, title in _EXTRAS.items():
        if fields.get(name) is not None:
            texts.append(f"{title} {percent(fields[name])}")
    return {
        "run": row.get("run"),
        "n": row.get("n", row.get("n_test")),
        "estimate": value,
        "low": low,
        "high": high,
        "text": "; ".join(texts),
        **fields,
    }


def _none_for_nan(number: float | None) -> float | None:
    return None if number is None or math.isnan(number) else number


def joined(*parts: object) -> str:
    """Return a label of several parts, any of which may be unknown."""
    return ", ".join(NOT_KNOWN if part is None else str(part) for part in parts)


def n_labels(points: Sequence[Point]) -> int:
    """Count the rows that a chart of these points has."""
    return len({point["label"] for point in points})


def set_ticks(points: Sequence[Point], *, has_n: bool = True) -> int:
    """Give each point its `tick`, which is its label as the axis shows it, by default with its n.

    Returns:
        The most lines that a tick has.
    """
    sizes = defaultdict(list)
    for point in points:
        sizes[point["label"]].append(point["n"] or 0)
    ticks = {}
    for label, counts in sizes.items():
        lines = textwrap.wrap(str(label), _LABEL_CHARACTERS) or [""]
        if has_n:
            count = f"({counted(counts)})"
            if len(lines[-1]) + len(count) < _LABEL_CHARACTERS:
                lines[-1] = f"{lines[-1]} {count}".strip()
            else:
                lines.append(count)
        ticks[label] = "\n".join(lines)
    for point in points:
        point["tick"] = ticks[point["label"]]
    return 1 + max(tick.count("\n") for tick in ticks.values())


def series_of(
    points: Sequence[Point], colours: Mapping[str, str] | None = None
) -> tuple[Series, ...]:
    """Return the series that these points name, in the order and the colours given, if any are."""
    present = dict.fromkeys(point["series"] for point in points)
    if colours is None:
        return tuple(Series.nth(number, name) for number, name in enumerate(present))
    return tuple(
        Series.nth(number, name, colour)
        for number, (name, colour) in enumerate(colours.items())
        if name in present
    )


def series_by_model(cache: QueryCache, points: Sequence[Point]) -> tuple[Series, ...]:
    """Make each point's model its series, and return those series.

    A model has the same colour and symbol in every chart of a report.
    """
    for point in points:
        point["series"] = point["model"] = cache.models.get(point["run"], "all runs")
    present = {point["series"] for point in points}
    names = dict.fromkeys([*cache.models.values(), *present])
    return tuple(Series.nth(number, name) for number, name in enumerate(names) if name in present)


def series_by_run(
    results: StudyResults, points: Sequence[Point], colours: Mapping[str, str] | None = None
) -> tuple[Series, ...]:
    """Return a series for each model if there are several runs, as `series_by_model` does.

    One run has no series, unless `colours` are given for those that its points name.
    """
    if results.has_several_runs:
        return series_by_model(results.cache, points)
    return series_of(points, colours) if colours else ()


def dot_plot(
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
    label_title: str = Plot.label_title,
    series_title: str = Plot.series_title,
) -> Plot:
    """Return a plot with a row for each label. Series that share a label get a lane each.

    Args:
        points: Each has a `label`. With none, `NothingToDrawError` is raised.
        series: Those of the points, or none for a plot of one colour.
        unit: The unit of the estimates.
        axis_title: What they measure.
        title: As in `Plot`.
        note: As in `Plot`.
        sql: As in `Plot`.
        has_bars: Whether estimates are drawn as bars from zero, and not as dots.
        facets: As in `Plot`.
        label_title: As in `Plot`.
        series_title: As in `Plot`.
    """
    need_rows(points)
    n_lines = set_ticks(points)
    n_rows = n_labels(points)
    has_lanes = len({(point["label"], point.get("series")) for point in points}) > n_rows
    extras = [name for name in _EXTRAS if any(point.get(name) is not None for point in points)]
    row_height = max(22, LINE_HEIGHT * n_lines + 6)
    if has_lanes:
        lane_height = 12 if len(series) < 5 else 9
        row_height = max(row_height, len(series) * lane_height + 8)
    shape = Dots(unit, axis_title, series, has_lanes, has_bars, tuple(extras))
    return Plot(
        shape,
        points,
        title,
        note,
        sql,
        n_rows * row_height,
        facets,
        label_title=label_title,
        series_title=series_title,
    )
