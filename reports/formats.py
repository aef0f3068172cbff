"""Numbers as a reader sees them."""

from collections.abc import Mapping
from typing import Any

from agreebase.analyses.stats import Estimate

Row = Mapping[str, Any]
"""A row of a named query, whose file in `sql/queries` states its columns."""

FEW_ITEMS = 100


def few(n: int, what: str = "items") -> str:
    """A warning to end a finding with, if it needs one."""
    return f" This rests on few {what} ({n:,})." if n < FEW_ITEMS else ""


def percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}%"


def accuracy_with_interval(row: Row) -> str:
    return f"{percent(row['accuracy'])} [{100 * row['ci_low']:.1f}, {100 * row['ci_high']:.1f}]"


def difference(row: Row) -> Estimate:
    return Estimate(row["difference"], row["difference_low"], row["difference_high"])


def points(change: Estimate, unit: str = " points") -> str:
    """A difference of accuracies, with its interval."""
    return f"{100 * change.value:+.1f}{unit} [{100 * change.low:+.1f}, {100 * change.high:+.1f}]"
