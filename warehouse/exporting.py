"""`export`: the public relations as Parquet files."""

from pathlib import Path

from agreebase.database.sqltext import literal
from agreebase.datasets import unpacking_sql
from agreebase.errors import require_utf8
from agreebase.outputs import Outputs
from agreebase.public_paths import PublicPaths
from agreebase.warehouse import Warehouse

PUBLIC_RELATIONS = (
    "sentences",
    "tokens",
    "items",
    "item_tokens",
    "runs",
    "conditions",
    "predictions",
    "item_words",
    "word_scores",
    "word_frequencies",
    "responses",
    "reading_times",
    "activation_refs",
    "probe_scores",
    "probe_summaries",
    "probe_predictions",
    "probe_transfers",
    "sparse_path",
    "patches",
    "head_masks",
    "interventions",
    "attention",
    "head_attention",
    "lens",
    "skipped",
    "files",
)
"""The tables and views that users' queries can count on from one release to the next."""


def export(warehouse: Warehouse, folder: str | Path, *, unpack_extra: bool = False) -> list[Path]:
    """Write `FOLDER/RELATION.parquet` for each public relation, all as of one moment.

    A failure replaces no file. The paths of models and sources are written as `public_paths` says.

    Args:
        warehouse: What to export.
        folder: Where to write. It is made if it is missing.
        unpack_extra: Whether to write the sources' own columns as ordinary typed columns, in place
            of the map `extra`.

    Returns:
        The files that were written.
    """
    folder = Path(folder).resolve()
    require_utf8(folder)
    paths = []
    with Outputs() as outputs, warehouse.unchanging(), warehouse.read() as connection:
        public = PublicPaths(warehouse)
        outputs.make_folder(folder)
        for relation in PUBLIC_RELATIONS:
            columns = connection.sql(f"from {relation}").columns
            selected = "*"
            if relation == "responses":
                selected = "* exclude (extra)"  # A file's own columns might still name a person.
            elif unpack_extra and "extra" in columns:
                selected = unpacking_sql(connection, columns)
            source = public.in_relation(relation, columns)
            path = folder / f"{relation}.parquet"
            with outputs.draft(path) as draft:
                connection.execute(
                    f"copy (select {selected} from {source}) to {literal(str(draft))} "
                    "(format parquet, compression zstd)"
                )
            paths.append(path)
    return paths
