"""The interface behind which each kind of model is run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, Self, TypeVar

from agreebase.errors import AgreebaseError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.models.facts import ModelFacts
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.spec import Resources
from agreebase.ingest.scoring.batches import Batch
from agreebase.ingest.scoring.results import Result

Prepared = TypeVar("Prepared")


class Backend(ABC, Generic[Prepared]):
    """Shards, resuming, rescoring in float32, threads and Ray all come from outside."""

    facts: ModelFacts
    is_asynchronous = False
    """Whether `start` returns before the device has finished."""
    needs_files = False
    """Whether it goes on reading the model's files after it is loaded."""

    @classmethod
    @abstractmethod
    def reads(cls, files: ModelFiles) -> bool:
        """Whether these files are a model of this kind."""

    @classmethod
    @abstractmethod
    def load(cls, files: ModelFiles, dtype: str, resources: Resources) -> Self:
        """Load the model, and find out what it can do. `dtype` may be "auto"."""

    @abstractmethod
    def prepare(self, batch: Batch) -> Prepared:
        """All the host's work on a batch. Several threads call this while the device runs."""

    @abstractmethod
    def start(self, prepared: Prepared, dtype: str) -> Callable[[], Result]:
        """Give a batch to the device, with its matrix products in `dtype`.

        The function returned waits for it, and raises NotFiniteError if its numbers overflowed.
        """

    def search_direction(
        self, batches: Sequence[Batch], dtype: str, n_steps: int, advance: Callable[[int], object]
    ) -> Matrix:
        """The one direction along which these batches' patches best turn the model's choice. A step takes one batch."""
        raise AgreebaseError(f"No direction can be trained through {self.facts.architecture}.")
