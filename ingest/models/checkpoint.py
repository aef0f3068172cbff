"""The checkpoints of Li, Wisniewski and Crabbé: a word-level, post-norm transformer."""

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
from agreebase.ingest.models.word_lists import WordListTokenizer

_PREFIX = "context_model."


class _Block(nn.Module):
    """`torch.nn.TransformerEncoderLayer`, with a mask for each row and head."""

    def __init__(self, weights: dict[str, Tensor], n_heads: int) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.inward = _linear(
            weights["self_attn.in_proj_weight"], weights["self_attn.in_proj_bias"]
        )
        self.outward, up, down = (
            _linear(weights[f"{name}.weight"], weights[f"{name}.bias"])
            for name in ("self_attn.out_proj", "linear1", "linear2")
        )
        self.mlp = nn.Sequential(up, nn.ReLU(), down)
        self.norms = nn.ModuleList(nn.LayerNorm(self.outward.out_features) for _ in range(2))
        for index, norm in enumerate(self.norms, 1):
            norm.load_state_dict(
                {name: weights[f"norm{index}.{name}"] for name in ("weight", "bias")}
            )

    def forward(self, states: Tensor, attention_mask: Tensor | None) -> Tensor:
        heads = self.inward(states).unflatten(-1, (3, self.n_heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = heads  # each (rows, heads, length, head width)
        mixed = functional.scaled_dot_product_attention(
            query, key, value, attention_mask, is_causal=attention_mask is None
        )
        states = self.norms[0](states + self.outward(mixed.transpose(1, 2).flatten(2)))
        output: Tensor = self.norms[1](states + self.mlp(states))
        return output


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(bias)
    return layer


class CheckpointModel(nn.Module):
    """Called as a Hugging Face causal model is."""

    positions: Tensor

    def __init__(self, sizes: dict[str, Any], weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(weights["encoder.weight"])
        self.head = _linear(weights["decoder.weight"], weights["decoder.bias"])
        width, n_layers = self.embedding.embedding_dim, sizes["num_layers"]
        is_positional = sizes.get("positional", True)
        table = (
            weights["pos_encoder.pe"].reshape(-1, width)
            if is_positional
            else torch.zeros(5000, width)
        )
        self.register_buffer("positions", table)
        stems = [
            f"transformer_encoder.{'layer' if sizes.get('tie_layers') else f'layers.{n}'}."
            for n in range(n_layers)
        ]
        if f"transformer_encoder.layers.{n_layers}.linear1.weight" in weights and not sizes.get(
            "tie_layers"
        ):
            raise ValueError(f"the weights have more than {n_layers} layers")
        self.blocks = nn.ModuleList(
            _Block(_under(stem, weights), sizes["nheads"]) for stem in stems
        )
        self.config = SimpleNamespace(
            model_type="li-et-al",
            num_hidden_layers=n_layers,
            num_attention_heads=sizes["nheads"],
            max_position_embeddings=len(table),
        )

    def get_output_embeddings(self) -> nn.Module:
        return self.head

    def forward(
        self,
        input_ids: Tensor,
        position_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        **_: Any,
    ) -> SimpleNamespace:
        positions = (
            self.positions[: input_ids.shape[1]]
            if position_ids is None
            else self.positions[position_ids]
        )
        states = self.embedding(input_ids) * self.embedding.embedding_dim**0.5 + positions
        for block in self.blocks:
            states = block(states, attention_mask)
        return SimpleNamespace(logits=self.head(states))


def _under(stem: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name.removeprefix(stem): value for name, value in weights.items() if name.startswith(stem)
    }


def load_checkpoint(folder: Path) -> tuple[CheckpointModel, WordListTokenizer]:
    try:
        listed = yaml.safe_load((folder / "model.yaml").read_text("utf-8"))
        sizes = {
            key: value[0] if isinstance(value, list) else value for key, value in listed.items()
        }
        if sizes.get("context_model", "GPT") != "GPT":
            raise AgreebaseError(
                f"{folder} holds an {sizes['context_model']}; only the transformer (GPT) is read."
            )
        weights = _under(
            _PREFIX, torch.load(folder / "lm_params.pt", map_location="cpu", weights_only=True)
        )
        model = CheckpointModel(sizes, {name: value.float() for name, value in weights.items()})
        # Not splitlines: a word may hold one of Unicode's other line separators.
        unknown, *words = (folder / "tokcodes").read_text("utf-8").removesuffix("\n").split("\n")
        if len(words) != model.embedding.num_embeddings:
            raise ValueError(
                f"tokcodes has {len(words):,} words, and the weights {model.embedding.num_embeddings:,}"
            )
        ids = {word: index for index, word in enumerate(words)}
        return model, WordListTokenizer(words, ids["<bos>"], ids[unknown])
    except pickle.UnpicklingError:
        raise AgreebaseError(
            f"{folder / 'lm_params.pt'} holds more than tensors, so it was not loaded."
        ) from None
    except KeyError as error:
        raise AgreebaseError(f"The checkpoint in {folder} lacks {error}.") from error
    except (yaml.YAMLError, AttributeError, EOFError, RuntimeError, TypeError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        raise AgreebaseError(f"Cannot read the checkpoint in {folder}: {error}") from error
