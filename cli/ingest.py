"""`ingest`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.common import Console, assignments, datasets_option, db_option, open_warehouse, options, tell_caveats

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

hardware_options = options(
    click.option("--device", default="auto", metavar="D", help="auto (CUDA, then MPS, then the CPU), cpu, cuda:1..."),
    click.option(
        "--max-memory",
        metavar="SIZE",
        help="What the weights may take on each device, such as 20GB; the rest is offloaded.",
    ),
    click.option("--workers", type=click.IntRange(1), metavar="N", help="Ray workers: one for each GPU."),
    click.option("--cluster", metavar="ADDRESS", help="Use this running Ray cluster."),
    click.option("--shard-size", type=click.IntRange(1), metavar="N", help="Items between two saves."),
    click.option("--trust-remote-code", is_flag=True, help="Let a model's repository run its own code."),
)
ingest_options = options(
    click.option(
        "--model", metavar="M", help="A Hugging Face name, a folder, or french-small (the default for French)."
    ),
    click.option(
        "--revision", metavar="R", help="A branch, tag or commit of a model on the Hub. The run records the commit."
    ),
    click.option("--adapter", metavar="A", help="A LoRA adapter to apply: a folder, or NAME[@REVISION] on the Hub."),
    click.option("--run", metavar="NAME", help="The run to start or add to. By default named after the model."),
    click.option("--family", metavar="NAME", help="Runs of one family are seeds of one model, and may be averaged."),
    click.option(
        "--step", type=click.IntRange(0), metavar="N", help="The training step, if the model is a checkpoint."
    ),
    click.option(
        "--limit", type=click.IntRange(0), metavar="N", help="Only the first N items; 0 only mends or labels the run."
    ),
    click.option("--layers", metavar="LAYERS", help="all, last, none or 0,4,8. By default five, evenly spaced."),
    click.option("--conditions", metavar="NAME,...", help="By default all the built-in ones."),
    click.option(
        "--mask",
        "masks",
        multiple=True,
        metavar="NAME=PREDICATE",
        callback=assignments,
        help="Also hide the words of item_tokens for which this SQL is true; repeatable.",
    ),
    click.option(
        "--dtype",
        type=click.Choice(["auto", "float32", "bfloat16"]),
        default="auto",
        help="auto is bfloat16 on a GPU that has it. Close decisions are scored again in float32.",
    ),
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
      agreebase ingest --mask "no_nouns=upos = 'NOUN'"
    """

    warehouse = open_warehouse(db)
    run = ingest_and_tell(warehouse, choices)
    tell_caveats(warehouse, [run], choices["datasets"], "masks", "probes", "interventions")


def ingest_and_tell(warehouse: "Warehouse", choices: dict[str, Any]) -> str:
    """Ingest, say what was added, and return the run's name."""
    from agreebase.ingest.jobs.ingest import ingest

    done = ingest(warehouse, progress=Console(), **choices)
    if not done.n_items:
        state = "no item was asked for" if choices.get("limit") == 0 else "up to date"
        click.echo(f"Run {done.run}: {state}, nothing to compute.")
        return done.run
    vectors = f", and vectors of {done.n_words:,} words" if done.n_words else ""
    click.echo(f"Run {done.run}: {done.n_predictions:,} new predictions on {done.n_items:,} items{vectors}.")
    for (condition, reason), n in sorted(done.skipped.items(), key=lambda pair: (pair[0][0] or "", pair[0][1])):
        click.echo(f"  {n:,} skipped{f' under {condition}' if condition else ''}: {reason}")
    return done.run
