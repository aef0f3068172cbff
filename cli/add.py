"""`add`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.common import (
    console,
    db_option,
    expand_wildcards,
    open_warehouse,
    options,
    tell,
    tell_caveats,
)

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

ADD_OPTIONS = (
    *("dataset", "phenomenon", "feature", "controllers", "order"),
    *("language", "format", "columns", "parser", "lexicon", "encoding", "factors", "within"),
)

add_options = options(
    click.argument(
        "files", nargs=-1, required=True, type=click.Path(path_type=Path), callback=expand_wildcards
    ),
    click.option(
        "--dataset",
        metavar="NAME",
        help="Pool the files under this name. By default each has its own.",
    ),
    click.option(
        "--phenomenon",
        metavar="NAME|FILE.toml|all",
        help="object-participle (the default for French), subject-verb (for other languages), subject-participle, "
        "subject-adjective, noun-adjective or determiner-noun; your own declaration; or all that the file shows.",
    ),
    click.option("--feature", metavar="F", help="number (the default), gender, person or case."),
    click.option(
        "--controllers",
        type=click.Choice(["nouns", "all"]),
        help="all admits pronouns. By default nouns.",
    ),
    click.option(
        "--order",
        type=click.Choice(["controller-first", "any"]),
        help="any admits a controller after its target, which a causal model scores as whole sentences. It is the "
        "default only for noun-adjective and determiner-noun.",
    ),
    click.option(
        "--language", metavar="L", help="A code such as fr or en. By default told from the content."
    ),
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
        "--factors", metavar="A,B", help="Declares a design: the columns that your stimuli vary."
    ),
    click.option(
        "--within", metavar="COLUMN", help="The column that the stimuli made from one frame share."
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
    click.option(
        "--encoding",
        metavar="NAME",
        help="Such as latin-2 or shift-jis. By default told from the content.",
    ),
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
      agreebase add stimuli.csv --factors attractor,number --within frame
      agreebase add novel.txt --feature gender
      agreebase add pairs.tsv --columns sentence=1,label=3,pair=4
    """
    warehouse = open_warehouse(db, create=True)
    tell_caveats(warehouse, [], add_and_tell(warehouse, files, choices), "files")


def add_and_tell(
    warehouse: "Warehouse", files: tuple[Path, ...], choices: dict[str, Any]
) -> list[str]:
    """Add the files, say what each gave, and return the names of their datasets."""
    from agreebase.ingest.jobs.add import add

    results = add(warehouse, files, progress=console(), **choices)
    tell(results.summary())
    return list(dict.fromkeys(added.dataset for added in results))
