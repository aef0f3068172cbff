"""`score`."""

import json
from typing import Any

import click

from agreebase.cli.common import console, raw_option, tell
from agreebase.cli.ingest import device_option, scoring_options, trust_option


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
    help="json has forms, masks and words. csv has all their rows, told apart by the column `table`.",
)
@raw_option
@scoring_options
@device_option
@trust_option
def score_command(sentence: str, table_format: str, raw: bool, **choices: Any) -> None:
    """Score one sentence: both forms, the margin under each mask, and each word's surprisal. Needs no warehouse.

    \b
    Example:
      agreebase score "[Les amis] que j'ai {vus|vu} sont là."
      agreebase score "The horse raced past the barn fell." --model openai-community/gpt2
    """
    import polars as pl

    from agreebase.ingest.jobs.one_sentence import score
    from agreebase.reports import table_formats as tables

    scores = score(sentence, progress=console(), **choices)
    frames = scores._asdict()
    if table_format == "json":
        click.echo(
            json.dumps(
                {name: own.to_dicts() for name, own in frames.items()}, ensure_ascii=False, indent=2
            )
        )
    elif table_format == "csv":
        named = [
            own.select(pl.lit(name).alias("table"), pl.all())
            for name, own in frames.items()
            if len(own)
        ]
        click.echo(tables.to_csv(pl.concat(named, how="diagonal_relaxed"), raw=raw), nl=False)
    else:
        tell(scores.summary())
