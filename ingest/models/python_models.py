"""A model that the user has loaded in Python, and hands over as a torch module.

It is never changed: agreebase runs a copy that shares its weights.
"""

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
from agreebase.ingest.models.libraries import is_masked
from agreebase.ingest.models.module_architecture import first_of
from agreebase.ingest.models.overrides import exact_float32, without_hub_kernels
from agreebase.ingest.models.spec import PYTHON_PREFIX
from agreebase.ingest.models.tokenization import HuggingFaceTokenizer
from agreebase.ingest.models.tokenizer_setup import tokenizer_for
from agreebase.ingest.models.word_lists import WordListTokenizer, read_words

if TYPE_CHECKING:
    from agreebase.runs import Run

KEPT_TOKENIZER = "tokenizer.json"
_SAMPLE_LENGTH = 12
_SAMPLE_TOLERANCE = 1e-4
_LIBRARIES_WITH_HOOKS = ("transformers", "accelerate")
_VOLATILE_SETTINGS = {"transformers_version", "architectures", "dtype", "use_cache"}
"""What saving or generating changes in a configuration, though the network stays the same."""


@dataclass(frozen=True, kw_only=True)
class PythonModel(ModelFiles):
    """A model loaded in Python. It stands where a model's files do, and has none.

    Attributes:
        module: The user's module.
        tokenizer: Its tokenizer as JSON: a list of `words`, or `HuggingFaceTokenizer.to_json`.
        runs: The stored runs that it may be the model of.
    """

    module: nn.Module
    tokenizer: dict[str, Any]
    runs: "Sequence[Run]"

    @property
    def is_from_library(self) -> bool:
        """Whether it is a model of transformers, and not a plain module."""
        return isinstance(self.module, transformers.PreTrainedModel)

    @property
    def is_masked(self) -> bool:
        """Whether it is a masked model, as BERT is."""
        return self.is_from_library and is_masked(self.module.config)

    @property
    def marks(self) -> dict[str, str]:
        """A checksum of what can be hashed, and a sample of what the model computes.

        Its code and its attributes cannot be hashed, and a change in them shows in the sample.
        """
        return {"checksum": self._checksum, "sample": json.dumps(self._sample)}

    @cached_property
    def fingerprint(self) -> str:
        """That of a stored run with the same marks, within rounding; or else a hash of its own."""
        for run in self.runs:
            if self._is_model_of(run):
                return run.fingerprint
        return hashlib.sha256(json.dumps(self.marks).encode()).hexdigest()

    def _is_model_of(self, run: "Run") -> bool:
        if not run.module_sample or run.module_checksum != self._checksum:
            return False
        stored = json.loads(run.module_sample)
        if len(stored) != len(self._sample):
            return False
        return np.allclose(stored, self._sample, rtol=0, atol=_SAMPLE_TOLERANCE)

    @cached_property
    def _sample(self) -> list[float]:
        """Some log-probabilities after seeded ids. The list is empty if the model fails on them."""
        network = self.copy().eval()
        length = min(_SAMPLE_LENGTH, context_of(network))
        # They are square, and so also fit a module that takes time first.
        drawn = np.random.default_rng(0).integers(self._count_pieces(), size=(length, length))
        devices = (weight.device for weight in network.parameters())
        ids = torch.tensor(drawn, device=next(devices, None))
        try:
            with torch.inference_mode(), exact_float32(), without_hub_kernels():
                logp = first_of(network(ids)).float().log_softmax(-1)  # (length, length, pieces)
                picked = logp.gather(2, ids.T[..., None].to(logp.device))[..., 0]
                sample = picked.diagonal().tolist() + picked.mean(0).tolist()
        except Exception as error:  # Loading it will say what is wrong with it.
            if is_out_of_memory(error):
                raise
            return []
        return [round(value, 6) for value in sample]

    def _count_pieces(self) -> int:
        if self.tokenizer.get("words"):
            return len(self.tokenizer["words"])
        return tokenizers.Tokenizer.from_str(self.tokenizer["tokenizer"]).get_vocab_size()

    @cached_property
    def _checksum(self) -> str:
        """A hash of its configuration, its layers, the user's hooks, its tokenizer and weights."""
        layers = [
            (name, type(layer).__name__, _names_of_users_hooks(layer))
            for name, layer in self.module.named_modules()
        ]
        described = [self._lasting_settings(), layers, self.tokenizer]
        checksum = hashlib.sha256(json.dumps(described, sort_keys=True, default=str).encode())
        for name, values in self.module.state_dict().items():
            if not isinstance(values, Tensor):
                continue
            if values.is_meta:
                raise AgreebaseError(
                    f"Some weights of {self.name} are offloaded. Give its name or its folder.",
                    code="offloaded-module",
                )
            checksum.update(f"{name} {values.dtype} {values.shape}".encode())
            checksum.update(values.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
        return checksum.hexdigest()

    def _lasting_settings(self) -> dict[str, Any]:
        if not isinstance(self.module, transformers.PreTrainedModel):
            return {}
        return {
            name: value
            for name, value in self.module.config.to_dict().items()
            if name not in _VOLATILE_SETTINGS and not name.startswith("_")
        }

    def make_tokenizer(self) -> HuggingFaceTokenizer | WordListTokenizer:
        """Return the tokenizer that the field `tokenizer` describes."""
        if "words" in self.tokenizer:
            return WordListTokenizer.of(self.tokenizer["words"])
        return HuggingFaceTokenizer.from_json(**self.tokenizer)

    def keep_tokenizer(self, run_folder: Path) -> None:
        """Write the tokenizer into a run's folder, so that a later call needs only the model."""
        run_folder.mkdir(parents=True, exist_ok=True)
        draft = run_folder / f"{KEPT_TOKENIZER}.partial"
        draft.unlink(missing_ok=True)
        draft.write_text(json.dumps(self.tokenizer))
        draft.replace(run_folder / KEPT_TOKENIZER)

    def copy(self) -> nn.Module:
        """Return a copy with new modules, whose tensors are new views of the same memory.

        The copy uses no kernel from the Hub.
        """
        views: dict[int, Any] = {}
        for weight in self.module.parameters():
            views[id(weight)] = nn.Parameter(weight.data, requires_grad=False)
        for layer in self.module.modules():
            for value in (*layer.buffers(recurse=False), *vars(layer).values()):
                if isinstance(value, Tensor) and id(value) not in views:
                    views[id(value)] = value.detach()
        try:
            network = copy.deepcopy(self.module, views)
        except (RuntimeError, TypeError) as error:
            raise AgreebaseError(
                f"{self.name} cannot be copied, so as to be left as it is: {error}",
                code="uncopyable-module",
            ) from error
        for layer in network.modules():
            if isinstance(layer, transformers.PreTrainedModel):
                _use_torch_kernels(layer)
        return network


def _use_torch_kernels(model: transformers.PreTrainedModel) -> None:
    """Turn off FlashAttention and the Hub's kernels, which refuse our inputs.

    On a GPU, transformers loads a model with the Hub's kernels unasked.
    """
    model.use_kernels = False
    if re.search("/|flash", model.config._attn_implementation or ""):
        model.set_attn_implementation("sdpa" if model._supports_sdpa else "eager")


def _names_of_users_hooks(layer: nn.Module) -> list[str]:
    names = []
    for hook in (*layer._forward_pre_hooks.values(), *layer._forward_hooks.values()):
        function = getattr(hook, "func", hook)  # It may be a `partial`.
        if not getattr(function, "__module__", "").startswith(_LIBRARIES_WITH_HOOKS):
            names.append(getattr(hook, "__qualname__", ""))
    return names


def python_model(
    module: Any, tokenizer: Any, vocabulary: Any, runs: "Iterable[Run]", run_folder: Path | None
) -> PythonModel:
    """Check what the user handed over, and return it as a model that a job can run.

    Args:
        module: A model of transformers, or any torch module from ids to logits.
        tokenizer: A tokenizer of transformers, or None.
        vocabulary: In its place, a list of words, a mapping from words to ids, or a file of words.
        runs: The stored runs that it may be the model of.
        run_folder: The folder of the run that the user named, if any. With neither a tokenizer
            nor a vocabulary, the model has the one that is kept there.
    """
    if not isinstance(module, nn.Module):
        raise AgreebaseError(
            f"A model is a name, a folder or a torch.nn.Module, and not a {type(module).__name__}.",
            code="not-a-model",
        )
    module = getattr(module, "_orig_mod", module)  # Within torch.compile's wrapper.
    if hasattr(module, "peft_type"):
        module = module.get_base_model()
    config = module.config if isinstance(module, transformers.PreTrainedModel) else None
    name = PYTHON_PREFIX + (Path(getattr(config, "name_or_path", "")).name or type(module).__name__)
    return PythonModel(
        Repository(name, Path(os.devnull)),
        module=module,
        tokenizer=_describe_tokenizer(name, config, tokenizer, vocabulary, run_folder),
        runs=list(runs),
    )


def _describe_tokenizer(
    name: str, config: Any, tokenizer: Any, vocabulary: Any, run_folder: Path | None
) -> dict[str, Any]:
    if tokenizer is not None and vocabulary is not None:
        raise AgreebaseError(
            "Give `tokenizer` or `vocabulary`, and not both.", code="tokenizer-and-vocabulary"
        )
    if tokenizer is not None:
        if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
            raise AgreebaseError(
                "`tokenizer` is one of the library transformers, such as AutoTokenizer gives.",
                code="not-a-tokenizer",
            )
        return tokenizer_for(tokenizer, config, name).to_json()
    takes_vocabulary = not is_masked(config)
    if vocabulary is not None and takes_vocabulary:
        return {"words": _words_by_id(vocabulary)}
    if run_folder and (run_folder / KEPT_TOKENIZER).is_file():
        kept: dict[str, Any] = json.loads((run_folder / KEPT_TOKENIZER).read_bytes())
        return kept
    needs = "its `tokenizer=`"
    if takes_vocabulary:
        needs += ", or its list of words as `vocabulary=`"
    raise AgreebaseError(f"A model that is loaded already needs {needs}.", code="no-tokenizer")


def _words_by_id(vocabulary: Any) -> list[str]:
    if isinstance(vocabulary, str | Path):
        return read_words(Path(vocabulary))
    words = list(vocabulary)
    if not all(isinstance(word, str) for word in words):
        raise AgreebaseError(
            "`vocabulary` is a list of words, a mapping from words to their ids, or a file of "
            "words.",
            code="bad-vocabulary",
        )
    if isinstance(vocabulary, Mapping):
        words.sort(key=vocabulary.__getitem__)
        if [vocabulary[word] for word in words] != list(range(len(words))):
            raise AgreebaseError(
                "The ids of `vocabulary` must count from 0, with one word for each.",
                code="bad-vocabulary",
            )
    return words
