"""Models on a GPU, loaded from their folders as users' are."""

from agreebase.ingest.models.spec import ModelSpec, Resources
from agreebase.ingest.scoring.registry import load_backend


def load(folder, dtype="auto", device="auto", max_memory=None):
    return load_backend(ModelSpec(str(folder)).find(), dtype, Resources(device, max_memory))


def share_of(folder, share):
    """That many of the bytes of a model's weights."""
    return int(share * (folder / "model.safetensors").stat().st_size)
