"""From a model's files to a network and its speller."""

from typing import Any

import torch
import transformers
from torch import nn

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.tokenization import Speller, TokenizerSpeller


def load_model(files: ModelFiles) -> tuple[nn.Module, Speller]:
    """The network in float32, on the CPU."""
    if files.is_checkpoint:
        from agreebase.ingest.models.checkpoint import load_checkpoint

        return load_checkpoint(files.folder)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    trust: dict[str, Any] = {"trust_remote_code": files.trust_remote_code}
    try:
        config = transformers.AutoConfig.from_pretrained(files.folder, **trust)
        # The fused kernel leaves out the cap that Gemma 2 puts on attention scores.
        attention = "eager" if getattr(config, "attn_logit_softcapping", None) else None
        loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
            files.folder, dtype=torch.float32, attn_implementation=attention, output_loading_info=True, **trust
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(files.folder, **trust)
    except Exception as error:  # Each of the libraries that read these files has errors of its own.
        if "trust_remote_code" in str(error):
            raise AgreebaseError(
                f"{files.name} needs its own code to run. If you trust it: --trust-remote-code"
            ) from None
        cause = str(error).strip().partition("\n")[0]
        raise AgreebaseError(f"Cannot load {files.name} as a causal language model: {cause}") from error
    model, report = loaded
    if missing := sorted(report["missing_keys"]):
        raise AgreebaseError(f"{files.name} lacks weights, which would be left random: {', '.join(missing[:3])}.")
    return model, speller_for(tokenizer, config, files.name)


def speller_for(tokenizer: Any, config: Any, name: str) -> Speller:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None or not backend.encode("a b", add_special_tokens=False).ids:
        raise AgreebaseError(f"{name} has no tokenizer.json, which is needed to align pieces with words.")
    with_marks = backend.encode("a")
    automatic = with_marks.ids[0] if with_marks.special_tokens_mask[0] else None
    starts = [automatic, tokenizer.bos_token_id, getattr(config, "bos_token_id", None), tokenizer.eos_token_id]
    start = next((piece for piece in starts if piece is not None and backend.id_to_token(piece) is not None), None)
    if start is None:
        raise AgreebaseError(f"{name} names neither a start token nor an end token to begin a sentence with.")
    unknown = getattr(backend.model, "unk_token", None) or tokenizer.unk_token
    return TokenizerSpeller(backend, start, backend.token_to_id(str(unknown)) if unknown else None)
