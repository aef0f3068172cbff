"""The means of a design's cells, and its main effects and interactions.

Each estimate is a signed sum of cell means. In a design a x b with two levels of each, the effect
of a is the mean, over the levels of b (the strata), of a's second level less its first (the arms).
The intervals come from the SQL macro that gives every other interval over items.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import stdtr

from agreebase.database.rows import fetch
from agreebase.database.sqltext import empty_database, unquoted
from agreebase.diagnostics import Subject
from agreebase.errors import AgreebaseError

MOST_CELLS = 400
_MOST_NUMBERS = 50_000_000
"""Each cluster of each cell may take part in as many effects as there are cells."""
_ROUNDING = 1e-10
"""A figure this small beside the means is what floating point leaves of 0."""
_ESTIMATES = """
with observations as (
    select *, '' as measure, $is_share as is_share from parts inner join counts using (design_cell)
)
select estimate, low, high, std_error, df, n, n_clusters
from agreebase_estimates('observations')
order by cell_id
"""


class Part(NamedTuple):
    """One cell's place in an estimate, which is the mean over strata of the signed sum of arms."""

    design_cell: int
    stratum: int = 0
    arm: int = 0
    sign: int = 1


class Inference(NamedTuple):
    """An estimate with its 95% interval and its test. `note` says why a figure is missing."""

    estimate: float | None
    ci_low: float | None = None
    ci_high: float | None = None
    p_value: float | None = None
    n: int = 0
    n_clusters: int = 0
    note: str | None = None


def infer(
    counts: pl.DataFrame, estimates: Sequence[Sequence[Part]], *, is_accuracy: bool
) -> list[Inference]:
    """Return each estimate with its interval and, if it compares cells, its p-value.

    With one item of each cell in each cluster, the test of a margin is the paired t-test. Between
    clusters, its variance is Welch's.

    Args:
        counts: A row for each `cluster_id` in each `design_cell`, with its `n` items and the
            `total` of their figures.
        estimates: The parts of each estimate. Each of their cells must have a row in `counts`.
        is_accuracy: Whether each figure is 0 or 1.
    """
    rows: list[tuple[int, ...]] = []
    for number, parts in enumerate(estimates):
        rows += [(number, *part) for part in parts]
    all_parts = pl.DataFrame(rows, ["cell_id", *Part._fields], orient="row")
    with empty_database().cursor() as connection:
        connection.register("parts", all_parts.to_arrow())
        connection.register("counts", counts.to_arrow())
        results = fetch(connection, _ESTIMATES, {"is_share": is_accuracy})

    largest_mean = counts.select((pl.col("total") / pl.col("n")).abs().max()).item()
    rounding = _ROUNDING * max(1.0, largest_mean)
    inferences = []
    for parts, result in zip(estimates, results.rows(), strict=True):
        value, low, high, error, df, n, n_clusters = result
        bare = Inference(value if abs(value) > rounding else 0.0, n=n, n_clusters=n_clusters)
        if low is None:
            inferences.append(bare._replace(note="no interval: a cell has only one frame"))
        elif not is_accuracy and error <= rounding:
            inferences.append(bare._replace(note="no interval: every frame gives the same figure"))
        else:
            p_value = float(2 * stdtr(df, -abs(value) / error)) if len(parts) > 1 else None
            inferences.append(bare._replace(ci_low=low, ci_high=high, p_value=p_value))
    return inferences


class Term(NamedTuple):
    """A cell's mean, a main effect or an interaction. Colons join the factors and their levels.

    Attributes:
        name: Its factors, or "mean" for a cell's mean.
        level: The level of each of those factors, or of all for a cell.
        reference: The levels that those are compared with, or None for a cell's mean.
        parts: The cells that it is made from.
    """

    name: str
    level: str
    reference: str | None
    parts: list[Part]


class Cells:
    """One study's figures, as a table of cells with a dimension for each factor.

    Args:
        rows: The study's rows of `contrast_cells.sql`, without those that are left out.
        factors: The names of the factors, in the order of their numbered columns.
        references: For some factors, the level that the others are compared with.
        about: The study, for errors to name.

    Attributes:
        of_rows: The number of the cell that each row is in.
    """

    def __init__(
        self,
        rows: pl.DataFrame,
        factors: Sequence[str],
        references: Mapping[str, str],
        about: Subject,
    ) -> None:
        if rows.is_empty():
            raise AgreebaseError("nothing is left to compare.", code="all-left-out", about=about)
        self._factors = factors
        self._about = about

        references = {unquoted(factor).lower(): str(level) for factor, level in references.items()}
        self._levels: list[list[str]] = []  # Each factor's reference level comes first.
        places = []  # (factor, row): where the row's level stands among that factor's.
        for number, factor in enumerate(factors):
            column = f"factor_{number}_level"
            in_order = rows.sort(f"factor_{number}_rank")[column].unique(maintain_order=True)
            levels = self._reference_first(factor, list(in_order), references.get(factor.lower()))
            self._levels.append(levels)
            places.append(rows[column].replace_strict(levels, range(len(levels))).to_numpy())

        self._shape = tuple(len(levels) for levels in self._levels)
        self._require_few_cells(len(rows))
        self.of_rows = pl.Series(np.ravel_multi_index(places, self._shape))
        self._counts = rows.select("cluster_id", "n", "total", design_cell=self.of_rows)

    def _reference_first(self, factor: str, levels: list[str], wanted: str | None) -> list[str]:
        if len(levels) < 2:
            raise AgreebaseError(
                f"the factor {factor} has one level only, {levels[0]}.",
                code="one-level",
                about=self._about,
            )
        if wanted is None:
            return levels
        # Failing the very spelling, 2 names the level 2.0, and True names true.
        for spelling in (wanted, f"{wanted}.0", wanted.lower()):
            if spelling in levels:
                return [spelling, *(level for level in levels if level != spelling)]
        raise AgreebaseError(
            f"{factor} has no level {wanted!r}. It has: {', '.join(levels[:20])}.",
            code="unknown-level",
            about=self._about,
        )

    def _require_few_cells(self, n_rows: int) -> None:
        n_cells = math.prod(self._shape)
        most = min(MOST_CELLS, _MOST_NUMBERS // n_rows)
        if n_cells > most:
            raise AgreebaseError(
                f"these factors make {n_cells:,} cells, and the most for these data is {most}. "
                "Use fewer levels, as in quantiles(freq, 3).",
                code="too-many-cells",
                about=self._about,
            )

    def estimates(self, *, is_accuracy: bool) -> list[tuple[Term, Inference]]:
        """Return each cell's mean, then each main effect, then each interaction."""
        terms = [*self._means(), *self._effects()]
        filled = set(self._counts["design_cell"])
        empty_cells = [{part.design_cell for part in term.parts} - filled for term in terms]
        whole = [term.parts for term, empty in zip(terms, empty_cells, strict=True) if not empty]
        inferred = iter(infer(self._counts, whole, is_accuracy=is_accuracy))

        estimates = []
        for term, empty in zip(terms, empty_cells, strict=True):
            if not empty:
                inference = next(inferred)
            elif term.reference is None:
                inference = Inference(None, note="this cell is empty")
            else:
                note = f"it needs the cell {self._cell_name(min(empty))}, which is empty"
                inference = Inference(None, note=note)
            estimates.append((term, inference))
        return estimates

    def _means(self) -> Iterator[Term]:
        for cell in range(math.prod(self._shape)):
            yield Term("mean", self._cell_name(cell), None, [Part(cell)])

    def _effects(self) -> Iterator[Term]:
        n_factors = len(self._factors)
        for order in range(1, n_factors + 1):
            for factors in itertools.combinations(range(n_factors), order):
                beyond_reference = [range(1, self._shape[factor]) for factor in factors]
                for levels in itertools.product(*beyond_reference):
                    yield self._effect(dict(zip(factors, levels, strict=True)))

    def _effect(self, levels: Mapping[int, int]) -> Term:
        """Return the effect of one level of each of some factors, both given by their numbers.

        It is a difference in each of those factors, and the mean over the levels of the others.
        """
        others = [factor for factor in range(len(self._factors)) if factor not in levels]
        strata = itertools.product(*(range(self._shape[factor]) for factor in others))
        arms = list(itertools.product(*((level, 0) for level in levels.values())))
        parts = []
        for stratum, stratum_levels in enumerate(strata):
            for arm, arm_levels in enumerate(arms):
                place = dict(zip([*others, *levels], [*stratum_levels, *arm_levels], strict=True))
                index = [place[factor] for factor in sorted(place)]
                cell = int(np.ravel_multi_index(index, self._shape))
                parts.append(Part(cell, stratum, arm, sign=(-1) ** arm_levels.count(0)))
        return Term(
            name=":".join(self._factors[factor] for factor in levels),
            level=":".join(self._levels[factor][level] for factor, level in levels.items()),
            reference=":".join(self._levels[factor][0] for factor in levels),
            parts=parts,
        )

    def _cell_name(self, cell: int) -> str:
        places = np.unravel_index(cell, self._shape)
        return ":".join(levels[place] for levels, place in zip(self._levels, places, strict=True))
