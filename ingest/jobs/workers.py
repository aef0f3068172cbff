"""Whatever runs the model for a job. Workers never open the database."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Protocol

from agreebase.errors import AgreebaseError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.jobs.plan import PlannedShard
from agreebase.ingest.models.facts import ModelFacts
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.spec import OWN_MODEL, Resources
from agreebase.ingest.scoring.batches import Batch
from agreebase.ingest.scoring.rescoring import Precision
from agreebase.ingest.scoring.results import Result
from agreebase.ingest.scoring.scorer import Scorer
from agreebase.requests import ModelRequest

Done = tuple[PlannedShard, Result]


class Workers(Protocol):
    @property
    def facts(self) -> ModelFacts:
        """Asking loads the model."""

    def work(self, shards: Iterable[PlannedShard], precision: Precision) -> Iterator[Done]:
        """Each shard with its result."""

    def measure_errors(self, batches: Sequence[Batch], dtypes: Sequence[str]) -> dict[str, float]:
        """As `Scorer.measure_errors`, on one worker."""

    def search_direction(
        self, batches: Sequence[Batch], dtype: str, n_steps: int, advance: Callable[[int], object]
    ) -> Matrix:
        """On one worker."""

    def close(self) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """Where and how a job runs. None of it changes what a run is."""

    device: str = "auto"
    max_memory: int | str | None = None
    """What the weights may take on each device: bytes, or a size such as "20GB"."""
    workers: int | None = None
    cluster: str | None = None
    shard_size: int | None = None
    """Items in a shard, which is the unit of work that a kill can lose. By default, some seconds' worth."""

    @classmethod
    def of(cls, request: ModelRequest) -> "Hardware":
        return cls(**{field.name: getattr(request, field.name) for field in fields(cls)})

    def start(self, files: ModelFiles, dtype: str) -> Workers:
        resources = Resources(
            self.device, None if self.max_memory is None else _n_bytes(self.max_memory)
        )
        if self.cluster is None and self.workers in (None, 1):
            return LocalWorker(files, dtype, resources)
        if files.name.startswith(OWN_MODEL):
            raise AgreebaseError(
                "A model that is loaded already runs in this process, and not on Ray. Leave out `workers` and "
                "`cluster`, or save the model and give its folder."
            )
        if self.device.startswith("cuda:"):
            raise AgreebaseError(
                f"Ray gives each worker a GPU of its own, so none can be told to take {self.device}. Use --device "
                "cuda, and choose the GPUs with the variable CUDA_VISIBLE_DEVICES where Ray starts."
            )
        from agreebase.ingest.jobs.cluster import RayWorkers

        return RayWorkers(files, dtype, resources, self.workers, self.cluster)


def _n_bytes(size: int | str) -> int:
    if isinstance(size, int) and size > 0:
        return size
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt])(i?)b?", str(size).strip().lower()):
        number, unit, is_binary = match.groups()
        if n_bytes := int(
            float(number) * (1024 if is_binary else 1000) ** ("kmgt".index(unit) + 1)
        ):
            return n_bytes
    raise AgreebaseError(f"--max-memory takes a size such as 20GB or 500MiB, not {size!r}.")


class LocalWorker:
    """This process. The model is loaded only if there is something to ask it."""

    def __init__(self, files: ModelFiles, dtype: str, resources: Resources) -> None:
        self._arguments = files, dtype, resources

    @cached_property
    def _scorer(self) -> Scorer[Any]:
        from agreebase.ingest.scoring import registry

        return Scorer(registry.load_backend(*self._arguments))

    @property
    def facts(self) -> ModelFacts:
        return self._scorer.backend.facts

    def work(self, shards: Iterable[PlannedShard], precision: Precision) -> Iterator[Done]:
        handed_over: deque[PlannedShard] = deque()

        def batches() -> Iterator[Batch]:
            for shard in shards:
                handed_over.append(shard)
                yield shard.batch

        for result in self._scorer.score_all(batches(), precision):
            yield handed_over.popleft(), result

    def measure_errors(self, batches: Sequence[Batch], dtypes: Sequence[str]) -> dict[str, float]:
        return self._scorer.measure_errors(batches, dtypes)

    def search_direction(
        self, batches: Sequence[Batch], dtype: str, n_steps: int, advance: Callable[[int], object]
    ) -> Matrix:
        return self._scorer.backend.search_direction(batches, dtype, n_steps, advance)

    def close(self) -> None:
        self.__dict__.pop("_scorer", None)
