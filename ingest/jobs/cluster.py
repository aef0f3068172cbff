"""Workers on several GPUs or machines, through Ray. The model's files and the results travel through Ray too."""

import itertools
import logging
import math
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from agreebase.errors import AgreebaseError
from agreebase.ingest.jobs.workers import Order
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.scoring.tasks import Answer, ModelFacts, Task

try:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError:
    raise AgreebaseError(
        "Several workers need Ray. In agreebase's source folder, run: pip install '.[cluster]'"
    ) from None

_BLOCK = 64 * 2**20
_RESTARTS = 3

Blocks = dict[str, list["ray.ObjectRef[bytes]"]]
"""Ray's references to the parts of each of a model's files."""


class RemoteScorer:
    """One Ray actor. If it dies, Ray starts it again, perhaps on another machine, and repeats its call.

    The model's `blocks` come with each call, since Ray does not keep a constructor's arguments for a restart.
    """

    def __init__(self, files: ModelFiles, device: str, dtype: str, n_threads: int) -> None:
        self._arguments = files, device, dtype, n_threads
        self._scorer: Any = None

    def _load(self, blocks: Blocks) -> Any:
        import torch

        from agreebase.ingest.scoring.scorer import Scorer

        files, device, dtype, n_threads = self._arguments
        torch.set_num_threads(n_threads)
        with tempfile.TemporaryDirectory(prefix="agreebase-model-") as folder:
            for name, parts in blocks.items():
                with Path(folder, name).open("wb") as file:
                    file.writelines(ray.get(part) for part in parts)
            return Scorer.load(ModelFiles(files.name, Path(folder), files.trust_remote_code), device, dtype)

    def facts(self, blocks: Blocks) -> ModelFacts:
        self._scorer = self._scorer or self._load(blocks)
        facts: ModelFacts = self._scorer.facts
        return facts

    def score(self, blocks: Blocks, tasks: Sequence[Task], layers: Sequence[int]) -> tuple[str, Answer]:
        return self.facts(blocks).dtype, self._scorer.score(tasks, layers)


class RayWorkers:
    """`n_workers` actors: by default one for each GPU of the cluster, or else for each machine."""

    def __init__(self, files: ModelFiles, device: str, dtype: str, n_workers: int | None, address: str | None) -> None:
        self._files, self._device, self._dtype = files, device, dtype
        self._n_workers, self._address = n_workers, address
        self._owns_connection = False

    def _connect(self) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        if ray.is_initialized():
            return
        local = {} if self._address else {"include_dashboard": False}
        try:
            ray.init(self._address or "local", logging_level=logging.ERROR, log_to_driver=False, **local)  # type: ignore[arg-type]
        except (ConnectionError, ValueError) as error:
            raise AgreebaseError(f"Cannot reach a Ray cluster at {self._address}: {error}") from error
        self._owns_connection = True

    @cached_property
    def _actors(self) -> list[Any]:
        self._connect()
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        n_gpus = 0 if self._device == "cpu" else int(sum(node["Resources"].get("GPU", 0) for node in nodes))
        n_workers = self._n_workers or n_gpus or len(nodes)
        if not nodes or (n_gpus and n_workers > n_gpus):
            raise AgreebaseError(f"Ray has {len(nodes)} machines and {n_gpus} GPUs: too few for {n_workers} workers.")
        # Ray keeps the model's files for as long as we hold these references, and a restarted actor needs them.
        self._blocks = {path.name: list(_shipped(path)) for path in self._files.paths}
        # No CPU is reserved, so that an actor whose machine dies can start again on one that is busy.
        # A little memory is: Ray places an actor that reserves nothing at random, whatever its strategy.
        kind = ray.remote(RemoteScorer)
        options = {"num_cpus": 0, "num_gpus": int(n_gpus > 0), "memory": 2**20}
        options |= {"max_restarts": _RESTARTS, "max_task_retries": _RESTARTS}
        actors = []
        for node in itertools.islice(itertools.cycle(nodes), n_workers):
            n_threads = max(1, int(node["Resources"]["CPU"] / math.ceil(n_workers / len(nodes))))
            place = "SPREAD" if n_gpus else NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            actor = kind.options(scheduling_strategy=place, **options)
            actors.append(actor.remote(self._files, self._device, self._dtype, n_threads))
        return actors

    @cached_property
    def facts(self) -> ModelFacts:
        with _plain_errors():
            facts: ModelFacts = ray.get([actor.facts.remote(self._blocks) for actor in self._actors])[0]
        return facts

    def work(self, orders: Iterable[Order]) -> Iterator[tuple[Order, Answer]]:
        """Each actor has two orders in hand, so that it never waits for the coordinator."""
        orders = iter(orders)
        running: dict[Any, tuple[Any, Order]] = {}

        def give(actor: Any) -> None:
            for order in itertools.islice(orders, 1):
                running[actor.score.remote(self._blocks, order.tasks, order.layers)] = actor, order

        for actor in self._actors * 2:
            give(actor)
        while running:
            (done,), _ = ray.wait(list(running), num_returns=1)
            actor, order = running.pop(done)
            with _plain_errors():
                dtype, answer = ray.get(done)
            if dtype != self.facts.dtype:
                raise AgreebaseError("The workers' hardware differs in precision. Choose one with --dtype.")
            give(actor)
            yield order, answer

    def close(self) -> None:
        for actor in self.__dict__.pop("_actors", []):
            ray.kill(actor)
        if self._owns_connection:
            ray.shutdown()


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
