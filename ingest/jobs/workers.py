"""Whatever runs the model for a job. Workers never open the database."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.scoring.tasks import Answer, ModelFacts, Omission, Task

if TYPE_CHECKING:
    from agreebase.ingest.scoring.scorer import Scorer


@dataclass
class Order:
    """One shard's worth of work."""

    layers: Sequence[int]
    tasks: list[Task] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    """What was ruled out before any model saw it."""
    origins: dict[int, dict[str, Any]] = field(default_factory=dict)
    """For each item, the columns that name it in `skipped`."""
    weight: int = 0


class Workers(Protocol):
    @property
    def facts(self) -> ModelFacts:
        """Asking loads the model."""

    def work(self, orders: Iterable[Order]) -> Iterator[tuple[Order, Answer]]: ...

    def close(self) -> None: ...


class LocalWorker:
    """This process. The model is loaded only if there is something to ask it."""

    def __init__(self, files: ModelFiles, device: str, dtype: str) -> None:
        self._arguments = files, device, dtype

    @cached_property
    def scorer(self) -> "Scorer":
        from agreebase.ingest.scoring.scorer import Scorer

        return Scorer.load(*self._arguments)

    @property
    def facts(self) -> ModelFacts:
        return self.scorer.facts

    def work(self, orders: Iterable[Order]) -> Iterator[tuple[Order, Answer]]:
        return ((order, self.scorer.score(order.tasks, order.layers)) for order in orders)

    def close(self) -> None:
        self.__dict__.pop("scorer", None)
