"""The three shapes of chart that the report uses, in one style."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import update_wrapper
from typing import Any, Literal, cast

import altair as alt
import polars as pl

from agreebase.errors import AgreebaseError
from agreebase.reports.study_results import QueryResult, StudyResults
from agreebase.warehouse import Warehouse

Chart = alt.Chart | alt.LayerChart

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, SKY, PINK, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#56B4E9",
    "#CC79A7",
    "#8c8c8c",
)
PALETTE = [BLUE, ORANGE, GREEN, RED, SKY, PINK, GREY]
REGION_COLOURS = {"prefix": BLUE, "context": ORANGE, "target": RED, "suffix": GREEN}
_SHAPES = ["circle", "square", "triangle-up", "cross", "triangle-down", "triangle-right", "triangle-left"]
_INK = "#222222"
_WIDTH = 420
_UNSHOWN = {"run", "dataset", "phenomenon", "feature", "label", "experiment", "intervention"}
_PLAIN_NUMBERS = ("effect", "mean_", "n_dimensions", "c")


class NothingToDrawError(AgreebaseError):
    """The warehouse has no rows for a chart."""


class ChartFunction:
    """A chart of one study. The chart's `usermeta["sql"]` is the query that feeds it."""

    def __init__(self, draw: Callable[..., Chart]) -> None:
        self.draw, self.name = draw, draw.__name__
        update_wrapper(self, draw, updated=())

    def __call__(
        self,
        warehouse: Warehouse,
        *,
        run: str | None = None,
        dataset: str | None = None,
        phenomenon: str | None = None,
        feature: str | None = None,
        **options: Any,
    ) -> Chart:
        return self.draw(StudyResults.of(warehouse, run, dataset, phenomenon, feature), **options)


def need_rows(result: QueryResult) -> pl.DataFrame:
    if result.rows.is_empty():
        raise NothingToDrawError(
            "The warehouse has nothing for this chart yet. The report names the command that fills it."
        )
    return result.rows


def base(rows: pl.DataFrame) -> alt.Chart:
    """Values go in as plain records, which Altair takes in any number."""
    tooltip = []
    for column in rows:
        if column.name not in _UNSHOWN and column.null_count() < len(rows):
            number = (
                ".3~f"
                if column.name.startswith(_PLAIN_NUMBERS) and not column.name.startswith(("ci_", "con"))
                else ".1%"
            )
            options: dict[str, Any] = (
                {"format": number if column.dtype.is_float() else ","} if column.dtype.is_numeric() else {}
            )
            kind: Any = "quantitative" if options else "nominal"
            tooltip.append(alt.Tooltip(column.name, type=kind, title=column.name.replace("_", " "), **options))
    return alt.Chart(alt.InlineData(values=rows.fill_nan(None).to_dicts())).encode(tooltip=tooltip)


def finished(
    layers: Sequence[Any], result: QueryResult, title: str, note: str, height: float, width: float = _WIDTH, **meta: Any
) -> Chart:
    heading = alt.Title(textwrap.wrap(title, 44), subtitle=textwrap.wrap(note, 58), anchor="start", frame="bounds")
    usermeta = {"sql": result.sql, **meta}
    return cast(
        Chart, alt.layer(*layers, title=heading, width=width, height=height, usermeta=usermeta, config=_style())
    )


def _style() -> alt.Config:
    """Given at once, since each of Altair's `configure` methods copies all the data."""
    return alt.Config(
        font="Helvetica, Arial, sans-serif",
        title=alt.TitleConfig(fontSize=14, subtitleFontSize=11, subtitleColor="#555555", offset=8),
        axis=alt.AxisConfig(
            labelFontSize=11, titleFontSize=11, titleFontWeight="normal", gridColor="#e8e8e8", labelLimit=190
        ),
        legend=alt.LegendConfig(orient="bottom", labelFontSize=11, labelLimit=220, columns=3, offset=8),
        view=alt.ViewConfig(stroke=None),
    )


def series_encoding(
    field: str | None, rows: pl.DataFrame, colours: Mapping[str, str] | None, *, has_shapes: bool
) -> dict[str, Any]:
    if field is None:
        return {"color": alt.value(BLUE)}
    present = rows[field].unique(maintain_order=True).to_list()
    domain = [name for name in colours if name in present] if colours else present
    scale = alt.Scale(domain=domain, range=[colours[name] for name in domain] if colours else PALETTE)
    legend = alt.Legend(
        title=None,
        columns=3 if max(len(str(name)) for name in domain) < 13 else 2,
        symbolType="circle",
        symbolOpacity=1,
    )
    series = {"color": alt.Color(f"{field}:N", scale=scale, legend=legend)}
    shapes = alt.Shape(f"{field}:N", scale=alt.Scale(domain=domain, range=_SHAPES), legend=legend)
    return series | ({"shape": shapes} if has_shapes else {})


def estimates(
    rows: pl.DataFrame,
    *,
    value: Literal["accuracy", "difference", "mean_effect"],
    x_title: str,
    y_title: str | None,
    series: str | None = None,
    colours: Mapping[str, str] | None = None,
    is_dodged: bool = False,
    has_bars: bool = False,
) -> tuple[list[Any], float]:
    """One estimate with its interval for each `label`. Returns the layers and their height.

    Where the rows have them, `majority_baseline` is a black tick, `control_accuracy` a grey cross,
    `balanced_accuracy` (on bars) a white dot, and `paper` a hollow diamond.
    """
    low, high = {"accuracy": ("ci_low", "ci_high"), "difference": ("difference_low", "difference_high")}.get(
        value, ("effect_low", "effect_high")
    )
    axis = alt.Axis(format={"accuracy": ".0%", "difference": ".0%"}.get(value, ".2~f"), tickCount=5)
    scale = alt.Scale(domain=[0, 1]) if value == "accuracy" else alt.Scale(zero=True, padding=6)
    labels = rows["label"].unique(maintain_order=True).to_list()
    rowed = base(rows).encode(
        y=alt.Y("label:N", sort=labels, title=y_title, axis=alt.Axis(ticks=False, domain=False, labelPadding=6))
    )
    n_series = rows[series].n_unique() if series and is_dodged else 1
    if series and is_dodged:
        order = list(colours or rows[series].unique(maintain_order=True))
        rowed = rowed.encode(
            y=alt.Y(
                "label:N",
                sort=labels,
                title=y_title,
                scale=alt.Scale(paddingInner=0.3, paddingOuter=0.15),
                axis=alt.Axis(grid=True, tickBand="extent", gridColor="#cccccc"),
            ),
            yOffset=alt.YOffset(f"{series}:N", sort=order),
        )

    def at(field: str) -> alt.X:
        return alt.X(f"{field}:Q", title=x_title, axis=axis, scale=scale)

    coloured = series_encoding(series, rows, colours, has_shapes=not has_bars)
    if has_bars:
        layers = [rowed.mark_bar(opacity=0.55, cursor="pointer").encode(x=at(value), **coloured)]
        layers.append(rowed.mark_rule(color=_INK, strokeWidth=1.5).encode(x=at(low), x2=high))
    else:
        layers = [rowed.mark_rule(strokeWidth=2).encode(x=at(low), x2=high, color=coloured["color"])]
        layers.append(rowed.mark_point(filled=True, size=45, opacity=1).encode(x=at(value), **coloured))
    extras = {
        "majority_baseline": rowed.mark_tick(color=_INK, thickness=2, size=7 if is_dodged else 16, opacity=1),
        "control_accuracy": rowed.mark_point(shape="cross", angle=45, color=GREY, filled=True, size=55),
        "balanced_accuracy": rowed.mark_point(fill="white", stroke=_INK, strokeWidth=1, size=35, opacity=1)
        if has_bars
        else None,
        "paper": rowed.mark_point(shape="diamond", color=_INK, size=60, strokeWidth=1, opacity=1),
    }
    for field, mark in extras.items():
        if (
            mark is not None
            and field in rows.columns
            and rows[field].null_count() < len(rows)
            and (value == "accuracy")
        ):
            layers.append(mark.transform_filter(f"isValid(datum.{field})").encode(x=at(field)))
    if value != "accuracy":
        layers.insert(0, alt.Chart(alt.InlineData(values=[{"zero": 0}])).mark_rule(color=GREY).encode(x=at("zero")))
    return layers, len(labels) * max(22, 12 * n_series + 6)


def curves(rows: pl.DataFrame, x: alt.X, series: str, colours: Mapping[str, str]) -> list[Any]:
    """Accuracy along x, with bands for the intervals."""
    lined, coloured = base(rows).encode(x=x), series_encoding(series, rows, colours, has_shapes=True)
    lowest = min(0.4, rows.select(pl.min_horizontal("ci_low", "accuracy").min()).item() // 0.1 / 10)

    def at(field: str) -> alt.Y:
        return alt.Y(
            f"{field}:Q", title="probe accuracy", axis=alt.Axis(format=".0%"), scale=alt.Scale(domain=[lowest, 1])
        )

    return [
        lined.mark_area(opacity=0.18).encode(y=at("ci_low"), y2="ci_high", color=coloured["color"]),
        lined.mark_line(strokeWidth=1.5).encode(y=at("accuracy"), color=coloured["color"]),
        lined.mark_point(filled=True, size=35, opacity=1).encode(y=at("accuracy"), **coloured),
    ]


def heat(rows: pl.DataFrame, x: alt.X, y: alt.Y, colour: alt.Color, text: str | None = None) -> list[Any]:
    cells = base(rows).encode(x=x, y=y)
    layers = [cells.mark_rect(stroke="white", strokeWidth=0.5).encode(color=colour)]
    if text:
        ink = alt.when(f"datum.{text} > 0.78").then(alt.value("white")).otherwise(alt.value(_INK))
        percent = cells.transform_filter(f"isValid(datum.{text})").transform_calculate(
            percent=f"round(100 * datum.{text})"
        )
        layers.append(percent.mark_text(fontSize=10).encode(text="percent:Q", color=ink))
    return layers


def labelled(rows: pl.DataFrame, *parts: str | pl.Expr, n: str = "n") -> pl.DataFrame:
    """Add `label`: the parts, and how many cases the row rests on."""
    names = [(pl.col(part) if isinstance(part, str) else part).cast(pl.String).fill_null("not known") for part in parts]
    counts = pl.Series([f"  (n = {count:,})" for count in rows[n]], dtype=pl.String)
    return rows.with_columns(label=pl.concat_str(names, separator=", ") + counts)
