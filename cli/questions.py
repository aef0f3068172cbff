"""`slice` and `contrast`. Their diagnostics come after the table, where they will be seen."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.options import (
    assignments,
    datasets_option,
    db_option,
    one_of,
    options,
    runs_option,
)
from agreebase.cli.output import print_readable, result_options, save, show, terminal_width
from agreebase.cli.terminal import open_warehouse, tell
from agreebase.requests import ContrastMeasure, ContrastRequest, Score, SliceMeasure, SliceRequest

if TYPE_CHECKING:
    import polars as pl


_selection_options = options(
    click.option(
        "--where", metavar="PREDICATE", help="Keep the predictions for which this SQL is true."
    ),
    click.option(
        "--within",
        metavar="COLUMN",
        help="The frame that stimuli were made from. By default the dataset's own; '' for none.",
    ),
    click.option(
        "--score",
        type=one_of(Score),
        default="auto",
        help="Judge the target or the whole sentence. auto takes each study's fair score.",
    ),
    runs_option,
    datasets_option,
)


@click.command("slice")
@click.option(
    "--by",
    multiple=True,
    metavar="EXPRESSION,...",
    help="Columns of predictions, the source's own, or a word's (upos@target-1); SQL expressions; "
    "bins(distance, 3, 6) or quantiles(freq, 4). Each may end in `as NAME`.",
)
@click.option("--pivot", metavar="COLUMN", help="Lay this column's levels across.")
@click.option(
    "--measure",
    type=one_of(SliceMeasure),
    default="accuracy",
    help="What a pivot or a chart shows, by default accuracy. effect slices the stored "
    "interventions, by their change of the margin.",
)
@_selection_options
@result_options
@db_option
def slice_command(
    table_format: str | None, outputs: tuple[Path, ...], raw: bool, db: Path, **choices: Any
) -> None:
    """Accuracy and the mean margin by any columns, with 95% intervals and baselines.

    Runs, datasets, phenomena and features stay apart. The condition is none, unless --by or --where
    names the column condition; conditions are then compared on the items that all of them cover.

    \b
    Example:
      agreebase slice --by n_attractors --pivot value
      agreebase slice --by upos@target-1 --where "distance > 5"
      agreebase slice --by "quantiles(freq, 4)" --measure margin -o frequency.svg
      agreebase slice --measure effect --where "method = 'other_value'" --pivot attractor
    """
    from agreebase.analyses.studies import Study
    from agreebase.reports.answers import answer

    request = SliceRequest(**choices)
    warehouse = open_warehouse(db)
    found = answer(warehouse, request, is_public=bool(outputs))
    if not save(warehouse, request, found, outputs, table_format, raw=raw):
        is_for_a_person = table_format is None and (terminal_width() or request.pivot)
        if is_for_a_person and found.readable is not None and len(found.rows):
            print_readable(found.readable, found.keys, shared=[*Study._fields, "score"])
        else:
            show(found.rows, table_format, raw=raw)
    tell(found.diagnostics)


@click.command("contrast")
@click.option(
    "--factors",
    multiple=True,
    metavar="A,B",
    help="By default the declared ones. Anything that slice takes as --by, run, family and "
    "condition included; and for surprisal, grammaticality.",
)
@click.option(
    "--measure",
    type=one_of(ContrastMeasure),
    default="margin",
    help="By default the margin. Surprisal is that of the region, or else of the target.",
)
@click.option(
    "--reference",
    "references",
    multiple=True,
    metavar="FACTOR=LEVEL",
    callback=assignments,
    help="The level that the others are compared with. By default the first in sorted order; "
    "repeatable.",
)
@_selection_options
@result_options
@db_option
def contrast_command(
    factors: tuple[str, ...],
    table_format: str | None,
    outputs: tuple[Path, ...],
    raw: bool,
    db: Path,
    **choices: Any,
) -> None:
    """Cell means, main effects and interactions, with intervals and p-values that respect the
    frames.

    \b
    Example:
      agreebase contrast -o figure.pdf -o effects.tex
      agreebase contrast --factors attractor,run --within frame
      agreebase contrast --factors "least(n_attractors, 2) as attractors,value" --measure accuracy
    """
    from agreebase.reports.answers import answer

    request = ContrastRequest(factors=factors or None, **choices)
    warehouse = open_warehouse(db)
    found = answer(warehouse, request, is_public=bool(outputs))
    if not save(warehouse, request, found, outputs, table_format, raw=raw):
        if table_format:
            show(found.rows, table_format, raw=raw)
        else:
            _print_contrast(found.rows)
    tell(found.diagnostics)


def _print_contrast(rows: "pl.DataFrame") -> None:
    import polars as pl

    from agreebase.analyses.studies import Study

    heading_columns = [*Study._fields, "score"]
    for key, of_study in rows.partition_by(heading_columns, as_dict=True).items():
        run, dataset, phenomenon, feature, score = key
        title = str(Study(run or "All runs", dataset or "all datasets", phenomenon, feature))
        if score == "sentence":
            title += ", as whole sentences"
        tell([title, ""])
        blanked = [pl.lit(None, pl.String).alias(name) for name in heading_columns]
        _print_cells_and_effects(of_study.with_columns(blanked))


def _print_cells_and_effects(rows: "pl.DataFrame") -> None:
    """Print one study's two tables, with their notes as numbered footnotes."""
    import polars as pl

    from agreebase.reports.readable import factors_of, readable_contrast, with_numbered_notes

    rows, footnotes = with_numbered_notes(rows)
    is_cell = pl.col("reference").is_null()

    cells = readable_contrast(rows.filter(is_cell))
    print_readable(cells.drop("term").rename({"level": "cell"}), ["cell"])
    click.echo()

    effects = readable_contrast(rows.filter(~is_cell))
    names = [
        f"{' x '.join(factors_of(term))}: {level}"
        for term, level in effects.select("term", "level").rows()
    ]
    effects = effects.select(pl.Series("effect", names), pl.exclude("term", "level", "n"))
    print_readable(effects, ["effect"])
    tell([*footnotes, ""])
