"""The commands that go on with a run, or bring its results up to date. Where none can, the reason takes their place."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from agreebase.analyses.probes.limits import is_default_limit
from agreebase.analyses.studies import Study
from agreebase.history import command_line, flags
from agreebase.ingest.jobs.absence import why_absent
from agreebase.runs import Run, sentence_items
from agreebase.shell import one_after_another
from agreebase.warehouse import Warehouse


class Advice(NamedTuple):
    """Has one of the two."""

    command: str | None = None
    obstacle: str | None = None

    def after(self, lead: str) -> str:
        """The end of a message: `lead` and the command, or else why there is none."""
        return self.obstacle or f"{lead}: {self.command}"


def advise(warehouse: Warehouse, run: Run, dataset: str, *steps: Sequence[str]) -> Advice:
    """These commands in turn, each given as its words, on one run and one dataset."""
    if any(words[0] in ("ingest", "intervene") for words in steps):
        if run.outdated:
            return Advice(obstacle=f"The run {run.run} is outdated, and cannot be extended.")
        if absence := why_absent(warehouse, run):
            return Advice(obstacle=absence)
    commands = (command_line(warehouse, *words, "--run", run.run, "--dataset", dataset) for words in steps)
    return Advice(one_after_another(dict.fromkeys(commands)))


def ingest_scores(warehouse: Warehouse, run: Run, *options: str) -> list[str]:
    """The words of an `ingest` that keeps the layers that the run has, and no others."""
    return ["ingest", *options, "--layers", ",".join(map(str, warehouse.stored_layers(run.run))) or "none"]


def ingest_layers(layers: Iterable[int] = ()) -> list[str]:
    """The words of an `ingest` that stores these layers, or else the usual ones, and scores no mask."""
    return ["ingest", "--conditions", "none", *flags({"--layers": ",".join(map(str, layers)) or None})]


def n_without_sentences(warehouse: Warehouse, run: Run, dataset: str) -> int:
    """How many scored items of this dataset need the score of their whole sentences too, which `ingest` would add."""
    return int(sentence_items(warehouse, run, [dataset])["is_waiting"].sum())


def how_to_score_sentences(warehouse: Warehouse, run: Run, dataset: str) -> str:
    """The advice for a run that `n_without_sentences` finds lacking."""
    advice = advise(warehouse, run, dataset, ingest_scores(warehouse, run, "--conditions", "none"))
    return advice.after("To score the sentences")


def refit_probes(warehouse: Warehouse, run: Run, stale: pl.DataFrame) -> list[list[str]]:
    """The commands that fit these rows of `probe_analyses` again, with the options that each had."""
    lacking: set[int] = set()
    analyses: dict[tuple[str, ...], dict[str, None]] = {}
    for key, rows in stale.sort("analysis", "layer", "analysis_id").group_by(Study._fields, maintain_order=True):
        fullest = Study(*key).fullest_layers(warehouse)
        for row in rows.to_dicts():
            is_map = row["analysis"] == "layers"
            if is_map and row["layer"] not in fullest:
                lacking.add(row["layer"])  # A map leaves out a layer that lacks some of the sentences.
            is_usual = is_default_limit(row["analysis"], run.width, row["max_words"])
            options = {
                "--layer": None if is_map else row["layer"],
                "--split": None if row["split"] == "sentence" else row["split"],
                "--max-words": None if is_usual else max(100, row["max_words"]),
                "--pattern": row["pattern"],
                "--where": row["predicate"],
                "--label": row["label"],
            }
            analyses.setdefault(tuple(flags(options)), {})[row["analysis"]] = None
    if lacking:
        # The other layers must keep up with these, since `ingest` scores any items that are waiting.
        lacking |= set(warehouse.stored_layers(run.run))
    first = [ingest_layers(sorted(lacking))] if lacking else []
    return first + [["probe", *names, *options] for options, names in analyses.items()]


def repeat_interventions(warehouse: Warehouse, run: Run, dataset: str) -> list[list[str]]:
    """The commands that bring the stale interventions up to date, with the options that each had."""
    key = [run.run, dataset]
    stale = warehouse.query(
        "select distinct experiment, first_layer, predicate from interventions "
        "where is_stale and run = ? and dataset = ? order by all",
        key,
    )
    recorded = warehouse.query(
        "select arguments from agreebase_jobs where run = ? and dataset = ? and arguments[1] = 'intervene' "
        "order by job_id",
        key,
    )["arguments"].to_list()

    def commands(name: str) -> Iterator[list[str]]:
        own = [words for words in recorded if words[1] == name] or [["intervene", name]]
        if name != "erase":
            yield from own
            return
        # The default layer changes as layers are stored, so each erasure names its own.
        limit = dict(zip(own[-1][2::2], own[-1][3::2], strict=False)).get("--limit")
        for _, layer, predicate in stale.filter(experiment=name).rows():
            yield ["intervene", name, *flags({"--limit": limit, "--layer": layer, "--where": predicate})]

    return [words for name in stale["experiment"].unique(maintain_order=True) for words in commands(name)]
