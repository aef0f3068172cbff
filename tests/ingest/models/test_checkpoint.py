import pickle

import numpy as np
import pytest

from agreebase import AgreebaseError
from agreebase.ingest import add, ingest

from support import trees
from support.li_et_al import WORDS, checkpoint


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_checkpoint_equals_torchs_encoder(warehouse, tmp_path, is_tied):
    forward = checkpoint(tmp_path / "model", is_tied)
    (tmp_path / "a.conllu").write_text(trees.conllu(trees.FRIENDS))
    add(warehouse, tmp_path / "a.conllu")
    ingest(warehouse, tmp_path / "model")
    read = [
        "<bos>",
        "Les",
        "vieux",
        "amis",
        "du",
        "<unk>",
        "que",
        "mon",
        "père",
        "a",
        "rencontrés",
        "sont",
        "<unk>",
        ".",
    ]
    for condition, hidden in {
        "none": [],
        "mask_both": [1, 2, 3, 6],
        "mask_others": [4, 5, 7, 8],
    }.items():
        logp = forward(read[:10], hidden, [9])[1][-1]
        row = warehouse.query("select * from predictions where condition = ?", [condition]).row(
            0, named=True
        )
        expected = [float(logp[WORDS.index(form)]) for form in ("rencontrés", "rencontré")]
        assert [row["logp_correct"], row["logp_wrong"]] == pytest.approx(expected, abs=1e-4)
        assert (row["logp_end_correct"], row["logp_end_wrong"], row["n_unknown"]) == (0, 0, 1)
    stored = warehouse.activations(
        "select sentence_id, position from tokens order by position", layer=3
    )
    np.testing.assert_allclose(stored, forward(read)[0][[1, 2, 3, 4, 4, *range(5, 14)]], atol=2e-3)


class Planted:
    def __reduce__(self):
        return open, ("planted", "w")


def test_a_checkpoint_cannot_run_code(filled, tmp_path):
    checkpoint(tmp_path / "model", False)
    (tmp_path / "model/lm_params.pt").write_bytes(pickle.dumps(Planted(), protocol=2))
    with pytest.raises(AgreebaseError, match="more than tensors"):
        ingest(filled, tmp_path / "model")
    assert not (tmp_path / "planted").exists()


def test_a_checkpoint_without_weights_says_so(filled, tmp_path):
    checkpoint(tmp_path / "model", False)
    (tmp_path / "model/lm_params.pt").unlink()
    with pytest.raises(AgreebaseError, match=r"lacks lm_params\.pt"):
        ingest(filled, tmp_path / "model")
