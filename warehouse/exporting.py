"""`export`: the public relations as Parquet files."""

from pathlib import Path

from agreebase.database.sqltext import literal
from agreebase.errors import require_utf8
from agreebase.source_columns import unpacking
from agreebase.warehouse import Warehouse

PUBLIC_RELATIONS = (
    "sentences",
    "tokens",
    "items",
    "item_tokens",
    "runs",
    "conditions",
    "predictions",
    "word_scores",
    "activation_refs",
    "probe_scores",
    "probe_summaries",
    "probe_predictions",
    "sparse_path",
    "interventions",
    "skipped",
    "files",
)


def export(warehouse: Warehouse, folder: str | Path, *, unpack_extra: bool = False) -> list[Path]:
    """Write `FOLDER/RELATION.parquet` for each public relation, all as of one moment.

    With `unpack_extra`, the sources' own columns are ordinary typed columns, in place of the map `extra`.
    """
    folder = Path(folder).resolve()
    require_utf8(folder)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{relation}.parquet" for relation in PUBLIC_RELATIONS]
    with warehouse.read() as connection:
        for path in paths:
            names = connection.sql(f"from {path.stem}").columns
            selected = unpacking(connection, names) if unpack_extra and "extra" in names else "*"
            connection.execute(
                f"copy (select {selected} from {path.stem}) to {literal(str(path))} (format parquet, compression zstd)"
            )
    return paths
