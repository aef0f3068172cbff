"""Tiny masked back ends, and their comparison with the slow scorer."""

import numpy as np
import pytest

from agreebase.ingest.scoring.masked.backend import MaskedBackend

from support import tiny
from support.causal import tiny_backend
from support.slow_masked import SlowMasked
from support.tasks import PLAIN, Outcome, Variant, task_of

VARIANTS = [
    PLAIN,
    Variant("group", [1, 2]),
    Variant("both sides", [2, 11]),
    Variant("word before", [8]),
]


TASKS = [
    task_of("Les amis de Noé que mon père a {rencontrés|rencontré} sont partis.", 1, VARIANTS),
    task_of("Les amis de Noé que ses sœurs ont {vus|vu} pendant l'été.", 2, VARIANTS),
    task_of(
        "The keys to the old cabinet {work with|works with} it.", 3, [PLAIN, Variant("suffix", [9])]
    ),
    task_of("{Les|La} lettres sont là.", 4, [PLAIN, Variant("noun", [2])]),
]


def backend_and_reference(
    architecture="bert", kind="lowercase", attention="sdpa", device="cpu", dtype="float32"
):
    """Return a new back end of a tiny masked model, and the slow scorer of the same weights."""
    backend, tokenizer = tiny_backend(
        MaskedBackend, architecture, f"{kind}+mask", attention, device, dtype
    )
    return backend, SlowMasked(tiny.model(architecture, len(tokenizer)), tokenizer)


def assert_equals_slow(backend, reference, tasks, context="sentence"):
    """Compare the scores of all the variants, and with whole sentences two layers' vectors."""
    layers = [0, 2]
    outcome = Outcome(backend, tasks, layers, context=context)
    assert outcome.omissions == []
    for task in tasks:
        for name, *treatment in task.variants:
            key = task.item_id, name
            expected = [*reference.score(task, *treatment, context=context), 0, 0]
            assert outcome.logps[key] == pytest.approx(expected, abs=2e-4), key
    if context == "sentence":
        for layer in layers:
            expected = np.concatenate([reference.vectors(task, layer) for task in tasks])
            np.testing.assert_allclose(outcome.vectors[layer], expected, atol=2e-4)
