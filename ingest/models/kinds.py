"""Whether a Hugging Face model is causal or masked, by its configuration."""

from typing import Any

import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.load_errors import plain_errors


def load_config(files: ModelFiles) -> Any:
    transformers.logging.set_verbosity_error()
    with plain_errors(files.name):
        return transformers.AutoConfig.from_pretrained(
            files.model.folder, trust_remote_code=files.trust_remote_code
        )


def is_masked(config: Any) -> bool:
    """BERT's kind can also be trained as a decoder, and then says so."""
    own_classes = getattr(config, "auto_map", None) or {}
    if any(getattr(config, name, False) for name in ("is_decoder", "is_encoder_decoder", "causal")):
        return False
    if "AutoModelForCausalLM" in own_classes:
        return False
    return (
        "AutoModelForMaskedLM" in own_classes
        or getattr(config, "model_type", "") in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    )
