"""How surprising are the texts?

This section has the datasets with no pairs, whose only results are the surprisals of their words.
"""

from dataclasses import replace
from functools import partial

from agreebase.analyses.contrasts import answer_contrast
from agreebase.analyses.studies import Study
from agreebase.database.sqltext import internal_sql
from agreebase.errors import AgreebaseError
from agreebase.reports.data import QueryCache, QueryResult, predicate
from agreebase.reports.exports import file_stem
from agreebase.reports.findings import Finding, Weight
from agreebase.reports.formats import Statistic
from agreebase.reports.plots import Plot, dot_plot, joined, make_point, series_by_model
from agreebase.reports.sections import Columns, Figure, Panel, Section, design, make_table
from agreebase.requests import ContrastRequest

_INTRODUCTION = """
<p>These datasets have texts, and no pairs. A word's <em>surprisal</em> is minus the logarithm of
its probability, in bits: the higher, the less the model expected it.</p>
"""
_SURPRISAL = Statistic("number", "surprisal", "ci_low", "ci_high")


def _means(cache: QueryCache) -> QueryResult:
    scopes = [predicate({"run": text.run, "dataset": text.dataset}) for text in cache.texts]
    sql = internal_sql("text_surprisal", scope=" or ".join(f"({scope})" for scope in scopes))
    return QueryResult(sql, cache.warehouse.query(sql).to_dicts())


def _means_plot(cache: QueryCache, means: QueryResult) -> Plot:
    points = [
        make_point(row, _SURPRISAL, label=joined(row["dataset"], row["words"]))
        for row in means.rows
    ]
    return dot_plot(
        points,
        series_by_model(cache, points),
        "number",
        "mean surprisal of a word (bits)",
        title="How surprising is a word?",
        note="A line is a 95% interval, over texts.",
        sql=means.sql,
    )


def _add_design(panel: Panel, cache: QueryCache, dataset: str) -> None:
    """Add the effects of a design on the surprisal of the regions of interest."""
    runs = tuple(text.run for text in cache.texts if text.dataset == dataset)
    request = ContrastRequest(datasets=(dataset,), runs=runs, measure="surprisal")
    try:
        answer = answer_contrast(cache.warehouse, request)
    except AgreebaseError as error:
        panel.gaps.append(error.diagnostic)
        return
    panel.notes += answer.diagnostics
    rows = answer.rows.to_dicts()
    command = cache.terms.requests([request])
    owner = Study("texts", dataset, None, None)
    effects = file_stem("design_effects", owner)
    plots = {file_stem("design_cells", owner): design.cell_plot, effects: design.effect_plot}
    for name, draw in plots.items():
        panel.figures.append(Figure(name, None, replace(draw(rows, cache), sql=command)))
    for finding in design.design_findings(rows):
        text = f"In {dataset}, {finding.text[0].lower()}{finding.text[1:]}"
        panel.findings.append(finding._replace(text=text, chart=effects))


def _fill(panel: Panel, cache: QueryCache) -> None:
    if not cache.texts:
        return
    panel.introduction = _INTRODUCTION
    means = _means(cache)
    panel.add_plot("text_surprisal", None, partial(_means_plot, cache, means))
    columns: Columns = {
        "dataset": "dataset",
        "words": "words",
        "run": "run",
        "texts": "n_texts",
        "n": "n",
        "mean surprisal [95% interval]": _SURPRISAL.text,
    }
    panel.add_table(None, make_table("text_surprisal", "The surprisal of a word", means, columns))
    for dataset in dict.fromkeys(text.dataset for text in cache.texts):
        if dataset in design.declared_designs(cache):
            _add_design(panel, cache, dataset)
    for row in means.rows:
        if row["words"] == "all":
            text = (
                f"In {row['dataset']}, {row['run']} gives a word a mean surprisal of "
                f"{_SURPRISAL.text(row)} bits, over {row['n']:,} words."
            )
            panel.findings.append(Finding(text, "text_surprisal", Weight.USUAL))
    panel.summary += panel.findings


SECTION = Section(
    "texts", "How surprising are the texts?", fill_report=_fill, is_above_chooser=True
)
