"""Files to sentences, sentences to items, and items to scores and activations."""

from typing import TYPE_CHECKING

from agreebase._lazy import lazy_names

if TYPE_CHECKING:
    from agreebase.ingest.corpus.add import add
    from agreebase.ingest.generator.writing import generate
    from agreebase.ingest.jobs.ingest import ingest
    from agreebase.ingest.training.texts import train

__all__ = ["add", "generate", "ingest", "train"]
__getattr__ = lazy_names(
    __name__, {"add": "corpus.add", "generate": "generator.writing", "ingest": "jobs.ingest", "train": "training.texts"}
)
