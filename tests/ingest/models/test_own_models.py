"""Models that the user has loaded, and state dicts in the layout of Gulordava et al."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import prune

from agreebase import AgreebaseError
from agreebase.analyses import intervene, probe
from agreebase.ingest import add, generate, ingest

from support import tiny
from support.own_models import WORDS, Recurrent


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.out = nn.Embedding(len(WORDS), 8), nn.Linear(8, len(WORDS))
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
    Path("keys.csv").write_text("sentence\n\"The [keys], oddly, {don't|doesn't} here.\"\n")
    add(warehouse, "keys.csv", language="en")
    return warehouse


def plain_logp(module, words, is_time_first):
    ids = torch.tensor([[WORDS.index(word) for word in ["<eos>", *words.split()]]])
    with torch.no_grad():
        output = module.eval()(ids.T if is_time_first else ids)
    logp = (output[0] if isinstance(output, tuple) else output).flatten(0, 1).log_softmax(-1)
    return logp[range(ids.shape[1] - 1), ids[0, 1:]].tolist()


def assert_scores_are_plain(warehouse, module, is_time_first, run=None):
    own_rows = f"run = '{run}'" if run else "true"
    right, wrong = (
        plain_logp(module, f"The keys , <unk> , {own} n't here .", is_time_first)
        for own in ("do", "does")
    )
    row = warehouse.query(
        f"select logp_correct, logp_wrong, n_pieces_wrong, n_unknown from predictions where {own_rows}"
    ).row(0)
    assert row == pytest.approx((sum(right[5:7]), sum(wrong[5:7]), 2, 1), abs=1e-5)
    bits = warehouse.query(
        f"from word_scores where item_id is null and {own_rows} order by position"
    )["surprisal"]
    assert (bits[0], bits[3], bits[-1]) == pytest.approx(
        (-right[0] / math.log(2), None, -right[-1] / math.log(2)), abs=1e-5
    )


@pytest.mark.parametrize(
    ("make", "is_time_first", "n_layers"),
    [
        (Recurrent, True, 2),
        (lambda: Recurrent(nn.GRU, batch_first=True), False, 2),
        (Attending, False, 3),
        (lambda: nn.Embedding(len(WORDS), len(WORDS)), False, 1),
    ],
)
def test_any_module_is_scored_as_it_computes_and_is_left_as_it_was(
    keys, make, is_time_first, n_layers
):
    module = make()
    ingest(keys, module, vocabulary=WORDS, run="mine", surprisal=True)
    assert module.training and all(weight.requires_grad for weight in module.parameters())
    assert [type(part) for part in module.modules()] == [type(part) for part in make().modules()]
    assert keys.query("select n_layers from runs").item() == n_layers
    assert_scores_are_plain(keys, module, is_time_first)


def test_a_recurrent_model_has_a_vector_at_each_of_its_layers_and_no_masks(keys):
    module = Recurrent().eval()
    ingest(keys, module, vocabulary={word: n for n, word in enumerate(WORDS)}, layers="all")
    first = nn.LSTM(6, 8)
    first.load_state_dict(
        {name: own for name, own in module.rnn.state_dict().items() if name.endswith("0")}
    )
    with torch.no_grad():
        inputs = module.encoder(
            torch.tensor([WORDS.index(word) for word in ("<eos>", "The", "keys")])
        )
        expected = [nn.functional.pad(inputs, (0, 2)), first(inputs)[0], module.rnn(inputs)[0]]
    for layer, states in enumerate(expected):
        found = keys.activations("from tokens where position = 2", layer=layer)
        np.testing.assert_allclose(found[0], states[2], atol=2e-3)
    with pytest.raises(AgreebaseError, match="so not mask_controller"):
        ingest(keys, module, run="Recurrent", conditions="mask_controller")
    with pytest.raises(AgreebaseError, match="so not `words`"):
        intervene(keys, "words", model=module)


@pytest.mark.slow
def test_a_recurrent_model_is_probed_and_erased(warehouse):
    add(warehouse, generate("small.conllu", 120))
    words = [
        "<eos>",
        "<unk>",
        *warehouse.query("select distinct form from tokens union select wrong_form from items")[
            "form"
        ],
    ]
    module = Recurrent(n_words=len(words))
    ingest(warehouse, module, vocabulary=words, layers="0,1")
    probe(warehouse, "custom", where="role = 'target'", layer=0)
    assert warehouse.query("select count(accuracy) from probe_scores").item() > 0
    intervene(warehouse, "erase", model=module, layer=0, limit=5)
    assert (
        warehouse.query("select min(abs(effect)) from interventions where method = 'leace'").item()
        > 0
    )


@pytest.mark.parametrize("architecture", ["llama", "bert"])
def test_a_loaded_model_gives_what_its_folder_does(filled, model_folder, architecture, cli):
    tokenizer = tiny.tokenizer("bytes+mask" if architecture == "bert" else "bytes")
    model = tiny.model(architecture, len(tokenizer), "sdpa")
    tokenizer.save_pretrained("saved")
    model.save_pretrained("saved")
    ingest(filled, "saved", limit=3, layers="none")
    assert (
        ingest(filled, model, tokenizer=tokenizer, run="mine", limit=2, layers="none").n_items == 2
    )
    assert ingest(filled, model, run="mine", limit=3, layers="none").n_items == 1
    intervene(filled, "words", model=model)
    intervene(filled, "words", runs="saved")
    for relation, key in (("predictions", "condition"), ("interventions", "position")):
        gaps = f"select count(*), max(margin) - min(margin) from {relation} group by item_id, {key}"
        assert {(n, round(gap, 3)) for n, gap in filled.query(gaps).rows()} == {(2, 0)}
    assert "loaded in Python" in cli.error("intervene", "words", "--run", "mine")
    with pytest.raises(AgreebaseError, match="not on Ray"):
        ingest(filled, model, run="mine", workers=2)
    hook = model.get_input_embeddings().register_forward_hook(
        lambda _module, _args, output: 2 * output
    )
    with hook, pytest.raises(AgreebaseError, match="other weights"):
        ingest(filled, model, run="mine")
    next(model.parameters()).data += 1
    with pytest.raises(AgreebaseError, match="as it is now"):
        intervene(filled, "words", model=model)


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        (Recurrent(), {}, "needs its `tokenizer=`"),
        (Recurrent(), {"vocabulary": WORDS[:-1]}, "12 words, and the model gives 13"),
        (Recurrent(), {"vocabulary": [word.strip("<>") for word in WORDS]}, "no word to start"),
        (
            Recurrent(),
            {"vocabulary": [word.replace("<unk>", "x") for word in WORDS]},
            "lacks 'oddly'",
        ),
        (Recurrent(bidirectional=True), {"vocabulary": WORDS}, "strictly from left to right"),
        (nn.Bilinear(2, 2, 2), {"vocabulary": WORDS}, "must take ids alone"),
        ("french-small", {"vocabulary": WORDS}, "loaded already"),
    ],
)
def test_what_cannot_be_scored_is_refused(keys, module, options, message):
    with pytest.raises(AgreebaseError, match=message):
        ingest(keys, module, **options)
    assert keys.query("from runs").is_empty()


def test_a_state_dict_is_loaded_and_a_pickle_is_not(keys, cli):
    module = Recurrent()
    Path("lstm").mkdir()
    torch.save(module, "lstm/whole.pt")
    assert "as vocab.txt" in cli.error("ingest", "--model", "lstm")
    Path("lstm/vocab.txt").write_text("\n".join(WORDS) + "\n")
    assert ".state_dict()" in cli.error("ingest", "--model", "lstm")
    torch.save(module.state_dict(), "lstm/english.pt", _use_new_zipfile_serialization=False)
    assert "Name one of them" in cli.error("ingest", "--model", "lstm")
    assert "so not mask_attractors" in cli("ingest", "--model", "lstm/english.pt").stderr
    cli("ingest", "--run", "english", "--surprisal")
    assert_scores_are_plain(keys, module, is_time_first=True)


def test_each_ablation_is_scored_as_it_is_and_has_a_run_of_its_own(keys):
    module = Recurrent()
    prune.l1_unstructured(module.rnn, "weight_hh_l0", 0.5)
    for unit in (1, 2):
        with module.rnn.register_forward_hook(
            lambda _, __, own, at=unit: (own[0] * (torch.arange(8) != at), own[1])
        ):
            done = ingest(keys, module, vocabulary=WORDS, surprisal=True, layers="last")
            assert ingest(keys, module, vocabulary=WORDS, layers="last").n_items == 0 < done.n_items
            assert_scores_are_plain(keys, module, is_time_first=True, run=done.run)
            assert not keys.activations("from tokens", run=done.run)[:, unit].any()
