"""Terms as the columns of a matrix.

Factors are sum-coded, as by R's `contr.sum`. The column `value[Plur]` is 1 for that level, -1 for
the last level and 0 for the others, so its coefficient is that level's distance from the mean of
the levels. With two levels, that is half their difference.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

from agreebase.analyses.regression.formula import Term, label_of
from agreebase.analyses.regression.variables import Variable
from agreebase.analyses.slices import levels_in_order
from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError

Floats: TypeAlias = npt.NDArray[np.float64]
Codes: TypeAlias = npt.NDArray[np.intp]
Values: TypeAlias = Mapping[Variable, pl.Series]

_MOST_COLUMNS = 300


class Design(NamedTuple):
    """A design matrix.

    Attributes:
        matrix: (row, column)
        labels: Each column's name.
        terms: The name of each column's term.
    """

    matrix: Floats
    labels: list[str]
    terms: list[str]

    @property
    def sizes(self) -> Floats:
        """(column,) Each column's root mean square, or 1 if it is all zero."""
        sizes = np.sqrt((self.matrix**2).mean(axis=0))
        return np.where(sizes > 0, sizes, 1)


def is_factor(variable: Variable, values: pl.Series) -> bool:
    """Return whether a variable has levels. Numbers do only within `factor()`."""
    if variable.coding == "plain":
        return not values.dtype.is_numeric()
    return variable.coding == "factor"


def numbers_of(variable: Variable, values: pl.Series) -> Floats:
    """Return a variable that is no factor, centred or standardised if the formula says so."""
    if not (values.dtype.is_numeric() or values.dtype == pl.Boolean):
        raise AgreebaseError(
            f"{variable.label} must be a number, or true or false. A level can be tested, as in "
            "I(value == 'Plur').",
            code="not-a-number",
        )
    numbers = values.cast(pl.Float64).to_numpy()
    n_undefined = (~np.isfinite(numbers)).sum()
    if n_undefined:
        raise AgreebaseError(
            f"{variable.label} is infinite or undefined in {n_undefined:,} rows, as the logarithm "
            "of 0 is. Change it, as in log(abs(x) + 1), or leave those out with ",
            Option("where"),
            ".",
            code="undefined-value",
        )
    if variable.coding in ("center", "scale"):
        numbers = numbers - numbers.mean()
    if variable.coding == "scale" and values.n_unique() > 1:
        numbers = numbers / numbers.std(ddof=1)
    return numbers


def levels_of(values: pl.Series) -> tuple[list[str], Codes]:
    """Return a factor's levels in order, with true before false, and each row's place in them."""
    if values.dtype in (pl.Categorical, pl.Enum):
        values = values.cast(pl.String)
    in_order = pl.Series(levels_in_order(values.to_frame(), values.name), dtype=values.dtype)
    if values.dtype == pl.Boolean:
        in_order = in_order.reverse()
    levels = in_order.cast(pl.String).to_list()
    places = values.cast(pl.String).replace_strict(levels, range(len(levels)))
    return levels, places.to_numpy().astype(np.intp)


def group_codes(columns: Sequence[pl.Series]) -> Codes:
    """Number the groups of rows that agree in all these columns, from 0."""
    frame = pl.DataFrame({str(number): column for number, column in enumerate(columns)})
    ranks = frame.select(pl.struct(pl.all()).rank("dense")).to_series()
    return ranks.to_numpy().astype(np.intp) - 1


def design_of(terms: Sequence[Term], values: Values) -> Design:
    """Return the columns of these terms, which have main effects before interactions."""
    n_rows = len(next(iter(values.values())))
    columns: list[Floats] = []
    labels = []
    term_labels = []
    for index, term in enumerate(terms):
        _require_sound(term, values, len(columns))
        parts = [_columns_of(variable, term, terms[:index], values) for variable in term]
        for chosen in product(*(part.items() for part in parts)):
            columns.append(math.prod((column for _, column in chosen), start=np.ones(n_rows)))
            labels.append(":".join(name for name, _ in chosen) or label_of(term))
            term_labels.append(label_of(term))
    return Design(np.column_stack(columns), labels, term_labels)


def _require_sound(term: Term, values: Values, n_columns: int) -> None:
    """Refuse a variable that never varies, and a term with too many cells."""
    n_cells = 1
    for variable in term:
        column = values[variable]
        if column.dtype.is_nested():
            raise AgreebaseError(f"{variable.label} is a list or a map.", code="not-a-number")
        if not is_factor(variable, column):
            numbers_of(variable, column)
        if column.n_unique() == 1:
            raise AgreebaseError(
                f"{variable.label} is {column.cast(pl.String)[0]} in all {len(column):,} rows, so "
                "it has no effect to estimate.",
                code="constant-predictor",
            )
        if is_factor(variable, column):
            n_cells *= column.n_unique()
    if n_columns + n_cells > _MOST_COLUMNS:
        raise AgreebaseError(
            f"{label_of(term)} has {n_cells:,} levels, and a model has at most {_MOST_COLUMNS} "
            "coefficients. A factor with many levels is a random term, as in (1|target_lemma).",
            code="too-many-coefficients",
        )


def _columns_of(
    variable: Variable, term: Term, earlier: Sequence[Term], values: Values
) -> dict[str, Floats]:
    """Return a variable's columns within a term, by their names."""
    if not is_factor(variable, values[variable]):
        return {variable.label: numbers_of(variable, values[variable])}
    levels, places = levels_of(values[variable])
    indicators = [(places == place).astype(np.float64) for place in range(len(levels))]
    if not _is_spanned(set(term) - {variable}, earlier, values):
        # As in a / b, or with no intercept: each level has a coefficient of its own.
        names = [f"{variable.label}={level}" for level in levels]
        return dict(zip(names, indicators, strict=True))
    return {
        f"{variable.label}[{level}]": indicator - indicators[-1]
        for level, indicator in zip(levels[:-1], indicators[:-1], strict=True)
    }


def _is_spanned(variables: set[Variable], earlier: Sequence[Term], values: Values) -> bool:
    """Return whether the earlier terms hold the product of these variables."""
    return any(
        variables <= set(term) and all(is_factor(one, values[one]) for one in set(term) - variables)
        for term in earlier
    )
