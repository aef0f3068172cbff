"""The answers to questions as tables for a paper: each gets its caption and its notes."""

from collections.abc import Iterable, Sequence

import polars as pl

from agreebase.analyses.slices import slice_keys
from agreebase.analyses.studies import Study
from agreebase.diagnostics import Diagnostic, Message
from agreebase.reports.commands import PublicCommandLine
from agreebase.reports.formats import Row, in_words
from agreebase.reports.paper import PaperTable, of_frame
from agreebase.reports.readable import (
    MEASURE_TITLES,
    factors_of,
    is_effect,
    level_name,
    readable_contrast,
    readable_slice,
    with_numbered_notes,
)

BRACKETS = "Brackets are 95% intervals."
HOLM = "p (Holm) allows for the number of tests."

_STUDY_COLUMNS = (*Study._fields, "score")


def notes_of(diagnostics: Iterable[Message], terms: PublicCommandLine) -> list[str]:
    """Return diagnostics as a table's notes, with neither a remedy nor a private path."""
    notes = []
    for diagnostic in diagnostics:
        if not isinstance(diagnostic, Diagnostic):
            text = diagnostic.render(terms)
        elif diagnostic.about:
            text = f"{diagnostic.about}: {diagnostic.message.render(terms)}"
        else:
            text = diagnostic.message.render(terms)
        notes.append(terms.paths.in_message(text))
    return list(dict.fromkeys(notes))


def slice_table(
    rows: pl.DataFrame, pivot: str | None, measure: str, notes: Sequence[str]
) -> PaperTable:
    """Return a slice for a paper. The arguments but `notes` are those of `readable_slice`."""
    figures = "Accuracy and mean margin (nats)"
    if pivot or measure == "effect":
        figures = "Accuracy" if measure == "accuracy" else f"Mean {MEASURE_TITLES[measure]}"
    sliced_by = [name for name in slice_keys(rows) if name not in _STUDY_COLUMNS]
    if sliced_by:
        figures += f" by {in_words(sliced_by)}"
    table = readable_slice(rows, pivot, measure)
    legend = [BRACKETS]
    if "balanced" in table:
        legend.append("In the balanced accuracy, each value weighs the same.")
    if "baseline" in table:
        legend.append("The baseline is the score of always choosing the commonest value.")
    return _of_studies(table, rows, figures, [" ".join(legend), *notes])


def contrast_table(rows: pl.DataFrame, notes: Sequence[str]) -> PaperTable:
    """Return the result of `contrast` for a paper: the cells' means, and then the effects."""
    factors = max((factors_of(term) for term in rows["term"].reverse()), key=len)
    rows, footnotes = with_numbered_notes(rows)
    names = pl.Series([_contrast_row_name(row, factors) for row in rows.to_dicts()])
    table = readable_contrast(rows).with_columns(term=names).drop("level", strict=False)
    table = table.rename({"term": "mean or effect"})
    caption = f"Mean {MEASURE_TITLES[rows['measure'][0]]} by {in_words(factors)}, with the effects"
    legend = f"Brackets are 95% intervals over frames. {HOLM}"
    return _of_studies(table, rows, caption, [legend, *footnotes, *notes])


def _contrast_row_name(row: Row, factors: Sequence[str]) -> str:
    if is_effect(row):
        return f"{' × '.join(factors_of(row['term']))}: {level_name(row, '−', '×')}"
    levels = row["level"].split(":")
    return ", ".join(levels) if len(levels) == len(factors) else str(row["level"])


def regression_table(
    table: pl.DataFrame, rows: pl.DataFrame, formula: str, notes: Sequence[str]
) -> PaperTable:
    """Return a regression for a paper, given its `readable_regression` and its own rows."""
    models = rows.select("model_kind", "method").unique(maintain_order=True).rows()
    legend = [f"A {kind} model: {method}." for kind, method in models]
    if rows["term"].str.contains("[", literal=True).any():
        legend.append("Factors are sum-coded: a[x] is the level x minus the mean of a's levels.")
    return _of_studies(table, rows, f"Coefficients of {formula}", [" ".join(legend), *notes])


def _of_studies(
    table: pl.DataFrame, rows: pl.DataFrame, caption: str, notes: Sequence[str]
) -> PaperTable:
    """Return a table whose caption has what the studies of its `rows` share."""
    shared = {
        name: rows[name][0]
        for name in _STUDY_COLUMNS
        if name in rows and rows[name].n_unique() == 1
    }
    run, dataset, *kind = (shared.get(name) for name in Study._fields)
    if run:
        caption += f", for {run}"
    if dataset:
        caption += f" on {dataset}" if run else f", on {dataset}"
    if any(kind):
        caption += f" ({', '.join(filter(None, kind))})"
    if shared.get("score") == "sentence":
        caption += ", as whole sentences"
    return of_frame(table.drop(shared, strict=False), f"{caption}.", notes)
