"""Patches inside the blocks, and their attributions, equal what plain hooks give."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
import torch

from agreebase.ingest.arrays import Ragged
from agreebase.ingest.scoring.batches import ComponentPatch, Donors
from agreebase.ingest.scoring.scorer import Scorer

from support import causal, masked
from support.diagnostics import refused
from support.plain_hooks import PlainHooks
from support.tasks import Variant, batch_of, task_of

PROJECTIONS = {
    "gpt2": ("attn.c_proj", "mlp.c_proj"),
    "llama": ("self_attn.o_proj", "mlp.down_proj"),
    "gpt_neox": ("attention.dense", "mlp.dense_4h_to_h"),
    "bert": ("attention.output.dense", "output.dense"),
    "opt": ("self_attn.out_proj", "fc2"),
}
HEAD_WIDTH = 8
ITEMS = [
    task_of("Les amis de mon père {sont|est} là.", 1),
    task_of("Les lettres qu'il a {écrites|écrite} hier.", 2),
]
DONORS = [
    task_of("Un chien de ma sœur {sont|est} parti.", 3),
    task_of("La maison qu'il a {écrites|écrite} hier.", 4),
]
each_architecture = pytest.mark.parametrize(
    "architecture",
    ["gpt2", "llama", "gpt_neox", "bert", pytest.param("opt", marks=pytest.mark.thorough)],
)


def backend_and_reference(architecture):
    support = masked if architecture == "bert" else causal
    return support.backend_and_reference(architecture, attention="sdpa")


class ComponentHooks(PlainHooks):
    """Moves some units, listed by block, a `share` of the way to the donor's values."""

    def __init__(self, reference, architecture, component, units, share=1.0):
        super().__init__(reference, layer=None)
        self.projection = PROJECTIONS[architecture][component not in ("attention", "head")]
        self.component = component
        self.units = units
        self.share = share

    def _columns(self, block):
        if self.component in ("attention", "mlp"):
            return slice(None)
        size = HEAD_WIDTH if self.component == "head" else 1
        return [unit * size + offset for unit in self.units[block] for offset in range(size)]

    def _forward(self, ids, change):
        def hook_for(block):
            def hook(_module, args, *output):
                values = output[0] if output else args[0]
                plain = values.reshape(1, len(ids), -1)
                mixed = plain.clone()
                columns = self._columns(block)
                mixed[..., columns] += self.share * (change(plain, block) - plain)[..., columns]
                return mixed.view(values.shape)

            return hook

        with ExitStack() as hooks, torch.no_grad():
            for block in self.units:
                module = self.reference.blocks[block - 1].get_submodule(self.projection)
                if self.component in ("head", "neuron"):
                    hooks.enter_context(module.register_forward_pre_hook(hook_for(block)))
                else:
                    hooks.enter_context(module.register_forward_hook(hook_for(block)))
            return self.reference.model(torch.tensor([ids])).logits[0].log_softmax(-1)


def edit_of(component, units, **options):
    by_block = {block: np.array(listed) for block, listed in units.items()}
    return ComponentPatch(min(units), component=component, units=by_block, **options)


def score(backend, variants):
    batch = batch_of([item._replace(variants=variants) for item in ITEMS])
    positions = Ragged.of([range(1, len(item.spans) + 1) for item in ITEMS])
    donors = Donors(np.array([0, 1]), np.array([0, 0]), batch_of(DONORS).items, positions)
    return Scorer(backend).score(replace(batch, donors=donors))


@each_architecture
def test_each_component_equals_plain_hooks(architecture):
    backend, reference = backend_and_reference(architecture)
    last_word = 6 if architecture == "bert" else 5
    asked = {
        "attention": [({2: [0]}, 2)],
        "mlp": [({3: [0]}, last_word)],
        "head": [({1: [3]}, 2), ({2: [1], 3: [0, 2]}, last_word), ({2: [0, 1, 2, 3]}, 2)],
        "neuron": [({2: [47], 3: [5, 9]}, last_word)],
        "mlp-dimension": [({2: [31]}, 2)],
    }
    found = {}
    for component, patches in asked.items():
        variants = [
            Variant(str(units), [at], edit=edit_of(component, units)) for units, at in patches
        ]
        scores = score(backend, variants).scores
        expected = []
        for item, donor in zip(ITEMS, DONORS, strict=True):
            for units, at in patches:
                hooks = ComponentHooks(reference, architecture, component, units)
                expected.append(hooks.margins(item, at, donor, at)[0])
        assert scores.margin == pytest.approx(expected, abs=2e-4), component
        assert np.abs(scores.margin - scores.baseline_margin).max() > 1e-3
        found[component] = scores.margin
    assert found["head"][2::3] == pytest.approx(found["attention"], abs=1e-4)
    assert backend._component_test.can_skip_blocks


@each_architecture
def test_an_attribution_is_the_slope_of_a_real_patch(architecture):
    backend, reference = backend_and_reference(architecture)
    reference.model.double()
    for component in ("head", "neuron", "mlp-dimension"):
        edit = edit_of(component, {1: [], 2: [], 3: []}, is_estimate=True)
        item_ids, estimates = score(backend, [Variant("estimate", [2], edit=edit)]).attributions
        assert item_ids.tolist() == [1, 2]
        assert not estimates[:, -1].any(), "the last block cannot reach the target from here"
        unit = int(np.abs(estimates[1, 1]).argmax())
        ahead, behind = (
            ComponentHooks(reference, architecture, component, {2: [unit]}, share).margins(
                ITEMS[1], 2, DONORS[1], 2
            )[0]
            for share in (0.01, -0.01)
        )
        assert estimates[1, 1, unit] == pytest.approx((ahead - behind) / 0.02, rel=0.01)


def test_small_passes_give_the_same_and_leave_out_the_earlier_blocks():
    backend, _ = backend_and_reference("llama")
    variants = [Variant(str(n), [5], edit=edit_of("neuron", {3: [n]})) for n in range(48)]
    expected = score(backend, variants).scores.margin
    backend.engine.budget = replace(backend.engine.budget, max_pieces=32)
    n_nodes = []
    blocks = backend.engine.architecture.blocks
    with blocks[0].self_attn.o_proj.register_forward_pre_hook(
        lambda _module, args: n_nodes.append(args[0].shape[:2].numel())
    ):
        assert score(backend, variants).scores.margin == pytest.approx(expected, abs=1e-4)
        of_many = sum(n_nodes)
        score(backend, variants[:1])
    assert sum(n_nodes) == 2 * of_many


@pytest.mark.parametrize(
    ("architecture", "component"), [("mixtral", "neuron"), ("mamba", "attention")]
)
def test_a_component_that_a_model_lacks_is_refused(architecture, component):
    backend, _ = causal.backend_and_reference(architecture)
    with refused("unreachable-component"):
        backend.n_units(component)


def test_a_projection_that_the_model_goes_round_is_refused():
    backend, _ = backend_and_reference("gpt2")
    mlp = backend.engine.architecture.blocks[1].mlp
    mlp.forward = lambda states: mlp.c_proj.forward(mlp.act(mlp.c_fc(states)))
    with refused("unreachable-component"):
        score(backend, [Variant("mlp", [2], edit=edit_of("mlp", {2: [0]}))])
    assert backend.n_units("head") == 4
