"""The network under training: a Llama body, and a tied embedding that is summed from word parts."""

from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from transformers import LlamaConfig, LlamaForCausalLM, LlamaModel, PreTrainedTokenizerFast, logging

from agreebase.ingest.training.corpus import Batch
from agreebase.ingest.training.presets import Preset
from agreebase.ingest.training.vocabulary import END, SPECIAL, START, UNKNOWN, word_parts


class Network(nn.Module):
    parts: Tensor

    def __init__(self, preset: Preset, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.preset, self.tokenizer = preset, tokenizer
        self.register_buffer("parts", torch.from_numpy(word_parts(tokenizer, shared=preset.is_frugal)), False)
        self.vectors = nn.EmbeddingBag(int(self.parts.max()) + 1, preset.width, mode="sum", sparse=True)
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

    def forward(self, batch: Batch, word_shares: Tensor | None = None) -> Tensor:
        """The loss of each token. With `word_shares`, the softmax runs over the batch's own words."""
        device = self.parts.device
        inputs, targets, positions = (
            torch.from_numpy(array).to(device) for array in (batch.inputs, batch.targets, batch.positions)
        )
        is_real = targets >= 0
        targets = targets[is_real]  # (tokens,)
        if word_shares is None:
            words = torch.arange(len(self.parts), device=device)
        else:
            words, found = torch.cat([inputs.flatten(), targets]).unique(return_inverse=True)
            inputs, targets = found[: inputs.numel()].view_as(inputs), found[inputs.numel() :]
        embeddings = self.vectors(self.parts[words])  # (words, width)

        back = torch.arange(inputs.shape[1], device=device)
        back = back[:, None] - back[None, :]  # (query, key): how far back the key is
        sees = (back >= 0) & (back <= positions[:, None, :, None])  # (rows, 1, query, key)
        states = self.body(
            inputs_embeds=functional.embedding(inputs, embeddings),
            position_ids=positions,
            attention_mask=torch.where(sees, 0.0, -torch.inf),
            use_cache=False,
        ).last_hidden_state[is_real]  # (tokens, width)

        correction = None
        if word_shares is not None:
            # A sampled word stands for all those like it: divide by its chance of being in the batch.
            correction = -torch.log(-torch.expm1(-len(targets) * word_shares[words]))
        logits = functional.linear(states, embeddings, correction)
        return functional.cross_entropy(logits.float(), targets, reduction="none")

    @torch.no_grad()
    def save_pretrained(self, folder: Path) -> None:
        """Write a plain Llama folder in float16, the parts summed into one embedding."""
        logging.disable_progress_bar()
        model = LlamaForCausalLM(self._config(len(self.parts)))
        model.model.load_state_dict({**self.body.state_dict(), "embed_tokens.weight": self.vectors(self.parts)})
        model.half().save_pretrained(folder)
        PreTrainedTokenizerFast(
            tokenizer_object=self.tokenizer,
            unk_token=SPECIAL[UNKNOWN],
            bos_token=SPECIAL[START],
            eos_token=SPECIAL[END],
        ).save_pretrained(folder)
