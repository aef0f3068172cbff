"""Accuracy and the mean margin by any column, with intervals and baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from agreebase.analyses.confounds import find_confounds
from agreebase.analyses.likeness import (
    Heard,
    Score,
    Scoring,
    common_scoring,
    even_out_masks,
    leave_out_unfinished,
    scoring_of,
)
from agreebase.analyses.selection import Selection
from agreebase.analyses.studies import Study
from agreebase.database.connections import quick_reads
from agreebase.database.results import distinct_names
from agreebase.database.sqltext import identifier, internal_sql
from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import AgreebaseError
from agreebase.progress import IN_NOTEBOOKS, SILENT, Progress
from agreebase.requests import SliceMeasure, SliceRequest
from agreebase.warehouse import Warehouse

MEASURES = {
    "accuracy": ("accuracy", "ci_low", "ci_high"),
    "margin": ("mean_margin", "margin_low", "margin_high"),
}
"""The columns of each: the figure, and the ends of its interval."""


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
    `score` "auto" takes each study's own score, and the fair targets where masks are compared.
    Intervals go by `cluster_id`, or by the frames of `within`. `pivot` lays the `measure` of one more column across;
    runs are then compared on the items that all have. `progress` hears of confounds.
    """
    rows, across = slice_table(
        warehouse,
        by,
        pivot,
        measure,
        where=where,
        runs=runs,
        datasets=datasets,
        score=score,
        within=within,
        progress=progress,
    )
    return pivoted(rows, across, measure) if across else rows


@dataclass(frozen=True)
class Slice:
    """The answer to a `SliceRequest`.

    Attributes:
        rows: A row for each slice. They are not pivoted.
        across: The column of `rows` that the request asks to lay across, if it asks for one.
        diagnostics: What a reader must know of the figures, each once.
    """

    rows: pl.DataFrame
    across: str | None
    diagnostics: tuple[Diagnostic, ...]


def answer_slice(warehouse: Warehouse, request: SliceRequest) -> Slice:
    """Return the slices that a request asks for. `slice_accuracy` explains its fields."""
    heard = Heard()
    rows, across = slice_table(warehouse, **vars(request), progress=heard)
    if "condition" in rows.columns and rows["condition"].n_unique() > 1:
        text = "On the items that all these conditions cover. "
        if "mask_random" in rows["condition"]:
            text += "mask_random covers only the longer contexts. "
        heard.note(
            Diagnostic(text, Option("where"), " can choose fewer.", code="items-of-all-conditions")
        )
    return Slice(rows, across, tuple(heard.notes))


@dataclass(frozen=True)
class SliceQuery:
    """The SQL of one way to slice, for any of the predictions."""

    text: str

    def sql(self, predicate: str) -> str:
        """Return the query for the rows of `predictions` of which this trusted SQL is true."""
        return self.text.replace("(dataset = dataset)", predicate, 1)


def slice_query(warehouse: Warehouse, derived: Mapping[str, str]) -> SliceQuery:
    """Prepare to slice the unmasked predictions by these SQL expressions, given by their names."""
    return SliceQuery(slice_sql(warehouse, where="dataset = dataset", derived=derived))


@quick_reads()
def slice_table(  # OLD
    warehouse: Warehouse,
    by: str | Sequence[str],
    pivot: str | None,
    measure: str,
    *,
    score: Score,
    within: str | None,
    progress: Progress,
    **choices: Any,
) -> tuple[pl.DataFrame, str | None]:
    """The slices, a row each, and the name of the column that is to lie across."""
    with warehouse.unchanging():
        selection = Selection(warehouse, progress=progress, **choices)
        names = _group(selection, [*selection.split(by), *filter(None, [pivot])])
        across = names[-1] if pivot else None
        scoring = _choose_rows(
            selection, score, progress, compared=measure if across == "run" else None
        )
        rows = warehouse.query(_sql(selection, scoring, within, has_suites=score == "auto"))
        for confound in find_confounds(selection, scoring.margin, is_balanced=True):
            progress.note(confound)
        return rows, across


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
    _group(selection, selection.split(by))
    scoring = _choose_rows(selection, score, SILENT, compared=None)
    selection.columns |= derived or {}
    return _sql(selection, scoring, within, has_suites=score == "auto" and not derived)


def _group(selection: Selection, by: Sequence[str]) -> list[str]:
    """Returns the names of the columns."""
    return [
        selection.group_by(name.strip())
        for name in [*Study._fields, *{"condition"} & selection.filtered_by, *by]
    ]


def _choose_rows(
    selection: Selection, score: Score, progress: Progress, *, compared: str | None
) -> Scoring:
    """Keep those that have a margin, and on which the cells can be compared. `compared` is the measure, if runs are."""
    if not selection.reads("condition"):
        selection.filters.append("predictions.condition = 'none'")
    if compared:
        leave_out_unfinished(selection, progress)
        scoring = common_scoring(
            selection, score, Study._fields[1:], is_margin=compared == "margin"
        )
    else:
        scoring = scoring_of(selection, score)
    selection.filters.append(f"{scoring.margin} is not null")
    even_out_masks(selection, progress)
    if compared:
        selection.filters.append(
            f"predictions.item_id in ({internal_sql('slice_shared', source=selection.source)})"
        )
    if selection.reads("condition"):
        covered = internal_sql(
            "slice_covered",
            source=selection.source,
            takes_fair_targets=str(score == "auto").lower(),
        )
        selection.filters.append(f"(predictions.run, predictions.item_id) in ({covered})")
    return scoring


def _sql(selection: Selection, scoring: Scoring, within: str | None, *, has_suites: bool) -> str:
    """With `has_suites`, a SyntaxGym suite's own score comes first."""
    keys = {f"by_{number}": own for number, own in enumerate(selection.columns.items(), 1)}
    has_suites = (
        has_suites
        and selection.warehouse.query(
            "select exists (from files where format = 'syntaxgym')"
        ).item()
    )
    # This may add a join to the source.
    cluster = selection.cluster(within)
    return internal_sql(
        "slice",
        source=selection.source,
        columns=",\n            ".join(f"{key} := {sql}" for key, (_, sql) in keys.items()),
        names=", ".join(
            f"cell.levels.{key}{'::varchar' * ('::enum(' in sql)} as {identifier(name)}"
            for key, (name, sql) in keys.items()
        ),
        cluster=cluster,
        repeat_of=selection.column("repeat_of"),
        margin=scoring.margin,
        score=scoring.name,
        suites="\n" + internal_sql("slice_suites") if has_suites else "",
    )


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
    wanted += [
        (level, *own) for level in levels for own in (("n", "_n"), (low, "_low"), (high, "_high"))
    ]
    names = distinct_names(
        [*keys, *(f"{'not known' if level is None else level}{end}" for level, _, end in wanted)]
    )
    cells = (
        pl.col(column).filter(pl.col(across).eq_missing(level)).first()
        for level, column, _ in wanted
    )
    return rows.group_by(keys, maintain_order=True).agg(
        cell.alias(name) for cell, name in zip(cells, names[len(keys) :], strict=True)
    )


def levels_in_order(rows: pl.DataFrame, column: str) -> list[object]:
    """Sorted, with the unknown last. Bins sort by their ends."""
    levels = rows[column].unique().sort(nulls_last=True)
    if levels.dtype == pl.String and levels.str.contains(r"^(up to|over) -?[0-9]").all():
        end = levels.str.extract(r"(-?[0-9.]+)").cast(pl.Float64)
        order = pl.DataFrame(
            {"level": levels, "end": end, "is_over": levels.str.starts_with("over")}
        )
        levels = order.sort("end", "is_over", nulls_last=True)["level"]
    return levels.to_list()
