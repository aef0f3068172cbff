"""`train`."""

from pathlib import Path
from typing import Any

import click

from agreebase.cli.common import console, db_option, expand_wildcards, terms
from agreebase.diagnostics import Option


@click.command("train")
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(path_type=Path), callback=expand_wildcards
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The model's folder.",
)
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
    help="Keep N models in FOLDER/checkpoints, for a learning curve: from step 0 to the last, closer at the start.",
)
@click.option(
    "--device",
    default="auto",
    metavar="D",
    help="auto (CUDA, then MPS, then the CPU), cpu, cuda:1...",
)
@db_option
def train_command(
    files: tuple[Path, ...],
    output: Path,
    upsample: tuple[tuple[str, int], ...],
    db: Path,
    **choices: Any,
) -> None:
    """Train a word-level transformer on plain text. The same command resumes from its last checkpoint.

    \b
    Example:
      agreebase train novels/*.txt -o my-model --exclude test-items.conllu
    """
    from agreebase.ingest.models.files import CHECKPOINTS
    from agreebase.ingest.training.texts import train

    trained = train(files, output, upsample=dict(upsample), progress=console(), **choices)
    click.echo(" ".join([*trained.summary(), "Use it as --model."]))
    if choices["n_checkpoints"] and (trained.folder / CHECKPOINTS).is_dir():
        click.echo(
            f"For a learning curve, give {terms().option(Option('model', trained.folder / CHECKPOINTS))}"
        )
