"""A model that the user has loaded in Python. It is never changed: agreebase runs a copy that shares its weights."""

import copy
import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tokenizers
import torch
import transformers
from torch import Tensor, nn

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.architecture import context_of
from agreebase.ingest.models.devices import is_out_of_memory
from agreebase.ingest.models.files import ModelFiles, Repository
from agreebase.ingest.models.kinds import is_masked
from agreebase.ingest.models.module_architecture import first_of
from agreebase.ingest.models.overrides import exact_float32, without_hub_kernels
from agreebase.ingest.models.spec import OWN_MODEL
from agreebase.ingest.models.tokenization import HuggingFaceTokenizer
from agreebase.ingest.models.tokenizer_setup import tokenizer_for
from agreebase.ingest.models.word_lists import WordListTokenizer, read_words

if TYPE_CHECKING:
    from agreebase.runs import Run

_KEPT_TOKENIZER = "tokenizer.json"
_SAMPLE_LENGTH = 12
_ROUNDING = 1e-4
_LIBRARIES = ("transformers", "accelerate")
_NOT_OF_THE_NETWORK = {"transformers_version", "architectures", "dtype", "use_cache"}
"""What saving or generating changes in a configuration."""


@dataclass(frozen=True, kw_only=True)
class OwnModel(ModelFiles):
    """It stands where a model's files do, and has none."""

    module: nn.Module
    tokenizer: dict[str, Any]
    """As JSON: a list of `words`, or what a `HuggingFaceTokenizer` says of itself."""
    runs: "Sequence[Run]"
    """The stored ones, which it may be the model of."""

    @property
    def is_from_library(self) -> bool:
        return isinstance(self.module, transformers.PreTrainedModel)

    @property
    def is_masked(self) -> bool:
        return self.is_from_library and is_masked(self.module.config)

    @cached_property
    def fingerprint(self) -> str:
        """Its code and its attributes cannot be hashed, so it is also known by what it computes, within rounding."""
        for run in self.runs:
            if run.module_sample and run.module_checksum == self._checksum:
                theirs = json.loads(run.module_sample)
                if len(theirs) == len(self._sample) and np.allclose(
                    theirs, self._sample, rtol=0, atol=_ROUNDING
                ):
                    return run.fingerprint
        return hashlib.sha256(json.dumps(self.marks).encode()).hexdigest()

    @property
    def marks(self) -> dict[str, str]:
        return {"checksum": self._checksum, "sample": json.dumps(self._sample)}

    @cached_property
    def _sample(self) -> list[float]:
        """Some log-probabilities after seeded ids. These are square, and so fit a module that takes time first."""
        network, words = self.copy().eval(), self.tokenizer.get("words")
        n_pieces = (
            len(words)
            if words
            else tokenizers.Tokenizer.from_str(self.tokenizer["tokenizer"]).get_vocab_size()
        )
        length = min(_SAMPLE_LENGTH, context_of(network))
        device = next((own.device for own in network.parameters()), None)
        ids = torch.tensor(
            np.random.default_rng(0).integers(n_pieces, size=(length, length)), device=device
        )
        try:
            with torch.inference_mode(), exact_float32(), without_hub_kernels():
                logp = first_of(network(ids)).float().log_softmax(-1)
                picked = logp.gather(2, ids.T[..., None].to(logp.device))[..., 0]
                return [
                    round(own, 6) for own in (*picked.diagonal().tolist(), *picked.mean(0).tolist())
                ]
        except Exception as error:  # Loading it will say what is wrong with it.
            if is_out_of_memory(error):
                raise
            return []

    @cached_property
    def _checksum(self) -> str:
        """Of its weights, its layers, its configuration, its tokenizer and the names of the user's hooks."""
        config: Any = self.module.config if self.is_from_library else None
        settings = config.to_dict() if config else {}
        kept = {
            name: own
            for name, own in settings.items()
            if name not in _NOT_OF_THE_NETWORK and name[0] != "_"
        }
        parts = [
            (
                name,
                type(part).__name__,
                [getattr(hook, "__qualname__", "") for hook in _users_hooks(part)],
            )
            for name, part in self.module.named_modules()
        ]
        whole = hashlib.sha256(
            json.dumps([kept, parts, self.tokenizer], sort_keys=True, default=str).encode()
        )
        for name, values in self.module.state_dict().items():
            if isinstance(values, Tensor):
                if values.is_meta:
                    raise AgreebaseError(
                        f"Some weights of {self.name} are offloaded. Give its name or its folder."
                    )
                whole.update(f"{name} {values.dtype} {values.shape}".encode())
                whole.update(values.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
        return whole.hexdigest()

    def make_tokenizer(self) -> HuggingFaceTokenizer | WordListTokenizer:
        if "words" in self.tokenizer:
            return WordListTokenizer.of(self.tokenizer["words"])
        return HuggingFaceTokenizer.from_json(**self.tokenizer)

    def keep_tokenizer(self, run_folder: Path) -> None:
        """So that a later call on the run needs only the model."""
        run_folder.mkdir(parents=True, exist_ok=True)
        draft = run_folder / f"{_KEPT_TOKENIZER}.partial"
        draft.unlink(missing_ok=True)
        draft.write_text(json.dumps(self.tokenizer))
        draft.replace(run_folder / _KEPT_TOKENIZER)

    def copy(self) -> nn.Module:
        """Its modules are new, and its tensors are new views of the same memory. It uses no kernel from the Hub."""
        shared: dict[int, Any] = {
            id(own): nn.Parameter(own.data, False) for own in self.module.parameters()
        }
        for part in self.module.modules():
            tensors = (*part.buffers(recurse=False), *vars(part).values())
            shared = {id(own): own.detach() for own in tensors if isinstance(own, Tensor)} | shared
        try:
            network = copy.deepcopy(self.module, shared)
        except (RuntimeError, TypeError) as error:
            raise AgreebaseError(
                f"{self.name} cannot be copied, so as to be left as it is: {error}"
            ) from error
        for part in network.modules():
            if isinstance(part, transformers.PreTrainedModel):
                _use_torch_kernels(part)
        return network


def _use_torch_kernels(model: transformers.PreTrainedModel) -> None:
    """On a GPU, transformers loads a model with kernels from the Hub. Those, and FlashAttention, refuse our inputs."""
    model.use_kernels = False
    if re.search("/|flash", model.config._attn_implementation or ""):
        model.set_attn_implementation("sdpa" if model._supports_sdpa else "eager")


def _users_hooks(part: nn.Module) -> list[Any]:
    hooks = (*part._forward_pre_hooks.values(), *part._forward_hooks.values())
    return [
        own
        for own in hooks
        if not getattr(getattr(own, "func", own), "__module__", "").startswith(_LIBRARIES)
    ]


def own_model(
    module: Any, tokenizer: Any, vocabulary: Any, runs: "Iterable[Run]", run_folder: Path | None
) -> OwnModel:
    """With neither a tokenizer nor a vocabulary, it has the one that its run keeps."""
    if not isinstance(module, nn.Module):
        raise AgreebaseError(
            f"A model is a name, a folder or a torch.nn.Module, and not a {type(module).__name__}."
        )
    unwrapped: Any = getattr(
        module, "_orig_mod", module
    )  # torch.compile's wrapper, and then peft's.
    module = unwrapped.get_base_model() if hasattr(unwrapped, "peft_type") else unwrapped
    config = module.config if isinstance(module, transformers.PreTrainedModel) else None
    name = OWN_MODEL + (Path(getattr(config, "name_or_path", "")).name or type(module).__name__)
    if tokenizer is not None and vocabulary is not None:
        raise AgreebaseError("Give `tokenizer` or `vocabulary`, and not both.")
    if tokenizer is not None:
        if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
            raise AgreebaseError(
                "`tokenizer` is one of the library transformers, such as AutoTokenizer gives."
            )
        described = tokenizer_for(tokenizer, config, name).to_json()
    elif vocabulary is not None and not is_masked(config):
        described = {"words": _words(vocabulary)}
    elif run_folder and (run_folder / _KEPT_TOKENIZER).is_file():
        described = json.loads((run_folder / _KEPT_TOKENIZER).read_bytes())
    else:
        words = "" if is_masked(config) else ", or its list of words as `vocabulary=`"
        raise AgreebaseError(f"A model that is loaded already needs its `tokenizer=`{words}.")
    return OwnModel(
        Repository(name, Path(os.devnull)), module=module, tokenizer=described, runs=list(runs)
    )


def _words(vocabulary: Any) -> list[str]:
    if isinstance(vocabulary, str | Path):
        return read_words(Path(vocabulary))
    words = list(vocabulary)
    if not all(isinstance(word, str) for word in words):
        raise AgreebaseError(
            "`vocabulary` is a list of words, a mapping from words to their ids, or a file of words."
        )
    if isinstance(vocabulary, Mapping):
        words.sort(key=vocabulary.__getitem__)
        if [vocabulary[word] for word in words] != list(range(len(words))):
            raise AgreebaseError(
                "The ids of `vocabulary` must count from 0, with one word for each."
            )
    return words
