"""The result of a slice or of a contrast, drawn with its intervals and a colour for each run."""

from collections.abc import Sequence

import altair as alt
import polars as pl

from agreebase.analyses.slices import levels_in_order, measure_columns, slice_keys
from agreebase.errors import AgreebaseError
from agreebase.reports.answers import Answers
from agreebase.reports.charts.plots import (
    NothingToDrawError,
    Plot,
    Point,
    by_model,
    dots,
    joined,
    point,
    series_of,
)
from agreebase.reports.formats import Row, Unit, in_words
from agreebase.reports.readable import UNITS, factors_of, level_name, unit_of

_MOST_ROWS = 400
_STUDY = ("dataset", "phenomenon", "feature", "score")
_ESTIMATE = ("estimate", "ci_low", "ci_high")
_OVER_FRAMES = "A line is a 95% interval, over frames."


def slice_chart(rows: pl.DataFrame, measure: str = "accuracy") -> alt.LayerChart:
    """Of the result of `slice_accuracy`, with no pivot."""
    by, records = (
        [name for name in slice_keys(rows) if name not in ("run", *_STUDY)],
        rows.to_dicts(),
    )
    keys, is_accuracy = [*_varying(records), *by], measure == "accuracy"
    places = {
        name: {str(level): at for at, level in enumerate(levels_in_order(rows, name))}
        for name in keys
    }
    unit: Unit = "share" if is_accuracy else "number"
    points = [
        point(
            row,
            measure_columns(measure),
            unit,
            label=joined(*(row[name] for name in keys)) or "all",
            baseline=row["majority_baseline"]
            if is_accuracy and row["majority_baseline"] != 1
            else None,
        )
        for row in sorted(records, key=lambda row: [places[name][str(row[name])] for name in keys])
    ]
    title = f"{'Accuracy' if is_accuracy else 'Mean margin'}{' by ' * bool(by)}{in_words(by)}"
    note = _constants(records) + (
        _OVER_FRAMES if (rows["n_frames"] < rows["n"]).any() else "A line is a 95% interval."
    )
    note += " A tick is the majority baseline." * any(own["baseline"] for own in points)
    return _drawn(points, unit, UNITS[measure], title, note, None).chart()


def contrast_chart(rows: pl.DataFrame) -> alt.VConcatChart:
    """Of the result of `contrast`: the cells' means, and the effects below them."""
    panels = [make(rows.to_dicts()).chart() for make in (cell_plot, effect_plot)]
    config = panels[0].config
    for panel in panels:
        panel.config = panel.usermeta = alt.Undefined
        panel.title["frame"] = "group"
    apart = alt.Resolve(scale=alt.ScaleResolveMap(color="independent", shape="independent"))
    return alt.VConcatChart(vconcat=panels, config=config, spacing=30, resolve=apart)


def cell_plot(rows: Sequence[Row], answers: Answers | None = None) -> Plot:
    """If the run is a factor, it still gives the colours."""
    factors = max(
        (factors_of(row["term"]) for row in rows if row["reference"] is not None), key=len
    )
    cells, varying = [row for row in rows if row["reference"] is None], _varying(rows)
    is_split = all(len(row["level"].split(":")) == len(factors) for row in cells)
    of_runs = [name for name in factors if name in ("run", "family", "model") and is_split][:1]
    points = []
    for row in cells:
        levels = (
            dict(zip(factors, row["level"].split(":"), strict=True))
            if is_split
            else {"": row["level"]}
        )
        run = levels.pop(of_runs[0]) if of_runs else row["run"]
        points.append(
            point(
                row,
                _ESTIMATE,
                unit_of(row),
                label=joined(*(row[name] for name in varying), *levels.values()) or "all",
                run=run,
            )
        )
    shown, measure = [name for name in factors if name not in of_runs], rows[0]["measure"]
    title = f"Mean {measure}{' by ' * bool(shown)}{in_words(shown)}"
    return _drawn(
        points,
        unit_of(cells[0]),
        UNITS[measure],
        title,
        _constants(rows) + _OVER_FRAMES,
        None if of_runs else answers,
    )


def effect_plot(rows: Sequence[Row], answers: Answers | None = None) -> Plot:
    effects, varying = [row for row in rows if row["reference"] is not None], _varying(rows)
    points = []
    for row in effects:
        name = f"{' × '.join(factors_of(row['term']))}: {level_name(row, '−', '×')}"
        points.append(
            point(row, _ESTIMATE, unit_of(row), label=joined(*(row[own] for own in varying), name))
        )
    note = _OVER_FRAMES + " One with no line cannot be told: see the table." * any(
        own["low"] is None for own in points
    )
    return _drawn(
        points,
        unit_of(effects[0]),
        f"effect on the {UNITS[rows[0]['measure']]}",
        "Effects",
        note,
        answers,
    )


def _varying(rows: Sequence[Row]) -> list[str]:
    return [name for name in _STUDY if len({row[name] for row in rows}) > 1]


def _constants(rows: Sequence[Row]) -> str:
    same = [
        rows[0][name]
        for name in _STUDY[:3]
        if rows and name not in _varying(rows) and rows[0][name]
    ]
    return f"{', '.join(same)}. " * bool(same)


def _drawn(
    points: list[Point], unit: Unit, axis_title: str, title: str, note: str, answers: Answers | None
) -> Plot:
    if not points:
        raise NothingToDrawError("There are no rows to draw.")
    if len(points) > _MOST_ROWS and answers is None:
        raise AgreebaseError(
            f"A chart holds {_MOST_ROWS} rows, and this has {len(points):,}. Use bins, or --where."
        )
    points = [own | {"series": own["run"]} for own in points]
    series = (
        ()
        if points[0]["run"] is None
        else by_model(answers, points)
        if answers
        else series_of(points)
    )
    return dots(points, series, unit, axis_title, title=title, note=note, sql="")
