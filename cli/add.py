"""`add`."""

import codecs
import operator
import re
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.common import Console, db_option, open_warehouse, options, tell_caveats
from agreebase.errors import readable

if TYPE_CHECKING:
    from agreebase.ingest.corpus.add import Added
    from agreebase.warehouse import Warehouse

_MOST_IN_DETAIL = 10
"""The counts of a dataset of more files are summed."""

ADD_OPTIONS = ("dataset", "phenomenon", "feature", "language", "format", "parser", "lexicon", "encoding")

add_options = options(
    click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path)),
    click.option("--dataset", metavar="NAME", help="Pool the files under this name. By default each has its own."),
    click.option("--phenomenon", metavar="P", help="object-participle (the default for French) or subject-verb."),
    click.option("--feature", metavar="F", help="number (the default) or gender."),
    click.option("--language", metavar="L", help="A code such as fr or en. By default told from the content."),
    click.option(
        "--format",
        metavar="F",
        help="conllu, table, blimp, clams, syntaxgym, stimuli or text. By default told from the content.",
    ),
    click.option(
        "--parser",
        metavar="NAME_OR_FOLDER",
        help="A spaCy pipeline, for raw text (by default fr_core_news_md) or to tag pairs.",
    ),
    click.option(
        "--lexicon",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A UniMorph file, for the wrong forms of verbs.",
    ),
    click.option("--encoding", metavar="NAME", help="Such as latin-2 or shift-jis. By default told from the content."),
)


@click.command("add")
@add_options
@db_option
def add_command(files: tuple[Path, ...], db: Path, **choices: Any) -> None:
    """Add treebanks, benchmarks, stimuli or raw text, and extract their items.

    Folders, archives and workbooks are read whole.

    \b
    Example:
      agreebase add fr_gsd-ud-dev.conllu fr_gsd-ud-test.conllu --dataset gsd
      agreebase add novel.txt --feature gender
    """
    warehouse = open_warehouse(db, create=True)
    tell_caveats(warehouse, [], add_and_tell(warehouse, files, choices), "files")


def add_and_tell(warehouse: "Warehouse", files: tuple[Path, ...], choices: dict[str, Any]) -> list[str]:
    """Add the files, say what each gave, and return the names of their datasets."""
    from agreebase.ingest.corpus.add import add

    results = add(warehouse, files, progress=Console(), **choices)
    datasets = list(dict.fromkeys(added.dataset for added in results))
    for dataset in datasets:
        own = [added for added in results if added.dataset == dataset]
        is_summed = len(own) > _MOST_IN_DETAIL
        for added in own:
            _tell(added, with_counts=not is_summed)
        if is_summed and (new := [added for added in own if not added.is_repeat]):
            click.echo(f"In all, from {len(new):,} files -> dataset {dataset}")
            _tell_counts(new)
    return datasets


def _tell(added: "Added", *, with_counts: bool) -> None:
    read_as = f"{added.format}, language {added.language or 'not known'}"
    path, encoding = readable(added.path), _encoding_name(added.encoding)
    read_as += "" if encoding.startswith("UTF-8") else f", read as {encoding}"
    click.echo(f"{path} ({read_as}) -> dataset {added.dataset}")
    if added.is_repeat:
        click.echo("  already added: nothing to do")
        return
    if not encoding.startswith("UTF-8"):
        sample = f"“{added.word_as_read}” is not what the file says" if added.word_as_read else "that is wrong"
        click.echo(f"  if {sample}, remove the dataset and add it again with --encoding")
    if with_counts:
        _tell_counts([added])
    for note in added.notes:
        click.echo(f"  {note}")
    for warning in added.warnings:
        click.echo(f"{path}: warning: {warning}", err=True)
    if added.example:
        click.echo(f"  the word that differs is taken as the target, such as {added.example}")
        click.echo("  if that is the controller, name the target in a column `target`, or slice with --score sentence")
    if repeats := added.repeats:
        click.echo(
            f"{path}: {repeats.n_items:,} items are in the dataset already, as in {repeats.path}. "
            "Each copy is counted.",
            err=True,
        )
    if added.why_no_items:
        click.echo(f"{path}: no items, because {added.why_no_items}.", err=True)


def _encoding_name(encoding: str) -> str:
    """As an editor's menu has it. `--encoding` takes these names too."""
    return re.sub("^CP(?=125)", "Windows-", codecs.lookup(encoding).name.upper()).replace("ISO8859", "ISO-8859")


def _tell_counts(files: "list[Added]") -> None:
    n_read, n_stored = sum(added.n_read for added in files), sum(added.n_sentences for added in files)
    click.echo(f"  {n_read:,} sentences read, {n_stored:,} stored")
    for kind, n in reduce(operator.add, (added.items for added in files)).items():
        click.echo(", ".join([f"  {n:,} items", *filter(None, kind)]))
    if n_without_target := sum(added.n_without_target for added in files):
        click.echo(f"  {n_without_target:,} of them have no single target, and get a sentence score only")
    for reason, n in reduce(operator.add, (added.skipped for added in files)).most_common():
        click.echo(f"  {n:,} skipped: {reason}")
