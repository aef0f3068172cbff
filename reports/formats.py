"""Numbers as a reader sees them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from agreebase.analyses.stats import Estimate

Row = Mapping[str, Any]
"""A row of a named query, whose file in `sql/queries` states its columns."""

Unit = Literal["share", "points", "number", "change"]
_UNITS: dict[Unit, tuple[int, int, str, str]] = {
    "share": (100, 1, "", "%"),
    "points": (100, 1, "+", " points"),
    "number": (1, 2, "", ""),
    "change": (1, 2, "+", ""),
}
"""The scale, the decimals, the sign and the name of each."""

NOT_KNOWN = "not known"


def _fixed(value: float, digits: int, sign: str = "") -> str:
    """Every figure goes through here. Two ways of computing one share differ in their last bits, so those go first."""
    text = f"{round(value, 9):{sign}.{digits}f}"
    return text.lstrip("+-") if float(text) == 0 else text


def percent(share: float | None) -> str:
    return "" if share is None else f"{_fixed(100 * share, 1)}%"


def with_interval(value: float | None, low: float | None, high: float | None, unit: Unit) -> str:
    """95.2% [93.0, 96.8], or -3.1 points [-6.4, +0.3]."""
    if value is None:
        return ""
    scale, digits, sign, name = _UNITS[unit]
    ends = [_fixed(scale * end, digits, sign) for end in (low, high) if end is not None]
    return f"{_fixed(scale * value, digits, sign)}{name}" + f" [{', '.join(ends)}]" * (
        len(ends) == 2
    )


def accuracy_with_interval(row: Row) -> str:
    return with_interval(row["accuracy"], row["ci_low"], row["ci_high"], "share")


def difference(row: Row) -> Estimate:
    return Estimate(row["difference"], row["difference_low"], row["difference_high"], row["df"])


def effect(row: Row) -> Estimate:
    return Estimate(row["effect"], row["effect_low"], row["effect_high"], row["df"])


def balanced_difference(row: Row) -> Estimate:
    return Estimate(
        row["balanced_difference"], row["balanced_low"], row["balanced_high"], row["df"]
    )


def balanced_effect(row: Row) -> Estimate:
    return Estimate(
        row["balanced_effect"], row["balanced_effect_low"], row["balanced_effect_high"], row["df"]
    )


def balanced_accuracy(row: Row) -> Estimate:
    return Estimate(row["balanced_accuracy"], row["balanced_low"], row["balanced_high"])


def balanced_with_interval(row: Row) -> str:
    return with_interval(
        row["balanced_accuracy"], row["balanced_low"], row["balanced_high"], "share"
    )


def points(change: Estimate) -> str:
    """A difference of accuracies, with its interval."""
    return with_interval(change.value, change.low, change.high, "points")


def counted(sizes: Iterable[int]) -> str:
    """n = 20, or n = 20 to 24."""
    least, *_, most = sorted([*sizes] * 2)
    return f"n = {least:,}" + f" to {most:,}" * (most > least)


def in_words(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
