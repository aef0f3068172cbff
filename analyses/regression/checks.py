"""Models that have no estimates. A fitting routine would give numbers for most of them."""

import numpy as np
from scipy.optimize import linprog

from agreebase.analyses.regression.design import Codes, Design, Floats, Values, is_factor
from agreebase.analyses.regression.formula import Formula, RandomTerm, label_of
from agreebase.errors import AgreebaseError

_COLLINEAR = 1e-7
"""Of a column's length. With less than this left beside the earlier columns, it is made of them."""
_MOST_SHARE_OF_SINGLE_ROWS = 0.9
_NEGLIGIBLE = 1e-6


def require_independent_columns(design: Design) -> None:
    """Refuse a design in which a column is a sum of multiples of others, and name their terms."""
    n_rows, n_columns = design.matrix.shape
    if n_rows <= n_columns:
        raise AgreebaseError(
            f"{n_rows:,} rows are too few for {n_columns:,} coefficients.", code="too-few-rows"
        )
    _, triangle = np.linalg.qr(design.matrix / design.sizes / np.sqrt(n_rows))
    dependent = np.flatnonzero(abs(triangle.diagonal()) < _COLLINEAR)
    if not dependent.size:
        return
    first = dependent[0]
    weights = np.linalg.solve(triangle[:first, :first], triangle[:first, first])
    sources = _terms_with_weight(design, weights)
    cause = f"follows from {', '.join(sources)}" if sources else "is 0 in every row"
    raise AgreebaseError(
        f"The columns are collinear: {design.labels[first]} {cause}. Two variables say the same, "
        "or some combination of levels has no rows. Remove a term, or merge levels.",
        code="collinear-columns",
    )


def _terms_with_weight(design: Design, weights: Floats) -> list[str]:
    chosen = np.flatnonzero(abs(weights) > _NEGLIGIBLE)
    return list(dict.fromkeys(design.terms[column] for column in chosen))


def require_residuals(design: Design, outcomes: Floats) -> None:
    """Refuse a linear model that leaves no error, from which to tell its uncertainty."""
    matrix = design.matrix / design.sizes
    residuals = outcomes - matrix @ np.linalg.lstsq(matrix, outcomes)[0]
    if np.linalg.norm(residuals) < 1e-10 * np.linalg.norm(outcomes):
        raise AgreebaseError("The terms give the response exactly.", code="perfect-fit")


def require_overlap(design: Design, outcomes: Floats, formula: Formula, values: Values) -> None:
    """Refuse a logistic model in which some coefficient would be infinite.

    That is so just if some direction of the coefficients fits no row worse and some row better,
    which a linear programme finds (Konis 2007).
    """
    signed = design.matrix / design.sizes * (2 * outcomes - 1)[:, None]
    distinct = np.unique(signed, axis=0)
    direction = linprog(
        -distinct.sum(axis=0), A_ub=-distinct, b_ub=np.zeros(len(distinct)), bounds=(-1, 1)
    ).x
    is_separated = signed @ direction > _NEGLIGIBLE
    if not is_separated.any():
        return
    shared = []
    for variable in formula.predictors:
        levels = values[variable].filter(is_separated).unique()
        if is_factor(variable, values[variable]) and len(levels) == 1:
            shared.append(f"{variable.label} is {levels.cast(str).item()}")
    where = f", in which {' and '.join(shared)}" if shared else ""
    raise AgreebaseError(
        f"There is separation: {formula.response.label} is predicted without an error in "
        f"{is_separated.sum():,} rows{where}, as at a ceiling. So there is no finite estimate of "
        f"{', '.join(_terms_with_weight(design, direction))}. Fit a graded response such as "
        "margin, or remove a term.",
        code="separation",
    )


def require_groups(random: RandomTerm, groups: Codes, slopes: Design, *, is_linear: bool) -> None:
    """Refuse a random term whose variance these rows cannot tell.

    Args:
        random: The term.
        groups: (row,) Each row's group, from 0.
        slopes: The term's columns, the intercept first.
        is_linear: Whether the model has a residual variance, which the term must be told from.
    """
    sizes = np.bincount(groups)
    n_single = (sizes == 1).sum()
    name = label_of(random.group)
    if len(sizes) == 1:
        raise AgreebaseError(f"{random} has only one group. Remove it.", code="one-group")
    if n_single >= _MOST_SHARE_OF_SINGLE_ROWS * len(sizes):
        raise AgreebaseError(
            f"{n_single:,} of the {len(sizes):,} groups of {random} are single rows, so its "
            "variance cannot be told from noise. Remove it.",
            code="groups-of-single-rows",
        )
    _, first_rows = np.unique(groups, return_index=True)
    varies = (slopes.matrix != slopes.matrix[first_rows][groups]).any(axis=0)
    for term, does_vary in zip(slopes.terms[1:], varies[1:], strict=True):
        if not does_vary:
            raise AgreebaseError(
                f"{term} never varies within one {name}, so it has no slope there. Remove it "
                f"from {random}.",
                code="slope-between-groups",
            )
    n_effects = len(sizes) * len(slopes.labels)
    if n_effects + is_linear > len(groups):
        raise AgreebaseError(
            f"{random} has {n_effects:,} effects, and {len(groups):,} rows cannot tell them from "
            "noise. Remove a slope, the highest interaction first.",
            code="too-many-random-effects",
        )
    require_independent_columns(slopes)
