import json
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

from agreebase import AgreebaseError
from agreebase.ingest import generate, ingest, train
from agreebase.ingest.training.corpus import Corpus, Exclusions, split_text
from agreebase.ingest.training.network import Network
from agreebase.ingest.training.presets import PRESETS
from agreebase.ingest.training.vocabulary import learn_vocabulary
from agreebase.progress import Progress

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
        line[9:] for line in generate("text.conllu", 600, seed=3).read_text().splitlines() if line.startswith("# text")
    ]
    Path("text.txt").write_text("\n".join(texts))
    return texts


@pytest.mark.parametrize("preset", TINY)
def test_training_learns_and_saves_a_folder_that_other_tools_load(sentences, filled, preset):
    trained = train(["text.txt"], "model", preset=TINY[preset], device="cpu")
    history = list(json.loads(Path("model/training.json").read_text())["perplexity_by_step"].values())
    assert history[-1] == trained.perplexity < history[0] / 2
    model, tokenizer = (
        kind.from_pretrained("model") for kind in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer)
    )
    losses = []
    for text in split_text(sentences, Exclusions([])).validation:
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


def test_training_resumes_to_the_same_weights(sentences):
    options = {"preset": TINY["small"], "device": "cpu"}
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
    torch.testing.assert_close(
        load_file("stopped/model.safetensors"), load_file("calm/model.safetensors"), atol=2e-3, rtol=0
    )
    assert sorted(path.name for path in Path("stopped/checkpoints").iterdir()) == [
        f"checkpoint-{n}" for n in (0, 16, 64)
    ]
    torch.testing.assert_close(
        *(load_file(f"stopped/{own}/model.safetensors") for own in (".", "checkpoints/checkpoint-64"))
    )


def test_the_checkpoints_of_two_seeds_give_one_learning_curve(sentences, filled):
    for seed in (1, 2):
        train(["text.txt"], f"seed{seed}", preset=TINY["small"], seed=seed, n_tokens=640, n_checkpoints=2, device="cpu")
    ingest(filled, ["seed1/checkpoints", "seed2/checkpoints"], layers="none", conditions="none")
    assert filled.query("learning_curve").select("family", "step", "n_runs").rows() == [
        ("seed1", 0, 2),
        ("seed1", 2, 2),
    ]


def test_excluded_sentences_are_dropped_whatever_their_case_and_punctuation(sentences, cli):
    Path("text.txt").write_text(
        "\n".join([*sentences, "Or, LES ZÈBRES qu’il a vus — dit-on — sont là. Quel okapi !", "Quel tapir !"])
    )
    Path("items.csv").write_text("sentence\nLes zèbres qu'il a {vus|vu}\n")
    assert (
        "1 paragraphs excluded"
        in cli("train", "text.txt", "-o", "model", "--tokens", 1, "--exclude", "items.csv").stderr
    )
    assert not {"zèbres", "okapi"} & set(json.loads(Path("model/tokenizer.json").read_text())["model"]["vocab"])
    assert "did not make" in cli.error("train", "text.txt", "-o", ".")
    assert "plain text" in cli.error("train", "text.conllu", "-o", "other")


def test_a_pass_reads_each_sentence_as_often_as_asked(sentences):
    tokenizer = learn_vocabulary(sentences, 2000, lower_case=True)
    repeats = [1 + at % 3 for at in range(len(sentences))]
    read = Counter()
    for batch in Corpus(sentences, tokenizer, repeats).batches(4, 50, (0,)):
        read.update(batch.inputs[batch.targets >= 0].tolist())
    assert read == Counter(
        piece for text, n in zip(sentences, repeats, strict=True) for piece in tokenizer.encode(text).ids * n
    )


def test_the_paper_preset_has_the_papers_sizes(sentences):
    with torch.device("meta"):
        config = Network(PRESETS["paper"], learn_vocabulary(sentences, 100, lower_case=False)).body.config
    assert (PRESETS["paper"].n_words, config.num_hidden_layers, config.num_attention_heads, config.hidden_size) == (
        50_000,
        16,
        16,
        768,
    )
