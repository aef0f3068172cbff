"""Whether an earlier release gave a model other pieces, or other words, than it gets now."""

from contextlib import suppress

import tokenizers

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.tokenization import SAMPLING_SETTINGS
from agreebase.ingest.models.tokenizer_setup import (
    LibraryTokenizer,
    backend_of,
    known_ids,
    start_ids_of,
)


def change_since_format_5(library: LibraryTokenizer, name: str) -> str | None:
    """Return why scoring version 1 gave a model other pieces, or None if it did not.

    Args:
        library: The model's tokenizer and configuration.
        name: The model's name, for messages.

    Returns:
        A clause, which the run stores as the reason why it is outdated.
    """
    tokenizer, config, _ = library
    backend = backend_of(tokenizer, name)
    if any(getattr(backend.model, setting, None) for setting in SAMPLING_SETTINGS):
        return "its tokenizer drew pieces at random (BPE dropout, or sampling)"

    # Version 1 started each sentence with one piece: the first of these that there was.
    example = backend.encode("a")
    automatic = example.ids[0] if example.special_tokens_mask[0] else None
    configured = getattr(config, "bos_token_id", None)
    earlier = known_ids(
        backend, automatic, tokenizer.bos_token_id, configured, tokenizer.eos_token_id
    )
    with suppress(AgreebaseError):
        if start_ids_of(tokenizer, config, name) == earlier[:1]:
            return None
    piece = backend.id_to_token(earlier[0])
    return f"its sentences started with the piece {piece!r} alone, which is not their start"


def change_since_format_10(backend: tokenizers.Tokenizer) -> str | None:
    """Return why scoring version 2 gave a masked model other words under `word-l2r`, if it did."""
    if len(set(backend.encode("a a", add_special_tokens=False).word_ids)) > 1:
        return None
    return "its tokenizer does not cut words, so word-l2r masked the whole rest of each sentence"
