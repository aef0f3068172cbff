"""Where can the value be read?

This section has the probes. Its queries and charts are in `charts.py`, and its sentences in
`findings.py`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from agreebase.analyses.advice import Step, ingest_layers, refit_probes
from agreebase.analyses.probes.needs import check_probe
from agreebase.analyses.probes.sampling import SEEDS
from agreebase.diagnostics import Diagnostic
from agreebase.reports.data import QueryCache, QueryResult, StudyResults
from agreebase.reports.findings import Finding, Weight
from agreebase.reports.formats import ACCURACY, BALANCED_ACCURACY, Row, percent
from agreebase.reports.sections import (
    PAPER,
    Columns,
    Panel,
    Section,
    Table,
    by_obstacle,
    gap,
    html,
    make_table,
    obstructed,
    unchecked_gap,
)
from agreebase.reports.sections.probes import charts
from agreebase.reports.sections.probes.charts import probed, probed_patterns, shown_analyses
from agreebase.reports.sections.probes.findings import (
    QUERIES,
    verdict_on_dimensions,
    verdict_on_matrix,
    verdict_on_regions,
    verdict_on_transfer,
)
from agreebase.requests import USUAL_PROBES, ProbeRequest

_INTRODUCTION = """
<p>A <em>probe</em> is a logistic regression that reads an item's value from one word's vector. It
is trained on four fifths of the sentences and tested on the rest, with the seeds
{{ seeds | join(", ") }}. Twins and frames stay on one side. It is judged by its balanced accuracy,
against chance. Its control has <em>shuffled</em> labels, and shows what it scores when there is
nothing to read. To find a small set of dimensions that suffices, an L1 penalty admits ever more of
them, along a <em>path</em>. {{ rule }}</p>
"""

_PROBE_COLUMNS: Columns = {
    "test words": "n_test",
    "balanced [95% interval]": BALANCED_ACCURACY.text,
    "chance": lambda row: percent(row["chance"]),
    "shuffled labels": lambda row: percent(row["balanced_control"]),
    "plain accuracy": ACCURACY.text,
}
_DIMENSION_SETS = {
    "selected": "the small set",
    "random": "a random set of its size",
    "all": "all",
    "without_selected": "all but the small set",
}

# The figures of Li, Wisniewski and Crabbé, which are of another model and another dataset.
_PAPER_TABLE1 = {
    "prefix": {"all": 0.594, "model_right": 0.602, "model_wrong": 0.516},
    "context": {"all": 0.944, "model_right": 0.946, "model_wrong": 0.839},
    "suffix": {"all": 0.716, "model_right": 0.722, "model_wrong": 0.621},
}
_PAPER_DIMENSIONS = {
    "selected": "90.1% with 90",
    "all": "94.8% with 768",
    "without_selected": "93.8% with 678",
}


# Tables


def _table1(results: StudyResults) -> Table:
    result = probed(results, "regions", "table1")
    usual_tags = result.rows[0]["averaged_upos"] if result.rows else ""

    def other_tags(row: Row) -> object:
        return None if row["averaged_upos"] == usual_tags else row["averaged_upos"]

    columns: Columns = {
        "region": "region",
        "items": lambda row: row["subset"].replace("_", " "),
        **_PROBE_COLUMNS,
        "its sd over seeds": lambda row: None if row["sd"] is None else f"{100 * row['sd']:.1f}",
    }
    if results.is_papers_task:
        columns[PAPER] = lambda row: percent(_PAPER_TABLE1[row["region"]][row["subset"]])
    columns["over these alone"] = other_tags
    tags = ", ".join(usual_tags.split())
    title = f"Probes by region, as the mean over {tags} (the paper's Table 1)"
    return make_table("probes_by_region", title, result, columns)


def _dimensions_table(results: StudyResults) -> Table:
    result = probed(results, "sparse", "sparse_summary")
    columns: Columns = {
        "dimensions": lambda row: _DIMENSION_SETS[row["dimension_set"]],
        "how many": lambda row: f"{row['n_dimensions']:.0f}",
        **_PROBE_COLUMNS,
        "overlap of the seeds' sets": lambda row: percent(row["seed_agreement"]),
    }
    if results.is_papers_task:
        columns[PAPER] = lambda row: _PAPER_DIMENSIONS.get(row["dimension_set"])
    title = "How few dimensions suffice"
    if result.rows:
        title += f", at layer {result.rows[0]['layer']}"
    return make_table("dimensions", title, result, columns)


def _problems_table(results: StudyResults) -> Table:
    sql, cells = results.named("probe_problems")
    by_problem = defaultdict(list)
    for cell in cells:
        by_problem[cell["analysis"], cell["pattern"], cell["problem"]].append(cell)
    rows = [
        {
            "analysis": analysis,
            "pattern": pattern,
            "problem": problem,
            "most_words": max(cell["n_words"] for cell in alike),
            "cells": ", ".join(sorted({cell["cell"] for cell in alike})),
        }
        for (analysis, pattern, problem), alike in by_problem.items()
    ]
    columns: Columns = {
        "analysis": "analysis",
        "pattern": "pattern",
        "problem": "problem",
        "cells": "cells",
        "words in the largest": "most_words",
    }
    title = "Cells that were not probed, did not converge or were sampled"
    return make_table("probe_problems", title, QueryResult(sql, rows), columns, is_folded=True)


# Findings and gaps


def _findings(results: StudyResults) -> Iterator[Finding]:
    regions = probed(results, "regions", "table1", subset="all").rows
    if text := verdict_on_regions(regions, can_rank=not results.run.has_item_vectors):
        yield Finding(text, "probes_by_region", Weight.MAJOR)
    if text := verdict_on_dimensions(probed(results, "sparse", "sparse_summary").rows):
        yield Finding(text, "dimensions", Weight.MINOR)
    for pattern in probed_patterns(results, "patterns"):
        matrix = probed(results, "patterns", "transfer_by_slot", pattern=pattern).rows
        if text := verdict_on_matrix(matrix):
            yield Finding(text, f"transfer_by_slot-{pattern}", Weight.MINOR)
    for row in probed(results, "transfer", "transfer_custom").rows:
        if row["balanced_low"] is not None:
            yield Finding(verdict_on_transfer(row), "transfer_custom", Weight.MINOR)


def _missing(results: StudyResults, missing: Sequence[str]) -> Iterator[Diagnostic]:
    if unchecked := unchecked_gap(results, f"Not probed: {', '.join(missing)}.", code="not-probed"):
        yield unchecked
        return
    for obstacle, names in by_obstacle(results, check_probe, missing).items():
        if obstacle:
            yield obstructed(results, f"Cannot be probed: {', '.join(names)}.", obstacle)
            continue
        steps: list[Step] = [] if results.fullest_layers else [ingest_layers()]
        steps.append(ProbeRequest(analyses=tuple(names)))
        yield gap(results, f"Not probed: {', '.join(names)}.", *steps, code="not-probed")


def _gaps(results: StudyResults) -> Iterator[Diagnostic]:
    analyses = shown_analyses(results)
    done = {row["analysis"] for row in analyses}
    if missing := [name for name in USUAL_PROBES if name not in done]:
        yield from _missing(results, missing)

    stale = [row for row in analyses if row["is_stale"]]
    if stale:
        listed = ", ".join(sorted({row["analysis"] for row in stale}))
        frame = pl.DataFrame(stale, infer_schema_length=None)
        steps = refit_probes(results.warehouse, results.run, frame)
        yield gap(results, f"These probes are out of date: {listed}.", *steps, code="stale-probes")

    tried = [name for name in USUAL_PROBES if name in done]
    empty = [name for name in tried if not probed(results, name, QUERIES[name]).rows]
    if empty:
        text = f"Too few items for: {', '.join(empty)}."
        yield Diagnostic(text, code="too-few-items", about=results.study.subject)


# The section


def _introduction(_cache: QueryCache) -> str:
    from agreebase.analyses.probes.sparse import RULE  # It imports scikit-learn, which is slow.

    return html(_INTRODUCTION, seeds=SEEDS, rule=RULE)


def _fill(panel: Panel, results: StudyResults) -> None:
    panel.draw(results, charts.probes_by_region)
    panel.draw(results, charts.probes_by_layer)
    for pattern in probed_patterns(results.latest, "patterns"):
        panel.draw(results, charts.probes_by_slot, pattern=pattern)
        for single in results.each:
            if single.has_recovered:
                chart = charts.probes_by_slot_not_recovered
                panel.draw_alone(single, chart, is_minor=True, pattern=pattern)
    panel.draw(results, charts.sparse_path)
    panel.draw(results, charts.custom_probes)
    panel.draw(results, charts.probes_by_pos, is_minor=True)
    for single in results.each:
        for pattern in probed_patterns(single, "patterns"):
            panel.draw_alone(single, charts.transfer_by_slot, pattern=pattern)
        panel.draw_alone(single, charts.transfer_custom)
        for pattern in probed_patterns(single, "layers"):
            chart = charts.probes_by_layer_and_slot
            panel.draw_alone(single, chart, is_minor=True, pattern=pattern)
        for make in (_table1, _dimensions_table, _problems_table):
            panel.add_table(single.study, make(single))
        panel.add_findings(single.study, _findings(single))
        panel.gaps += _gaps(single)


SECTION = Section("probes", "Where can the value be read?", _introduction, _fill)
