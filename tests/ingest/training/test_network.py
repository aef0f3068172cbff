"""The network and its optimisers, against the obvious ways."""

import pytest
import torch

from agreebase.ingest.training import network
from agreebase.ingest.training.network import Network, on_device
from agreebase.ingest.training.optimisers import Muon, Optimisers
from agreebase.ingest.training.preparation import Exclusions, prepare
from agreebase.ingest.training.presets import PRESETS
from agreebase.ingest.training.vocabulary import word_tokenizer

from support import slow_training

CPU = torch.device("cpu")


def gradients(losses, model):
    return [
        part.to_dense() for part in torch.autograd.grad(losses.mean(), list(model.parameters()))
    ]


@pytest.mark.parametrize("name", ["small", "paper"])
def test_losses_and_gradients_are_those_of_one_sentence_at_a_time(
    sentences, tiny_presets, monkeypatch, name
):
    monkeypatch.setattr(network, "_MOST_LOGITS", 5000)
    preset = tiny_presets[name]
    text = prepare(sentences, preset, Exclusions([]))
    model = Network(preset, text.tokenizer)
    batch = next(text.training.batches(3, 40, (0,)))
    shares = text.training.word_shares() if preset.is_frugal else None
    (moved,) = on_device(iter([batch]), CPU, shares)

    fast = model(moved)[batch.targets.ravel() >= 0]
    slow = slow_training.losses(model, batch, shares)
    rounding = {"atol": 1e-5, "rtol": 1e-4}  # Sums of float32, in another order.
    torch.testing.assert_close(fast, slow, **rounding)
    torch.testing.assert_close(gradients(fast, model), gradients(slow, model), **rounding)
    torch.testing.assert_close(model(moved).sum() / moved.n_tokens, slow.mean())


def test_the_loss_keeps_no_logits_for_the_gradient(monkeypatch):
    monkeypatch.setattr(network, "_MOST_LOGITS", 10_000)
    states = torch.randn(200, 4, requires_grad=True)
    embeddings = torch.randn(1000, 4, requires_grad=True)
    kept_sizes = []

    def keep(tensor):
        kept_sizes.append(tensor.numel())
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        network.token_losses(states, embeddings, None, torch.arange(200))
    assert 0 < sum(kept_sizes) < 10_000


def test_the_paper_preset_has_the_papers_sizes():
    with torch.device("meta"):
        config = Network(PRESETS["paper"], word_tokenizer([], lower_case=False)).body.config
    assert PRESETS["paper"].n_words == 50_000
    assert config.num_hidden_layers == 16
    assert config.num_attention_heads == 16
    assert config.hidden_size == 768


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_muon_moves_the_weights_as_torchs_does(dtype):
    torch.manual_seed(0)
    start = [0.02 * torch.randn(shape) for shape in ((48, 32), (32, 48), (48, 32))]
    ours = [weight.clone() for weight in start]
    theirs = [weight.clone() for weight in start]
    optimisers = [Muon(ours, 0.01, dtype), torch.optim.Muon(theirs, lr=0.01, weight_decay=0.05)]
    for _ in range(4):
        for our_weight, their_weight in zip(ours, theirs, strict=True):
            our_weight.grad = their_weight.grad = torch.randn_like(our_weight)
        for optimiser in optimisers:
            optimiser.step()
    for our_weight, their_weight, before in zip(ours, theirs, start, strict=True):
        # Torch's five steps in bfloat16 round its update by a few percent.
        assert (our_weight - their_weight).norm() < 0.03 * (their_weight - before).norm()


def test_the_paper_preset_resumes_from_the_sparse_adam_of_format_5(sentences, tiny_presets):
    text = prepare(sentences, tiny_presets["paper"], Exclusions([]))
    model = Network(tiny_presets["paper"], text.tokenizer)
    sparse_adam = torch.optim.SparseAdam(model.vectors.parameters(), 0.01, betas=(0.9, 0.99))
    model.vectors.weight.grad = torch.randn_like(model.vectors.weight).to_sparse(1)
    sparse_adam.step()
    model.zero_grad()
    released = Optimisers(model)
    released._optimisers[1] = sparse_adam

    resumed = Optimisers(model)
    resumed.load({name: tensor.clone() for name, tensor in released.tensors().items()})
    torch.testing.assert_close(resumed.tensors(), released.tensors(), check_dtype=False)
    resumed.step(next(on_device(text.training.batches(2, 40, (0,)), CPU)), 1)
    assert resumed.tensors()["1.0.step"] == 2
