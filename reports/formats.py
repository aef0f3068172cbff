"""Numbers as a reader sees them."""

from collections.abc import Mapping
from typing import Any


def percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}%"


def accuracy_with_interval(row: Mapping[str, Any]) -> str:
    return f"{percent(row['accuracy'])} [{100 * row['ci_low']:.1f}, {100 * row['ci_high']:.1f}]"


def points(row: Mapping[str, Any], unit: str = " points") -> str:
    """A difference of accuracies, with its interval."""
    value, low, high = (100 * row[name] for name in ("difference", "difference_low", "difference_high"))
    return f"{value:+.1f}{unit} [{low:+.1f}, {high:+.1f}]"
