"""`train`, from a text to a folder."""

import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

from agreebase.ingest import generate, ingest, train
from agreebase.ingest.training import preparation
from agreebase.ingest.training.presets import PRESETS
from agreebase.progress import Progress

from support import slow_training
from support.diagnostics import Listener, refused


@pytest.fixture(scope="module")
def text(sentences, tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_text("\n".join(sentences))
    return path


@pytest.fixture(scope="module", params=["small", "paper"])
def preset(request, tiny_presets):
    return tiny_presets[request.param]


@pytest.fixture(scope="module")
def trained(text, preset, tmp_path_factory):
    return train([text], tmp_path_factory.mktemp("trained"), preset=preset, device="cpu")


def weights_in(folder):
    return load_file(Path(folder, "model.safetensors"))


@pytest.mark.slow
def test_training_learns_and_saves_a_folder_that_other_tools_load(trained, sentences, filled):
    record = json.loads((trained.folder / "training.json").read_text())
    first, *_, last = record["perplexity_by_step"].values()
    assert last == trained.perplexity < first / 2

    model = transformers.AutoModelForCausalLM.from_pretrained(trained.folder).float()
    tokenizer = transformers.AutoTokenizer.from_pretrained(trained.folder)
    losses = []
    _, held_out = slow_training.split(sentences)
    for sentence in held_out:
        ids = torch.tensor([*tokenizer(sentence).input_ids, tokenizer.eos_token_id])
        logits = model(ids[None]).logits[0, :-1]
        losses += torch.nn.functional.cross_entropy(logits, ids[1:], reduction="none").tolist()
    # The saved weights are rounded to float16.
    assert float(torch.tensor(losses).mean().exp()) == pytest.approx(trained.perplexity, rel=0.01)

    assert ingest(filled, trained.folder).n_predictions > 70
    assert filled.query("select max(abs(logp_end_correct)) from predictions").item() == 0


class Interrupter(Progress):
    """Presses Ctrl-C at the 30th step."""

    @contextmanager
    def task(self, label, total, unit):
        steps = iter(range(1, total + 1))

        def advance(_):
            if next(steps) == 30:
                raise KeyboardInterrupt

        yield advance


@pytest.mark.slow
def test_training_resumes_to_the_same_weights(trained, text, preset):
    options = {"preset": preset, "device": "cpu", "n_checkpoints": 3}
    with pytest.raises(KeyboardInterrupt):
        train([text], "stopped", progress=Interrupter(), **options)
    with refused("another-recipe") as raised:
        train([text], "stopped", seed=1, **options)
    assert "seed" in str(raised.value)

    listener = Listener()
    train([text], "stopped", progress=listener, **options)
    assert listener.codes[:3] == ["text-prepared", "resuming", "training-step"]
    assert "24 of 64" in listener.notes[1]
    last_step = r"Step 64 of 64: loss [\d.]+, [\d,]+ tokens a second, held-out perplexity [\d.]+"
    assert re.fullmatch(last_step, listener.notes[-1])
    weights = weights_in("stopped")
    torch.testing.assert_close(weights, weights_in(trained.folder), atol=2e-3, rtol=0)
    kept = sorted(path.name for path in Path("stopped/checkpoints").iterdir())
    assert kept == ["checkpoint-0", "checkpoint-16", "checkpoint-64"]
    torch.testing.assert_close(weights, weights_in("stopped/checkpoints/checkpoint-64"))


@pytest.mark.slow
def test_checkpoints_that_are_asked_for_too_late_are_not_made_up(trained, text, preset):
    shutil.copytree(trained.folder, "model")
    listener = Listener()
    again = train(text, "model", preset=preset, n_checkpoints=2, device="cpu", progress=listener)
    assert again.perplexity == trained.perplexity
    assert listener.codes == ["text-prepared", "missed-checkpoints"]


@pytest.mark.thorough
def test_the_checkpoints_of_two_seeds_give_one_learning_curve(text, tiny_presets, filled):
    options = {"preset": tiny_presets["small"], "n_tokens": 640, "n_checkpoints": 2}
    for seed in (1, 2):
        train([text], f"seed{seed}", seed=seed, device="cpu", **options)
    ingest(filled, ["seed1/checkpoints", "seed2/checkpoints"], layers="none", conditions="none")
    curve = filled.query("learning_curve").select("family", "step", "n_runs")
    assert curve.rows() == [("seed1", 0, 2), ("seed1", 2, 2)]


def test_training_leaves_the_callers_random_numbers_and_progress_bars_alone(
    text, tiny_presets, monkeypatch, capsys
):
    monkeypatch.setattr(transformers.logging, "_tqdm_active", True)
    state = torch.get_rng_state()
    train(text, "model", preset=tiny_presets["small"], n_tokens=1, device="cpu")
    assert torch.equal(torch.get_rng_state(), state)
    assert transformers.logging.is_progress_bar_enabled()
    assert not capsys.readouterr().err


def test_excluded_sentences_are_dropped_whatever_their_case_and_punctuation(
    sentences, tiny_presets, cli, monkeypatch
):
    monkeypatch.setitem(PRESETS, "small", tiny_presets["small"])
    overlapping = "Or, LES ZÈBRES qu’il a vus — dit-on — sont là. Quel okapi !"
    Path("text.txt").write_text("\n".join([*sentences, overlapping, "Quel lama !"]))
    Path("items.csv").write_text("sentence\nLes zèbres qu'il a {vus|vu}\n")
    result = cli("train", "text.txt", "-o", "model", "--tokens", 1, "--exclude", "items.csv")
    assert "1 paragraphs excluded" in result.stderr
    vocabulary = json.loads(Path("model/tokenizer.json").read_text())["model"]["vocab"]
    assert {"zèbres", "okapi", "lama"} & set(vocabulary) == {"lama"}


@pytest.mark.parametrize(
    ("arguments", "code", "named"),
    [
        ({"preset": "large"}, "unknown-choice", "preset"),
        ({"seed": -1}, "bad-number", "seed"),
        ({"n_tokens": 1e6}, "bad-number", "n_tokens"),
        ({"n_checkpoints": 1}, "bad-number", "n_checkpoints"),
        ({"upsample": {"que": 0}}, "bad-number", "upsample"),
        ({"upsample": ["que"]}, "bad-pattern", "upsample"),
        ({"upsample": {"(que": 2}}, "bad-pattern", "(que"),
    ],
)
def test_a_bad_argument_is_refused_by_its_keyword(text, arguments, code, named):
    with refused(code) as raised:
        train(text, "model", **arguments)
    assert named in str(raised.value)
    assert not Path("model").exists()


def test_only_prose_is_read_and_only_our_own_folder_is_written(text):
    treebank = generate("text.conllu", 5)
    with refused("not-prose"):
        train(treebank, "model")
    for occupied in (".", treebank):
        with refused("foreign-folder"):
            train(text, occupied)


def test_a_text_that_is_too_short_is_refused():
    Path("empty.txt").touch()
    with refused("too-little-text"):
        train(["empty.txt"], "model")


@pytest.mark.slow
def test_damage_further_on_in_a_text_is_refused(sentences, tiny_presets, monkeypatch):
    monkeypatch.setattr(preparation, "_BLOCK_CHARACTERS", 9000)
    Path("text.txt").write_text("\n".join([*sentences * 4, "\0"]))
    with refused("not-text"):
        train(["text.txt"], "model", preset=tiny_presets["small"])
