"""A table of the report as files: its figures as CSV, and its text as LaTeX and for Word."""

import re
from collections.abc import Sequence

import polars as pl

from agreebase.diagnostics import Diagnostic
from agreebase.reports.captions import BRACKETS, HOLM, notes_of
from agreebase.reports.data import SEVERAL_RUNS, QueryCache
from agreebase.reports.paper import WRITERS, PaperTable
from agreebase.reports.paper.table import INDENT
from agreebase.reports.sections import Table
from agreebase.reports.table_formats import to_csv

_PUBLISHED = "* Published by Li, Wisniewski and Crabbé, from another model and another dataset."
_MOST_CAVEATS = 5


def table_files(
    table: Table, caveats: Sequence[Diagnostic], cache: QueryCache, *, raw: bool
) -> dict[str, str | bytes]:
    """Return the content of a table's files, by their endings.

    Args:
        table: The table.
        caveats: Those of its panel and of the report. The ones that bear on it become its notes.
        cache: The report.
        raw: Whether CSV keeps as it is the text that a spreadsheet would run.
    """
    public = cache.terms.paths.in_text
    cells = [[public(cell) for cell in row] for row in table.cells]
    for row in cells:
        row[0] = re.sub("^· ", INDENT, row[0])
    notes = [*_legend(table), *_caveat_notes(table, caveats, cache)]
    for_a_paper = PaperTable(public(_caption(table)), list(map(public, table.header)), cells, notes)
    rows = cache.terms.paths.in_frame(pl.DataFrame(table.result.rows, infer_schema_length=None))
    files: dict[str, str | bytes] = {"csv": to_csv(rows, raw=raw)}
    return files | {ending: write(for_a_paper) for ending, write in WRITERS.items()}


def _caption(table: Table) -> str:
    study = table.study
    if study is None:
        return f"{table.title}."
    if study.run == SEVERAL_RUNS:
        study = study._replace(run="each run")
    return f"{table.title}, for {study}."


def _has_intervals(table: Table) -> bool:
    return any(re.search(r"\d \[|% \[|points \[", cell) for row in table.cells for cell in row)


def _legend(table: Table) -> list[str]:
    notes = []
    if _has_intervals(table):
        notes.append(BRACKETS)
    if "p (Holm)" in table.header:
        notes.append(HOLM)
    if table.cites_paper:
        notes.append(_PUBLISHED)
    return notes


def _caveat_notes(table: Table, caveats: Sequence[Diagnostic], cache: QueryCache) -> list[str]:
    """Return the caveats of a table's studies. A mere list, which has no intervals, gets none."""
    if not _has_intervals(table):
        return []
    study = table.study
    if study:
        runs = list(cache.runs) if study.run == SEVERAL_RUNS else [study.run]
        caveats = [
            caveat
            for caveat in caveats
            if not caveat.about or any(caveat.about.includes(run, study.dataset) for run in runs)
        ]
    notes = notes_of(caveats[:_MOST_CAVEATS], cache.terms)
    if len(caveats) > _MOST_CAVEATS:
        notes.append(f"The report has {len(caveats) - _MOST_CAVEATS:,} more such caveats.")
    return notes
