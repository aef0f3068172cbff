"""The table of docs/phenomena.md: each treebank's items, and their share of its agreements."""

import argparse
import tempfile
from pathlib import Path

import polars as pl

from agreebase import Warehouse
from agreebase.cli.output import show
from agreebase.ingest import add
from agreebase.ingest.phenomena.wrong_forms import ALTERS_NEIGHBOUR

LEXICONS = {"English": "eng", "French": "fra", "German": "deu", "Hebrew": "heb"}
LEXICONS |= {"Polish": "pol", "Russian": "rus", "Spanish": "spa"}

# Of the obligatory agreements that have a form which is surely wrong, the share that became items.
COVERAGE = f"""
with found as (select dataset, phenomenon, count(*) as n from items group by all),
lost as (
    select dataset, phenomenon, count(*) as n_lost from skipped
    where reason in ('{ALTERS_NEIGHBOUR}', 'the target is part of a contraction') group by all
)
select dataset, phenomenon, n, n / (n + coalesce(n_lost, 0)) as share
from found left join lost using (dataset, phenomenon)
"""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebanks", type=Path, help="A folder of folders such as UD_Spanish-GSD.")
    parser.add_argument(
        "lexicons", type=Path, help="A folder of UniMorph files, named from their ISO 639-3 codes."
    )
    parser.add_argument("--db", type=Path, help="Keep the items in this warehouse.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        warehouse = Warehouse(arguments.db or Path(scratch, "coverage.duckdb"), create=True)
        for folder in sorted(arguments.treebanks.glob("UD_*")):
            code = LEXICONS.get(folder.name.removeprefix("UD_").partition("-")[0])
            lexicons = sorted(arguments.lexicons.glob(f"{code}*")) if code else []
            add(warehouse, folder, phenomenon="all", order="any", lexicon=lexicons)
        rows = warehouse.query(COVERAGE).sort("dataset", "phenomenon")
    cell = pl.format("{} ({}%)", "n", (100 * pl.col("share")).round().cast(pl.Int32))
    show(rows.with_columns(cell=cell).pivot("phenomenon", index="dataset", values="cell"))
