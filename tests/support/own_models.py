"""Models as users bring them: adapters, checkpoints and plain modules."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from support import slow, tiny


def save_adapter(dtype=torch.float32):
    """The folders `base`, `adapter` and `merged`, whose weights are W + (alpha / r) B A."""
    pytest.importorskip("peft", reason="the extra `lora` is not installed")
    base, adapter, weights = tiny.save(Path("base"), dtype=dtype), Path("adapter"), {}
    merged = slow.Slow.load(base).model.requires_grad_(False)
    for name, layer in merged.named_modules():
        if name.endswith(("v_proj", "up_proj")):
            down, up = torch.randn(2, layer.in_features) / 4, torch.randn(layer.out_features, 2) / 4
            weights |= {
                f"base_model.model.{name}.lora_A.weight": down,
                f"base_model.model.{name}.lora_B.weight": up,
            }
            layer.weight += 3 * up @ down
    merged.save_pretrained(shutil.copytree(base, Path("merged")))
    adapter.mkdir()
    save_file(weights, adapter / "adapter_model.safetensors")
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "r": 2,
        "lora_alpha": 6,
        "lora_dropout": 0.5,
    }
    config |= {
        "target_modules": ["v_proj", "up_proj"],
        "base_model_name_or_path": str(base.resolve()),
    }
    (adapter / "adapter_config.json").write_text(json.dumps(config))


WORDS = ["the", "<unk>", "keys", "<eos>", "are", "is", "do", "does", "n't", "here", ",", ".", "The"]


class Recurrent(nn.Module):
    """Time first, and with embeddings narrower than its states."""

    def __init__(self, kind=nn.LSTM, n_words=13, **options):
        super().__init__()
        torch.manual_seed(0)
        self.encoder, self.rnn, self.drop = (
            nn.Embedding(n_words, 6),
            kind(6, 8, 2, **options),
            nn.Dropout(0.5),
        )
        self.decoder = nn.Linear(8 * (1 + self.rnn.bidirectional), n_words)

    def forward(self, ids):
        states, _ = self.rnn(self.drop(self.encoder(ids)))
        return self.decoder(states.reshape(-1, states.shape[2])).view(*ids.shape, -1)
