"""Recurrent networks: their layers one by one, and the checkpoints of Gulordava et al."""

import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.load_errors import plain_errors
from agreebase.ingest.models.word_lists import WordListTokenizer, read_words

_GATES: dict[int, type[nn.LSTM | nn.GRU]] = {4: nn.LSTM, 3: nn.GRU}


class _Stack(nn.Module):
    """torch's recurrent network of several layers shows only the last. This one runs each as a module of its own."""

    def __init__(self, whole: nn.RNNBase) -> None:
        super().__init__()
        vars(self)["_whole"] = whole
        names = ["bias", "batch_first", *{"LSTM": ["proj_size"], "RNN": ["nonlinearity"]}.get(type(whole).__name__, [])]
        kind: Any = type(whole)
        self.layers = nn.ModuleList()
        for n in range(whole.num_layers):
            n_inputs = whole.get_parameter(f"weight_ih_l{n}").shape[1]
            layer = kind(n_inputs, whole.hidden_size, device="meta", **{own: getattr(whole, own) for own in names})
            for name, _ in list(layer.named_parameters()):
                setattr(layer, name, whole.get_parameter(f"{name.removesuffix('0')}{n}"))
            self.layers.append(layer)

    def __getattr__(self, name: str) -> Any:
        """The user's code may ask for its sizes."""
        return self._modules[name] if name in self._modules else getattr(vars(self)["_whole"], name)

    def forward(self, states: Any, hx: Any = None) -> tuple[Any, Any]:
        lasts = []
        for n, layer in enumerate(self.layers):
            start = tuple(own[n : n + 1] for own in hx) if isinstance(hx, tuple | list) else hx
            states, last = layer(states, hx[n : n + 1] if isinstance(hx, Tensor) else start)
            lasts.append(last)
        if isinstance(lasts[0], Tensor):
            return states, torch.cat(lasts)
        return states, tuple(map(torch.cat, zip(*lasts, strict=True)))


def unstack(model: nn.Module) -> nn.Module:
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if type(child) in (nn.LSTM, nn.GRU, nn.RNN) and isinstance(child, nn.RNNBase) and not child.bidirectional:
                setattr(parent, name, _Stack(child) if child.num_layers > 1 else child)
    return model


class RNNModel(nn.Module):
    """With the names of Gulordava et al.'s class. Each sentence starts from a state of zeros."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        (n_words, n_inputs), (n_gated, width) = weights["encoder.weight"].shape, weights["rnn.weight_hh_l0"].shape
        if n_gated // width not in _GATES:
            raise ValueError("it is neither an LSTM nor a GRU, and its weights do not say what its activation is")
        n_layers = sum(name.startswith("rnn.weight_hh_l") for name in weights)
        self.encoder, self.decoder = nn.Embedding(n_words, n_inputs), nn.Linear(width, n_words)
        self.rnn = _GATES[n_gated // width](n_inputs, width, n_layers, batch_first=True)
        self.load_state_dict(weights)

    def forward(self, ids: Tensor) -> Any:
        return self.decoder(self.rnn(self.encoder(ids))[0])


def load_state_dict(vocabulary: Path, path: Path) -> tuple[RNNModel, WordListTokenizer]:
    words = read_words(vocabulary)
    with plain_errors(str(path), "a state dict of Gulordava et al.'s model (encoder, rnn and decoder)"):
        try:
            weights = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise AgreebaseError(
                f"{path} is not a plain state dict. If it is a whole pickled model, loading it could run code. If you "
                "trust it, convert it once, in the folder of its model.py and with the PyTorch that it needs (older "
                "than 1.4 for Gulordava et al.'s): torch.save(torch.load(FILE, map_location='cpu').state_dict(), "
                "'lstm.pt'). From PyTorch 2.6, torch.load needs weights_only=False for that."
            ) from None
        return RNNModel(weights), WordListTokenizer.of(words, "<eos>")
