"""The charts of people beside the models, and the words for their rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import altair as alt

from agreebase.analyses.studies import Study
from agreebase.reports.data import QueryCache, QueryResult, predicate
from agreebase.reports.formats import Row, Statistic, Unit, with_interval
from agreebase.reports.item_filters import contrasted_items
from agreebase.reports.listings import Listing, Subset
from agreebase.reports.plots import (
    INTERVAL,
    Plot,
    Point,
    dot_plot,
    make_point,
    need_rows,
    series_by_model,
)
from agreebase.reports.readable import factors_of, level_name
from agreebase.reports.shapes import FAINT_INK, Dots, Series, number_axis, series_encodings

Side = Literal["people", "model"]

CORRELATION = Statistic("number", "correlation", "correlation_low", "correlation_high")

_PEOPLE = Series("people", FAINT_INK, "diamond")
_SHOWN_WORDS = range(-1, 4)
"""The words that a chart has, by their distance from the target."""
_MOST_ROWS = 60
_VERSIONS = (["grammatical"], ["ungrammatical"])
_COMPARED = (
    "(from agreebase_trials inner join agreebase_model_figures "
    "using (model_measure, text_id, span))"
)
_MODEL_TITLES = {
    "error probability": "probability of an error",
    "margin": "margin (nats)",
    "mean surprisal": "mean surprisal of the words (bits)",
    "surprisal": "surprisal (bits)",
}


def is_of_errors(row: Row) -> bool:
    """Return whether a row sets people's errors beside the model's, which are on one scale."""
    return bool(row["model_measure"] == "error probability")


def statistic(row: Row, side: Side) -> Statistic:
    """Return where a row has people's figure or the model's, and how that is written."""
    is_share = is_of_errors(row) or (side == "people" and row["measure"] == "accepted")
    unit: Unit = "share" if is_share else "number"
    if "term" in row:
        unit = "points" if is_share else "change"
    return Statistic(unit, side, f"{side}_low", f"{side}_high")


def title_of(row: Row, side: Side) -> str:
    """Return what people's figure is, or the model's."""
    if side == "model":
        return _MODEL_TITLES[row["model_measure"]]
    names = {"rt": "reading time", "accepted": "acceptance"}
    return str(names.get(row["measure"], row["measure"]))


def where_of(row: Row, among: Sequence[Row]) -> list[str]:
    """Return what tells a row's stimuli from the others', its cell aside."""
    parts = []
    for name in ("phenomenon", "feature"):
        if len({other[name] for other in among}) > 1:
            parts.append(row[name] or f"{name} not known")
    if row["is_grammatical"] is not None:
        parts.append("grammatical" if row["is_grammatical"] else "ungrammatical")
    if row.get("from_target") is not None:
        parts.append(f"target {row['from_target']:+}" if row["from_target"] else "target")
    elif row.get("word_number") is not None:
        parts.append(f"word {row['word_number']}")
    return parts


def label_of(row: Row, among: Sequence[Row]) -> str:
    """Return the name of a cell or an effect."""
    if "term" in row:
        factors = " × ".join(name.removeprefix("extra.") for name in factors_of(row["term"]))
        own = f"{factors}: {level_name(row, '−', '×')}"
    else:
        own = row["cell"]
    return ", ".join(filter(None, [*where_of(row, among), own])) or "all"


def _items_of(cache: QueryCache, row: Row, declared: Sequence[str]) -> Listing | None:
    """Return the items of a cell or an effect that people responded to, given their factors."""
    named = {name: row[name] for name in Study._fields}
    if "term" in row:
        factors: Sequence[str] = factors_of(row["term"])
        named |= {"level": row["level"], "reference": row["reference"]}
    else:
        has_version = (row["cell"] or "").split(":")[len(declared) :] in _VERSIONS
        factors = [*declared, "grammaticality"] if has_version else declared
        named |= {"level": row["cell"], "reference": None}
    listing = contrasted_items(cache, named, factors)
    where = predicate({name: row[name] for name in ("dataset", "measure", "model_measure")})
    subset = Subset("that people responded to", _COMPARED, where)
    return listing._replace(subset=subset) if listing else None


def side_by_side(cache: QueryCache, result: QueryResult, sides: Sequence[Side]) -> Plot:
    """Plot the cells or the effects of one measure: of people, of the models, or of both."""
    rows = need_rows(row for row in result.rows if row["from_target"] in (None, *_SHOWN_WORDS))
    labels = list(dict.fromkeys(label_of(row, rows) for row in rows))
    first = rows[0]
    declared = cache.warehouse.query(
        "select factor from agreebase_stimulus_factors where dataset = $dataset order by ordinal",
        {"dataset": first["dataset"]},
    )["factor"].to_list()
    points: dict[Side, list[Point]] = {side: [] for side in sides}
    for label in labels[:_MOST_ROWS]:
        of_label = [row for row in rows if label_of(row, rows) == label]
        for side in sides:
            # A run that scored fewer stimuli has a figure of people on those alone.
            drawn = of_label if side == "model" else [max(of_label, key=lambda row: row["n"])]
            for row in drawn:
                lists = _items_of(cache, row, declared)
                points[side].append(make_point(row, statistic(row, side), label=label, lists=lists))
    series = series_by_model(cache, points.get("model", []))
    if "people" in sides:
        series = (_PEOPLE, *series)
        for point in points["people"]:
            point |= {"series": _PEOPLE.name, "run": None}

    is_effect = "term" in first
    measure = title_of(first, sides[0])
    whose = " and ".join({"people": "people", "model": "the model"}[side] for side in sides)
    note = INTERVAL
    if len(sides) > 1:
        note = f"The model's figure is its {title_of(first, 'model')}. {note}"
    if len(labels) > _MOST_ROWS or len(rows) < len(result.rows):
        note += " The table has further rows."
    plot = dot_plot(
        [point for side in sides for point in points[side]],
        series,
        statistic(first, sides[0]).unit,
        f"effect on {measure}" if is_effect else measure,
        title=f"{first['dataset']}: {'effects' if is_effect else 'conditions'}, in {whose}",
        note=note,
        sql=result.sql,
    )
    plot = replace(plot, label_title="effect" if is_effect else "condition")
    if is_effect or not isinstance(plot.shape, Dots):
        return plot
    return replace(plot, shape=replace(plot.shape, fits_points=True))


@dataclass(frozen=True)
class _Against:
    """The shape of people's means, with their intervals, against a figure of each model."""

    x_title: str
    axis_title: str
    is_x_share: bool
    y_unit: Unit
    series: tuple[Series, ...]

    def layers(self) -> list[Any]:
        encodings = series_encodings(self.series)
        x = alt.X("x:Q", title=self.x_title, scale=alt.Scale(zero=False, padding=10))
        if self.is_x_share:
            axis = alt.Axis(format="~%", tickCount=4, labelOverlap=True)
            x = alt.X("x:Q", title=self.x_title, scale=alt.Scale(type="log"), axis=axis)
        tooltip = [alt.Tooltip("text:N", title="figure"), alt.Tooltip("n:Q", format=",")]
        chart = alt.Chart().encode(x=x, color=encodings["color"], tooltip=tooltip)
        dots = chart.mark_point(filled=True, size=45, opacity=1)
        return [
            chart.mark_rule(strokeWidth=1.5).encode(y=self._y("low"), y2="high"),
            chart.mark_line(strokeWidth=1).encode(y=self._y("estimate"), detail="run:N"),
            dots.encode(y=self._y("estimate"), shape=encodings["shape"]),
        ]

    def _y(self, field: str) -> alt.Y:
        scale = alt.Scale(zero=False)
        return alt.Y(
            f"{field}:Q", title=self.axis_title, axis=number_axis(self.y_unit), scale=scale
        )


def people_against_model(cache: QueryCache, bins: QueryResult, where: str) -> Plot:
    """Plot people's mean in bins of the model's figure. A bin never shows one person's response."""
    rows = need_rows(bins.rows)
    first = rows[0]
    unit = statistic(first, "people").unit
    points = []
    for row in rows:
        if unit == "share" and row["people_low"] is not None:
            ends = {
                "people_low": max(row["people_low"], 0),
                "people_high": min(row["people_high"], 1),
            }
            row = {**row, **ends}
        points.append(make_point(row, statistic(row, "people"), x=row["model"]))
    shape = _Against(
        f"the model's {title_of(first, 'model')}",
        f"people's {title_of(first, 'people')}",
        is_of_errors(first),
        unit,
        series_by_model(cache, points),
    )
    note = f"A dot is a bin of stimuli that the model gives like figures. {INTERVAL}"
    return Plot(shape, points, f"{where}: do people go with the model?", note, bins.sql, 220)


def gain_text(row: Row) -> str:
    """Return a gain in log-likelihood with its interval, in thousandths of a nat."""
    value, low, high = (
        row[name] and 1000 * row[name] for name in ("gain", "gain_low", "gain_high")
    )
    return with_interval(value, low, high, "change")


def gain_plot(cache: QueryCache, gains: QueryResult) -> Plot:
    """Plot what each run's surprisal adds to the prediction of reading times."""
    gain = Statistic("change", "gain", "gain_low", "gain_high")
    points = []
    for row in gains.rows:
        scaled = {name: row[name] and 1000 * row[name] for name in gain[1:4] if name}
        label = f"{row['dataset']}, {row['measure']}"
        points.append(make_point({**row, **scaled}, gain, label=label))
    return dot_plot(
        points,
        series_by_model(cache, points),
        "change",
        "gain in log-likelihood (nats in 1,000 words)",
        title="Does surprisal predict reading times?",
        label_title="times",
        note="The gain on held-out texts, from the surprisal of a word and of the two before it. "
        + INTERVAL,
        sql=gains.sql,
    )
