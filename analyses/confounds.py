"""Confounds that a slice's rows show: attractors with distance, value or recovery, and errors with unknown words."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from agreebase.analyses.selection import Selection
from agreebase.analyses.studies import Study
from agreebase.database.sqltext import internal_sql, literal

_FEWEST_ITEMS = 5
_STANDARD_ERRORS = 2.5
_MOST_LEVELS = 20
_LAST_VALUE = "max(predictions.value) over (partition by predictions.dataset, predictions.phenomenon, predictions.feature)"
_ONE_ROW_AN_ITEM = (
    "qualify row_number() over (partition by predictions.run, predictions.item_id "
    "order by predictions.condition != 'none', predictions.condition) = 1"
)


class _Nuisance(NamedTuple):
    """Something that may go with a column that the rows are grouped by."""

    column: str
    sql: str
    least_difference: float
    """A smaller one is passed over, however sure it is."""
    figure: str
    number_format: str
    remedy: str | None = None


_DISTANCE = _Nuisance("distance", "abs(distance)", 1.0, "the mean distance", ".1f")
_VALUE = _Nuisance(
    "value",
    f"predictions.value = {_LAST_VALUE}",
    0.15,
    "the share of one of the values",
    ".0%",
    "To tell them apart, add value to the columns.",
)
_ATTRACTORS = _Nuisance(
    "n_attractors",
    "n_attractors > 0",
    0.15,
    "the share of items with an attractor",
    ".0%",
    '--where "n_attractors = 0" leaves those out.',
)
_RECOVERY = _Nuisance(
    "is_recovered",
    "predictions.is_recovered",
    0.15,
    "the share of recovered items",
    ".0%",
    '--where "not is_recovered" leaves those out.',
)
_LEAST_ERRORS = 0.05


class _Group(NamedTuple):
    level: str
    n: int
    mean: float
    variance: float


class _Check(NamedTuple):
    """Whether the levels of `by` differ in `measured` by at least `least`."""

    by: str
    measured: str
    least: float


_Found = dict[Study, tuple[_Group, _Group]]
"""For each study that has them: the fullest two levels that differ, the lower first."""


def find_confounds(selection: Selection, margin: str, *, is_balanced: bool) -> Iterator[str]:
    """Sentences on what goes with the columns that the rows are grouped by, and is not grouped by too.

    `margin` is SQL for a row's. With `is_balanced`, the result has figures that weigh the values equally.
    """
    suspects = [
        (name, own) for name, own in _suspects(selection) if not (is_balanced and own is _VALUE)
    ]
    checks = [
        _Check(selection.columns[name], own.sql, own.least_difference) for name, own in suspects
    ]
    has_unknown = selection.warehouse.query(
        "select exists (from scores where n_unknown > 0)"
    ).item()
    if (
        has_unknown
        and not selection.reads("n_unknown")
        and "n_unknown" not in selection.filtered_by
    ):
        checks.append(_Check("n_unknown > 0", f"{margin} <= 0", _LEAST_ERRORS))
    findings = _differing(selection, checks)
    for (name, own), found in zip(suspects, findings, strict=False):
        for study, groups in {
            study[1:]: (study, groups) for study, groups in found.items()
        }.values():
            figures = " and ".join(
                f"{group.mean:{own.number_format}} for {group.level}" for group in groups
            )
            remedy = own.remedy or _remedy_for_distance(selection, name, study, groups)
            yield (
                f"In {', '.join(filter(None, study[1:]))}, {name} is confounded with {own.column}: "
                f"{own.figure} is {figures}. {remedy}"
            )
    for found in findings[len(suspects) :]:
        for study, (low, high) in found.items():
            if high.level == "true":
                yield (
                    f"{study}: errors are confounded with unknown words. It is wrong on {high.mean:.0%} of the "
                    f"{high.n:,} items that have one, and on {low.mean:.0%} of the others. "
                    '--where "n_unknown = 0" leaves those out.'
                )


def _remedy_for_distance(
    selection: Selection, name: str, study: Study, groups: Sequence[_Group]
) -> str:
    """The cut of the distances that leaves most items in the emptiest of the two levels' four cells."""
    levels = ", ".join(literal(group.level) for group in groups)
    sql = internal_sql(
        "distance_cut",
        level=selection.columns[name],
        levels=levels,
        source=selection.source,
        study=study.sql(),
    )
    for cut, n_in_emptiest in selection.warehouse.query(sql).rows():
        if n_in_emptiest >= _FEWEST_ITEMS:
            return f'To tell them apart, add "bins(abs(distance), {cut})" to the columns.'
    return "Too few items are alike in distance to tell them apart."


def _suspects(selection: Selection) -> Iterator[tuple[str, _Nuisance]]:
    for name, mentioned in selection.mentions.items():
        nuisances = [_DISTANCE, _VALUE, _RECOVERY] * (
            "n_attractors" in mentioned or "attract" in name.lower()
        )
        nuisances += [_ATTRACTORS] * bool(mentioned & {"distance", "value"})
        yield from (
            (name, own)
            for own in nuisances
            if not selection.reads(own.column) and own.column not in selection.filtered_by
        )


def _differing(selection: Selection, checks: Sequence[_Check]) -> list[_Found]:
    """One pass over the rows serves all the checks."""
    if not checks:
        return []
    sql = internal_sql(
        "confound",
        source=selection.source,
        levels=", ".join(f"({check.by})::varchar" for check in checks),
        measures=", ".join(f"({check.measured})::double" for check in checks),
        one_row_an_item=_ONE_ROW_AN_ITEM * selection.reads("condition"),
    )
    found: list[_Found] = [{} for _ in checks]
    for (at, *study), rows in selection.warehouse.query(sql).group_by(
        "place", *Study._fields, maintain_order=True
    ):
        rows = rows.filter(pl.col("n") >= _FEWEST_ITEMS).sort(
            "n", descending=True, maintain_order=True
        )
        groups = [_Group(*row) for row in rows.head(_MOST_LEVELS).select(_Group._fields).rows()]
        if pairs := [
            (low, high) for low in groups for high in groups if _differ(low, high, checks[at].least)
        ]:
            found[at][Study(*study)] = max(pairs, key=lambda pair: min(pair[0].n, pair[1].n))
    return found


def _differ(low: _Group, high: _Group, least: float) -> bool:
    """Each group's variance is taken as at least the pooled one, since a small group may have none by chance."""
    pooled = (low.n * low.variance + high.n * high.variance) / (low.n + high.n)
    error = math.sqrt(sum(max(own.variance, pooled) / own.n for own in (low, high)))
    return high.mean - low.mean >= max(least, _STANDARD_ERRORS * error)
