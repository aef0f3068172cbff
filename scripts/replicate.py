"""The study of docs/replication.md. Run it again to resume, or with more options to extend it."""

import argparse
import re
import shlex
from pathlib import Path

from replication_tables import write_tables
from train_french_small import plain_training

from agreebase import Warehouse
from agreebase.cli.main import main
from agreebase.ingest.phenomena.object_relatives import AVOIR
from agreebase.ingest.readers.source import Source

CORPORA = {"novels": "books-*.txt*", "debates": "europarl-*.txt*"}
CAUSAL, MASKED = "HuggingFaceTB/SmolLM2-135M", "FacebookAI/xlm-roberta-base"
PAPER_CONDITIONS = ("--conditions", "none,mask_others,mask_controller,mask_relativizer,mask_both")
N_TWINS = 200
CONTROLS = ("mirror", "nonce", "permuted")
AT_THE_AUXILIARY = "role = 'auxiliary'"
LIKE_A_PATTERN = re.compile(
    r"(que (l['’] ?|(les?|la|une?|des|ce[st]?|cette|[mts](on|a|es)|[nv](os|otre)|leurs?) )[\w-]+"
    r"| (d['’] ?|(de|du|des|à|aux?|en|sans) )[\w-]+ "
    r"(que (j['’] ?|(tu|nous|vous) )|qu['’] ?(ils?|elles?|on) ))"
    rf" ?({AVOIR.pattern}) (?!été )\w+[éiutes]\b"
)
"""Que le juge a vus, or de change qu'il a vues: the words of the paper's two patterns."""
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
    for dataset, names in CORPORA.items():
        parts = sorted(arguments.relatives.glob(names))[: arguments.parts]
        if not parts:
            raise SystemExit(f"{arguments.relatives} has no file named {names}.")
        for part in parts:
            yield "add", part, "--dataset", dataset, "--format", "text", "--language", "fr"
    twins = arguments.output / "twins.conllu"
    yield "generate", "--twins", "--items", N_TWINS, "-o", twins
    yield "add", twins


def pattern_extraction(arguments):
    """The two patterns are rare, so take their sentences from all files, whatever --parts is."""
    for dataset, names in CORPORA.items():
        lines = (
            line
            for part in sorted(arguments.relatives.glob(names))
            for _, line in Source(part).lines()
        )
        path = arguments.output / f"{dataset}-patterns.txt"
        path.write_text(
            "\n\n".join(line.strip() for line in lines if LIKE_A_PATTERN.search(line)), "utf-8"
        )
        yield "add", path, "--format", "text", "--language", "fr"


def judgement(model, run, *options):
    """The paper's experiments, and patching."""
    corpora = ("--run", run, *each("--dataset", CORPORA))
    patterns = ("--run", run, *each("--dataset", [f"{dataset}-patterns" for dataset in CORPORA]))
    scores = (*PAPER_CONDITIONS, "--layers", "last", *options)
    yield "ingest", "--model", model, *corpora, "--dataset", "twins", *scores
    yield "ingest", "--model", model, *patterns, "--conditions", "none", "--layers", "last"
    yield "probe", "regions", "sparse", *corpora, "--max-words", 20_000
    yield "probe", "patterns", *patterns
    yield "intervene", "patch", *corpora, "--dataset", "twins"


def pretrained(arguments, database):
    """Half of a sample's sentences have an attractor. They come from a corpus's first file."""
    samples = [f"{dataset}-sample" for dataset in CORPORA]
    for dataset, name in zip(CORPORA, samples, strict=True):
        texts = Warehouse(database).query(SAMPLE, [dataset, arguments.sample // 2])["text"]
        path = arguments.output / f"{name}.txt"
        path.write_text("\n\n".join(texts), "utf-8")
        yield "add", path, "--format", "text", "--language", "fr"
    chosen = each("--dataset", samples)
    causal, masked = (("--run", Path(model).name, *chosen) for model in (CAUSAL, MASKED))
    scores = ("--conditions", "none", "--layers", "last", "--dtype", arguments.dtype)
    yield "ingest", "--model", CAUSAL, *causal, *scores
    yield "probe", "regions", *causal
    # Like the causal model, the masked one reads no word after the target.
    accuracy_alone = shlex.split("--conditions none --layers none --pll none --context prefix")
    yield "ingest", "--model", MASKED, *masked, *accuracy_alone, "--dtype", arguments.dtype


def controls():
    """Score a quarter of the clusters, which a control set shares with its source."""
    for kind in CONTROLS:
        yield "derive", kind, "--dataset", "novels"
    chosen = each("--dataset", [f"novels-{kind}" for kind in CONTROLS])
    scores = ("--where", "cluster_id % 4 = 0", "--conditions", "none", "--layers", "none")
    yield "ingest", "--model", "french-small", "--run", "french-small", *chosen, *scores


def heads():
    """Find the heads and neurons that bring the number to the auxiliary, and where heads attend."""
    chosen = ("--run", "french-small", *each("--dataset", ["twins", "novels-mirror"]))
    yield "inspect", "attention", *chosen
    yield "intervene", "patch", *chosen
    for component in ("head", "neuron"):
        yield "intervene", "patch", *chosen, "--component", component, "--where", AT_THE_AUXILIARY


def own_models(arguments):
    for seed in arguments.seeds:
        folder = arguments.output / f"small-plain-{seed}"
        yield *plain_training(*arguments.training_data, folder), "--seed", seed
        yield from judgement(folder, folder.name, "--family", "small-plain")
    if arguments.paper:
        folder = arguments.output / "paper"
        options = shlex.split(arguments.paper_options)
        yield "train", *arguments.paper, "--preset", "paper", "-o", folder, *options
        yield from judgement(folder, folder.name)
    for folder in arguments.trained:
        yield from judgement(folder, folder.resolve().name)


def steps(arguments, database):
    yield from extraction(arguments)
    yield from pattern_extraction(arguments)
    yield from judgement("french-small", "french-small")
    yield from controls()
    yield from heads()
    if arguments.sample:
        yield from pretrained(arguments, database)
    yield from own_models(arguments)
    for dataset in CORPORA:
        page = arguments.output / f"{dataset}.html"
        chosen = each("--dataset", [dataset, f"{dataset}-patterns"])
        yield "report", *chosen, "-o", page, "--figures", arguments.output / dataset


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
    add(
        "relatives",
        type=Path,
        help="The folder of books-N.txt and europarl-N.txt, which may be compressed.",
    )
    add("-o", "--output", type=Path, default=Path("replication"))
    add("--parts", type=int, metavar="N", help="Only the first N files of each corpus.")
    add(
        "--sample",
        type=int,
        default=400,
        metavar="N",
        help="Sentences of each corpus for the pretrained models, or 0.",
    )
    add("--dtype", default="auto", help="The precision of the pretrained models.")
    add(
        "--seeds",
        type=int,
        nargs="+",
        default=[],
        help="Train the small preset without upsampling with each seed.",
    )
    add(
        "--training-data",
        type=Path,
        nargs=2,
        metavar=("ELTEC", "LI_ET_AL"),
        help="The two folders for --seeds.",
    )
    add(
        "--paper",
        type=Path,
        nargs="+",
        metavar="TEXT",
        help="Train the paper preset on these files.",
    )
    add(
        "--paper-options",
        default="",
        metavar="WORDS",
        help='More for its `train`: --paper-options="--tokens 9000".',
    )
    add(
        "--trained",
        type=Path,
        nargs="+",
        default=[],
        metavar="FOLDER",
        help="Judge these trained models too.",
    )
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
