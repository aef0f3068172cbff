"""`probe`, `inspect` and `intervene`: the commands that look inside a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.options import (
    datasets_option,
    db_option,
    hardware_options,
    one_of,
    options,
    runs_option,
)
from agreebase.cli.output import show
from agreebase.cli.terminal import console, open_warehouse, tell, tell_caveats, terms
from agreebase.diagnostics import Diagnostic, Remedy
from agreebase.display import listed
from agreebase.reports.commands import words_of
from agreebase.requests import (
    DEFAULT_MAX_WORDS,
    USUAL_PROBES,
    Component,
    ExperimentName,
    InspectionName,
    ProbeName,
    ProbeRequest,
    QueryRequest,
    Split,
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
_TRANSFER_FIGURES = [
    *_FIGURES[:-2],
    "centred_accuracy",
    "centred_low",
    "centred_high",
    "random_high",
    "refitted_accuracy",
]
_TABLES = {
    "regions": ("Table 1", ["region", "subset", "averaged_upos"]),
    "patterns": ("Slots, with the values weighed equally", ["pattern", "slot", "subset"]),
    "layers": ("Regions by layer", ["region"]),
    "sparse": ("Dimensions", ["dimension_set", "n_dimensions", "seed_agreement"]),
    "custom": ("Custom", ["predicate", "label"]),
    "transfer": ("Transfer", ["predicate", "label", "test_dataset", "test_predicate", "status"]),
}
"""For each analysis, its table's title and the columns that come before the figures."""

probe_options = options(
    click.option(
        "--split",
        type=one_of(Split),
        default="sentence",
        help="sentence keeps a sentence, its twin and its frame on one side. word, the authors' "
        "split, does not.",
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
        default=DEFAULT_MAX_WORDS,
        show_default=True,
        help="Sample larger cells down to this, by sentence.",
    ),
)


@click.command("probe")
@click.argument("analyses", nargs=-1, type=one_of(ProbeName))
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
    "--test-where", metavar="PREDICATE", help="For custom: test the probe on these other words."
)
@click.option(
    "--test-dataset",
    metavar="NAME",
    help="For custom: test the probe on this dataset's words of --test-where, or else of --where.",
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
      agreebase probe custom --where "role = 'controller'" --test-where "role = 'target'"
    """
    from agreebase.analyses.probes.probe import probe
    from agreebase.reports.sections.probes.findings import probe_findings

    request = ProbeRequest(analyses=analyses or USUAL_PROBES, **choices)
    warehouse = open_warehouse(db)
    done = probe(warehouse, progress=console(), **request.arguments())
    with warehouse.unchanging():
        if tables:
            _show_tables(warehouse, done)
            _list_problems(warehouse, done)
        elif len(done):
            tell(listed(probe_findings(warehouse, done)))
            count_problems(warehouse, done)
            tell([f"For the full tables: {terms().command(*words_of(request), '--tables')}"])
    tell_caveats(warehouse, request.runs, request.datasets, "runs")


def _show_tables(warehouse: "Warehouse", done: "pl.DataFrame") -> None:
    from agreebase.analyses.probes.sparse import RULE
    from agreebase.reports.sections.probes.findings import probe_tables

    for study, analysis, rows in probe_tables(warehouse, done):
        title, columns = _TABLES[analysis]
        tell(["", f"{title}: {study}"])
        if analysis == "sparse":
            click.echo(RULE)
        if analysis == "layers":
            click.echo(f"For the slots too: {terms().command('sql', 'probes_by_layer')}")
        if analysis == "patterns":
            click.echo(f"For slots against slots: {terms().command('sql', 'transfer_by_slot')}")
        figures = _TRANSFER_FIGURES if analysis == "transfer" else _FIGURES
        if rows.is_empty():
            click.echo("Too few words for this table.")
        else:
            show(rows.select("layer", *columns, *figures))


def _problems(warehouse: "Warehouse", done: "pl.DataFrame") -> "pl.DataFrame":
    """Return these analyses' cells that could not be probed, did not converge or were sampled."""
    from agreebase.analyses.studies import Study

    key = [*Study._fields, "split", "layer", "analysis", "pattern", "predicate"]
    problems = warehouse.query("probe_problems")
    return problems.join(done, on=key, how="semi", nulls_equal=True, maintain_order="left")


def count_problems(warehouse: "Warehouse", done: "pl.DataFrame") -> None:
    """Print a line for each study, with the number of its problem cells among these analyses."""
    from agreebase.analyses.studies import Study

    problems = _problems(warehouse, done)
    for study, cells in problems.group_by(Study._fields, maintain_order=True):
        counts = cells["problem"].value_counts().sort("problem")
        counted = ", ".join(f"{problem} ({n:,})" for problem, n in counts.rows())
        note = Diagnostic(
            f"probe cells with a problem: {counted}.",
            code="problem-cells",
            about=Study(*study).subject,
        )
        tell([note])
    if len(problems):
        remedy = Remedy("To list those cells", QueryRequest(sql="probe_problems"))
        tell([Diagnostic(remedy, code="problem-cells")])


def _list_problems(warehouse: "Warehouse", done: "pl.DataFrame") -> None:
    from agreebase.analyses.studies import Study

    key = [*Study._fields, "analysis", "pattern", "problem"]
    groups = _problems(warehouse, done).group_by(key, maintain_order=True)
    for (*study, analysis, pattern, problem), cells in groups:
        name = f"{analysis} [{pattern}]" if pattern else analysis
        if pattern and not cells["n_words"].sum():
            cause = "no item has this pattern"
        else:
            cause = f"{problem}: {', '.join(cells['cell'].unique(maintain_order=True))}"
        tell([Diagnostic(f"{Study(*study)}, probe {name}: {cause}", code="problem-cells")])


@click.command("inspect")
@click.argument("analyses", nargs=-1, required=True, type=one_of(InspectionName))
@runs_option
@datasets_option
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="A seeded sample of N items. attention takes 200, and lens all.",
)
@hardware_options
@db_option
def inspect_command(db: Path, **choices: Any) -> None:
    """Find where each head attends, and from which layer the correct form can be read.

    \b
    Example:
      agreebase inspect attention lens
      agreebase sql attention_by_head
    """
    from agreebase.analyses.inspection import inspect

    inspections = inspect(open_warehouse(db), progress=console(), **choices)
    tell(inspections.summary())


@click.command("intervene")
@click.argument("experiments", nargs=-1, required=True, type=one_of(ExperimentName))
@runs_option
@datasets_option
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="A seeded sample of N items. heads takes 100, patch 200, direction 1,000.",
)
@click.option(
    "--condition",
    "conditions",
    multiple=True,
    metavar="NAME",
    help="For layers and heads: the mask.",
)
@click.option(
    "--window", type=click.IntRange(1), metavar="N", help="For layers: blocks masked at once."
)
@click.option(
    "--top",
    type=click.IntRange(1),
    metavar="N",
    help="For heads: how many are masked together (5).",
)
@click.option(
    "--layer",
    type=int,
    metavar="K",
    help="For erase and direction: by default the middle one. For patch: each in turn.",
)
@click.option(
    "--where",
    metavar="PREDICATE",
    help="The words to change together, over item_tokens. By default the context and the "
    "controller's group; for patch, each word in turn, or with --component each role.",
)
@click.option(
    "--component",
    type=one_of(Component),
    default="residual",
    help="For patch: a word's whole state, by default; or a part of each block, from --layer 1.",
)
@click.option(
    "--units",
    metavar="N,...",
    help="For patch, with --layer: heads (from 1), or neurons or dimensions (from 0), each alone. "
    "By default they are ranked, and the top ones are patched together.",
)
@hardware_options
@db_option
def intervene_command(db: Path, **choices: Any) -> None:
    """Find which word, layer and head the choice rests on, whether the feature is used, and where
    it can be swapped.

    \b
    Example:
      agreebase intervene words layers
      agreebase intervene patch direction
      agreebase intervene patch --component head
      agreebase intervene erase --where "role = 'controller'" --layer 2
    """
    from agreebase.analyses.interventions.intervene import intervene

    outcomes = intervene(open_warehouse(db), progress=console(), **choices)
    tell(outcomes.summary())
