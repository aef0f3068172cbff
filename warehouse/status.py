"""What a warehouse holds, as `status` prints it and a notebook shows it, and what to do next."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

import polars as pl

from agreebase.diagnostics import Message, Part, Remedy
from agreebase.display import Block, without_empty_columns
from agreebase.requests import AddRequest, IngestRequest, QueryRequest
from agreebase.status_summaries import (
    MOST_ROWS,
    Summary,
    summarise_datasets,
    summarise_runs,
    summarise_skips,
)

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

_MOST_ROWS_IN_FULL = 50
_HAS_WORK = "(format = 'sentences' or dataset in (select dataset from items))"
"""True of a row of `files` whose dataset has something to score."""


def status(warehouse: "Warehouse", *, full: bool = False) -> list[Block]:
    """Return a warehouse's size, its datasets, its runs and what was skipped.

    Args:
        warehouse: What to describe.
        full: Whether to give every row, even if they are too many for a screen.
    """
    datasets = warehouse.query("datasets")
    runs = warehouse.query("coverage")
    skips = warehouse.query("skip_reasons")
    no_runs = Message("none yet.")
    if len(datasets) and not len(runs):
        no_runs = Message("none yet. ", how_to_score(warehouse))
    sections = {
        "datasets": _section("Datasets", datasets, Message("none yet. ", how_to_add())),
        "coverage": _section("Runs", runs, no_runs),
        "skip_reasons": _section("Skipped", skips, "nothing"),
    }
    people = warehouse.query("response_counts")
    if len(people):
        sections["response_counts"] = _section("Responses", people, "")
    frequencies = warehouse.query(
        "select source, count(*) as n_datasets from agreebase_frequency_sources group by all "
        "order by all"
    )
    if len(frequencies):
        sections["frequencies"] = ["", "Word frequencies", frequencies]
    if not full and len(datasets) + len(runs) + len(skips) > _MOST_ROWS_IN_FULL:
        if len(datasets) > MOST_ROWS:
            title = f"Datasets: {datasets['dataset'].n_unique():,}"
            sections["datasets"] = _summary(title, summarise_datasets(datasets), "datasets")
        if len(runs) > MOST_ROWS:
            title = f"Runs: {runs['run'].n_unique():,}, with the counts of one run"
            outdated = warehouse.query("select run from runs where outdated is not null")["run"]
            sections["coverage"] = _summary(title, summarise_runs(runs, set(outdated)), "coverage")
        if len(skips) > MOST_ROWS:
            title = "Skipped, with n the most in one run under one mask"
            sections["skip_reasons"] = _summary(title, summarise_skips(skips), "skip_reasons")
    return [_size(warehouse), *chain.from_iterable(sections.values())]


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


def _summary(title: str, summary: Summary, query: str) -> list[Block]:
    lead = f"{summary.n_more:,} more rows. For all, in detail" if summary.n_more else "In detail"
    rest = Message(Remedy(lead, QueryRequest(sql=query)))
    return ["", title, without_empty_columns(summary.table), rest]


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
