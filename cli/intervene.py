"""`intervene`."""

from pathlib import Path
from typing import Any

import click

from agreebase.cli.common import Console, datasets_option, db_option, open_warehouse, runs_option, tell_caveats
from agreebase.cli.ingest import hardware_options
from agreebase.cli.output import show

_EFFECT = ["n", "mean_effect", "effect_low", "effect_high"]
_ACCURACY = ["baseline_accuracy", "accuracy", "difference_low", "difference_high"]
_N_HEADS_SHOWN = 10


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
    import polars as pl

    from agreebase.analyses.interventions.intervene import intervene
    from agreebase.database.sqltext import named_query

    warehouse = open_warehouse(db)
    for experiment, outcomes in intervene(warehouse, experiments, progress=Console(), **choices).items():
        for done in outcomes:
            click.echo(f"\n{experiment}: {done.study}: {done.n_scores:,} new scores on {done.n_items:,} items")
            for reason, n in done.skipped.most_common():
                click.echo(f"  {n:,} skipped: {reason}")
            query = "word_effects" if experiment == "words" else "intervention_effects"
            rows = warehouse.query(named_query(query, done.study.sql()))
            if experiment == "words":
                show(rows.filter(grouped_by="role").select(pl.col("level").alias("hidden word"), *_EFFECT))
                continue
            rows = rows.filter(experiment=experiment)
            singles = rows.filter(method="head").sort("mean_effect").head(_N_HEADS_SHOWN)
            show(
                pl.concat([singles, rows.filter(pl.col("method") != "head")]).select(
                    "intervention", *_EFFECT, *_ACCURACY
                )
            )
    tell_caveats(warehouse, choices["runs"], choices["datasets"], "interventions")
