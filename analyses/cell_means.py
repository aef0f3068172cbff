"""The means of a design's cells and their effects, by the macro that gives every other interval over items."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl
from scipy.special import stdtr

from agreebase.database.results import fetch
from agreebase.database.sqltext import empty_database

_ROUNDING = 1e-10
"""A figure this small beside the means is what floating point leaves of 0."""
_SQL = """
with observations as (select *, '' as measure, $is_share as is_share from parts inner join counts using (design_cell))
select estimate, low, high, std_error, df, n, n_clusters from agreebase_estimates('observations') order by cell_id
"""


class Part(NamedTuple):
    """One cell's place in an estimate, which is the mean over strata of the signed sum of the arms."""

    design_cell: int
    stratum: int = 0
    arm: int = 0
    sign: int = 1


class Inference(NamedTuple):
    estimate: float | None
    ci_low: float | None = None
    ci_high: float | None = None
    p_value: float | None = None
    n: int = 0
    n_clusters: int = 0
    note: str | None = None
    """Why a figure is missing."""


def infer(
    counts: pl.DataFrame, estimates: Sequence[Sequence[Part]], *, is_accuracy: bool
) -> list[Inference]:
    """`counts` has a row for each `cluster_id` in each `design_cell`: its `n` items, and the `total` of their figures.

    With one item of each cell in each cluster, the test of a margin is the paired t-test. Between clusters, its
    variance is Welch's.
    """
    rows = [(number, *part) for number, parts in enumerate(estimates) for part in parts]
    with empty_database().cursor() as connection:
        connection.register(
            "parts", pl.DataFrame(rows, ["cell_id", *Part._fields], orient="row").to_arrow()
        )
        connection.register("counts", counts.to_arrow())
        found = fetch(connection, _SQL, {"is_share": is_accuracy})
    rounding = _ROUNDING * max(
        1.0, counts.select((pl.col("total") / pl.col("n")).abs().max()).item()
    )
    inferences = []
    for parts, (value, low, high, error, df, n, n_clusters) in zip(
        estimates, found.rows(), strict=True
    ):
        bare = Inference(value if abs(value) > rounding else 0.0, n=n, n_clusters=n_clusters)
        if low is None:
            inferences.append(bare._replace(note="no interval: a cell has only one frame"))
        elif not is_accuracy and error <= rounding:
            inferences.append(bare._replace(note="no interval: every frame gives the same figure"))
        else:
            p_value = float(2 * stdtr(df, -abs(value) / error)) if len(parts) > 1 else None
            inferences.append(bare._replace(ci_low=low, ci_high=high, p_value=p_value))
    return inferences
