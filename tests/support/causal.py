"""Tiny causal back ends, and their comparison with the slow scorer."""

from pathlib import Path

import numpy as np
import pytest
import torch

from agreebase.ingest.models import kernels
from agreebase.ingest.models.loading import LoadedModel
from agreebase.ingest.models.spec import ModelSpec, Resources
from agreebase.ingest.models.tokenizer_setup import tokenizer_for
from agreebase.ingest.scoring.causal.backend import CausalBackend
from agreebase.ingest.scoring.registry import load_backend
from agreebase.ingest.scoring.rescoring import Precision
from agreebase.ingest.scoring.scorer import Scorer

from support import slow, tiny
from support.tasks import PLAIN, Outcome, Variant, batch_of, task_of

VARIANTS = [
    PLAIN,
    Variant("group", [1, 2]),
    Variant("que", [5]),
    Variant("both", [1, 2, 5]),
    Variant("empty", []),
]


SENTENCES = [
    "Les amis de Noé que mon père a {rencontrés|rencontré} sont partis.",
    "Les amis de Noé que ses sœurs ont {vus|vu} pendant l'été.",
    "La maison du juge qu'il avait déjà {visitée|visitées} était isolée, et le cœur n'y est pas.",
    "The keys to the old cabinet {work with|works with} it.",
]


TASKS = [task_of(marked, item_id, VARIANTS) for item_id, marked in enumerate(SENTENCES)]


def backend_and_reference(
    architecture, attention="eager", kind="bytes", device="cpu", dtype="float32"
):
    tokenizer = tiny.tokenizer(kind)
    model = tiny.model(architecture, len(tokenizer), attention).to(device)
    loaded = LoadedModel(
        model, tokenizer_for(tokenizer, model.config, architecture), torch.device(device)
    )
    return CausalBackend(loaded, architecture, dtype), slow.Slow(
        tiny.model(architecture, len(tokenizer)), tokenizer
    )


def assert_equals_slow(backend, reference, tasks):
    layers = range(backend.facts.n_layers + 1)
    outcome = Outcome(backend, tasks, layers)
    assert not outcome.omissions
    for task in tasks:
        for variant in task.variants:
            assert outcome.logps[task.item_id, variant.name] == pytest.approx(
                reference.score(task, variant.words), abs=3e-4
            )
    plain = [reference.vectors(task.text, task.spans) for task in tasks]
    for layer in layers:
        expected = np.concatenate([own[layer] for own in plain])
        np.testing.assert_allclose(
            outcome.vectors[layer], expected, atol=1e-4 * np.abs(expected).max()
        )


def always_swap_kernels(monkeypatch):
    """And forget what other tests chose for the same model."""
    monkeypatch.setenv("AGREEBASE_CACHE", str(Path.cwd() / "cache"))
    monkeypatch.setattr(kernels, "_WORTH_TIMING", 0)
    monkeypatch.setattr(kernels.timeit, "timeit", lambda *_, **__: 1.0)


EVERYTHING = Precision("bfloat16", band=np.inf, error_limit=np.inf)
"""Each margin is scored again."""


def load(folder, dtype="float32", **resources):
    return load_backend(
        ModelSpec(str(folder)).find(), dtype, Resources(**{"device": "cpu"} | resources)
    )


def assert_rescoring_is_exact(backend, folder, tasks=TASKS):
    reference, scores = (
        slow.Slow.load(folder),
        Scorer(backend).score(batch_of(tasks), EVERYTHING).scores,
    )
    expected = [
        reference.margin(task, variant.words) for task in tasks for variant in task.variants
    ]
    np.testing.assert_allclose(scores.margin, expected, atol=3e-4)
