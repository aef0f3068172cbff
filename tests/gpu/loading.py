"""Models on a GPU, loaded from their folders as users' are."""

from agreebase.ingest.models.spec import ModelSpec, Resources
from agreebase.ingest.scoring.registry import load_backend


def load(folder, dtype="auto", device="auto", max_memory=None):
    """Return the back end of a saved model, with the defaults that a user gets."""
    return load_backend(ModelSpec(str(folder)).find(), dtype, Resources(device, max_memory))


def share_of(folder, share):
    """Return this share of the bytes of a model's weights."""
    return int(share * (folder / "model.safetensors").stat().st_size)
