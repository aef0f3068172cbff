"""The report's tables: figures for CSV, and the same as text for HTML and LaTeX."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from agreebase.analyses.stats import holm
from agreebase.analyses.studies import Study
from agreebase.reports import paper
from agreebase.reports.answers import Answers, QueryResult
from agreebase.reports.charts import overview as models
from agreebase.reports.formats import (
    Row,
    accuracy_with_interval,
    balanced_with_interval,
    difference,
    effect,
    percent,
    points,
    with_interval,
)
from agreebase.reports.readable import UNITS, estimate_of, factors_of, level_name, p_value
from agreebase.reports.study_results import StudyResults

Columns = dict[str, str | Callable[[Row], object]]

_BASELINES: Columns = {
    "balanced": lambda row: percent(row["balanced_accuracy"]),
    "majority baseline": lambda row: percent(row["majority_baseline"]),
}
_PROBE: Columns = {
    "balanced [95% interval]": balanced_with_interval,
    "chance": lambda row: percent(row["chance"]),
    "shuffled labels": lambda row: percent(row["balanced_control"]),
    "plain accuracy": accuracy_with_interval,
}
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

    rows = result.rows
    cells = {
        head: [text(row[own] if isinstance(own, str) else own(row)) for row in rows]
        for head, own in columns.items()
    }
    cells = {head: own for head, own in cells.items() if any(own)}
    return Table(
        name, title, result, list(cells), [list(row) for row in zip(*cells.values(), strict=True)]
    )


def overview(answers: Answers) -> Table:
    sql = answers.slice_sql((), answers.scope)
    rows = [row for study in answers.studies for row in answers.by_study(sql)[study]]
    varying = [
        name for name in (*Study._fields[2:], "score") if len({row[name] for row in rows}) > 1
    ]
    columns: Columns = {name: name for name in ("run", "dataset", *varying, "n")}
    return _table("accuracy", "Accuracy", QueryResult(sql, rows), columns | _ACCURACY | _BASELINES)


def families(answers: Answers) -> Table:
    rows = [
        {
            "items": items,
            "family": family,
            "n_seeds": len(seeds),
            "n": seeds[0]["n"],
            "accuracy": models.mean_accuracy(seeds),
            "text": models.accuracy_of(seeds),
        }
        | {
            "least": min(row["accuracy"] for row in seeds),
            "most": max(row["accuracy"] for row in seeds),
        }
        for items, own in models.by_items_and_model(answers).items()
        for family, seeds in own.items()
        if len(seeds) > 1
    ]
    columns: Columns = {"family": "family", "items": "items", "n": "n", "accuracy": "text"}
    columns["range"] = lambda row: f"{percent(row['least'])} to {percent(row['most'])}"
    sql = models.ranking(answers, within_families=True).sql if rows else ""
    return _table(
        "families",
        "The spread over each family's seeds, on the items that all scored",
        QueryResult(sql, rows),
        columns,
    )


def comparisons(answers: Answers) -> Table:
    sql, rows = models.comparisons(answers)
    is_across = any(row["dataset"] != row["other_dataset"] for row in rows)
    p_values = holm([difference(row).p_value() for row in rows])
    rows = [{**row, "p_adjusted": p} for row, p in zip(rows, p_values, strict=True)]
    columns: Columns = {
        "dataset": lambda row: None if is_across else row["dataset"],
        "first": lambda row: row["run"] + f" on {row['dataset']}" * is_across,
        "second": lambda row: row["other_run"] + f" on {row['other_dataset']}" * is_across,
        "agreement": lambda row: ", ".join(filter(None, (row["phenomenon"], row["feature"]))),
        "score": "score",
        "shared items": "n",
        "accuracies": lambda row: f"{percent(row['accuracy'])}, {percent(row['other_accuracy'])}",
        "difference [95% interval]": lambda row: points(difference(row)),
        "p (Holm)": lambda row: p_value(row["p_adjusted"]),
    }
    return _table(
        "comparisons",
        "Each pair of runs, on the items that both scored",
        QueryResult(sql, rows),
        columns,
    )


def datasets(answers: Answers) -> Table:
    columns: Columns = {
        name: name for name in ("dataset", "format", "language", "phenomenon", "feature")
    }
    columns |= {
        "sentences": "n_sentences",
        "items": "n_items",
        "origin": lambda row: "generated" if row["is_generated"] else None,
    }
    return _table(
        "datasets",
        "What the datasets hold",
        answers.query("datasets", {"dataset": answers.datasets}),
        columns,
    )


def skipped(answers: Answers) -> Table:
    sql, rows = answers.query(
        "skip_reasons", {"dataset": answers.datasets, "coalesce(run, '')": ["", *answers.runs]}
    )
    columns: Columns = {
        "dataset": "dataset",
        "feature": "feature",
        "left out by": lambda row: ", ".join(
            filter(None, (row["run"] or "add", row["experiment"], row["condition"]))
        ),
        "reason": "reason",
        "n": "n",
    }
    return _table("skipped", "What was skipped", QueryResult(sql, rows), columns)


def effects(result: QueryResult) -> Table:
    """Of a contrast, whose `sql` is its command."""
    columns: Columns = {
        "run": "run",
        "effect": lambda row: " x ".join(factors_of(row["term"])),
        "levels": level_name,
        f"{UNITS[result.rows[0]['measure']]} [95% interval]": estimate_of,
        "p": lambda row: p_value(row["p_value"]),
        "p (Holm)": lambda row: p_value(row["p_adjusted"]),
        "frames": "n_clusters",
        "note": "note",
    }
    rows = [row for row in result.rows if row["reference"] is not None]
    return _table("effects", "The effects of the design", QueryResult(result.sql, rows), columns)


def table2(results: StudyResults) -> Table:
    """As in the paper: a row for each number of attractors, and a column for each condition."""
    result, by_attractors = results.named("table2"), defaultdict[str, dict[str, Row]](dict)
    for row in result.rows:
        by_attractors[row["attractors"]][row["condition"]] = row
    conditions, cells = list(dict.fromkeys(row["condition"] for row in result.rows)), []
    for attractors, by_condition in by_attractors.items():
        rows, most = (
            [by_condition.get(name) for name in conditions],
            max(by_condition.values(), key=lambda row: row["n"]),
        )
        figures = [_masked_accuracy(row, most["n"]) if row else "" for row in rows]
        cells.append([attractors, f"{most['n']:,}", percent(most["majority_baseline"]), *figures])
        if most["balanced_accuracy"] is not None:
            cells.append(
                ["· balanced", "", "", *(_balanced_under_mask(row) if row else "" for row in rows)]
            )
        if paper.applies(results.study):
            n, published = paper.TABLE2[attractors]
            figures = [percent(published[paper.CONDITIONS.index(name)]) for name in conditions]
            cells.append(["· the paper*", f"{n:,}", "", *figures])
    title = "Accuracy under each mask, with its paired difference from none (the paper's Table 2)"
    return Table(
        "table2",
        title,
        result,
        ["attractors", "n", "baseline", *conditions],
        cells * (len(conditions) > 1),
    )


def table2_not_recovered(results: StudyResults) -> Table:
    result = (
        results.named("attractor_effects", items="not recovered")
        if results.has_recovered
        else QueryResult("", [])
    )
    columns: Columns = {
        "mask": "condition",
        "attractors": "attractors",
        "n": "n",
        **_ACCURACY,
        **_BASELINES,
    }
    columns["the attractors' effect"] = lambda row: points(effect(row))
    return _table(
        "table2_not_recovered",
        "Accuracy under each mask, without the recovered items",
        result,
        columns,
    )


def _masked_accuracy(row: Row, n_in_all: int) -> str:
    own_n = f", n = {row['n']:,}" if row["n"] < n_in_all else ""
    if row["difference"] is None:
        return accuracy_with_interval(row) + own_n
    change = with_interval(
        row["difference"], row["difference_low"], row["difference_high"], "points"
    )
    return f"{percent(row['accuracy'])} ({change.replace(' points', '')}){own_n}"


def _balanced_under_mask(row: Row) -> str:
    if row["balanced_accuracy"] is None or row["balanced_difference"] is None:
        return percent(row["balanced_accuracy"])
    change = with_interval(
        row["balanced_difference"], row["balanced_low"], row["balanced_high"], "points"
    )
    return f"{percent(row['balanced_accuracy'])} ({change.replace(' points', '')})"


def table1(results: StudyResults) -> Table:
    result = results.probed("regions", "table1")
    columns: Columns = {
        "region": "region",
        "items": lambda row: row["subset"].replace("_", " "),
        "test words": "n_test",
        **_PROBE,
        "its sd over seeds": lambda row: None if row["sd"] is None else f"{100 * row['sd']:.1f}",
    }
    if paper.applies(results.study):
        columns["the paper*"] = lambda row: percent(paper.TABLE1[row["region"]][row["subset"]])
    most = " ".join(row["averaged_upos"] for row in result.rows[:1])
    columns["over these alone"] = lambda row: (
        None if row["averaged_upos"] == most else row["averaged_upos"]
    )
    return _table(
        "table1",
        f"Probes by region, as the mean over {', '.join(most.split())} (the paper's Table 1)",
        result,
        columns,
    )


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
        **_PROBE,
        "overlap of the seeds' sets": lambda row: percent(row["seed_agreement"]),
    }
    if paper.applies(results.study):
        columns["the paper*"] = lambda row: (
            (own := paper.SPARSE.get(row["dimension_set"])) and f"{percent(own[1])} with {own[0]}"
        )
    return _table(
        "dimensions",
        "How few dimensions suffice",
        results.probed("sparse", "sparse_summary"),
        columns,
    )


def probe_problems(results: StudyResults) -> Table:
    sql, found = results.named("probe_problems")
    cells = defaultdict(list)
    for row in found:
        cells[row["analysis"], row["pattern"], row["problem"]].append(row)
    rows = [
        {
            "analysis": analysis,
            "pattern": pattern,
            "problem": problem,
            "most_words": max(row["n_words"] for row in own),
        }
        | {"cells": ", ".join(sorted({row["cell"] for row in own}))}
        for (analysis, pattern, problem), own in cells.items()
    ]
    result = QueryResult(sql, rows)
    columns: Columns = {
        "analysis": "analysis",
        "pattern": "pattern",
        "problem": "problem",
        "cells": "cells",
        "words in the largest": "most_words",
    }
    return _table(
        "probe_problems",
        "Cells that were not probed, did not converge or were sampled",
        result,
        columns,
    )
