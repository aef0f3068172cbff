"""The results of `slice` and `contrast` as tables to read: a figure and its interval share a cell."""

import re
from collections.abc import Callable

import polars as pl

from agreebase.analyses.slices import levels_in_order, measure_columns, slice_keys
from agreebase.database.results import distinct_names
from agreebase.reports.formats import NOT_KNOWN, Row, Unit, percent, with_interval

UNITS = {"margin": "margin (nats)", "accuracy": "accuracy", "surprisal": "surprisal (bits)"}


def _measured(measure: str) -> Callable[[Row], str]:
    columns = measure_columns(measure)
    return lambda row: with_interval(
        row[columns[0]],
        row[columns[1]],
        row[columns[2]],
        "share" if measure == "accuracy" else "number",
    )


def _filled(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(own for own in rows if (own.cast(pl.String).fill_null("") != "").any())


def _keys(rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Without the phenomenon and the feature, if no row has one."""
    return rows.select(
        name for name in names if name not in ("phenomenon", "feature") or rows[name].count()
    )


def readable_slice(
    rows: pl.DataFrame, pivot: str | None = None, measure: str = "accuracy"
) -> pl.DataFrame:
    """Of the long result of `slice_accuracy`. With `pivot`, that column's levels lie across."""
    keys, records = _keys(rows, slice_keys(rows)), rows.to_dicts()
    if pivot is None:
        figures = {
            "n": rows["n"],
            "frames": rows["n_frames"]
            if (rows["n_frames"] < rows["n"]).any()
            else [None] * len(rows),
            "accuracy": list(map(_measured("accuracy"), records)),
            "mean margin": list(map(_measured("margin"), records)),
            "balanced": [percent(row["balanced_accuracy"]) for row in records],
            "baseline": [
                percent(share if share != 1 else None) for share in rows["majority_baseline"]
            ],
        }
        return _beside(keys, _filled(pl.DataFrame(figures)))
    cells = pl.Series([f"{_measured(measure)(row)} n={row['n']:,}" for row in records])
    others, levels = keys.drop(pivot), levels_in_order(rows, pivot)
    wide = pl.DataFrame({"others": others.to_struct(), "level": rows[pivot], "cell": cells})
    wide = wide.group_by("others", maintain_order=True).agg(
        pl.col("cell").filter(pl.col("level").eq_missing(level)).first().alias(str(at))
        for at, level in enumerate(levels)
    )
    across = wide.drop("others")
    across.columns = distinct_names(
        [f"{pivot} = {NOT_KNOWN if level is None else level}" for level in levels]
    )
    return _beside(wide["others"].struct.unnest(), across)


def _beside(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    names = distinct_names([*left.columns, *right.columns])
    return pl.DataFrame([own.alias(name) for own, name in zip([*left, *right], names, strict=True)])


def readable_contrast(rows: pl.DataFrame) -> pl.DataFrame:
    """Of the result of `contrast`."""
    records = rows.to_dicts()
    figures = {
        "term": rows["term"],
        "level": list(map(level_name, records)),
        f"{UNITS[rows['measure'][0]]} [95% CI]": list(map(estimate_of, records)),
        "p": [p_value(row["p_value"]) for row in records],
        "p (Holm)": [p_value(row["p_adjusted"]) for row in records],
        "n": rows["n"],
        "frames": rows["n_clusters"],
        "note": rows["note"],
    }
    keys = rows.select(
        "run", "dataset", "phenomenon", "feature", pl.col("score").replace("region", None)
    )
    return _filled(keys.hstack(pl.DataFrame(figures)))


def unit_of(row: Row) -> Unit:
    """Of a row of a contrast."""
    if row["measure"] == "accuracy":
        return "share" if row["reference"] is None else "points"
    return "number" if row["reference"] is None else "change"


def estimate_of(row: Row) -> str:
    return with_interval(row["estimate"], row["ci_low"], row["ci_high"], unit_of(row))


def factors_of(term: str) -> list[str]:
    """A factor may be an expression with a cast, such as freq::integer."""
    return re.split(r"(?<!:):(?!:)", term)


def level_name(row: Row, minus: str = "-", times: str = "x") -> str:
    """A cell; a difference; or, for an interaction, a product of differences."""
    if row["reference"] is None:
        return str(row["level"])
    levels, references = row["level"].split(":"), row["reference"].split(":")
    if not 1 < len(levels) == len(references) == len(factors_of(row["term"])):
        return f"{row['level']} {minus} {row['reference']}"
    return f" {times} ".join(
        f"({level} {minus} {first})" for level, first in zip(levels, references, strict=True)
    )


def p_value(p: float | None) -> str:
    return "" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"
