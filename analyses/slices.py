"""`slice`: accuracy and the mean margin by any columns, with intervals and baselines."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from agreebase.analyses.confounds import find_confounds
from agreebase.analyses.likeness import Scoring, cluster_sql, keep_comparable, leave_out_unfinished
from agreebase.analyses.selection import Column, Selection
from agreebase.analyses.studies import Study
from agreebase.database.connections import quick_reads
from agreebase.database.rows import distinct_names
from agreebase.database.sqltext import identifier, internal_sql
from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import AgreebaseError
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.requests import Names, Score, SliceMeasure, SliceRequest, as_names
from agreebase.warehouse import Warehouse

MEASURES = {
    "accuracy": ("accuracy", "ci_low", "ci_high"),
    "margin": ("mean_margin", "margin_low", "margin_high"),
    "effect": ("mean_effect", "effect_low", "effect_high"),
}
"""The columns of each measure: the figure, and the ends of its interval."""
_KINDS_OF_INTERVENTION = (
    "experiment",
    "method",
    "condition",
    "donor_kind",
    "first_layer",
    "last_layer",
    "head",
    "heads",
    "component",
    "unit",
    "n_units",
    "role",
)
"""The columns that tell interventions apart. Effects are never pooled over them."""


def slice_accuracy(
    warehouse: Warehouse,
    by: str | Sequence[str] = (),
    *,
    where: str | None = None,
    runs: Names = (),
    datasets: Names = (),
    score: Score = "auto",
    within: str | None = None,
    pivot: str | None = None,
    measure: SliceMeasure = "accuracy",
    progress: Progress = IN_NOTEBOOKS,
) -> pl.DataFrame:
    """Return accuracy and the mean margin for each combination of the levels of some columns.

        slice_accuracy(warehouse, ["n_attractors", "upos@target-1"], where="distance > 5")

    Runs, datasets, phenomena and features stay apart. Only the condition `none` is used, unless
    `by` or `where` names `condition`. Conditions are then compared on the items that all cover.

    Args:
        warehouse: Where the predictions are.
        by: Columns of `predictions`; the source's own; a word's (`upos@target-1` is the part of
            speech of the word before the target); SQL expressions; `bins(distance, 3, 6)`; or
            `quantiles(freq, 4)`. An expression may end in `as NAME`.
        where: A SQL predicate for the predictions to keep.
        runs: The runs to keep, by default all.
        datasets: The datasets to keep, by default all.
        score: Whether to judge the "target" or the whole "sentence". "auto" takes each study's own
            score, and the fair targets where masks are compared.
        within: The column that names the frames by which intervals go, or "" for none. By default
            they go by `cluster_id`.
        pivot: One more column, whose levels are laid across. If it is `run`, the runs are compared
            on the items that all of them have.
        measure: The figure that `pivot` lays across. With "effect", the stored interventions are
            sliced, and each kind, layer and role stays apart. The figure is then `mean_effect`,
            their change of the margin.
        progress: Hears of confounds, and of what was left out.

    Returns:
        A row for each slice, with its `n`, its `accuracy`, its `mean_margin` and their 95%
        intervals. Its `balanced_accuracy` and `majority_baseline` rest on the items with a value.
        With `pivot`, the columns are those that `pivoted` gives.
    """
    request = SliceRequest(
        by=by if isinstance(by, str) else tuple(by),
        where=where,
        within=within,
        score=score,
        pivot=pivot,
        measure=measure,
        runs=as_names(runs),
        datasets=as_names(datasets),
    )
    answer = answer_slice(warehouse, request)
    for diagnostic in answer.diagnostics:
        progress.note(diagnostic)
    if answer.across:
        return pivoted(answer.rows, answer.across, measure)
    return answer.rows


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


@quick_reads()
def answer_slice(warehouse: Warehouse, request: SliceRequest) -> Slice:
    """Return the slices that a request asks for. `slice_accuracy` explains its fields."""
    if request.measure == "effect":
        return _slice_effects(warehouse, request)
    with warehouse.unchanging():
        selection = Selection(warehouse, runs=request.runs, datasets=request.datasets)
        with selection.explaining_errors():
            across = _choose_columns(selection, request)
            scoring = _choose_rows(selection, request, compares_runs=across == "run")
            rows = warehouse.query(_query(selection, scoring, request).sql())
            for confound in find_confounds(selection, scoring.margin, is_balanced=True):
                selection.tell(confound)
    if "condition" in rows.columns and rows["condition"].n_unique() > 1:
        selection.tell(_on_shared_items(rows["condition"].to_list()))
    return Slice(rows, across, tuple(selection.diagnostics))


def _slice_effects(warehouse: Warehouse, request: SliceRequest) -> Slice:
    if request.score == "sentence":
        raise AgreebaseError(
            "An intervention's effect is on the target, and has no score of whole sentences.",
            code="no-sentence-effects",
        )
    with warehouse.unchanging():
        relation = internal_sql("intervened")
        selection = Selection(warehouse, relation, runs=request.runs, datasets=request.datasets)
        with selection.explaining_errors():
            across = _choose_columns(selection, request, apart=_KINDS_OF_INTERVENTION)
            columns, names = _level_parts(selection, "cell")
            cluster = cluster_sql(selection, request.within)
            sql = internal_sql(
                "slice_effects",
                columns=columns,
                names=names,
                cluster=cluster,
                source=selection.source,
            )
            rows = warehouse.query(sql)
    needless = [name for name in _KINDS_OF_INTERVENTION if not rows[name].count()]
    if rows["last_layer"].equals(rows["first_layer"]):
        needless.append("last_layer")
    return Slice(rows.drop(set(needless) - {across}), across, tuple(selection.diagnostics))


def _on_shared_items(conditions: Sequence[object]) -> Diagnostic:
    text = "On the items that all these conditions cover. "
    if "mask_random" in conditions:
        text += "mask_random covers only the longer contexts. "
    return Diagnostic(text, Option("where"), " can choose fewer.", code="items-of-all-conditions")


class SliceQuery:
    """The SQL of one way to slice. Whatever had to be asked of the warehouse has been asked.

    Args:
        selection: The rows to slice.
        parts: The parts of `sql/internal/slice.sql`, but for its source.
    """

    def __init__(self, selection: Selection, parts: Mapping[str, str]) -> None:
        self._selection = selection
        self._parts = parts

    def sql(self, predicate: str | None = None) -> str:
        """Return the query, for the rows of `predictions` that meet a trusted SQL predicate."""
        filters = self._selection.filters
        if predicate is not None:
            # People read this SQL, so it has brackets only where they may be needed.
            may_need_brackets = re.search(r"(?i)\bor\b", predicate)
            filters = [f"({predicate})" if may_need_brackets else predicate, *filters]
        return internal_sql("slice", source=self._selection.source_where(filters), **self._parts)


def slice_query(warehouse: Warehouse, derived: Mapping[str, str]) -> SliceQuery:
    """Prepare to slice the unmasked predictions by trusted SQL expressions, under their names."""
    return _prepare(warehouse, SliceRequest(), derived)


def slice_sql(
    warehouse: Warehouse,
    by: str | Sequence[str] = (),
    *,
    where: str | None = None,
    runs: Names = (),
    datasets: Names = (),
    score: Score = "auto",
    within: str | None = None,
    derived: Mapping[str, str] | None = None,
) -> str:
    """Return the query behind `slice_accuracy`, which any DuckDB client can run.

    The arguments are those of `slice_accuracy`. `derived` has more columns to slice by: SQL
    expressions under their names, which are taken as they are.
    """
    request = SliceRequest(
        by=by if isinstance(by, str) else tuple(by),
        where=where,
        within=within,
        score=score,
        runs=as_names(runs),
        datasets=as_names(datasets),
    )
    return _prepare(warehouse, request, derived or {}).sql()


def _prepare(warehouse: Warehouse, request: SliceRequest, derived: Mapping[str, str]) -> SliceQuery:
    selection = Selection(warehouse, runs=request.runs, datasets=request.datasets)
    with selection.explaining_errors():
        _choose_columns(selection, request)
        scoring = _choose_rows(selection, request, compares_runs=False)
        for name, sql in derived.items():
            selection.columns[name] = Column(name, sql)
        return _query(selection, scoring, request, may_have_suites=not derived)


def _choose_columns(
    selection: Selection, request: SliceRequest, apart: Sequence[str] = ()
) -> str | None:
    """Apply the request's `where`, `by` and `pivot`. Return the pivot's name in the result.

    Studies stay apart, and so do the levels of our columns `apart`.
    """
    selection.keep_where(request.where)
    for name in (*Study._fields, *apart):
        selection.group_by_ours(name)
    if "condition" in selection.filtered_by:
        selection.group_by_ours("condition")  # Masks are never pooled.
    for text in selection.split(request.by):
        selection.group_by(text)
    return selection.group_by(request.pivot.strip()) if request.pivot else None


def _choose_rows(selection: Selection, request: SliceRequest, *, compares_runs: bool) -> Scoring:
    """Keep the rows that have a margin, and on which the slices can be compared."""
    compares_conditions = selection.groups_by("condition")
    if not compares_conditions:
        selection.filters.append("predictions.condition = 'none'")

    if compares_runs:
        leave_out_unfinished(selection)
        scoring = keep_comparable(
            selection,
            request.score,
            apart=("dataset", "phenomenon", "feature"),
            is_margin=request.measure == "margin",
        )
        shared = internal_sql("slice_shared", source=selection.source)
        selection.filters.append(f"predictions.item_id in ({shared})")
    else:
        scoring = keep_comparable(selection, request.score)

    if compares_conditions:
        covered = internal_sql(
            "slice_covered",
            source=selection.source,
            takes_fair_targets="true" if request.score == "auto" else "false",
        )
        selection.filters.append(f"(predictions.run, predictions.item_id) in ({covered})")
    return scoring


def _query(
    selection: Selection, scoring: Scoring, request: SliceRequest, *, may_have_suites: bool = True
) -> SliceQuery:
    """Put the query together. Unless a score is named, a SyntaxGym suite's own comes first."""
    columns, names = _level_parts(selection, "cell.levels")
    suites = ""
    if may_have_suites and request.score == "auto" and _has_suites(selection.warehouse):
        suites = "\n" + internal_sql("slice_suites")
    parts = {
        "columns": columns,
        "names": names,
        "cluster": cluster_sql(selection, request.within),
        "margin": scoring.margin,
        "score": scoring.name,
        "suites": suites,
    }
    return SliceQuery(selection, parts)


def _level_parts(selection: Selection, struct: str) -> tuple[str, str]:
    """Return SQL that packs the columns to group by, and SQL that takes them from `struct`."""
    levels = []
    names = []
    for number, column in enumerate(selection.columns.values(), 1):
        levels.append(f"by_{number} := {column.sql}")
        # Bins are an enum so that they sort in order. The result has their labels as text.
        cast = "::varchar" if "::enum(" in column.sql else ""
        names.append(f"{struct}.by_{number}{cast} as {identifier(column.name)}")
    return ",\n            ".join(levels), ", ".join(names)


def _has_suites(warehouse: Warehouse) -> bool:
    return bool(warehouse.query("select exists (from files where format = 'syntaxgym')").item())


def slice_keys(rows: pl.DataFrame) -> list[str]:
    """Return the columns of a slice's result that tell its rows apart."""
    return rows.columns[: rows.columns.index("score") + 1]


def measure_columns(measure: str) -> tuple[str, str, str]:
    """Return the columns of a measure's figure and of its interval, or refuse an unknown one."""
    if measure not in MEASURES:
        raise AgreebaseError(
            f"The measure of a slice is {' or '.join(MEASURES)}, not {measure!r}.",
            code="unknown-choice",
        )
    return MEASURES[measure]


def pivoted(rows: pl.DataFrame, across: str, measure: str) -> pl.DataFrame:
    """Lay one column of a slice's result across.

    Args:
        rows: The result, with a row for each slice.
        across: The column whose levels become columns.
        measure: The figure that those columns hold.

    Returns:
        The other keys; then the measure at each level, under that level's name; and then each
        level's LEVEL_n, LEVEL_low and LEVEL_high.
    """
    figure, low, high = measure_columns(measure)
    keys = [name for name in slice_keys(rows) if name != across]
    levels = levels_in_order(rows, across)
    wanted = [(level, figure, "") for level in levels]
    for level in levels:
        wanted += [(level, "n", "_n"), (level, low, "_low"), (level, high, "_high")]

    names = []
    cells = []
    for level, column, suffix in wanted:
        label = "not known" if level is None else level
        names.append(f"{label}{suffix}")
        cells.append(pl.col(column).filter(pl.col(across).eq_missing(level)).first())
    names = distinct_names([*keys, *names])[len(keys) :]
    named_cells = [cell.alias(name) for cell, name in zip(cells, names, strict=True)]
    return rows.group_by(keys, maintain_order=True).agg(named_cells)


def levels_in_order(rows: pl.DataFrame, column: str) -> list[object]:
    """Return a column's levels, sorted, with null last. The labels of bins sort by their ends."""
    levels = rows[column].unique().sort(nulls_last=True)
    if levels.dtype == pl.String and levels.str.contains(r"^(up to|over) -?[0-9]").all():
        bins = pl.DataFrame(
            {
                "level": levels,
                "end": levels.str.extract(r"(-?[0-9.]+)").cast(pl.Float64),
                "is_over": levels.str.starts_with("over"),
            }
        )
        levels = bins.sort("end", "is_over", nulls_last=True)["level"]
    return levels.to_list()
