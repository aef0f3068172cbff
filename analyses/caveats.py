"""Caveats: what a reader must know of some figures, and could not see in them.

Each command that shows figures tells the caveats of their topics. For a user's own query, the
topics come from the relations that it reads.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Literal, NamedTuple, get_args

import polars as pl

from agreebase.analyses.advice import (
    advise,
    ingest_scores,
    refit_probes,
    repeat_interventions,
)
from agreebase.analyses.like_notes import Case, merged
from agreebase.analyses.user_sql import QueryUses, uses_of
from agreebase.conventions import DEFAULT_CONVENTIONS
from agreebase.database import schema
from agreebase.database.connections import quick_reads
from agreebase.database.sqltext import internal_sql, packaged
from agreebase.derivations import lag_behind_source, latest_derivations, lineage
from agreebase.diagnostics import Diagnostic, Option, Part, Remedy, Subject
from agreebase.errors import AgreebaseError
from agreebase.ingest.upgrade.outdated import outdated_dataset, outdated_run
from agreebase.requests import IngestRequest, Names, as_names
from agreebase.runs import READS_BOTH_SIDES, Run, same_weights, sentence_items, stored_runs
from agreebase.warehouse import Warehouse

Topic = Literal[
    "files", "runs", "scores", "surprisal", "masks", "probes", "interventions", "suffix"
]
"""A kind of figure. "suffix" stands for those that read, hide or change a target's context."""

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
        "probe_transfers",
        "sparse_path",
        "sparse_steps",
        "agreebase_probe_analyses",
    },
    "interventions": {
        "interventions",
        "intervention_scores",
        "agreebase_attributions",
        "patches",
        "head_masks",
    },
    "suffix": {"agreebase_attention", "agreebase_lens"},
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
    return [case.note for case in _find_cases(warehouse, runs, datasets, topics)]


@quick_reads()
def brief_caveats(
    warehouse: Warehouse, runs: Names, datasets: Names, topics: Collection[Topic]
) -> list[Diagnostic]:
    """Return `find_caveats` as a terminal tells them, with one in place of many like ones."""
    return merged(_find_cases(warehouse, runs, datasets, topics), warehouse.names("dataset"))


def _find_cases(
    warehouse: Warehouse, runs: Names, datasets: Names, topics: Collection[Topic]
) -> list[Case]:
    wanted = set(topics)
    if not wanted <= set(TOPICS):
        raise AgreebaseError(
            f"The topics are some of {', '.join(TOPICS)}, not {topics!r}.", code="unknown-choice"
        )
    if wanted - {"files"}:
        wanted |= {"files", "runs"}

    cases: list[Case] = []
    with warehouse.unchanging():
        finder = _Finder(
            warehouse,
            warehouse.names("run", as_names(runs)),
            warehouse.names("dataset", as_names(datasets)),
        )
        for topic in TOPICS:
            if topic in wanted:
                cases += getattr(finder, topic)()
    return cases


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
        return brief_caveats(warehouse, sorted(runs), sorted(datasets), _topics_of(uses, result))


def _shown(result: pl.DataFrame, column: str) -> set[str]:
    """Return the values of a result's column, if it has such a column of text."""
    if result.schema.get(column) != pl.String:
        return set()
    return set(result[column].drop_nulls().unique())


def _topics_of(uses: QueryUses, result: pl.DataFrame) -> set[Topic]:
    topics = topics_of_relations(uses.relations)
    if "scores" in topics:
        named_queries = [_uses_of_view(name) for name in uses.relations & set(packaged("queries"))]
        shows_masks = _shown(result, "condition") - {"none"}
        if shows_masks or any(map(_reads_masks, [uses, *named_queries])):
            topics.add("masks")
        if not named_queries and not uses.pools_rows:
            # Single rows do not depend on which others there are.
            topics.remove("scores")
            topics.add("runs")
    if "masks" in topics:
        topics.add("suffix")
    return topics


def topics_of_relations(names: Collection[str]) -> set[Topic]:
    """Return the kinds of figure that some tables or views hold. Their names are in lower case."""
    read = _relations_behind(names)
    topics = {topic for topic, relations in _RELATIONS.items() if read & relations}
    if "interventions" in topics:
        topics.add("suffix")
    return topics


def _relations_behind(names: Collection[str]) -> set[str]:
    """Return these relations, and those that they read if they are our views or named queries."""
    relations = {"unmasked" if name.startswith("results.") else name for name in names}
    for name in set(names).difference(*_RELATIONS.values()):
        definition = schema.definitions().get(name)
        if definition and definition.is_view:
            relations |= _relations_behind(_uses_of_view(name).relations)
    return relations


@cache
def _uses_of_view(name: str) -> QueryUses:
    return uses_of(schema.definitions()[name].select)


def _reads_masks(uses: QueryUses) -> bool:
    """Return whether a query does more with the condition than keep the rows that have no mask."""
    if "condition" in uses.columns:
        return True
    return any(column == "condition" and value != "none" for column, value in uses.equalities)


def _case(
    *parts: Part,
    code: str,
    about: Subject,
    remedy: Remedy | None = None,
    gist: str | None = None,
    share: float | None = None,
) -> Case:
    """Return a warning as a case. A message with no names or counts of its own is its `gist`."""
    note = Diagnostic(*parts, code=code, severity="warning", about=about, remedy=remedy)
    return Case(note, about, gist or note.message.removesuffix("."), share)


class _Unfair(NamedTuple):
    """The items of a dataset that a run has scored, and that have no margin."""

    n_items: int
    reasons: list[str]
    lacks_sentences: bool
    """Whether scoring whole sentences would mend that."""


class _Finder:
    """Finds the caveats of some runs and datasets. Each topic has a method of its name."""

    def __init__(self, warehouse: Warehouse, runs: list[str], datasets: list[str]) -> None:
        self._warehouse = warehouse
        self._runs = runs
        self._datasets = datasets
        self._ingests: dict[str, IngestRequest] = {}

    def files(self) -> Iterator[Case]:
        """Tell of datasets that an earlier release read otherwise, or that lag their source."""
        with self._warehouse.read() as connection:
            lags = [
                (derivation.dataset, lag_behind_source(connection, derivation))
                for derivation in latest_derivations(connection).values()
                if {derivation.dataset, derivation.source} & set(self._datasets)
            ]
            with_sources = [name for own in self._datasets for name in lineage(connection, own)]
        for dataset, lag in lags:
            if lag:
                yield Case(lag, Subject(dataset=dataset), "their sources have newer items")
        outdated = self._warehouse.query("select dataset from files where outdated is not null")
        for dataset in dict.fromkeys(with_sources):
            if dataset in outdated["dataset"]:
                note = outdated_dataset(self._warehouse, dataset)
                gist = "outdated, since today's rules would read their files otherwise"
                yield Case(note, Subject(dataset=dataset), gist)

    def runs(self) -> Iterator[Case]:
        """Tell of runs whose every figure is in doubt, or is unlike those of the others."""
        for run in self._runs_with_items(lambda run: run.outdated or run.tokenizer_warning):
            about = Subject((run.run,))
            if run.outdated:
                yield Case(outdated_run(run), about, f"outdated: {run.outdated}")
            if run.tokenizer_warning:
                doubt = f"may be tokenized wrongly. {run.tokenizer_warning}"
                note = Diagnostic(
                    f"The run {run.run} {doubt}", code="doubtful-tokenizer", severity="warning"
                )
                yield Case(note, about, f"they {doubt.removesuffix('.')}")
        for note in same_weights(self._stored[run] for run in self._runs):
            yield Case(note, note.about or Subject(), "they have the same weights at several steps")
        yield from self._unlike_conventions()

    def _unlike_conventions(self) -> Iterator[Case]:
        """Where runs follow unlike conventions, name those that are not the default ones."""
        if len({self._stored[run].conventions for run in self._runs}) < 2:
            return
        runs = self._runs_with_items(lambda run: True)
        if len({run.conventions for run in runs}) < 2:
            return
        for run in runs:
            if run.conventions != DEFAULT_CONVENTIONS:
                yield _case(
                    "it was scored with ",
                    run.conventions.described(),
                    ", unlike other runs here. That alone moves scores.",
                    code="unlike-conventions",
                    about=Subject((run.run,)),
                    gist="their conventions are not those of other runs here, which moves scores",
                )

    def scores(self) -> Iterator[Case]:
        """Tell of items that are in no figure. Runs that lose as many, alike, share a warning."""
        unfair = self._items_without_margins()
        runs_by_loss = defaultdict(list)
        for run, dataset, n_items, n_scored, n_skipped, reasons, _ in self._items.rows():
            about = Subject((run,), dataset)
            n_waiting = n_items - n_scored - n_skipped
            if n_waiting:
                fact = "items are not scored, and are in no figure"
                yield _case(
                    f"{n_waiting:,} of {n_items:,} {fact}.",
                    code="unscored-items",
                    about=about,
                    remedy=self._to_ingest("To score them", run, dataset),
                    gist=f"some {fact}",
                    share=n_waiting / n_items,
                )
            n_unfair, why_unfair, lacks_sentences = unfair.get((run, dataset), (0, [], False))
            if lacks_sentences:
                fact = "items have no fair score until whole sentences are compared"
                yield _case(
                    f"{n_unfair:,} of {n_items:,} {fact}.",
                    code="no-sentence-scores",
                    about=about,
                    remedy=self._to_ingest("To score those", run, dataset, ["none"]),
                    gist=f"some {fact}",
                    share=n_unfair / n_items,
                )
            elif n_skipped or n_unfair:
                why = "; ".join(sorted(reasons + why_unfair))
                runs_by_loss[dataset, n_skipped + n_unfair, n_items, why].append(run)

        for (dataset, n_lost, n_items, why), runs in runs_by_loss.items():
            fact = f"items are in no figure: {why}"
            yield _case(
                f"{n_lost:,} of {n_items:,} {fact}.",
                code="skipped-items",
                about=Subject(tuple(runs), dataset),
                gist=f"some {fact}",
                share=n_lost / n_items,
            )

    def surprisal(self) -> Iterator[Case]:
        """Tell of sentences and words that lack their surprisal, and of what it has read."""
        coverage = self._query(internal_sql("surprisal_coverage"))
        for run, dataset, n_scored, n_versions in coverage.rows():
            if n_scored < n_versions:
                yield _case(
                    f"only {n_scored:,} of {n_versions:,} sentences and wrong versions have their "
                    "surprisal.",
                    code="partial-surprisal",
                    about=Subject((run,), dataset),
                    remedy=self._to_ingest("To go on", run, dataset, surprisal=True),
                    gist="some sentences and wrong versions lack their surprisal",
                    share=1 - n_scored / n_versions,
                )
        for run in coverage["run"].unique(maintain_order=True):
            if self._stored[run].context == "prefix":
                yield _case(
                    READS_BOTH_SIDES, code="surprisal-reads-both-sides", about=Subject((run,))
                )
        skipped = self._query(
            "select run, dataset, count(*), reason from agreebase_skips "
            f"where experiment = 'surprisal' and {_IS_CHOSEN} group by all order by all"
        )
        for run, dataset, n_sentences, reason in skipped.rows():
            fact = f"some words have no surprisal, and are in no sum: {reason}"
            yield _case(
                f"in {n_sentences:,} sentences {fact}.",
                code="words-without-surprisal",
                about=Subject((run,), dataset),
                gist=fact,
            )

    def masks(self) -> Iterator[Case]:
        """Tell of masks that hid nothing, and of conditions that lag behind a run's others."""
        if self._has_none("scores where condition != 'none'"):
            return
        totals = self._items.select("run", "dataset", n_in_all="n_scored")
        coverage = self._query(internal_sql("condition_coverage"))
        coverage = coverage.join(totals, ["run", "dataset"], maintain_order="left")
        is_empty = (pl.col("condition") != "none") & (pl.col("n_hiding") == 0)
        is_behind = pl.col("n_scored") + pl.col("n_left_out") < pl.col("n_in_all")
        amiss = coverage.with_columns(is_empty=is_empty, is_behind=is_behind)
        amiss = amiss.filter(is_empty | is_behind)
        for (run, dataset), conditions in amiss.group_by("run", "dataset", maintain_order=True):
            about = Subject((run,), dataset)
            behind = defaultdict(list)
            for row in conditions.to_dicts():
                if row["is_behind"]:
                    behind[row["n_scored"], row["n_in_all"]].append(row["condition"])
                if row["is_empty"]:
                    yield _case(
                        f"the mask {row['condition']} hid no word in any item, so its figures are "
                        "those of none.",
                        code="empty-mask",
                        about=about,
                    )
            for (n_scored, n_in_all), names in behind.items():
                yield _case(
                    f"only {n_scored:,} of {n_in_all:,} items are scored under {','.join(names)}.",
                    code="partial-masks",
                    about=about,
                    remedy=self._to_ingest("To go on", run, dataset, names),
                    gist=f"some items are not scored under {','.join(names)}",
                    share=1 - n_scored / n_in_all,
                )

    def probes(self) -> Iterator[Case]:
        """Tell of probes that were fitted on other data than there are now."""
        if self._has_none("probe_analyses"):
            return
        for run, dataset, stale in self._stale("agreebase_probe_analyses", "*"):
            names = ", ".join(stale["analysis"].unique().sort())
            steps = refit_probes(self._warehouse, run, stale)
            yield _case(
                f"some probes ({names}) are out of date, and are marked is_stale.",
                code="stale-probes",
                about=Subject((run.run,), dataset),
                remedy=advise("Probe again", run, dataset, *steps),
            )

    def interventions(self) -> Iterator[Case]:
        """Tell of interventions that were run on other data than there are now."""
        if self._has_none("intervention_scores"):
            return
        for run, dataset, stale in self._stale("interventions", "run, dataset, experiment"):
            names = ", ".join(stale["experiment"].sort())
            steps = repeat_interventions(self._warehouse, run, dataset)
            lead = "Run them again, with the options that they had"
            yield _case(
                f"some interventions ({names}) are out of date, and are marked is_stale.",
                code="stale-interventions",
                about=Subject((run.run,), dataset),
                remedy=advise(lead, run, dataset, *steps),
            )

    def suffix(self) -> Iterator[Case]:
        """Tell of runs that can read the value off the words after the target."""
        runs = tuple(run.run for run in self._runs_with_items(lambda run: run.sees_suffix))
        if runs:
            yield _case(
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

    def _has_none(self, rows: str) -> bool:
        """Return whether there are no such rows, which spares a search of all the scores."""
        return self._warehouse.query(f"from {rows} limit 1").is_empty()

    def _runs_with_items(self, is_wanted: Callable[[Run], object]) -> list[Run]:
        """Return the wanted runs that have worked on these datasets, which is slow to find out."""
        wanted = [run for run in self._stored.values() if is_wanted(run)]
        found = [run for run in wanted if run.run in self._items["run"]]
        return sorted(found, key=lambda run: run.run)

    def _items_without_margins(self) -> dict[tuple[str, str], _Unfair]:
        """Return the scored items that have no margin, by run and dataset."""
        doubtful = self._items.filter("may_lack_margins")
        if doubtful.is_empty():
            return {}
        chosen = {"runs": list(set(doubtful["run"])), "datasets": list(set(doubtful["dataset"]))}
        unfair = self._warehouse.query(internal_sql("items_without_margins"), chosen)
        owners = self._warehouse.query("select item_id, dataset from items")
        found = {}
        for (run,), rows in unfair.group_by("run"):
            lacking = set()
            datasets = rows.filter("has_forms_only")["dataset"].to_list()
            if datasets:
                needed = sentence_items(self._warehouse, self._stored[run], datasets)
                lacking = set(needed.filter("is_waiting").join(owners, "item_id")["dataset"])
            for _, dataset, n_unfair, reasons, _ in rows.rows():
                found[run, dataset] = _Unfair(n_unfair, reasons, dataset in lacking)
        return found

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
        if run not in self._ingests:
            self._ingests[run] = ingest_scores(self._warehouse, self._stored[run])
        names = None if conditions is None else tuple(conditions)
        step = replace(self._ingests[run], conditions=names, surprisal=surprisal)
        return advise(lead, self._stored[run], dataset, step)
