"""Recurrent networks: their layers one by one, and the checkpoints of Gulordava et al."""

import pickle
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.load_errors import plain_errors
from agreebase.ingest.models.word_lists import WordListTokenizer, read_words

_GATES: dict[int, type[nn.LSTM | nn.GRU]] = {4: nn.LSTM, 3: nn.GRU}


class BetweenLayers(nn.Identity):
    """The states pass through it after each of a recurrent network's layers but the last."""


def show_layers(model: nn.Module) -> None:
    """torch's recurrent network of several layers shows only the last. Have each of the model's run them one by one.

    It stays the same module, so that the user's hooks, and pruning, go on working.
    """
    for whole in list(model.modules()):
        is_plain = type(whole) in (nn.LSTM, nn.GRU, nn.RNN) and "forward" not in vars(whole)
        if (
            is_plain
            and isinstance(whole, nn.RNNBase)
            and whole.num_layers > 1
            and not whole.bidirectional
        ):
            between = nn.ModuleDict({str(n): BetweenLayers() for n in range(whole.num_layers - 1)})
            whole.add_module("between_layers", between)
            vars(whole)["forward"] = partial(
                _by_layer, whole, [_empty_layer(whole, n) for n in range(whole.num_layers)]
            )


def _empty_layer(whole: nn.RNNBase, n: int) -> nn.Module:
    names = [
        "bias",
        "batch_first",
        *{"LSTM": ["proj_size"], "RNN": ["nonlinearity"]}.get(type(whole).__name__, []),
    ]
    kind: Any = type(whole)
    n_inputs = getattr(whole, f"weight_ih_l{n}").shape[1]
    layer: nn.Module = kind(
        n_inputs, whole.hidden_size, device="meta", **{own: getattr(whole, own) for own in names}
    )
    return layer


def _by_layer(
    whole: nn.RNNBase, layers: list[nn.Module], input: Any, hx: Any = None
) -> tuple[Any, Any]:
    """With the arguments and the results of the network's own `forward`."""
    states, lasts = input, []
    for n, layer in enumerate(layers):
        weights = {
            name: getattr(whole, f"{name.removesuffix('0')}{n}")
            for name, _ in layer.named_parameters()
        }
        start = tuple(own[n : n + 1] for own in hx) if isinstance(hx, tuple | list) else hx
        states, last = functional_call(
            layer, weights, (states, hx[n : n + 1] if isinstance(hx, Tensor) else start)
        )
        lasts.append(last)
        if n < len(layers) - 1:
            states = whole.get_submodule(f"between_layers.{n}")(states)
    if isinstance(lasts[0], Tensor):
        return states, torch.cat(lasts)
    return states, tuple(map(torch.cat, zip(*lasts, strict=True)))


class RNNModel(nn.Module):
    """With the names of Gulordava et al.'s class. Each sentence starts from a state of zeros."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        (n_words, n_inputs), (n_gated, width) = (
            weights["encoder.weight"].shape,
            weights["rnn.weight_hh_l0"].shape,
        )
        if n_gated // width not in _GATES:
            raise ValueError(
                "it is neither an LSTM nor a GRU, and its weights do not say what its activation is"
            )
        n_layers = sum(name.startswith("rnn.weight_hh_l") for name in weights)
        self.encoder, self.decoder = nn.Embedding(n_words, n_inputs), nn.Linear(width, n_words)
        self.rnn = _GATES[n_gated // width](n_inputs, width, n_layers, batch_first=True)
        self.load_state_dict(weights)

    def forward(self, ids: Tensor) -> Any:
        return self.decoder(self.rnn(self.encoder(ids))[0])


def load_state_dict(vocabulary: Path, path: Path) -> tuple[RNNModel, WordListTokenizer]:
    words = read_words(vocabulary)
    with plain_errors(
        str(path), "a state dict of Gulordava et al.'s model (encoder, rnn and decoder)"
    ):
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
