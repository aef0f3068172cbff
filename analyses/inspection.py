"""`inspect`: where each head attends, and what each layer would predict. Nothing is changed."""

import itertools
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from agreebase.analyses.caveats import brief_caveats
from agreebase.analyses.interventions.experiment import shuffled_items
from agreebase.analyses.needs import StudyItems, check_targets
from agreebase.analyses.run_by_run import studies_by_run, tell_refusals
from agreebase.analyses.studies import Study
from agreebase.database.connections import quick_reads
from agreebase.database.sqltext import named_query
from agreebase.diagnostics import Diagnostic, Option
from agreebase.display import Block, displayed, without_empty_columns
from agreebase.errors import AgreebaseError
from agreebase.ingest.jobs.coordinator import Coordinator, open_run
from agreebase.ingest.jobs.identity import runs_of_loaded
from agreebase.ingest.jobs.job import MISSING_SCHEMA, Job
from agreebase.ingest.jobs.workers import Hardware
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.spec import ModelSpec
from agreebase.ingest.scoring.scorer import FLOAT32
from agreebase.job_records import JobRecord, finish_jobs
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.requests import InspectRequest, Names, as_names
from agreebase.runs import Run
from agreebase.warehouse import Warehouse

if TYPE_CHECKING:
    from torch.nn import Module

ATTENTION_SAMPLE = 200
_SHARD_SIZE = 100
"""An item's attention can take a megabyte, so a shard is smaller than one of scores."""
_N_HEADS_SHOWN = 10
_N_QUERIES = 3
_BYTES_OF_A_WEIGHT = 4
_BYTES_OF_A_HEAD = 12
"""Besides its weights on the words: its entropy, its weight on the start, and its keys."""


@dataclass(frozen=True)
class Inspected:
    """What one analysis added to one study.

    Attributes:
        study: The study.
        n_items: The items that it stored.
        skipped: How many were left out, by reason.
    """

    study: Study
    n_items: int
    skipped: Counter[str]


@displayed
class Inspections(dict[str, list[Inspected]]):
    """The result of `inspect`: by analysis, what it added to each study."""

    def __init__(self, database: Path, analyses: Iterable[str]) -> None:
        super().__init__({name: [] for name in analyses})
        self._database = database

    def summary(self) -> Iterator[Block]:
        """Yield the counts, with the main figures that the warehouse now holds."""
        warehouse = Warehouse(self._database)
        studies = []
        for name, additions in self.items():
            for added in additions:
                yield f"{name}: {added.study}: {added.n_items:,} new items"
                for reason, n_skipped in added.skipped.most_common():
                    yield f"  {n_skipped:,} skipped: {reason}"
                yield from _TABLES[name](warehouse, added.study)
                yield ""
                studies.append(added.study)
        if studies:
            runs = [study.run for study in studies]
            datasets = [study.dataset for study in studies]
            yield from brief_caveats(warehouse, runs, datasets, ["runs", "suffix"])


def _figures(warehouse: Warehouse, query: str, view: str, predicate: str) -> pl.DataFrame:
    """Return a named query's result on only some rows of the view that it reads."""
    return warehouse.query(
        f"with {view} as (from {view} where {predicate})\nfrom ({named_query(query)})"
    )


def _attention_table(warehouse: Warehouse, study: Study) -> Iterator[Block]:
    chosen = f"{study.sql()} and query = 'prediction'"
    heads = _figures(warehouse, "attention_by_head", "head_attention", chosen)
    heads = heads.filter(measure="controller").sort("mean", descending=True).head(_N_HEADS_SHOWN)
    if len(heads):
        yield "The heads that give the controller most weight as the target is predicted."
        yield "`effect` is how an attractor moves that weight."
        figures = ("mean", "mean_low", "mean_high", "even_weight", "^effect(_low|_high)?$")
        yield without_empty_columns(heads.select("layer", "head", "n", *figures))


def _lens_table(warehouse: Warehouse, study: Study) -> Iterator[Block]:
    layers = _figures(warehouse, "lens_by_layer", "lens", study.sql()).filter(attractors="all")
    if len(layers):
        yield "The margin as read from each layer. `effect` is how an attractor moves it."
        figures = ("mean_margin", "margin_low", "margin_high", "^effect(_low|_high)?$")
        yield without_empty_columns(layers.select("layer", "n", "balanced_accuracy", *figures))


_TABLES = {"attention": _attention_table, "lens": _lens_table}


def inspect(
    warehouse: Warehouse,
    analyses: str | Sequence[str],
    *,
    runs: Names = None,
    datasets: Names = None,
    limit: int | None = None,
    model: "Module | None" = None,
    tokenizer: Any = None,
    vocabulary: Any = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    max_memory: int | str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    shard_size: int | None = None,
    progress: Progress = IN_NOTEBOOKS,
) -> Inspections:
    """Look inside each run's model on a seeded sample of its items, and store what is missing.

        inspect(warehouse, ["attention", "lens"], limit=200)

    Args:
        warehouse: It must hold scores, which `ingest` stores.
        analyses: Either or both of these. "attention" stores each head's weight on each word.
            "lens" stores the margin as it is read from each layer.
        runs: The runs to look into. By default, all; or with `model`, those of its weights.
        datasets: The datasets to read. By default, all.
        limit: The size of each study's sample. By default it is 200 for "attention", and all the
            items for "lens".
        model: The loaded model that `ingest` was given, for a run that has no files.
        tokenizer: The model's tokenizer. By default, the one that its run keeps.
        vocabulary: The model's words. By default, those that its run keeps.
        trust_remote_code: Whether code that comes with a model may be run.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".
        max_memory: The most of each GPU's memory that the weights may take, as for `ingest`.
        workers: How many processes run the model at once, as for `ingest`.
        cluster: The address of a Ray cluster to run on, as for `ingest`.
        shard_size: How many items a worker is given at once, by default 100.
        progress: Hears notes and counts, and first the space that attention will take.

    Returns:
        By analysis, the counts of what was added to each study. The figures are in the views
        `attention` and `lens`, and a notebook shows the main ones.

    Raises:
        AgreebaseError: If an option is wrong, the disk lacks the space, or an analysis can be run
            on none of the studies.
    """
    request = InspectRequest(
        analyses=as_names(analyses),
        runs=as_names(runs),
        datasets=as_names(datasets),
        limit=limit,
        trust_remote_code=trust_remote_code,
        device=device,
        max_memory=max_memory,
        workers=workers,
        cluster=cluster,
        shard_size=shard_size,
    )
    with quick_reads():
        loaded = {}
        if model is not None:
            names = warehouse.names("run", request.runs)
            loaded = runs_of_loaded(warehouse, names, model, tokenizer, vocabulary)
        return _Inspector(warehouse, request, progress).run(loaded)


def check_inspection(items: StudyItems, analysis: str) -> Diagnostic | None:
    """Return why an analysis of `inspect` would give a study no figure, or None."""
    if analysis == "attention" and not items.run.n_heads:
        reason = f"The model ({items.run.architecture}) has no heads whose attention can be read."
        return Diagnostic(reason, code="cannot-inspect")
    return check_targets(items)


class _Inspector:
    """Takes each study through each analysis of a request, loading each run's model once."""

    def __init__(self, warehouse: Warehouse, request: InspectRequest, progress: Progress) -> None:
        self._warehouse = warehouse
        self._request = request
        self._progress = progress
        self._added = Inspections(warehouse.path, request.analyses)
        self._refusals: dict[str, list[Diagnostic]] = {name: [] for name in request.analyses}

    def run(self, loaded: dict[str, ModelFiles]) -> Inspections:
        """Carry out the request. `loaded` has, by run, the models that were given as objects."""
        for run, files, studies in studies_by_run(self._warehouse, self._request, loaded):
            self._inspect_run(run, files, studies)
        tell_refusals(self._refusals, self._added, self._progress)
        return self._added

    def _inspect_run(self, run: Run, files: ModelFiles, studies: list[Study]) -> None:
        warehouse = self._warehouse
        spec = ModelSpec(run.model)
        hardware = Hardware.of(self._request)
        hardware = replace(hardware, shard_size=hardware.shard_size or _SHARD_SIZE)
        with open_run(warehouse, run.run, files, spec, hardware, self._progress) as coordinator:
            coordinator.precision = FLOAT32
            jobs = {}
            for name, study in itertools.product(self._request.analyses, studies):
                obstacle = check_inspection(StudyItems(warehouse, run, study), name)
                if obstacle:
                    self._refuse(name, study, obstacle)
                else:
                    jobs[name, study] = self._job(name, run, study)
            self._require_space(run, [jobs[key] for key in jobs if key[0] == "attention"])
            records = []
            for (name, study), job in jobs.items():
                if self._carry_out(coordinator, name, study, job):
                    records.append(JobRecord(run.run, study.dataset, job.requests[study.dataset]))
            finish_jobs(warehouse, records, self._progress)

    def _job(self, name: str, run: Run, study: Study) -> Job:
        """Return the job for those items of a study's sample that are not yet stored or skipped."""
        limit = self._request.limit
        size = limit or (ATTENTION_SAMPLE if name == "attention" else None)
        done = self._warehouse.query(
            f"select item_id from agreebase_{name} where run = $run union "
            "select item_id from agreebase_skips where run = $run and experiment = $name",
            {"run": run.run, "name": name},
        )
        sample = shuffled_items(self._warehouse, run, study)[:size]
        missing = sample.join(done, "item_id", "anti")
        missing = missing.select("item_id").with_columns(treatments=[], layers=[])
        recorded = InspectRequest(
            analyses=(name,), limit=limit, runs=(run.run,), datasets=(study.dataset,)
        )
        return Job(
            label=f"inspecting {name}",
            requests={study.dataset: recorded},
            missing=missing.cast(MISSING_SCHEMA),
            experiment=name,
            inspection=name,
        )

    def _require_space(self, run: Run, jobs: list[Job]) -> None:
        """Say how much space these jobs' attention will take, and refuse if the disk has less."""
        item_ids = [item_id for job in jobs for item_id in job.missing["item_id"]]
        if not item_ids:
            return
        n_words = self._warehouse.query(
            "select count(*) from item_tokens where item_id in (select unnest($ids::bigint[])) "
            "and ($sees_suffix or from_target <= 0)",
            {"ids": item_ids, "sees_suffix": run.sees_suffix},
        ).item()
        n_heads = run.n_layers * (run.n_heads or 0)
        of_one_head = _BYTES_OF_A_WEIGHT * n_words + _BYTES_OF_A_HEAD * len(item_ids)
        n_bytes = _N_QUERIES * n_heads * of_one_head
        n_free = shutil.disk_usage(self._warehouse.path).free
        estimate = (
            f"The attention of the {n_heads:,} heads of {run.run} on {len(item_ids):,} items will "
            f"take about {max(0.1, n_bytes / 1e6):,.1f} MB"
        )
        remedy = (Option("limit"), " sets each study's sample.")
        if n_bytes > n_free:
            lack = f"{estimate}, and the disk has {n_free / 1e6:,.1f} MB free. "
            raise AgreebaseError(lack, *remedy, code="no-space")
        self._progress.note(Diagnostic(f"{estimate}. ", *remedy, code="attention-space"))

    def _carry_out(self, coordinator: Coordinator, name: str, study: Study, job: Job) -> bool:
        """Do a job, and return whether the model turned out to allow it."""
        try:
            tally = coordinator.carry_out(job)
        except AgreebaseError as error:
            if error.code != "cannot-inspect":
                raise
            self._refuse(name, study, error.diagnostic)
            return False
        skipped = Counter({reason: n for (_, reason), n in tally.skipped.items()})
        self._added[name].append(Inspected(study, len(job.missing) - skipped.total(), skipped))
        return True

    def _refuse(self, name: str, study: Study, obstacle: Diagnostic) -> None:
        lead = f"`{name}` cannot be run. "
        refusal = Diagnostic(lead, obstacle.message, code=obstacle.code, about=study.subject)
        self._refusals[name].append(refusal)
