"""The confounds that the rows of a slice or a contrast show.

Attractors may go with distance, with value or with recovery; and errors may go with unknown words.
Each is told only where it is in the data: where two levels differ in it by much, and clearly.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import polars as pl

from agreebase.analyses.selection import Column, Selection
from agreebase.analyses.studies import Study
from agreebase.database.sqltext import internal_sql, literal
from agreebase.diagnostics import Diagnostic, Message, Option

_FEWEST_ITEMS = 5
_STANDARD_ERRORS = 2.5
_MOST_LEVELS = 20
_MOST_RUNS_TOLD = 6
_LEAST_DIFFERENCE_IN_ERRORS = 0.05

_LAST_VALUE = (
    "max(predictions.value) "
    "over (partition by predictions.dataset, predictions.phenomenon, predictions.feature)"
)
_ONE_ROW_AN_ITEM = (
    "qualify row_number() over (partition by predictions.run, predictions.item_id "
    "order by predictions.condition != 'none', predictions.condition) = 1"
)


class _Nuisance(NamedTuple):
    """Something that may go with a column that the rows are grouped by."""

    column: str
    code: str
    sql: str
    """What is averaged over the items of each level."""
    least_difference: float
    """A smaller one is passed over, however sure it is."""
    description: str
    number_format: str
    advice: str | None
    """None for distance, which is allowed for in place of a warning."""


_DISTANCE = _Nuisance(
    column="distance",
    code="confounded-with-distance",
    sql="abs(distance)",
    least_difference=1.0,
    description="the mean distance",
    number_format=".1f",
    advice=None,
)
_VALUE = _Nuisance(
    column="value",
    code="confounded-with-value",
    sql=f"predictions.value = {_LAST_VALUE}",
    least_difference=0.15,
    description="the share of one of the values",
    number_format=".0%",
    advice="To tell them apart, add value to the columns.",
)
_ATTRACTORS = _Nuisance(
    column="n_attractors",
    code="confounded-with-attractors",
    sql="n_attractors > 0",
    least_difference=0.15,
    description="the share of items with an attractor",
    number_format=".0%",
    advice=Message(Option("where", "n_attractors = 0"), " leaves those out."),
)
_RECOVERY = _Nuisance(
    column="is_recovered",
    code="confounded-with-recovery",
    sql="predictions.is_recovered",
    least_difference=0.15,
    description="the share of recovered items",
    number_format=".0%",
    advice=Message(Option("where", "not is_recovered"), " leaves those out."),
)


class _Check(NamedTuple):
    """Whether two levels of the SQL `by` differ in the mean of the SQL `measured`."""

    by: str
    measured: str
    least_difference: float


class _Level(NamedTuple):
    """The items of one level of a check in one study, and what was measured on them."""

    level: str
    n: int
    mean: float
    variance: float


_Differences = dict[Study, tuple[_Level, _Level]]
"""For each study that has them: the fullest two levels that differ, the lower first."""


def find_confounds(selection: Selection, margin: str, *, is_balanced: bool) -> list[Diagnostic]:
    """Return a warning of each thing that goes with a column to group by, and is not allowed for.

    Args:
        selection: The rows, with all their filters and their columns to group by.
        margin: SQL for a row's margin.
        is_balanced: Whether the result has figures that weigh the values equally. It then needs no
            warning about value.
    """
    suspects = []
    checks = []
    for column in selection.columns.values():
        for nuisance in _nuisances_of(column):
            if selection.uses(nuisance.column) or (is_balanced and nuisance is _VALUE):
                continue
            suspects.append((column, nuisance))
            checks.append(_Check(column.sql, nuisance.sql, nuisance.least_difference))

    has_unknown_words = "select exists (from scores where n_unknown > 0)"
    checks_errors = (
        not selection.uses("n_unknown") and selection.warehouse.query(has_unknown_words).item()
    )
    if checks_errors:
        checks.append(_Check("n_unknown > 0", f"{margin} <= 0", _LEAST_DIFFERENCE_IN_ERRORS))

    differences = _run_checks(selection, checks)
    in_errors = differences.pop() if checks_errors else {}
    confounds: list[Diagnostic] = []
    for (column, nuisance), found in zip(suspects, differences, strict=True):
        confounds += _confounds_of_items(selection, column, margin, nuisance, found)
    confounds += _confounds_of_errors(in_errors)
    return confounds


def _nuisances_of(column: Column) -> list[_Nuisance]:
    nuisances = []
    if "n_attractors" in column.reads or "attract" in column.name.lower():
        nuisances += [_DISTANCE, _VALUE, _RECOVERY]
    if column.reads & {"distance", "value"}:
        nuisances.append(_ATTRACTORS)
    return nuisances


def _run_checks(selection: Selection, checks: Sequence[_Check]) -> list[_Differences]:
    """Return what each check finds. One pass over the rows serves them all."""
    if not checks:
        return []
    sql = internal_sql(
        "confound",
        source=selection.source,
        levels=", ".join(f"({check.by})::varchar" for check in checks),
        measures=", ".join(f"({check.measured})::double" for check in checks),
        one_row_an_item=_ONE_ROW_AN_ITEM if selection.groups_by("condition") else "",
    )
    groups = selection.warehouse.query(sql).group_by("place", *Study._fields, maintain_order=True)

    differences: list[_Differences] = [{} for _ in checks]
    for (place, *study), rows in groups:
        fullest = (
            rows.filter(pl.col("n") >= _FEWEST_ITEMS)
            .sort("n", descending=True, maintain_order=True)
            .head(_MOST_LEVELS)
        )
        levels = [_Level(*row) for row in fullest.select(_Level._fields).rows()]
        least = checks[place].least_difference
        pairs = [(low, high) for low, high in product(levels, levels) if _differ(low, high, least)]
        if pairs:
            differences[place][Study(*study)] = max(
                pairs, key=lambda pair: min(pair[0].n, pair[1].n)
            )
    return differences


def _differ(low: _Level, high: _Level, least: float) -> bool:
    """Return whether the mean of `high` is clearly the greater, and by at least `least`."""
    # A small level may have no variance by chance, so each is given at least the pooled one.
    pooled = (low.n * low.variance + high.n * high.variance) / (low.n + high.n)
    error = math.sqrt(sum(max(level.variance, pooled) / level.n for level in (low, high)))
    return high.mean - low.mean >= max(least, _STANDARD_ERRORS * error)


def _confounds_of_items(
    selection: Selection,
    column: Column,
    margin: str,
    nuisance: _Nuisance,
    differences: _Differences,
) -> Iterator[Diagnostic]:
    # Such a confound is in the items, so one study speaks for all the runs on them.
    studies = {(study.dataset, study.phenomenon, study.feature): study for study in differences}
    for items, study in studies.items():
        levels = differences[study]
        if nuisance.advice is None:
            yield from _at_like_distance(selection, column, margin, study, levels)
            continue
        means = [f"{level.mean:{nuisance.number_format}} for {level.level}" for level in levels]
        yield Diagnostic(
            f"In {', '.join(filter(None, items))}, {column.name} is confounded with "
            f"{nuisance.column}: {nuisance.description} is {' and '.join(means)}. ",
            nuisance.advice,
            code=nuisance.code,
            severity="warning",
        )


def _at_like_distance(
    selection: Selection, column: Column, margin: str, study: Study, levels: Sequence[_Level]
) -> Iterator[Diagnostic]:
    """Yield each run's difference between two levels, within the bands that hold both."""
    near, far = levels
    sql = internal_sql(
        "within_distance",
        level=column.sql,
        near=literal(near.level),
        far=literal(far.level),
        margin=margin,
        source=selection.source,
        one_row_an_item=_ONE_ROW_AN_ITEM if selection.groups_by("condition") else "",
        items=study.sql(of_any_run=True),
    )
    rows = selection.warehouse.query(sql)
    lead = (
        f"The mean distance is {far.mean:.1f} where {column.name} is {far.level}, and "
        f"{near.mean:.1f} where it is {near.level}. "
    )
    about = replace(study.subject, runs=())
    if rows.is_empty():
        text = "No band of distance holds both, so their difference may be that of distance."
        yield Diagnostic(lead, text, code=_DISTANCE.code, severity="warning", about=about)
        return
    lines = []
    for accuracy, of_margin in (of_run.to_dicts() for of_run in rows.partition_by("run")):
        lines.append(
            f"{accuracy['run']} {_with_interval(accuracy, 100, 1)} points of accuracy and "
            f"{_with_interval(of_margin, 1, 2)} nats of margin (n = {accuracy['n_compared']:,})"
        )
    if len(lines) > _MOST_RUNS_TOLD:
        lines[_MOST_RUNS_TOLD:] = [f"and {len(lines) - _MOST_RUNS_TOLD} more runs"]
    yield Diagnostic(
        lead,
        f"Within the bands of distance that hold both, {far.level} minus {near.level} is: "
        f"{'; '.join(lines)}.",
        code="effect-within-distance",
        about=about,
    )


def _with_interval(row: Mapping[str, float], scale: int, decimals: int) -> str:
    widest = 1 if row["is_share"] else math.inf
    figures = [row["effect"], max(row["effect_low"], -widest), min(row["effect_high"], widest)]
    return "{} [{}, {}]".format(*(f"{scale * figure:+.{decimals}f}" for figure in figures))


def _confounds_of_errors(differences: _Differences) -> Iterator[Diagnostic]:
    for study, (low, high) in differences.items():
        if high.level == "true":  # The items that have an unknown word are the more often wrong.
            yield Diagnostic(
                f"errors are confounded with unknown words. It is wrong on {high.mean:.0%} of the "
                f"{high.n:,} items that have one, and on {low.mean:.0%} of the others. ",
                Option("where", "n_unknown = 0"),
                " leaves those out.",
                code="confounded-with-unknown-words",
                severity="warning",
                about=study.subject,
            )
