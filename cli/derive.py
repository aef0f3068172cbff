"""`derive`: the command that makes control sets."""

from pathlib import Path
from typing import Any

import click

from agreebase.cli.options import db_option, one_of
from agreebase.cli.terminal import console, open_warehouse, tell
from agreebase.requests import DerivedKind


@click.command("derive")
@click.argument("kind", type=one_of(DerivedKind))
@click.option("--dataset", required=True, metavar="NAME", help="The dataset to derive from.")
@click.option(
    "--copies",
    type=click.IntRange(1),
    metavar="N",
    help="The most variants of an item: by default 1, and 50 for targets. Not for mirror.",
)
@click.option(
    "--lexicon",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="A UniMorph or CoNLL-U file, as a source of words and forms. For targets, also a table "
    "of verbs with the columns sing and plur. May be repeated.",
)
@click.option(
    "--seed", type=click.IntRange(0), help="The same seed gives the same items. By default 0."
)
@db_option
def derive_command(db: Path, **choices: Any) -> None:
    """Make the control set NAME-KIND, with each item tied to its source.

    mirror gives each item a twin whose controller has the other value. nonce replaces the content
    words. permuted shuffles the words before the target. targets puts other verbs in its place.

    \b
    Example:
      agreebase derive mirror --dataset novels
      agreebase derive nonce --dataset novels --copies 3
      agreebase derive targets --dataset stimuli --lexicon verbs.csv
    """
    from agreebase.ingest.jobs.derive import derive

    tell(derive(open_warehouse(db), progress=console(), **choices).summary())
