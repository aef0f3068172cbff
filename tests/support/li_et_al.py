"""A tiny checkpoint in the format of Li et al.'s code."""

import math

import torch
from torch import nn

_LISTED = "<pad> <eos> <bos> <unk> Les vieux amis du que mon père a rencontrés rencontré sont . qu'"
WORDS = _LISTED.split()
WIDTH = 16


def checkpoint(folder, is_tied):
    """Write random weights in the authors' format, and return the network in torch's own layers.

    That is a function of some words, and of the places that are `hidden` from those of `rows`. It
    returns the last layer's states and the log-probabilities, each with a row for each word.
    """
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(WIDTH, 4, 24, dropout=0)
    encoder = nn.TransformerEncoder(layer, 3, enable_nested_tensor=False)
    for weight in encoder.parameters():
        nn.init.normal_(weight, std=0.4)
    embedding = nn.Embedding(len(WORDS), WIDTH)
    head = nn.Linear(WIDTH, len(WORDS))
    angles = torch.arange(50)[:, None] / 10000 ** (torch.arange(0, WIDTH, 2) / WIDTH)
    positions = torch.stack([angles.sin(), angles.cos()], -1).reshape(50, 1, WIDTH)

    weights = {
        "encoder.weight": embedding.weight,
        "decoder.weight": head.weight,
        "decoder.bias": head.bias,
        "pos_encoder.pe": positions,
    }
    if is_tied:
        encoder.layers = nn.ModuleList([encoder.layers[0]] * 3)
        weights |= encoder.layers[0].state_dict(prefix="transformer_encoder.layer.")
    else:
        weights |= encoder.state_dict(prefix="transformer_encoder.")
    _write(folder, weights, is_tied)

    @torch.no_grad()
    def forward(words, hidden=(), rows=()):
        ids = torch.tensor([WORDS.index(word) for word in words])
        mask = nn.Transformer.generate_square_subsequent_mask(len(ids))
        for row in rows:
            mask[row, list(hidden)] = -math.inf
        inputs = embedding(ids)[:, None] * math.sqrt(WIDTH) + positions[: len(ids)]
        states = encoder(inputs, mask)[:, 0]  # (length, width)
        return states, head(states).log_softmax(-1)

    return forward


def _write(folder, weights, is_tied):
    folder.mkdir()
    saved = {f"context_model.{name}": weight.detach() for name, weight in weights.items()}
    torch.save(saved, folder / "lm_params.pt")
    (folder / "tokcodes").write_text("\n".join(["<unk>", *WORDS]) + "\n")
    (folder / "model.yaml").write_text(
        "context_model : 'GPT'\n"
        "num_layers: [3]\n"
        "nheads : [4]\n"
        f"tie_layers : {is_tied}\n"
        "positional : True\n"
    )
