"""A dataset's design: the factors that its stimuli vary, and the frames that they were made from."""

from typing import TYPE_CHECKING, NamedTuple

from duckdb import DuckDBPyConnection

from agreebase.database.sqltext import identifier
from agreebase.source_columns import source_columns

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

GRAMMATICALITY = "grammaticality"
"""The factor that tells the two sentences of a pair apart. Only surprisal has it, since a margin compares the two."""

_DESIGNS = "select dataset, factors, frame_column, is_frame_guessed from agreebase_designs"


class Design(NamedTuple):
    factors: tuple[str, ...] = ()
    within: str | None = None
    """The column that names each stimulus's frame. Empty if the user has said that there is none."""
    is_guessed: bool = False
    """Whether that column was taken for its name."""

    @property
    def declared_within(self) -> str | None:
        return None if self.is_guessed else self.within


def stored_designs(warehouse: "Warehouse") -> dict[str, Design]:
    """By dataset."""
    rows = warehouse.query(f"{_DESIGNS} order by dataset").rows()
    return {
        dataset: Design(tuple(factors), within, is_guessed)
        for dataset, factors, within, is_guessed in rows
    }


def design_of(connection: DuckDBPyConnection, dataset: str) -> Design:
    for _, factors, within, is_guessed in connection.execute(
        f"{_DESIGNS} where dataset = ?", [dataset]
    ).fetchall():
        return Design(tuple(factors), within, is_guessed)
    return Design()


def store_design(connection: DuckDBPyConnection, dataset: str, design: Design) -> None:
    connection.execute("delete from agreebase_designs where dataset = ?", [dataset])
    if design != Design():
        connection.execute(
            "insert into agreebase_designs (dataset, factors, frame_column, is_frame_guessed) values (?, ?, ?, ?)",
            [dataset, list(design.factors), design.within, design.is_guessed],
        )


def frame_sql(connection: DuckDBPyConnection, dataset: str) -> str | None:
    """SQL over `items` for the frame of an item of this dataset, if it has frames."""
    within = design_of(connection, dataset).within
    if not within:
        return None
    if within in connection.table("items").columns:
        return identifier(within)
    column = source_columns(connection, [dataset])[within.lower().removeprefix("extra.")]
    return column.typed(connection, [dataset]).as_typed
