"""`intervene`."""

from pathlib import Path
from typing import Any

import click

from agreebase.cli.common import Console, datasets_option, db_option, open_warehouse, runs_option, tell
from agreebase.cli.ingest import hardware_options


@click.command("intervene")
@click.argument("experiments", nargs=-1, required=True, type=click.Choice(["words", "layers", "heads", "erase"]))
@runs_option
@datasets_option
@click.option("--limit", type=click.IntRange(1), metavar="N", help="A seeded sample of N items. heads takes 100.")
@click.option("--condition", "conditions", multiple=True, metavar="NAME", help="For layers and heads: the mask.")
@click.option("--window", type=click.IntRange(1), metavar="N", help="For layers: blocks masked at once.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="For heads: how many are masked together (5).")
@click.option("--layer", type=int, metavar="K", help="For erase: by default the middle stored layer.")
@click.option("--where", metavar="PREDICATE", help="For erase: the words, over item_tokens. By default the context.")
@hardware_options
@db_option
def intervene_command(experiments: tuple[str, ...], db: Path, **choices: Any) -> None:
    """Find which word, layer and head the choice rests on, and whether the feature is used.

    \b
    Example:
      agreebase intervene words layers
      agreebase intervene erase --where "role = 'controller'" --layer 2
    """
    from agreebase.analyses.interventions.intervene import intervene

    tell(intervene(open_warehouse(db), experiments, progress=Console(), **choices).summary())
