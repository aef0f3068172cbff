"""The tables of `status` in a few rows each, for a warehouse of many runs or datasets."""

from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from agreebase.display import some_names

MOST_ROWS = 8
_LISTS = ("layers", "probes", "interventions", "inspections", "conditions")
"""The columns of `coverage` that list what a run has, with commas between."""


class Summary(NamedTuple):
    """A short table, and how many more rows it would have had."""

    table: pl.DataFrame
    n_more: int


def _first_rows(table: pl.DataFrame, n_rows: int = MOST_ROWS) -> Summary:
    return Summary(table.head(n_rows), max(0, len(table) - n_rows))


def summarise_datasets(datasets: pl.DataFrame) -> Summary:
    """Return the rows of the query `datasets` as one for each format and language."""
    rows = []
    for (file_format, language), studies in datasets.group_by(
        "format", "language", maintain_order=True
    ):
        sources = studies.unique("dataset", maintain_order=True)
        phenomena = studies["phenomenon"].drop_nulls().unique().sort()
        rows.append(
            {
                "datasets": some_names(sources["dataset"].to_list(), 1),
                "format": file_format,
                "language": language,
                "n_sentences": sources["n_sentences"].sum(),
                "phenomena": some_names(phenomena.to_list(), 2) or None,
                "n_items": studies["n_items"].sum(),
            }
        )
    table = pl.DataFrame(rows, infer_schema_length=None)
    return _first_rows(table.sort("n_items", descending=True, maintain_order=True))


def summarise_runs(coverage: pl.DataFrame, outdated: Collection[str]) -> Summary:
    """Return the rows of `coverage` as one for the runs of a family that are in the same state.

    Runs that need attention come first, and are never cut. Counts are of one run.

    Args:
        coverage: The result of that query.
        outdated: The runs that are outdated.
    """
    rows = []
    totals = _totals_of_runs(coverage, outdated).sort("step", "run", nulls_last=True)
    for (_, state), runs in totals.group_by("peers", "state", maintain_order=True):
        row = {
            "runs": some_names(runs["run"].to_list(), 3 if state else 1),
            "state": state or None,
            "family": runs["family"].drop_nulls().first(),
        }
        for name in ("step", "n_datasets", "n_items", "n_scored", "n_skipped"):
            row[name] = _span(runs[name])
        for name in _LISTS:
            listed = ",".join(runs[name]).split(",")
            row[name] = ",".join(filter(None, dict.fromkeys(listed))) or None
        rows.append(row)
    table = pl.DataFrame(rows, infer_schema_length=None)
    table = table.sort(pl.col("state").is_null(), maintain_order=True)
    return _first_rows(table, max(MOST_ROWS, table["state"].count()))


def _totals_of_runs(coverage: pl.DataFrame, outdated: Collection[str]) -> pl.DataFrame:
    """Return a row for each run, with its sums over datasets, and what is amiss as its `state`."""
    is_stale = pl.any_horizontal(pl.col("stale_probes", "stale_interventions").is_not_null())
    totals = coverage.group_by("run", "family", "step").agg(
        pl.col("n_items", "n_scored", "n_skipped").sum(),
        pl.col(_LISTS).drop_nulls().unique(maintain_order=True).str.join(","),
        n_datasets=pl.len(),
        is_stale=is_stale.any(),
    )
    totals = totals.with_columns(peers=pl.coalesce("family", "run"))
    faults = {
        "outdated": pl.col("run").is_in(list(outdated)),
        "unfinished": pl.col("n_scored") + pl.col("n_skipped") < pl.col("n_items"),
        "lacks datasets": pl.col("n_datasets") < pl.col("n_datasets").max().over("peers"),
        "stale results": pl.col("is_stale"),
    }
    words = [pl.when(is_so).then(pl.lit(word)) for word, is_so in faults.items()]
    return totals.with_columns(state=pl.concat_str(words, separator=", ", ignore_nulls=True))


def _span(numbers: pl.Series) -> str | None:
    """Return the one value of some whole numbers, or their least and their greatest."""
    distinct = numbers.drop_nulls().unique().sort().to_list()
    if not distinct:
        return None
    return str(distinct[0]) if len(distinct) == 1 else f"{distinct[0]} to {distinct[-1]}"


def summarise_skips(reasons: pl.DataFrame) -> Summary:
    """Return the rows of `skip_reasons` as one for each reason, with losses of whole items first.

    `n` is the most that the reason cost one run under one mask, in all the datasets.
    """
    reasons = reasons.with_columns(
        stage=pl.when(pl.col("run").is_null())
        .then(pl.col("experiment").fill_null("add"))
        .when(pl.col("condition").is_not_null())
        .then(pl.lit("masks"))
        .otherwise(pl.col("experiment").fill_null("ingest"))
    )
    in_all_datasets = pl.col("n").sum().over("stage", "reason", "run", "condition")
    table = (
        reasons.with_columns(n=in_all_datasets)
        .group_by("stage", "reason")
        .agg(
            n_datasets=pl.col("dataset").n_unique(),
            n_runs=pl.col("run").drop_nulls().n_unique().replace(0, None),
            n=pl.col("n").max(),
        )
    )
    order = pl.col("stage").replace_strict({"ingest": 0, "add": 1}, default=2)
    return _first_rows(table.sort(order, -pl.col("n"), "stage", "reason"))
