"""Workers on several GPUs or machines, through Ray. The model's files and the results travel through Ray too."""

import itertools
import logging
import math
import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from agreebase.errors import AgreebaseError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.jobs.plan import PlannedShard
from agreebase.ingest.jobs.workers import Done
from agreebase.ingest.models.facts import ModelFacts
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.spec import Resources
from agreebase.ingest.scoring.batches import Batch
from agreebase.ingest.scoring.rescoring import Precision
from agreebase.ingest.scoring.results import Result
from agreebase.ingest.scoring.scorer import Scorer

try:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError:
    raise AgreebaseError(
        "Several workers need Ray. In agreebase's source folder, run: pip install '.[cluster]'"
    ) from None

_BLOCK = 64 * 2**20
_RESTARTS = 3
_BATCHES_IN_HAND = 2

Blocks = dict[str, list["ray.ObjectRef[bytes]"]]
"""Ray's references to the parts of each of a model's files."""


class RemoteScorer:
    """One Ray actor. If it dies, Ray starts it again, perhaps on another machine, and repeats its call.

    The model's `blocks` come with each call, since Ray does not keep a constructor's arguments for a restart.
    """

    def __init__(self, files: ModelFiles, dtype: str, resources: Resources, n_threads: int) -> None:
        self._files, self._dtype, self._resources, self._n_threads = (
            files,
            dtype,
            resources,
            n_threads,
        )
        self._loading = threading.Lock()
        # Windows keeps a file for as long as weights are mapped from it.
        self._folder = tempfile.TemporaryDirectory(
            prefix="agreebase-model-", ignore_cleanup_errors=True
        )
        self._scorer: Scorer[Any] | None = None

    def _loaded(self, blocks: Blocks) -> Scorer[Any]:
        import torch

        from agreebase.ingest.scoring.registry import load_backend

        torch.set_num_threads(self._n_threads)
        with self._loading:
            if self._scorer is None:
                self._scorer = Scorer(
                    load_backend(self._received(blocks), self._dtype, self._resources)
                )
                if not self._scorer.backend.needs_files:
                    self.close()
            return self._scorer

    def _received(self, blocks: Blocks) -> ModelFiles:
        root, files = Path(self._folder.name), self._files
        for name, parts in blocks.items():
            (root / name).parent.mkdir(exist_ok=True)
            with (root / name).open("wb") as file:
                file.writelines(ray.get(part) for part in parts)
        adapter = files.adapter and replace(files.adapter, folder=root / "adapter")
        model = replace(files.model, folder=root / "model")
        return replace(files, model=model, adapter=adapter, known_fingerprint=files.fingerprint)

    def facts(self, blocks: Blocks) -> ModelFacts:
        return self._loaded(blocks).backend.facts

    def score(self, blocks: Blocks, batch: Batch, precision: Precision) -> Result:
        return self._loaded(blocks).score(batch, precision)

    def measure_errors(
        self, blocks: Blocks, batches: Sequence[Batch], dtypes: Sequence[str]
    ) -> dict[str, float]:
        return self._loaded(blocks).measure_errors(batches, dtypes)

    def search_direction(
        self, blocks: Blocks, batches: Sequence[Batch], dtype: str, n_steps: int
    ) -> Matrix:
        return self._loaded(blocks).backend.search_direction(
            batches, dtype, n_steps, lambda _done: None
        )

    def close(self) -> None:
        self._folder.cleanup()


class RayWorkers:
    """`n_workers` actors: by default one for each GPU of the cluster, or else for each machine."""

    def __init__(
        self,
        files: ModelFiles,
        dtype: str,
        resources: Resources,
        n_workers: int | None,
        address: str | None,
    ) -> None:
        self._files, self._dtype, self._resources = files, dtype, resources
        self._n_workers, self._address = n_workers, address
        self._owns_connection = False

    def _connect(self) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        if ray.is_initialized():
            return
        local = {} if self._address else {"include_dashboard": False}
        try:
            ray.init(
                self._address or "local", logging_level=logging.ERROR, log_to_driver=False, **local
            )  # type: ignore[arg-type]
        except (ConnectionError, ValueError) as error:
            raise AgreebaseError(
                f"Cannot reach a Ray cluster at {self._address}: {error}"
            ) from error
        self._owns_connection = True

    @cached_property
    def _actors(self) -> list[Any]:
        self._connect()
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        n_gpus = (
            sum(map(count_cuda_gpus, nodes)) if self._resources.device in ("auto", "cuda") else 0
        )
        n_workers = self._n_workers or n_gpus or len(nodes)
        if not nodes or (n_gpus and n_workers > n_gpus):
            raise AgreebaseError(
                f"Ray has {len(nodes)} machines and {n_gpus} GPUs: too few for {n_workers} workers."
            )
        # Ray keeps the model's files for as long as we hold these references, and a restarted actor needs them.
        folders = {"model": self._files.model_paths, "adapter": self._files.adapter_paths}
        self._blocks = {
            f"{name}/{path.name}": list(_shipped(path))
            for name, own in folders.items()
            for path in own
        }
        # No CPU is reserved, so that an actor whose machine dies can start again on one that is busy.
        # A little memory is: Ray places an actor that reserves nothing at random, whatever its strategy.
        kind = ray.remote(RemoteScorer)
        options = {"num_cpus": 0, "num_gpus": int(n_gpus > 0), "memory": 2**20}
        options |= {
            "max_restarts": _RESTARTS,
            "max_task_retries": _RESTARTS,
            "max_concurrency": _BATCHES_IN_HAND,
        }
        actors = []
        for node in itertools.islice(itertools.cycle(nodes), n_workers):
            n_threads = max(1, int(node["Resources"]["CPU"] / math.ceil(n_workers / len(nodes))))
            place = (
                "SPREAD" if n_gpus else NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            )
            actor = kind.options(scheduling_strategy=place, **options)
            actors.append(actor.remote(self._files, self._dtype, self._resources, n_threads))
        return actors

    @cached_property
    def facts(self) -> ModelFacts:
        with _plain_errors():
            by_worker: list[ModelFacts] = ray.get(
                [actor.facts.remote(self._blocks) for actor in self._actors]
            )
        first = by_worker[0]
        shared_dtypes = [
            dtype
            for dtype in first.fast_dtypes
            if all(dtype in facts.fast_dtypes for facts in by_worker)
        ]
        notes = dict.fromkeys(note for facts in by_worker for note in facts.notes)
        return replace(first, fast_dtypes=tuple(shared_dtypes), notes=tuple(notes))

    def work(self, shards: Iterable[PlannedShard], precision: Precision) -> Iterator[Done]:
        """Each actor has two batches in hand, and prepares one while its device runs the other."""
        shards = iter(shards)
        running: dict[Any, tuple[Any, PlannedShard]] = {}

        def give(actor: Any) -> None:
            for shard in itertools.islice(shards, 1):
                running[actor.score.remote(self._blocks, shard.batch, precision)] = actor, shard

        for actor in self._actors * _BATCHES_IN_HAND:
            give(actor)
        while running:
            (done,), _ = ray.wait(list(running), num_returns=1)
            actor, shard = running.pop(done)
            with _plain_errors():
                result = ray.get(done)
            give(actor)
            yield shard, result

    def measure_errors(self, batches: Sequence[Batch], dtypes: Sequence[str]) -> dict[str, float]:
        with _plain_errors():
            errors: dict[str, float] = ray.get(
                self._actors[0].measure_errors.remote(self._blocks, batches, dtypes)
            )
        return errors

    def search_direction(
        self, batches: Sequence[Batch], dtype: str, n_steps: int, advance: Callable[[int], object]
    ) -> Matrix:
        with _plain_errors():
            direction: Matrix = ray.get(
                self._actors[0].search_direction.remote(self._blocks, batches, dtype, n_steps)
            )
        advance(n_steps)
        return direction

    def close(self) -> None:
        actors = self.__dict__.pop("_actors", [])
        if actors:
            ray.wait([actor.close.remote() for actor in actors], num_returns=len(actors), timeout=2)
        for actor in actors:
            ray.kill(actor)
        if self._owns_connection:
            ray.shutdown()


def count_cuda_gpus(node: dict[str, Any]) -> int:
    """Of one of `ray.nodes()`. Ray also counts a Mac's GPU, as of the type M1, M2 and so on. Workers share that."""
    resources = node["Resources"]
    is_mac = any(re.fullmatch(r"accelerator_type:M\d(\D.*)?", name) for name in resources)
    return 0 if is_mac else int(resources.get("GPU", 0))


def _shipped(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            yield ray.put(block)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()
        raise AgreebaseError(
            f"A worker was lost for good ({cause[0]} {cause[-1]}). Run the same command to resume."
        ) from error
