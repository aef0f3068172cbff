"""The interface behind which each kind of model is run: a `Batch` goes in, and a `Result` out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, Self, TypeVar

from agreebase.errors import AgreebaseError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.models.facts import ModelFacts
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.spec import Resources
from agreebase.ingest.scoring.batches import Batch, Result

Prepared = TypeVar("Prepared")
"""Whatever a back end's `prepare` hands to its `start`."""


class Backend(ABC, Generic[Prepared]):
    """A loaded model that scores batches. To add a kind, list a subclass in `registry.BACKENDS`.

    Shards, resuming, rescoring in float32, threads and Ray all come from outside.

    Attributes:
        facts: What the model is and what it can do. Nothing outside asks what kind it is.
        is_asynchronous: Whether `start` returns before the device has finished.
        needs_files: Whether it goes on reading the model's files after it is loaded.
    """

    facts: ModelFacts
    is_asynchronous = False
    needs_files = False

    @classmethod
    @abstractmethod
    def reads(cls, files: ModelFiles) -> bool:
        """Return whether these files are a model of this kind."""

    @classmethod
    @abstractmethod
    def load(cls, files: ModelFiles, dtype: str, resources: Resources) -> Self:
        """Load the model, and find out what it can do.

        Args:
            files: Files that `reads` has accepted.
            dtype: The precision that it will be asked for, besides float32. It may be "auto".
            resources: The device and the memory that it may use.
        """

    @abstractmethod
    def prepare(self, batch: Batch) -> Prepared:
        """Do all the host's work on a batch. Several threads call this while the device runs."""

    @abstractmethod
    def start(self, prepared: Prepared, dtype: str) -> Callable[[], Result]:
        """Give a batch to the device.

        Args:
            prepared: What `prepare` returned. It may be started again in another precision.
            dtype: The precision of the matrix products.

        Returns:
            A function that waits for the result. It raises `NotFiniteError` after an overflow.
        """

    def n_units(self, component: str) -> int:
        """Return how many units a block has of a component, such as "neuron".

        Raises:
            AgreebaseError: If the component cannot be patched in this model.
        """
        raise AgreebaseError(
            f"No {component} of {self.facts.architecture} can be patched.",
            code="unreachable-component",
        )

    def search_direction(
        self, batches: Sequence[Batch], dtype: str, n_steps: int, advance: Callable[[int], object]
    ) -> Matrix:
        """Train the direction along which patches best turn the model's choice.

        Args:
            batches: Batches with donors, whose patches have no direction of their own.
            dtype: The precision of the matrix products.
            n_steps: How many steps of training to take, each on one batch.
            advance: Called with 1 after each step.

        Returns:
            A unit vector of shape (width,).
        """
        raise AgreebaseError(
            f"No direction can be trained through {self.facts.architecture}.", code="no-gradient"
        )
