"""The result of a slice or of a contrast, drawn with its intervals and a colour for each run."""

from typing import Any

import altair as alt
import polars as pl

from agreebase.analyses.slices import levels_in_order, measure_columns, slice_keys
from agreebase.errors import AgreebaseError
from agreebase.reports.charts.marks import Chart, NothingToDrawError, estimates, finished
from agreebase.reports.readable import NOT_KNOWN, UNITS, factors_of, level_name
from agreebase.reports.study_results import QueryResult

_MOST_ROWS = 400
_STUDY = ("dataset", "phenomenon", "feature", "score")


def slice_chart(rows: pl.DataFrame, measure: str = "accuracy") -> Chart:
    """Of the result of `slice_accuracy`, with no pivot."""
    value, low, high = measure_columns(measure)
    by = [name for name in slice_keys(rows) if name not in ("run", *_STUDY)]
    keys = [*_varying(rows, _STUDY), *by]
    order = [pl.col(name).rank("dense") if name in _STUDY else _places(rows, name) for name in keys]
    rows = rows.sort(*order, "run", nulls_last=True)
    points = rows.select(
        "n",
        label=_joined(keys),
        series="run",
        estimate=value,
        low=low,
        high=high,
        majority_baseline=pl.when(pl.col("majority_baseline") < 1, measure == "accuracy").then("majority_baseline"),
    )
    title = f"{'Accuracy' if measure == 'accuracy' else 'Mean margin'}{' by ' * bool(by)}{', '.join(by)}"
    note = _constants(rows) + "Line: 95% interval" + ", over frames." * bool(rows["n_frames"].count())
    note = note.removesuffix(".") + "." + " Tick: majority baseline." * bool(points["majority_baseline"].count())
    return _drawn(points, "accuracy" if measure == "accuracy" else "mean_effect", UNITS[measure], title, note)


def contrast_chart(rows: pl.DataFrame) -> alt.VConcatChart:
    """Of the result of `contrast`: the cells' means, and the effects below them."""
    panels = [cell_chart(rows), effect_chart(rows)]
    config = panels[0].config
    for panel in panels:
        panel.config = panel.usermeta = alt.Undefined
        panel.title["frame"] = "group"
    apart = alt.Resolve(scale=alt.ScaleResolveMap(color="independent", shape="independent"))
    return alt.VConcatChart(vconcat=panels, config=config, spacing=30, resolve=apart)


def cell_chart(rows: pl.DataFrame) -> Chart:
    measure, cells = rows["measure"][0], rows.filter(pl.col("reference").is_null())
    factors = max(map(factors_of, rows.drop_nulls("reference")["term"]), key=len)
    parts = pl.col("level").str.split(":")
    is_split = (cells.select(parts.list.len()).to_series() == len(factors)).all()
    if is_split and (of_runs := [name for name in factors if name in ("run", "family", "model")]):
        at = factors.index(of_runs[0])
        factors.pop(at)
        rest = pl.concat_list(parts.list.head(at), parts.list.slice(at + 1)).list.join(":")
        cells = cells.with_columns(run=parts.list.get(at), level=rest.replace("", "all"))
    cells = cells.with_columns(pl.col("level").str.replace_all(":", ", " if is_split else ":", literal=True))
    title = f"Mean {measure}{' by ' * bool(factors)}{', '.join(factors)}"
    note = _constants(rows) + "Line: 95% interval, over frames."
    kind = "accuracy" if measure == "accuracy" else "mean_effect"
    return _drawn(_points(cells, ["level"]), kind, UNITS[measure], title, note)


def effect_chart(rows: pl.DataFrame) -> Chart:
    measure = rows["measure"][0]
    effects = rows.drop_nulls("reference")
    main = effects.filter(pl.Series([len(factors_of(term)) == 1 for term in effects["term"]]))
    owners = main.select("term", level=pl.concat_list("level", "reference")).explode("level").unique()
    levels_name_factors = owners["level"].is_unique().all()
    names = []
    for row in effects.to_dicts():
        factors, levels = factors_of(row["term"]), level_name(row, "−", "×")
        names.append(levels if len(factors) > 1 and levels_name_factors else f"{' × '.join(factors)}: {levels}")
    effects = effects.with_columns(effect=pl.Series(names))
    note = "Line: 95% interval, over frames."
    note += " One with no line cannot be told: see the table." * bool(effects["ci_low"].null_count())
    kind = "difference" if measure == "accuracy" else "mean_effect"
    return _drawn(_points(effects, ["effect"]), kind, f"effect on the {UNITS[measure]}", "Effects", note)


def _points(rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    label = _joined([*_varying(rows, _STUDY), *names])
    return rows.select("n", "estimate", label=label, series="run", low="ci_low", high="ci_high")


def _varying(rows: pl.DataFrame, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if rows[name].n_unique() > 1]


def _constants(rows: pl.DataFrame) -> str:
    same = [rows[name][0] for name in _STUDY[:3] if rows[name].n_unique() == 1 and rows[name][0]]
    return f"{', '.join(same)}. " * bool(same)


def _places(rows: pl.DataFrame, name: str) -> pl.Expr:
    places = {str(level): place for place, level in enumerate(levels_in_order(rows, name))}
    return pl.lit(pl.Series([places[str(level)] for level in rows[name].to_list()], dtype=pl.Int64))


def _joined(names: list[str]) -> pl.Expr:
    parts = [pl.col(name).cast(pl.String).fill_null(NOT_KNOWN) for name in names]
    return pl.concat_str(parts or [pl.lit("all")], separator=", ")


def _drawn(points: pl.DataFrame, kind: Any, x_title: str, title: str, note: str) -> Chart:
    if points.is_empty():
        raise NothingToDrawError("There are no rows to draw.")
    if len(points) > _MOST_ROWS:
        raise AgreebaseError(f"A chart holds {_MOST_ROWS} rows, and this has {len(points):,}. Use bins, or --where.")
    least, most = pl.min("n").over("label"), pl.max("n").over("label")
    counted = pl.when(least == most).then(pl.format("{}", most)).otherwise(pl.format("{} to {}", least, most))
    names = {"accuracy": ("ci_low", "ci_high"), "difference": ("difference_low", "difference_high")}
    low, high = names.get(kind, ("effect_low", "effect_high"))
    points = points.with_columns(label=pl.format("{}  (n = {})", "label", counted))
    layers, height = estimates(
        points.rename({"estimate": kind, "low": low, "high": high}),
        value=kind,
        x_title=x_title,
        y_title=None,
        series="series" if points["series"].count() else None,
        is_dodged=points["series"].n_unique() > 1,
    )
    chart = finished(layers, QueryResult("", points), title, note, height)
    chart.config.axis["labelLimit"] = 640
    return chart
