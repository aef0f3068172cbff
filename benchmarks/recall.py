"""How many known object relatives `add` finds again when their sentences are given as raw text."""

import argparse
import re
import tempfile
from pathlib import Path

import polars as pl

from agreebase import Warehouse
from agreebase.cli.output import show
from agreebase.ingest import add

SPANS = """
select
    dataset, ordinal, text, n_attractors, is_recovered,
    text[controller.char_start + 1 : target.char_end] as span,
    text[: target.char_end] as up_to_target
from items
inner join (select sentence_id, ordinal, text from sentences) using (sentence_id)
inner join (select sentence_id, position as controller_position, char_start from tokens)
    as controller using (sentence_id, controller_position)
inner join (select sentence_id, position as target_position, char_end from tokens) as target
    using (sentence_id, target_position)
order by item_id
"""
RECALL = """
select
    part, attractor, count(*) as n,
    avg((outcome in ('as parsed', 'recovered'))::integer) as recall,
    wilson_low(recall * n, n) as ci_low,
    wilson_high(recall * n, n) as ci_high,
    avg((outcome = 'as parsed')::integer) as without_recovered,
    avg((outcome = 'other antecedent')::integer) as other_antecedent
from (select unnest($1) as part, unnest($2) as attractor, unnest($3) as outcome)
group by all
order by all
"""


def letters(text):
    """Spaces and punctuation differ between a table and the text that is read from it."""
    return re.sub(r"[\W_]", "", text)


def outcomes(known, found):
    """For each known item, what raw text gave for its participle."""
    found = [
        (letters(row["text"]), letters(row["up_to_target"]), row)
        for row in found.iter_rows(named=True)
    ]
    for item in known.iter_rows(named=True):
        text, start = letters(item["text"]), letters(item["up_to_target"])
        same = [
            row
            for found_text, found_start, row in found
            if start.endswith(found_start) and found_text in text
        ]
        if not same:
            yield "missed"
        elif letters(same[0]["span"]) != letters(item["span"]):
            yield "other antecedent"
        else:
            yield "recovered" if same[0]["is_recovered"] else "as parsed"


def measure(table, treebanks, folder):
    """Recall on the two halves of Li et al.'s table, and on each treebank's own items."""
    given, raw = (Warehouse(folder / f"{name}.duckdb", create=True) for name in ("given", "raw"))
    add(given, table, dataset="table")
    add(given, treebanks, language="fr")
    known = given.query(SPANS)
    # The table's sentences go in as it has them, with spaces after apostrophes and around commas.
    lines = pl.read_csv(table, separator="\t")["sent"].str.replace(" <eos>", "").to_list()
    lines += known.filter(pl.col("dataset") != "table")["text"].to_list()
    (folder / "raw.txt").write_text("\n\n".join(lines), "utf-8")
    add(raw, folder / "raw.txt", language="fr", format="text")
    half = (
        pl.when(pl.col("ordinal") % 2 == 1)
        .then(pl.lit("table, tuned on"))
        .otherwise(pl.lit("table, held out"))
    )
    is_table = pl.col("dataset") == "table"
    columns = known.select(
        part=pl.when(is_table).then(half).otherwise("dataset"),
        attractor=pl.when(is_table).then(pl.col("n_attractors") > 0),
    )
    return raw.query(
        RECALL, [*(column.to_list() for column in columns), list(outcomes(known, raw.query(SPANS)))]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="Li et al.'s fix5_ante-adp-noun.tab.")
    parser.add_argument(
        "treebanks", type=Path, nargs="*", help="French treebanks: files or folders."
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        show(measure(arguments.table, arguments.treebanks, Path(scratch)))
