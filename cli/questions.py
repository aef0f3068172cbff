"""`slice` and `contrast`. Their diagnostics come after the table, where they will be seen."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase import reports
from agreebase.cli.options import (
    assignments,
    datasets_option,
    db_option,
    one_of,
    options,
    runs_option,
)
from agreebase.cli.output import Result, print_readable, result_options, show, terminal_width
from agreebase.cli.terminal import open_warehouse, tell, tell_caveats, terms
from agreebase.diagnostics import Diagnostic
from agreebase.requests import ContrastMeasure, ContrastRequest, Score, SliceMeasure, SliceRequest

if TYPE_CHECKING:
    import polars as pl

    from agreebase.analyses.caveats import Topic
    from agreebase.warehouse import Warehouse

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
    from agreebase.analyses.query_notes import unknown_names
    from agreebase.analyses.slices import answer_slice, pivoted, slice_keys
    from agreebase.analyses.studies import Study
    from agreebase.analyses.user_sql import uses_of
    from agreebase.reports.readable import readable_slice

    request = SliceRequest(**choices)
    warehouse = open_warehouse(db)
    answer = answer_slice(warehouse, request)
    rows = _public(warehouse, answer.rows) if outputs else answer.rows
    if rows.is_empty():
        advice = f"For what has been scored: {terms().command('status')}"
        tell([Diagnostic(f"Nothing matches. {advice}", code="no-match")])
        tell(unknown_names(warehouse, uses_of(f"select {request.where or 'true'}")))

    result = Result(
        rows=pivoted(rows, answer.across, request.measure) if answer.across else rows,
        readable=readable_slice(rows, answer.across, request.measure),
        draw=lambda: reports.slice_chart(rows, request.measure),
    )
    if not result.write(outputs, table_format, raw=raw):
        if table_format is None and len(rows) and (terminal_width() or answer.across):
            print_readable(result.readable, slice_keys(rows), shared=[*Study._fields, "score"])
        else:
            show(result.rows, table_format, raw=raw)
    tell(answer.diagnostics)
    _tell_caveats(warehouse, request, rows, compares_masks="condition" in rows)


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
    from agreebase.analyses.contrasts import answer_contrast
    from agreebase.reports.readable import readable_contrast

    request = ContrastRequest(factors=factors or None, **choices)
    warehouse = open_warehouse(db)
    answer = answer_contrast(warehouse, request)
    rows = _public(warehouse, answer.rows) if outputs else answer.rows
    result = Result(rows, readable_contrast(rows), draw=lambda: reports.contrast_chart(rows))
    if not result.write(outputs, table_format, raw=raw):
        if table_format:
            show(rows, table_format, raw=raw)
        else:
            _print_contrast(rows)
    tell(answer.diagnostics)
    compares_masks = any("condition" in term.split(":") for term in rows["term"])
    _tell_caveats(warehouse, request, rows, compares_masks=compares_masks)


def _public(warehouse: "Warehouse", rows: "pl.DataFrame") -> "pl.DataFrame":
    """Return rows for a file. A model's folder may be a level, or a part of a contrast's level."""
    import polars as pl

    from agreebase.public_paths import PublicPaths

    paths = PublicPaths(warehouse)
    return rows.with_columns(pl.col(pl.String).map_elements(paths.in_text, pl.String))


def _tell_caveats(
    warehouse: "Warehouse",
    request: SliceRequest | ContrastRequest,
    rows: "pl.DataFrame",
    *,
    compares_masks: bool,
) -> None:
    """Print those of the runs and datasets that were asked for, or that the rows show."""
    topics: list[Topic] = ["scores"]
    if request.measure == "surprisal":
        topics = ["surprisal"]
    elif request.measure == "effect":
        topics = ["interventions", "suffix"]
    elif compares_masks:
        topics += ["masks", "suffix"]
    runs = sorted({*request.runs, *rows["run"].drop_nulls()})
    datasets = sorted({*request.datasets, *rows["dataset"].drop_nulls()})
    tell_caveats(warehouse, runs, datasets, *topics)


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

    from agreebase.reports.readable import factors_of, readable_contrast

    notes = rows["note"].drop_nulls().unique(maintain_order=True)
    marks = {note: f"({number})" for number, note in enumerate(notes, 1)}
    rows = rows.with_columns(pl.col("note").replace(marks))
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
    tell([*(f"{mark} {note}." for note, mark in marks.items()), ""])
