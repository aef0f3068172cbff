"""What a warehouse holds, as `status` prints it and a notebook shows it, and what to do next."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from agreebase.diagnostics import Message, Part, Remedy
from agreebase.display import Block, without_empty_columns
from agreebase.requests import AddRequest, IngestRequest

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

_HAS_WORK = "(format = 'sentences' or dataset in (select dataset from items))"
"""True of a row of `files` whose dataset has something to score."""


def status(warehouse: "Warehouse") -> list[Block]:
    """Return a warehouse's size, its datasets, its runs and what was skipped."""
    datasets = warehouse.query("datasets")
    runs = warehouse.query("coverage")
    no_runs = Message("none yet.")
    if len(datasets) and not len(runs):
        no_runs = Message("none yet. ", how_to_score(warehouse))
    return [
        _size(warehouse),
        *_section("Datasets", datasets, Message("none yet. ", how_to_add())),
        *_section("Runs", runs, no_runs),
        *_section("Skipped", warehouse.query("skip_reasons"), "nothing"),
    ]


def _size(warehouse: "Warehouse") -> str:
    in_database = warehouse.path.stat().st_size
    in_store = warehouse.query("select coalesce(sum(n_bytes), 0) from activation_files").item()
    return (
        f"{warehouse.path}: format {warehouse.format_version}, {in_database / 1e6:,.1f} MB, "
        f"and {in_store / 1e6:,.1f} MB of activations"
    )


def _section(title: str, table: pl.DataFrame, if_empty: Part) -> list[Block]:
    if table.is_empty():
        return ["", Message(f"{title}: ", if_empty)]
    return ["", title, without_empty_columns(table)]


def how_to_add() -> Remedy:
    """Return the remedy for a warehouse that has no dataset."""
    return Remedy("Add a file", AddRequest(files=("FILE",)))


def how_to_score(warehouse: "Warehouse", datasets: Sequence[str] = ()) -> Remedy:
    """Return how to start a run on these datasets, by default on all."""
    chosen = warehouse.names("dataset", datasets)
    with_work = warehouse.query(f"select distinct dataset from files where {_HAS_WORK}")["dataset"]
    if set(chosen).isdisjoint(with_work):
        return Remedy("There is nothing to score. Add a file", *how_to_add().requests)
    model = ("MODEL",) if not_in_french(warehouse, chosen) else ()
    return Remedy("Run a model", IngestRequest(model=model, datasets=tuple(datasets)))


def not_in_french(warehouse: "Warehouse", datasets: Sequence[str]) -> list[str]:
    """Return those of these datasets with something to score that the bundled model cannot read."""
    rows = warehouse.query(
        "select distinct dataset from files "
        f"where list_contains(?, dataset) and language != 'fr' and {_HAS_WORK}",
        [list(datasets)],
    )
    return sorted(rows["dataset"])
