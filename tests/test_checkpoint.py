import math
import pickle

import numpy as np
import pytest
import torch
import trees

from agreebase import AgreebaseError
from agreebase.ingest import add, ingest

WORDS = [
    "<pad>",
    "<eos>",
    "<bos>",
    "<unk>",
    *["Les", "vieux", "amis", "du", "que", "mon", "père", "a", "rencontrés", "rencontré", "sont", ".", "qu'"],
]
WIDTH = 16


def checkpoint(folder, is_tied):
    """Writes random weights in the authors' format; returns the same network made of torch's own layers."""
    torch.manual_seed(0)
    encoder = torch.nn.TransformerEncoder(
        torch.nn.TransformerEncoderLayer(WIDTH, 4, 24, dropout=0), 3, enable_nested_tensor=False
    )
    for weight in encoder.parameters():
        torch.nn.init.normal_(weight, std=0.4)
    embedding, head = torch.nn.Embedding(len(WORDS), WIDTH), torch.nn.Linear(WIDTH, len(WORDS))
    angles = torch.arange(50)[:, None] / 10000 ** (torch.arange(0, WIDTH, 2) / WIDTH)
    positions = torch.stack([angles.sin(), angles.cos()], -1).reshape(50, 1, WIDTH)
    weights = {
        "encoder.weight": embedding.weight,
        "decoder.weight": head.weight,
        "decoder.bias": head.bias,
        "pos_encoder.pe": positions,
    }
    if is_tied:
        encoder.layers = torch.nn.ModuleList([encoder.layers[0]] * 3)
    weights |= (
        encoder.layers[0].state_dict(prefix="transformer_encoder.layer.")
        if is_tied
        else encoder.state_dict(prefix="transformer_encoder.")
    )
    folder.mkdir()
    torch.save({f"context_model.{name}": value.detach() for name, value in weights.items()}, folder / "lm_params.pt")
    (folder / "tokcodes").write_text("\n".join(["<unk>", *WORDS]) + "\n")
    (folder / "model.yaml").write_text(
        f"context_model : 'GPT'\nnum_layers: [3]\nnheads : [4]\ntie_layers : {is_tied}\npositional : True\n"
    )

    @torch.no_grad()
    def forward(words, hidden=(), rows=()):
        ids = torch.tensor([WORDS.index(word) for word in words])
        mask = torch.nn.Transformer.generate_square_subsequent_mask(len(ids))
        for row in rows:
            mask[row, list(hidden)] = -math.inf
        states = encoder(embedding(ids)[:, None] * math.sqrt(WIDTH) + positions[: len(ids)], mask)[:, 0]
        return states, head(states).log_softmax(-1)

    return forward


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
    for condition, hidden in {"none": [], "mask_both": [1, 2, 3, 6], "mask_others": [4, 5, 7, 8]}.items():
        logp = forward(read[:10], hidden, [9])[1][-1]
        row = warehouse.query("select * from predictions where condition = ?", [condition]).row(0, named=True)
        expected = [float(logp[WORDS.index(form)]) for form in ("rencontrés", "rencontré")]
        assert [row["logp_correct"], row["logp_wrong"]] == pytest.approx(expected, abs=1e-4)
        assert (row["logp_end_correct"], row["logp_end_wrong"], row["n_unknown"]) == (0, 0, 1)
    stored = warehouse.activations("select sentence_id, position from tokens order by position", layer=3)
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
