"""`regress`: fits a formula to each study, and gathers the coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
from scipy.special import stdtr, stdtrit

from agreebase.analyses.regression.fitting import Fit, fit_model
from agreebase.analyses.regression.formula import Formula, parse_formula
from agreebase.analyses.regression.relation import Relation
from agreebase.analyses.regression.rows import Sample, Samples, subject_of
from agreebase.analyses.regression.variables import Node
from agreebase.analyses.stats import ALPHA
from agreebase.database.connections import quick_reads
from agreebase.diagnostics import Diagnostic, Option, Subject
from agreebase.errors import AgreebaseError
from agreebase.filtering import followed_by
from agreebase.progress import IN_NOTEBOOKS, SILENT, Progress
from agreebase.requests import Names, RegressRequest, Score, as_names
from agreebase.warehouse import Warehouse

_SPREADS = {"group": pl.String, "term": pl.String, "std_dev": pl.Float64, "n_groups": pl.Int64}


def regress(
    warehouse: Warehouse,
    formula: str,
    *,
    relation: str = "unmasked",
    where: str | None = None,
    within: str | None = None,
    score: Score = "auto",
    runs: Names = None,
    datasets: Names = None,
    progress: Progress = IN_NOTEBOOKS,
) -> pl.DataFrame:
    """Fit a linear or logistic model to each study, and return its coefficients.

        regress(warehouse, "margin ~ n_attractors * value + log(distance) + (1|target_lemma)")

    Args:
        warehouse: Where the rows are.
        formula: As in lme4. A response that is true or false, or 0 or 1, makes the model logistic.
            Factors are sum-coded. Runs or datasets that it names are fitted together.
        relation: The table or view to read, such as `item_words`. Its rows also have the columns
            of their items, sentences and runs.
        where: A SQL predicate for the rows to keep.
        within: With no random term, errors are robust by cluster. This column then names the
            clusters, as in `contrast`.
        score: As in `slice_accuracy`.
        runs: The runs to keep, by default all.
        datasets: The datasets to keep, by default all.
        progress: Hears of the rows that were left out, of singular fits, and of each study that
            could not be fitted.

    Returns:
        A row for each `term` of each study, with its `estimate`, `std_error`, 95% interval,
        `p_value` and `n`. `df` is null for a z test. `method` says how it was fitted and tested,
        and `random_effects` gives their standard deviations.

    Raises:
        AgreebaseError: If no study could be fitted: for separation, collinear columns, a random
            term that the rows cannot support, or a fit that did not converge.
    """
    request = RegressRequest(
        formula=formula,
        relation=relation,
        where=where,
        within=within,
        score=score,
        runs=as_names(runs),
        datasets=as_names(datasets),
    )
    answer = answer_regression(warehouse, request, progress)
    for diagnostic in answer.diagnostics:
        progress.note(diagnostic)
    return answer.rows


@dataclass(frozen=True)
class Regression:
    """The answer to a `RegressRequest`.

    Attributes:
        rows: A row for each coefficient of each fit.
        spreads: A row for each random effect of each fit, and for its residuals: the columns that
            set fits apart, and `group`, `term`, `std_dev` and `n_groups`.
        diagnostics: What was left out, and what bears on how the fits may be read.
    """

    rows: pl.DataFrame
    spreads: pl.DataFrame
    diagnostics: tuple[Diagnostic, ...]


def answer_regression(
    warehouse: Warehouse, request: RegressRequest, progress: Progress = SILENT
) -> Regression:
    """Fit what a request asks for. `regress` explains its fields.

    A study that cannot be fitted is left out with a warning, unless no other is left.
    """
    formula = parse_formula(request.formula)
    samples, diagnostics = _fetch_samples(warehouse, request, formula)
    coefficients = []
    spreads = []
    failures = []
    with progress.task("fitting", len(samples), "models") as advance:
        for sample in samples:
            about = subject_of(sample.keys)
            try:
                fit = fit_model(formula, sample.values, sample.clusters)
            except AgreebaseError as error:
                losses = [_about(diagnostic, None) for diagnostic in sample.diagnostics]
                failures.append(followed_by(_about(error.diagnostic, about), losses))
            else:
                diagnostics += sample.diagnostics
                diagnostics += [_about(diagnostic, about) for diagnostic in fit.diagnostics]
                coefficients.append(_with_keys(sample, _coefficients(formula, sample, fit)))
                spreads.append(
                    _with_keys(sample, pl.DataFrame(fit.spreads, _SPREADS, orient="row"))
                )
            advance(1)
    if not coefficients:
        raise AgreebaseError.of(failures[0])
    return Regression(
        pl.concat(coefficients, how="diagonal"),
        pl.concat(spreads, how="diagonal"),
        tuple(dict.fromkeys([*diagnostics, *failures])),
    )


@quick_reads()
def _fetch_samples(
    warehouse: Warehouse, request: RegressRequest, formula: Formula
) -> tuple[list[Sample], list[Diagnostic]]:
    """Return the rows of every fit, so that the database is not held while they are fitted."""
    samples = []
    diagnostics: list[Diagnostic] = []
    failures: dict[str, AgreebaseError] = {}
    with warehouse.unchanging():
        relation = Relation(warehouse, request.relation)
        for datasets in _groups_of_datasets(warehouse, request, formula, relation):
            source = Samples(warehouse, request, formula, relation, datasets)
            try:
                with source.selection.explaining_errors():
                    samples += source.fetch()
            except AgreebaseError as error:
                failures[", ".join(datasets)] = error
            else:
                diagnostics += source.selection.diagnostics
    if not samples:
        # That a dataset has no rows says least.
        raise min(failures.values(), key=lambda error: error.code == "nothing-matches")
    for name, failure in failures.items():
        if failure.code != "nothing-matches" or request.datasets:
            lead = f"The dataset {name} is left out. "
            diagnostics.append(
                Diagnostic(lead, failure.diagnostic, code="dataset-left-out", severity="warning")
            )
    return samples, diagnostics


def _groups_of_datasets(
    warehouse: Warehouse, request: RegressRequest, formula: Formula, relation: Relation
) -> list[list[str]]:
    """Return each dataset alone; or all of them together, if the formula names `dataset`."""
    for column, names in (("run", request.runs), ("dataset", request.datasets)):
        if names and column not in relation.columns:
            raise AgreebaseError(
                f"{relation.name} has no column {column}, so it takes no ",
                Option(f"{column}s"),
                ".",
                code="unknown-column",
            )
    if "dataset" not in relation.columns:
        return [[]]
    datasets = warehouse.names("dataset", request.datasets)
    if not datasets:
        raise AgreebaseError("There is no dataset yet.", code="no-datasets")
    named = {name for variable in formula.variables for name in _names_in(variable.node)}
    if named & {"dataset", "predictions.dataset"}:
        return [datasets]
    return [[dataset] for dataset in datasets]


def _names_in(node: Node) -> Iterator[str]:
    if node.kind == "column":
        yield node.text.strip('`"').lower()
    for argument in node.arguments:
        yield from _names_in(argument)


def _about(diagnostic: Diagnostic, about: Subject | None) -> Diagnostic:
    return Diagnostic(
        diagnostic.message,
        code=diagnostic.code,
        severity=diagnostic.severity,
        about=about,
        remedy=diagnostic.remedy,
    )


def _with_keys(sample: Sample, rows: pl.DataFrame) -> pl.DataFrame:
    keys = [pl.lit(value, pl.String).alias(name) for name, value in sample.keys.items()]
    return rows.select(*keys, pl.all())


def _coefficients(formula: Formula, sample: Sample, fit: Fit) -> pl.DataFrame:
    reach = stdtrit(fit.degrees, 1 - ALPHA / 2) * fit.std_errors
    figures = {
        "term": fit.labels,
        "estimate": fit.estimates,
        "std_error": fit.std_errors,
        "ci_low": fit.estimates - reach,
        "ci_high": fit.estimates + reach,
        "p_value": 2 * stdtr(fit.degrees, -abs(fit.estimates) / fit.std_errors),
        "df": fit.degrees,
    }
    spreads = [
        f"{' '.join(filter(None, (one.group, one.term)))} {one.std_dev:.3g}" for one in fit.spreads
    ]
    rows = pl.DataFrame(figures).with_columns(
        df=pl.when(pl.col("df").is_finite()).then("df"),
        n=pl.lit(len(sample.clusters[0]), pl.Int64),
        response=pl.lit(formula.response.label),
        model_kind=pl.lit(fit.model),
        method=pl.lit(fit.method),
        random_effects=pl.lit("; ".join(spreads) or None, pl.String),
    )
    return rows.fill_nan(None)
