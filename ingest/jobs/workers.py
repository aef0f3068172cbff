"""Whatever runs the model for a job. Workers never open the database."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Protocol, Self

import duckdb

from agreebase.database.sqltext import empty_database
from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.jobs.batching import PlannedShard
from agreebase.ingest.models.facts import ModelFacts
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.spec import Resources, source_of
from agreebase.ingest.scoring.batches import Batch, Result
from agreebase.ingest.scoring.scorer import Precision, Scorer
from agreebase.requests import ModelRequest


class Workers(Protocol):
    """One or more copies of a model, each on its device."""

    @property
    def facts(self) -> ModelFacts:
        """What the model says of itself. Asking loads it."""

    def work(
        self, shards: Iterable[PlannedShard], precision: Precision
    ) -> Iterator[tuple[PlannedShard, Result]]:
        """Score the shards, and yield each with its result, in any order."""

    def measure_errors(self, batches: Sequence[Batch], dtypes: Sequence[str]) -> dict[str, float]:
        """Return each 16-bit precision's largest error on these batches, from one worker."""

    def search_direction(
        self, batches: Sequence[Batch], dtype: str, n_steps: int, advance: Callable[[int], object]
    ) -> Matrix:
        """Train a direction on one worker, as `Backend.search_direction` does."""

    def n_units(self, component: str) -> int:
        """Return the units of a component in a block, as `Backend.n_units` does."""

    def close(self) -> None:
        """Free the model."""


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """Where and how a job runs, as `ingest` describes it. None of it changes what a run is."""

    device: str = "auto"
    max_memory: int | str | None = None
    workers: int | None = None
    cluster: str | None = None
    shard_size: int | None = None

    @classmethod
    def of(cls, request: ModelRequest) -> Self:
        """Return the hardware that a request asks for."""
        return cls(**{field.name: getattr(request, field.name) for field in fields(cls)})

    def start(self, files: ModelFiles, dtype: str) -> Workers:
        """Return workers for a model. They load it when they are first asked something."""
        max_memory = None if self.max_memory is None else _n_bytes(self.max_memory)
        resources = Resources(self.device, max_memory)
        if self.cluster is None and self.workers in (None, 1):
            return LocalWorker(files, dtype, resources)
        if source_of(files.name) == "python":
            raise AgreebaseError(
                "A model that is loaded already runs in this process, and not on Ray. Leave out "
                "`workers` and `cluster`, or save the model and give its folder.",
                code="loaded-model-on-ray",
            )
        if self.device.startswith("cuda:"):
            raise AgreebaseError(
                f"Ray gives each worker a GPU of its own, so none can be told to take "
                f"{self.device}. Use ",
                Option("device", "cuda"),
                ", and choose the GPUs with the variable CUDA_VISIBLE_DEVICES where Ray starts.",
                code="numbered-gpu-on-ray",
            )
        from agreebase.ingest.jobs.cluster import RayWorkers

        return RayWorkers(files, dtype, resources, self.workers, self.cluster)


def _n_bytes(size: int | str) -> int:
    n_bytes = size if isinstance(size, int) else 0
    if isinstance(size, str):
        with empty_database().cursor() as parser, suppress(duckdb.Error):
            n_bytes = parser.execute("select parse_formatted_bytes(?)", [size]).fetchall()[0][0]
    if n_bytes <= 0:
        raise AgreebaseError(
            Option("max_memory"),
            f" takes a size such as 20GB or 500MiB, not {size!r}.",
            code="bad-size",
        )
    return n_bytes


class LocalWorker:
    """The `Workers` of a job that runs in this process."""

    def __init__(self, files: ModelFiles, dtype: str, resources: Resources) -> None:
        self._files = files
        self._dtype = dtype
        self._resources = resources

    @cached_property
    def _scorer(self) -> Scorer[Any]:
        from agreebase.ingest.scoring import registry

        return Scorer(registry.load_backend(self._files, self._dtype, self._resources))

    @property
    def facts(self) -> ModelFacts:
        return self._scorer.backend.facts

    def work(
        self, shards: Iterable[PlannedShard], precision: Precision
    ) -> Iterator[tuple[PlannedShard, Result]]:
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

    def n_units(self, component: str) -> int:
        return self._scorer.backend.n_units(component)

    def close(self) -> None:
        self.__dict__.pop("_scorer", None)
