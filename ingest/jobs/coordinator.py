"""Jobs on one run: its lock, its workers, and the shards' way into the database."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl

from agreebase.diagnostics import Diagnostic
from agreebase.errors import BusyError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.jobs import identity, rows
from agreebase.ingest.jobs.batching import PlannedShard
from agreebase.ingest.jobs.inspected_rows import inspected_rows
from agreebase.ingest.jobs.job import Job, Tally
from agreebase.ingest.jobs.plan import Plan
from agreebase.ingest.jobs.workers import Hardware, Workers
from agreebase.ingest.machine import available_memory
from agreebase.ingest.models.facts import ModelFacts
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.spec import ModelSpec
from agreebase.ingest.scoring.batches import Result
from agreebase.ingest.scoring.scorer import FLOAT32, Precision
from agreebase.ingest.upgrade.runs import require_current
from agreebase.job_records import JobRecord
from agreebase.progress import SILENT, Progress
from agreebase.runs import Run, stored_runs
from agreebase.store.folder import run_lock
from agreebase.store.shards import RunShards, Shard
from agreebase.warehouse import Warehouse

_FEWEST_SECONDS_BETWEEN_COMMITS = 2.0
_MOST_SECONDS_BETWEEN_COMMITS = 30.0
_COMMIT_SHARE = 0.05
"""Commits may take this share of the time. Shards wait on disk, so a kill loses none."""
_TYPICAL_WORDS = 50
_TYPICAL_PIECES = 80


@contextmanager
def open_run(
    warehouse: Warehouse,
    name: str,
    files: ModelFiles,
    spec: ModelSpec,
    hardware: Hardware,
    progress: Progress,
) -> Iterator["Coordinator"]:
    """Take a run's lock, finish what an earlier job on it left, and start its workers.

    Args:
        warehouse: Where the run is, or will be.
        name: The run's name.
        files: Its model. A stored run of other weights is refused.
        spec: The model and its settings, as they were asked for.
        hardware: Where the model runs.
        progress: Hears notes and counts.
    """
    warehouse.prepare_to_write()
    store = warehouse.store
    with store.lock(run_lock(name), progress), store.scratch() as scratch:
        RunShards(warehouse, name).recover(progress)
        run = stored_runs(warehouse).get(name)
        dtype: str = spec.dtype
        if run:
            run = require_current(warehouse, run, files)
            identity.require_same_run(run, files, spec)
            if dtype == "auto":
                dtype = "float32" if run.dtype == "float32" else run.starting_dtype
        with closing(hardware.start(files, dtype)) as workers:
            run = run or identity.new_run(name, files, workers.facts, spec)
            yield Coordinator(warehouse, run, dtype, workers, hardware, scratch, progress)
        identity.record_location(warehouse, run, files, progress)


def shard_size(facts: ModelFacts, n_layers: int) -> int:
    """Return how many items make a shard that keeps this many layers of a model.

    That is some seconds of the device's time, within what the host can hold of its vectors; and
    enough to fill two passes, so that the device does not wait.
    """
    if facts.device == "cpu":
        most_items, parameters_times_items, most_bytes = 1024, 4e10, 2**28
    else:
        most_items, parameters_times_items, most_bytes = 4096, 2e13, 2**31
    by_time = min(most_items, int(parameters_times_items / max(1, facts.n_parameters)))
    by_time //= facts.passes_per_item
    bytes_per_item = 4 * facts.width * _TYPICAL_WORDS * n_layers + 1
    by_memory = min(most_bytes, available_memory() // 20) // bytes_per_item
    two_passes = 2 * facts.pieces_in_a_pass // _TYPICAL_PIECES
    wanted = max(by_time, 16, two_passes)
    allowed = max(by_memory, min(two_passes, 4 * by_memory))
    return max(1, min(wanted, allowed))


class Coordinator:
    """Carries out jobs on one run, and is the only one to write its results. See `open_run`.

    Attributes:
        run: The run. If it is new, the first shard's commit stores it.
        asked_dtype: The precision that the workers were started with, which may be "auto".
        precision: How the next job is scored. An ingest sets it, in `precision_choice`.
        scratch: A folder that lasts as long as the lock.
    """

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
        self.warehouse = warehouse
        self.run = run
        self.asked_dtype = asked_dtype
        self.workers = workers
        self.scratch = scratch
        self.progress = progress
        self.precision = _precision_of_experiments(run)
        self._shard_size = hardware.shard_size
        self._shards = RunShards(warehouse, run.run)
        self._next_commit = 0.0
        self._told: set[Diagnostic] = set()

    def load_model(self) -> None:
        """Have the workers load the model, if they have not yet, and pass on their notes."""
        for note in self.workers.facts.notes:
            self._tell_once(note)

    def carry_out(self, job: Job) -> Tally:
        """Have the workers do a job, and store it. Shards are written while the model runs."""
        tally = Tally()
        if job.is_empty:
            return tally
        self.load_model()  # Loading is no part of the rate that the user is shown.
        plan = self._plan(job, self._shard_size)
        known_cut = self.warehouse.query(
            "select item_id from agreebase_skips where run = ? and reason = ?",
            [self.run.run, rows.CUT],
        )
        self._next_commit = time.monotonic() + _FEWEST_SECONDS_BETWEEN_COMMITS
        bars = self.progress if plan.n_rows > 1 else SILENT
        writing: Future[None] | None = None
        with ThreadPoolExecutor(1) as writer, bars.task(job.label, plan.n_rows, "items") as advance:
            for planned, result in self.workers.work(plan.shards(), self.precision):
                if self.precision.dtype != self.run.dtype:  # Float32 rows, in a 16-bit run.
                    result.scores.is_rescored[:] = True
                if writing:
                    writing.result()
                writing = writer.submit(self._store, job, planned, result, known_cut, tally)
                advance(len(planned.origins))
            if writing:
                writing.result()
        self._shards.commit(self.progress)
        return tally

    def results(self, job: Job) -> Iterator[Result]:
        """Have the workers do a job, and yield each shard's result. Nothing is stored."""
        plan = self._plan(job, self._shard_size)
        with self.progress.task(job.label, plan.n_rows, "items") as advance:
            for planned, result in self.workers.work(plan.shards(), self.precision):
                yield result
                advance(len(planned.origins))

    def measure_errors(self, job: Job, dtypes: Sequence[str]) -> dict[str, float]:
        """Return each 16-bit precision's largest error on a small job, in nats."""
        batches = [planned.batch for planned in self._plan(job, None).shards()]
        return self.workers.measure_errors(batches, dtypes)

    def search_direction(self, job: Job, batch_size: int, n_steps: int) -> Matrix:
        """Return the direction along which this job's patches best turn the model's choice."""
        batches = [planned.batch for planned in self._plan(job, batch_size).shards()]
        with self.progress.task(job.label, n_steps, "steps") as advance:
            return self.workers.search_direction(batches, self.precision.dtype, n_steps, advance)

    def _plan(self, job: Job, fixed_size: int | None) -> Plan:
        def size(n_layers: int) -> int:
            return fixed_size or shard_size(self.workers.facts, n_layers + job.n_donor_layers)

        return Plan(self.warehouse, self.run, job, size, self.scratch)

    def _store(
        self, job: Job, planned: PlannedShard, result: Result, known_cut: pl.DataFrame, tally: Tally
    ) -> None:
        """Write one shard, and count it. `known_cut` has the items that `skipped` lists as cut."""
        table, scores = rows.score_rows(job, planned.batch, result, self.run.dtype)
        word_scores, without_surprisal = rows.surprisal_rows(planned, result)
        skipped = rows.skipped_rows(job, planned, result)
        cut = rows.cut_rows(planned, result).join(known_cut, "item_id", "anti")
        dataset = planned.origins["dataset"][0]
        # An experiment's bare predicate is its own name, and is not stored as a condition.
        named = [condition for condition in job.conditions if condition.name != condition.predicate]
        shard = Shard(
            run=self.run,
            job=JobRecord(self.run.run, dataset, job.requests[dataset]),
            conditions={condition.name: condition.predicate for condition in named},
            items=planned.keys,
            rows={
                table: scores,
                "agreebase_word_scores": word_scores,
                "agreebase_skips": pl.concat([skipped, cut, without_surprisal], how="diagonal"),
                **inspected_rows(planned.batch, result),
            },
            words=rows.word_rows(result.words),
            vectors=result.vectors,
        )
        self._shards.write(self.scratch, shard)

        tally.n_scores += len(scores)
        tally.n_words += len(result.words)
        tally.n_word_scores += len(word_scores)
        tally.lacking_surprisal.update(without_surprisal.get_column("reason", default=[]))
        tally.skipped.update(skipped.select("condition", "reason").iter_rows())
        self._commit_if_due()

    def _commit_if_due(self) -> None:
        start = time.monotonic()
        if start <= self._next_commit:
            return
        try:
            self._shards.commit(patience=0.3)
        except BusyError as error:
            self._tell_once(
                Diagnostic(
                    error.diagnostic.message,
                    " Scoring goes on; the results wait until it lets go.",
                    code="results-waiting",
                )
            )
        pause = min(_MOST_SECONDS_BETWEEN_COMMITS, (time.monotonic() - start) / _COMMIT_SHARE)
        self._next_commit = start + max(_FEWEST_SECONDS_BETWEEN_COMMITS, pause)

    def _tell_once(self, note: Diagnostic) -> None:
        if note not in self._told:
            self._told.add(note)
            self.progress.note(note)


def _precision_of_experiments(run: Run) -> Precision:
    """Effects are often smaller than a 16-bit error, so take float32 unless asked not to."""
    if run.band is None or run.asked_dtype != run.dtype:
        return FLOAT32
    return Precision(run.dtype, run.band, error_limit=run.band)
