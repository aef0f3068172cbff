"""`slice` and `contrast`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.common import (
    assignments,
    datasets_option,
    db_option,
    open_warehouse,
    options,
    runs_option,
    tell_caveats,
    terms,
)
from agreebase.cli.output import print_readable, result_options, show, terminal_width, write_results
from agreebase.errors import AgreebaseError
from agreebase.progress import Console

if TYPE_CHECKING:
    import polars as pl

_OF_MASKS = ["scores", "masks", "suffix"]
"""The caveats of figures that compare masks."""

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
        type=click.Choice(["auto", "target", "sentence"]),
        default="auto",
        help="Judge the target or the whole sentence. auto takes each study's fair score.",
    ),
    runs_option,
    datasets_option,
)


class _Notes(Console):
    """Keeps notes until the table has been printed, so that they are the last thing on the screen."""

    def __init__(self) -> None:
        super().__init__(terms())
        self._kept: list[str] = []

    def note(self, message: str) -> None:
        self._kept.append(message)

    @contextmanager
    def told_on_failure(self) -> Iterator[None]:
        """A note may be what explains an error."""
        try:
            yield
        except AgreebaseError:
            self.tell()
            raise

    def tell(self) -> None:
        for message in dict.fromkeys(self._kept):
            super().note(message)


def _chart(name: str, *arguments: Any) -> Any:
    """Altair is imported only for a chart."""
    from agreebase.reports.charts import designs

    return getattr(designs, name)(*arguments)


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
    type=click.Choice(["accuracy", "margin"]),
    default="accuracy",
    help="What a pivot or a chart shows. By default accuracy.",
)
@_selection_options
@result_options
@db_option
def slice_command(
    by: tuple[str, ...],
    pivot: str | None,
    measure: str,
    table_format: str | None,
    outputs: tuple[Path, ...],
    raw: bool,
    db: Path,
    **choices: Any,
) -> None:
    """Accuracy and the mean margin by any columns, with 95% intervals and baselines.

    Runs, datasets, phenomena and features stay apart. The condition is none, unless --by or --where
    names the column condition; conditions are then compared on the items that all of them cover.

    \b
    Example:
      agreebase slice --by n_attractors --pivot value
      agreebase slice --by upos@target-1 --where "distance > 5"
      agreebase slice --by "quantiles(freq, 4)" --measure margin -o frequency.svg
    """
    from agreebase.analyses.slices import pivoted, slice_keys, slice_table
    from agreebase.analyses.studies import Study
    from agreebase.reports.readable import readable_slice

    warehouse, notes = open_warehouse(db), _Notes()
    with notes.told_on_failure():
        rows, across = slice_table(warehouse, by, pivot, measure, progress=notes, **choices)
    if "condition" in rows.columns and rows["condition"].n_unique() > 1:
        control = " mask_random covers only the longer contexts." * (
            "mask_random" in rows["condition"]
        )
        notes.note(
            f"On the items that all these conditions cover.{control} --where can choose fewer."
        )
    if rows.is_empty():
        click.echo(
            f"No prediction matches. For what has been scored: {terms().command('status')}",
            err=True,
        )
    frame, readable = (
        pivoted(rows, across, measure) if across else rows,
        readable_slice(rows, across, measure),
    )
    draw = partial(_chart, "slice_chart", rows, measure)
    if not write_results(frame, readable, draw, table_format, outputs, raw=raw):
        if table_format is None and len(rows) and (terminal_width() or across):
            print_readable(readable, slice_keys(rows), shared=[*Study._fields, "score"])
        else:
            show(frame, table_format, raw=raw)
    notes.tell()
    runs, datasets = (sorted({*choices[f"{kind}s"], *rows[kind]}) for kind in ("run", "dataset"))
    tell_caveats(warehouse, runs, datasets, *(_OF_MASKS if "condition" in rows else ["scores"]))


@click.command("contrast")
@click.option(
    "--factors",
    multiple=True,
    metavar="A,B",
    help="By default the declared ones. Anything that slice takes as --by, run, family and condition included; "
    "and for surprisal, grammaticality.",
)
@click.option(
    "--measure",
    type=click.Choice(["margin", "accuracy", "surprisal"]),
    default="margin",
    help="By default the margin. Surprisal is that of the region, or else of the target.",
)
@click.option(
    "--reference",
    "references",
    multiple=True,
    metavar="FACTOR=LEVEL",
    callback=assignments,
    help="The level that the others are compared with. By default the first in sorted order; repeatable.",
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
    """Cell means, main effects and interactions, with intervals and p-values that respect the frames.

    \b
    Example:
      agreebase contrast -o figure.pdf -o effects.tex
      agreebase contrast --factors attractor,run --within frame
      agreebase contrast --factors "least(n_attractors, 2) as attractors,value" --measure accuracy
    """
    from agreebase.analyses.contrasts import contrast
    from agreebase.reports.readable import readable_contrast

    warehouse, notes = open_warehouse(db), _Notes()
    with notes.told_on_failure():
        rows = contrast(warehouse, factors or None, progress=notes, **choices)
    draw = partial(_chart, "contrast_chart", rows)
    if not write_results(rows, readable_contrast(rows), draw, table_format, outputs, raw=raw):
        if table_format:
            show(rows, table_format, raw=raw)
        else:
            _print_contrast(rows)
    notes.tell()
    runs, datasets = (
        sorted({*choices[f"{kind}s"], *rows[kind].drop_nulls()}) for kind in ("run", "dataset")
    )
    has_masks = "condition" in ":".join(rows["term"]).split(":")
    topics = (
        ["surprisal"]
        if choices["measure"] == "surprisal"
        else _OF_MASKS
        if has_masks
        else ["scores"]
    )
    tell_caveats(warehouse, runs, datasets, *topics)


def _print_contrast(rows: "pl.DataFrame") -> None:
    """For each study: its cells, its effects, and the notes on them."""
    import polars as pl

    from agreebase.analyses.studies import Study
    from agreebase.reports.readable import factors_of, readable_contrast

    is_cell = pl.col("reference").is_null()
    for (*study, score), own in rows.partition_by([*Study._fields, "score"], as_dict=True).items():
        title = Study(*study)._replace(
            run=study[0] or "All runs", dataset=study[1] or "all datasets"
        )
        click.echo(f"{title}{', as whole sentences' * (score == 'sentence')}\n")
        notes = own["note"].drop_nulls().unique(maintain_order=True).to_list()
        marks = {note: f"({number})" for number, note in enumerate(notes, 1)}
        own = own.with_columns(
            pl.col("note").replace(marks),
            **dict.fromkeys([*Study._fields, "score"], pl.lit(None, pl.String)),
        )
        cells, effects = (readable_contrast(own.filter(test)) for test in (is_cell, ~is_cell))
        print_readable(cells.drop("term").rename({"level": "cell"}), ["cell"])
        click.echo()
        named = [
            f"{' x '.join(factors_of(term))}: {level}"
            for term, level in effects.select("term", "level").rows()
        ]
        print_readable(
            effects.select(pl.Series("effect", named), pl.exclude("term", "level", "n")), ["effect"]
        )
        click.echo("".join(f"{mark} {note}.\n" for note, mark in marks.items()))
