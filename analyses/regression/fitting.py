"""One model on one study's rows. The library glmm fits it, and is given only numbered columns.

A linear mixed model is fitted by REML and a logistic one by Laplace's approximation, as in lme4.

glmm was chosen as the closest to lme4 1.1-31 on six crossed models, linear and logistic. Two were
of distilgpt2 on UD English-EWT (the logistic one of `margin > 3`). Four were of 2,000 simulated
rows, two of them with a slope. These were each library's worst differences:

    library                                                      estimate (in SEs)   SE
    glmm 0.6.2                                                   0.01                2.2%
    mixedlm 1.3.0                                                0.01                16%
    gpboost 1.8.0, uncorrelated slopes                           0.18                28%
    lme-python 0.2.7                                             0.83                18%
    statsmodels 0.15.0, uncorrelated slopes, variational Bayes   0.84                79%
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from agreebase.analyses.regression import checks
from agreebase.analyses.regression.design import (
    Codes,
    Design,
    Floats,
    Values,
    design_of,
    group_codes,
    numbers_of,
)
from agreebase.analyses.regression.formula import Formula, RandomTerm, label_of
from agreebase.analyses.regression.robust import robust_errors
from agreebase.diagnostics import Diagnostic
from agreebase.errors import AgreebaseError

_UNSOUND = ("pirls_exhausted", "precision_limited", "se_unavailable", "variance_at_limit")
"""The warnings of glmm that leave no number to trust, though it says that the fit converged."""
_MOST_LOG_ODDS = 5
"""With groups at ceiling, Laplace's approximation has a false optimum at a deviation above this."""
_QUADRATURE_NODES = 25
_MOST_EFFECTS_FOR_QUADRATURE = 3
_SINGULAR = 1e-3
"""A standard deviation counts as 0 below this share of the residual one, or of one log-odds."""
_FEW_GROUPS = 5
_FEW_OUTCOMES_A_COEFFICIENT = 5
_SHARE_OF_CLUSTERS_THAT_MATTERS = 0.75
"""With fewer clusters than this for each row, a mixed model must allow for them."""


class Spread(NamedTuple):
    """The standard deviation of a random effect, or of the residuals, which have no groups."""

    group: str
    term: str | None
    std_dev: float
    n_groups: int | None


@dataclass
class Fit:
    """A fitted model.

    Attributes:
        model: `linear` or `logistic`.
        labels: The coefficients' names.
        estimates: (coefficient,)
        std_errors: (coefficient,) NaN where it cannot be told.
        degrees: (coefficient,) Of freedom, for Student's t. They are infinite for a z test.
        method: How it was fitted and tested, in words.
        spreads: Those of its random effects.
        diagnostics: What bears on how it may be read.
    """

    model: str
    labels: list[str]
    estimates: Floats
    std_errors: Floats
    degrees: Floats
    method: str
    spreads: list[Spread] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)


class _Grouping(NamedTuple):
    random: RandomTerm
    groups: Codes
    slopes: Design
    fixed_columns: list[int]

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1


def fit_model(formula: Formula, values: Values, clusters: Sequence[pl.Series]) -> Fit:
    """Fit a model, or refuse it. It is logistic if the response is true or false, or 0 or 1.

    Args:
        formula: The model.
        values: Each of its variables, with no null.
        clusters: One or two ways in which the rows are not independent.
    """
    return _Model(formula, values, clusters).fit()


class _Model:
    def __init__(self, formula: Formula, values: Values, clusters: Sequence[pl.Series]) -> None:
        response = values[formula.response]
        if response.is_empty():
            raise AgreebaseError("No row is left to fit.", code="too-few-rows")
        self._outcomes = numbers_of(formula.response, response)
        if response.n_unique() == 1:
            raise AgreebaseError(
                f"{formula.response.label} is {response.cast(pl.String)[0]} in all "
                f"{len(response):,} rows, so there is nothing to explain.",
                code="separation" if response.dtype == pl.Boolean else "constant-response",
            )
        self._is_linear = not np.isin(self._outcomes, (0, 1)).all()
        self._name = "linear" if self._is_linear else "logistic"
        self._clusters = clusters
        self._design = design_of(formula.terms, values)
        checks.require_independent_columns(self._design)
        self._groupings = []
        for random in formula.random:
            groups = group_codes([values[variable] for variable in random.group])
            slopes = design_of(random.terms, values)
            checks.require_groups(random, groups, slopes, is_linear=self._is_linear)
            columns = _fixed_columns(random, slopes, self._design)
            self._groupings.append(_Grouping(random, groups, slopes, columns))
        if self._is_linear:
            checks.require_residuals(self._design, self._outcomes)
        else:
            checks.require_overlap(self._design, self._outcomes, formula, values)

    def fit(self) -> Fit:
        fit = self._mixed() if self._groupings else self._robust()
        n_rarer = int(min(self._outcomes.sum(), (1 - self._outcomes).sum()))
        if not self._is_linear and n_rarer < _FEW_OUTCOMES_A_COEFFICIENT * len(fit.labels):
            fit.diagnostics.append(
                _warning(
                    f"Only {n_rarer:,} rows have the rarer outcome, for {len(fit.labels)} "
                    "coefficients, so the tests are rough. A graded response says more.",
                    "few-outcomes",
                )
            )
        return fit

    def _call_library(self, n_nodes: int = 1) -> Any:
        """Return glmm's fit, on columns that are all of one size."""
        try:
            import glmm
        except ModuleNotFoundError as error:
            raise AgreebaseError(
                "Fitting needs glmm, which on Linux for ARM is built from its source. Install "
                "Rust, and run: pip install 'glmm<0.7'",
                code="glmm-not-installed",
            ) from error

        scaled = self._design.matrix / self._design.sizes
        fixed = {f"x{number}": column for number, column in enumerate(scaled.T)}
        data: dict[str, Any] = {"y": self._outcomes, **fixed}
        terms = ["0", *fixed]
        for number, grouping in enumerate(self._groupings):
            slopes = [f"x{column}" for column in grouping.fixed_columns]
            data[f"g{number}"] = grouping.groups.astype(str).tolist()
            terms.append(f"({' + '.join(['1', *slopes])} | g{number})")
        family = "gaussian" if self._is_linear else "binomial"
        with warnings.catch_warnings(action="ignore", category=glmm.DiagnosticWarning):
            return glmm.fit(data, f"y ~ {' + '.join(terms)}", family, nagq=n_nodes)

    def _require_converged(self, fitted: Any) -> None:
        faults = [
            warning["title"].lower()
            for warning in fitted.warnings
            if warning["tier"] == "severe" or warning["kind"] in _UNSOUND
        ]
        if faults or not fitted.converged or not np.isfinite([fitted.beta, fitted.se]).all():
            cause = f" ({'; '.join(faults)})" if faults else ""
            raise AgreebaseError(
                f"The fit did not converge{cause}. Remove a random slope or a term, or centre the "
                "covariates with center().",
                code="not-converged",
            )

    def _robust(self) -> Fit:
        fitted = self._call_library()
        self._require_converged(fitted)
        matrix = self._design.matrix
        means = np.asarray(fitted.fitted)
        residuals = self._outcomes - means
        if not self._is_linear:
            deviations = np.sqrt((means * (1 - means)).clip(1e-12))
            matrix = matrix * deviations[:, None]
            residuals = residuals / deviations

        ways = [group_codes([clusters]) for clusters in self._clusters]
        std_errors, degrees = robust_errors(matrix, residuals, ways[0])
        counted = f"{ways[0].max() + 1:,} clusters"
        if len(ways) == 2:
            # Cameron, Gelbach and Miller (2011), but never less than by either way alone.
            second, second_degrees = robust_errors(matrix, residuals, ways[1])
            both, _ = robust_errors(matrix, residuals, group_codes(self._clusters))
            summed = std_errors**2 + second**2 - both**2
            std_errors = np.sqrt(np.max([summed, std_errors**2, second**2], axis=0))
            degrees = np.minimum(degrees, second_degrees)
            counted += f" and {ways[1].max() + 1:,} participants"
        method = f"errors robust over {counted} (CR2), t tests with Bell and McCaffrey's df"
        estimates = fitted.beta / self._design.sizes
        fit = Fit(self._name, self._design.labels, estimates, std_errors, degrees, method)
        untested = dict.fromkeys(np.array(self._design.terms)[np.isnan(std_errors)])
        if untested:
            text = f"{', '.join(untested)}: what rests on a single cluster has no interval."
            fit.diagnostics.append(_warning(text, "single-cluster"))
        return fit

    def _mixed(self) -> Fit:
        fitted = self._call_library()
        diagnostics = []
        method = "Laplace's approximation, Wald z tests"
        if self._is_linear:
            method = "REML, t tests with Satterthwaite's df"
        elif self._runaways(fitted) and self._takes_quadrature():
            fitted = self._call_library(_QUADRATURE_NODES)
            method = "adaptive quadrature, Wald z tests"
            text = (
                "Too many groups are at ceiling for Laplace's approximation, which is lme4's "
                f"default. This fit is as with nAGQ = {_QUADRATURE_NODES}."
            )
            diagnostics.append(Diagnostic(text, code="fitted-by-quadrature"))
        if not self._is_linear and fitted.nagq == 1:
            self._refuse_runaways(fitted)
        self._require_converged(fitted)
        if self._is_linear and fitted.df_method != "satterthwaite":
            method = "REML, Wald z tests, since Satterthwaite's df cannot be computed"

        sizes = self._design.sizes
        return Fit(
            model=self._name,
            labels=self._design.labels,
            estimates=fitted.beta / sizes,
            std_errors=fitted.se / sizes,
            degrees=np.nan_to_num(fitted.coef_df, nan=np.inf, posinf=np.inf),
            method=method,
            spreads=list(self._spreads(fitted)),
            diagnostics=[*diagnostics, *self._singularities(fitted), *self._doubts_on_groups()],
        )

    def _takes_quadrature(self) -> bool:
        first, *others = self._groupings
        return not others and len(first.slopes.labels) <= _MOST_EFFECTS_FOR_QUADRATURE

    def _runaways(self, fitted: Any) -> dict[RandomTerm, float]:
        """Return the terms that move a typical row by absurdly many log-odds, and by how many."""
        runaways = {}
        for grouping, covariance in zip(self._groupings, _covariances(fitted), strict=False):
            columns = grouping.slopes.matrix / grouping.slopes.sizes
            deviation = np.sqrt(((columns @ covariance) * columns).sum(axis=1).mean())
            if deviation > _MOST_LOG_ODDS:
                runaways[grouping.random] = float(deviation)
        return runaways

    def _refuse_runaways(self, fitted: Any) -> None:
        runaways = self._runaways(fitted)
        if runaways:
            listed = " and ".join(f"{size:.0f} for {term}" for term, size in runaways.items())
            raise AgreebaseError(
                f"Nearly all the groups are at ceiling, and the fit runs off to a standard "
                f"deviation in log-odds of {listed}. Keep one random term, or fit a graded "
                "response such as margin.",
                code="groups-at-ceiling",
            )

    def _spreads(self, fitted: Any) -> Iterator[Spread]:
        for grouping, covariance in zip(self._groupings, _covariances(fitted), strict=True):
            deviations = np.sqrt(covariance.diagonal()) / grouping.slopes.sizes
            group = label_of(grouping.random.group)
            for label, deviation in zip(grouping.slopes.labels, deviations, strict=True):
                yield Spread(group, label, float(deviation), grouping.n_groups)
        if self._is_linear:
            yield Spread("residual", None, float(np.sqrt(fitted.dispersion)), None)

    def _singularities(self, fitted: Any) -> Iterator[Diagnostic]:
        least = _SINGULAR**2 * fitted.dispersion
        for grouping, covariance in zip(self._groupings, _covariances(fitted), strict=True):
            if np.linalg.eigvalsh(covariance)[0] > least:
                continue
            constant = np.array(grouping.slopes.labels)[covariance.diagonal() <= least]
            cause = "its effects are perfectly correlated"
            if constant.size:
                cause = f"the variance of {', '.join(constant)} is 0"
            yield _warning(
                f"The fit is singular in {grouping.random}: {cause}. These rows do not support "
                "so rich a term.",
                "singular-fit",
            )

    def _doubts_on_groups(self) -> Iterator[Diagnostic]:
        for grouping in self._groupings:
            if grouping.n_groups < _FEW_GROUPS:
                text = f"{grouping.random} has only {grouping.n_groups} groups to tell a variance."
                yield _warning(text, "few-groups")
        for clusters in self._clusters:
            n_clusters = clusters.n_unique()
            if n_clusters > _SHARE_OF_CLUSTERS_THAT_MATTERS * len(clusters):
                continue
            if not any(_are_alike(clusters, one.groups) for one in self._groupings):
                yield _warning(
                    f"The {len(clusters):,} rows are not independent within {n_clusters:,} "
                    f"clusters, and no random term has those. Add (1|{clusters.name}).",
                    "clusters-not-modelled",
                )


def _are_alike(clusters: pl.Series, groups: Codes) -> bool:
    """Return whether some groups are these clusters, or nearly."""
    n_pairs = group_codes([clusters, pl.Series(groups)]).max() + 1
    return bool(
        min(clusters.n_unique(), groups.max() + 1) > _SHARE_OF_CLUSTERS_THAT_MATTERS * n_pairs
    )


def _fixed_columns(random: RandomTerm, slopes: Design, fixed: Design) -> list[int]:
    """Return the fixed column of each slope. With none, a slope's mean would be held at 0."""
    columns = []
    for term, slope in zip(slopes.terms[1:], slopes.matrix.T[1:], strict=True):
        matches = [np.allclose(slope, column, rtol=1e-12, atol=0) for column in fixed.matrix.T]
        if not any(matches):
            raise AgreebaseError(
                f"{random} has a slope of {term}, which must also be a fixed term, coded alike.",
                code="slope-without-fixed-term",
            )
        columns.append(matches.index(True))
    return columns


def _covariances(fitted: Any) -> Iterator[Floats]:
    """Yield each random term's covariance. glmm gives its lower triangle, column by column."""
    for (_, terms), packed in zip(fitted.re_groups, fitted.varcorr, strict=False):
        covariance = np.zeros((len(terms), len(terms)))
        rows, columns = np.triu_indices(len(terms))
        covariance[rows, columns] = packed
        covariance[columns, rows] = packed
        yield covariance


def _warning(text: str, code: str) -> Diagnostic:
    return Diagnostic(text, code=code, severity="warning")
