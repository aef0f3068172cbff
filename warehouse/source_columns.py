"""A source's own columns, which `extra` holds as text, as ordinary typed columns."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database.results import distinct_names, fetch
from agreebase.database.sqltext import identifier, literal

Kind = Literal["bigint", "double", "varchar"]

_EXTRAS = (
    "(select dataset, extra from items union all select dataset, extra from sentences) "
    "where extra is not null and ($1::varchar[] = [] or list_contains($1::varchar[], dataset))"
)
MISSING = ("NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null")
"""What spreadsheets, R and pandas write for no value. Among numbers, these are null."""
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,14})")
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]{0,14})(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


@dataclass(frozen=True)
class SourceColumn:
    spellings: tuple[str, ...]
    """Files may write one name in upper or in lower case."""
    kind: Kind = "varchar"
    why_text: str | None = None
    """If only some of its values are numbers: one that is not."""

    @property
    def name(self) -> str:
        return self.spellings[-1]

    @property
    def as_text(self) -> str:
        return f"coalesce({', '.join(f'extra[{literal(own)}]' for own in self.spellings)})"

    @property
    def as_typed(self) -> str:
        if self.kind == "varchar":
            return self.as_text
        return f"try_cast(nullif(lower({self.as_text}), 'nan') as {self.kind})"

    def typed(self, connection: DuckDBPyConnection, datasets: Sequence[str] = ()) -> "SourceColumn":
        """With the kind that its values have in these datasets, by default in all."""
        found = fetch(
            connection,
            f"select distinct {self.as_text} from {_EXTRAS} order by 1",
            [list(datasets)],
        )
        return SourceColumn(
            self.spellings,
            *_kind([text for text in found.to_series() if text and text not in MISSING]),
        )


def _kind(texts: Sequence[str]) -> tuple[Kind, str | None]:
    """A code stays text: 007, a number too long to be exact, or 1.10 beside 1.1."""
    if others := [text for text in texts if not _NUMBER.fullmatch(text)]:
        return "varchar", next(
            (text for text in others if len(others) < len(texts) or text[0].isdigit()), None
        )
    first_spelling: dict[float, str] = {}
    for text in texts:
        if not float(text).is_integer() and first_spelling.setdefault(float(text), text) != text:
            return "varchar", f"{text} beside {first_spelling[float(text)]}"
    return "varchar" if not texts else "bigint" if all(
        map(_WHOLE.fullmatch, texts)
    ) else "double", None


def source_columns(
    connection: DuckDBPyConnection, datasets: Sequence[str] = ()
) -> dict[str, SourceColumn]:
    """As text, by their names in lower case."""
    spellings = defaultdict(list)
    sql = f"select distinct unnest(map_keys(extra)) from {_EXTRAS} order by 1"
    for name in fetch(connection, sql, [list(datasets)]).to_series():
        spellings[name.lower()].append(name)
    return {key: SourceColumn(tuple(own)) for key, own in spellings.items()}


def unpacking(
    connection: DuckDBPyConnection, taken: Collection[str], datasets: Sequence[str] = ()
) -> str:
    """What to select in place of `*`, for a column in place of each key of `extra`. A taken x becomes extra.x."""
    columns = [
        own.typed(connection, datasets) for own in source_columns(connection, datasets).values()
    ]
    ours = [name.lower() for name in taken]
    names = distinct_names(
        [*taken, *("extra." * (own.name.lower() in ours) + own.name for own in columns)]
    )
    selected = (
        f"{own.as_typed} as {identifier(name)}"
        for own, name in zip(columns, names[len(taken) :], strict=True)
    )
    return ", ".join(["* exclude (extra)", *selected]) if columns else "*"


def unpacked(connection: DuckDBPyConnection, frame: pl.DataFrame) -> pl.DataFrame:
    """Of a query's result. A column has the type that it has in the whole of the result's datasets."""
    if not isinstance(frame.schema.get("extra"), pl.Map):
        return frame
    datasets = (
        frame["dataset"].drop_nulls().unique().to_list()
        if frame.schema.get("dataset") == pl.String
        else []
    )
    connection.register("agreebase_extras", frame.select("extra").to_arrow())
    columns = fetch(
        connection, f"select {unpacking(connection, frame.columns, datasets)} from agreebase_extras"
    )
    return frame.drop("extra").hstack([own for own in columns if own.null_count() < len(own)])
