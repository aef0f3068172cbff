"""What is fitted on a GPU: probes, directions and whole models."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from agreebase.analyses.probes.logistic import find_gpu, fit_and_predict
from agreebase.ingest.arrays import Ragged
from agreebase.ingest.scoring.batches import Donors, Patch
from agreebase.ingest.training import network
from agreebase.ingest.training.corpus import Corpus
from agreebase.ingest.training.network import on_device
from agreebase.ingest.training.optimisers import Optimisers
from agreebase.ingest.training.presets import PRESETS
from agreebase.ingest.training.vocabulary import word_tokenizer

from gpu.loading import load, share_of
from support import tiny
from support.tasks import Variant, batch_of, task_of


@pytest.mark.parametrize("n_labels", [2, 3])
def test_a_gpu_gives_the_probe_of_the_cpu(n_labels):
    random = np.random.default_rng(0)
    labels = random.integers(n_labels, size=10_000)
    noise = random.normal(size=(10_000, 256))
    noise[np.arange(10_000), labels] += 1.5
    # The dimensions are correlated, as those of real vectors are.
    vectors = noise @ (random.normal(size=(256, 256)) / np.arange(1, 257)[:, None])
    train, test = np.split((vectors / vectors.std(axis=0)).astype(np.float32), [8000])
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    on_gpu, is_converged = fit_and_predict(train, labels[:8000], test, find_gpu("auto", print))
    on_cpu, _ = fit_and_predict(train, labels[:8000], test)
    assert torch.cuda.max_memory_allocated() - before >= train.nbytes
    assert is_converged
    cpu_accuracy = (on_cpu == labels[8000:]).mean()
    assert (on_gpu == labels[8000:]).mean() == pytest.approx(cpu_accuracy, abs=0.01)
    assert (on_gpu == on_cpu).mean() > 0.98


def batch_of_swaps(n_items):
    """Each item takes the state of its second word from a donor of the other number."""
    swap = [Variant("swap", [2], edit=Patch(0))]
    starts = ["Les", "Ces", "Mes", "Des", "Nos", "Vos", "Tes", "Ses"][:n_items]
    rest = "de la maison du juge que mon père et ses sœurs avaient déjà {vus|vu}"
    items = [task_of(f"{start} amis {rest}", row, swap) for row, start in enumerate(starts)]
    contexts = batch_of([task_of(f"Un ami {rest}", row) for row in range(n_items)]).items
    rows = np.arange(n_items)
    positions = Ragged.of([range(1, len(item.spans) + 1) for item in items])
    donors = Donors(rows, np.zeros_like(rows), contexts, positions)
    return replace(batch_of(items), donors=donors)


def search(backend, dtype="float32"):
    return backend.search_direction([batch_of_swaps(8)], dtype, 1, lambda _: None)


@pytest.mark.parametrize(("saved", "share_on_gpu"), [(torch.bfloat16, None), (torch.float32, 0.4)])
def test_a_gradient_keeps_no_copy_of_the_blocks_however_many_passes_it_takes(
    saved, share_on_gpu, tmp_path, monkeypatch
):
    """The weights are widened or fetched for each pass. Here they are large beside the states."""
    sizes = {"hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 6}
    monkeypatch.setitem(tiny.CONFIGS, "llama", tiny.CONFIGS["llama"] | sizes)
    folder = tiny.save(tmp_path / "model", dtype=saved)
    backend = load(folder, max_memory=share_on_gpu and share_of(folder, share_on_gpu))
    backend.engine.budget = replace(backend.engine.budget, max_pieces=64)
    assert len(backend.prepare(batch_of_swaps(8)).layout.shapes) >= 4
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    direction = search(backend)
    one_float32_copy = 4 * backend.facts.n_parameters
    assert torch.cuda.max_memory_allocated() - before < one_float32_copy / 2
    assert direction @ search(load(folder, device="cpu")) > 0.99


def test_no_gradient_goes_through_cudnns_attention(model_folder, monkeypatch):
    backend = load(model_folder())
    attend = torch.nn.functional.scaled_dot_product_attention
    cudnn_was_allowed = set()

    def watched(query, *args, **options):
        if query.requires_grad:
            cudnn_was_allowed.add(torch.backends.cuda.cudnn_sdp_enabled())
        return attend(query, *args, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    assert np.isfinite(search(backend, "float16")).all()
    assert cudnn_was_allowed == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize("name", PRESETS)
def test_a_gpu_trains_as_the_cpu_does_and_the_papers_steps_never_wait_for_it(name, monkeypatch):
    monkeypatch.setattr(network, "_MOST_LOGITS", 20_000)
    sizes = {
        "n_layers": 2,
        "n_heads": 2,
        "width": 32,
        "feed_forward": 48,
        "context": 40,
        "batch_rows": 8,
    }
    preset = replace(PRESETS[name], n_tokens=320 * 30, embedding_rate=0.01, **sizes)
    starts = np.random.default_rng(0).integers(180, size=2000)
    counting = Corpus(Ragged.ranges(starts, starts + 5 + starts % 15), np.ones_like(starts), 200)
    batches = list(counting.batches(8, 40, (0,)))[: preset.n_steps]
    torch.manual_seed(0)
    words = word_tokenizer(list(map(str, range(197))), lower_case=False)
    untrained = network.Network(preset, words)
    word_shares = counting.word_shares() if preset.is_frugal else None

    def losses_on(device):
        optimisers = Optimisers(copy.deepcopy(untrained).to(device))
        losses = []
        try:
            for step, feed in enumerate(on_device(iter(batches), device, word_shares)):
                losses.append(optimisers.step(feed, step))
                torch.cuda.set_sync_debug_mode("error" if name == "paper" else "default")
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return torch.stack(losses).tolist()

    on_cpu = losses_on(torch.device("cpu"))
    on_gpu = losses_on(torch.device("cuda"))
    assert on_gpu == pytest.approx(on_cpu, rel=0.05)
    assert on_gpu[-1] < 0.8 * on_gpu[0]
