"""Masked models of the Hugging Face library: BERT's kind."""

from typing import Self, cast

import transformers

from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.loading import load_pretrained
from agreebase.ingest.models.masked_architecture import MaskedArchitecture
from agreebase.ingest.models.spec import Resources
from agreebase.ingest.models.tokenization import HuggingFaceTokenizer
from agreebase.ingest.scoring.batches import Batch
from agreebase.ingest.scoring.masked.alignment import MaskedAlignment
from agreebase.ingest.scoring.network import NetworkBackend
from agreebase.ingest.scoring.selftest import MaskedSelfTest


class MaskedBackend(NetworkBackend):
    architecture, self_test = MaskedArchitecture, MaskedSelfTest

    @classmethod
    def reads(cls, files: ModelFiles) -> bool:
        return files.is_masked

    @classmethod
    def load(cls, files: ModelFiles, dtype: str, resources: Resources) -> Self:
        loaded = load_pretrained(
            files, lambda _: transformers.AutoModelForMaskedLM, dtype, resources
        )
        return cls(loaded, files.name, dtype)

    def _align(self, batch: Batch) -> MaskedAlignment:
        model = self.engine.architecture
        return MaskedAlignment(
            batch, cast(HuggingFaceTokenizer, self.tokenizer), model.context, model.n_layers
        )
