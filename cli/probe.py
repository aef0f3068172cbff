"""`probe`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.common import Console, datasets_option, db_option, open_warehouse, options, runs_option, tell_caveats
from agreebase.cli.output import show

if TYPE_CHECKING:
    import polars as pl

    from agreebase.warehouse import Warehouse

_FIGURES = [
    "n_test",
    "accuracy",
    "sd",
    "ci_low",
    "ci_high",
    "balanced_accuracy",
    "majority_baseline",
    "control_accuracy",
]
_TABLES = {
    "regions": ("Table 1", "table1", ["region", "subset", "averaged_upos"]),
    "patterns": ("Slots, with the values weighed equally", "probes_by_slot", ["pattern", "slot", "subset"]),
    "layers": ("Regions by layer (slots too: agreebase sql probes_by_layer)", "probes_by_layer", ["region"]),
    "sparse": ("Dimensions", "sparse_summary", ["dimension_set", "n_dimensions", "seed_agreement"]),
    "custom": ("Custom", "probes_custom", ["predicate", "label"]),
}

probe_options = options(
    click.option(
        "--split",
        type=click.Choice(["sentence", "word"]),
        default="sentence",
        help="word is the authors' split, which puts a sentence's words on both sides.",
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
@click.option("--where", metavar="PREDICATE", help="For custom: the words, in SQL over item_tokens and items.")
@click.option("--label", metavar="EXPRESSION", help="For custom: what to predict. By default the item's value.")
@db_option
def probe_command(analyses: tuple[str, ...], db: Path, **choices: Any) -> None:
    """Find where the feature is encoded, from stored activations.

    With no analysis named: regions, patterns, layers and sparse.

    \b
    Example:
      agreebase probe regions sparse
      agreebase probe custom --where "upos = 'NOUN'" --label gender
    """
    from agreebase.analyses.probes.probe import ANALYSES, probe
    from agreebase.analyses.probes.sparse import RULE
    from agreebase.analyses.studies import Study

    warehouse = open_warehouse(db)
    done = probe(warehouse, analyses or ANALYSES, progress=Console(), **choices)
    keys = [*Study._fields, "split", "layer"]
    for (*study, analysis), own in done.group_by([*Study._fields, "analysis"], maintain_order=True):
        title, query, columns = _TABLES[analysis]
        rows = warehouse.query(query).drop_nulls(columns[0])
        on = keys + [name for name in ("pattern", "predicate", "label") if name in columns]
        rows = rows.join(own, on=on, how="semi", nulls_equal=True, maintain_order="left")
        click.echo(f"\n{title}: {Study(*study)}" + (f"\n{RULE}" if analysis == "sparse" else ""))
        if rows.is_empty():
            click.echo("Too few words for this table.")
        else:
            show(rows.select("layer", *columns, *_FIGURES))
    tell_problems(warehouse, done)
    tell_caveats(warehouse, choices["runs"], choices["datasets"], "scores")


def tell_problems(warehouse: "Warehouse", done: "pl.DataFrame") -> None:
    """Name the cells that could not be probed, did not converge or were sampled."""
    from agreebase.analyses.studies import Study

    on = [*Study._fields, "split", "layer", "analysis", "pattern", "predicate"]
    problems = warehouse.query("probe_problems").join(done, on=on, how="semi", nulls_equal=True, maintain_order="left")
    for (*study, analysis, pattern, problem), own in problems.group_by(
        [*Study._fields, "analysis", "pattern", "problem"], maintain_order=True
    ):
        cells = "no item has this pattern" if pattern and not own["n_words"].sum() else None
        cells = cells or f"{problem}: {', '.join(own['cell'].unique(maintain_order=True))}"
        click.echo(f"{Study(*study)}, probe {analysis}{f' [{pattern}]' if pattern else ''}: {cells}", err=True)
