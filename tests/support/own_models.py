"""Models as users bring them: adapters, checkpoints and plain modules."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from support import slow, tiny

WORDS = ["the", "<unk>", "keys", "<eos>", "are", "is", "do", "does", "n't", "here", ",", ".", "The"]

_RANK = 2
_ALPHA = 6
_ADAPTED = ("v_proj", "up_proj")


def save_adapter(dtype=torch.float32):
    """Write the folders `base`, `adapter` and `merged`, whose weights are W + (alpha / r) B A."""
    pytest.importorskip("peft", reason="the extra `lora` is not installed")
    base = tiny.save(Path("base"), dtype=dtype)
    merged = slow.Slow.load(base).model.requires_grad_(False)
    weights = {}
    for name, layer in merged.named_modules():
        if name.endswith(_ADAPTED):
            down = torch.randn(_RANK, layer.in_features) / 4
            up = torch.randn(layer.out_features, _RANK) / 4
            weights[f"base_model.model.{name}.lora_A.weight"] = down
            weights[f"base_model.model.{name}.lora_B.weight"] = up
            layer.weight += _ALPHA / _RANK * up @ down
    merged.save_pretrained(shutil.copytree(base, Path("merged")))

    adapter = Path("adapter")
    adapter.mkdir()
    save_file(weights, adapter / "adapter_model.safetensors")
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "r": _RANK,
        "lora_alpha": _ALPHA,
        "lora_dropout": 0.5,
        "target_modules": _ADAPTED,
        "base_model_name_or_path": str(base.resolve()),
    }
    (adapter / "adapter_config.json").write_text(json.dumps(config))


class Recurrent(nn.Module):
    """A model that takes time first, and whose embeddings are narrower than its states."""

    def __init__(self, kind=nn.LSTM, n_words=13, **options):
        super().__init__()
        torch.manual_seed(0)
        self.encoder = nn.Embedding(n_words, 6)
        self.rnn = kind(6, 8, 2, **options)
        self.drop = nn.Dropout(0.5)
        self.decoder = nn.Linear(16 if self.rnn.bidirectional else 8, n_words)

    def forward(self, ids):
        states, _ = self.rnn(self.drop(self.encoder(ids)))
        return self.decoder(states.reshape(-1, states.shape[2])).view(*ids.shape, -1)
