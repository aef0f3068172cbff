"""Jobs on one run: the lock, the workers, and the shards' way into the database."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

import polars as pl

from agreebase.errors import AgreebaseError, BusyError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.jobs import rows
from agreebase.ingest.jobs.job import Job, Tally
from agreebase.ingest.jobs.plan import Plan, PlannedShard
from agreebase.ingest.jobs.workers import Hardware, Workers
from agreebase.ingest.machine import available_memory
from agreebase.ingest.models.facts import ModelFacts
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.spec import ModelSpec, source_of, training_of
from agreebase.ingest.scoring.rescoring import FLOAT32, Precision
from agreebase.ingest.scoring.results import Result
from agreebase.ingest.upgrade.runs import require_current
from agreebase.job_records import JobRecord
from agreebase.paths import is_absolute
from agreebase.progress import Progress
from agreebase.runs import Run, stored_runs
from agreebase.store.locks import run_lock
from agreebase.store.shards import RunShards, Shard
from agreebase.warehouse import Warehouse

_COMMIT_SECONDS = 2.0
_COMMIT_SHARE = 0.05
"""Commits are further apart if they would take more of the time. Shards wait on disk, so a kill loses none."""
_TYPICAL_WORDS = 50
_TYPICAL_PIECES = 80


def shard_size(facts: ModelFacts, n_layers: int) -> int:
    """Some seconds of the device's time, within what the host can hold of its vectors; and at least two passes."""
    is_cpu = facts.device == "cpu"
    by_time = min(
        1024 if is_cpu else 4096, int((4e10 if is_cpu else 2e13) / max(1, facts.n_parameters))
    )
    by_time //= facts.passes_per_item
    n_bytes = min(2**28 if is_cpu else 2**31, available_memory() // 20)
    by_memory = n_bytes // (4 * facts.width * _TYPICAL_WORDS * n_layers + 1)
    two_passes = 2 * facts.pieces_in_a_pass // _TYPICAL_PIECES
    return max(1, min(max(by_time, 16, two_passes), max(by_memory, min(two_passes, 4 * by_memory))))


class Coordinator:
    """Holds a run's lock, and is the only one to write its results."""

    def __init__(
        self,
        warehouse: Warehouse,
        run: Run,
        asked_dtype: str,
        workers: Workers,
        hardware: Hardware,
        scratch: Path,
        progress: Progress,
    ) -> None:
        self.warehouse, self.workers, self.scratch, self.progress = (
            warehouse,
            workers,
            scratch,
            progress,
        )
        self.run = run
        """The first shard's commit stores it, if it is new."""
        self.asked_dtype = asked_dtype
        self.precision = _precision_of_experiments(run)
        """An ingest sets its own: see `precision_choice`."""
        self._hardware, self._shards = hardware, RunShards(warehouse, run.run)
        self._commit_at, self._told = 0.0, set[str]()

    def _tell_once(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self.progress.note(message)

    def load_model(self) -> None:
        """Have the workers load the model, if they have not yet, and say what the user should know of that."""
        for note in self.workers.facts.notes:
            self._tell_once(note)

    def _plan(self, job: Job, size: int | None) -> Plan:
        def sized(n_layers: int) -> int:
            return size or shard_size(self.workers.facts, n_layers + job.n_donor_layers)

        return Plan(self.warehouse, self.run, job, sized, self.scratch)

    def results(self, job: Job) -> Iterator[Result]:
        """Have the workers do a job, of which nothing is stored."""
        plan = self._plan(job, self._hardware.shard_size)
        with self.progress.task(job.label, plan.n_rows, "items") as advance:
            for planned, result in self.workers.work(plan.shards(), self.precision):
                yield result
                advance(len(planned.origins))

    def measure_errors(self, job: Job, dtypes: Sequence[str]) -> dict[str, float]:
        """Have one worker find each 16-bit precision's largest error on a small job, in nats."""
        return self.workers.measure_errors(
            [planned.batch for planned in self._plan(job, None).shards()], dtypes
        )

    def search_direction(self, job: Job, batch_size: int, n_steps: int) -> Matrix:
        """Have one worker train the direction along which this job's patches best turn the model's choice."""
        batches = [planned.batch for planned in self._plan(job, batch_size).shards()]
        with self.progress.task(job.label, n_steps, "steps") as advance:
            return self.workers.search_direction(batches, self.precision.dtype, n_steps, advance)

    def carry_out(self, job: Job) -> Tally:
        """Have the workers do a job. Shards are written and committed on a thread, while the model runs."""
        tally = Tally()
        if job.is_empty:
            return tally
        self.load_model()  # That is no part of the rate that the user is shown.
        plan = self._plan(job, self._hardware.shard_size)
        noted = self.warehouse.query(
            "select item_id from skipped where run = ? and reason = ?", [self.run.run, rows.CUT]
        )
        stored: Future[None] | None = None
        self._commit_at = time.monotonic() + _COMMIT_SECONDS
        with (
            ThreadPoolExecutor(1) as writer,
            self.progress.task(job.label, plan.n_rows, "items") as advance,
        ):
            for planned, result in self.workers.work(plan.shards(), self.precision):
                if (
                    self.precision.dtype != self.run.dtype
                ):  # These are float32 rows in a 16-bit run.
                    result.scores.is_rescored[:] = True
                if stored:
                    stored.result()
                stored = writer.submit(self._store, job, self.run, planned, result, noted, tally)
                advance(len(planned.origins))
            if stored:
                stored.result()
        self._shards.commit(self.progress)
        return tally

    def _store(
        self,
        job: Job,
        run: Run,
        planned: PlannedShard,
        result: Result,
        noted: pl.DataFrame,
        tally: Tally,
    ) -> None:
        """`noted` has the items that are known already to be cut by the context window."""
        table, scores = rows.score_rows(job, planned, result, run.dtype)
        skipped, cut = rows.skipped_rows(job, planned, result), rows.cut_rows(planned, result)
        word_scores, lacking = rows.surprisal_rows(planned, result)
        left_out = pl.concat([skipped, cut.join(noted, "item_id", "anti"), lacking], how="diagonal")
        dataset = planned.origins["dataset"][0]
        shard = Shard(
            run=run,
            job=JobRecord(run.run, dataset, job.requests[dataset]),
            conditions={
                own.name: own.predicate for own in job.conditions if own.name != own.predicate
            },
            items=planned.keys,
            rows={table: scores, "agreebase_word_scores": word_scores, "skipped": left_out},
            words=rows.word_rows(result.words),
            vectors=result.vectors,
        )
        self._shards.write(self.scratch, shard)
        tally.n_scores += len(scores)
        tally.n_words += len(result.words)
        tally.n_word_scores += len(word_scores)
        tally.lacking_surprisal.update(lacking.get_column("reason", default=[]))
        tally.skipped.update(skipped.select("condition", "reason").iter_rows())
        if (start := time.monotonic()) > self._commit_at:
            try:
                self._shards.commit(patience=0.3)
            except BusyError as error:
                self._tell_once(f"{error} Scoring goes on; the results wait until it lets go.")
            self._commit_at = start + max(
                _COMMIT_SECONDS, min(30, (time.monotonic() - start) / _COMMIT_SHARE)
            )


def _precision_of_experiments(run: Run) -> Precision:
    """Their effects are often smaller than a 16-bit error, so they take float32 unless the user named another."""
    if run.band is None or run.asked_dtype != run.dtype:
        return FLOAT32
    return Precision(run.dtype, run.band, error_limit=run.band)


@contextmanager
def open_run(
    warehouse: Warehouse,
    name: str,
    files: ModelFiles,
    spec: ModelSpec,
    hardware: Hardware,
    progress: Progress,
) -> Iterator[Coordinator]:
    """Take the run's lock, and finish what an earlier job on it left."""
    store = warehouse.store
    with store.lock(run_lock(name), progress), store.scratch() as scratch:
        RunShards(warehouse, name).recover(progress)
        if run := stored_runs(warehouse).get(name):
            run = require_current(warehouse, run, files)
        if run and (run.fingerprint != files.fingerprint or spec.dtype not in ("auto", run.dtype)):
            raise AgreebaseError(
                f"The run {name!r} is of other weights or another dtype ({run.model}, {run.dtype}, fingerprint "
                f"{run.fingerprint[:8]}). Choose another --run, or leave it out to have one named."
                + " If its model has changed on the Hub, name the earlier commit with --revision."
                * bool(files.model.revision and run.revision is None)
            )
        if run and (spec.context not in (None, run.context) or spec.pll not in (None, run.pll)):
            raise AgreebaseError(
                f"The run {name!r} has --context {run.context} and --pll {run.pll}. Choose another --run, or leave "
                "it out to have one named."
            )
        dtype = spec.dtype
        if run and dtype == "auto":
            dtype = "float32" if run.dtype == "float32" else run.starting_dtype
        with closing(hardware.start(files, dtype)) as workers:
            run = run or _new_run(name, files, workers.facts, spec)
            yield Coordinator(warehouse, run, dtype, workers, hardware, scratch, progress)
        _follow(warehouse, run, files, progress)


def _new_run(name: str, files: ModelFiles, facts: ModelFacts, spec: ModelSpec) -> Run:
    context = spec.context or facts.default_context
    recipe, seed = (None, None) if files.adapter else training_of(files.name)
    abilities = {ability: str(has).lower() for ability, has in asdict(facts.abilities).items()}
    origin = (
        {"asked_as": str(spec), "asked_dtype": spec.dtype}
        | files.marks
        | ({"recipe": recipe, "seed": seed} if recipe and seed else {})
    )
    return Run(
        run=name,
        model=files.name,
        revision=files.model.revision,
        adapter=str(files.adapter) if files.adapter else None,
        fingerprint=files.fingerprint,
        kind=facts.kind,
        dtype=spec.dtype.replace("auto", "float32"),
        device=facts.device,
        architecture=facts.architecture,
        n_layers=facts.n_layers,
        n_heads=facts.n_heads,
        width=facts.width,
        settings=abilities | facts.settings | origin | {"n_parameters": str(facts.n_parameters)},
        context=context,
        pll=spec.pll or facts.default_pll,
        versions=facts.versions,
        source=source_of(files.name),
        asked_as=str(spec),
        asked_dtype=spec.dtype,
        recipe=recipe,
        seed=seed,
        module_checksum=files.marks.get("checksum"),
        module_sample=files.marks.get("sample"),
        tokenizer_warning=facts.tokenizer_warning,
        takes_masks=facts.abilities.takes_masks,
        takes_scopes=facts.abilities.takes_scopes,
        why_no_masks=facts.why_no_masks,
        why_no_scopes=facts.why_no_scopes,
        has_item_vectors=facts.has_item_vectors,
        last_hidden_word=None if context == "sentence" else facts.last_hidden_word,
        last_editable_layer=facts.last_editable_layer,
    )


def _follow(warehouse: Warehouse, run: Run, files: ModelFiles, progress: Progress) -> None:
    """A run follows its model and its adapter to a new folder, and learns its commit if it has none."""
    model, revision, adapter = run.model, run.revision, run.adapter
    if run.source == "folder" or (model == files.name and revision is None):
        model, revision = files.name, files.model.revision
    if adapter and is_absolute(adapter):
        adapter = str(files.adapter)
    if (model, revision, adapter) != (run.model, run.revision, run.adapter):
        with warehouse.write(progress) as connection:
            connection.execute(
                "update runs set model = ?, revision = ?, adapter = ? where run = ?",
                [model, revision, adapter, run.run],
            )
            connection.execute(
                "update agreebase_run_details set source = ? where run = ?",
                [source_of(model), run.run],
            )
