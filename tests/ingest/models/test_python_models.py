"""Models loaded in Python, and the state dicts of Gulordava et al., which run as plain modules."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import prune

from agreebase.analyses import intervene, probe
from agreebase.ingest import add, generate, ingest

from support import tiny
from support.diagnostics import refused
from support.own_models import WORDS, Recurrent


class Attending(nn.Module):
    """A model with a list of blocks, which returns more than its logits."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(len(WORDS), 8)
        self.out = nn.Linear(8, len(WORDS))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(8, 2, 16, batch_first=True) for _ in range(3)
        )

    def forward(self, ids):
        states = self.words(ids)
        for block in self.blocks:
            states = block(states, nn.Transformer.generate_square_subsequent_mask(ids.shape[1]))
        return self.out(states).log_softmax(-1), states


@pytest.fixture
def keys(warehouse):
    """A warehouse with one item, which has punctuation, an unknown word and a contraction."""
    Path("keys.csv").write_text("sentence\n\"The [keys], oddly, {don't|doesn't} here.\"\n")
    add(warehouse, "keys.csv", language="en")
    return warehouse


def ids_of(words):
    return torch.tensor([WORDS.index(word) for word in ["<eos>", *words.split()]])


@torch.no_grad()
def plain_logp(module, words, is_time_first):
    """Return the log-probability of each word, by calling the module itself."""
    ids = ids_of(words)
    output = module.eval()(ids[:, None] if is_time_first else ids[None])
    logits = output[0] if isinstance(output, tuple) else output
    logp = logits.flatten(0, 1).log_softmax(-1)  # (length, vocabulary)
    return logp[range(len(ids) - 1), ids[1:]].tolist()


def assert_scores_are_plain(warehouse, run, module, is_time_first):
    correct = plain_logp(module, "The keys , <unk> , do n't here .", is_time_first)
    wrong = plain_logp(module, "The keys , <unk> , does n't here .", is_time_first)
    prediction = warehouse.query(
        "select logp_correct, logp_wrong, n_pieces_wrong, n_unknown from predictions where run = ?",
        [run],
    )
    assert prediction.row(0) == pytest.approx((sum(correct[5:7]), sum(wrong[5:7]), 2, 1), abs=1e-5)
    words = "from word_scores where item_id is null and run = ? order by position"
    bits = warehouse.query(words, [run])["surprisal"]
    assert bits[0] == pytest.approx(-correct[0] / math.log(2), abs=1e-5)
    assert bits[3] is None
    assert bits[-1] == pytest.approx(-correct[-1] / math.log(2), abs=1e-5)


@pytest.mark.parametrize(
    ("make", "is_time_first", "n_layers"),
    [
        (Recurrent, True, 2),
        (partial(Recurrent, nn.GRU, batch_first=True), False, 2),
        (Attending, False, 3),
        (partial(nn.Embedding, len(WORDS), len(WORDS)), False, 1),
    ],
)
def test_any_module_is_scored_as_it_computes_and_is_left_as_it_was(
    keys, make, is_time_first, n_layers
):
    module = make()
    ingest(keys, module, vocabulary=WORDS, run="mine", surprisal=True)
    assert module.training
    assert all(weight.requires_grad for weight in module.parameters())
    assert list(map(type, module.modules())) == list(map(type, make().modules()))
    assert keys.query("select n_layers from runs").item() == n_layers
    assert_scores_are_plain(keys, "mine", module, is_time_first)


def test_a_recurrent_model_has_a_vector_at_each_of_its_layers_and_no_masks(keys):
    module = Recurrent().eval()
    ingest(keys, module, vocabulary={word: index for index, word in enumerate(WORDS)}, layers="all")
    first = nn.LSTM(6, 8)
    first.load_state_dict(module.rnn.state_dict(), strict=False)
    with torch.no_grad():
        inputs = module.encoder(ids_of("The keys"))
        expected = [nn.functional.pad(inputs, (0, 2)), first(inputs)[0], module.rnn(inputs)[0]]
    for layer, states in enumerate(expected):
        found = keys.activations("from tokens where position = 2", layer=layer)
        np.testing.assert_allclose(found[0], states[2], atol=2e-3)
    with refused("cannot-mask"):
        ingest(keys, module, run="Recurrent", conditions="mask_controller")
    with refused("cannot-mask"):
        intervene(keys, "words", model=module)


@pytest.mark.slow
def test_a_recurrent_model_is_probed_and_erased(warehouse):
    add(warehouse, generate("small.conllu", 120))
    forms = warehouse.query("select form from tokens union select wrong_form from items")["form"]
    words = ["<eos>", "<unk>", *forms]
    module = Recurrent(n_words=len(words))
    ingest(warehouse, module, vocabulary=words, layers="0,1")
    probe(warehouse, "custom", where="role = 'target'", layer=0)
    assert warehouse.query("select count(accuracy) from probe_scores").item() > 0
    intervene(warehouse, "erase", model=module, layer=0, limit=5)
    least_effect = "select min(abs(effect)) from interventions where method = 'leace'"
    assert warehouse.query(least_effect).item() > 0


@pytest.mark.slow
@pytest.mark.parametrize(("architecture", "kind"), [("llama", "bytes"), ("bert", "bytes+mask")])
def test_a_loaded_model_gives_what_its_folder_does(filled, architecture, kind):
    tokenizer = tiny.tokenizer(kind)
    model = tiny.model(architecture, len(tokenizer), "sdpa")
    tokenizer.save_pretrained("saved")
    model.save_pretrained("saved")
    ingest(filled, "saved", limit=3, layers="none")
    started = ingest(filled, model, tokenizer=tokenizer, run="mine", limit=2, layers="none")
    resumed = ingest(filled, model, run="mine", limit=3, layers="none")
    assert (started.n_items, resumed.n_items) == (2, 1)
    intervene(filled, "words", model=model)
    intervene(filled, "words", runs="saved")
    for relation, key in (("predictions", "condition"), ("interventions", "position")):
        gaps = f"select count(*), max(margin) - min(margin) from {relation} group by item_id, {key}"
        assert {(n_runs, round(gap, 3)) for n_runs, gap in filled.query(gaps).rows()} == {(2, 0)}


def test_a_run_of_a_loaded_model_needs_that_model_as_it_was(filled, cli):
    tokenizer = tiny.tokenizer("bytes")
    model = tiny.model("llama", len(tokenizer), "sdpa")
    ingest(filled, model, tokenizer=tokenizer, run="mine", limit=2, layers="none")
    assert cli.refusal("intervene", "words", "--run", "mine") == "absent-model"
    with refused("loaded-model-on-ray"):
        ingest(filled, model, run="mine", workers=2)
    embedding = model.get_input_embeddings()
    with (
        embedding.register_forward_hook(lambda _module, _args, output: 2 * output),
        refused("run-of-other-weights"),
    ):
        ingest(filled, model, run="mine")
    embedding.weight.data += 1
    with refused("no-run-of-this-model"):
        intervene(filled, "words", model=model)


def test_what_cannot_be_scored_is_refused(keys):
    with refused("no-tokenizer"):
        ingest(keys, Recurrent())
    with refused("vocabulary-mismatch"):
        ingest(keys, Recurrent(), vocabulary=WORDS[:-1])
    with refused("no-start-token"):
        ingest(keys, Recurrent(), vocabulary=[word.strip("<>") for word in WORDS])
    with refused("word-not-in-vocabulary") as raised:
        ingest(keys, Recurrent(), vocabulary=[word.replace("<unk>", "x") for word in WORDS])
    assert "'oddly'" in str(raised.value)
    with refused("failed-self-test"):
        ingest(keys, Recurrent(bidirectional=True), vocabulary=WORDS)
    with refused("module-failed"):
        ingest(keys, nn.Bilinear(2, 2, 2), vocabulary=WORDS)
    with refused("option-of-another-model"):
        ingest(keys, "french-small", vocabulary=WORDS)
    assert keys.query("from runs").is_empty()


@pytest.mark.slow
def test_a_state_dict_is_loaded_and_a_pickle_is_not(keys, cli):
    module = Recurrent()
    Path("lstm").mkdir()
    torch.save(module, "lstm/whole.pt")
    assert cli.refusal("ingest", "--model", "lstm") == "missing-model-file"
    Path("lstm/vocab.txt").write_text("\n".join(WORDS) + "\n")
    assert cli.refusal("ingest", "--model", "lstm") == "unsafe-pickle"
    torch.save(module.state_dict(), "lstm/english.pt", _use_new_zipfile_serialization=False)
    assert cli.refusal("ingest", "--model", "lstm") == "several-state-dicts"
    assert "cannot-mask" in cli("ingest", "--model", "lstm/english.pt").codes
    cli("ingest", "--run", "english", "--surprisal")
    assert_scores_are_plain(keys, "english", module, is_time_first=True)


def silence_unit(unit, _module, _args, output):
    states, final_state = output
    return states * (torch.arange(8) != unit), final_state


@pytest.mark.slow
def test_each_ablation_is_scored_as_it_is_and_has_a_run_of_its_own(keys):
    module = Recurrent()
    prune.l1_unstructured(module.rnn, "weight_hh_l0", 0.5)
    for unit in (1, 2):
        with module.rnn.register_forward_hook(partial(silence_unit, unit)):
            done = ingest(keys, module, vocabulary=WORDS, surprisal=True, layers="last")
            again = ingest(keys, module, vocabulary=WORDS, layers="last")
            assert (done.n_items, again.n_items) == (1, 0)
            assert_scores_are_plain(keys, done.run, module, is_time_first=True)
            assert not keys.activations("from tokens", run=done.run)[:, unit].any()
