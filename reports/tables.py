"""The report's tables: figures for CSV, and the same as text for HTML and LaTeX."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from agreebase.analyses.slices import slice_sql
from agreebase.analyses.stats import mcnemar_p
from agreebase.analyses.studies import Study
from agreebase.database.sqltext import literal, named_query
from agreebase.reports import paper
from agreebase.reports.formats import Row, accuracy_with_interval, difference, percent, points
from agreebase.reports.readable import p_value
from agreebase.reports.study_results import QueryResult, StudyResults
from agreebase.warehouse import Warehouse

Columns = dict[str, str | Callable[[Row], object]]

_BASELINES: Columns = {
    "balanced": lambda row: percent(row["balanced_accuracy"]),
    "majority baseline": lambda row: percent(row["majority_baseline"]),
}
_CONTROL: Columns = {"shuffled labels": lambda row: percent(row["control_accuracy"])}
_ACCURACY: Columns = {"accuracy [95% interval]": accuracy_with_interval}


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    result: QueryResult
    header: list[str]
    cells: list[list[str]]


def _table(name: str, title: str, result: QueryResult, columns: Columns) -> Table:
    def text(value: object) -> str:
        return "" if value is None else f"{value:,}" if type(value) is int else str(value)

    rows = result.rows.to_dicts()
    cells = {
        head: [text(row[own] if isinstance(own, str) else own(row)) for row in rows] for head, own in columns.items()
    }
    cells = {head: own for head, own in cells.items() if any(own)}
    return Table(name, title, result, list(cells), [list(row) for row in zip(*cells.values(), strict=True)])


def _one_of(column: str, names: Sequence[str]) -> str:
    return f"{column} in ({', '.join(map(literal, dict.fromkeys(names)))})"


def overview(warehouse: Warehouse, studies: Sequence[Study]) -> Table:
    sql = slice_sql(warehouse, runs=[study.run for study in studies], datasets=[study.dataset for study in studies])
    columns: Columns = {name: name for name in (*Study._fields, "score", "n")}
    return _table("accuracy", "Accuracy", QueryResult.of(warehouse, sql), columns | _ACCURACY | _BASELINES)


def comparisons(warehouse: Warehouse, studies: Sequence[Study]) -> Table:
    runs, datasets = [study.run for study in studies], [study.dataset for study in studies]
    filters = [
        _one_of(f"{side}{column}", names)
        for side in ("", "other_")
        for column, names in (("run", runs), ("dataset", datasets))
    ]
    sql, rows = QueryResult.of(warehouse, named_query("comparisons", *filters))
    pairs = rows.select("n_only_first", "n_only_other").rows()
    rows = rows.with_columns(p=pl.Series([mcnemar_p(*counts) for counts in pairs], dtype=pl.Float64))
    columns: Columns = {
        "first": lambda row: f"{row['run']} on {row['dataset']}",
        "second": lambda row: f"{row['other_run']} on {row['other_dataset']}",
        "feature": "feature",
        "shared items": "n",
        "accuracies": lambda row: f"{percent(row['accuracy'])}, {percent(row['other_accuracy'])}",
        "difference [95% interval]": lambda row: points(difference(row)),
        "p (exact McNemar)": lambda row: p_value(row["p"]),
    }
    return _table("comparisons", "Paired comparisons, on shared items", QueryResult(sql, rows), columns)


def datasets(warehouse: Warehouse, studies: Sequence[Study]) -> Table:
    result = QueryResult.of(
        warehouse, named_query("datasets", _one_of("dataset", [study.dataset for study in studies]))
    )
    columns: Columns = {name: name for name in ("dataset", "format", "language", "phenomenon", "feature")}
    columns |= {
        "sentences": "n_sentences",
        "items": "n_items",
        "origin": lambda row: "generated" if row["is_generated"] else None,
    }
    return _table("datasets", "What the datasets hold", result, columns)


def skipped(warehouse: Warehouse, studies: Sequence[Study]) -> Table:
    in_runs = f"(run is null or {_one_of('run', [study.run for study in studies])})"
    in_datasets = _one_of("dataset", [study.dataset for study in studies])
    result = QueryResult.of(warehouse, named_query("skip_reasons", in_datasets, in_runs))
    columns: Columns = {
        "dataset": "dataset",
        "feature": "feature",
        "left out by": lambda row: ", ".join(filter(None, (row["run"] or "add", row["experiment"], row["condition"]))),
        "reason": "reason",
        "n": "n",
    }
    return _table("skipped", "What was skipped", result, columns)


def table2(results: StudyResults) -> Table:
    """As in the paper: a row for each number of attractors, and a column for each condition."""
    result = results.named("table2")
    conditions = result.rows["condition"].unique(maintain_order=True).to_list()
    cells = []
    for (attractors,), own in result.rows.group_by("attractors", maintain_order=True):
        by_condition = {row["condition"]: row for row in own.to_dicts()}
        rows, most = [by_condition.get(name) for name in conditions], own.row(own["n"].arg_max() or 0, named=True)
        figures = [_masked_accuracy(row, most["n"]) if row else "" for row in rows]
        cells.append([attractors, f"{most['n']:,}", percent(most["majority_baseline"]), *figures])
        if most["balanced_accuracy"] is not None:
            cells.append(["· balanced", "", "", *(percent(row["balanced_accuracy"]) if row else "" for row in rows)])
        if paper.applies(results.study):
            n, published = paper.TABLE2[attractors]
            cells.append(
                [
                    "· the paper*",
                    f"{n:,}",
                    "",
                    *(percent(published[paper.CONDITIONS.index(name)]) for name in conditions),
                ]
            )
    title = "Table 2: accuracy under each mask (paired difference from none, in points [95% interval])"
    return Table(
        "table2", title, result, ["attractors", "n", "baseline", *conditions], cells if len(conditions) > 1 else []
    )


def _masked_accuracy(row: Row, n_in_all: int) -> str:
    own_n = f", n = {row['n']:,}" if row["n"] < n_in_all else ""
    if row["difference"] is None:
        return accuracy_with_interval(row) + own_n
    return f"{percent(row['accuracy'])} ({points(difference(row), '')}){own_n}"


def table1(results: StudyResults) -> Table:
    result = results.probed("regions", "table1")
    columns: Columns = {
        "region": "region",
        "items": lambda row: row["subset"].replace("_", " "),
        "test words": "n_test",
        **_ACCURACY,
    }
    columns |= {
        "sd over seeds": lambda row: None if row["sd"] is None else f"{100 * row['sd']:.1f}",
        **_BASELINES,
        **_CONTROL,
    }
    if paper.applies(results.study):
        columns["the paper*"] = lambda row: percent(paper.TABLE1[row["region"]][row["subset"]])
    most = " ".join(result.rows["averaged_upos"].head(1))
    columns["over these alone"] = lambda row: None if row["averaged_upos"] == most else row["averaged_upos"]
    return _table("table1", f"Table 1: probes by region, the mean over {', '.join(most.split())}", result, columns)


def dimensions(results: StudyResults) -> Table:
    names = {
        "selected": "the small set",
        "random": "a random set of its size",
        "all": "all",
        "without_selected": "all but the small set",
    }
    columns: Columns = {
        "dimensions": lambda row: names[row["dimension_set"]],
        "how many": lambda row: f"{row['n_dimensions']:.0f}",
        "test words": "n_test",
        **_ACCURACY,
        **_BASELINES,
        **_CONTROL,
        "overlap of the seeds' sets": lambda row: percent(row["seed_agreement"]),
    }
    if paper.applies(results.study):
        columns["the paper*"] = lambda row: (
            (own := paper.SPARSE.get(row["dimension_set"])) and f"{percent(own[1])} with {own[0]}"
        )
    return _table("dimensions", "How few dimensions suffice", results.probed("sparse", "sparse_summary"), columns)


def probe_problems(results: StudyResults) -> Table:
    result = results.query(
        "select analysis, pattern, problem, string_agg(distinct cell, ', ' order by cell) as cells, "
        "max(n_words) as most_words\n"
        f"from (\n{named_query('probe_problems')})\nwhere {results.study.sql()}\ngroup by all\norder by all"
    )
    columns: Columns = {
        "analysis": "analysis",
        "pattern": "pattern",
        "problem": "problem",
        "cells": "cells",
        "words in the largest": "most_words",
    }
    return _table("probe_problems", "Cells that were not probed, did not converge or were sampled", result, columns)
