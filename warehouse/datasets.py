"""What a dataset has beside its items: its source's own columns, and its design.

The map `extra` of `items` and `sentences` holds the source's columns as text. They are read here as
ordinary typed columns. A design names the columns that the stimuli vary, and the one that names the
frame from which each stimulus was made.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database.rows import distinct_names, fetch
from agreebase.database.sqltext import identifier, literal

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

Kind = Literal["bigint", "double", "varchar"]

_MISSING = ("na", "n/a", "n.a.", "<na>", "nan", "null", "#n/a", "#div/0!", "#num!", "#value!")
READ_INTO_ITEMS = ("value", "n_attractors", "phenomenon", "feature", "text", "source_id")
"""Our columns that `add` fills from the source's of the same name, so that both mean the same."""
GRAMMATICALITY = "grammaticality"
"""The factor that tells a pair's two sentences apart. A margin lacks it, and surprisal has it."""
FACTORS_COLUMN = "design_factors"
WITHIN_COLUMN = "design_within"
"""The columns in which a file may declare its own design, as `factors` and `within` would."""

_EXTRAS = (
    "(select dataset, extra from items union all select dataset, extra from sentences) "
    "where extra is not null and ($1::varchar[] = [] or list_contains($1::varchar[], dataset))"
)
"""The maps of the datasets in the list $1, or of all if it is empty."""
_DESIGNS = "select dataset, factors, frame_column, is_frame_guessed from agreebase_designs"
_WHOLE_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})")
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]{0,14})(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


def means_no_value(text: str) -> bool:
    """Return whether people, spreadsheets, R or pandas write this for no value.

    Among numbers it is null. `none` and `-` are not, since they may name a level.
    """
    return text.lower() in _MISSING


@dataclass(frozen=True)
class SourceColumn:
    """A column of the files that were added, which `extra` holds as text."""

    spellings: tuple[str, ...]
    """Its keys in `extra`. Files may write one name in upper or in lower case."""
    kind: Kind = "varchar"
    why_text: str | None = None
    """If only some of its values are numbers: one that is not."""

    @property
    def name(self) -> str:
        """The spelling to show."""
        return self.spellings[-1]

    @property
    def as_text(self) -> str:
        """SQL for its value as the file wrote it, over a relation that has `extra`."""
        values = [f"extra[{literal(spelling)}]" for spelling in self.spellings]
        return f"coalesce({', '.join(values)})"

    @property
    def as_typed(self) -> str:
        """SQL for its value as a `kind`, over a relation that has `extra`."""
        if self.kind == "varchar":
            return self.as_text
        return f"try_cast(nullif(lower({self.as_text}), 'nan') as {self.kind})"

    def typed(self, connection: DuckDBPyConnection, datasets: Sequence[str] = ()) -> "SourceColumn":
        """Return it with the kind that its values have in these datasets, by default in all."""
        sql = f"select distinct {self.as_text} from {_EXTRAS} order by 1"
        return self.typed_by(fetch(connection, sql, [list(datasets)]).to_series())

    def typed_by(self, texts: Iterable[str | None]) -> "SourceColumn":
        """Return it with the kind of these distinct values."""
        kind, why_text = _kind_of([text for text in texts if text and not means_no_value(text)])
        return SourceColumn(self.spellings, kind, why_text)


def _kind_of(texts: Sequence[str]) -> tuple[Kind, str | None]:
    """Return the kind of these values, and what kept them text if they look like numbers.

    A code stays text: 007, a number that is too long to be exact, or 1.10 beside 1.1.
    """
    if not texts:
        return "varchar", None
    not_numbers = [text for text in texts if not _NUMBER.fullmatch(text)]
    if len(not_numbers) == len(texts):
        codes = [text for text in texts if text[0].isdigit()]
        return "varchar", codes[0] if codes else None
    if not_numbers:
        return "varchar", not_numbers[0]
    first_spellings: dict[float, str] = {}
    for text in texts:
        first = first_spellings.setdefault(float(text), text)
        if first != text and not float(text).is_integer():
            return "varchar", f"{text} beside {first}"
    if all(map(_WHOLE_NUMBER.fullmatch, texts)):
        return "bigint", None
    return "double", None


def source_columns(
    connection: DuckDBPyConnection, datasets: Sequence[str] = ()
) -> dict[str, SourceColumn]:
    """Return the columns of these datasets' sources, by default of all, by name in lower case.

    Each is text until `SourceColumn.typed` has looked at its values.
    """
    spellings = defaultdict(list)
    sql = f"select distinct unnest(map_keys(extra)) from {_EXTRAS} order by 1"
    for spelling in fetch(connection, sql, [list(datasets)]).to_series():
        spellings[spelling.lower()].append(spelling)
    return {name: SourceColumn(tuple(spelt)) for name, spelt in spellings.items()}


def typed_columns(
    connection: DuckDBPyConnection, datasets: Sequence[str] = ()
) -> dict[str, SourceColumn]:
    """Return `source_columns` with their kinds, for which the values are read only once."""
    sql = (
        "select distinct unnest(map_keys(extra)) as key, unnest(map_values(extra)) as text "
        f"from {_EXTRAS}"
    )
    entries = fetch(connection, sql, [list(datasets)]).sort("text")
    texts = dict(entries.group_by("key").agg("text").rows())
    columns = {}
    for name, column in source_columns(connection, datasets).items():
        if len(column.spellings) == 1:
            columns[name] = column.typed_by(texts[column.name])
        else:
            columns[name] = column.typed(connection, datasets)
    return columns


def _unpacked_columns(
    connection: DuckDBPyConnection, taken: Collection[str], datasets: Sequence[str]
) -> dict[str, SourceColumn]:
    """Return the typed columns by the names that they get beside those that are `taken`."""
    columns = typed_columns(connection, datasets)
    taken_keys = {name.lower() for name in taken}
    wanted = [
        f"extra.{column.name}" if key in taken_keys else column.name
        for key, column in columns.items()
    ]
    names = distinct_names([*taken, *wanted])[len(taken) :]
    return dict(zip(names, columns.values(), strict=True))


def unpacking_sql(connection: DuckDBPyConnection, taken: Collection[str]) -> str:
    """Return what to select in place of `*`, to get a typed column for each key of `extra`.

    Args:
        connection: An open warehouse.
        taken: The columns of the relation to select from. A source's column x whose name is one of
            these becomes extra.x.
    """
    columns = _unpacked_columns(connection, taken, ())
    if not columns:
        return "*"
    selected = [f"{column.as_typed} as {identifier(name)}" for name, column in columns.items()]
    return ", ".join(["* exclude (extra)", *selected])


def with_source_columns(connection: DuckDBPyConnection, result: pl.DataFrame) -> pl.DataFrame:
    """Return a query's result with typed columns in place of its map `extra`, if it has one.

    A column has the type that it has in the whole of the result's datasets. One that is null in
    every row of the result is left out.
    """
    if not isinstance(result.schema.get("extra"), pl.Map):
        return result
    datasets = []
    if result.schema.get("dataset") == pl.String:
        datasets = result["dataset"].drop_nulls().unique().to_list()
    columns = _unpacked_columns(connection, result.columns, datasets)

    # DuckDB searches the whole map for each key, which is slow if there are thousands.
    connection.register("agreebase_extras", result.select("extra").with_row_index().to_arrow())
    entries = fetch(
        connection,
        "select index, unnest(map_keys(extra)) as key, unnest(map_values(extra))::varchar as text "
        "from agreebase_extras",
    )
    by_key = entries.drop_nulls().partition_by("key", as_dict=True, include_key=False)
    filled = []
    for name, column in columns.items():
        texts = pl.Series(name, [], pl.String).extend_constant(None, len(result))
        for spelling in reversed(column.spellings):
            if (spelling,) in by_key:
                texts.scatter(by_key[spelling,]["index"], by_key[spelling,]["text"])
        values = _as_kind(texts, column.kind)
        if values.null_count() < len(values):
            filled.append(values)
    return result.drop("extra").hstack(filled)


def _as_kind(texts: pl.Series, kind: Kind) -> pl.Series:
    """Return a column's texts as `SourceColumn.as_typed` gives them."""
    if kind == "varchar":
        return texts
    if kind == "bigint":
        return texts.cast(pl.Int64, strict=False)
    return texts.cast(pl.Float64, strict=False).fill_nan(None)


class Design(NamedTuple):
    """The factors that a dataset's stimuli vary, and the frames that they were made from."""

    factors: tuple[str, ...] = ()
    within: str | None = None
    """The column that names each stimulus's frame. Empty if the user has said that none does."""
    is_guessed: bool = False
    """Whether that column was taken for its name, and not declared."""

    @property
    def declared_within(self) -> str | None:
        """`within` as the user gave it, if they did."""
        return None if self.is_guessed else self.within


def stored_designs(warehouse: "Warehouse") -> dict[str, Design]:
    """Return the design of each dataset that has one."""
    rows = warehouse.query(f"{_DESIGNS} order by dataset").rows()
    return {
        dataset: Design(tuple(factors), within, is_guessed)
        for dataset, factors, within, is_guessed in rows
    }


def design_of(connection: DuckDBPyConnection, dataset: str) -> Design:
    """Return a dataset's design, which is empty if it has none."""
    rows = connection.execute(f"{_DESIGNS} where dataset = ?", [dataset]).fetchall()
    if not rows:
        return Design()
    _, factors, within, is_guessed = rows[0]
    return Design(tuple(factors), within, is_guessed)


def store_design(connection: DuckDBPyConnection, dataset: str, design: Design) -> None:
    """Replace a dataset's design, within the caller's transaction."""
    connection.execute("delete from agreebase_designs where dataset = ?", [dataset])
    if design != Design():
        connection.execute(
            "insert into agreebase_designs (dataset, factors, frame_column, is_frame_guessed) "
            "values (?, ?, ?, ?)",
            [dataset, list(design.factors), design.within, design.is_guessed],
        )


def frame_sql(connection: DuckDBPyConnection, dataset: str) -> str | None:
    """Return SQL over `items` for the frame of an item of this dataset, if it has frames."""
    within = design_of(connection, dataset).within
    if not within:
        return None
    if within in connection.table("items").columns:
        return identifier(within)
    column = source_columns(connection, [dataset])[within.lower().removeprefix("extra.")]
    return column.typed(connection, [dataset]).as_typed
