"""Causal models of each architecture, against the slow scorer."""

from dataclasses import replace

import pytest
import torch

from agreebase.ingest.models import kernels
from agreebase.ingest.models.loading import LoadedModel
from agreebase.ingest.models.tokenizer_setup import tokenizer_for
from agreebase.ingest.scoring.causal.backend import CausalBackend

from support import tiny
from support.causal import (
    TASKS,
    VARIANTS,
    always_swap_kernels,
    assert_equals_slow,
    backend_and_reference,
)
from support.diagnostics import refused
from support.tasks import PLAIN, Outcome, batch_of, task_of, with_variants

MASKABLE = ["gpt2", "llama", "gpt_neox", "opt", "mistral", "qwen2"]


@pytest.mark.parametrize(
    ("architecture", "attention"),
    [*((name, kind) for name in MASKABLE for kind in ("eager", "sdpa")), ("gemma2", "eager")],
)
def test_the_tree_equals_a_plain_pass(architecture, attention):
    backend, reference = backend_and_reference(architecture, attention)
    assert backend.engine.abilities.takes_trees
    assert backend.engine.abilities.takes_scopes
    assert_equals_slow(backend, reference, TASKS)
    effect = reference.margin(TASKS[0], [5]) - reference.margin(TASKS[0])
    assert abs(effect) > 1e-3, "the masks must matter"


def test_a_window_counted_in_places_gets_no_tree_but_keeps_its_masks():
    backend, reference = backend_and_reference("gpt_neo")
    assert not backend.engine.abilities.takes_trees
    assert_equals_slow(backend, reference, TASKS)


@pytest.mark.parametrize("architecture", ["bloom", "mamba"])
def test_other_architectures_are_scored_plainly_and_refuse_masks_by_name(architecture):
    backend, reference = backend_and_reference(architecture)
    found = Outcome(backend, with_variants(TASKS, [PLAIN])).logps
    for task in TASKS:
        assert found[task.item_id, "none"] == pytest.approx(reference.score(task), abs=3e-4)
    with refused("cannot-mask") as refusal:
        Outcome(backend, TASKS)
    assert architecture in str(refusal.value)
    assert "group" in str(refusal.value)


def test_alibi_gets_no_tree_but_may_keep_its_masks():
    backend, reference = backend_and_reference("mpt")
    assert not backend.engine.abilities.takes_trees
    found = Outcome(backend, TASKS).logps
    for task in TASKS:
        expected = reference.score(task, [1, 2, 5])
        assert found[task.item_id, "both"] == pytest.approx(expected, abs=3e-4)


def test_a_model_that_looks_ahead_is_refused():
    tokenizer = tiny.tokenizer("bytes")
    model = tiny.model("bert", len(tokenizer))
    loaded = LoadedModel(model, tokenizer_for(tokenizer, None, "bert"), torch.device("cpu"))
    with refused("failed-self-test") as refusal:
        CausalBackend(loaded, "bert", "float32")
    assert "left to right" in str(refusal.value), "it is this check that fails"


def test_scores_do_not_depend_on_the_batch():
    backend, _ = backend_and_reference("llama", "sdpa")
    together = Outcome(backend, TASKS).logps
    alone = {}
    for task in TASKS:
        alone |= Outcome(backend, [task]).logps
    backend.engine.budget = replace(backend.engine.budget, max_pieces=1)
    row_by_row = Outcome(backend, TASKS[::-1]).logps
    for other in (alone, row_by_row):
        assert other.keys() == together.keys()
        for key, logps in together.items():
            assert other[key] == pytest.approx(logps, abs=1e-4)


def test_items_that_start_alike_share_their_prefix():
    backend, _ = backend_and_reference("llama")
    tasks = [
        task_of(f"Les amis de Noé que mon père a {{{verb}s|{verb}}}", item_id)
        for item_id, verb in enumerate(["vu", "lu", "porté"])
    ]
    one = backend.prepare(batch_of(tasks[:1])).layout
    three = backend.prepare(batch_of(tasks)).layout
    assert three.n_nodes < 2 * one.n_nodes


@pytest.mark.parametrize("architecture", ["llama", "mistral", "mpt"])
def test_the_fixed_shapes_of_a_gpu_change_no_score(architecture):
    backend, reference = backend_and_reference(architecture)
    backend.engine.budget = replace(
        backend.engine.budget, max_pieces=1024, length_step=64, pads_rows=True
    )
    for shape in backend.prepare(batch_of(TASKS)).layout.shapes:
        assert shape.length % 64 == 0
        assert shape.n_rows in (1, 2, 4, 8, 16, 1024 // shape.length)
    assert_equals_slow(backend, reference, TASKS)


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
    assert_equals_slow(backend, reference, with_variants(TASKS, variants))
