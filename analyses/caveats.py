"""What a reader must know of some figures, and could not see in them. Each command that shows figures says it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import polars as pl

from agreebase.analyses.advice import (
    Step,
    advise,
    ingest_scores,
    n_without_sentences,
    refit_probes,
    repeat_interventions,
)
from agreebase.analyses.studies import Names
from agreebase.database.connections import quick_reads
from agreebase.database.sqltext import internal_sql, named_query, packaged
from agreebase.diagnostics import Diagnostic, Option, Subject
from agreebase.ingest.upgrade.outdated import outdated_dataset, outdated_run
from agreebase.runs import READS_BOTH_SIDES, Run, stored_runs
from agreebase.warehouse import Warehouse

TOPICS = ("files", "runs", "scores", "surprisal", "masks", "probes", "interventions", "suffix")

_AGGREGATE, _OF_MASKS = (
    r"\b(avg|mean|median|sum|count_if|\w+_by_cell)\s*\(",
    r"\b(condition|n_hidden)\b",
)
_SIGNS = {
    "files": r"\b(sentences|tokens|items|item_tokens)\b",
    "scores": r"\b(predictions|unmasked|scores|agreebase_(outcomes|mask_pairs|suite_items))\b",
    "surprisal": r"\bword_scores\b",
    "masks": r"\bcondition\b(?!\s*=\s*'none')",
    "probes": r"\b(probes|probe_\w+|sparse_path|sparse_steps)\b",
    "interventions": r"\b(interventions|intervention_scores)\b",
}


@quick_reads()
def find_caveats(
    warehouse: Warehouse,
    runs: Names = None,
    datasets: Names = None,
    topics: Collection[str] = TOPICS,
) -> list[Diagnostic]:
    """Sentences on these runs and datasets, by default on all. `topics` are some of `TOPICS`."""
    wanted = {*topics, "files"} if topics else set()
    if wanted - {"files"}:
        wanted.add("runs")
    with warehouse.unchanging():
        finder = _Finder(
            warehouse, warehouse.names("run", runs), warehouse.names("dataset", datasets)
        )
        return [
            caveat for topic in TOPICS if topic in wanted for caveat in getattr(finder, topic)()
        ]


@quick_reads()
def caveats_of_query(warehouse: Warehouse, query: str, result: pl.DataFrame) -> list[Diagnostic]:
    """Those of the relations that a query, or a named query, mentions; for the runs and datasets in its result."""
    own = re.sub("--.*", "", query).lower()
    named = [
        name for name in packaged("queries") if re.search(rf"""(^|from|join)[\s("]*{name}\b""", own)
    ]
    text = re.sub("--.*", "", "\n".join([own, *map(named_query, named)])).lower()
    topics = {topic for topic, sign in _SIGNS.items() if re.search(sign, text)}
    if "scores" not in topics:
        topics.discard("masks")
    elif "condition" in result.columns and result["condition"].dtype == pl.String:
        topics |= {"masks"} if (result["condition"] != "none").any() else set()
    if topics & {"masks", "interventions"}:
        topics.add("suffix")
    if "scores" in topics and not (named or re.search(_AGGREGATE, own)):
        topics = topics - {"scores"} | {
            "runs"
        }  # Single rows do not depend on which others there are.

    def shown(kind: str, known: list[str]) -> list[str]:
        names = set(result[kind]) if result.schema.get(kind) == pl.String else set()
        return [name for name in known if name in names]

    with warehouse.unchanging():
        runs, datasets = (
            shown("run", warehouse.names("run")),
            shown("dataset", warehouse.names("dataset")),
        )
        caveats = find_caveats(warehouse, runs, datasets, topics)
        is_pooled = (
            re.search(_AGGREGATE, own)
            and re.search(r"\bpredictions\b", own)
            and not re.search(_OF_MASKS, own)
        )
        if is_pooled and warehouse.query("select count(distinct condition) > 1 from scores").item():
            caveats.append(
                Diagnostic(
                    "predictions has a row for each mask, and this query pools them. unmasked has only none.",
                    code="pooled-masks",
                    severity="warning",
                )
            )
        return caveats


class _Finder:
    """A method for each topic."""

    def __init__(self, warehouse: Warehouse, runs: list[str], datasets: list[str]) -> None:
        self._warehouse, self._runs, self._datasets = warehouse, runs, datasets

    def _query(self, sql: str) -> pl.DataFrame:
        typed = re.sub(r"\$(runs|datasets)", r"\g<0>::varchar[]", sql)
        return self._warehouse.query(typed, {"runs": self._runs, "datasets": self._datasets})

    def _caveat(
        self, code: str, text: str, lead: str, run: str, dataset: str, *steps: Step
    ) -> Diagnostic:
        remedy = advise(lead, self._stored[run], dataset, *steps)
        return Diagnostic(
            text, code=code, severity="warning", about=Subject((run,), dataset), remedy=remedy
        )

    def _ingest(
        self, run: str, conditions: Sequence[str] | None = None, surprisal: bool = False
    ) -> Step:
        return ingest_scores(self._warehouse, self._stored[run], conditions, surprisal=surprisal)

    @cached_property
    def _stored(self) -> dict[str, Run]:
        return stored_runs(self._warehouse)

    @cached_property
    def _items(self) -> pl.DataFrame:
        return self._query(internal_sql("item_coverage"))

    @cached_property
    def _conditions(self) -> pl.DataFrame:
        in_all = self._items.select("run", "dataset", n_in_all="n_scored")
        return self._query(internal_sql("condition_coverage")).join(
            in_all, ["run", "dataset"], maintain_order="left"
        )

    def files(self) -> Iterator[Diagnostic]:
        outdated = set(
            self._warehouse.query("select dataset from files where outdated is not null")["dataset"]
        )
        return (
            outdated_dataset(self._warehouse, dataset)
            for dataset in self._datasets
            if dataset in outdated
        )

    def runs(self) -> Iterator[Diagnostic]:
        for run in (self._stored[name] for name in self._items["run"].unique(maintain_order=True)):
            if run.outdated:
                yield outdated_run(run)
            if run.tokenizer_warning:
                yield Diagnostic(
                    f"The run {run.run} may be tokenized wrongly. {run.tokenizer_warning}",
                    code="doubtful-tokenizer",
                    severity="warning",
                )

    def scores(self) -> Iterator[Diagnostic]:
        left_out = defaultdict(list)
        for run, dataset, n_items, n_scored, n_skipped, n_unfair, reasons in self._items.rows():
            if n_waiting := n_items - n_scored - n_skipped:
                text = f"{n_waiting:,} of {n_items:,} items are not scored, and are in no figure."
                yield self._caveat(
                    "unscored-items", text, "To score them", run, dataset, self._ingest(run)
                )
            if n_unfair and n_without_sentences(self._warehouse, self._stored[run], dataset):
                text = f"{n_unfair:,} of {n_items:,} items have no fair score until whole sentences are compared."
                yield self._caveat(
                    "no-sentence-scores",
                    text,
                    "To score those",
                    run,
                    dataset,
                    self._ingest(run, ["none"]),
                )
            elif n_skipped + n_unfair:
                left_out[dataset, n_skipped + n_unfair, n_items, reasons].append(run)
        for (dataset, n, n_items, reasons), runs in left_out.items():
            yield Diagnostic(
                f"{n:,} of {n_items:,} items are in no figure: {reasons}.",
                code="skipped-items",
                severity="warning",
                about=Subject(tuple(runs), dataset),
            )

    def surprisal(self) -> Iterator[Diagnostic]:
        covered = self._query(internal_sql("surprisal_coverage"))
        for run, dataset, n_scored, n_versions in covered.filter(
            pl.col("n_scored") < pl.col("n_versions")
        ).rows():
            text = f"only {n_scored:,} of {n_versions:,} sentences and wrong versions have their surprisal."
            yield self._caveat(
                "partial-surprisal",
                text,
                "To go on",
                run,
                dataset,
                self._ingest(run, surprisal=True),
            )
        for run in covered["run"].unique(maintain_order=True):
            if self._stored[run].context == "prefix":
                yield Diagnostic(
                    READS_BOTH_SIDES,
                    code="surprisal-reads-both-sides",
                    severity="warning",
                    about=Subject((run,)),
                )
        rows = self._query(
            "select run, dataset, count(*), reason from skipped where experiment = 'surprisal' "
            "and list_contains($runs, run) and list_contains($datasets, dataset) group by all order by all"
        )
        for run, dataset, n, reason in rows.rows():
            yield Diagnostic(
                f"in {n:,} sentences some words have no surprisal, and are in no sum: {reason}.",
                code="words-without-surprisal",
                severity="warning",
                about=Subject((run,), dataset),
            )

    def suffix(self) -> Iterator[Diagnostic]:
        if runs := [
            name
            for name in self._items["run"].unique(maintain_order=True)
            if self._stored[name].sees_suffix
        ]:
            yield Diagnostic(
                "a masked model reads the words after the target. Those that agree too reveal the "
                "value to it, whatever is hidden or changed before the target. ",
                Option("context", "prefix"),
                " cuts them.",
                code="reads-suffix",
                severity="warning",
                about=Subject(tuple(runs)),
            )

    def masks(self) -> Iterator[Diagnostic]:
        for (run, dataset), own in self._conditions.group_by("run", "dataset", maintain_order=True):
            masks = own.filter(pl.col("condition") != "none")
            for name in masks.filter(n_hiding=0)["condition"]:
                yield Diagnostic(
                    f"the mask {name} hid no word in any item, so its figures are those of none.",
                    code="empty-mask",
                    severity="warning",
                    about=Subject((run,), dataset),
                )
            behind = own.filter(pl.col("n_scored") + pl.col("n_left_out") < pl.col("n_in_all"))
            for (n, n_in_all), rows in behind.group_by("n_scored", "n_in_all", maintain_order=True):
                names = rows["condition"].to_list()
                text = f"only {n:,} of {n_in_all:,} items are scored under {','.join(names)}."
                yield self._caveat(
                    "partial-masks", text, "To go on", run, dataset, self._ingest(run, names)
                )

    def _stale(self, relation: str, columns: str) -> Iterator[tuple[str, str, pl.DataFrame]]:
        rows = self._query(
            f"select distinct {columns} from {relation} where is_stale "
            "and list_contains($runs, run) and list_contains($datasets, dataset) order by run, dataset"
        )
        return (
            (run, dataset, own)
            for (run, dataset), own in rows.group_by("run", "dataset", maintain_order=True)
        )

    def probes(self) -> Iterator[Diagnostic]:
        for run, dataset, stale in self._stale("agreebase_probe_analyses", "*"):
            names = ", ".join(stale["analysis"].unique().sort())
            steps = refit_probes(self._warehouse, self._stored[run], stale)
            text = f"some probes ({names}) are out of date, and are marked is_stale."
            yield self._caveat("stale-probes", text, "Probe again", run, dataset, *steps)

    def interventions(self) -> Iterator[Diagnostic]:
        for run, dataset, stale in self._stale("interventions", "run, dataset, experiment"):
            names = ", ".join(stale["experiment"].sort())
            steps = repeat_interventions(self._warehouse, self._stored[run], dataset)
            text = f"some interventions ({names}) are out of date, and are marked is_stale."
            yield self._caveat(
                "stale-interventions",
                text,
                "Run them again, with the options that they had",
                run,
                dataset,
                *steps,
            )
