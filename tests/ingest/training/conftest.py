import re
from dataclasses import replace

import pytest

from agreebase.ingest import generate
from agreebase.ingest.training.presets import PRESETS

SIZES = {
    "n_words": 900,
    "n_layers": 2,
    "n_heads": 2,
    "width": 32,
    "feed_forward": 48,
    "context": 40,
    "batch_rows": 8,
    "n_tokens": 320 * 64,
}


@pytest.fixture(scope="session")
def tiny_presets():
    """The presets by name, scaled down to 64 quick steps."""
    return {name: replace(preset, embedding_rate=0.01, **SIZES) for name, preset in PRESETS.items()}


@pytest.fixture(scope="session")
def sentences(tmp_path_factory):
    """The texts of 600 generated sentences."""
    path = generate(tmp_path_factory.mktemp("sentences") / "text.conllu", 600, seed=3)
    return re.findall("# text = (.*)", path.read_text())
