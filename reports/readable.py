"""The results of `slice` and `contrast` as tables to read.

A figure and its interval share a cell, and the columns that say nothing are left out.
"""

import re
from collections.abc import Iterable

import polars as pl

from agreebase.analyses.slices import levels_in_order, measure_columns, slice_keys
from agreebase.database.rows import distinct_names
from agreebase.reports.formats import NOT_KNOWN, Row, Statistic, Unit, p_value, percent

MEASURE_TITLES = {
    "margin": "margin (nats)",
    "accuracy": "accuracy",
    "effect": "effect (nats)",
    "surprisal": "surprisal (bits)",
}
_UNITS: dict[str, Unit] = {"accuracy": "share", "margin": "number", "effect": "change"}


def readable_slice(
    rows: pl.DataFrame, pivot: str | None = None, measure: str = "accuracy"
) -> pl.DataFrame:
    """Return a slice as a table to read.

    Args:
        rows: The result of `slice_accuracy`, with no pivot.
        pivot: The column whose levels are to lie across, if any.
        measure: What the cells under those levels show: "accuracy", "margin" or "effect".
    """
    keys = rows.select(slice_keys(rows))
    keys = keys.drop(name for name in ("phenomenon", "feature") if _is_null(keys, name))
    if pivot is None:
        return _beside(keys, _slice_figures(rows))
    statistic = slice_statistic(measure)
    cells = pl.Series([f"{statistic.text(row)} n={row['n']:,}" for row in rows.to_dicts()])
    levels = levels_in_order(rows, pivot)
    long = pl.DataFrame({"keys": keys.drop(pivot).to_struct(), "level": rows[pivot], "cell": cells})
    wide = long.group_by("keys", maintain_order=True).agg(
        pl.col("cell").filter(pl.col("level").eq_missing(level)).first().alias(str(index))
        for index, level in enumerate(levels)
    )
    across = wide.drop("keys")
    across.columns = distinct_names(
        [f"{pivot} = {NOT_KNOWN if level is None else level}" for level in levels]
    )
    return _beside(wide["keys"].struct.unnest(), across)


def slice_statistic(measure: str) -> Statistic:
    """Return where the rows of a slice have this measure: "accuracy", "margin" or "effect"."""
    columns = measure_columns(measure)
    return Statistic(_UNITS[measure], *columns)


def _is_null(frame: pl.DataFrame, name: str) -> bool:
    return name in frame and not frame[name].count()


def _slice_figures(rows: pl.DataFrame) -> pl.DataFrame:
    records = rows.to_dicts()
    has_frames = (rows["n_frames"] < rows["n"]).any()
    figures: dict[str, Iterable[object]] = {
        "n": rows["n"],
        "frames": rows["n_frames"] if has_frames else [None] * len(rows),
    }
    if "mean_effect" in rows:
        figures["mean effect"] = [slice_statistic("effect").text(row) for row in records]
        return _without_blank_columns(pl.DataFrame(figures))
    figures |= {
        "accuracy": [slice_statistic("accuracy").text(row) for row in records],
        "mean margin": [slice_statistic("margin").text(row) for row in records],
        "balanced": [percent(share) for share in rows["balanced_accuracy"]],
        # Within one value, the majority baseline is 100% and says nothing.
        "baseline": ["" if share == 1 else percent(share) for share in rows["majority_baseline"]],
    }
    return _without_blank_columns(pl.DataFrame(figures))


def _without_blank_columns(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(
        column for column in frame if (column.cast(pl.String).fill_null("") != "").any()
    )


def _beside(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    names = distinct_names([*left.columns, *right.columns])
    columns = zip([*left, *right], names, strict=True)
    return pl.DataFrame([column.alias(name) for column, name in columns])


def with_numbered_notes(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Return the result of `contrast` with a number for each `note`, and those footnotes."""
    notes = rows["note"].drop_nulls().unique(maintain_order=True)
    marks = {note: f"({number})" for number, note in enumerate(notes, 1)}
    footnotes = [f"{mark} {note}." for note, mark in marks.items()]
    return rows.with_columns(pl.col("note").replace(marks)), footnotes


def readable_contrast(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the result of `contrast` as a table to read."""
    records = rows.to_dicts()
    title = MEASURE_TITLES[rows["measure"][0]]
    figures = {
        "term": rows["term"],
        "level": [level_name(row) for row in records],
        f"{title} [95% CI]": [estimate_of(row) for row in records],
        "p": [p_value(p) for p in rows["p_value"]],
        "p (Holm)": [p_value(p) for p in rows["p_adjusted"]],
        "n": rows["n"],
        "frames": rows["n_clusters"],
        "note": rows["note"],
    }
    keys = rows.select(
        "run", "dataset", "phenomenon", "feature", pl.col("score").replace("region", None)
    )
    return _without_blank_columns(keys.hstack(pl.DataFrame(figures)))


def is_effect(row: Row) -> bool:
    """Return whether a row of a contrast is an effect, and not the mean of a cell."""
    return row["reference"] is not None


def contrast_statistic(row: Row) -> Statistic:
    """Return where a row of a contrast has its estimate, and in which unit."""
    unit: Unit
    if row["measure"] == "accuracy":
        unit = "points" if is_effect(row) else "share"
    else:
        unit = "change" if is_effect(row) else "number"
    return Statistic(unit, "estimate", "ci_low", "ci_high")


def estimate_of(row: Row) -> str:
    """Return the estimate of a row of a contrast, with its interval."""
    return contrast_statistic(row).text(row)


def factors_of(term: str) -> list[str]:
    """Return the factors of a term such as `a:b`. A cast, as in `freq::integer`, parts none."""
    return re.split(r"(?<!:):(?!:)", term)


def level_name(row: Row, minus: str = "-", times: str = "x") -> str:
    """Name what a row of a contrast measures, with these signs.

    That is a cell, a difference of two levels, or for an interaction a product of differences.
    """
    if not is_effect(row):
        return str(row["level"])
    levels = row["level"].split(":")
    references = row["reference"].split(":")
    if not 1 < len(levels) == len(references) == len(factors_of(row["term"])):
        return f"{row['level']} {minus} {row['reference']}"
    pairs = zip(levels, references, strict=True)
    return f" {times} ".join(f"({level} {minus} {reference})" for level, reference in pairs)
