"""What a warehouse holds, as `status` prints it and a notebook shows it."""

from collections.abc import Iterator

from agreebase.display import Block, without_empty_columns
from agreebase.first_steps import how_to_add, how_to_score
from agreebase.warehouse import Warehouse


def status(warehouse: Warehouse) -> Iterator[Block]:
    stored = warehouse.query("select coalesce(sum(n_bytes), 0) from activation_files").item()
    yield (
        f"{warehouse.path}: format {warehouse.format_version}, {warehouse.path.stat().st_size / 1e6:,.1f} MB, "
        f"and {stored / 1e6:,.1f} MB of activations"
    )
    datasets, runs, skipped = map(warehouse.query, ("datasets", "coverage", "skip_reasons"))
    next_step = f" {how_to_score(warehouse)}" if len(datasets) and not len(runs) else ""
    for title, table, if_empty in (
        ("Datasets", datasets, f"none yet. {how_to_add(warehouse)}"),
        ("Runs", runs, f"none yet.{next_step}"),
        ("Skipped", skipped, "nothing"),
    ):
        yield from ("", title, without_empty_columns(table)) if len(table) else ("", f"{title}: {if_empty}")
