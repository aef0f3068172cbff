"""The network under training: a Llama body, and a tied embedding that is summed from word parts."""

from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from transformers import LlamaConfig, LlamaForCausalLM, LlamaModel, PreTrainedTokenizerFast, logging

from agreebase.ingest.training.feeding import Feed
from agreebase.ingest.training.presets import Preset
from agreebase.ingest.training.vocabulary import END, SPECIAL, START, UNKNOWN, word_parts

_MOST_LOGITS = 2**26
"""At once: 270 MB in float32, where a batch of the preset `paper` has 3.3 GB."""


def token_losses(
    states: Tensor, embeddings: Tensor, correction: Tensor | None, targets: Tensor
) -> Tensor:
    """Cross-entropy for a few tokens at a time. Their logits are dropped, and computed again for the gradient."""

    def losses(states: Tensor, targets: Tensor) -> Tensor:
        logits = functional.linear(states, embeddings, correction)
        return functional.cross_entropy(logits.float(), targets, ignore_index=-1, reduction="none")

    size = max(1, _MOST_LOGITS // len(embeddings))
    if len(targets) <= size:
        return losses(states, targets)
    parts = zip(states.split(size), targets.split(size), strict=True)
    return torch.cat(
        [checkpoint(losses, *part, use_reentrant=False, preserve_rng_state=False) for part in parts]
    )


class Network(nn.Module):
    parts: Tensor

    def __init__(self, preset: Preset, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.preset, self.tokenizer = preset, tokenizer
        self.register_buffer(
            "parts", torch.from_numpy(word_parts(tokenizer, shared=preset.is_frugal)), False
        )
        self.vectors = nn.EmbeddingBag(
            int(self.parts.max()) + 1, preset.width, mode="sum", sparse=True
        )
        nn.init.normal_(self.vectors.weight, std=0.02 / self.parts.shape[1] ** 0.5)
        self.body = LlamaModel(self._config(vocab_size=len(SPECIAL)))
        del self.body.embed_tokens

    def _config(self, vocab_size: int) -> LlamaConfig:
        return LlamaConfig(
            vocab_size=vocab_size,
            hidden_size=self.preset.width,
            intermediate_size=self.preset.feed_forward,
            num_hidden_layers=self.preset.n_layers,
            num_attention_heads=self.preset.n_heads,
            max_position_embeddings=self.preset.context,
            tie_word_embeddings=True,
            bos_token_id=START,
            eos_token_id=END,
        )

    def forward(self, feed: Feed) -> Tensor:
        """The loss of each token, row after row; 0 in padding."""
        embeddings = self.vectors.weight  # (words, width)
        if self.preset.is_frugal:
            embeddings = self.vectors(self.parts if feed.words is None else self.parts[feed.words])

        back = torch.arange(feed.inputs.shape[1], device=feed.inputs.device)
        back = back[:, None] - back[None, :]  # (query, key): how far back the key is
        sees = (back >= 0) & (back <= feed.positions[:, None, :, None])  # (rows, 1, query, key)
        states = self.body(
            inputs_embeds=functional.embedding(feed.inputs, embeddings),
            position_ids=feed.positions,
            attention_mask=torch.where(sees, 0.0, -torch.inf),
            use_cache=False,
        ).last_hidden_state.flatten(0, 1)
        return token_losses(states, embeddings, feed.correction, feed.targets.flatten())

    @torch.no_grad()
    def save_pretrained(self, folder: Path) -> None:
        """Write a plain Llama folder in float16, the parts summed into one embedding."""
        logging.disable_progress_bar()
        model = LlamaForCausalLM(self._config(len(self.parts)))
        model.model.load_state_dict(
            {**self.body.state_dict(), "embed_tokens.weight": self.vectors(self.parts)}
        )
        model.half().save_pretrained(folder)
        PreTrainedTokenizerFast(
            tokenizer_object=self.tokenizer,
            unk_token=SPECIAL[UNKNOWN],
            bos_token=SPECIAL[START],
            eos_token=SPECIAL[END],
        ).save_pretrained(folder)
