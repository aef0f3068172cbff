"""The result of `regress` as a table for a paper, and as a chart of its coefficients."""

import math

import altair as alt
import polars as pl

from agreebase.analyses.regression.formula import INTERCEPT, label_of
from agreebase.reports.formats import Row, Statistic, p_value
from agreebase.reports.plots import INTERVAL, dot_plot, joined, make_point, series_of

_COEFFICIENT = Statistic("change", "estimate", "ci_low", "ci_high")


def keys_of(rows: pl.DataFrame) -> list[str]:
    """Return the columns of a result that set its fits apart."""
    first, last = (rows.get_column_index(name) for name in ("term", "random_effects"))
    return [*rows.columns[:first], *rows.columns[last + 1 :]]


def readable_regression(rows: pl.DataFrame, spreads: pl.DataFrame) -> pl.DataFrame:
    """Return each fit's coefficients, and below them its random effects, as a table to read.

    Args:
        rows: The result of `regress`.
        spreads: The standard deviations that `answer_regression` gives with it.
    """
    keys = keys_of(rows)
    varying = [name for name in keys if rows[name].n_unique() > 1]
    lines = []
    for key, of_fit in rows.partition_by(keys, as_dict=True).items():
        named = dict(zip(keys, key, strict=True))
        shown = {name: named[name] or "" for name in varying}
        lines += [shown | _coefficient_line(row) for row in of_fit.to_dicts()]
        for row in spreads.to_dicts():
            if all(row[name] == value for name, value in named.items()):
                lines.append(shown | _spread_line(row))
    table = pl.DataFrame(lines, infer_schema_length=None).fill_null("")
    return table.select(column for column in table if (column != "").any())


def _decimals(size: float | None) -> int:
    """Return how many decimals give this standard error two digits, and at least two."""
    return max(2, 1 - math.floor(math.log10(size))) if size else 2


def _coefficient_line(row: Row) -> dict[str, str]:
    decimals = _decimals(row["std_error"] or abs(row["estimate"]))
    line = {"term": row["term"], "estimate": f"{row['estimate']:.{decimals}f}"}
    line |= dict.fromkeys(["SE", "95% CI", "z", "t", "df", "p"], "")
    if row["std_error"]:
        line["SE"] = f"{row['std_error']:.{decimals}f}"
        line["95% CI"] = f"[{row['ci_low']:.{decimals}f}, {row['ci_high']:.{decimals}f}]"
        line["t" if row["df"] else "z"] = f"{row['estimate'] / row['std_error']:.2f}"
        line["df"] = f"{row['df']:.1f}" if row["df"] else ""
        line["p"] = p_value(row["p_value"])
    return line | {"n": f"{row['n']:,}"}


def _spread_line(row: Row) -> dict[str, str]:
    estimate = f"{row['std_dev']:.{min(_decimals(row['std_dev']), 6)}f}"
    if row["term"] is None:
        return {"term": "SD of the residuals", "estimate": estimate}
    name = f"SD of {row['term']} by {row['group']}"
    return {"term": name, "estimate": estimate, "n": f"{row['n_groups']:,}"}


def regression_chart(rows: pl.DataFrame) -> alt.LayerChart:
    """Draw the coefficients that `regress` gave, with their intervals and a colour for each run.

    The intercept would dwarf the others, so it is drawn only if it is alone.
    """
    slopes = rows.filter(pl.col("term") != label_of(INTERCEPT))
    records = (slopes if len(slopes) else rows).to_dicts()
    varying = [name for name in keys_of(rows) if name != "run" and rows[name].n_unique() > 1]
    points = []
    for row in records:
        label = joined(*(row[name] for name in varying), row["term"])
        points.append(make_point(row, _COEFFICIENT, label=label, series=row["run"]))
    unit = " (log-odds)" if (rows["model_kind"] == "logistic").all() else ""
    note = INTERVAL
    if any("[" in row["term"] for row in records):
        note += " A level in brackets is compared with the mean of its factor's levels."
    plot = dot_plot(
        points,
        series_of(points) if rows["run"].count() else (),
        "change",
        f"coefficient{unit}",
        title=f"What predicts {rows['response'][0]}?",
        note=note,
        sql="",
    )
    return plot.chart()
