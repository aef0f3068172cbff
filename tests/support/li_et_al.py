"""A tiny checkpoint in the format of Li et al.'s code."""

import math

import torch

WORDS = [
    "<pad>",
    "<eos>",
    "<bos>",
    "<unk>",
    *[
        "Les",
        "vieux",
        "amis",
        "du",
        "que",
        "mon",
        "père",
        "a",
        "rencontrés",
        "rencontré",
        "sont",
        ".",
        "qu'",
    ],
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
    torch.save(
        {f"context_model.{name}": value.detach() for name, value in weights.items()},
        folder / "lm_params.pt",
    )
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
        states = encoder(embedding(ids)[:, None] * math.sqrt(WIDTH) + positions[: len(ids)], mask)[
            :, 0
        ]
        return states, head(states).log_softmax(-1)

    return forward
