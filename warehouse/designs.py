"""A dataset's design: the factors that its stimuli vary, and the frames that they were made from."""

from typing import NamedTuple

from agreebase.warehouse import Warehouse

GRAMMATICALITY = "grammaticality"
"""The factor that tells the two sentences of a pair apart. Only surprisal has it, since a margin compares the two."""


class Design(NamedTuple):
    factors: tuple[str, ...] = ()
    within: str | None = None
    """The column that names each stimulus's frame."""


def stored_designs(warehouse: Warehouse) -> dict[str, Design]:
    """By dataset."""
    rows = warehouse.query("select dataset, factors, frame_column from agreebase_designs order by dataset").rows()
    return {dataset: Design(tuple(factors), within) for dataset, factors, within in rows}
