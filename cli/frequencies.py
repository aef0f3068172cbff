"""`frequencies`: the command that stores word frequencies."""

from pathlib import Path
from typing import Any

import click

from agreebase.cli.options import datasets_option, db_option, optional_files_argument
from agreebase.cli.terminal import console, open_warehouse, tell


@click.command("frequencies")
@optional_files_argument
@click.option("--language", metavar="CODE", help="By default, each dataset's own.")
@click.option("--encoding", metavar="NAME", help="The files'. By default, told from their content.")
@datasets_option
@db_option
def frequencies_command(db: Path, **choices: Any) -> None:
    """Store each word's frequency: counted in these texts, or else from wordfreq.

    slice, regress and SQL then have correct_zipf, wrong_zipf and controller_zipf, and the table
    word_frequencies has every word.

    \b
    Example:
      agreebase frequencies
      agreebase frequencies training.txt --dataset stimuli
      agreebase slice --by "correct_zipf > wrong_zipf as is_commoner"
    """
    from agreebase.ingest.jobs.frequencies import frequencies

    for stored in frequencies(open_warehouse(db), progress=console(), **choices):
        tell(stored.summary())
