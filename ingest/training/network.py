"""The network under training, and the batches that it reads on its device."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from transformers import LlamaConfig, LlamaForCausalLM, LlamaModel, PreTrainedTokenizerFast

from agreebase.ingest.arrays import Floats
from agreebase.ingest.models.libraries import without_progress_bars
from agreebase.ingest.training.corpus import NO_TARGET, Batch
from agreebase.ingest.training.presets import Preset
from agreebase.ingest.training.vocabulary import END, SPECIAL, START, UNKNOWN, word_parts

_MOST_LOGITS = 2**26
"""The logits held at once: 270 MB in float32, where a batch of the preset `paper` has 3.3 GB."""
_BATCHES_AHEAD = 4
_SAMPLE_STEP = 128
"""A sample of words is padded to a multiple of this, since kernels are chosen for each shape."""


class DeviceBatch(NamedTuple):
    """A `Batch` on the device.

    Attributes:
        n_tokens: The number of targets, padding apart.
        inputs: As in `Batch`, (rows, context).
        targets: Likewise.
        positions: Likewise.
        sampled_words: In a sampled softmax, the ids of the words that the batch has. The inputs and
            the targets are then indexes into these.
        logit_bias: What is added to the logit of each sampled word.
    """

    n_tokens: int
    inputs: Tensor
    targets: Tensor
    positions: Tensor
    sampled_words: Tensor | None = None
    logit_bias: Tensor | None = None


def on_device(
    batches: Iterator[Batch], device: torch.device, word_shares: Floats | None = None
) -> Iterator[DeviceBatch]:
    """Move batches to a device, without ever waiting for it.

    Another thread works out on the host, ahead of the device, all that depends on their content.

    Args:
        batches: The batches.
        device: Where the network is.
        word_shares: Each word's share of the text. If these are given, the softmax is sampled: it
            runs over the words of the batch alone.
    """
    is_cuda = device.type == "cuda"

    def next_on_host() -> tuple[int, list[Tensor]] | None:
        batch = next(batches, None)
        if batch is None:
            return None
        n_tokens = int(np.count_nonzero(batch.targets != NO_TARGET))
        arrays = [batch.inputs, batch.targets, batch.positions]
        if word_shares is not None:
            arrays = _with_sampled_words(batch, n_tokens, word_shares)
        tensors = [torch.from_numpy(array) for array in arrays]
        if is_cuda:
            tensors = [tensor.pin_memory() for tensor in tensors]
        return n_tokens, tensors

    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next_on_host) for _ in range(_BATCHES_AHEAD))
        while on_host := coming.popleft().result():
            coming.append(thread.submit(next_on_host))
            n_tokens, tensors = on_host
            moved = [tensor.to(device, non_blocking=is_cuda) for tensor in tensors]
            yield DeviceBatch(n_tokens, *moved)


def _with_sampled_words(batch: Batch, n_tokens: int, word_shares: Floats) -> list[npt.NDArray[Any]]:
    """Return the five arrays of a `DeviceBatch` for a sampled softmax."""
    has_target = batch.targets != NO_TARGET
    words = np.union1d(batch.inputs, batch.targets[has_target])
    # A sampled word stands for all those like it: divide by its chance of being in the batch.
    chances = -np.expm1(-n_tokens * word_shares[words])
    logit_bias = -np.log(chances).astype(np.float32)
    padding = (0, -len(words) % _SAMPLE_STEP)
    return [
        words.searchsorted(batch.inputs),
        np.where(has_target, words.searchsorted(batch.targets), NO_TARGET),
        batch.positions,
        np.pad(words, padding, "edge"),
        np.pad(logit_bias, padding, constant_values=-np.inf),
    ]


class Network(nn.Module):
    """A Llama body, and a tied embedding that is summed from the vectors of a word's parts.

    Checkpoints store the weights by the names of these attributes.

    Attributes:
        preset: Its sizes, as given.
        tokenizer: Its vocabulary, as given.
        parts: For each word, the rows of `vectors` that it sums: (words, parts).
        vectors: The parts' vectors.
        body: The blocks and the final norm.
    """

    parts: Tensor

    def __init__(self, preset: Preset, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.preset = preset
        self.tokenizer = tokenizer
        parts = word_parts(tokenizer, shared=preset.is_frugal)
        self.register_buffer("parts", torch.from_numpy(parts), persistent=False)
        self.vectors = nn.EmbeddingBag(int(parts.max()) + 1, preset.width, mode="sum", sparse=True)
        nn.init.normal_(self.vectors.weight, std=0.02 / parts.shape[1] ** 0.5)
        self.body = LlamaModel(self._config(vocab_size=len(SPECIAL)))
        del self.body.embed_tokens

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self.parts.device

    def forward(self, batch: DeviceBatch) -> Tensor:
        """Return the loss of each token, as (rows * context,). It is 0 in padding."""
        embeddings = self._embeddings(batch.sampled_words)  # (words, width)
        states = self.body(
            inputs_embeds=functional.embedding(batch.inputs, embeddings),
            position_ids=batch.positions,
            attention_mask=_attention_mask(batch.positions),
            use_cache=False,
        ).last_hidden_state  # (rows, context, width)
        return token_losses(
            states.flatten(0, 1), embeddings, batch.logit_bias, batch.targets.flatten()
        )

    @torch.no_grad()
    def save_pretrained(self, folder: Path) -> None:
        """Write a plain Llama folder in float16, with the parts summed into one embedding."""
        model = LlamaForCausalLM(self._config(vocab_size=len(self.parts)))
        weights = {**self.body.state_dict(), "embed_tokens.weight": self.vectors(self.parts)}
        model.model.load_state_dict(weights)
        with without_progress_bars():
            model.half().save_pretrained(folder)
        PreTrainedTokenizerFast(
            tokenizer_object=self.tokenizer,
            unk_token=SPECIAL[UNKNOWN],
            bos_token=SPECIAL[START],
            eos_token=SPECIAL[END],
        ).save_pretrained(folder)

    def _embeddings(self, sampled_words: Tensor | None) -> Tensor:
        if not self.preset.is_frugal:
            return self.vectors.weight  # Each word is its own only part.
        parts = self.parts if sampled_words is None else self.parts[sampled_words]
        embeddings: Tensor = self.vectors(parts)
        return embeddings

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


def _attention_mask(positions: Tensor) -> Tensor:
    """Let a token see itself and the earlier ones of its sentence: (rows, 1, query, key)."""
    columns = torch.arange(positions.shape[1], device=positions.device)
    steps_back = columns[:, None] - columns[None, :]  # (query, key)
    is_seen = (steps_back >= 0) & (steps_back <= positions[:, None, :, None])
    return torch.where(is_seen, 0.0, -torch.inf)


def token_losses(
    states: Tensor, embeddings: Tensor, logit_bias: Tensor | None, targets: Tensor
) -> Tensor:
    """Return each token's cross-entropy, computed for a few tokens at a time.

    Their logits are dropped, and computed again for the gradient.

    Args:
        states: The last hidden states, (tokens, width).
        embeddings: (words, width).
        logit_bias: (words,), or None for no bias.
        targets: (tokens,), as indexes into the words. `NO_TARGET` has a loss of 0.
    """

    def losses(states: Tensor, targets: Tensor) -> Tensor:
        logits = functional.linear(states, embeddings, logit_bias).float()
        return functional.cross_entropy(logits, targets, ignore_index=NO_TARGET, reduction="none")

    n_at_once = max(1, _MOST_LOGITS // len(embeddings))
    if len(targets) <= n_at_once:
        return losses(states, targets)
    parts = zip(states.split(n_at_once), targets.split(n_at_once), strict=True)
    return torch.cat(
        [checkpoint(losses, *part, use_reentrant=False, preserve_rng_state=False) for part in parts]
    )
