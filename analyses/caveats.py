"""What a reader must know of some figures, and could not see in them. Each command that shows figures says it."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import polars as pl

from agreebase.analyses.advice import advise, ingest_scores, refit_probes, repeat_interventions
from agreebase.analyses.studies import Names
from agreebase.database.connections import quick_reads
from agreebase.database.sqltext import internal_sql, named_query, packaged
from agreebase.designs import stored_designs
from agreebase.families import how_to_join
from agreebase.history import command_line
from agreebase.masks import ONE_WORD_HIDDEN
from agreebase.outdated import outdated_dataset, outdated_run
from agreebase.runs import READS_BOTH_SIDES, Run, stored_runs
from agreebase.warehouse import Warehouse

TOPICS = (
    *("files", "scores", "pieces", "surprisal", "masks", "table2"),
    *("probes", "interventions", "families", "suffix", "frames"),
)

_AGGREGATE, _OF_MASKS = r"\b(avg|mean|median|sum|count_if)\s*\(", r"\b(condition|n_hidden)\b"
_TABLE2 = ("mask_others", "mask_controller", "mask_relativizer", "mask_both")
_SIGNS = {
    "files": r"\b(sentences|tokens|items|item_tokens)\b",
    "scores": r"\b(predictions|unmasked|scores|activation_refs)\b",
    "surprisal": r"\bword_scores\b",
    "masks": r"\bcondition\b(?!\s*=\s*'none')",
    "probes": r"\b(probes|probe_\w+|sparse_path|sparse_steps)\b",
    "interventions": r"\b(interventions|intervention_scores)\b",
}


@quick_reads()
def find_caveats(
    warehouse: Warehouse, runs: Names = None, datasets: Names = None, topics: Collection[str] = TOPICS
) -> list[str]:
    """Sentences on these runs and datasets, by default on all. `topics` are some of `TOPICS`."""
    wanted = {*topics, "files"} if topics else set()
    if wanted - {"files"}:
        wanted.add("scores")
    if wanted - {"files", "surprisal"}:
        wanted.add("pieces")
    if wanted & {"masks", "probes", "interventions"}:
        wanted.add("suffix")
    with warehouse.unchanging():
        finder = _Finder(warehouse, warehouse.names("run", runs), warehouse.names("dataset", datasets))
        return [caveat for topic in TOPICS if topic in wanted for caveat in getattr(finder, topic)()]


@quick_reads()
def caveats_of_query(warehouse: Warehouse, query: str, result: pl.DataFrame) -> list[str]:
    """Those of the relations that a query, or a named query, mentions; for the runs and datasets in its result."""
    own = re.sub("--.*", "", query).lower()
    named = [name for name in packaged("queries") if re.search(rf"""(^|from|join)[\s("]*{name}\b""", own)]
    text = re.sub("--.*", "", "\n".join([own, *map(named_query, named)])).lower()
    topics = {topic for topic, sign in _SIGNS.items() if re.search(sign, text)}
    if "scores" not in topics:
        topics.discard("masks")
    elif "condition" in result.columns and result["condition"].dtype == pl.String:
        topics |= {"masks"} if (result["condition"] != "none").any() else set()
    topics |= {topic for topic, sign in (("table2", "table2"), ("families", "across_runs")) if sign in " ".join(named)}
    if re.search(r"\b(wilson_low|paired_low|mean_half_width)\b", text):
        topics.add("frames")

    def shown(kind: str, known: list[str]) -> list[str]:
        names = set(result[kind]) if result.schema.get(kind) == pl.String else set()
        return [name for name in known if name in names]

    with warehouse.unchanging():
        runs, datasets = shown("run", warehouse.names("run")), shown("dataset", warehouse.names("dataset"))
        caveats = find_caveats(warehouse, runs, datasets, topics)
        is_pooled = re.search(_AGGREGATE, own) and re.search(r"\bpredictions\b", own) and not re.search(_OF_MASKS, own)
        if is_pooled and warehouse.query("select count(distinct condition) > 1 from scores").item():
            caveats.append("predictions has a row for each mask, and this query pools them. unmasked has only none.")
        return caveats


class _Finder:
    """A method for each topic."""

    def __init__(self, warehouse: Warehouse, runs: list[str], datasets: list[str]) -> None:
        self._warehouse, self._runs, self._datasets = warehouse, runs, datasets

    def _query(self, sql: str) -> pl.DataFrame:
        typed = re.sub(r"\$(runs|datasets)", r"\g<0>::varchar[]", sql)
        return self._warehouse.query(typed, {"runs": self._runs, "datasets": self._datasets})

    def _command(self, run: str, dataset: str, *words: str) -> str:
        return command_line(self._warehouse, *words, "--run", run, "--dataset", dataset)

    def _advice(self, lead: str, run: str, dataset: str, *steps: Sequence[str]) -> str:
        return advise(self._warehouse, self._stored[run], dataset, *steps).after(lead)

    def _ingest(self, lead: str, run: str, dataset: str, *options: str) -> str:
        return self._advice(lead, run, dataset, ingest_scores(self._warehouse, self._stored[run], *options))

    @cached_property
    def _stored(self) -> dict[str, Run]:
        return stored_runs(self._warehouse)

    @cached_property
    def _items(self) -> pl.DataFrame:
        return self._query(internal_sql("item_coverage"))

    @cached_property
    def _conditions(self) -> pl.DataFrame:
        in_all = self._items.select("run", "dataset", n_in_all="n_scored")
        return self._query(internal_sql("condition_coverage")).join(in_all, ["run", "dataset"], maintain_order="left")

    def files(self) -> Iterator[str]:
        outdated = set(self._warehouse.query("select dataset from files where outdated is not null")["dataset"])
        return (outdated_dataset(self._warehouse, dataset) for dataset in self._datasets if dataset in outdated)

    def scores(self) -> Iterator[str]:
        for run in (self._stored[name] for name in self._items["run"].unique(maintain_order=True)):
            if run.outdated:
                yield outdated_run(self._warehouse, run)
            if warning := run.settings.get("tokenizer_warning"):
                yield f"The run {run.run} may be tokenized wrongly. {warning}"
        suites = set(self._warehouse.query("select dataset from files where format = 'syntaxgym'")["dataset"])
        for run, dataset, n_items, n_scored, n_skipped, reasons in self._items.rows():
            if dataset in suites:
                yield (
                    f"{run} on {dataset}: each comparison of a suite is an item here. For the suite's own formula, "
                    f"which needs all of them to hold: {command_line(self._warehouse, 'sql', 'suite_accuracy')}"
                )
            if n_waiting := n_items - n_scored - n_skipped:
                yield (
                    f"{run} on {dataset}: {n_waiting:,} of {n_items:,} items are not scored, and are in no figure. "
                    + self._ingest("To score them", run, dataset)
                )
            if n_skipped:
                count = f"{n_skipped:,} of {n_items:,} items"
                yield f"{run} on {dataset}: {count} were skipped, and are in no figure: {reasons}."

    def pieces(self) -> Iterator[str]:
        if all(run.kind != "masked" for run in self._stored.values()):
            return
        for run, dataset, n_items, n_unequal, n_shorter_wins in self._query(internal_sql("unequal_pieces")).rows():
            command = self._command(run, dataset, "slice", "--where", "n_pieces_correct = n_pieces_wrong")
            others = f" For the other items: {command}" * (n_unequal < n_items)
            yield (
                f"{run} on {dataset}: in {n_unequal:,} of {n_items:,} items one form has more pieces, which a masked "
                f"model holds against it. The shorter wins in {n_shorter_wins:,}.{others}"
            )

    def surprisal(self) -> Iterator[str]:
        covered = self._query(internal_sql("surprisal_coverage"))
        for run, dataset, n_scored, n_versions in covered.filter(pl.col("n_scored") < pl.col("n_versions")).rows():
            yield (
                f"{run} on {dataset}: only {n_scored:,} of {n_versions:,} sentences and wrong versions have their "
                f"surprisal. {self._ingest('To go on', run, dataset, '--surprisal')}"
            )
        for run in covered["run"].unique(maintain_order=True):
            if self._stored[run].context == "prefix":
                yield f"{run}: {READS_BOTH_SIDES}"
        rows = self._query(
            "select run, dataset, count(*), reason from skipped where experiment = 'surprisal' "
            "and list_contains($runs, run) and list_contains($datasets, dataset) group by all order by all"
        )
        for run, dataset, n, reason in rows.rows():
            yield f"{run} on {dataset}: in {n:,} sentences some words have no surprisal, and are in no sum: {reason}."

    def suffix(self) -> Iterator[str]:
        for run in (name for name in self._items["run"].unique(maintain_order=True) if self._stored[name].sees_suffix):
            yield (
                f"{run} is a masked model, and reads the words after the target. Those that agree too reveal the "
                "value to it, under any mask, and to probes of any word. --context prefix cuts them."
            )

    def masks(self) -> Iterator[str]:
        for (run, dataset), own in self._conditions.group_by("run", "dataset", maintain_order=True):
            where, masks = f"{run} on {dataset}", own.filter(pl.col("condition") != "none")
            for name in masks.filter(n_hiding=0)["condition"]:
                yield f"{where}: the mask {name} hid no word in any item, so its figures are those of none."
            behind = own.filter(pl.col("n_scored") + pl.col("n_left_out") < pl.col("n_in_all"))
            for (n, n_in_all), names in behind.group_by("n_scored", "n_in_all", maintain_order=True):
                listed = ",".join(names["condition"])
                advice = self._ingest("To go on", run, dataset, "--conditions", listed)
                yield f"{where}: only {n:,} of {n_in_all:,} items are scored under {listed}. {advice}"
            for n_bare in masks.filter(pl.col("n_bare") > 0, condition="mask_controller")["n_bare"]:
                yield f"{where}: in {n_bare:,} items, {ONE_WORD_HIDDEN}"
            for n_short in masks.filter(pl.col("n_short") > 0, condition="mask_random")["n_short"]:
                yield (
                    f"{where}: in {n_short:,} items, mask_random hides the very words of mask_others, and is no "
                    "control. mask_effects leaves those out."
                )

    def table2(self) -> Iterator[str]:
        partial = self._conditions.filter(pl.col("condition").is_in(_TABLE2), pl.col("n_left_out") > 0)
        keys = ["run", "dataset", "n_scored", "n_in_all", "reason"]
        for (run, dataset, n, n_in_all, reason), own in partial.group_by(keys, maintain_order=True):
            yield (
                f"{run} on {dataset}: Table 2 shows {' and '.join(own['condition'])} on the {n:,} of {n_in_all:,} "
                f"items that can have it (most often, {reason}). Compare conditions by their paired differences."
            )

    def _stale(self, relation: str, columns: str) -> Iterator[tuple[str, str, pl.DataFrame]]:
        rows = self._query(
            f"select distinct {columns} from {relation} where is_stale "
            "and list_contains($runs, run) and list_contains($datasets, dataset) order by run, dataset"
        )
        return ((run, dataset, own) for (run, dataset), own in rows.group_by("run", "dataset", maintain_order=True))

    def probes(self) -> Iterator[str]:
        for run, dataset, stale in self._stale("probe_analyses", "*"):
            names = ", ".join(stale["analysis"].unique().sort())
            steps = refit_probes(self._warehouse, self._stored[run], stale)
            yield (
                f"{run} on {dataset}: some probes ({names}) are out of date, and are marked is_stale. "
                + self._advice("Probe again", run, dataset, *steps)
            )

    def interventions(self) -> Iterator[str]:
        for run, dataset, stale in self._stale("interventions", "run, dataset, experiment"):
            names = ", ".join(stale["experiment"].sort())
            steps = repeat_interventions(self._warehouse, self._stored[run], dataset)
            yield (
                f"{run} on {dataset}: some interventions ({names}) predate some of the scored items, and are marked "
                f"is_stale. {self._advice('Run them again, with the options that they had', run, dataset, *steps)}"
            )

    def families(self) -> Iterator[str]:
        families = {run.family for run in self._stored.values() if run.run in self._runs}
        if len(families) > 1:
            joining = how_to_join(self._warehouse.path)
            yield f"Runs are averaged only within a family, and these are of {len(families)}. {joining}"

    def frames(self) -> Iterator[str]:
        for dataset, design in stored_designs(self._warehouse).items():
            if design.within and dataset in self._datasets:
                yield (
                    f"The items of {dataset} share frames ({design.within}). The intervals of slice and contrast allow "
                    "for that. The named queries take items as independent, and theirs may be too narrow."
                )
