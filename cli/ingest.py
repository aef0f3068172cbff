"""`ingest`, `score` and `train`: the commands that name a model, or make one."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.options import (
    FOLDER,
    assignments,
    datasets_option,
    db_option,
    device_option,
    files_argument,
    hardware_options,
    one_of,
    options,
    raw_option,
    trust_option,
)
from agreebase.cli.terminal import console, open_warehouse, suggest, tell, tell_caveats
from agreebase.diagnostics import Message, Option
from agreebase.requests import Context, Dtype, Pll, QueryRequest, StartToken, WordEnd

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

_scoring_options = options(
    click.option(
        "--adapter",
        metavar="A",
        help="A LoRA adapter to apply: a folder, or NAME[@REVISION] on the Hub.",
    ),
    click.option(
        "--mask",
        "masks",
        multiple=True,
        metavar="NAME=PREDICATE",
        callback=assignments,
        help="Also hide the words of item_tokens for which this SQL is true; repeatable.",
    ),
    click.option(
        "--context",
        type=one_of(Context),
        help="For a masked model: prefix cuts what follows the target. By default sentence.",
    ),
    click.option(
        "--pll",
        type=one_of(Pll),
        help="For a masked model: how whole sentences and their words are scored. By default "
        "word-l2r; none scores targets alone, many times faster.",
    ),
    click.option(
        "--start-token",
        type=one_of(StartToken),
        help="For a causal model: none puts nothing before a text, whose first piece is then not "
        "scored. By default auto.",
    ),
    click.option(
        "--leading-space",
        is_flag=True,
        default=None,
        help="Tokenise each text with a space before it.",
    ),
    click.option(
        "--word-end",
        type=one_of(WordEnd),
        help="none leaves out of a margin the probability that the word ends. By default auto.",
    ),
    click.option(
        "--dtype",
        type=one_of(Dtype),
        default="auto",
        help="auto is float32, or on a GPU 16 bits if a sample shows errors under 0.1 nat. Close "
        "decisions are always scored in float32.",
    ),
)

ingest_options = options(
    click.option(
        "--model",
        multiple=True,
        metavar="M",
        help="A Hugging Face name, a folder, a folder of checkpoint-N folders, or french-small "
        "(the default for French); repeatable.",
    ),
    click.option(
        "--revision",
        multiple=True,
        metavar="R",
        help="A branch, tag or commit of a model on the Hub; repeatable, for a run of each in one "
        "family.",
    ),
    click.option(
        "--run",
        metavar="NAME",
        help="The run to start or add to. By default named after the model.",
    ),
    click.option(
        "--family",
        metavar="NAME",
        help="Runs of one family are seeds of one model, and may be averaged.",
    ),
    click.option(
        "--step",
        type=click.IntRange(0),
        metavar="N",
        help="A checkpoint's training step, if its name does not say.",
    ),
    click.option(
        "--where",
        metavar="PREDICATE",
        help="Only the items for which this SQL is true. It may name the columns of items, text, "
        "and your file's own.",
    ),
    click.option(
        "--limit",
        type=click.IntRange(0),
        metavar="N",
        help="Only the first N items; 0 only mends or labels the run.",
    ),
    click.option(
        "--layers",
        metavar="LAYERS",
        help="all, last, none or 0,4,8. By default five, evenly spaced.",
    ),
    click.option("--conditions", metavar="NAME,...", help="By default all the built-in ones."),
    click.option(
        "--surprisal",
        is_flag=True,
        help="Also score each word, into item_words and word_scores.",
    ),
    _scoring_options,
    hardware_options,
)


@click.command("ingest")
@ingest_options
@datasets_option
@db_option
def ingest_command(db: Path, **choices: Any) -> None:
    """Run a model over the items; store its predictions and activations.

    Only what the run lacks is computed, so the same command resumes an interrupted one.

    \b
    Example:
      agreebase ingest --model HuggingFaceTB/SmolLM2-135M --layers last
      agreebase ingest --model google-bert/bert-base-cased --surprisal
      agreebase ingest --model EleutherAI/pythia-70m --revision step1000 --revision step8000
      agreebase ingest --where "distance > 1"
      agreebase ingest --mask "no_nouns=upos = 'NOUN'"
    """
    warehouse = open_warehouse(db)
    runs = ingest_and_tell(warehouse, **choices)
    datasets = choices["datasets"]
    tell_caveats(warehouse, runs, datasets, "surprisal", "masks", "probes", "interventions")


def ingest_and_tell(warehouse: "Warehouse", **choices: Any) -> list[str]:
    """Ingest, say what was added, and return the runs' names."""
    from agreebase.ingest.jobs.ingest import ingest

    ingested = ingest(warehouse, progress=console(), **choices)
    tell(ingested.summary())
    runs = list(dict.fromkeys(counts.run for counts in ingested.by_run))
    n_steps = warehouse.query(
        "select count(distinct step) from runs where list_contains(?, run)", [runs]
    ).item()
    if n_steps > 1:
        suggest("For accuracy by step", QueryRequest(sql="learning_curve"))
    return runs


@click.command("score")
@click.argument("sentence")
@click.option(
    "--model",
    metavar="M",
    help="A Hugging Face name, a folder, or french-small (the default for French).",
)
@click.option("--revision", metavar="R", help="A branch, tag or commit of a model on the Hub.")
@click.option(
    "--language", metavar="L", help="A code such as fr or en. By default told from the sentence."
)
@click.option(
    "--format",
    "table_format",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    help="json has forms, masks and words. csv has all their rows, told apart by the column "
    "`table`.",
)
@raw_option
@_scoring_options
@device_option
@trust_option
def score_command(sentence: str, table_format: str, raw: bool, **choices: Any) -> None:
    """Score one sentence: both forms, the margin under each mask, and each word's surprisal.
    Needs no warehouse.

    \b
    Example:
      agreebase score "[Les amis] que j'ai {vus|vu} sont là."
      agreebase score "The horse raced past the barn fell." --model openai-community/gpt2
    """
    import polars as pl

    from agreebase.ingest.jobs.one_sentence import score
    from agreebase.reports.table_formats import to_csv

    scores = score(sentence, progress=console(), **choices)
    tables = scores._asdict()
    if table_format == "json":
        rows = {name: table.to_dicts() for name, table in tables.items()}
        click.echo(json.dumps(rows, ensure_ascii=False, indent=2))
    elif table_format == "csv":
        labelled = [
            table.select(pl.lit(name).alias("table"), pl.all())
            for name, table in tables.items()
            if len(table)
        ]
        click.echo(to_csv(pl.concat(labelled, how="diagonal_relaxed"), raw=raw), nl=False)
    else:
        tell(scores.summary())


@click.command("train")
@files_argument
@click.option("-o", "--output", required=True, type=FOLDER, help="The model's folder.")
@click.option(
    "--preset",
    type=click.Choice(["small", "paper"]),
    default="small",
    help="small (the default) is for a laptop; paper has the paper's sizes, and needs a GPU.",
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    help="Seeds the weights and the order.",
)
@click.option(
    "--tokens",
    "n_tokens",
    type=click.IntRange(1),
    metavar="N",
    help="Train on N tokens, not the preset's number.",
)
@click.option(
    "--exclude",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="DATASET_FILE",
    help="Drop the paragraphs that hold one of this file's sentences; repeatable.",
)
@click.option(
    "--upsample",
    multiple=True,
    type=(str, click.IntRange(1)),
    metavar="REGEX N",
    help="Read the sentences that match N times in each pass; repeatable.",
)
@click.option(
    "--checkpoints",
    "n_checkpoints",
    type=click.IntRange(2),
    metavar="N",
    help="Keep N models in FOLDER/checkpoints, for a learning curve: from step 0 to the last, "
    "closer at the start.",
)
@device_option
@db_option
def train_command(
    output: Path, upsample: tuple[tuple[str, int], ...], db: Path, **choices: Any
) -> None:
    """Train a word-level transformer on plain text. The same command resumes from its last
    checkpoint.

    \b
    Example:
      agreebase train novels/*.txt -o my-model --exclude test-items.conllu
    """
    from agreebase.ingest import train
    from agreebase.ingest.models.files import CHECKPOINTS

    trained = train(folder=output, upsample=dict(upsample), progress=console(), **choices)
    click.echo(" ".join([*trained.summary(), "Use it as --model."]))
    checkpoints = trained.folder / CHECKPOINTS
    if choices["n_checkpoints"] and checkpoints.is_dir():
        tell([Message("For a learning curve, give ", Option("model", checkpoints))])
