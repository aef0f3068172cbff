"""`intervene`."""

from pathlib import Path
from typing import Any

import click

from agreebase.cli.common import (
    console,
    datasets_option,
    db_option,
    open_warehouse,
    runs_option,
    tell,
)
from agreebase.cli.ingest import hardware_options


@click.command("intervene")
@click.argument(
    "experiments",
    nargs=-1,
    required=True,
    type=click.Choice(["words", "layers", "heads", "erase", "patch", "direction"]),
)
@runs_option
@datasets_option
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="A seeded sample of N items. heads takes 100, patch 200, direction 1,000.",
)
@click.option(
    "--condition",
    "conditions",
    multiple=True,
    metavar="NAME",
    help="For layers and heads: the mask.",
)
@click.option(
    "--window", type=click.IntRange(1), metavar="N", help="For layers: blocks masked at once."
)
@click.option(
    "--top",
    type=click.IntRange(1),
    metavar="N",
    help="For heads: how many are masked together (5).",
)
@click.option(
    "--layer",
    type=int,
    metavar="K",
    help="For erase and direction: by default the middle one. For patch: each in turn.",
)
@click.option(
    "--where",
    metavar="PREDICATE",
    help="The words to change together, over item_tokens. By default the context and the controller's group; "
    "for patch, each word in turn.",
)
@hardware_options
@db_option
def intervene_command(experiments: tuple[str, ...], db: Path, **choices: Any) -> None:
    """Find which word, layer and head the choice rests on, whether the feature is used, and where it can be swapped.

    \b
    Example:
      agreebase intervene words layers
      agreebase intervene patch direction
      agreebase intervene erase --where "role = 'controller'" --layer 2
    """
    from agreebase.analyses.interventions.intervene import intervene

    tell(intervene(open_warehouse(db), experiments, progress=console(), **choices).summary())
