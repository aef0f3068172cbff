"""`bins(distance, 3, 6)` and `quantiles(freq, 4)`: a column of numbers as a few ordered levels."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from agreebase.database.sqltext import literal
from agreebase.errors import AgreebaseError
from agreebase.warehouse import Warehouse

_CALL = re.compile(r"(?is)(bins|quantiles)\s*\((.*)\)")
_NUMBER = re.compile(r"-?[0-9]*\.?[0-9]+([eE][-+]?[0-9]{1,2})?")
_MOST_QUANTILES = 100


class Binning(NamedTuple):
    """A call of `bins` or of `quantiles`.

    Attributes:
        function: Which of the two it calls.
        column: The column or the expression to cut, as the user wrote it.
        ends: For `bins`, the upper end of each bin but the last, in ascending order.
        n_quantiles: For `quantiles`, how many bins to make.
    """

    function: str
    column: str
    ends: Sequence[float] = ()
    n_quantiles: int = 0


def parse_binning(text: str, split: Callable[[str], list[str]]) -> Binning | None:
    """Return the call that a text makes, or None if it calls neither function.

    Args:
        text: An expression of the user's.
        split: Cuts a list of arguments at its commas.
    """
    match = _CALL.fullmatch(text)
    if not match:
        return None
    function = match[1].lower()
    column, *numbers = split(match[2]) or [""]
    if function == "bins" and numbers and all(map(_NUMBER.fullmatch, numbers)):
        return Binning(function, column, ends=sorted(set(map(float, numbers))))
    allowed_counts = map(str, range(2, _MOST_QUANTILES + 1))
    if function == "quantiles" and len(numbers) == 1 and numbers[0] in allowed_counts:
        return Binning(function, column, n_quantiles=int(numbers[0]))
    raise AgreebaseError(
        f"{text!r} is neither like bins(distance, 3, 6), with the upper end of each bin but the "
        f"last, nor like quantiles(freq, 4), with from 2 to {_MOST_QUANTILES} bins.",
        code="bad-bins",
    )


def bins_sql(warehouse: Warehouse, binning: Binning, column: str, source: str) -> str:
    """Return SQL for the label of a row's bin. It is an enum, so that the bins sort in order.

    Args:
        warehouse: Where the rows are.
        binning: How to cut the numbers.
        column: SQL for a row's number.
        source: The selected rows, as what follows `from`.
    """
    ends = binning.ends or _quantiles(warehouse, binning.n_quantiles, column, source)
    labels = [literal(label) for label in _labels(ends)]
    cases = []
    for end, label in zip(ends, labels[:-1], strict=True):
        cases.append(f"when {column} <= {end!r}::double then {label}")
    cases.append(f"when {column} is not null then {labels[-1]}")
    return f"(case {' '.join(cases)} end)::enum({', '.join(labels)})"


def _quantiles(warehouse: Warehouse, n_bins: int, column: str, source: str) -> list[float]:
    """Return the ends of bins that hold equally many of the selected items, each counted once.

    Equal values share a bin, so there may be fewer bins than were asked for.
    """
    shares = [n / n_bins for n in range(1, n_bins)]
    quantiles, highest = warehouse.query(f"""
        select quantile_disc(number, {shares}), max(number)
        from (
            select distinct predictions.item_id, predictions.sentence_id, {column}::double as number
            from {source}
        )
    """).row(0)
    return sorted(set(quantiles or ()) - {highest}) or [highest or 0]


def _labels(ends: Sequence[float]) -> list[str]:
    """Name the bins, with six significant digits or as many more as tell their ends apart."""
    for n_digits in range(6, 18):
        if len({f"{end:.{n_digits}g}" for end in ends}) == len(ends):
            break
    shown = [_without_exponent(end, n_digits) for end in ends]
    between = [f"over {low} to {high}" for low, high in pairwise(shown)]
    return [f"up to {shown[0]}", *between, f"over {shown[-1]}"]


def _without_exponent(number: float, n_digits: int) -> str:
    if number == int(number):
        return str(int(number))
    rounded = Decimal(f"{number:.{n_digits}g}")
    return f"{rounded:f}"
