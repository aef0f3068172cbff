"""The whole study of docs/replication.md, from a folder of novels. Run it again to resume."""

import argparse
import shlex
from pathlib import Path

from novels import split_novels

from agreebase import Warehouse
from agreebase.analyses.probes.cells import PAPER_PATTERNS
from agreebase.cli.common import show
from agreebase.cli.main import main

LARGE_MODEL = "HuggingFaceTB/SmolLM2-135M"
TABLES = {"authors-participles": "fix5_ante-adp-noun.tab", "authors-subjects": "667_fix5_subj-que-v_aux.tab"}

MAKE_UP = """
select
    dataset,
    count(*) as n,
    avg((value = 'Sing')::integer) as singular,
    avg((n_attractors = 0)::integer) as no_attractor,
    avg((n_attractors = 1)::integer) as one_attractor,
    avg((n_attractors >= 2)::integer) as more_attractors,
    avg((pattern = ?)::integer) as first_pattern,
    avg((pattern = ?)::integer) as second_pattern,
    count_if(dataset = 'unseen' and text in (select text from sentences where dataset = 'seen')) as n_also_seen
from items
inner join (select sentence_id, text from sentences) using (sentence_id)
where dataset in ('unseen', 'seen') and feature = 'number'
group by rollup (dataset)
order by dataset desc nulls last
"""


def steps(arguments):
    unseen, seen = split_novels(arguments.novels)
    for feature in ("number", "gender"):
        yield "add", *unseen, "--dataset", "unseen", "--feature", feature, "--language", "fr"
    yield "add", *seen, "--dataset", "seen", "--language", "fr"
    for dataset, name in TABLES.items() if arguments.tables else ():
        yield "add", arguments.tables / name, "--dataset", dataset
    yield "generate", "-o", arguments.output / "generated.conllu", "--items", 3000
    yield "add", arguments.output / "generated.conllu"

    yield "ingest", "--model", "french-small"
    yield "probe", "--run", "french-small"
    yield "probe", "regions", "--split", "word", "--run", "french-small", "--dataset", "unseen"
    yield "intervene", "words", "layers", "erase", "--run", "french-small", "--limit", 1000
    yield "intervene", "heads", "--run", "french-small", "--limit", 300

    large = ("--run", "SmolLM2-135M", "--dataset", "unseen")
    yield "ingest", "--model", LARGE_MODEL, *large
    yield "probe", *large
    yield "intervene", "words", "layers", "erase", *large, "--limit", 50
    yield "intervene", "heads", *large, "--limit", 12

    for name, chosen in {"unseen": ("--dataset", "unseen"), "everything": ()}.items():
        yield "report", *chosen, "-o", arguments.output / f"{name}.html", "--figures", arguments.output / name


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("novels", type=Path, help="The ELTeC novels, as text files named ID_Author.txt.")
    parser.add_argument("--tables", type=Path, help="The folder of Li et al.'s tables.")
    parser.add_argument("-o", "--output", type=Path, default=Path("replication"))
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    database = arguments.output / "replication.duckdb"
    for step in steps(arguments):
        words = [*map(str, step), "--db", str(database)]
        print(f"\n$ agreebase {shlex.join(words)[:200]}", flush=True)
        try:
            main(words)
        except SystemExit as stop:
            if stop.code:
                raise
    show(Warehouse(database).query(MAKE_UP, list(PAPER_PATTERNS)))
