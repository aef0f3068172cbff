"""These need a GPU, and no database."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import slow
import test_masked
import tiny
import torch
from tasks import batch_of
from test_scoring import MASKABLE, TASKS, assert_equals_slow, backend_and_reference

from agreebase.analyses.probes.gpu import find_gpu
from agreebase.analyses.probes.logistic import fit_and_predict
from agreebase.ingest.models.backends.registry import load_backend
from agreebase.ingest.models.spec import ModelSpec, Resources
from agreebase.ingest.scoring.arrays import Lists
from agreebase.ingest.scoring.rescoring import Band
from agreebase.ingest.scoring.scorer import Scorer
from agreebase.ingest.training import network
from agreebase.ingest.training.corpus import Corpus
from agreebase.ingest.training.feeding import feeds
from agreebase.ingest.training.optimisers import Optimisers
from agreebase.ingest.training.presets import PRESETS
from agreebase.ingest.training.vocabulary import word_tokenizer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("architecture", MASKABLE)
def test_a_gpu_gives_the_scores_of_the_cpu(architecture):
    backend, reference = backend_and_reference(architecture, "sdpa", device="cuda")
    assert backend.engine.abilities.takes_trees
    assert_equals_slow(backend, reference, TASKS)


@pytest.mark.parametrize("architecture", ["bert", "roberta", "modernbert"])
def test_a_gpu_gives_a_masked_model_the_scores_of_the_cpu(architecture):
    test_masked.assert_equals_slow(*test_masked.backend_and_reference(architecture, device="cuda"), test_masked.TASKS)


@pytest.mark.parametrize("saved", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("share_on_gpu", [None, 0.4])
def test_bfloat16_on_a_gpu_decides_as_float32_does(saved, share_on_gpu, tmp_path):
    folder = tiny.save(tmp_path / "model", dtype=saved)
    limit = share_on_gpu and int(share_on_gpu * (folder / "model.safetensors").stat().st_size)
    backend, reference = (
        load_backend(ModelSpec(str(folder)).find(), "bfloat16", Resources("cuda", limit)),
        slow.Slow.load(folder),
    )
    done = Scorer(backend).score_all((batch_of([task], [0, 3]) for task in TASKS), Band())
    for task, (result, _) in zip(TASKS, done, strict=True):
        scores = result.scores
        for variant, margin, is_rescored in zip(task.variants, scores.margin, scores.is_rescored, strict=True):
            exact = reference.margin(task, variant.words)
            assert margin == pytest.approx(exact, abs=1e-3) if is_rescored else (margin > 0) == (exact > 0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_batch_is_queued_without_waiting_for_the_gpu(dtype):
    backend, _ = backend_and_reference("llama", "sdpa", device="cuda", dtype=dtype)
    prepared = backend.prepare(batch_of(TASKS, [0, 3]))
    torch.cuda.set_sync_debug_mode("error")
    try:
        wait = backend.start(prepared, dtype)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(wait().scores) == sum(len(task.variants) for task in TASKS)


@pytest.mark.parametrize("n_labels", [2, 3])
def test_a_gpu_gives_the_probe_of_the_cpu(n_labels):
    draw = np.random.default_rng(0)
    labels, noise = draw.integers(n_labels, size=10_000), draw.normal(size=(10_000, 256))
    noise[np.arange(10_000), labels] += 1.5
    vectors = noise @ (draw.normal(size=(256, 256)) / np.arange(1, 257)[:, None])  # Correlated, as real ones are.
    train, test = np.split((vectors / vectors.std(axis=0)).astype(np.float32), [8000])
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    on_gpu, is_converged = fit_and_predict(train, labels[:8000], test, find_gpu("auto"))
    on_cpu, _ = fit_and_predict(train, labels[:8000], test)
    assert torch.cuda.max_memory_allocated() - before >= train.nbytes
    assert is_converged
    assert (on_gpu == labels[8000:]).mean() == pytest.approx((on_cpu == labels[8000:]).mean(), abs=0.01)
    assert (on_gpu == on_cpu).mean() > 0.98


@pytest.mark.parametrize("name", PRESETS)
def test_a_gpu_trains_as_the_cpu_does_and_the_papers_steps_never_wait_for_it(name, monkeypatch):
    monkeypatch.setattr(network, "_MOST_LOGITS", 20_000)
    sizes = {"n_layers": 2, "n_heads": 2, "width": 32, "feed_forward": 48, "context": 40, "batch_rows": 8}
    preset = replace(PRESETS[name], n_tokens=320 * 30, embedding_rate=0.01, **sizes)
    starts = np.random.default_rng(0).integers(180, size=2000)
    counting = Corpus(Lists.ranges(starts, starts + 5 + starts % 15), np.ones_like(starts), 200)
    batches = list(counting.batches(8, 40, (0,)))[: preset.n_steps]
    torch.manual_seed(0)
    untrained, found = network.Network(preset, word_tokenizer(list(map(str, range(197))), lower_case=False)), []
    for device in map(torch.device, ("cpu", "cuda")):
        optimisers, losses = Optimisers(copy.deepcopy(untrained).to(device)), []
        try:
            for step, feed in enumerate(
                feeds(iter(batches), device, counting.word_shares() if preset.is_frugal else None)
            ):
                losses.append(optimisers.step(feed, step))
                torch.cuda.set_sync_debug_mode("error" if name == "paper" else "default")
        finally:
            torch.cuda.set_sync_debug_mode("default")
        found.append(torch.stack(losses).tolist())
    assert found[1] == pytest.approx(found[0], rel=0.05)
    assert found[1][-1] < 0.8 * found[1][0]
