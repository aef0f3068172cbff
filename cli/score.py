"""`score`."""

import json
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.common import Console, raw_option
from agreebase.cli.ingest import device_option, scoring_options, trust_option

if TYPE_CHECKING:
    import polars as pl

    from agreebase.ingest.jobs.one_sentence import SentenceScores

_EIGHTHS = " ▏▎▍▌▋▊▉"


@click.command("score")
@click.argument("sentence")
@click.option("--model", metavar="M", help="A Hugging Face name, a folder, or french-small (the default for French).")
@click.option("--revision", metavar="R", help="A branch, tag or commit of a model on the Hub.")
@click.option("--language", metavar="L", help="A code such as fr or en. By default told from the sentence.")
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
      agreebase score "Les [amis] que j'ai {vus|vu} sont là."
      agreebase score "The horse raced past the barn fell." --model openai-community/gpt2
    """
    import polars as pl

    from agreebase import tables
    from agreebase.ingest.jobs.one_sentence import score

    scores = score(sentence, progress=Console(), **choices)
    frames = scores._asdict()
    if table_format == "json":
        click.echo(json.dumps({name: own.to_dicts() for name, own in frames.items()}, ensure_ascii=False, indent=2))
    elif table_format == "csv":
        named = [own.select(pl.lit(name).alias("table"), pl.all()) for name, own in frames.items() if len(own)]
        click.echo(tables.to_csv(pl.concat(named, how="diagonal_relaxed"), raw=raw), nl=False)
    else:
        click.echo("\n".join(tables.to_text(own) for own in _for_reading(scores) if len(own)), nl=False)


def _for_reading(scores: "SentenceScores") -> "list[pl.DataFrame]":
    import polars as pl

    forms, masks, words = scores
    percents = pl.Series([f"{100 * own:.3g}%" for own in forms["probability"]], dtype=pl.String)
    masks = masks.select("condition", "n_hidden", "margin", "sentence_margin", "reason")
    return [
        forms.select("form", pl.col("is_correct_form").alias("correct"), "n_pieces", probability=percents),
        masks.select(own.name for own in masks if own.null_count() < len(masks)),
        words.select(word="form", bits="surprisal", surprisal=pl.Series(map(_bar, words["surprisal"]))),
    ]


def _bar(bits: float | None) -> str:
    """A block is one bit."""
    n_blocks, n_eighths = divmod(round(8 * min(bits or 0, 50)), 8)
    return "█" * n_blocks + _EIGHTHS[n_eighths].strip()
