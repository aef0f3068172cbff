"""The whole study of docs/replication.md. Run it again to resume, or with more parts or models to extend it."""

import argparse
import shlex
from pathlib import Path

from replication_tables import write_tables
from train_french_small import plain_training

from agreebase import Warehouse
from agreebase.cli.main import main

CORPORA = {"novels": "books-*.txt*", "debates": "europarl-*.txt*"}
PRETRAINED = {"HuggingFaceTB/SmolLM2-135M": (), "FacebookAI/xlm-roberta-base": ("--pll", "none")}
PAPER_CONDITIONS = ("--conditions", "none,mask_others,mask_controller,mask_relativizer,mask_both")
N_TWINS = 200
SAMPLE = """
select text
from items
inner join (select sentence_id, file_id, text from sentences) using (sentence_id)
where file_id = (select min(file_id) from files where dataset = ?)
group by text
qualify row_number() over (partition by max(n_attractors) > 0 order by md5(text)) <= ?
order by md5(text)
"""


def each(option, values):
    return [word for value in values for word in (option, value)]


def extraction(arguments):
    for dataset, pattern in CORPORA.items():
        parts = sorted(arguments.relatives.glob(pattern))[: arguments.parts]
        if not parts:
            raise SystemExit(f"{arguments.relatives} has no file named {pattern}.")
        for part in parts:
            yield "add", part, "--dataset", dataset, "--format", "text", "--language", "fr"
    yield "generate", "--twins", "--items", N_TWINS, "-o", (twins := arguments.output / "twins.conllu")
    yield "add", twins


def judgement(model, run, *options):
    """All of the paper's experiments on all the items, and patching."""
    corpora = ("--run", run, *each("--dataset", CORPORA))
    yield "ingest", "--model", model, *corpora, "--dataset", "twins", *PAPER_CONDITIONS, "--layers", "last", *options
    yield "probe", "regions", "patterns", "sparse", *corpora, "--max-words", 20_000
    yield "intervene", "patch", *corpora, "--dataset", "twins"


def pretrained(arguments, database):
    """Half of a sample's sentences have an attractor. They come from a corpus's first file, whatever --parts is."""
    samples = [f"{dataset}-sample" for dataset in CORPORA]
    for dataset, name in zip(CORPORA, samples, strict=True):
        texts = Warehouse(database).query(SAMPLE, [dataset, arguments.sample // 2])["text"]
        (path := arguments.output / f"{name}.txt").write_text("\n\n".join(texts), "utf-8")
        yield "add", path, "--format", "text", "--language", "fr"
    for model, options in PRETRAINED.items():
        chosen = ("--run", Path(model).name, *each("--dataset", samples))
        yield (
            "ingest",
            "--model",
            model,
            *chosen,
            *PAPER_CONDITIONS,
            "--layers",
            "last",
            "--dtype",
            arguments.dtype,
            *options,
        )
        yield "probe", "regions", *chosen


def own_models(arguments):
    for seed in arguments.seeds:
        folder = arguments.output / f"small-plain-{seed}"
        yield *plain_training(*arguments.training_data, folder), "--seed", seed
        yield from judgement(folder, folder.name, "--family", "small-plain")
    if arguments.paper:
        folder = arguments.output / "paper"
        yield "train", *arguments.paper, "--preset", "paper", "-o", folder, *shlex.split(arguments.paper_options)
        yield from judgement(folder, folder.name)
    for folder in arguments.trained:
        yield from judgement(folder, folder.resolve().name)


def steps(arguments, database):
    yield from extraction(arguments)
    yield from judgement("french-small", "french-small")
    if arguments.sample:
        yield from pretrained(arguments, database)
    yield from own_models(arguments)
    for dataset in CORPORA:
        page = arguments.output / f"{dataset}.html"
        yield "report", "--dataset", dataset, "-o", page, "--figures", arguments.output / dataset


def run(step, database):
    words = [*map(str, step), "--db", str(database)]
    print(f"\n$ agreebase {shlex.join(words)[:200]}", flush=True)
    try:
        main(words)
    except SystemExit as stop:
        if stop.code:
            raise


def parse_arguments(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("relatives", type=Path, help="The folder of books-N.txt and europarl-N.txt, which may be compressed.")
    add("-o", "--output", type=Path, default=Path("replication"))
    add("--parts", type=int, metavar="N", help="Only the first N files of each corpus.")
    add(
        "--sample", type=int, default=400, metavar="N", help="Sentences of each corpus for the pretrained models, or 0."
    )
    add("--dtype", default="auto", help="The precision of the pretrained models.")
    add("--seeds", type=int, nargs="+", default=[], help="Train the small preset without upsampling with each seed.")
    add("--training-data", type=Path, nargs=2, metavar=("ELTEC", "LI_ET_AL"), help="The two folders for --seeds.")
    add("--paper", type=Path, nargs="+", metavar="TEXT", help="Train the paper preset on these files.")
    add("--paper-options", default="", metavar="WORDS", help='More for its `train`: --paper-options="--tokens 9000".')
    add("--trained", type=Path, nargs="+", default=[], metavar="FOLDER", help="Judge these trained models too.")
    arguments = parser.parse_args(words)
    if arguments.seeds and not arguments.training_data:
        parser.error("--seeds needs --training-data.")
    return arguments


if __name__ == "__main__":
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    database = arguments.output / "replication.duckdb"
    for step in steps(arguments, database):
        run(step, database)
    print(f"\nThe tables are in {write_tables(Warehouse(database), arguments.output / 'tables')}.")
