"""`contrast`: the cell means, main effects and interactions of a factorial design.

This module chooses the rows and the factors, and has DuckDB sum the figures of each cluster in
each cell. `cell_means` turns those sums into estimates.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from agreebase.analyses.cell_means import Cells
from agreebase.analyses.confounds import find_confounds
from agreebase.analyses.likeness import (
    COLUMNS_OF_RUNS,
    Scoring,
    cluster_sql,
    keep_comparable,
    keep_counterparts,
    leave_out_unfinished,
)
from agreebase.analyses.selection import Selection
from agreebase.analyses.stats import holm
from agreebase.analyses.studies import Study
from agreebase.database.connections import quick_reads
from agreebase.database.sqltext import internal_sql, unquoted
from agreebase.datasets import GRAMMATICALITY, Design, stored_designs
from agreebase.diagnostics import Diagnostic, Message, Option, Remedy, Subject
from agreebase.errors import AgreebaseError
from agreebase.filtering import followed_by
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.requests import (
    ContrastMeasure,
    ContrastRequest,
    IngestRequest,
    Names,
    Score,
    as_names,
)
from agreebase.warehouse import Warehouse

_SCHEMA = {
    **dict.fromkeys([*Study._fields, "measure", "term", "level", "reference"], pl.String),
    **dict.fromkeys(["estimate", "ci_low", "ci_high", "p_value"], pl.Float64),
    **dict.fromkeys(["n", "n_clusters"], pl.Int64),
    **dict.fromkeys(["note", "score"], pl.String),
}
_NAMES_DATASET = re.compile(r"(?i)(?<![\w.])dataset\b")
_WHY_LEFT_OUT = {
    "factor-not-known": "a factor is not known",
    "region-without-surprisal": "a word of the region has no surprisal",
    "unshared-stimuli": Message(
        "not all the runs, conditions or sentences that are compared have them (",
        Option("where"),
        " can choose fewer)",
    ),
}
"""What each code of `why_left_out` in `contrast_cells.sql` means."""


def contrast(
    warehouse: Warehouse,
    factors: str | Sequence[str] | None = None,
    *,
    within: str | None = None,
    measure: ContrastMeasure = "margin",
    where: str | None = None,
    runs: Names = None,
    datasets: Names = None,
    score: Score = "auto",
    references: Mapping[str, object] | None = None,
    progress: Progress = IN_NOTEBOOKS,
) -> pl.DataFrame:
    """Return each cell's mean, each main effect and each interaction of a design.

        contrast(warehouse, ["attractor", "value"], within="frame")

    Args:
        warehouse: Where the predictions are.
        factors: Anything that `slice_accuracy` takes as `by`, `run`, `family` and `condition`
            included. By default, those that each dataset declares.
        within: The column that names the frames by which intervals go, or "" for none. By default
            they go by `cluster_id`, which follows the frames that each dataset declares.
        measure: The figure to average. Surprisal is that of the region, or else of the target.
        where: A SQL predicate for the predictions to keep.
        runs: The runs to keep, by default all.
        datasets: The datasets to keep, by default all.
        score: As in `slice_accuracy`.
        references: For some factors, the level that the others are compared with. By default it
            is the first in sorted order.
        progress: Hears of confounds, and of what was left out.

    Returns:
        A row for each `term` and `level` of each study, with its `estimate`, its 95% interval and
        its `p_value`. `p_adjusted` allows for all the effects and runs of a dataset, by Holm's
        method. Where a figure cannot be told it is null, and `note` says why.
    """
    request = ContrastRequest(
        factors=factors if factors is None or isinstance(factors, str) else tuple(factors),
        where=where,
        within=within,
        score=score,
        references={factor: str(level) for factor, level in (references or {}).items()},
        datasets=as_names(datasets),
        runs=as_names(runs),
        measure=measure,
    )
    answer = answer_contrast(warehouse, request)
    for diagnostic in answer.diagnostics:
        progress.note(diagnostic)
    return answer.rows


@dataclass(frozen=True)
class Contrast:
    """The answer to a `ContrastRequest`.

    Attributes:
        rows: A row for each cell's mean, each main effect and each interaction.
        diagnostics: What was left out, and what is confounded, each once.
    """

    rows: pl.DataFrame
    diagnostics: tuple[Diagnostic, ...]


@quick_reads()
def answer_contrast(warehouse: Warehouse, request: ContrastRequest) -> Contrast:
    """Return the means and the effects that a request asks for. `contrast` explains its fields.

    A dataset that cannot be contrasted is left out with a warning, unless no other is left.
    """
    tables = []
    diagnostics: list[Diagnostic] = []
    failures: dict[str, AgreebaseError] = {}
    with warehouse.unchanging():
        groups = _groups_of_datasets(warehouse, request)
        if request.runs:
            warehouse.names("run", request.runs)  # A wrong name is no fault of one dataset.
        designs = stored_designs(warehouse)
        for datasets in groups:
            try:
                answer = _Analysis(warehouse, request, datasets).answer(
                    designs.get(datasets[0], Design())
                )
            except AgreebaseError as error:
                failures[", ".join(datasets)] = error
            else:
                tables.append(answer.rows)
                diagnostics += answer.diagnostics

    if not tables:
        raise next(iter(failures.values()))
    for name, failure in failures.items():
        diagnostics.append(
            Diagnostic(
                f"The dataset {name} is left out. ",
                failure.diagnostic,
                code="dataset-left-out",
                severity="warning",
            )
        )
    return Contrast(pl.concat(tables), tuple(dict.fromkeys(diagnostics)))


def _groups_of_datasets(warehouse: Warehouse, request: ContrastRequest) -> list[list[str]]:
    """Return each dataset alone; or all of them together, if the dataset is a factor."""
    datasets = warehouse.names("dataset", request.datasets)
    if not datasets:
        raise AgreebaseError("There is no dataset yet.", code="no-datasets")
    if any(_NAMES_DATASET.search(factor) for factor in as_names(request.factors)):
        return [datasets]
    return [[dataset] for dataset in datasets]


def with_adjusted_p(rows: pl.DataFrame) -> pl.DataFrame:
    """Return these rows with `p_adjusted`, which takes their `p_value`s as one family of tests."""
    adjusted = iter(holm(rows["p_value"].drop_nulls().to_list()))
    column = [None if p_value is None else next(adjusted) for p_value in rows["p_value"]]
    return rows.with_columns(p_adjusted=pl.Series(column, dtype=pl.Float64))


class _Analysis:
    """The contrast of one dataset; or of several, if the dataset is a factor."""

    def __init__(self, warehouse: Warehouse, request: ContrastRequest, datasets: list[str]) -> None:
        self._warehouse = warehouse
        self._request = request
        self._name = ", ".join(datasets)
        self._is_surprisal = request.measure == "surprisal"
        relation = internal_sql("region_surprisal") if self._is_surprisal else "predictions"
        self._selection = Selection(warehouse, relation, runs=request.runs, datasets=datasets)

    def answer(self, design: Design) -> Contrast:
        """Return the contrast. Its factors are by default those of this design."""
        selection = self._selection
        with selection.explaining_errors():
            selection.keep_where(self._request.where)
            self._choose_factors(design)
            unfinished = []
            if "run" in self._compared() and not self._is_surprisal:
                unfinished = leave_out_unfinished(selection)
            scoring = self._choose_scoring()
            if "dataset" in self._compared():
                keep_counterparts(selection, scoring.margin)
            self._require_rows()
            self._require_factors(design)

            sums = self._warehouse.query(self._sql(scoring))
            rows = self._estimate_studies(sums)
            self._tell_of_absent_runs({*sums["runs"].explode(), *unfinished})
            if not self._is_surprisal:
                for confound in find_confounds(selection, scoring.margin, is_balanced=False):
                    selection.tell(confound)
        return Contrast(with_adjusted_p(rows), tuple(selection.diagnostics))

    def _choose_factors(self, design: Design) -> None:
        selection = self._selection
        if self._request.factors is None:
            factors = self._declared_factors(design)
        else:
            factors = selection.split(self._request.factors)
        for factor in factors:
            selection.group_by(factor)
        if self._is_surprisal:
            # With no other factor, a pair's two sentences are compared.
            self._keep_apart(
                GRAMMATICALITY, "not agreebase_is_wrong", is_wanted=not selection.columns
            )
        self._keep_apart("condition", "predictions.condition = 'none'")

    def _declared_factors(self, design: Design) -> list[str]:
        if not self._is_surprisal:
            return [name for name in design.factors if name != GRAMMATICALITY]
        factors = []
        for name in design.factors:
            # A design writes `extra.` before the names that `predictions` has, and it lacks this.
            if name.lower() == GRAMMATICALITY and self._selection.source_has(name):
                factors.append(f"extra.{name} as {name}")
            else:
                factors.append(name)
        return factors

    def _keep_apart(self, column: str, usual_level: str, *, is_wanted: bool = False) -> None:
        """See that a column's levels are not pooled: there is one of them, or they are a factor.

        Args:
            column: The column of the masks, or that of a pair's two sentences.
            usual_level: SQL for the rows to keep, unless the column is wanted.
            is_wanted: Whether it is wanted even if the user's predicate does not name it.
        """
        selection = self._selection
        if selection.groups_by(column):
            return
        if not is_wanted and column not in selection.filtered_by:
            selection.filters.append(usual_level)
        elif self._count(f"distinct predictions.{column}") > 1:
            selection.group_by_ours(column)

    def _count(self, what: str) -> int:
        sql = f"select count({what}) from {self._selection.source}"
        return int(self._warehouse.query(sql).item())

    def _compared(self) -> list[str]:
        """Return the columns of a study that are factors, and so do not keep studies apart."""
        compared = []
        for name in Study._fields:
            columns = COLUMNS_OF_RUNS if name == "run" else [name]
            if any(map(self._selection.groups_by, columns)):
                compared.append(name)
        return compared

    def _choose_scoring(self) -> Scoring:
        if self._is_surprisal:
            return Scoring("predictions.agreebase_surprisal", "'region'")
        compared = self._compared()
        if not compared:
            return keep_comparable(self._selection, self._request.score)
        return keep_comparable(
            self._selection,
            self._request.score,
            apart=[name for name in Study._fields if name not in compared],
            is_margin=self._request.measure == "margin",
        )

    def _require_rows(self) -> None:
        """Refuse an empty selection, and say why it is empty."""
        if self._count("*"):
            return
        request = self._request
        dataset = self._selection.datasets[0]
        if self._is_surprisal:
            scored = "agreebase_word_scores inner join sentences using (sentence_id)"
        else:
            scored = "scores inner join items using (item_id)"

        if self._has_rows(scored, dataset):
            text = f"Nothing that is scored in {self._name} matches."
            if self._is_surprisal and not request.where:
                text += " Surprisal needs a target, or a region such as {words}."
            raise AgreebaseError(text, code="nothing-matches")
        if not self._is_surprisal and not self._has_rows("items", dataset):
            raise AgreebaseError(
                f"The dataset {dataset} has no pairs. For single sentences, give ",
                Option("measure", "surprisal"),
                ".",
                code="no-pairs",
            )
        runs: Sequence[str | None] = request.runs or self._warehouse.names("run") or [None]
        steps = [
            IngestRequest(run=run, datasets=(dataset,), surprisal=self._is_surprisal)
            for run in runs
        ]
        raise AgreebaseError(
            f"The dataset {dataset} has no {request.measure} yet.",
            code="no-predictions",
            remedy=Remedy("Run", *steps),
        )

    def _has_rows(self, relation: str, dataset: str) -> bool:
        sql = f"select exists (from {relation} where dataset = ?)"
        return bool(self._warehouse.query(sql, [dataset]).item())

    def _require_factors(self, design: Design) -> None:
        """Refuse a contrast with no factor, or with a reference for something that is no factor."""
        factors = list(self._selection.columns)
        if not factors:
            if design.factors:
                advice = Message("Give ", Option("measure", "surprisal"))
            else:
                advice = Message("Name some, as in ", Option("factors", "n_attractors,value"))
            raise AgreebaseError(
                f"The dataset {self._name} declares no factors of the {self._request.measure}. ",
                advice,
                ".",
                code="no-factors",
            )
        for name in sorted(self._request.references):
            if unquoted(name).lower() not in map(str.lower, factors):
                raise AgreebaseError(
                    f"{name} is not one of the factors: {', '.join(factors)}.",
                    code="unknown-factor",
                )

    def _sql(self, scoring: Scoring) -> str:
        """Return the query for the sum of the figures of each cluster in each cell."""
        selection = self._selection
        compared = self._compared()
        study = {}
        for name in Study._fields:
            study[name] = "null::varchar" if name in compared else f"predictions.{name}"
        study["score"] = scoring.name
        factors = {}
        for number, column in enumerate(selection.columns.values()):
            factors[f"factor_{number}"] = column.sql
        levels = [
            f"dense_rank() over (order by {key}) as {key}_rank, {key}::varchar as {key}_level"
            for key in factors
        ]
        is_accuracy = self._request.measure == "accuracy"
        cluster = cluster_sql(
            selection, self._request.within, across_datasets="dataset" in compared
        )
        return internal_sql(
            "contrast_cells",
            study=", ".join(f"{sql} as study_{name}" for name, sql in study.items()),
            study_keys=", ".join(f"study_{name}" for name in study),
            study_names=", ".join(f"study_{name} as {name}" for name in study),
            factors=", ".join(f"{sql} as {key}" for key, sql in factors.items()),
            factor_keys=", ".join(factors),
            levels=", ".join(levels),
            lacks_level=" or ".join(f"{key} is null" for key in factors),
            cluster=cluster,
            figure=f"{scoring.margin} > 0" if is_accuracy else scoring.margin,
            version="predictions.agreebase_is_wrong" if self._is_surprisal else "0",
            source=selection.source,
        )

    def _estimate_studies(self, sums: pl.DataFrame) -> pl.DataFrame:
        """Return the rows of all studies. One that fails is left out, unless no other is left."""
        measure = self._request.measure
        families = dict(
            self._warehouse.query("select run, (family, step)::varchar from runs").rows()
        )
        rows = []
        warnings: list[Diagnostic] = []
        studies = sums.partition_by([*Study._fields, "score"], as_dict=True)
        for (*study, score), study_sums in studies.items():
            about = Subject(runs=as_names(study[0]), dataset=self._name)
            left_out = _left_out(study_sums, about)
            kept = study_sums.filter(pl.col("why_left_out").is_null())
            try:
                cells = Cells(kept, list(self._selection.columns), self._request.references, about)
                _require_one_family_a_cell(kept, cells, families, about)
                estimates = cells.estimates(is_accuracy=measure == "accuracy")
            except AgreebaseError as error:
                warnings.append(followed_by(error.diagnostic, left_out))
                continue
            warnings += left_out
            for term, inference in estimates:
                names = (*study, measure, term.name, term.level, term.reference)
                rows.append((*names, *inference, score))

        if not rows:
            raise AgreebaseError.of(warnings[0])
        for warning in warnings:
            self._selection.tell(warning)
        return pl.DataFrame(rows, _SCHEMA, orient="row")

    def _tell_of_absent_runs(self, accounted_for: set[str]) -> None:
        for run in sorted(set(self._request.runs) - accounted_for):
            text = (
                f"The run {run} is left out: it has no {self._request.measure} for these items "
                f"of {self._name}."
            )
            self._selection.tell(Diagnostic(text, code="run-left-out", severity="warning"))


def _left_out(sums: pl.DataFrame, about: Subject) -> list[Diagnostic]:
    """Return a warning for each reason why some of a study's figures are in no cell."""
    counts = (
        sums.drop_nulls("why_left_out")
        .group_by("why_left_out", maintain_order=True)
        .agg(pl.sum("n"))
    )
    warnings = []
    for code, n in counts.rows():
        lead = f"{n:,} of {sums['n'].sum():,} figures are left out: "
        warnings.append(
            Diagnostic(lead, _WHY_LEFT_OUT[code], ".", code=code, severity="warning", about=about)
        )
    return warnings


def _require_one_family_a_cell(
    sums: pl.DataFrame, cells: Cells, families: Mapping[str, str], about: Subject
) -> None:
    """Refuse a cell that averages unlike runs. `families` has each run's family with its step."""
    n_families = pl.col("runs").explode().replace(families).n_unique()
    if sums.group_by(cells.of_rows).agg(n_families)["runs"].max() != 1:
        raise AgreebaseError(
            "runs are averaged only within one family and step. Make both of those factors, or "
            "choose some runs with ",
            Option("runs"),
            ".",
            code="unlike-runs-averaged",
            about=about,
        )
