"""`probe`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.common import (
    console,
    datasets_option,
    db_option,
    open_warehouse,
    options,
    runs_option,
    tell,
    tell_caveats,
    terms,
)
from agreebase.cli.output import show
from agreebase.reports.commands import words_of
from agreebase.requests import (
    USUAL_PROBES,
    ProbeRequest,
)

if TYPE_CHECKING:
    import polars as pl

    from agreebase.warehouse import Warehouse

_FIGURES = [
    "n_test",
    "balanced_accuracy",
    "balanced_low",
    "balanced_high",
    "chance",
    "balanced_control",
    "accuracy",
    "sd",
]
_TABLES = {
    "regions": ("Table 1", ["region", "subset", "averaged_upos"]),
    "patterns": ("Slots, with the values weighed equally", ["pattern", "slot", "subset"]),
    "layers": ("Regions by layer", ["region"]),
    "sparse": ("Dimensions", ["dimension_set", "n_dimensions", "seed_agreement"]),
    "custom": ("Custom", ["predicate", "label"]),
}

probe_options = options(
    click.option(
        "--split",
        type=click.Choice(["sentence", "word"]),
        default="sentence",
        help="sentence keeps a sentence, its twin and its frame on one side. word, the authors' split, does not.",
    ),
    click.option(
        "--pattern",
        "patterns",
        multiple=True,
        metavar="TAGS",
        help='Probe the slots of this pattern, such as "NOUN PRON PRON AUX VERB"; repeatable.',
    ),
    click.option(
        "--max-words",
        type=click.IntRange(100),
        default=50_000,
        show_default=True,
        help="Sample larger cells down to this, by sentence.",
    ),
)


@click.command("probe")
@click.argument("analyses", nargs=-1, type=click.Choice(list(_TABLES)))
@runs_option
@datasets_option
@click.option("--layer", type=int, metavar="K", help="By default the last stored.")
@probe_options
@click.option(
    "--where", metavar="PREDICATE", help="For custom: the words, in SQL over item_tokens and items."
)
@click.option(
    "--label",
    metavar="EXPRESSION",
    help="For custom: what to predict. By default the item's value.",
)
@click.option(
    "--device", default="auto", metavar="D", help="auto (CUDA if there is one), cpu, cuda:1..."
)
@click.option(
    "--tables",
    is_flag=True,
    help="Print the full tables and each problem cell, in place of the findings.",
)
@db_option
def probe_command(analyses: tuple[str, ...], tables: bool, db: Path, **choices: Any) -> None:
    """Find where the feature is encoded, from stored activations, and say what was found.

    With no analysis named: regions, patterns, layers and sparse.

    \b
    Example:
      agreebase probe regions sparse --tables
      agreebase probe custom --where "upos = 'NOUN'" --label gender
    """
    from agreebase.analyses.probes.probe import ANALYSES, probe
    from agreebase.display import listed
    from agreebase.reports.probe_findings import probe_findings

    warehouse = open_warehouse(db)
    done = probe(warehouse, analyses or ANALYSES, progress=console(), **choices)
    with warehouse.unchanging():
        if tables:
            _show_tables(warehouse, done)
            _name_problems(warehouse, done)
        elif len(done):
            tell(listed(probe_findings(warehouse, done)))
            tell_problems(warehouse, done)
            click.echo(f"For the full tables: {_with_tables(warehouse, analyses)}")
    tell_caveats(warehouse, choices["runs"], choices["datasets"], "runs")


def _with_tables(warehouse: "Warehouse", analyses: tuple[str, ...]) -> str:
    """The command that is running, with --tables."""

    given = {
        name: value
        for name, value in click.get_current_context().params.items()
        if name not in ("db", "tables")
    }
    request = ProbeRequest(**given | {"analyses": analyses or USUAL_PROBES})
    return terms().command(*words_of(request), "--tables")


def _show_tables(warehouse: "Warehouse", done: "pl.DataFrame") -> None:
    from agreebase.analyses.probes.sparse import RULE
    from agreebase.reports.probe_findings import probe_tables

    notes = {
        "sparse": RULE,
        "layers": f"For the slots too: {terms().command('sql', 'probes_by_layer')}",
    }
    for study, analysis, rows in probe_tables(warehouse, done):
        title, columns = _TABLES[analysis]
        click.echo(f"\n{title}: {study}" + (f"\n{notes[analysis]}" if analysis in notes else ""))
        if rows.is_empty():
            click.echo("Too few words for this table.")
        else:
            show(rows.select("layer", *columns, *_FIGURES))


def _problems(warehouse: "Warehouse", done: "pl.DataFrame") -> "pl.DataFrame":
    """The cells that could not be probed, did not converge or were sampled."""
    from agreebase.analyses.studies import Study

    on = [*Study._fields, "split", "layer", "analysis", "pattern", "predicate"]
    return warehouse.query("probe_problems").join(
        done, on=on, how="semi", nulls_equal=True, maintain_order="left"
    )


def tell_problems(warehouse: "Warehouse", done: "pl.DataFrame") -> None:
    """Count the problem cells, in a line for each study."""
    from agreebase.analyses.studies import Study

    problems = _problems(warehouse, done)
    for study, own in problems.group_by(Study._fields, maintain_order=True):
        counts = ", ".join(
            f"{problem} ({n:,})"
            for problem, n in own["problem"].value_counts().sort("problem").rows()
        )
        click.echo(f"{Study(*study)}: probe cells with a problem: {counts}.", err=True)
    if len(problems):
        click.echo(f"To list those cells: {terms().command('sql', 'probe_problems')}", err=True)


def _name_problems(warehouse: "Warehouse", done: "pl.DataFrame") -> None:
    from agreebase.analyses.studies import Study

    for (*study, analysis, pattern, problem), own in _problems(warehouse, done).group_by(
        [*Study._fields, "analysis", "pattern", "problem"], maintain_order=True
    ):
        cells = "no item has this pattern" if pattern and not own["n_words"].sum() else None
        cells = cells or f"{problem}: {', '.join(own['cell'].unique(maintain_order=True))}"
        click.echo(
            f"{Study(*study)}, probe {analysis}{f' [{pattern}]' if pattern else ''}: {cells}",
            err=True,
        )
