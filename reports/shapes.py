"""The shapes of chart, in one style.

A shape holds no data, so Altair builds it once however many studies have it. It draws points that
have these fields:

    label, tick          a point's row, and that label as the axis shows it
    x                    its place along a curve, or its column in a heat map
    estimate, low, high  its figure, and the ends of the interval
    series               what gives it its colour
    n, text              its size and its figure in words, for the tooltip
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import altair as alt

from agreebase.reports.formats import Unit

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
SKY = "#56B4E9"
PINK = "#CC79A7"
GREY = "#8c8c8c"
PALETTE = [BLUE, ORANGE, GREEN, RED, SKY, PINK, GREY]
REGION_COLOURS = {"prefix": BLUE, "context": ORANGE, "target": RED, "suffix": GREEN}

# The page's dark theme knows these four by their values.
INK = "#222222"
FAINT_INK = "#555555"
_GRID = "#e8e8e8"
_BACKGROUND = "#ffffff"

_INK_ON_CELLS = "#111111"
_NEUTRAL_CELL = "#f7f7f7"
_CHECK_CELL = "#d9d9d9"

LINE_HEIGHT = 13
"""The height of a line of a label, in pixels."""

_SYMBOLS = [
    "circle",
    "square",
    "triangle-up",
    "diamond",
    "triangle-down",
    "cross",
    "triangle-right",
    "triangle-left",
]
_TOOLTIP_TITLES = {"label": "row", "x": "at", "series": "of", "text": "figure"}


class Series(NamedTuple):
    """The points that share a colour and a symbol."""

    name: str
    colour: str
    symbol: str

    @classmethod
    def nth(cls, number: int, name: str, colour: str | None = None) -> "Series":
        """Return a chart's series of this number. Of 7 colours and 8 symbols, 56 pairs differ."""
        return cls(name, colour or PALETTE[number % len(PALETTE)], _SYMBOLS[number % len(_SYMBOLS)])


class Shape(Protocol):
    """A way to draw points. Equal shapes are built once, so a shape is a frozen dataclass."""

    def __hash__(self) -> int: ...

    def layers(self) -> list[Any]:
        """Return the Altair charts, with no data, that are laid over each other."""


def style() -> alt.Config:
    """Return the fonts and the colours that all charts share."""
    text: dict[str, Any] = {
        "labelFontSize": 11,
        "labelColor": INK,
        "titleColor": INK,
        "titleFontWeight": "normal",
    }
    return alt.Config(
        font="Helvetica, Arial, sans-serif",
        aria=False,
        title=alt.TitleConfig(fontSize=14, subtitleFontSize=11, subtitleColor=FAINT_INK, offset=8),
        axis=alt.AxisConfig(**text, titleFontSize=11, gridColor=_GRID, labelLimit=0),
        legend=alt.LegendConfig(
            **text, orient="bottom", labelLimit=0, offset=8, gradientLength=150
        ),
        view=alt.ViewConfig(stroke=None),
    )


def _with_tooltip(*fields: str) -> alt.Chart:
    tooltip = [alt.Tooltip(f"{name}:N", title=_TOOLTIP_TITLES[name]) for name in (*fields, "text")]
    tooltip.append(alt.Tooltip("n:Q", format=","))
    return alt.Chart().encode(tooltip=tooltip)


def series_encodings(series: tuple[Series, ...]) -> dict[str, Any]:
    """Return the encoding `color`, and with any series also `shape`."""
    if not series:
        return {"color": alt.value(BLUE)}
    names, colours, symbols = map(list, zip(*series, strict=True))
    longest = max(map(len, names))
    if longest < 13:
        n_columns = 3
    elif longest < 22:
        n_columns = 2
    else:
        n_columns = 1
    in_lines = "split(replace(datum.label, regexp('(.{42})(?=.)', 'g'), '$1\\n'), '\\n')"
    legend = alt.Legend(title=None, columns=n_columns, labelExpr=in_lines, symbolOpacity=1)
    return {
        "color": alt.Color("series:N", scale=alt.Scale(domain=names, range=colours), legend=legend),
        "shape": alt.Shape("series:N", scale=alt.Scale(domain=names, range=symbols), legend=legend),
    }


def _rows_axis(title: str | None, **options: Any) -> alt.Y:
    # Where grid lines part the rows, the first line has no label, and so no value.
    lines = "split(datum.value || '', '\\n')"
    centred = alt.ExprRef(f"(1 - length({lines})) * {LINE_HEIGHT / 2}")
    axis = alt.Axis(
        ticks=False, domain=False, labelPadding=6, labelExpr=lines, labelOffset=centred, **options
    )
    return alt.Y("tick:N", sort=None, title=title, axis=axis)


def _number_format(unit: Unit) -> str:
    return ".0%" if unit == "share" else ".2~f"


def number_axis(unit: Unit) -> alt.Axis:
    """Return an axis whose labels are in this unit."""
    if unit == "points":
        return alt.Axis(labelExpr="format(100 * datum.value, '.1~f')", tickCount=4)
    return alt.Axis(format=_number_format(unit), tickCount=4)


@dataclass(frozen=True)
class Dots:
    """An estimate with its interval, for each label and each series.

    Attributes:
        unit: The unit of the estimates.
        axis_title: What they measure.
        series: None, for a chart of one colour.
        has_lanes: Whether each series has a lane of its own within a row.
        has_bars: Whether an estimate is a bar from zero, and not a dot.
        extras: Other fields to mark. `baseline` is a tick, `control` a cross, `balanced` a ring,
            and `paper` a hollow diamond.
        fits_points: Whether the axis spans only the points, and not zero or every share.
    """

    unit: Unit
    axis_title: str
    series: tuple[Series, ...] = ()
    has_lanes: bool = False
    has_bars: bool = False
    extras: tuple[str, ...] = ()
    fits_points: bool = False

    def layers(self) -> list[Any]:
        rows = self._rows()
        layers = []
        if self.unit != "share" and not self.fits_points:
            layers.append(alt.Chart().mark_rule(color=GREY).encode(x=alt.datum(0)))
        layers += self._estimates(rows)
        tick_size = 7 if self.has_lanes else 16
        marks = {
            "baseline": rows.mark_tick(color=INK, thickness=2, size=tick_size, opacity=1),
            "control": rows.mark_point(shape="cross", angle=45, color=GREY, filled=True, size=55),
            "balanced": rows.mark_point(color=INK, strokeWidth=1, size=90, opacity=1),
            "paper": rows.mark_point(shape="diamond", color=INK, size=60, strokeWidth=1, opacity=1),
        }
        return layers + [marks[name].encode(x=self._x(name)) for name in self.extras]

    def _rows(self) -> alt.Chart:
        chart = _with_tooltip("label", "series") if self.series else _with_tooltip("label")
        if not self.has_lanes:
            return chart.encode(y=_rows_axis(None))
        names = [series.name for series in self.series]
        y = _rows_axis(None, grid=True, tickBand="extent").scale(paddingInner=0.2, paddingOuter=0.1)
        return chart.encode(y=y, yOffset=alt.YOffset("series:N", scale=alt.Scale(domain=names)))

    def _estimates(self, rows: alt.Chart) -> list[Any]:
        encodings = series_encodings(self.series)
        colour = encodings["color"]
        estimate = self._x("estimate")
        low = self._x("low")
        if self.has_bars:
            return [
                rows.mark_bar(opacity=0.55, height=16).encode(x=estimate, color=colour),
                rows.mark_rule(color=INK, strokeWidth=1.5).encode(x=low, x2="high"),
            ]
        return [
            rows.mark_rule(strokeWidth=2).encode(x=low, x2="high", color=colour),
            rows.mark_point(filled=True, size=45, opacity=1).encode(x=estimate, **encodings),
        ]

    def _x(self, field: str) -> alt.X:
        title = f"{self.axis_title} (points)" if self.unit == "points" else self.axis_title
        if self.fits_points:
            scale = alt.Scale(zero=self.unit == "share")
        elif self.unit == "share":
            scale = alt.Scale(domain=[0, 1])
        else:
            scale = alt.Scale(zero=True, padding=6)
        return alt.X(f"{field}:Q", title=title, axis=number_axis(self.unit), scale=scale)


XScale = Literal["slots", "linear", "log", "symlog"]
"""Slots are names, in the order of the points. The others are Vega-Lite's scales of numbers."""


@dataclass(frozen=True)
class Curves:
    """A figure along x for each series, with bands for the intervals and dashes for a `baseline`.

    Attributes:
        x_title: What x is.
        x_scale: How it is laid out.
        axis_title: What the shares measure.
        series: The curves.
        lowest: Where the axis of the shares starts.
        highest: Where it ends.
        x_values: Where the x axis has its marks, if not at round numbers.
        has_ranges: Whether some points have a `least` and a `most`, between which stands a line.
        unit: The unit of the figures. Any but shares set their own axis.
    """

    x_title: str
    x_scale: XScale
    axis_title: str
    series: tuple[Series, ...]
    lowest: float = 0
    x_values: tuple[int, ...] = ()
    has_ranges: bool = False
    unit: Unit = "share"
    highest: float = 1

    def layers(self) -> list[Any]:
        chart = _with_tooltip("x", "series").encode(x=self._x())
        encodings = series_encodings(self.series)
        of_each_run = {"color": encodings["color"], "detail": "run:N"}
        layers = []
        if self.has_ranges:
            ranges = chart.mark_rule(strokeWidth=2)
            layers.append(ranges.encode(y=self._y("least"), y2="most", color=encodings["color"]))
        bands = chart.mark_area(opacity=0.18 if len(self.series) < 4 else 0.08)
        dashes = chart.mark_line(color=GREY, strokeDash=[4, 3], strokeWidth=1)
        dots = chart.mark_point(filled=True, size=35, opacity=1)
        return [
            *layers,
            bands.encode(y=self._y("low"), y2="high", **of_each_run),
            dashes.encode(y=self._y("baseline"), detail=["series:N", "run:N"]),
            chart.mark_line(strokeWidth=1.5).encode(y=self._y("estimate"), **of_each_run),
            dots.encode(y=self._y("estimate"), **encodings),
        ]

    def _x(self) -> alt.X:
        if self.x_scale == "slots":
            return alt.X("x:N", sort=None, title=self.x_title, axis=alt.Axis(labelAngle=-60))
        axis = alt.Axis(format="~s", labelOverlap="greedy", labelSeparation=4)
        if self.x_values:
            axis["values"] = list(self.x_values)
        else:
            axis["tickCount"] = 5
        scale = alt.Scale(type=self.x_scale, nice=False)
        if self.x_scale == "log" and self.x_values:
            axis["format"] = ","  # Else 1,024 would be 1.024k.
        if self.x_scale == "symlog":
            scale["constant"] = min(value for value in self.x_values if value)
            axis["labelExpr"] = "format(datum.value, '~s')"  # Else all have one prefix: 0.001k.
        return alt.X("x:Q", title=self.x_title, scale=scale, axis=axis)

    def _y(self, field: str) -> alt.Y:
        scale = alt.Scale(zero=True)
        if self.unit == "share":
            scale = alt.Scale(domain=[self.lowest, self.highest], clamp=True)
        return alt.Y(f"{field}:Q", title=self.axis_title, axis=number_axis(self.unit), scale=scale)


@dataclass(frozen=True)
class SmallCurves:
    """A grid of small frames, each with a share along the steps of a training for each series.

    A point's `place` numbers its frame, and one point of each frame has its `heading`. Vega-Lite's
    own facets cannot stand in a layer, so this shape places its marks in pixels.

    Attributes:
        series: The curves.
        steps: Where the axis of the steps has its marks, in order. It runs from 0 to the last.
        x_title: What x is, for a file of the values.
        axis_title: What the shares measure, likewise.
    """

    N_COLUMNS: ClassVar[int] = 5
    COLUMN_WIDTH: ClassVar[int] = 210
    ROW_HEIGHT: ClassVar[int] = 134
    _WIDTH: ClassVar[int] = 165
    _HEIGHT: ClassVar[int] = 78

    series: tuple[Series, ...]
    steps: tuple[int, ...]
    x_title: str = "training step"
    axis_title: str = "accuracy"

    def layers(self) -> list[Any]:
        encodings = series_encodings(self.series)
        curves = _with_tooltip("label", "x", "series").transform_calculate(
            across=self._across("datum.x"),
            down=self._down("datum.estimate"),
            bottom=self._down("datum.low"),
            top=self._down("datum.high"),
        )
        curves = curves.encode(x=self._x("across"), color=encodings["color"], detail="place:N")
        return [
            *self._frames(),
            curves.mark_area(opacity=0.25).encode(y=self._y("bottom"), y2="top"),
            curves.mark_line(strokeWidth=1.5).encode(y=self._y("down")),
            # These are there for their tooltips.
            curves.mark_circle(size=40, opacity=0).encode(y=self._y("down")),
        ]

    def _frames(self) -> list[Any]:
        frames = alt.Chart().transform_filter("isValid(datum.heading)")
        frames = frames.transform_calculate(
            left=self._across("0"), right=self._across(str(self.steps[-1])), top=self._down("1")
        )
        levels = frames.transform_calculate(share="[0, 0.5, 1]").transform_flatten(["share"])
        levels = levels.transform_calculate(down=self._down("datum.share"))
        levels = levels.encode(x=self._x("left"), y=self._y("down"))
        steps = frames.transform_calculate(step=str(self._spaced_steps()))
        steps = steps.transform_flatten(["step"])
        steps = steps.transform_calculate(across=self._across("datum.step"), down=self._down("0"))
        steps = steps.encode(x=self._x("across"), y=self._y("down"))
        small: dict[str, Any] = {"fontSize": 10, "color": FAINT_INK}
        headings = frames.mark_text(
            fontSize=11, color=INK, align="left", dx=-28, dy=-24, lineBreak="\n"
        )
        return [
            levels.mark_rule(color=_GRID).encode(x2="right"),
            steps.mark_rule(color=_GRID).encode(y2="top"),
            levels.mark_text(**small, align="right", dx=-4).encode(
                text=alt.Text("share:Q", format=".0%")
            ),
            steps.mark_text(**small, dy=9).encode(text=alt.Text("step:Q", format=".3~s")),
            headings.encode(x=self._x("left"), y=self._y("top"), text="heading:N"),
        ]

    @property
    def _first_step(self) -> int:
        return min(step for step in self.steps if step)

    def _spaced_steps(self) -> list[int]:
        """Return the steps whose labels do not touch, from the last."""
        length = math.log1p(self.steps[-1] / self._first_step)
        spaced = []
        last_place = math.inf
        for step in reversed(self.steps):
            place = self._WIDTH * math.log1p(step / self._first_step) / length
            if last_place - place > 28:
                spaced.append(step)
                last_place = place
        return spaced

    def _across(self, step: str) -> str:
        """Return Vega's expression for a step's pixel, on the scale that `Curves` calls symlog."""
        length = math.log1p(self.steps[-1] / self._first_step)
        left = f"32 + datum.place % {self.N_COLUMNS} * {self.COLUMN_WIDTH}"
        return f"{left} + {self._WIDTH / length} * log(1 + {step} / {self._first_step})"

    def _down(self, share: str) -> str:
        top = f"32 + floor(datum.place / {self.N_COLUMNS}) * {self.ROW_HEIGHT}"
        return f"{top} + {self._HEIGHT} * (1 - {share})"

    def _x(self, field: str) -> alt.X:
        return alt.X(f"{field}:Q", axis=None, scale=None)

    def _y(self, field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", axis=None, scale=None)


@dataclass(frozen=True)
class Heat:
    """A cell for each label and x. It shows the number in a point's `cell`, if there is one.

    Attributes:
        x_title: What the columns are.
        y_title: What the rows are.
        unit: The unit of the estimates.
        legend_title: What they measure.
        least: Where the colours start. Estimates below `middle` get a second colour.
        most: Where the colours end.
        has_names_across: Whether x is a name, and not a number.
        has_checks: Whether some points have `is_check`. Their cells are grey.
        middle: The estimate that means no effect.
    """

    x_title: str | None
    y_title: str | None
    unit: Unit
    legend_title: str
    least: float
    most: float
    has_names_across: bool = False
    has_checks: bool = False
    middle: float = 0

    def layers(self) -> list[Any]:
        cells = _with_tooltip("label", "x").encode(x=self._x(), y=_rows_axis(self.y_title))
        numbered = cells.transform_filter("isValid(datum.cell)")
        return [
            cells.mark_rect(stroke=_BACKGROUND, strokeWidth=0.5).encode(color=self._fill()),
            numbered.mark_text(fontSize=10).encode(text="cell:N", color=self._ink()),
        ]

    def _x(self) -> alt.X:
        if self.has_names_across:
            axis = alt.Axis(labelAngle=-50, labelExpr="split(datum.value, '\\n')")
            return alt.X("x:O", title=self.x_title, axis=axis, sort=None)
        return alt.X("x:O", title=self.x_title, axis=alt.Axis(labelAngle=0, labelOverlap=True))

    def _fill(self) -> Any:
        if self.least < self.middle:
            stops = {self.least: RED, self.middle: _NEUTRAL_CELL, self.most: BLUE}
        else:
            stops = {self.least: _NEUTRAL_CELL, self.most: BLUE}
        scale = alt.Scale(
            domain=list(stops), range=list(stops.values()), interpolate="rgb", clamp=True
        )
        legend = alt.Legend(title=self.legend_title, format=_number_format(self.unit))
        if self.unit == "points":
            legend = alt.Legend(
                title=self.legend_title, labelExpr="format(100 * datum.value, '.1~f')"
            )
        colour = alt.Color("estimate:Q", scale=scale, legend=legend)
        if self.has_checks:
            return alt.when("datum.is_check").then(alt.value(_CHECK_CELL)).otherwise(colour)
        return colour

    def _ink(self) -> Any:
        palest = max(self.least, self.middle)
        dark = palest + 0.8 * (self.most - palest)
        is_dark = alt.when(f"datum.estimate > {dark} && !datum.is_check")
        return is_dark.then(alt.value("white")).otherwise(alt.value(_INK_ON_CELLS))
