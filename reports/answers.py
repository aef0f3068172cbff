"""The answers to questions, such as `slice` and `sql`, in each form that a file can hold.

The command line prints and saves them, and so does a study file. A new kind of question is a
function that returns an `Answer`, and a line of `QUESTIONS`.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from agreebase.analyses.caveats import Topic, brief_caveats, caveats_of_query, topics_of_relations
from agreebase.analyses.query_notes import notes_on_query, unknown_names, with_advice
from agreebase.analyses.user_sql import uses_of
from agreebase.database.sqltext import identifier, packaged
from agreebase.describing import described, listing
from agreebase.diagnostics import Diagnostic, Message, Option, Remedy
from agreebase.display import to_text
from agreebase.errors import AgreebaseError, did_you_mean
from agreebase.paths import FORMAT_OF_ENDING, TABLE_FORMATS, refuse_database
from agreebase.public_paths import PublicPaths
from agreebase.reports import captions, paper, table_formats
from agreebase.reports.commands import PublicCommandLine
from agreebase.reports.readable import readable_contrast, readable_slice
from agreebase.requests import (
    ContrastRequest,
    QueryRequest,
    RegressRequest,
    Request,
    SliceRequest,
    StatusRequest,
)
from agreebase.warehouse import Warehouse

if TYPE_CHECKING:
    from agreebase.analyses.regression.regress import Regression

_PICTURES = ("svg", "png", "pdf")
_CHARTS = (*_PICTURES, "html")
_TABLE_ENDINGS = ".csv, .json, .parquet, .xlsx, .tex, .docx or .txt"
_NAME = re.compile(r'(?!\d)\w+|results\.(?:\w+|"[^"]+")')
_DESCRIBE = re.compile(rf"(?i)desc(?:ribe)?\s+({_NAME.pattern})\s*;?")


@dataclass(frozen=True)
class Answer:
    """What a question found."""

    rows: pl.DataFrame
    diagnostics: Sequence[Diagnostic] = ()
    """What a reader of the rows must know."""
    readable: pl.DataFrame | None = None
    """The table for a terminal, with each interval beside its figure."""
    keys: Sequence[str] = ()
    """The columns that tell its rows apart."""
    draw: Callable[[], Any] | None = None
    """Makes the chart. Altair is imported only if it is called."""
    for_a_paper: Callable[[], paper.PaperTable] | None = None
    """Makes the table that has a caption and notes."""

    def file(self, path: Path, kind: str, *, raw: bool) -> str | bytes:
        """Return the content of a file.

        Args:
            path: Its place, which must not be a database's.
            kind: What `kinds_of` says of it.
            raw: Whether CSV keeps as it is the text that a spreadsheet would run.
        """
        refuse_database(path)
        if kind in TABLE_FORMATS:
            return table_file(self.rows, kind, raw=raw)
        if kind in paper.WRITERS:
            table = self.for_a_paper() if self.for_a_paper else paper.of_frame(self.rows, "Rows.")
            return paper.WRITERS[kind](table)
        if self.draw is None:
            raise AgreebaseError(
                f"A table cannot be written as {kind}. End the name in {_TABLE_ENDINGS}, or give ",
                Option("format"),
                ".",
                code="wrong-ending",
            )
        if kind not in _CHARTS:
            raise AgreebaseError(
                f"This cannot be written as {kind}. A chart's name ends in .svg, .png, .pdf or "
                f".html, and a table's in {_TABLE_ENDINGS}.",
                code="wrong-ending",
            )
        from agreebase.reports import exports

        return exports.chart_file(self.draw(), kind)


def kinds_of(paths: Sequence[Path], table_format: str | None) -> dict[Path, str]:
    """Return the format of each file, as its ending says.

    `table_format` goes before the ending of a lone file, unless that is a picture's.
    """
    kinds = {}
    for path in paths:
        kind = FORMAT_OF_ENDING.get(path.suffix.lower(), table_format or "table")
        if table_format and len(paths) == 1 and kind not in _PICTURES:
            kind = table_format
        kinds[path] = kind
    return kinds


def table_file(table: pl.DataFrame, table_format: str, *, raw: bool) -> str | bytes:
    """Return a table in one of `TABLE_FORMATS`."""
    if table_format == "xlsx":
        return table_formats.to_workbook(table)
    if table_format == "parquet":
        return table_formats.to_parquet(table)
    if table_format == "csv":
        return table_formats.to_csv(table, raw=raw)
    if table_format == "json":
        return table_formats.to_json(table)
    return to_text(table)


def answer(warehouse: Warehouse, request: Request, *, is_public: bool) -> Answer:
    """Answer a question. With `is_public`, the rows are for a file, and hold no private path."""
    return QUESTIONS[type(request)](warehouse, request, is_public)


def _slice(warehouse: Warehouse, request: SliceRequest, is_public: bool) -> Answer:
    from agreebase.analyses.slices import answer_slice, pivoted, slice_keys

    found = answer_slice(warehouse, request)
    rows = _public(warehouse, found.rows) if is_public else found.rows
    diagnostics = []
    if rows.is_empty():
        remedy = Remedy("For what has been scored", StatusRequest())
        diagnostics.append(Diagnostic("Nothing matches.", code="no-match", remedy=remedy))
        diagnostics += unknown_names(warehouse, uses_of(f"select {request.where or 'true'}"))
    diagnostics += found.diagnostics
    diagnostics += _caveats(warehouse, request, rows, compares_masks="condition" in rows)

    def draw() -> Any:
        from agreebase.reports.sections.design import slice_chart

        return slice_chart(rows, request.measure)

    def for_a_paper() -> paper.PaperTable:
        notes = _notes(warehouse, request.where, diagnostics)
        return captions.slice_table(rows, found.across, request.measure, notes)

    return Answer(
        rows=pivoted(rows, found.across, request.measure) if found.across else rows,
        diagnostics=diagnostics,
        readable=readable_slice(rows, found.across, request.measure),
        keys=slice_keys(rows),
        draw=draw,
        for_a_paper=for_a_paper,
    )


def _contrast(warehouse: Warehouse, request: ContrastRequest, is_public: bool) -> Answer:
    from agreebase.analyses.contrasts import answer_contrast

    found = answer_contrast(warehouse, request)
    rows = _public(warehouse, found.rows) if is_public else found.rows
    compares_masks = any("condition" in term.split(":") for term in rows["term"])
    caveats = _caveats(warehouse, request, rows, compares_masks=compares_masks)

    def draw() -> Any:
        from agreebase.reports.sections.design import contrast_chart

        return contrast_chart(rows)

    def for_a_paper() -> paper.PaperTable:
        return captions.contrast_table(rows, _notes(warehouse, request.where, diagnostics))

    diagnostics = [*found.diagnostics, *caveats]
    return Answer(rows, diagnostics, readable_contrast(rows), draw=draw, for_a_paper=for_a_paper)


def _regress(warehouse: Warehouse, request: RegressRequest, is_public: bool) -> Answer:
    from agreebase.analyses.regression.regress import answer_regression

    fits = answer_regression(warehouse, request)
    return answer_of_fits(warehouse, request, fits, is_public=is_public)


def answer_of_fits(
    warehouse: Warehouse, request: RegressRequest, fits: "Regression", *, is_public: bool
) -> Answer:
    """Return the answer that a regression gives, once it has been fitted."""
    from agreebase.reports.regression import readable_regression, regression_chart

    rows = _public(warehouse, fits.rows) if is_public else fits.rows
    spreads = _public(warehouse, fits.spreads) if is_public else fits.spreads
    diagnostics = list(fits.diagnostics)
    if topics := topics_of_relations([request.relation.replace('"', "").lower()]):
        runs = sorted({*request.runs, *fits.rows["run"].drop_nulls()})
        datasets = sorted({*request.datasets, *fits.rows["dataset"].drop_nulls()})
        diagnostics += brief_caveats(warehouse, runs, datasets, topics)
    readable = readable_regression(rows, spreads)

    def for_a_paper() -> paper.PaperTable:
        notes = _notes(warehouse, request.where, diagnostics)
        return captions.regression_table(readable, rows, request.formula, notes)

    return Answer(
        rows, diagnostics, readable, draw=lambda: regression_chart(rows), for_a_paper=for_a_paper
    )


def _notes(warehouse: Warehouse, where: str | None, diagnostics: Sequence[Message]) -> list[str]:
    """Return the notes of a table for a paper: which rows it rests on, and its caveats."""
    selection = [Message(f"Only where {where}.")] if where else []
    return captions.notes_of([*selection, *diagnostics], PublicCommandLine(PublicPaths(warehouse)))


def _public(warehouse: Warehouse, rows: pl.DataFrame) -> pl.DataFrame:
    """Return rows for a file. A model's folder may be a level, or a part of a contrast's level."""
    paths = PublicPaths(warehouse)
    return rows.with_columns(pl.col(pl.String).map_elements(paths.in_text, pl.String))


def _caveats(
    warehouse: Warehouse,
    request: SliceRequest | ContrastRequest,
    rows: pl.DataFrame,
    *,
    compares_masks: bool,
) -> list[Diagnostic]:
    """Return those of the runs and datasets that were asked for, or that the rows show."""
    topics: list[Topic] = ["scores"]
    if request.measure == "surprisal":
        topics = ["surprisal"]
    elif request.measure == "effect":
        topics = ["interventions", "suffix"]
    elif compares_masks:
        topics += ["masks", "suffix"]
    runs = sorted({*request.runs, *rows["run"].drop_nulls()})
    datasets = sorted({*request.datasets, *rows["dataset"].drop_nulls()})
    return list(brief_caveats(warehouse, runs, datasets, topics))


def _query(warehouse: Warehouse, request: QueryRequest, is_public: bool) -> Answer:
    query = request.sql
    if _NAME.fullmatch(query):
        query = _query_of_name(warehouse, query)
    try:
        rows = warehouse.query(query, unpack_extra=request.unpack_extra)
    except AgreebaseError as error:
        raise with_advice(warehouse, query, error) from error
    if description := _DESCRIBE.fullmatch(query.strip()):
        return Answer(described(warehouse, description[1], rows))
    notes = [*notes_on_query(warehouse, query, rows), *caveats_of_query(warehouse, query, rows)]
    if is_public:
        rows = PublicPaths(warehouse).in_frame(rows)

    def for_a_paper() -> paper.PaperTable:
        described_as = dict(listing(warehouse).select("query", "answers").rows())
        if caption := described_as.get(request.sql):
            return paper.of_frame(rows, caption, _notes(warehouse, None, notes))
        source = Message(f"The query: {' '.join(request.sql.split())}")
        return paper.of_frame(
            rows, "The rows of a query.", _notes(warehouse, None, [source, *notes])
        )

    return Answer(rows, notes, for_a_paper=for_a_paper)


def _query_of_name(warehouse: Warehouse, name: str) -> str:
    """Return what `Warehouse.query` takes for a named query or a relation."""
    if name in packaged("queries"):
        return name
    if name.startswith("results."):
        return f"from {name}"
    known = listing(warehouse)["query"]
    if name.lower() not in known.str.to_lowercase():
        advice = did_you_mean(name, known) or f" There is: {', '.join(known)}."
        raise AgreebaseError(
            f"There is no named query or relation {name!r}.{advice}", code="unknown-relation"
        )
    return f"from {identifier(name)}"


QUESTIONS: dict[type[Request], Callable[[Warehouse, Any, bool], Answer]] = {
    SliceRequest: _slice,
    ContrastRequest: _contrast,
    RegressRequest: _regress,
    QueryRequest: _query,
}
"""What answers each kind of request that only reads, and gives a table."""
