"""What a column of responses measures, and the number in one of its cells."""

import math
import re
from typing import Literal, NamedTuple

from agreebase.datasets import means_no_value
from agreebase.diagnostics import Option
from agreebase.ingest.readers.partners import means_good
from agreebase.ingest.readers.rows import Row, column_key
from agreebase.ingest.readers.typography import with_decimal_point
from agreebase.requests import ResponseMeasure

Scale = Literal["value", "count", "percent"]
"""How a share is written: from 0 to 1, as so many of n, or from 0 to 100. Each is a role."""

_MEANINGS: dict[ResponseMeasure, tuple[str, ...]] = {
    "rating": ("rating", "ratings", "acceptability", "likert"),
    "accepted": ("accepted", "acceptable", "acceptance", "judgement", "judgment"),
    "choice": ("choice", "chosen"),
    "correct": ("correct", "accuracy", "acc"),
    "errors": ("error", "errors"),
    "time": ("rt", "rts", "reading time"),
}
"""Of a table's measures the first is taken, since a time beside a judgement is how long it took."""
_PERCENT = {"percent", "percentage", "pct", "%"}
_COUNT = {"n", "num", "count"}
_SAYS_NOTHING = {"mean", "avg", "average", "item", "ms", "msec", "is", "p", "prop", "proportion"}
_WORD_OF_HEADER = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[^\W_]+|%")
_FRACTION = re.compile(r"(\d{1,9}) ?/ ?(\d{1,9})")

BY_PRIORITY = tuple(_MEANINGS)


class Measure(NamedTuple):
    """What some responses are.

    Attributes:
        header: The name that the file gives them.
        meaning: What they measure.
        scale: How they are written, if they are shares.
    """

    header: str
    meaning: ResponseMeasure
    scale: Scale

    @property
    def kind(self) -> str:
        """What they are stored as: errors and choices become the share that is correct."""
        return "correct" if self.meaning in ("errors", "choice") else self.meaning

    @property
    def is_share(self) -> bool:
        """Whether a value is from 0 to 1."""
        return self.kind in ("correct", "accepted")

    @property
    def name(self) -> str:
        """Their `measure` in the relation `responses`."""
        if self.is_share:
            return self.kind
        if usual_meaning(self.header) == self.meaning:
            return "rt" if self.meaning == "time" else self.meaning
        return column_key(self.header)


def _words(header: str) -> list[str]:
    return [word.lower() for word in _WORD_OF_HEADER.findall(header)]


def usual_meaning(header: str) -> ResponseMeasure | None:
    """Return what a header leaves no doubt of: `mean_rt_ms` is a time, and `sd_rt` is nothing."""
    others = _SAYS_NOTHING | _PERCENT | _COUNT
    rest = " ".join(word for word in _words(header) if word not in others)
    return next((meaning for meaning, names in _MEANINGS.items() if rest in names), None)


def measure_of(header: str, role: Scale, meaning: ResponseMeasure | None) -> Measure | None:
    """Return the measure of the responses that have this name, or None if it cannot be told.

    Args:
        header: Their name in the file.
        role: Their column's role.
        meaning: What the user says that they measure, if they do.
    """
    words = set(_words(header))
    meaning = meaning or usual_meaning(header)
    for unbounded in ("time", "rating"):
        if meaning is None and words.intersection(_MEANINGS[unbounded]):
            meaning = unbounded
    if role == "value" and words & _PERCENT:
        role = "percent"
    elif role == "value" and words & _COUNT:
        role = "count"
    return Measure(header, meaning, role) if meaning else None


def is_blank(cell: str | None) -> bool:
    """Return whether a cell stands for no response."""
    return not cell or cell in ("-", "_", ".") or means_no_value(cell)


def size_in(row: Row, key: str) -> int | None:
    """Return the number of responses that a cell states: 188, or the same as 8/188."""
    fraction = _FRACTION.fullmatch(row.get(key) or "")
    return int(fraction[2]) if fraction else row.integer(key)


def number_in(row: Row, key: str) -> float:
    """Return the finite number in a cell."""
    cell = row.get(key) or ""
    try:
        number = float(with_decimal_point(cell) if key in row.with_decimal_commas else cell)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise row.error(f"{cell[:40]!r} in {key} is not a number", code="not-a-number")
    return number


def value_in(row: Row, key: str, measure: Measure, n: int | None) -> tuple[float, int | None]:
    """Return a cell's response as it is stored, and its n, which a fraction states itself."""
    if not measure.is_share:
        return number_in(row, key), n
    cell = row.get(key) or ""
    fraction = _FRACTION.fullmatch(cell)
    if fraction and int(fraction[2]):
        n = int(fraction[2])
        share = int(fraction[1]) / n
    elif measure.scale == "count":
        if not n:
            raise row.error(
                f"{key} is a count, so it needs its total: ",
                Option("columns", "n=NAME"),
                code="no-n",
            )
        share = number_in(row, key) / n
    elif measure.scale == "percent":
        share = _percent_in(row, key) / 100
    else:
        share = _share_in(row, key, measure)
    if not 0 <= share <= 1:
        raise row.error(
            f"{cell} in {key} does not give a share from 0 to 1. The roles count and percent of ",
            Option("columns"),
            " read other scales, and ",
            Option("measure", "rating"),
            " any number",
            code="not-a-share",
        )
    return (1 - share if measure.meaning == "errors" else share), n


def _percent_in(row: Row, key: str) -> float:
    cells = row.cells | {key: row.cells[key].removesuffix("%").strip()}
    return number_in(Row(row.source, row.line, cells, row.names, (), row.with_decimal_commas), key)


def _share_in(row: Row, key: str, measure: Measure) -> float:
    """Return a number, or 1 for yes and 0 for no. *Correct* is no error, so it is 0 of errors."""
    cell = row.cells[key]
    if cell.endswith("%"):
        return _percent_in(row, key) / 100
    is_yes = means_good(cell)
    if is_yes is None:
        return number_in(row, key)
    says_yes_or_no = cell.lower().rstrip(".,0") in ("", "1", "true", "false", "yes", "no", "y", "n")
    if measure.meaning == "errors" and not says_yes_or_no:
        return float(not is_yes)
    return float(is_yes)
