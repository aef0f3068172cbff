"""One job on one run: the lock, the workers, and the shards' way into the database."""

import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from agreebase.errors import AgreebaseError, BusyError
from agreebase.ingest.jobs.plan import Plan, Work, orders_of
from agreebase.ingest.jobs.workers import LocalWorker, Order, Workers
from agreebase.ingest.models.files import ModelFiles, find_model
from agreebase.ingest.scoring.tasks import Answer
from agreebase.masks import Condition
from agreebase.progress import Progress
from agreebase.store.shards import RunShards
from agreebase.warehouse import Warehouse

Rows = Mapping[str, Sequence[Mapping[str, Any]]]

_COMMIT_SECONDS = 2.0
_SHARD_BYTES = 256 * 2**20
_TYPICAL_WORDS = 50


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """Where and how a job runs. None of it changes what a run is."""

    device: str = "auto"
    workers: int | None = None
    cluster: str | None = None
    shard_size: int | None = None
    """Items in a shard, which is the most work that a kill can lose. By default, some seconds' worth."""

    def start(self, files: ModelFiles, dtype: str) -> Workers:
        if self.cluster is None and self.workers in (None, 1):
            return LocalWorker(files, self.device, dtype)
        from agreebase.ingest.jobs.cluster import RayWorkers

        return RayWorkers(files, self.device, dtype, self.workers, self.cluster)


@dataclass
class Job:
    warehouse: Warehouse
    run: dict[str, Any]
    """Its row of `runs`, which the first shard's commit stores if it is new."""
    workers: Workers
    shards: RunShards
    scratch: Path
    hardware: Hardware
    progress: Progress

    def can(self, ability: str) -> bool:
        return bool(self.run["settings"][ability] == "true")

    def _shard_size(self, layers: Sequence[int]) -> int:
        """Sized by the model and not by the clock, so that a resumed job cuts the same shards."""
        speed = 1 if self.run["device"] == "cpu" else 32
        by_time = min(1024 * speed, max(16, int(4e10 * speed / int(self.run["settings"]["n_parameters"]))))
        by_memory = _SHARD_BYTES // (4 * self.run["width"] * _TYPICAL_WORDS * len(layers) + 1)
        return self.hardware.shard_size or max(1, min(by_time, by_memory))

    def carry_out(
        self,
        label: str,
        plan: Plan,
        work: Work,
        to_rows: Callable[[Order, Answer], Rows],
        conditions: Sequence[Condition],
    ) -> None:
        """Have the workers do a plan. Shards are written and committed on a thread, while the model runs."""
        if not plan.n_items:
            return
        committed_at, is_told = 0.0, False

        def store(order: Order, answer: Answer) -> None:
            nonlocal committed_at, is_told
            self.shards.write(
                self.scratch,
                run_row=self.run,
                conditions={condition.name: condition.predicate for condition in conditions},
                items=[(t.item_id, t.sentence_id, t.text, t.wrong_form, t.wrong_text) for t in order.tasks],
                rows=to_rows(order, answer),
                words=answer.words,
                vectors=answer.vectors,
            )
            if time.monotonic() - committed_at > _COMMIT_SECONDS:
                try:
                    self.shards.commit(patience=0.3)
                except BusyError as error:
                    if not is_told:
                        self.progress.note(f"{error} Scoring goes on; the results wait until it lets go.")
                    is_told = True
                committed_at = time.monotonic()

        _ = self.workers.facts  # Loading the model is no part of the rate that the user is shown.
        stored: Future[None] | None = None
        with ThreadPoolExecutor(1) as writer, self.progress.task(label, plan.n_items, "items") as advance:
            for order, answer in self.workers.work(orders_of(plan.rows(), work, self._shard_size)):
                if stored:
                    stored.result()
                stored = writer.submit(store, order, answer)
                advance(len(order.tasks))
            if stored:
                stored.result()
        self.shards.commit(self.progress)


@contextmanager
def open_job(
    warehouse: Warehouse, run: str, files: ModelFiles, dtype: str, hardware: Hardware, progress: Progress
) -> Iterator[Job]:
    """Take the run's lock, and finish what an earlier job on it left. A run follows its model to a new folder."""
    store, workers = warehouse.store, hardware.start(files, dtype)
    with closing(workers), store.lock(RunShards.lock_name(run), progress), store.scratch() as scratch:
        shards = RunShards(warehouse, run)
        shards.recover(progress)
        row = stored_runs(warehouse).get(run)
        if row is None:
            row = {"run": run, "model": files.name, "fingerprint": files.fingerprint, **asdict(workers.facts)}
        if row["fingerprint"] != files.fingerprint or dtype not in ("auto", row["dtype"]):
            raise AgreebaseError(
                f"The run {run!r} is of other weights or another dtype ({row['model']}, {row['dtype']}, fingerprint "
                f"{row['fingerprint'][:8]}). Choose another --run, or leave it out to have one named."
            )
        yield Job(warehouse, row, workers, shards, scratch, hardware, progress)
        if row["model"] != files.name and Path(row["model"]).is_absolute():
            with warehouse.write(progress) as connection:
                connection.execute("update runs set model = ? where run = ?", [files.name, run])


def model_of(run: Mapping[str, Any], *, trust_remote_code: bool) -> ModelFiles:
    """A stored run's model, from where its last job found it."""
    if Path(run["model"]).is_absolute() and not Path(run["model"]).is_dir():
        raise AgreebaseError(
            f"There is no model folder {run['model']}. If it has moved, say where: "
            f"agreebase ingest --run {shlex.quote(run['run'])} --model FOLDER --limit 0"
        )
    return find_model(run["model"], trust_remote_code=trust_remote_code)


def stored_runs(warehouse: Warehouse) -> dict[str, dict[str, Any]]:
    with warehouse.read() as connection:
        found = connection.sql("select * exclude (created_at) from runs order by created_at")
        return {row[0]: dict(zip(found.columns, row, strict=True)) for row in found.fetchall()}
