"""`bins(distance, 3, 6)` and `quantiles(freq, 4)`: a column of numbers as a few ordered, labelled levels."""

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


class Call(NamedTuple):
    function: str
    column: str
    numbers: list[float]


def parse_call(text: str, split: Callable[[str], list[str]]) -> Call | None:
    if not (match := _CALL.fullmatch(text)):
        return None
    function, (column, *numbers) = match[1].lower(), split(match[2]) or [""]
    if function == "bins" and numbers and all(map(_NUMBER.fullmatch, numbers)):
        return Call(function, column, sorted(set(map(float, numbers))))
    if (
        function == "quantiles"
        and len(numbers) == 1
        and numbers[0] in map(str, range(2, _MOST_QUANTILES + 1))
    ):
        return Call(function, column, [int(numbers[0])])
    raise AgreebaseError(
        f"{text!r} is neither like bins(distance, 3, 6), with the upper end of each bin but the last, "
        f"nor like quantiles(freq, 4), with from 2 to {_MOST_QUANTILES} bins."
    )


def bins_sql(warehouse: Warehouse, call: Call, column: str, source: str) -> str:
    """Quantiles are those of the selected items, each counted once. Equal values share a bin, so there may be fewer."""
    ends = call.numbers
    if call.function == "quantiles":
        shares = [n / ends[0] for n in range(1, int(ends[0]))]
        numbers = f"select distinct predictions.item_id, predictions.sentence_id, {column}::double as number"
        sql = f"select quantile_disc(number, {shares}), max(number) from ({numbers} from {source})"
        found, highest = warehouse.query(sql).row(0)
        ends = sorted(set(found or ()) - {highest}) or [highest or 0]
    labels = _labels(ends)
    cases = " ".join(
        f"when {column} <= {end!r}::double then {literal(label)}"
        for end, label in zip(ends, labels, strict=False)
    )
    last = f"when {column} is not null then {literal(labels[-1])}"
    return f"(case {cases} {last} end)::enum({', '.join(map(literal, labels))})"


def _labels(ends: Sequence[float]) -> list[str]:
    digits = next(n for n in range(6, 18) if len({f"{end:.{n}g}" for end in ends}) == len(ends))
    shown = [
        f"{int(end)}" if end == int(end) else f"{Decimal(f'{end:.{digits}g}'):f}" for end in ends
    ]
    between = (f"over {low} to {high}" for low, high in pairwise(shown))
    return [f"up to {shown[0]}", *between, f"over {shown[-1]}"]
