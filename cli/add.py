"""`add` and `generate`: the commands that make items."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.options import FILE, db_option, files_argument, one_of, options
from agreebase.cli.terminal import AskingConsole, console, open_warehouse, tell, tell_caveats, terms
from agreebase.requests import Controllers, Order

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

add_options = options(
    files_argument,
    click.option(
        "--dataset",
        metavar="NAME",
        help="Pool the files under this name. By default each has its own.",
    ),
    click.option(
        "--phenomenon",
        metavar="NAME|FILE.toml|all",
        help="object-participle (the default for French), subject-verb (for other languages), "
        "subject-participle, subject-adjective, noun-adjective or determiner-noun; your own "
        "declaration; or all that the file shows.",
    ),
    click.option("--feature", metavar="F", help="number (the default), gender, person or case."),
    click.option(
        "--controllers", type=one_of(Controllers), help="all admits pronouns. By default nouns."
    ),
    click.option(
        "--order",
        type=one_of(Order),
        help="any admits a controller after its target, which a causal model scores as whole "
        "sentences. It is the default only for noun-adjective and determiner-noun.",
    ),
    click.option(
        "--language", metavar="L", help="A code such as fr or en. By default told from the content."
    ),
    click.option(
        "--format",
        metavar="F",
        help="conllu, text, stimuli, table, blimp, clams, syntaxgym, rublimp, multiblimp, climp, "
        "zhoblimp, lakretz, linzen or sap: by default told from the content. Bare lines need zorro "
        "(bad sentence first) or lines (good first). sentences reads single sentences, for their "
        "surprisal.",
    ),
    click.option(
        "--columns",
        metavar="ROLE=NAME,...",
        help="Reads any table. Pairs have good and bad; or sentence, label and pair; or prefix, "
        "good and bad, with suffix or twin. They may have target, controller, attractor, value and "
        "id. Single texts have sentence and region; or word, id and order; or prefix, form and "
        "other_form. A column is its header, or its number from 1. A+B joins columns.",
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
        help="A UniMorph or CoNLL-U file, or a folder of them, as a source of wrong forms. May be "
        "repeated.",
    ),
    click.option(
        "--encoding",
        metavar="NAME",
        help="Such as latin-2 or shift-jis. By default told from the content.",
    ),
    click.option(
        "--update",
        is_flag=True,
        help="Replace the stored versions of edited files, with the options that those had. What "
        "has not changed keeps its ids and results.",
    ),
    click.option("-y", "--yes", is_flag=True, help="Do not ask before --update drops results."),
)


@click.command("add")
@add_options
@db_option
def add_command(db: Path, **choices: Any) -> None:
    """Add treebanks, benchmarks, stimuli or raw text, and extract their items.

    Folders, archives and workbooks are read whole.

    \b
    Example:
      agreebase add fr_gsd-ud-dev.conllu fr_gsd-ud-test.conllu --dataset gsd
      agreebase add es_gsd-ud-dev.conllu --phenomenon all --lexicon spa
      agreebase add stimuli.csv --factors attractor,number --within frame
      agreebase add stimuli.csv --update
      agreebase add novel.txt --feature gender
      agreebase add pairs.tsv --columns sentence=1,label=3,pair=4
    """
    warehouse = open_warehouse(db, create=True)
    datasets = add_and_tell(warehouse, **choices)
    tell_caveats(warehouse, [], datasets, "files")


def add_and_tell(warehouse: "Warehouse", *, yes: bool = False, **choices: Any) -> list[str]:
    """Add the files, say what each gave, and return the names of their datasets."""
    from agreebase.ingest.jobs.add import add

    progress = console() if yes else AskingConsole(terms())
    results = add(warehouse, progress=progress, **choices)
    tell(results.summary())
    return list(dict.fromkeys(added.dataset for added in results))


@click.command("generate")
@click.argument("template", required=False, type=FILE, metavar="[TEMPLATE.toml]")
@click.option(
    "-o",
    "--output",
    required=True,
    type=FILE,
    help="FILE.csv for a template, and else FILE.conllu or .conllu.gz.",
)
@click.option(
    "--items",
    "n_items",
    type=int,
    help="How many: by default 1,000. A template's are rounded down to whole frames.",
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    help="The same seed gives the same file.",
)
@click.option(
    "--twins",
    is_flag=True,
    help="With no template: in pairs that differ only in the antecedent's number, for patching.",
)
@db_option
def generate_command(output: Path, db: Path, **choices: Any) -> None:
    """Write a template's factorial experiment, or controlled French sentences with gold trees.

    A template has constructions with slots, word lists and factors. Its file declares its design,
    so `run` needs no option. The French sentences are balanced in number, gender and attractors.

    \b
    Example:
      agreebase generate examples/templates/nested.toml -o nested.csv --items 800
      agreebase generate -o sentences.conllu --items 5000
    """
    from agreebase.ingest import generate
    from agreebase.ingest.generator.templates.table import USUAL_N_ITEMS

    generate(output, progress=console(), **choices)
    if choices["template"]:
        tell([f"Wrote {output}. Read some of its sentences before you run it."])
    else:
        tell([f"Wrote {choices['n_items'] or USUAL_N_ITEMS:,} generated sentences to {output}."])
