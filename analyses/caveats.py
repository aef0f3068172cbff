"""Caveats: what a reader must know of some figures, and could not see in them.

Each command that shows figures tells the caveats of their topics. For a user's own query, the
topics come from the relations that it reads.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property
from typing import Literal, get_args

import polars as pl

from agreebase.analyses.advice import (
    advise,
    ingest_scores,
    n_without_sentences,
    refit_probes,
    repeat_interventions,
)
from agreebase.analyses.user_sql import QueryUses, uses_of
from agreebase.database import schema
from agreebase.database.connections import quick_reads
from agreebase.database.sqltext import internal_sql, packaged
from agreebase.diagnostics import Diagnostic, Option, Part, Remedy, Subject
from agreebase.errors import AgreebaseError
from agreebase.ingest.upgrade.outdated import outdated_dataset, outdated_run
from agreebase.requests import Names, as_names
from agreebase.runs import READS_BOTH_SIDES, Run, stored_runs
from agreebase.warehouse import Warehouse

Topic = Literal[
    "files", "runs", "scores", "surprisal", "masks", "probes", "interventions", "suffix"
]
"""A kind of figure. "suffix" stands for those that hide or change the words before a target."""

TOPICS: tuple[Topic, ...] = get_args(Topic)
"""All the topics, in the order in which their caveats are told."""

_RELATIONS: dict[Topic, set[str]] = {
    "files": {"sentences", "tokens", "items", "item_tokens"},
    "scores": {"scores", "predictions", "unmasked"},
    "surprisal": {"item_words", "word_scores"},
    "probes": {
        "probes",
        "probe_analyses",
        "probe_means",
        "probe_outcomes",
        "probe_predictions",
        "probe_results",
        "probe_scores",
        "probe_summaries",
        "sparse_path",
        "sparse_steps",
        "agreebase_probe_analyses",
    },
    "interventions": {"interventions", "intervention_scores", "patches", "head_masks"},
}
"""The relations that hold each topic's figures. Our other views are followed as far as these.

These are not followed: they read others only to label their rows, or to see which are stale.
"""
_IS_CHOSEN = "list_contains($runs::varchar[], run) and list_contains($datasets::varchar[], dataset)"


@quick_reads()
def find_caveats(
    warehouse: Warehouse,
    runs: Names = None,
    datasets: Names = None,
    topics: Collection[Topic] = TOPICS,
) -> list[Diagnostic]:
    """Return what a reader must know before trusting some figures.

    Args:
        warehouse: Where the figures are.
        runs: The runs that they are of, by default all.
        datasets: The datasets that they are of, by default all.
        topics: The kinds of figure, by default all. Every topic rests on "files", and every other
            one on "runs", so those are added.

    Returns:
        Warnings. Each is a sentence, with a `code` and, where something mends it, a `remedy`.
    """
    wanted = set(topics)
    if not wanted <= set(TOPICS):
        raise AgreebaseError(
            f"The topics are some of {', '.join(TOPICS)}, not {topics!r}.", code="unknown-choice"
        )
    if wanted - {"files"}:
        wanted |= {"files", "runs"}

    caveats: list[Diagnostic] = []
    with warehouse.unchanging():
        finder = _Finder(
            warehouse,
            warehouse.names("run", as_names(runs)),
            warehouse.names("dataset", as_names(datasets)),
        )
        for topic in TOPICS:
            if topic in wanted:
                caveats += getattr(finder, topic)()
    return caveats


@quick_reads()
def caveats_of_query(warehouse: Warehouse, query: str, result: pl.DataFrame) -> list[Diagnostic]:
    """Return the caveats of the figures that a query has given.

    Args:
        warehouse: Where it was run.
        query: Its SQL, or the name of a named query.
        result: Its result. If that has the column `run` or `dataset`, only those that it shows
            are looked at.
    """
    uses = uses_of(query)
    with warehouse.unchanging():
        runs = _shown(result, "run").intersection(warehouse.names("run"))
        datasets = _shown(result, "dataset").intersection(warehouse.names("dataset"))
        return find_caveats(warehouse, sorted(runs), sorted(datasets), _topics_of(uses, result))


def _shown(result: pl.DataFrame, column: str) -> set[str]:
    """Return the values of a result's column, if it has such a column of text."""
    if result.schema.get(column) != pl.String:
        return set()
    return set(result[column].drop_nulls().unique())


def _topics_of(uses: QueryUses, result: pl.DataFrame) -> set[Topic]:
    read = _relations_behind(uses)
    topics = {topic for topic, relations in _RELATIONS.items() if read & relations}
    if "scores" in topics:
        named_queries = [_uses_of_view(name) for name in uses.relations & set(packaged("queries"))]
        shows_masks = _shown(result, "condition") - {"none"}
        if shows_masks or any(map(_reads_masks, [uses, *named_queries])):
            topics.add("masks")
        if not named_queries and not uses.pools_rows:
            # Single rows do not depend on which others there are.
            topics.remove("scores")
            topics.add("runs")
    if topics & {"masks", "interventions"}:
        topics.add("suffix")
    return topics


def _relations_behind(uses: QueryUses) -> set[str]:
    """Return the relations that a query reads, itself or through our views and named queries."""
    relations = {"unmasked" if name.startswith("results.") else name for name in uses.relations}
    for name in uses.relations.difference(*_RELATIONS.values()):
        definition = schema.definitions().get(name)
        if definition and definition.is_view:
            relations |= _relations_behind(_uses_of_view(name))
    return relations


@cache
def _uses_of_view(name: str) -> QueryUses:
    return uses_of(schema.definitions()[name].select)


def _reads_masks(uses: QueryUses) -> bool:
    """Return whether a query does more with the condition than keep the rows that have no mask."""
    if "condition" in uses.columns:
        return True
    return any(column == "condition" and value != "none" for column, value in uses.equalities)


def _warning(
    *parts: Part, code: str, about: Subject | None = None, remedy: Remedy | None = None
) -> Diagnostic:
    return Diagnostic(*parts, code=code, severity="warning", about=about, remedy=remedy)


class _Finder:
    """Finds the caveats of some runs and datasets. Each topic has a method of its name."""

    def __init__(self, warehouse: Warehouse, runs: list[str], datasets: list[str]) -> None:
        self._warehouse = warehouse
        self._runs = runs
        self._datasets = datasets

    def files(self) -> Iterator[Diagnostic]:
        """Tell of datasets that an earlier release read otherwise than this one would."""
        outdated = self._warehouse.query("select dataset from files where outdated is not null")
        for dataset in self._datasets:
            if dataset in outdated["dataset"]:
                yield outdated_dataset(self._warehouse, dataset)

    def runs(self) -> Iterator[Diagnostic]:
        """Tell of runs whose every figure is in doubt."""
        for run in self._runs_with_items():
            if run.outdated:
                yield outdated_run(run)
            if run.tokenizer_warning:
                yield _warning(
                    f"The run {run.run} may be tokenized wrongly. {run.tokenizer_warning}",
                    code="doubtful-tokenizer",
                )

    def scores(self) -> Iterator[Diagnostic]:
        """Tell of items that are in no figure. Runs that lose as many, alike, share a warning."""
        runs_by_loss = defaultdict(list)
        for run, dataset, n_items, n_scored, n_skipped, n_unfair, reasons in self._items.rows():
            about = Subject((run,), dataset)
            n_waiting = n_items - n_scored - n_skipped
            if n_waiting:
                yield _warning(
                    f"{n_waiting:,} of {n_items:,} items are not scored, and are in no figure.",
                    code="unscored-items",
                    about=about,
                    remedy=self._to_ingest("To score them", run, dataset),
                )
            if n_unfair and n_without_sentences(self._warehouse, self._stored[run], dataset):
                yield _warning(
                    f"{n_unfair:,} of {n_items:,} items have no fair score until whole sentences "
                    "are compared.",
                    code="no-sentence-scores",
                    about=about,
                    remedy=self._to_ingest("To score those", run, dataset, ["none"]),
                )
            elif n_skipped or n_unfair:
                runs_by_loss[dataset, n_skipped + n_unfair, n_items, reasons].append(run)

        for (dataset, n_lost, n_items, reasons), runs in runs_by_loss.items():
            yield _warning(
                f"{n_lost:,} of {n_items:,} items are in no figure: {reasons}.",
                code="skipped-items",
                about=Subject(tuple(runs), dataset),
            )

    def surprisal(self) -> Iterator[Diagnostic]:
        """Tell of sentences and words that lack their surprisal, and of what it has read."""
        coverage = self._query(internal_sql("surprisal_coverage"))
        for run, dataset, n_scored, n_versions in coverage.rows():
            if n_scored < n_versions:
                yield _warning(
                    f"only {n_scored:,} of {n_versions:,} sentences and wrong versions have their "
                    "surprisal.",
                    code="partial-surprisal",
                    about=Subject((run,), dataset),
                    remedy=self._to_ingest("To go on", run, dataset, surprisal=True),
                )
        for run in coverage["run"].unique(maintain_order=True):
            if self._stored[run].context == "prefix":
                yield _warning(
                    READS_BOTH_SIDES, code="surprisal-reads-both-sides", about=Subject((run,))
                )
        skipped = self._query(
            "select run, dataset, count(*), reason from skipped "
            f"where experiment = 'surprisal' and {_IS_CHOSEN} group by all order by all"
        )
        for run, dataset, n_sentences, reason in skipped.rows():
            yield _warning(
                f"in {n_sentences:,} sentences some words have no surprisal, and are in no sum: "
                f"{reason}.",
                code="words-without-surprisal",
                about=Subject((run,), dataset),
            )

    def masks(self) -> Iterator[Diagnostic]:
        """Tell of masks that hid nothing, and of conditions that lag behind a run's others."""
        totals = self._items.select("run", "dataset", n_in_all="n_scored")
        coverage = self._query(internal_sql("condition_coverage"))
        coverage = coverage.join(totals, ["run", "dataset"], maintain_order="left")
        for (run, dataset), conditions in coverage.group_by("run", "dataset", maintain_order=True):
            about = Subject((run,), dataset)
            for name in conditions.filter(pl.col("condition") != "none", n_hiding=0)["condition"]:
                yield _warning(
                    f"the mask {name} hid no word in any item, so its figures are those of none.",
                    code="empty-mask",
                    about=about,
                )
            is_behind = pl.col("n_scored") + pl.col("n_left_out") < pl.col("n_in_all")
            behind = conditions.filter(is_behind).group_by(
                "n_scored", "n_in_all", maintain_order=True
            )
            for (n_scored, n_in_all), rows in behind:
                names = rows["condition"].to_list()
                yield _warning(
                    f"only {n_scored:,} of {n_in_all:,} items are scored under {','.join(names)}.",
                    code="partial-masks",
                    about=about,
                    remedy=self._to_ingest("To go on", run, dataset, names),
                )

    def probes(self) -> Iterator[Diagnostic]:
        """Tell of probes that were fitted on other data than there are now."""
        for run, dataset, stale in self._stale("agreebase_probe_analyses", "*"):
            names = ", ".join(stale["analysis"].unique().sort())
            steps = refit_probes(self._warehouse, run, stale)
            yield _warning(
                f"some probes ({names}) are out of date, and are marked is_stale.",
                code="stale-probes",
                about=Subject((run.run,), dataset),
                remedy=advise("Probe again", run, dataset, *steps),
            )

    def interventions(self) -> Iterator[Diagnostic]:
        """Tell of interventions that were run on other data than there are now."""
        for run, dataset, stale in self._stale("interventions", "run, dataset, experiment"):
            names = ", ".join(stale["experiment"].sort())
            steps = repeat_interventions(self._warehouse, run, dataset)
            lead = "Run them again, with the options that they had"
            yield _warning(
                f"some interventions ({names}) are out of date, and are marked is_stale.",
                code="stale-interventions",
                about=Subject((run.run,), dataset),
                remedy=advise(lead, run, dataset, *steps),
            )

    def suffix(self) -> Iterator[Diagnostic]:
        """Tell of runs that can read the value off the words after the target."""
        runs = tuple(run.run for run in self._runs_with_items() if run.sees_suffix)
        if runs:
            yield _warning(
                "a masked model reads the words after the target. Those that agree too reveal the "
                "value to it, whatever is hidden or changed before the target. ",
                Option("context", "prefix"),
                " cuts them.",
                code="reads-suffix",
                about=Subject(runs),
            )

    @cached_property
    def _stored(self) -> dict[str, Run]:
        return stored_runs(self._warehouse)

    @cached_property
    def _items(self) -> pl.DataFrame:
        return self._query(internal_sql("item_coverage"))

    def _query(self, sql: str) -> pl.DataFrame:
        return self._warehouse.query(sql, {"runs": self._runs, "datasets": self._datasets})

    def _runs_with_items(self) -> list[Run]:
        return [self._stored[name] for name in self._items["run"].unique(maintain_order=True)]

    def _stale(self, relation: str, columns: str) -> Iterator[tuple[Run, str, pl.DataFrame]]:
        """Yield each run and dataset that has stale rows, with these columns of those rows."""
        rows = self._query(
            f"select distinct {columns} from {relation} "
            f"where is_stale and {_IS_CHOSEN} order by run, dataset"
        )
        for (run, dataset), stale in rows.group_by("run", "dataset", maintain_order=True):
            yield self._stored[run], dataset, stale

    def _to_ingest(
        self,
        lead: str,
        run: str,
        dataset: str,
        conditions: Sequence[str] | None = None,
        *,
        surprisal: bool = False,
    ) -> Remedy:
        step = ingest_scores(self._warehouse, self._stored[run], conditions, surprisal=surprisal)
        return advise(lead, self._stored[run], dataset, step)
