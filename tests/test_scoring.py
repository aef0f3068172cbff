from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import slow
import tiny
import torch
from tasks import PLAIN, Outcome, Variant, batch_of, task_of

from agreebase import AgreebaseError
from agreebase.ingest.models import kernels
from agreebase.ingest.models.backends.causal import CausalBackend
from agreebase.ingest.models.loading import LoadedModel
from agreebase.ingest.models.tokenizer_setup import tokenizer_for

VARIANTS = [PLAIN, Variant("group", [1, 2]), Variant("que", [5]), Variant("both", [1, 2, 5]), Variant("empty", [])]
SENTENCES = [
    "Les amis de Noé que mon père a {rencontrés|rencontré} sont partis.",
    "Les amis de Noé que ses sœurs ont {vus|vu} pendant l'été.",
    "La maison du juge qu'il avait déjà {visitée|visitées} était isolée, et le cœur n'y est pas.",
    "The keys to the old cabinet {work with|works with} it.",
]
TASKS = [task_of(marked, item_id, VARIANTS) for item_id, marked in enumerate(SENTENCES)]
MASKABLE = ["gpt2", "llama", "gpt_neox", "opt", "mistral", "qwen2"]


def backend_and_reference(architecture, attention="eager", kind="bytes", device="cpu", dtype="float32"):
    tokenizer = tiny.tokenizer(kind)
    model = tiny.model(architecture, len(tokenizer), attention).to(device)
    loaded = LoadedModel(model, tokenizer_for(tokenizer, model.config, architecture), torch.device(device))
    return CausalBackend(loaded, architecture, dtype), slow.Slow(tiny.model(architecture, len(tokenizer)), tokenizer)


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
        np.testing.assert_allclose(outcome.vectors[layer], expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("architecture", "attention"),
    [*((name, kind) for name in MASKABLE for kind in ("eager", "sdpa")), ("gemma2", "eager")],
)
def test_the_tree_equals_a_plain_pass(architecture, attention):
    backend, reference = backend_and_reference(architecture, attention)
    assert backend.engine.abilities.takes_trees
    assert backend.engine.abilities.takes_scopes
    assert_equals_slow(backend, reference, TASKS)
    assert abs(reference.margin(TASKS[0], [5]) - reference.margin(TASKS[0])) > 1e-3, "the masks must matter"


def test_a_window_counted_in_places_gets_no_tree_but_keeps_its_masks():
    backend, reference = backend_and_reference("gpt_neo")
    assert not backend.engine.abilities.takes_trees
    assert_equals_slow(backend, reference, TASKS)


@pytest.mark.parametrize("architecture", ["bloom", "mamba"])
def test_other_architectures_are_scored_plainly_and_refuse_masks_by_name(architecture):
    backend, reference = backend_and_reference(architecture)
    tasks = [task._replace(variants=[PLAIN]) for task in TASKS]
    for task in tasks:
        assert Outcome(backend, tasks).logps[task.item_id, "none"] == pytest.approx(reference.score(task), abs=3e-4)
    with pytest.raises(AgreebaseError, match=f"{architecture}.* cannot take the mask of group"):
        Outcome(backend, TASKS)


def test_alibi_gets_no_tree_but_may_keep_its_masks():
    backend, reference = backend_and_reference("mpt")
    assert not backend.engine.abilities.takes_trees
    found = Outcome(backend, TASKS).logps
    for task in TASKS:
        assert found[task.item_id, "both"] == pytest.approx(reference.score(task, [1, 2, 5]), abs=3e-4)


def test_a_model_that_looks_ahead_is_refused():
    tokenizer = tiny.tokenizer("bytes")
    loaded = LoadedModel(
        tiny.model("bert", len(tokenizer)), tokenizer_for(tokenizer, None, "bert"), torch.device("cpu")
    )
    with pytest.raises(AgreebaseError, match="left to right"):
        CausalBackend(loaded, "bert", "float32")


def test_scores_do_not_depend_on_the_batch():
    backend, _ = backend_and_reference("llama", "sdpa")
    together = Outcome(backend, TASKS).logps
    alone = {key: own for task in TASKS for key, own in Outcome(backend, [task]).logps.items()}
    backend.engine.budget = replace(backend.engine.budget, max_pieces=1)
    for other in (alone, Outcome(backend, TASKS[::-1]).logps):
        assert other.keys() == together.keys()
        np.testing.assert_allclose([other[key] for key in together], list(together.values()), atol=1e-4)


def test_items_that_start_alike_share_their_prefix():
    backend, _ = backend_and_reference("llama")
    tasks = [
        task_of(f"Les amis de Noé que mon père a {{{verb}s|{verb}}}", at)
        for at, verb in enumerate(["vu", "lu", "porté"])
    ]
    one, three = (backend.prepare(batch_of(some)).layout.n_nodes for some in (tasks[:1], tasks))
    assert three < 2 * one


@pytest.mark.parametrize("architecture", ["llama", "mistral", "mpt"])
def test_the_fixed_shapes_of_a_gpu_change_no_score(architecture):
    backend, reference = backend_and_reference(architecture)
    backend.engine.budget = replace(backend.engine.budget, max_pieces=1024, length_step=64, pads_rows=True)
    for shape in backend.prepare(batch_of(TASKS)).layout.shapes:
        assert shape.length % 64 == 0
        assert shape.n_rows in (1, 2, 4, 8, 16, 1024 // shape.length)
    assert_equals_slow(backend, reference, TASKS)


def always_swap_kernels(monkeypatch):
    """And forget what other tests chose for the same model."""
    monkeypatch.setenv("AGREEBASE_CACHE", str(Path.cwd() / "cache"))
    monkeypatch.setattr(kernels, "_WORTH_TIMING", 0)
    monkeypatch.setattr(kernels.timeit, "timeit", lambda *_, **__: 1.0)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize(
    ("architecture", "expected"),
    [
        ("gpt2", {"_OneDnnLinear", "_TanhGelu"}),
        ("llama", {"_OneDnnLinear", "_GatedFeedForward", "_RootMeanSquareNorm"}),
        # Its feed-forward layer has Llama's names, and another activation.
        ("gemma2", {"_OneDnnLinear"}),
        # It multiplies by one layer's weights without calling the layer.
        ("mamba", {"_OneDnnLinear", "_RootMeanSquareNorm"}),
    ],
)
def test_faster_layers_change_no_score(architecture, expected, monkeypatch):
    always_swap_kernels(monkeypatch)
    backend, reference = backend_and_reference(architecture)
    kinds = {type(module) for module in backend.engine.architecture.model.modules()}
    assert {kind.__name__ for kind in kinds if kind.__module__ == kernels.__name__} == expected
    variants = VARIANTS if architecture != "mamba" else [PLAIN]
    assert_equals_slow(backend, reference, [task._replace(variants=variants) for task in TASKS])
