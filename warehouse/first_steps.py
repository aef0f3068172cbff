"""What to suggest to someone whose warehouse has no predictions yet."""

from collections.abc import Sequence

from agreebase.history import command_line, flags
from agreebase.warehouse import Warehouse

_HAS_WORK = "(format = 'sentences' or dataset in (select dataset from items))"


def how_to_add(warehouse: Warehouse) -> str:
    return f"Add a file: {command_line(warehouse, 'add', 'FILE')}"


def not_in_french(warehouse: Warehouse, datasets: Sequence[str]) -> list[str]:
    """Those of these datasets that have something to score, which the bundled model cannot read."""
    sql = f"select distinct dataset from files where list_contains(?, dataset) and language != 'fr' and {_HAS_WORK}"
    return sorted(warehouse.query(sql, [list(datasets)])["dataset"])


def how_to_score(warehouse: Warehouse, datasets: Sequence[str] = ()) -> str:
    """How to start a run on these datasets, by default on all."""
    chosen = warehouse.names("dataset", datasets)
    if not set(chosen) & set(warehouse.query(f"select distinct dataset from files where {_HAS_WORK}")["dataset"]):
        return f"There is nothing to score. {how_to_add(warehouse)}"
    model = "MODEL" if not_in_french(warehouse, chosen) else None
    return f"Run a model: {command_line(warehouse, 'ingest', *flags({'--model': model, '--dataset': list(datasets)}))}"
