"""Causal models of the Hugging Face library."""

from typing import Any, ClassVar, Self

import transformers

from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.backends.network import NetworkBackend
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.loading import load_pretrained
from agreebase.ingest.models.spec import Resources
from agreebase.ingest.scoring.alignment import Alignment
from agreebase.ingest.scoring.batches import Batch
from agreebase.ingest.scoring.selftest import CausalSelfTest


class CausalBackend(NetworkBackend):
    architecture: ClassVar[type[Architecture]] = Architecture
    self_test = CausalSelfTest

    @classmethod
    def reads(cls, files: ModelFiles) -> bool:
        return True

    @classmethod
    def load(cls, files: ModelFiles, dtype: str, resources: Resources) -> Self:
        return cls(load_pretrained(files, auto_class, dtype, resources), files.name, dtype)

    def _align(self, batch: Batch) -> Alignment:
        model = self.engine.architecture
        return Alignment(batch, self.tokenizer, model.context, model.n_layers)


def auto_class(config: Any) -> Any:
    """Some causal models, such as Mistral 3, are listed only with an image encoder, which text does not use."""
    is_causal, takes_images = (
        type(config) in listed
        for listed in (transformers.MODEL_FOR_CAUSAL_LM_MAPPING, transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING)
    )
    if takes_images and not is_causal and not config.is_encoder_decoder:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM
