"""`generate`."""

from pathlib import Path

import click

from agreebase.cli.common import console, db_option


@click.command("generate")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="FILE.conllu, or .conllu.gz.",
)
@click.option(
    "--items", "n_items", type=int, default=1000, show_default=True, help="How many sentences."
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    help="The same seed gives the same file.",
)
@click.option(
    "--twins",
    is_flag=True,
    help="In pairs that differ only in the antecedent's number, for patching.",
)
@db_option
def generate_command(output: Path, n_items: int, seed: int, twins: bool, db: Path) -> None:
    """Write controlled French sentences with gold trees, balanced in number, gender and attractors.

    \b
    Example:
      agreebase generate -o sentences.conllu --items 5000
    """
    from agreebase.ingest.generator.writing import generate

    generate(output, n_items, seed=seed, twins=twins, progress=console())
    click.echo(f"Wrote {n_items:,} generated sentences to {output}.")
