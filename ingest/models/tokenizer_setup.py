"""From a Hugging Face model's files to its tokenizer: what starts a sentence, and what the library warns of."""

import itertools
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import BufferingHandler
from operator import itemgetter
from typing import Any, NamedTuple

import transformers

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.kinds import is_masked, load_config
from agreebase.ingest.models.load_errors import plain_errors
from agreebase.ingest.models.tokenization import SAMPLING_SETTINGS, HuggingFaceTokenizer

_LOOKS_SPECIAL = re.compile(r"<(?!0x)\S+>|\[\w+\]")
"""Some vocabularies have <s> without declaring it."""


class LibraryTokenizer(NamedTuple):
    tokenizer: Any
    config: Any
    """The model's."""
    warning: str | None
    """What transformers said of the tokenizer, if it said that its pieces are wrong."""


def load_tokenizer(files: ModelFiles) -> LibraryTokenizer:
    config, trusts = load_config(files), files.trust_remote_code
    with plain_errors(files.name), _library_warnings() as records:
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            files.tokenizer_folder, trust_remote_code=trusts
        )
    said = [" ".join(record.getMessage().split()) for record in records]
    warning = " ".join(
        dict.fromkeys(
            own for own in said if re.search("incorrect|wrong|corrupt", own, re.IGNORECASE)
        )
    )
    if "fix_mistral_regex" in warning:
        warning += ' To set it here, add "fix_mistral_regex": true to tokenizer_config.json, in a copy of the model.'
    return LibraryTokenizer(tokenizer, config, f"transformers says: {warning}" if warning else None)


@contextmanager
def _library_warnings() -> Iterator[list[logging.LogRecord]]:
    logger, handler = logging.getLogger("transformers"), BufferingHandler(10_000)
    handlers, level = logger.handlers, logger.level
    logger.handlers = [handler]
    logger.setLevel(logging.WARNING)
    try:
        yield handler.buffer
    finally:
        logger.handlers = handlers
        logger.setLevel(level)


def tokenizer_for(tokenizer: Any, config: Any, name: str) -> HuggingFaceTokenizer:
    backend = _backend(tokenizer, name)
    unknown = getattr(backend.model, "unk_token", None) or tokenizer.unk_token
    unknown_id = backend.token_to_id(str(unknown)) if unknown else None
    if not is_masked(config):
        return HuggingFaceTokenizer(backend, _start_ids(tokenizer, config, name), unknown_id)
    if tokenizer.mask_token_id is None:
        raise AgreebaseError(
            f"{name} reads in both directions, as a masked model does, but has no mask token."
        )
    marked = backend.encode("a")
    pieces = zip(marked.ids, marked.special_tokens_mask, marked.attention_mask, strict=True)
    read = [(piece, is_special) for piece, is_special, is_read in pieces if is_read]
    first, last = (
        [piece for piece, _ in itertools.takewhile(itemgetter(1), own)]
        for own in (read, read[::-1])
    )
    return HuggingFaceTokenizer(backend, first, unknown_id, last[::-1], tokenizer.mask_token_id)


def _backend(tokenizer: Any, name: str) -> Any:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None or not backend.encode("a b", add_special_tokens=False).ids:
        raise AgreebaseError(
            f"{name} has no tokenizer.json, which is needed to align pieces with words."
        )
    return backend


def _start_ids(tokenizer: Any, config: Any, name: str) -> list[int]:
    """All that the tokenizer itself puts first; or else the start token, or else the end token."""
    backend = _backend(tokenizer, name)
    marked = backend.encode("a")
    added = zip(marked.ids, marked.special_tokens_mask, marked.attention_mask, strict=True)
    leading = itertools.takewhile(lambda piece: piece[1], added)
    if automatic := [piece for piece, _, is_read in leading if is_read]:
        return automatic
    # A configuration is often copied from another model, and its id then points at an ordinary piece.
    configured = [
        piece
        for piece in _known(backend, getattr(config, "bos_token_id", None))
        if _is_special(backend, piece)
    ]
    if starts := _known(backend, tokenizer.bos_token_id, *configured, tokenizer.eos_token_id):
        return starts[:1]
    raise AgreebaseError(
        f"{name} names neither a start token nor an end token to begin a sentence with."
    )


def _known(backend: Any, *pieces: object) -> list[int]:
    return [
        piece
        for piece in pieces
        if isinstance(piece, int) and piece >= 0 and backend.id_to_token(piece)
    ]


def _is_special(backend: Any, piece: int) -> bool:
    added = backend.get_added_tokens_decoder().get(piece)
    return bool((added and added.special) or _LOOKS_SPECIAL.fullmatch(backend.id_to_token(piece)))


def change_since_format_5(library: LibraryTokenizer, name: str) -> str | None:
    """Why scoring version 1 gave this model other pieces, if it did."""
    tokenizer, config = library.tokenizer, library.config
    backend = _backend(tokenizer, name)
    if any(getattr(backend.model, setting, None) for setting in SAMPLING_SETTINGS):
        return "its tokenizer drew pieces at random (BPE dropout, or sampling)"
    marked = backend.encode("a")
    automatic = marked.ids[0] if marked.special_tokens_mask[0] else None
    earlier = _known(
        backend,
        automatic,
        tokenizer.bos_token_id,
        getattr(config, "bos_token_id", None),
        tokenizer.eos_token_id,
    )
    with suppress(AgreebaseError):
        if _start_ids(tokenizer, config, name) == earlier[:1]:
            return None
    return f"its sentences started with the piece {backend.id_to_token(earlier[0])!r} alone, which is not their start"
