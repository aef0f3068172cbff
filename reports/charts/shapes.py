"""The shapes of chart, in one style. A shape holds no data, so Altair builds it once however many studies have it.

A chart's rows have a `label`, an `x`, or both; an `estimate`, with `low` and `high`; a `series`, `n`, and their `text`.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import altair as alt

from agreebase.reports.formats import Unit

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, SKY, PINK = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#56B4E9",
    "#CC79A7",
)
GREY = "#8c8c8c"
PALETTE = [BLUE, ORANGE, GREEN, RED, SKY, PINK, GREY]
REGION_COLOURS = {"prefix": BLUE, "context": ORANGE, "target": RED, "suffix": GREEN}
# The page's dark theme knows the first four by their values.
INK, FAINT_INK, GRID, PAPER, INK_ON_CELLS = "#222222", "#555555", "#e8e8e8", "#ffffff", "#111111"
_CHECK = "#d9d9d9"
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
_LINE = 13
"""The height of a line of a label."""


class Series(NamedTuple):
    """There are more symbols than colours, so that the first 56 all differ."""

    name: str
    colour: str
    symbol: str

    @classmethod
    def nth(cls, number: int, name: str, colour: str | None = None) -> "Series":
        return cls(name, colour or PALETTE[number % len(PALETTE)], _SYMBOLS[number % len(_SYMBOLS)])


class Shape(Protocol):
    def __hash__(self) -> int: ...

    def layers(self) -> list[Any]: ...


def style() -> alt.Config:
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
        axis=alt.AxisConfig(**text, titleFontSize=11, gridColor=GRID, labelLimit=0),
        legend=alt.LegendConfig(
            **text, orient="bottom", labelLimit=0, offset=8, gradientLength=150
        ),
        view=alt.ViewConfig(stroke=None),
    )


def _base(*fields: str) -> alt.Chart:
    titles = {"label": "row", "x": "at", "series": "of", "text": "figure"}
    tooltip = [
        *(alt.Tooltip(f"{name}:N", title=titles[name]) for name in (*fields, "text")),
        alt.Tooltip("n:Q", format=","),
    ]
    return alt.Chart().encode(tooltip=tooltip)


def _coloured(series: tuple[Series, ...]) -> dict[str, Any]:
    if not series:
        return {"color": alt.value(BLUE)}
    names, colours, symbols = map(list, zip(*series, strict=True))
    longest = max(map(len, names))
    lines = "split(replace(datum.label, regexp('(.{42})(?=.)', 'g'), '$1\\n'), '\\n')"
    legend = alt.Legend(
        title=None,
        columns=3 if longest < 13 else 2 if longest < 22 else 1,
        labelExpr=lines,
        symbolOpacity=1,
    )
    return {
        "color": alt.Color("series:N", scale=alt.Scale(domain=names, range=colours), legend=legend),
        "shape": alt.Shape("series:N", scale=alt.Scale(domain=names, range=symbols), legend=legend),
    }


def _labels(title: str | None, **options: Any) -> alt.Y:
    """`tick` is the label with its n, in lines. Where lines part the rows, the first line has none."""
    lines = "split(datum.value || '', '\\n')"
    centred = alt.ExprRef(f"(1 - length({lines})) * {_LINE / 2}")
    axis = alt.Axis(
        ticks=False, domain=False, labelPadding=6, labelExpr=lines, labelOffset=centred, **options
    )
    return alt.Y("tick:N", sort=None, title=title, axis=axis)


def _number_axis(unit: Unit) -> alt.Axis:
    if unit == "points":
        return alt.Axis(labelExpr="format(100 * datum.value, '.1~f')", tickCount=4)
    return alt.Axis(format=".0%" if unit == "share" else ".2~f", tickCount=4)


@dataclass(frozen=True)
class Dots:
    """One estimate with its interval for each label, and for each series.

    Of the `extras`, `baseline` is a tick, `control` a cross, `balanced` a ring, and `paper` a hollow diamond.
    """

    unit: Unit
    axis_title: str
    series: tuple[Series, ...] = ()
    has_lanes: bool = False
    has_bars: bool = False
    extras: tuple[str, ...] = ()

    def layers(self) -> list[Any]:
        rowed, coloured = (
            _base("label", *["series"] * bool(self.series)).encode(y=_labels(None)),
            _coloured(self.series),
        )
        if self.has_lanes:
            lanes = alt.YOffset(
                "series:N", scale=alt.Scale(domain=[own.name for own in self.series])
            )
            y = _labels(None, grid=True, tickBand="extent").scale(
                paddingInner=0.2, paddingOuter=0.1
            )
            rowed = rowed.encode(y=y, yOffset=lanes)
        scale = (
            alt.Scale(domain=[0, 1]) if self.unit == "share" else alt.Scale(zero=True, padding=6)
        )

        def at(field: str) -> alt.X:
            title = self.axis_title + " (points)" * (self.unit == "points")
            return alt.X(f"{field}:Q", title=title, axis=_number_axis(self.unit), scale=scale)

        if self.has_bars:
            bars = rowed.mark_bar(opacity=0.55, height=16).encode(
                x=at("estimate"), color=coloured["color"]
            )
            layers = [
                bars,
                rowed.mark_rule(color=INK, strokeWidth=1.5).encode(x=at("low"), x2="high"),
            ]
        else:
            rules = rowed.mark_rule(strokeWidth=2).encode(
                x=at("low"), x2="high", color=coloured["color"]
            )
            layers = [
                rules,
                rowed.mark_point(filled=True, size=45, opacity=1).encode(
                    x=at("estimate"), **coloured
                ),
            ]
        extras = {
            "baseline": rowed.mark_tick(
                color=INK, thickness=2, size=7 if self.has_lanes else 16, opacity=1
            ),
            "control": rowed.mark_point(shape="cross", angle=45, color=GREY, filled=True, size=55),
            "balanced": rowed.mark_point(color=INK, strokeWidth=1, size=90, opacity=1),
            "paper": rowed.mark_point(
                shape="diamond", color=INK, size=60, strokeWidth=1, opacity=1
            ),
        }
        layers += [extras[name].encode(x=at(name)) for name in self.extras]
        if self.unit != "share":
            layers.insert(0, alt.Chart().mark_rule(color=GREY).encode(x=alt.datum(0)))
        return layers


@dataclass(frozen=True)
class Curves:
    """A share along x for each series, with bands for the intervals, and dashes for a `baseline`."""

    x_title: str
    x_scale: Literal["slots", "linear", "log", "symlog"]
    axis_title: str
    series: tuple[Series, ...]
    lowest: float = 0
    x_values: tuple[int, ...] = ()
    """Where the axis has its marks, if not at round numbers."""
    has_ranges: bool = False
    """Whether some points have a `least` and a `most`, between which stands a line."""

    def layers(self) -> list[Any]:
        if self.x_scale == "slots":
            x = alt.X("x:N", sort=None, title=self.x_title, axis=alt.Axis(labelAngle=-60))
        else:
            marks: dict[str, Any] = (
                {"values": list(self.x_values)} if self.x_values else {"tickCount": 5}
            )
            shift: dict[str, Any] = (
                {"constant": min(filter(None, self.x_values))} if self.x_scale == "symlog" else {}
            )
            axis = alt.Axis(format="~s", labelOverlap="greedy", labelSeparation=4, **marks)
            x = alt.X(
                "x:Q",
                title=self.x_title,
                scale=alt.Scale(type=self.x_scale, nice=False, **shift),
                axis=axis,
            )
        lined, coloured = _base("x", "series").encode(x=x), _coloured(self.series)

        def at(field: str) -> alt.Y:
            scale = alt.Scale(domain=[self.lowest, 1], clamp=True)
            return alt.Y(
                f"{field}:Q", title=self.axis_title, axis=_number_axis("share"), scale=scale
            )

        of_each_run = {"color": coloured["color"], "detail": "run:N"}
        ranges = lined.mark_rule(strokeWidth=2).encode(
            y=at("least"), y2="most", color=coloured["color"]
        )
        return [
            *[ranges] * self.has_ranges,
            lined.mark_area(opacity=0.18 if len(self.series) < 4 else 0.08).encode(
                y=at("low"), y2="high", **of_each_run
            ),
            lined.mark_line(color=GREY, strokeDash=[4, 3], strokeWidth=1).encode(
                y=at("baseline"), detail=["series:N", "run:N"]
            ),
            lined.mark_line(strokeWidth=1.5).encode(y=at("estimate"), **of_each_run),
            lined.mark_point(filled=True, size=35, opacity=1).encode(y=at("estimate"), **coloured),
        ]


@dataclass(frozen=True)
class Heat:
    """A cell for each label and x, with the number of its `cell`, if it has one. A range about zero has two colours."""

    x_title: str | None
    y_title: str | None
    unit: Unit
    legend_title: str
    least: float
    most: float
    has_names_across: bool = False
    has_checks: bool = False
    """Whether some cells have `is_check`. Those are grey."""

    def layers(self) -> list[Any]:
        turned: dict[str, Any] = {"labelAngle": -50, "labelExpr": "split(datum.value, '\\n')"}
        across = (
            alt.Axis(**turned)
            if self.has_names_across
            else alt.Axis(labelAngle=0, labelOverlap=True)
        )
        order: dict[str, Any] = {"sort": None} if self.has_names_across else {}
        cells = _base("label", "x").encode(
            x=alt.X("x:O", title=self.x_title, axis=across, **order), y=_labels(self.y_title)
        )
        stops = (
            {self.least: RED, 0: "#f7f7f7", self.most: BLUE}
            if self.least < 0
            else {self.least: "#f7f7f7", self.most: BLUE}
        )
        scale = alt.Scale(
            domain=list(stops), range=list(stops.values()), interpolate="rgb", clamp=True
        )
        legend = alt.Legend(
            title=self.legend_title, format=".0%" if self.unit == "share" else ".2~f"
        )
        dark = max(self.least, 0) + 0.8 * (self.most - max(self.least, 0))
        ink = (
            alt.when(f"datum.estimate > {dark} && !datum.is_check")
            .then(alt.value("white"))
            .otherwise(alt.value(INK_ON_CELLS))
        )
        colour: Any = alt.Color("estimate:Q", scale=scale, legend=legend)
        if self.has_checks:
            colour = alt.when("datum.is_check").then(alt.value(_CHECK)).otherwise(colour)
        return [
            cells.mark_rect(stroke=PAPER, strokeWidth=0.5).encode(color=colour),
            cells.transform_filter("isValid(datum.cell)")
            .mark_text(fontSize=10)
            .encode(text="cell:N", color=ink),
        ]
