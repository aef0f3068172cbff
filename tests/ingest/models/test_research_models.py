"""Checkpoints in the format of Li et al. Those of Gulordava et al. run as plain modules do."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from agreebase.ingest import add, ingest
from agreebase.ingest.models.spec import ModelSpec

from support import trees
from support.causal import load
from support.diagnostics import refused
from support.li_et_al import WORDS, checkpoint

AS_READ = "<bos> Les vieux amis du <unk> que mon père a rencontrés sont <unk> ."
HIDDEN = {"none": [], "mask_both": [1, 2, 3, 6], "mask_others": [4, 5, 7, 8]}


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_checkpoint_equals_torchs_encoder(warehouse, is_tied):
    forward = checkpoint(Path("model"), is_tied)
    Path("a.conllu").write_text(trees.conllu(trees.FRIENDS))
    add(warehouse, "a.conllu")
    ingest(warehouse, "model")
    words = AS_READ.split()
    for condition, hidden in HIDDEN.items():
        _, logp = forward(words[:10], hidden, rows=[9])
        expected = [float(logp[-1, WORDS.index(form)]) for form in ("rencontrés", "rencontré")]
        found = warehouse.query("from predictions where condition = ?", [condition])
        row = found.row(0, named=True)
        assert [row["logp_correct"], row["logp_wrong"]] == pytest.approx(expected, abs=1e-4)
        assert (row["logp_end_correct"], row["logp_end_wrong"], row["n_unknown"]) == (0, 0, 1)

    states, _ = forward(words)
    piece_of_word = [1, 2, 3, 4, 4, *range(5, 14)]  # de and le share du.
    stored = warehouse.activations("from tokens order by position", layer=3)
    np.testing.assert_allclose(stored, states[piece_of_word], atol=2e-3)


class Planted:
    def __reduce__(self):
        return open, ("planted", "w")


def test_a_checkpoint_cannot_run_code():
    checkpoint(Path("model"), is_tied=False)
    Path("model/lm_params.pt").write_bytes(pickle.dumps(Planted(), protocol=2))
    with refused("unsafe-pickle"):
        load("model")
    assert not Path("planted").exists()


def test_a_checkpoint_without_weights_says_so():
    checkpoint(Path("model"), is_tied=False)
    Path("model/lm_params.pt").unlink()
    with refused("missing-model-file") as raised:
        _ = ModelSpec("model").find().fingerprint
    assert "lm_params.pt" in str(raised.value)
