"""`responses`: the command that adds people's responses."""

from pathlib import Path
from typing import Any

import click

from agreebase.cli.options import db_option, one_of
from agreebase.cli.terminal import console, open_warehouse, tell
from agreebase.requests import ResponseMeasure


@click.command("responses")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dataset", required=True, metavar="NAME", help="The dataset that has the stimuli.")
@click.option(
    "--columns",
    metavar="ROLE=NAME,...",
    help="The columns that have no usual header. A row is about an id or a sentence, perhaps with "
    "a label, a position and a word. It has a value, a count or a percent, and perhaps a "
    "participant, an n and a measure.",
)
@click.option(
    "--measure", type=one_of(ResponseMeasure), help="What the values are, if no header says."
)
@click.option("--encoding", metavar="NAME", help="By default it is told from the content.")
@db_option
def responses_command(db: Path, **choices: Any) -> None:
    """Add people's judgements, choices, ratings or reading times to a dataset.

    A row is a trial or a mean, for an item, a sentence, a word or a cell of the design.
    Participants become numbers. The report then sets people beside each model.

    \b
    Example:
      agreebase responses ratings.csv --dataset stimuli
      agreebase responses spr.csv --dataset stimuli --columns id=item,position=zone,value=RT
    """
    from agreebase.ingest.jobs.responses import responses

    tell(responses(open_warehouse(db), progress=console(), **choices).summary())
