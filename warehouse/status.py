"""What a warehouse holds, as `status` prints it and a notebook shows it."""

from collections.abc import Iterator, Sequence

from agreebase.diagnostics import Message, Remedy
from agreebase.display import Block, without_empty_columns
from agreebase.requests import (
    AddRequest,
    IngestRequest,
)
from agreebase.warehouse import Warehouse


def status(warehouse: Warehouse) -> Iterator[Block]:
    stored = warehouse.query("select coalesce(sum(n_bytes), 0) from activation_files").item()
    yield (
        f"{warehouse.path}: format {warehouse.format_version}, {warehouse.path.stat().st_size / 1e6:,.1f} MB, "
        f"and {stored / 1e6:,.1f} MB of activations"
    )
    datasets, runs, skipped = map(warehouse.query, ("datasets", "coverage", "skip_reasons"))
    next_step = Message(" ", how_to_score(warehouse)) if len(datasets) and not len(runs) else ""
    for title, table, if_empty in (
        ("Datasets", datasets, Message("none yet. ", how_to_add())),
        ("Runs", runs, Message("none yet.", next_step)),
        ("Skipped", skipped, "nothing"),
    ):
        yield from (
            ("", title, without_empty_columns(table))
            if len(table)
            else ("", Message(f"{title}: ", if_empty))
        )


_HAS_WORK = "(format = 'sentences' or dataset in (select dataset from items))"


def how_to_add() -> Remedy:
    return Remedy("Add a file", AddRequest(files=("FILE",)))


def not_in_french(warehouse: Warehouse, datasets: Sequence[str]) -> list[str]:
    """Those of these datasets that have something to score, which the bundled model cannot read."""
    sql = f"select distinct dataset from files where list_contains(?, dataset) and language != 'fr' and {_HAS_WORK}"
    return sorted(warehouse.query(sql, [list(datasets)])["dataset"])


def how_to_score(warehouse: Warehouse, datasets: Sequence[str] = ()) -> Remedy:
    """How to start a run on these datasets, by default on all."""
    chosen = warehouse.names("dataset", datasets)
    if not set(chosen) & set(
        warehouse.query(f"select distinct dataset from files where {_HAS_WORK}")["dataset"]
    ):
        return Remedy("There is nothing to score. Add a file", *how_to_add().requests)
    model = ("MODEL",) if not_in_french(warehouse, chosen) else ()
    return Remedy("Run a model", IngestRequest(model=model, datasets=tuple(datasets)))
