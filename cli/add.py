"""`add`."""

import codecs
import operator
import re
from collections import Counter
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.common import Console, db_option, open_warehouse, options, tell_caveats
from agreebase.errors import readable

if TYPE_CHECKING:
    from agreebase.ingest.corpus.added import Added
    from agreebase.warehouse import Warehouse

_MOST_IN_DETAIL = 10
"""The counts of a dataset of more files are summed."""

ADD_OPTIONS = (
    *("dataset", "phenomenon", "feature", "controllers", "order"),
    *("language", "format", "columns", "parser", "lexicon", "encoding"),
)

add_options = options(
    click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path)),
    click.option("--dataset", metavar="NAME", help="Pool the files under this name. By default each has its own."),
    click.option(
        "--phenomenon",
        metavar="NAME|FILE.toml|all",
        help="object-participle (the default for French), subject-verb (for other languages), subject-participle, "
        "subject-adjective, noun-adjective or determiner-noun; your own declaration; or all that the file shows.",
    ),
    click.option("--feature", metavar="F", help="number (the default), gender, person or case."),
    click.option("--controllers", type=click.Choice(["nouns", "all"]), help="all admits pronouns. By default nouns."),
    click.option(
        "--order",
        type=click.Choice(["controller-first", "any"]),
        help="any admits a controller after its target, which a causal model scores as whole sentences. It is the "
        "default only for noun-adjective and determiner-noun.",
    ),
    click.option("--language", metavar="L", help="A code such as fr or en. By default told from the content."),
    click.option(
        "--format",
        metavar="F",
        help="conllu, text, stimuli, table, blimp, clams, syntaxgym, rublimp, multiblimp, climp, zhoblimp, lakretz or "
        "sap: by default told from the content. Bare lines need zorro (bad sentence first) or lines (good first). "
        "sentences reads single sentences, for their surprisal.",
    ),
    click.option(
        "--columns",
        metavar="ROLE=NAME,...",
        help="Reads any table of pairs: good and bad, or sentence, label and pair; and target, value and id. "
        "Single sentences have sentence, region and id. A column is its header, or its number from 1.",
    ),
    click.option(
        "--parser",
        metavar="NAME_OR_FOLDER",
        help="A spaCy pipeline, for raw text (by default fr_core_news_md) or to tag pairs.",
    ),
    click.option(
        "--lexicon",
        type=click.Path(exists=True, path_type=Path),
        multiple=True,
        help="A UniMorph or CoNLL-U file, or a folder of them, as a source of wrong forms. May be repeated.",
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
      agreebase add es_gsd-ud-dev.conllu --phenomenon all --lexicon spa
      agreebase add novel.txt --feature gender
      agreebase add pairs.tsv --columns sentence=1,label=3,pair=4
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
        is_summed = len(own) > (1 if choices.get("phenomenon") == "all" else _MOST_IN_DETAIL)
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
        click.echo("; ".join(["  already added: nothing to do", *added.notes]))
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
    items, sentence_only, adjacent, skipped = (
        reduce(operator.add, (getattr(added, name) for added in files))
        for name in ("items", "sentence_only", "adjacent", "skipped")
    )
    if len({kind for added in files for kind in added.losses}) > 1:
        _tell_table(files)
        return
    for kind, n in items.items():
        click.echo(", ".join([f"  {n:,} items", *filter(None, kind)]))
    for n, what in (
        (sum(added.n_without_target for added in files), "have no single target, and get a sentence score only"),
        (sentence_only.total(), "may agree with a later word: a causal model gives them a sentence score only"),
        (adjacent.total(), "have the controller just before the target, where it cannot be masked in a causal model"),
    ):
        if n:
            click.echo(f"  {n:,} of them {what}")
    for reason, n in skipped.most_common():
        click.echo(f"  {n:,} skipped: {reason}")


def _tell_table(files: "list[Added]") -> None:
    import polars as pl

    from agreebase.tables import to_text

    rows = []
    for kind in sorted({kind for added in files for kind in (*added.items, *added.losses)}, key=str):
        counts = [sum(getattr(added, name)[kind] for added in files) for name in ("items", "sentence_only", "adjacent")]
        losses = sum((added.losses[kind] for added in files), Counter[str]())
        rows.append([*kind, *counts, losses.total(), "".join(f"{n:,}: {why}" for why, n in losses.most_common(1))])
    header = ["phenomenon", "feature", "items", "controller last", "adjacent", "skipped", "main loss"]
    click.echo(to_text(pl.DataFrame(rows, header, orient="row")), nl=False)
    click.echo(
        "In a causal model, an item whose controller comes last gets a sentence score only, and an adjacent "
        "controller cannot be masked. For all the losses: agreebase sql skip_reasons"
    )
