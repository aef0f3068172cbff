"""Causal models of the Hugging Face library."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import transformers

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.backends.base import Backend
from agreebase.ingest.models.devices import choose_device, choose_dtype, describe
from agreebase.ingest.models.facts import ModelFacts, package_versions
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.kernels import choose_kernels
from agreebase.ingest.models.loading import LoadedModel, load_pretrained
from agreebase.ingest.models.spec import Resources
from agreebase.ingest.scoring.alignment import Alignment
from agreebase.ingest.scoring.batches import Batch
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.layout import Layout
from agreebase.ingest.scoring.results import Result
from agreebase.ingest.scoring.selftest import SelfTest
from agreebase.ingest.scoring.sequences import Readings


@dataclass(frozen=True)
class CausalBatch:
    alignment: Alignment
    layout: Layout | None
    """None if no item can be scored."""
    layers: tuple[int, ...]


class CausalBackend(Backend[CausalBatch]):
    def __init__(self, loaded: LoadedModel, name: str, dtype: str) -> None:
        """The network is on its devices. `dtype` is float32 or bfloat16."""
        self._name, self.tokenizer, device = name, loaded.tokenizer, loaded.device
        model = Architecture(loaded.network)
        weights = str(max(model.blocks.parameters(), key=lambda weight: weight.numel()).dtype).removeprefix("torch.")
        self.engine = Engine(model, self.tokenizer.word_ends(model.n_outputs), device)
        self.is_asynchronous, self.needs_files = device.type == "cuda", loaded.is_spread
        test, kernels = SelfTest(self.engine), "torch"
        if device.type == "cpu" and not loaded.is_spread:
            kernels = choose_kernels(model, fast=dtype == "bfloat16")
        test.settle(name)
        if dtype != "float32" and not test.runs_in(dtype):
            raise AgreebaseError(f"{name} ({model.name}) cannot run in {dtype}. Use --dtype float32.")
        self.facts = ModelFacts(
            kind="causal",
            architecture=model.name,
            device=describe(device),
            dtype=dtype,
            n_layers=model.n_layers,
            n_heads=model.n_heads,
            width=len(test.vector([0], 0, 0)),
            n_parameters=model.n_parameters,
            pieces_in_a_pass=self.engine.budget.max_pieces,
            abilities=self.engine.abilities,
            settings={
                "kernels": kernels,
                "weights": weights,
                "context": str(model.context),
                "is_word_level": str(self.tokenizer.is_word_level).lower(),
            }
            | ({"tokenizer_warning": loaded.tokenizer_warning} if loaded.tokenizer_warning else {}),
            versions=package_versions(),
            notes=loaded.notes,
        )

    @classmethod
    def reads(cls, files: ModelFiles) -> bool:
        return True

    @classmethod
    def load(cls, files: ModelFiles, dtype: str, resources: Resources) -> Self:
        dtype = choose_dtype(dtype, choose_device(resources.device))
        return cls(load_pretrained(files, auto_class, dtype, resources), files.name, dtype)

    def prepare(self, batch: Batch) -> CausalBatch:
        self._check_abilities(batch)
        model = self.engine.architecture
        alignment = Alignment(batch, self.tokenizer, model.context, model.n_layers)
        layout = self.engine.lay_out(alignment.sequences, batch.treatments) if len(alignment.sequences) else None
        return CausalBatch(alignment, layout, tuple(batch.layers))

    def _check_abilities(self, batch: Batch) -> None:
        abilities, variants = self.engine.abilities, batch.variants
        for index in np.unique(variants.treatment[variants.words.lengths > 0]).tolist():
            name, scope, edit = batch.treatments[index]
            if not edit and not (abilities.takes_masks and (scope is None or abilities.takes_scopes)):
                raise AgreebaseError(f"{self._name} ({self.facts.architecture}) cannot take the mask of {name}.")

    def start(self, prepared: CausalBatch, dtype: str) -> Callable[[], Result]:
        wait = self.engine.start(prepared.layout, prepared.layers, dtype) if prepared.layout else _no_readings

        def result() -> Result:
            readings = wait()
            if not np.isfinite([readings.logp, readings.logp_end]).all():
                raise AgreebaseError(f"{self._name} gave a log-probability that is infinite or not a number.")
            return prepared.alignment.result(readings)

        return result


def auto_class(config: Any) -> Any:
    """Some causal models, such as Mistral 3, are listed only with an image encoder, which text does not use."""
    is_causal, takes_images = (
        type(config) in listed
        for listed in (transformers.MODEL_FOR_CAUSAL_LM_MAPPING, transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING)
    )
    if takes_images and not is_causal and not config.is_encoder_decoder:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def _no_readings() -> Readings:
    return Readings(np.zeros(0), np.zeros(0), {}, np.zeros(0, np.int64))
