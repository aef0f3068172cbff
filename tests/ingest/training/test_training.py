import hashlib
import json
import random
import re
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from agreebase import AgreebaseError
from agreebase.ingest import generate, ingest, train
from agreebase.ingest.languages.sentences import split_sentences
from agreebase.ingest.training import corpus, network, preparation
from agreebase.ingest.training.cutting import cut_sentences
from agreebase.ingest.training.exclusions import Exclusions
from agreebase.ingest.training.feeding import feeds
from agreebase.ingest.training.network import Network
from agreebase.ingest.training.optimisers import Muon, Optimisers
from agreebase.ingest.training.preparation import prepare
from agreebase.ingest.training.presets import PRESETS
from agreebase.ingest.training.vocabulary import END, word_tokenizer
from agreebase.progress import Progress

from support import slow_training

pytestmark = pytest.mark.slow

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
TINY = {name: replace(preset, embedding_rate=0.01, **SIZES) for name, preset in PRESETS.items()}


@pytest.fixture
def sentences():
    texts = [
        line[9:]
        for line in generate("text.conllu", 600, seed=3).read_text().splitlines()
        if line.startswith("# text")
    ]
    Path("text.txt").write_text("\n".join(texts))
    return texts


@pytest.mark.parametrize("preset", TINY)
def test_training_learns_and_saves_a_folder_that_other_tools_load(sentences, filled, preset):
    trained = train(["text.txt"], "model", preset=TINY[preset], device="cpu")
    history = list(
        json.loads(Path("model/training.json").read_text())["perplexity_by_step"].values()
    )
    assert history[-1] == trained.perplexity < history[0] / 2
    model, tokenizer = (
        kind.from_pretrained("model")
        for kind in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer)
    )
    losses = []
    for text in slow_training.split(sentences)[1]:
        ids = torch.tensor([*tokenizer(text).input_ids, tokenizer.eos_token_id])
        losses += torch.nn.functional.cross_entropy(
            model.float()(ids[None]).logits[0, :-1], ids[1:], reduction="none"
        ).tolist()
    assert float(torch.tensor(losses).mean().exp()) == pytest.approx(trained.perplexity, rel=0.01)
    assert ingest(filled, "model").n_predictions > 70
    assert filled.query("select max(abs(logp_end_correct)) from predictions").item() == 0


class Interrupter(Progress):
    @contextmanager
    def task(self, label, total, unit):
        steps = iter(range(total))

        def advance(_):
            if next(steps) == 29:
                raise KeyboardInterrupt

        yield advance


@pytest.mark.parametrize("preset", TINY)
def test_training_resumes_to_the_same_weights(sentences, preset):
    options = {"preset": TINY[preset], "device": "cpu"}
    train(["text.txt"], "calm", **options)
    options["n_checkpoints"] = 3
    with pytest.raises(KeyboardInterrupt):
        train(["text.txt"], "stopped", progress=Interrupter(), **options)
    with pytest.raises(AgreebaseError, match="another seed"):
        train(["text.txt"], "stopped", seed=1, **options)
    notes = []
    train(
        ["text.txt"],
        "stopped",
        progress=type("Listener", (Progress,), {"note": staticmethod(notes.append)})(),
        **options,
    )
    assert "Resuming at step 24 of 64." in notes
    assert re.fullmatch(
        r"Step 64 of 64: loss [\d.]+, [\d,]+ tokens a second, held-out perplexity [\d.]+", notes[-1]
    )
    torch.testing.assert_close(
        load_file("stopped/model.safetensors"),
        load_file("calm/model.safetensors"),
        atol=2e-3,
        rtol=0,
    )
    assert sorted(path.name for path in Path("stopped/checkpoints").iterdir()) == [
        f"checkpoint-{n}" for n in (0, 16, 64)
    ]
    torch.testing.assert_close(
        *(
            load_file(f"stopped/{own}/model.safetensors")
            for own in (".", "checkpoints/checkpoint-64")
        )
    )


def test_the_paper_preset_resumes_from_the_sparse_adam_of_format_5(sentences):
    text = prepare(sentences, TINY["paper"], Exclusions([]))
    model = Network(TINY["paper"], text.tokenizer)
    released = Optimisers(model)
    released._all[1] = torch.optim.SparseAdam(model.vectors.parameters(), 0.01, betas=(0.9, 0.99))
    model.vectors.weight.grad = torch.randn_like(model.vectors.weight).to_sparse(1)
    released._all[1].step()
    model.zero_grad()
    resumed = Optimisers(model)
    resumed.load({name: own.clone() for name, own in released.tensors().items()})
    torch.testing.assert_close(resumed.tensors(), released.tensors(), check_dtype=False)
    resumed.step(next(feeds(text.training.batches(2, 40, (0,)), torch.device("cpu"))), 1)
    assert resumed.tensors()["1.0.step"] == 2


def test_the_checkpoints_of_two_seeds_give_one_learning_curve(sentences, filled):
    for seed in (1, 2):
        train(
            ["text.txt"],
            f"seed{seed}",
            preset=TINY["small"],
            seed=seed,
            n_tokens=640,
            n_checkpoints=2,
            device="cpu",
        )
    ingest(filled, ["seed1/checkpoints", "seed2/checkpoints"], layers="none", conditions="none")
    assert filled.query("learning_curve").select("family", "step", "n_runs").rows() == [
        ("seed1", 0, 2),
        ("seed1", 2, 2),
    ]


def test_excluded_sentences_are_dropped_whatever_their_case_and_punctuation(sentences, cli):
    Path("text.txt").write_text(
        "\n".join(
            [
                *sentences,
                "Or, LES ZÈBRES qu’il a vus — dit-on — sont là. Quel okapi !",
                "Quel tapir !",
            ]
        )
    )
    Path("items.csv").write_text("sentence\nLes zèbres qu'il a {vus|vu}\n")
    assert (
        "1 paragraphs excluded"
        in cli("train", "text.txt", "-o", "model", "--tokens", 1, "--exclude", "items.csv").stderr
    )
    assert not {"zèbres", "okapi"} & set(
        json.loads(Path("model/tokenizer.json").read_text())["model"]["vocab"]
    )
    assert "did not make" in cli.error("train", "text.txt", "-o", ".")
    assert "plain text" in cli.error("train", "text.conllu", "-o", "other")


def awkward_paragraphs(n):
    """Abbreviations, quotation marks and odd letters, in any order."""
    words = "M Mme No no etc U.S.A J.-C p Art 12 3 mot Paul Été qu’il cœur ΟΔΟΣ İ Ⅳ 中 e\u0301 <eos> _ \u00ad"
    marks = [*".. ...!?…»«\"'()[]—–-%¿“”,", "...", "--"]
    draw, pieces = random.Random(0), [*words.split(), *marks, *" " * 25, "\u00a0", "\t"]
    return ["".join(draw.choices(pieces, k=draw.randint(0, 40))) for _ in range(n)]


@pytest.mark.parametrize("language", ["fr", "en"])
def test_remembered_junctions_cut_as_the_splitter_does(language):
    long = ["Il dort. M. Paul aussi ! " * 500, "Ici. " + "Sans fin " * 1500 + "là. Oui."]
    for paragraph in [*awkward_paragraphs(3000), *long]:
        assert cut_sentences(paragraph, language) == list(split_sentences(paragraph, language))


def test_hashed_runs_of_words_find_what_a_search_does():
    draw = random.Random(0)
    texts = [
        " ".join(draw.choices(["le", "Œuf,", "oeuf", "là", "1"], k=draw.randint(0, 16)))
        for _ in range(400)
    ]
    excluded = ["", "12", "là le là", *[text for text in texts if len(text) > 35][:12]]
    found = Exclusions(excluded).overlap(texts)
    assert found.tolist() == [slow_training.overlaps(text, excluded) for text in texts]
    assert 0.1 < found.mean() < 0.9
    assert not Exclusions(excluded).overlap(["", "là le", "là"]).any()


@pytest.mark.parametrize(("preset", "block"), [("small", 9000), ("paper", 10**6)])
def test_text_read_in_blocks_gives_the_tokenizers_own_stream(sentences, monkeypatch, preset, block):
    monkeypatch.setattr(preparation, "_BLOCK_CHARACTERS", block)
    monkeypatch.setattr(corpus, "_SENTENCES_AT_ONCE", 100)
    paragraphs, excluded, preset = sentences + awkward_paragraphs(300), sentences[:3], TINY[preset]
    text = prepare(
        paragraphs, preset, Exclusions(excluded), [(re.compile("que"), 3), (re.compile("ont"), 2)]
    )
    kept = [own for own in paragraphs if not slow_training.overlaps(own, excluded)]
    training, validation = slow_training.split(kept)
    tokenizer = slow_training.tokenizer_of(training, preset)
    assert (text.tokenizer.to_str(), text.n_excluded_paragraphs) == (
        tokenizer.to_str(),
        len(paragraphs) - len(kept),
    )
    repeats = [3 if "que" in own else 2 if "ont" in own else 1 for own in training]
    for ours, texts, times in (
        (text.validation, validation, [1] * len(validation)),
        (text.training, training, repeats),
    ):
        rows = [[*tokenizer.encode(own).ids, END] for own in texts]
        assert ours.sentences.lengths.tolist() == list(map(len, rows))
        whole = np.concatenate(rows, dtype=np.int32).tobytes() + np.array(times).tobytes()
        assert ours.fingerprint() == hashlib.sha256(whole).hexdigest()
        counts = np.bincount(
            np.concatenate([row * n for row, n in zip(rows, times, strict=True)]),
            minlength=tokenizer.get_vocab_size(),
        )
        np.testing.assert_allclose(ours.word_shares(), counts / counts.sum())
    for shape in ((4, 50), (1, 9)):
        expected = list(slow_training.batches(rows, repeats, *shape, (7, 1)))
        found = [
            np.dstack([own.inputs, own.targets, own.positions])
            for own in ours.batches(*shape, (7, 1))
        ]
        np.testing.assert_array_equal(found, expected)


def test_a_text_that_is_too_short_or_damaged_further_on_is_refused(sentences, monkeypatch):
    Path("empty.txt").touch()
    with pytest.raises(AgreebaseError, match="0 sentences are too few"):
        train(["empty.txt"], "model")
    monkeypatch.setattr(preparation, "_BLOCK_CHARACTERS", 9000)
    Path("text.txt").write_text("\n".join([*sentences * 4, "\0"]))
    with pytest.raises(AgreebaseError, match="a NUL byte"):
        train(["text.txt"], "model", preset=TINY["small"])


@pytest.mark.parametrize("preset", TINY)
def test_losses_and_gradients_are_those_of_one_sentence_at_a_time(sentences, monkeypatch, preset):
    monkeypatch.setattr(network, "_MOST_LOGITS", 5000)
    text = prepare(sentences, TINY[preset], Exclusions([]))
    model, batch = Network(TINY[preset], text.tokenizer), next(text.training.batches(3, 40, (0,)))
    shares = text.training.word_shares() if model.preset.is_frugal else None
    (feed,), found = feeds(iter([batch]), torch.device("cpu"), shares), []
    for losses in (
        model(feed)[batch.targets.ravel() >= 0],
        slow_training.losses(model, batch, shares),
    ):
        gradients = torch.autograd.grad(losses.mean(), list(model.parameters()))
        found.append([losses, *(own.to_dense() for own in gradients)])
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(model(feed).sum() / feed.n_tokens, losses.mean())


def test_the_loss_keeps_no_logits_for_the_gradient(monkeypatch):
    monkeypatch.setattr(network, "_MOST_LOGITS", 10_000)
    states, embeddings, kept = (
        torch.randn(200, 4, requires_grad=True),
        torch.randn(1000, 4, requires_grad=True),
        [],
    )
    with torch.autograd.graph.saved_tensors_hooks(
        lambda own: kept.append(own.numel()) or own, lambda own: own
    ):
        network.token_losses(states, embeddings, None, torch.arange(200))
    assert 0 < sum(kept) < 10_000


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_muon_moves_the_weights_as_torchs_does(dtype):
    torch.manual_seed(0)
    start = [0.02 * torch.randn(shape) for shape in ((48, 32), (32, 48), (48, 32))]
    ours, theirs = ([own.clone() for own in start] for _ in range(2))
    optimisers = Muon(ours, 0.01, dtype), torch.optim.Muon(theirs, lr=0.01, weight_decay=0.05)
    for _ in range(4):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = b.grad = torch.randn_like(a)
        for optimiser in optimisers:
            optimiser.step()
    for a, b, before in zip(ours, theirs, start, strict=True):
        assert (a - b).norm() < 0.03 * (b - before).norm()


def test_the_paper_preset_has_the_papers_sizes():
    with torch.device("meta"):
        config = Network(PRESETS["paper"], word_tokenizer([], lower_case=False)).body.config
    assert (
        PRESETS["paper"].n_words,
        config.num_hidden_layers,
        config.num_attention_heads,
        config.hidden_size,
    ) == (
        50_000,
        16,
        16,
        768,
    )
