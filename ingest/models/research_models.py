"""Word-level models in the formats of two papers' code, which no library reads.

Li, Wisniewski and Crabbé's is a post-norm transformer, and Gulordava et al.'s is recurrent.
"""

import pickle
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import yaml
from torch import Tensor, nn
from torch.nn import functional

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.devices import is_out_of_memory
from agreebase.ingest.models.libraries import reading_model
from agreebase.ingest.models.word_lists import WordListTokenizer, read_words

_N_POSITIONS = 5000
"""The context of a transformer of Li et al. that has no table of positions."""
_RECURRENT_BY_N_GATES: dict[int, type[nn.LSTM | nn.GRU]] = {4: nn.LSTM, 3: nn.GRU}


class LiEtAlModel(nn.Module):
    """Li et al.'s transformer, which is called as a Hugging Face causal model is.

    Args:
        settings: Those of `model.yaml`.
        weights: Those of `lm_params.pt`, by their names within the authors' context model.
    """

    positions: Tensor

    def __init__(self, settings: dict[str, Any], weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(weights["encoder.weight"])
        self.head = _linear(weights, "decoder.")
        width = self.embedding.embedding_dim
        if settings.get("positional", True):
            positions = weights["pos_encoder.pe"].reshape(-1, width)
        else:
            positions = torch.zeros(_N_POSITIONS, width)
        self.register_buffer("positions", positions)

        n_layers = settings["num_layers"]
        if settings.get("tie_layers"):
            prefixes = ["transformer_encoder.layer."] * n_layers
        elif f"transformer_encoder.layers.{n_layers}.linear1.weight" in weights:
            raise ValueError(f"the weights have more than {n_layers} layers")
        else:
            prefixes = [f"transformer_encoder.layers.{index}." for index in range(n_layers)]
        self.blocks = nn.ModuleList(
            _Block(_under(prefix, weights), settings["nheads"]) for prefix in prefixes
        )
        self.config = SimpleNamespace(
            model_type="li-et-al",
            num_hidden_layers=n_layers,
            num_attention_heads=settings["nheads"],
            max_position_embeddings=len(positions),
        )

    def get_output_embeddings(self) -> nn.Module:
        """Return the layer that gives the logits."""
        return self.head

    def forward(
        self,
        input_ids: Tensor,
        position_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        output_attentions: bool = False,
        **_: Any,
    ) -> SimpleNamespace:
        """Return an object with the `logits`. The shapes are those of `Architecture.logits`.

        Its `attentions`, if they are asked for, are those of a pass with no `attention_mask`.
        """
        if position_ids is None:
            positions = self.positions[: input_ids.shape[1]]
        else:
            positions = self.positions[position_ids]
        states = self.embedding(input_ids) * self.embedding.embedding_dim**0.5 + positions
        attentions = []
        block: Any
        for block in self.blocks:
            if output_attentions:
                attentions.append(block.attention_weights(states))
            states = block(states, attention_mask)
        return SimpleNamespace(logits=self.head(states), attentions=attentions)


class _Block(nn.Module):
    """`torch.nn.TransformerEncoderLayer`, with a mask for each row and head."""

    def __init__(self, weights: dict[str, Tensor], n_heads: int) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.in_proj = _linear(weights, "self_attn.in_proj_")
        self.out_proj = _linear(weights, "self_attn.out_proj.")
        self.mlp = nn.Sequential(
            _linear(weights, "linear1."), nn.ReLU(), _linear(weights, "linear2.")
        )
        self.norm1 = _layer_norm(weights, "norm1.", self.out_proj.out_features)
        self.norm2 = _layer_norm(weights, "norm2.", self.out_proj.out_features)

    def _project(self, states: Tensor) -> Tensor:
        """Return the queries, keys and values: (3, rows, heads, length, head width)."""
        heads: Tensor = self.in_proj(states).unflatten(-1, (3, self.n_heads, -1))
        return heads.permute(2, 0, 3, 1, 4)

    def attention_weights(self, states: Tensor) -> Tensor:
        """Return the weights with which it reads these states: (rows, heads, queries, keys)."""
        query, key, _ = self._project(states)
        scores: Tensor = query @ key.mT / query.shape[-1] ** 0.5
        return (scores + torch.full_like(scores, -torch.inf).triu(1)).softmax(-1)

    def forward(self, states: Tensor, attention_mask: Tensor | None) -> Tensor:
        query, key, value = self._project(states)
        attended = functional.scaled_dot_product_attention(
            query, key, value, attention_mask, is_causal=attention_mask is None
        )
        attended = attended.transpose(1, 2).flatten(2)  # (rows, length, width)
        states = self.norm1(states + self.out_proj(attended))
        output: Tensor = self.norm2(states + self.mlp(states))
        return output


def _linear(weights: dict[str, Tensor], prefix: str) -> nn.Linear:
    weight = weights[f"{prefix}weight"]  # (out, in)
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight = nn.Parameter(weight)
    layer.bias = nn.Parameter(weights[f"{prefix}bias"])
    return layer


def _layer_norm(weights: dict[str, Tensor], prefix: str, width: int) -> nn.LayerNorm:
    norm = nn.LayerNorm(width)
    norm.load_state_dict({name: weights[prefix + name] for name in ("weight", "bias")})
    return norm


def _under(prefix: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the weights whose names start with a prefix, by the rest of their names."""
    return {
        name.removeprefix(prefix): weight
        for name, weight in weights.items()
        if name.startswith(prefix)
    }


def load_li_et_al(folder: Path) -> tuple[LiEtAlModel, WordListTokenizer]:
    """Return the model, on the CPU, and the tokenizer of a folder that Li et al.'s code wrote."""
    try:
        settings = _read_settings(folder)
        saved = torch.load(folder / "lm_params.pt", map_location="cpu", weights_only=True)
        weights = {name: weight.float() for name, weight in _under("context_model.", saved).items()}
        model = LiEtAlModel(settings, weights)
        return model, _read_tokcodes(folder, model.embedding.num_embeddings)
    except pickle.UnpicklingError:
        raise AgreebaseError(
            f"{folder / 'lm_params.pt'} holds more than tensors, so it was not loaded.",
            code="unsafe-pickle",
        ) from None
    except KeyError as error:
        raise AgreebaseError(
            f"The checkpoint in {folder} lacks {error}.", code="unreadable-model"
        ) from error
    except (yaml.YAMLError, AttributeError, EOFError, RuntimeError, TypeError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        raise AgreebaseError(
            f"Cannot read the checkpoint in {folder}: {error}", code="unreadable-model"
        ) from error


def _read_settings(folder: Path) -> dict[str, Any]:
    """Read `model.yaml`. Where it lists several values for a setting, the first counts."""
    listed = yaml.safe_load((folder / "model.yaml").read_text("utf-8"))
    settings = {
        name: value[0] if isinstance(value, list) else value for name, value in listed.items()
    }
    if settings.get("context_model", "GPT") != "GPT":
        raise AgreebaseError(
            f"{folder} holds an {settings['context_model']}; only the transformer (GPT) is read.",
            code="unsupported-architecture",
        )
    return settings


def _read_tokcodes(folder: Path, n_words: int) -> WordListTokenizer:
    """Read `tokcodes`: a line with the unknown word, and then a line for each id."""
    # Not splitlines: a word may hold one of Unicode's other line separators.
    unknown, *words = (folder / "tokcodes").read_text("utf-8").removesuffix("\n").split("\n")
    if len(words) != n_words:
        raise ValueError(f"tokcodes has {len(words):,} words, and the weights {n_words:,}")
    ids = {word: index for index, word in enumerate(words)}
    return WordListTokenizer(words, ids["<bos>"], ids[unknown])


class RNNModel(nn.Module):
    """Gulordava et al.'s model, with the names of their class, which a run stores.

    Each sentence starts from a state of zeros.

    Args:
        weights: The state dict, whose shapes say what the sizes and the kind of layer are.
    """

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        n_words, embedding_width = weights["encoder.weight"].shape
        width_of_all_gates, width = weights["rnn.weight_hh_l0"].shape
        recurrent_class = _RECURRENT_BY_N_GATES.get(width_of_all_gates // width)
        if recurrent_class is None:
            raise ValueError(
                "it is neither an LSTM nor a GRU, and its weights do not say what its activation is"
            )
        n_layers = sum(name.startswith("rnn.weight_hh_l") for name in weights)
        self.encoder = nn.Embedding(n_words, embedding_width)
        self.decoder = nn.Linear(width, n_words)
        self.rnn = recurrent_class(embedding_width, width, n_layers, batch_first=True)
        self.load_state_dict(weights)

    def forward(self, ids: Tensor) -> Any:
        """Return logits of (rows, length, vocabulary) for ids of (rows, length)."""
        states, _ = self.rnn(self.encoder(ids))
        return self.decoder(states)


def load_gulordava_et_al(vocabulary: Path, path: Path) -> tuple[RNNModel, WordListTokenizer]:
    """Return the model, on the CPU, and the tokenizer of a list of words and a state dict."""
    words = read_words(vocabulary)
    purpose = "a state dict of Gulordava et al.'s model (encoder, rnn and decoder)"
    with reading_model(str(path), purpose):
        try:
            weights = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise AgreebaseError(
                f"{path} is not a plain state dict. If it is a whole pickled model, loading it "
                "could run code. If you trust it, convert it once, in the folder of its model.py "
                "and with the PyTorch that it needs (older than 1.4 for Gulordava et al.'s): "
                "torch.save(torch.load(FILE, map_location='cpu').state_dict(), 'lstm.pt'). From "
                "PyTorch 2.6, torch.load needs weights_only=False for that.",
                code="unsafe-pickle",
            ) from None
        return RNNModel(weights), WordListTokenizer.of(words, "<eos>")
