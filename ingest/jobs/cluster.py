"""Workers on several GPUs or machines, through Ray, which carries the model's files too."""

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

from agreebase.diagnostics import Diagnostic
from agreebase.errors import AgreebaseError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.jobs.batching import PlannedShard
from agreebase.ingest.machine import tune_allocator
from agreebase.ingest.models.facts import ModelFacts
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.spec import Resources
from agreebase.ingest.scoring.batches import Batch, Result
from agreebase.ingest.scoring.scorer import Precision, Scorer

try:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError:
    raise AgreebaseError(
        "Several workers need Ray. In agreebase's source folder, run: pip install '.[cluster]'",
        code="missing-extra",
    ) from None

_BYTES_IN_A_BLOCK = 64 * 2**20
_RESTARTS = 3
_BATCHES_IN_HAND = 2
_USAGE_STATS = "RAY_USAGE_STATS_ENABLED"

Blocks = dict[str, list["ray.ObjectRef[bytes]"]]
"""Ray's references to the parts of each of a model's files."""


class RemoteScorer:
    """One Ray actor. If it dies, Ray starts it again, perhaps elsewhere, and repeats its call.

    The model's `blocks` come with each call, since Ray does not keep what a constructor's
    arguments refer to for a restart. Otherwise its methods are those of `Workers`.
    """

    def __init__(self, files: ModelFiles, dtype: str, resources: Resources, n_threads: int) -> None:
        tune_allocator()  # The process is ours.
        self._files = files
        self._dtype = dtype
        self._resources = resources
        self._n_threads = n_threads
        self._loading = threading.Lock()
        # Windows keeps a file for as long as weights are mapped from it.
        self._folder = tempfile.TemporaryDirectory(
            prefix="agreebase-model-", ignore_cleanup_errors=True
        )
        self._scorer: Scorer[Any] | None = None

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
        backend = self._loaded(blocks).backend
        return backend.search_direction(batches, dtype, n_steps, lambda _done: None)

    def n_units(self, blocks: Blocks, component: str) -> int:
        return self._loaded(blocks).backend.n_units(component)

    def close(self) -> None:
        self._folder.cleanup()

    def _loaded(self, blocks: Blocks) -> Scorer[Any]:
        import torch

        from agreebase.ingest.scoring.registry import load_backend

        torch.set_num_threads(self._n_threads)
        with self._loading:
            if self._scorer is None:
                backend = load_backend(self._receive(blocks), self._dtype, self._resources)
                self._scorer = Scorer(backend)
                if not backend.needs_files:
                    self.close()
            return self._scorer

    def _receive(self, blocks: Blocks) -> ModelFiles:
        """Write the model's files on this machine, and return them."""
        root = Path(self._folder.name)
        for name, parts in blocks.items():
            (root / name).parent.mkdir(exist_ok=True)
            with (root / name).open("wb") as file:
                file.writelines(ray.get(part) for part in parts)
        files = self._files
        return replace(
            files,
            model=replace(files.model, folder=root / "model"),
            adapter=files.adapter and replace(files.adapter, folder=root / "adapter"),
            known_fingerprint=files.fingerprint,
        )


class RayWorkers:
    """The `Workers` of a job that runs on Ray.

    Args:
        files: The model, on this machine.
        dtype: The precision that was asked for.
        resources: What each worker may use.
        n_workers: By default, one for each GPU of the cluster, or else for each machine.
        address: A running cluster's. With None, Ray is started on this machine.
    """

    def __init__(
        self,
        files: ModelFiles,
        dtype: str,
        resources: Resources,
        n_workers: int | None,
        address: str | None,
    ) -> None:
        self._files = files
        self._dtype = dtype
        self._resources = resources
        self._n_workers = n_workers
        self._address = address
        self._owns_connection = False
        self._blocks: Blocks = {}

    @cached_property
    def facts(self) -> ModelFacts:
        with _plain_errors():
            by_worker: list[ModelFacts] = ray.get(
                [actor.facts.remote(self._blocks) for actor in self._actors]
            )
        dtypes = by_worker[0].fast_dtypes
        notes: list[Diagnostic] = []
        for facts in by_worker:
            dtypes = tuple(dtype for dtype in dtypes if dtype in facts.fast_dtypes)
            notes += facts.notes
        return replace(by_worker[0], fast_dtypes=dtypes, notes=tuple(dict.fromkeys(notes)))

    def work(
        self, shards: Iterable[PlannedShard], precision: Precision
    ) -> Iterator[tuple[PlannedShard, Result]]:
        """Each actor has two batches in hand, and prepares one while its device runs the other."""
        waiting = iter(shards)
        running: dict[Any, tuple[Any, PlannedShard]] = {}

        def give_next_shard(actor: Any) -> None:
            shard = next(waiting, None)
            if shard:
                running[actor.score.remote(self._blocks, shard.batch, precision)] = (actor, shard)

        for actor in self._actors * _BATCHES_IN_HAND:
            give_next_shard(actor)
        while running:
            (done,), _ = ray.wait(list(running), num_returns=1)
            actor, shard = running.pop(done)
            with _plain_errors():
                result = ray.get(done)
            give_next_shard(actor)
            yield shard, result

    def measure_errors(self, batches: Sequence[Batch], dtypes: Sequence[str]) -> dict[str, float]:
        actor = self._actors[0]
        with _plain_errors():
            errors: dict[str, float] = ray.get(
                actor.measure_errors.remote(self._blocks, batches, dtypes)
            )
        return errors

    def search_direction(
        self, batches: Sequence[Batch], dtype: str, n_steps: int, advance: Callable[[int], object]
    ) -> Matrix:
        actor = self._actors[0]
        with _plain_errors():
            direction: Matrix = ray.get(
                actor.search_direction.remote(self._blocks, batches, dtype, n_steps)
            )
        advance(n_steps)
        return direction

    def n_units(self, component: str) -> int:
        actor = self._actors[0]
        with _plain_errors():
            n_units: int = ray.get(actor.n_units.remote(self._blocks, component))
        return n_units

    def close(self) -> None:
        actors = self.__dict__.pop("_actors", [])
        if actors:
            ray.wait([actor.close.remote() for actor in actors], num_returns=len(actors), timeout=2)
        for actor in actors:
            ray.kill(actor)
        if self._owns_connection:
            ray.shutdown()

    @cached_property
    def _actors(self) -> list[Any]:
        self._connect()
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        n_gpus = 0
        if self._resources.device in ("auto", "cuda"):
            n_gpus = sum(map(count_cuda_gpus, nodes))
        n_workers = self._n_workers or n_gpus or len(nodes)
        if not nodes or (n_gpus and n_workers > n_gpus):
            raise AgreebaseError(
                f"Ray has {len(nodes)} machines and {n_gpus} GPUs: "
                f"too few for {n_workers} workers.",
                code="too-many-workers",
            )
        # Ray keeps the files for as long as we hold these, and a restarted actor needs them.
        for path in self._files.model_paths:
            self._blocks[f"model/{path.name}"] = _put_file(path)
        for path in self._files.adapter_paths:
            self._blocks[f"adapter/{path.name}"] = _put_file(path)
        workers_per_node = math.ceil(n_workers / len(nodes))
        return [
            self._start_actor(node, workers_per_node, has_gpu=n_gpus > 0)
            for node in itertools.islice(itertools.cycle(nodes), n_workers)
        ]

    def _connect(self) -> None:
        if ray.is_initialized():
            return
        options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if not self._address:
            options["include_dashboard"] = False
        is_stats_chosen = _USAGE_STATS in os.environ
        os.environ.setdefault(_USAGE_STATS, "0")
        try:
            ray.init(self._address or "local", **options)
        except (ConnectionError, ValueError) as error:
            raise AgreebaseError(
                f"Cannot reach a Ray cluster at {self._address}: {error}", code="no-cluster"
            ) from error
        finally:
            if not is_stats_chosen:
                del os.environ[_USAGE_STATS]
        self._owns_connection = True

    def _start_actor(self, node: dict[str, Any], workers_per_node: int, *, has_gpu: bool) -> Any:
        on_this_node = NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
        options: dict[str, Any] = {
            # With no CPU reserved, an actor whose machine dies can start again on a busy one.
            "num_cpus": 0,
            "num_gpus": int(has_gpu),
            # Ray places an actor that reserves nothing at random, whatever its strategy.
            "memory": 2**20,
            "max_restarts": _RESTARTS,
            "max_task_retries": _RESTARTS,
            "max_concurrency": _BATCHES_IN_HAND,
            "scheduling_strategy": "SPREAD" if has_gpu else on_this_node,
        }
        n_threads = max(1, int(node["Resources"]["CPU"] / workers_per_node))
        actor_class = ray.remote(RemoteScorer).options(**options)
        return actor_class.remote(self._files, self._dtype, self._resources, n_threads)


def count_cuda_gpus(node: dict[str, Any]) -> int:
    """Return the number of CUDA GPUs of one of `ray.nodes()`.

    Ray also counts a Mac's GPU, as of the type M1, M2 and so on. Workers share that one.
    """
    resources = node["Resources"]
    is_mac = any(re.fullmatch(r"accelerator_type:M\d(\D.*)?", name) for name in resources)
    return 0 if is_mac else int(resources.get("GPU", 0))


def _put_file(path: Path) -> list[Any]:
    with path.open("rb") as file:
        return [ray.put(block) for block in iter(lambda: file.read(_BYTES_IN_A_BLOCK), b"")]


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Raise a worker's own error in place of Ray's wrapper."""
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        lines = str(error).strip().splitlines()
        raise AgreebaseError(
            f"A worker was lost for good ({lines[0]} {lines[-1]}). Run the same command to resume.",
            code="worker-lost",
        ) from error
