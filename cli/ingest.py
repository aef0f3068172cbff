"""`ingest`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.common import (
    assignments,
    console,
    datasets_option,
    db_option,
    open_warehouse,
    options,
    tell,
    tell_caveats,
    terms,
)

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

device_option = click.option(
    "--device",
    default="auto",
    metavar="D",
    help="auto (CUDA, then MPS, then the CPU), cpu, cuda:1...",
)
trust_option = click.option(
    "--trust-remote-code", is_flag=True, help="Let a model's repository run its own code."
)
hardware_options = options(
    device_option,
    click.option(
        "--max-memory",
        metavar="SIZE",
        help="What the weights may take on each device, such as 20GB; the rest is offloaded.",
    ),
    click.option(
        "--workers", type=click.IntRange(1), metavar="N", help="Ray workers: one for each GPU."
    ),
    click.option("--cluster", metavar="ADDRESS", help="Use this running Ray cluster."),
    click.option(
        "--shard-size", type=click.IntRange(1), metavar="N", help="Items between two saves."
    ),
    trust_option,
)
scoring_options = options(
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
        type=click.Choice(["sentence", "prefix"]),
        help="For a masked model: prefix cuts what follows the target. By default sentence.",
    ),
    click.option(
        "--pll",
        type=click.Choice(["word-l2r", "original", "none"]),
        help="For a masked model: how whole sentences and their words are scored. By default word-l2r; none "
        "scores targets alone, many times faster.",
    ),
    click.option(
        "--dtype",
        type=click.Choice(["auto", "float32", "float16", "bfloat16"]),
        default="auto",
        help="auto is float32, or on a GPU 16 bits if a sample shows errors under 0.1 nat. Close decisions are always "
        "scored in float32.",
    ),
)
ingest_options = options(
    click.option(
        "--model",
        multiple=True,
        metavar="M",
        help="A Hugging Face name, a folder, a folder of checkpoint-N folders, or french-small (the default for "
        "French); repeatable.",
    ),
    click.option(
        "--revision",
        multiple=True,
        metavar="R",
        help="A branch, tag or commit of a model on the Hub; repeatable, for a run of each in one family.",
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
        "--surprisal", is_flag=True, help="Also score each word of each sentence, into word_scores."
    ),
    scoring_options,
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
      agreebase ingest --mask "no_nouns=upos = 'NOUN'"
    """

    warehouse = open_warehouse(db)
    runs = ingest_and_tell(warehouse, choices)
    tell_caveats(
        warehouse, runs, choices["datasets"], "surprisal", "masks", "probes", "interventions"
    )


def ingest_and_tell(warehouse: "Warehouse", choices: dict[str, Any]) -> list[str]:
    """Ingest, say what was added, and return the runs' names."""
    from agreebase.ingest.jobs.ingest import ingest

    ingested = ingest(warehouse, progress=console(), **choices)
    tell(ingested.summary())
    runs = list(dict.fromkeys(done.run for done in ingested.by_run))
    if warehouse.query(
        "select count(distinct step) > 1 from runs where list_contains(?, run)", [runs]
    ).item():
        click.echo(f"For accuracy by step: {terms().command('sql', 'learning_curve')}")
    return runs
