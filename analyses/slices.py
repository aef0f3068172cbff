"""Accuracy and the mean margin by any column, with intervals and baselines."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import polars as pl

from agreebase.analyses.confounds import find_confounds
from agreebase.analyses.selection import Selection
from agreebase.analyses.studies import Study
from agreebase.database.connections import quick_reads
from agreebase.database.results import distinct_names
from agreebase.database.sqltext import identifier, internal_sql, literal
from agreebase.designs import stored_designs
from agreebase.errors import AgreebaseError
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.warehouse import Warehouse

Score = Literal["auto", "target", "sentence"]
SliceMeasure = Literal["accuracy", "margin"]

MEASURES = {"accuracy": ("accuracy", "ci_low", "ci_high"), "margin": ("mean_margin", "margin_low", "margin_high")}
"""The columns of each: the figure, and the ends of its interval."""
MARGINS = {
    "auto": ("coalesce(margin, sentence_margin)", "if(margin is null, 'sentence', 'target')"),
    "target": ("margin", "'target'"),
    "sentence": ("sentence_margin", "'sentence'"),
}
"""By `Score`: SQL for an item's margin, and for the name of the score that it is."""


@quick_reads()
def slice_accuracy(
    warehouse: Warehouse,
    by: str | Sequence[str] = (),
    *,
    where: str | None = None,
    runs: Sequence[str] = (),
    datasets: Sequence[str] = (),
    score: Score = "auto",
    within: str | None = None,
    pivot: str | None = None,
    measure: SliceMeasure = "accuracy",
    progress: Progress = IN_NOTEBOOKS,
) -> pl.DataFrame:
    """Accuracy and the mean margin for each combination of `by`, within each run, dataset, phenomenon and feature.

    `by` has columns of `predictions`, the source's own, a word's (`upos@target-1` is the part of speech of the word
    before the target), SQL expressions, `bins(distance, 3, 6)` or `quantiles(freq, 4)`. `where` is a predicate.
    Only the condition `none` is used, unless `by` or `where` names `condition`; conditions are then compared
    on the items that all of them cover. The baseline and the balanced accuracy rest on the items with a value.
    `score` "auto" judges the target, or the whole sentence for a pair that has only that score; the two stay apart.
    Intervals respect the frames of `within`, by default the dataset's declared ones. `pivot` lays the `measure` of
    one more column across. `progress` hears of confounds.
    """
    rows, across = slice_table(
        warehouse, by, pivot, where=where, runs=runs, datasets=datasets, score=score, within=within, progress=progress
    )
    return pivoted(rows, across, measure) if across else rows


@quick_reads()
def slice_table(
    warehouse: Warehouse,
    by: str | Sequence[str],
    pivot: str | None,
    *,
    score: Score,
    within: str | None,
    progress: Progress,
    **choices: Any,
) -> tuple[pl.DataFrame, str | None]:
    """The slices, a row each, and the name of the column that is to lie across."""
    with warehouse.unchanging():
        selection = Selection(warehouse, progress=progress, **choices)
        shared, names = _group(selection, [*selection.split(by), *filter(None, [pivot])], score)
        rows = warehouse.query(_sql(selection, shared, score, within))
        for confound in find_confounds(selection, shared, MARGINS[score][0]):
            progress.note(confound)
        return rows, names[-1] if pivot else None


def slice_sql(
    warehouse: Warehouse,
    by: str | Sequence[str] = (),
    *,
    where: str | None = None,
    runs: Sequence[str] = (),
    datasets: Sequence[str] = (),
    score: Score = "auto",
    within: str | None = None,
    derived: Mapping[str, str] | None = None,
) -> str:
    """The query behind `slice_accuracy`, which any DuckDB client can run. `derived` names expressions to slice by."""
    selection = Selection(warehouse, where=where, runs=runs, datasets=datasets)
    shared, _ = _group(selection, selection.split(by), score)
    selection.columns |= derived or {}
    return _sql(selection, shared, score, within)


def _group(selection: Selection, by: Sequence[str], score: Score) -> tuple[str, list[str]]:
    """Returns the steps that a query of the selection must begin with, and the names of the columns."""
    if score not in MARGINS:
        raise AgreebaseError(f"The score is one of {', '.join(MARGINS)}, not {score!r}.")
    selection.filters.append(f"{MARGINS[score][0]} is not null")
    names = [selection.group_by(name.strip()) for name in [*Study._fields, *{"condition"} & selection.filtered_by, *by]]
    if not selection.reads("condition"):
        selection.filters.append("predictions.condition = 'none'")
        return "", names
    steps = internal_sql("slice_covered", source=selection.source)
    selection.filters.append(
        "exists (from covered where covered.run = predictions.run and covered.item_id = predictions.item_id)"
    )
    return f"{steps}\n\n", names


def _sql(selection: Selection, shared: str, score: Score, within: str | None) -> str:
    keys = {f"by_{number}": own for number, own in enumerate(selection.columns.items(), 1)}
    frame = _frame_sql(selection, within)
    return internal_sql(
        "slice",
        shared=shared,
        source=selection.source,
        columns=",\n        ".join(f"{sql} as {key}" for key, (_, sql) in keys.items()),
        keys=", ".join(keys),
        names=", ".join(
            f"slices.{key}{'::varchar' * ('::enum(' in sql)} as {identifier(name)}" for key, (name, sql) in keys.items()
        ),
        frame=frame,
        margin=MARGINS[score][0],
        score=MARGINS[score][1],
    )


def _frame_sql(selection: Selection, within: str | None) -> str:
    """Null in a dataset with no frames, whose items are taken as independent."""
    if within is not None:
        return selection.frame(within) if within else "null"
    cases = [
        f"when {literal(dataset)} then {selection.frame(design.within, dataset)}"
        for dataset, design in stored_designs(selection.warehouse).items()
        if design.within and dataset in (selection.datasets or [dataset])
    ]
    return f"case predictions.dataset {' '.join(cases)} end" if cases else "null"


def slice_keys(rows: pl.DataFrame) -> list[str]:
    """The columns of a slice's result that tell its rows apart."""
    return rows.columns[: rows.columns.index("score") + 1]


def measure_columns(measure: str) -> tuple[str, str, str]:
    if measure not in MEASURES:
        raise AgreebaseError(f"The measure of a slice is {' or '.join(MEASURES)}, not {measure!r}.")
    return MEASURES[measure]


def pivoted(rows: pl.DataFrame, across: str, measure: str) -> pl.DataFrame:
    """A column of the measure for each level of `across`; then each one's LEVEL_n, LEVEL_low and LEVEL_high."""
    value, low, high = measure_columns(measure)
    keys = [name for name in slice_keys(rows) if name != across]
    levels = levels_in_order(rows, across)
    wanted = [(level, value, "") for level in levels]
    wanted += [(level, *own) for level in levels for own in (("n", "_n"), (low, "_low"), (high, "_high"))]
    names = distinct_names([*keys, *(f"{'not known' if level is None else level}{end}" for level, _, end in wanted)])
    cells = (pl.col(column).filter(pl.col(across).eq_missing(level)).first() for level, column, _ in wanted)
    return rows.group_by(keys, maintain_order=True).agg(
        cell.alias(name) for cell, name in zip(cells, names[len(keys) :], strict=True)
    )


def levels_in_order(rows: pl.DataFrame, column: str) -> list[object]:
    """Sorted, with the unknown last. Bins sort by their ends."""
    levels = rows[column].unique().sort(nulls_last=True)
    if levels.dtype == pl.String and levels.str.contains(r"^(up to|over) -?[0-9]").all():
        end = levels.str.extract(r"(-?[0-9.]+)").cast(pl.Float64)
        order = pl.DataFrame({"level": levels, "end": end, "is_over": levels.str.starts_with("over")})
        levels = order.sort("end", "is_over", nulls_last=True)["level"]
    return levels.to_list()
