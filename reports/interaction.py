"""The interaction plot of a design.

The first factor runs along the axis, and the second has a line for each level, so that lines which
are not parallel show an interaction. Each run, and each level of any further factor, has a panel.
"""

import json
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt

from agreebase.reports.formats import Unit, counted
from agreebase.reports.plots import Plot, Point
from agreebase.reports.shapes import GREY, INK, LINE_HEIGHT, PALETTE, Series

_MOST_LEVELS = 8
_MOST_PLOTS = 3

# In pixels.
_HEIGHT = 200
_WIDEST_PLOT = 640
_NARROWEST_PANEL = 140
_LEVEL_WIDTH = 66
_CHARACTER = 6

_LINE_COLOURS = [PALETTE[number] for number in (3, 4, 5, 6, 2, 1, 0)]
"""Not in the order of the models' colours, which the chart of the effects has."""
_DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3]]


@dataclass(frozen=True)
class Interaction:
    """Panels side by side, each with a line over the same levels for each series.

    A point's `label` is its panel, `x` its level, and `place` its distance from the left, in
    levels. One point of each panel has its `heading`.

    Attributes:
        x_title: The factor along the axis.
        levels: Its levels, as the axis shows them.
        n_panels: How many panels there are.
        series_title: The factor of the lines.
        series: Its levels.
        unit: The unit of the means.
        axis_title: What they measure.
        domain: The least and the most that the axis must show.
    """

    x_title: str
    levels: tuple[str, ...]
    n_panels: int
    series_title: str
    series: tuple[Series, ...]
    unit: Unit
    axis_title: str
    domain: tuple[float, float]

    def layers(self) -> list[Any]:
        names, colours, symbols = map(list, zip(*self.series, strict=True))
        dashes = [_DASHES[number % len(_DASHES)] for number in range(len(names))]
        legend = alt.Legend(title=self.series_title, columns=2, symbolOpacity=1)
        colour = alt.Color("series:N", scale=alt.Scale(domain=names, range=colours), legend=legend)
        shape = alt.Shape("series:N", scale=alt.Scale(domain=names, range=symbols), legend=legend)
        dash = alt.StrokeDash("series:N", scale=alt.Scale(domain=names, range=dashes), legend=None)
        tooltip = [
            alt.Tooltip("x:N", title="at"),
            alt.Tooltip("series:N", title="of"),
            alt.Tooltip("text:N", title="figure"),
            alt.Tooltip("n:Q", format=","),
        ]
        means = alt.Chart().encode(x=self._x("place"), color=colour, tooltip=tooltip)
        return [
            *self._frames(),
            means.mark_rule(strokeWidth=1.5).encode(y=self._y("low"), y2="high"),
            means.mark_line(strokeWidth=1.5).encode(
                y=self._y("estimate"), detail="label:N", strokeDash=dash
            ),
            means.mark_point(filled=True, size=55, opacity=1).encode(
                y=self._y("estimate"), shape=shape
            ),
        ]

    def _frames(self) -> list[Any]:
        """Return each panel's left edge, and its heading."""
        n_levels = len(self.levels)
        panels = alt.Chart().transform_filter("isValid(datum.heading)")
        panels = panels.transform_calculate(
            left=f"{n_levels} * floor(datum.place / {n_levels})",
            middle=f"datum.left + {n_levels / 2}",
        )
        above = alt.ExprRef(f"-6 - {LINE_HEIGHT} * (length(split(datum.heading, '\\n')) - 1)")
        headings = panels.mark_text(
            y=0, dy=above, baseline="bottom", lineBreak="\n", fontSize=11, color=INK
        )
        return [
            panels.mark_rule(color=GREY).encode(x=self._x("left")),
            headings.encode(x=self._x("middle"), text="heading:N"),
        ]

    def _x(self, field: str) -> alt.X:
        n_places = len(self.levels) * self.n_panels
        lines = [textwrap.wrap(level, _LEVEL_WIDTH // _CHARACTER) for level in self.levels]
        axis = alt.Axis(
            values=[place + 0.5 for place in range(n_places)],
            labelExpr=f"{json.dumps(lines)}[floor(datum.value) % {len(lines)}]",
            labelOverlap=False,
            labelFlush=False,
            grid=False,
        )
        scale = alt.Scale(domain=[0, n_places], nice=False)
        return alt.X(f"{field}:Q", title=self.x_title, axis=axis, scale=scale)

    def _y(self, field: str) -> alt.Y:
        axis = alt.Axis(format="~%" if self.unit == "share" else "~f", tickCount=5)
        scale = alt.Scale(domain=list(self.domain), nice=True, zero=False)
        return alt.Y(f"{field}:Q", title=self.axis_title, axis=axis, scale=scale)


def interaction_plots(
    points: Sequence[Point],
    factors: tuple[str, str],
    unit: Unit,
    axis_title: str,
    *,
    title: str,
    note: str,
    panel_title: str,
) -> list[Plot]:
    """Return a plot for each row of panels, all on one scale; or none if there are too many cells.

    Args:
        points: Each has the level `x` of the first factor, the level `series` of the second, and
            the `label` of its panel.
        factors: The names of those two.
        unit: The unit of the estimates.
        axis_title: What they measure.
        title: As in `Plot`.
        note: As in `Plot`.
        panel_title: What tells the panels apart.
    """
    levels, names, panels = (
        list(dict.fromkeys(point[field] for point in points)) for field in ("x", "series", "label")
    )
    panel_width = max(_NARROWEST_PANEL, len(levels) * _LEVEL_WIDTH)
    n_across = max(1, _WIDEST_PLOT // panel_width)
    ends = [point[field] for point in points for field in ("estimate", "low", "high")]
    known = [end for end in ends if end is not None]
    has_room = (
        len(levels) <= _MOST_LEVELS
        and len(names) <= len(_LINE_COLOURS)
        and len(panels) <= _MOST_PLOTS * n_across
    )
    if not known or not has_room:
        return []
    if len(panels) == 1:
        panel_width = max(panel_width, 2 * _NARROWEST_PANEL)

    series = tuple(Series.nth(rank, name, _LINE_COLOURS[rank]) for rank, name in enumerate(names))
    note += f" Each mean has {counted(point['n'] or 0 for point in points)}."
    plots = []
    for start in range(0, len(panels), n_across):
        across = panels[start : start + n_across]
        placed = []
        for point in points:
            if point["label"] in across:
                place = across.index(point["label"]) * len(levels) + levels.index(point["x"])
                # The series stand a little apart, so that no interval hides another.
                shift = 0.3 * ((names.index(point["series"]) + 0.5) / len(names) - 0.5)
                placed.append(point | {"place": place + 0.5 + shift})
        for point in {point["label"]: point for point in placed}.values():
            point["heading"] = textwrap.fill(point["label"], panel_width // _CHARACTER)
        shape = Interaction(
            x_title=factors[0],
            levels=tuple(levels),
            n_panels=len(across),
            series_title=factors[1],
            series=series,
            unit=unit,
            axis_title=axis_title,
            domain=(min(known), max(known)),
        )
        plots.append(
            Plot(
                shape,
                placed,
                title=f"{title} (continued)" if start else title,
                note=note,
                sql="",
                height=_HEIGHT,
                width=len(across) * panel_width,
                label_title=panel_title,
                series_title=factors[1],
            )
        )
    return plots
