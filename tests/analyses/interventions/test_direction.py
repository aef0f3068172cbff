"""Each way of fitting finds a planted direction, and gradients pass through every model."""

import polars as pl
import pytest
import torch

from agreebase.analyses import intervene
from agreebase.analyses.interventions.direction import Direction
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.models.kernels import _OneDnnLinear

from support.diagnostics import refused

DIRECTION = torch.nn.functional.normalize(torch.arange(16.0) % 3 - 1, dim=0)


class Summing(torch.nn.Module):
    def forward(self, states):
        return states.cumsum(1)


class Planted(torch.nn.Module):
    """It reads the number along `DIRECTION`. The nouns also differ widely along all the others."""

    def __init__(self, words):
        super().__init__()
        self.embedding = torch.nn.Embedding(len(words), 16)
        self.head = torch.nn.Linear(16, len(words), bias=False)
        self.blocks = torch.nn.ModuleList([Summing()])
        noise = 0.7 * torch.randn(len(words), 16, generator=torch.Generator().manual_seed(0))
        noise -= (noise @ DIRECTION)[:, None] * DIRECTION
        signs = torch.tensor([word.startswith("many") - word.startswith("one") for word in words])
        self.embedding.weight.data = noise + signs[:, None] * DIRECTION
        self.head.weight.data.zero_()[words.index("are")] = 3 * DIRECTION

    def forward(self, ids):
        return self.head(self.blocks[0](self.embedding(ids)))


def plant_a_direction(warehouse, hook=lambda *_: None):
    """Return the model of a new run."""
    rows = []
    words = ["<eos>", "<unk>", "the", "here", "is", "are"]
    for frame in range(150):
        rows.append((f"the [one{frame}] here {{is|are}}", "sg", frame))
        rows.append((f"the [many{frame}] here {{are|is}}", "pl", frame))
        words += [f"one{frame}", f"many{frame}"]
    stimuli = pl.DataFrame(rows, ["sentence", "value", "frame"], orient="row")
    add(warehouse, stimuli, within="frame", language="en")
    model = Planted(words)
    model.blocks[0].register_forward_hook(hook)
    ingest(warehouse, model, vocabulary=words, conditions="none", layers="none")
    return model


@pytest.mark.slow
def test_a_direction_that_is_not_finite_is_never_stored(warehouse):
    def spoil_gradient(_module, _inputs, states):
        if states.requires_grad:
            states.register_hook(lambda gradient: gradient * torch.nan)

    model = plant_a_direction(warehouse, spoil_gradient)
    with refused("not-finite"):
        intervene(warehouse, "direction", model=model, layer=0)
    assert warehouse.query("from agreebase_directions")["direction"].explode().is_finite().all()


@pytest.mark.slow
def test_each_way_finds_a_planted_direction_and_the_controls_do_not(warehouse):
    model = plant_a_direction(warehouse)
    intervene(warehouse, "direction", model=model, layer=0)
    directions = dict(warehouse.query("directions").select("method", "direction").rows())
    flips = dict(warehouse.query("select method, flips from swap_effects").rows())
    for method in ("mean_difference", "probe", "das"):
        assert abs(DIRECTION.numpy() @ directions[method]) > 0.9
        assert flips[method] > 0.9
    assert flips["whole_state"] == 1
    assert max(flips["random_direction"], flips["das_arbitrary"]) < 0.4
    tested = warehouse.query("select item_id, donor_id from interventions")
    assert 30 < tested["item_id"].n_unique() < 90
    assert set(tested["donor_id"]) <= set(tested["item_id"])
    assert intervene(warehouse, "direction", model=model, layer=0)["direction"][0].n_scores == 0


def test_a_packed_layer_passes_the_gradient_of_the_plain_one():
    weight = torch.randn(48, 32)
    states = torch.randn(5, 32, requires_grad=True)
    _OneDnnLinear(weight, torch.ones(48), torch.float32)(states).sum().backward()
    assert states.grad[0].numpy() == pytest.approx(weight.sum(0).numpy(), abs=1e-4)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("architecture", "dtype"),
    [
        ("llama", "bfloat16"),
        ("bert", "float32"),
        ("bert", "bfloat16"),
        ("mamba", "float32"),
        ("bloom", "float32"),
    ],
)
def test_other_models_and_precisions_are_patched_and_trained_through(
    warehouse, model_folder, monkeypatch, architecture, dtype
):
    # A model with random weights has no direction that would carry over to other items. So the
    # directions are scored on their own training items, where gradients that work must show.
    monkeypatch.setattr(Direction, "_test", property(lambda experiment: experiment._training))
    add(warehouse, generate("twins.conllu", 60, twins=True))
    ingest(warehouse, model_folder(architecture), conditions="none", layers="none", dtype=dtype)
    intervene(warehouse, ["patch", "direction"], limit=6)
    effects = warehouse.query("select method, avg(effect) from interventions group by all")
    effects = dict(effects.rows())
    assert effects["das"] < effects["random_direction"]
    largest_gap = warehouse.query(
        "select max(abs(donor_margin + twin.target_margin)) from interventions "
        "join unmasked as twin on twin.item_id = donor_id where method = 'other_value'"
    ).item()
    assert largest_gap < (1e-3 if dtype == "float32" else 0.5)
