"""Numbers as a reader sees them, and the columns in which queries give them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from agreebase.analyses.stats import Estimate

Row = Mapping[str, Any]
"""A row of a named query, whose file in `sql/queries` states its columns."""

Unit = Literal["share", "points", "bare points", "number", "change"]
"""These read as 95.2%, -3.1 points, -3.1, 1.25 and +1.25."""

NOT_KNOWN = "not known"


class _Notation(NamedTuple):
    scale: int
    decimals: int
    sign: str
    suffix: str


_NOTATIONS: dict[Unit, _Notation] = {
    "share": _Notation(100, 1, "", "%"),
    "points": _Notation(100, 1, "+", " points"),
    "bare points": _Notation(100, 1, "+", ""),
    "number": _Notation(1, 2, "", ""),
    "change": _Notation(1, 2, "+", ""),
}


class Statistic(NamedTuple):
    """Where a row has a figure and its 95% interval.

    Attributes:
        unit: How the figure is written.
        value: The figure's column.
        low: The column of the interval's lower end, if the figure has an interval.
        high: The column of its upper end.
        df: The column of the degrees of freedom, if the interval is Student's.
    """

    unit: Unit
    value: str
    low: str | None = None
    high: str | None = None
    df: str | None = None

    def estimate(self, row: Row) -> Estimate:
        """Return this row's figure, in the form that tests take."""
        return Estimate(
            row[self.value],
            row[self.low] if self.low else None,
            row[self.high] if self.high else None,
            row[self.df] if self.df else math.inf,
        )

    def text(self, row: Row) -> str:
        """Return this row's figure with its interval, or "" if it has none."""
        value, low, high, _ = self.estimate(row)
        return with_interval(value, low, high, self.unit)


ACCURACY = Statistic("share", "accuracy", "ci_low", "ci_high")
BALANCED_ACCURACY = Statistic("share", "balanced_accuracy", "balanced_low", "balanced_high")
DIFFERENCE = Statistic("points", "difference", "difference_low", "difference_high", "df")
"""A paired difference of accuracies."""
BALANCED_DIFFERENCE = Statistic(
    "points", "balanced_difference", "balanced_low", "balanced_high", "df"
)
BALANCED_EFFECT = Statistic(
    "change", "balanced_effect", "balanced_effect_low", "balanced_effect_high", "df"
)
"""A paired difference of margins."""
ATTRACTOR_EFFECT = Statistic("points", "effect", "effect_low", "effect_high", "df")


def _scaled(value: float, unit: Unit) -> str:
    notation = _NOTATIONS[unit]
    # Two ways of computing one share differ in their last bits, so those go first.
    settled = round(notation.scale * value, 9)
    text = f"{settled:{notation.sign}.{notation.decimals}f}"
    return text.lstrip("+-") if float(text) == 0 else text


def with_interval(value: float | None, low: float | None, high: float | None, unit: Unit) -> str:
    """Return a figure such as "95.2% [93.0, 96.8]" or "-3.1 points [-6.4, +0.3]".

    An interval that lacks an end is left out, and a value of None gives "".
    """
    if value is None:
        return ""
    text = _scaled(value, unit) + _NOTATIONS[unit].suffix
    if low is None or high is None:
        return text
    return f"{text} [{_scaled(low, unit)}, {_scaled(high, unit)}]"


def percent(share: float | None) -> str:
    """Return a share such as "95.2%", or "" for None."""
    return with_interval(share, None, None, "share")


def p_value(p: float | None) -> str:
    """Return a p-value to three decimals, or "" for None."""
    if p is None:
        return ""
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def counted(sizes: Iterable[int]) -> str:
    """Return the range of these sizes, as "n = 20" or "n = 20 to 24"."""
    ordered = sorted(sizes)
    if ordered[0] == ordered[-1]:
        return f"n = {ordered[0]:,}"
    return f"n = {ordered[0]:,} to {ordered[-1]:,}"


def in_words(names: Sequence[str]) -> str:
    """Return names as "a, b and c"."""
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"
