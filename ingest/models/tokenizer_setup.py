"""From a Hugging Face model's files to its tokenizer, and the pieces that start its sentences."""

import itertools
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import Any, NamedTuple

import transformers

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.libraries import is_masked, load_config, reading_model
from agreebase.ingest.models.tokenization import HuggingFaceTokenizer

_LOOKS_SPECIAL = re.compile(r"<(?!0x)\S+>|\[\w+\]")
"""Some vocabularies have <s> without declaring it."""
_SAYS_PIECES_ARE_WRONG = re.compile("incorrect|wrong|corrupt", re.IGNORECASE)


class LibraryTokenizer(NamedTuple):
    """A tokenizer as transformers loads it.

    Attributes:
        tokenizer: What `AutoTokenizer` gave.
        config: The model's configuration.
        warning: What transformers said of the tokenizer, if it said that its pieces are wrong.
    """

    tokenizer: Any
    config: Any
    warning: str | None


def load_tokenizer(files: ModelFiles) -> LibraryTokenizer:
    """Read a Hugging Face model's tokenizer and configuration, and none of its weights."""
    config = load_config(files.name, files.model.folder, files.trust_remote_code)
    with reading_model(files.name), _recording_warnings() as records:
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            files.tokenizer_folder, trust_remote_code=files.trust_remote_code
        )
    return LibraryTokenizer(tokenizer, config, _warning_of_wrong_pieces(records))


@contextmanager
def _recording_warnings() -> Iterator[list[logging.LogRecord]]:
    """Collect what transformers logs, whatever the user's verbosity, in place of showing it."""
    logger = logging.getLogger("transformers")
    earlier_handlers = logger.handlers
    earlier_level = logger.level
    recorder = BufferingHandler(10_000)
    logger.handlers = [recorder]
    logger.setLevel(logging.WARNING)
    try:
        yield recorder.buffer
    finally:
        logger.handlers = earlier_handlers
        logger.setLevel(earlier_level)


def _warning_of_wrong_pieces(records: list[logging.LogRecord]) -> str | None:
    messages = dict.fromkeys(" ".join(record.getMessage().split()) for record in records)
    warning = " ".join(filter(_SAYS_PIECES_ARE_WRONG.search, messages))
    if not warning:
        return None
    if "fix_mistral_regex" in warning:
        warning += (
            ' To set it here, add "fix_mistral_regex": true to tokenizer_config.json, in a copy of '
            "the model."
        )
    return f"transformers says: {warning}"


def tokenizer_for(tokenizer: Any, config: Any, name: str) -> HuggingFaceTokenizer:
    """Return our tokenizer for one of transformers, with the special pieces that its model needs.

    Args:
        tokenizer: What `AutoTokenizer` gives.
        config: The model's configuration, or None for a plain module.
        name: The model's name, for messages.
    """
    backend = backend_of(tokenizer, name)
    unknown = getattr(backend.model, "unk_token", None) or tokenizer.unk_token
    unknown_id = backend.token_to_id(str(unknown)) if unknown else None
    if not is_masked(config):
        return HuggingFaceTokenizer(backend, start_ids_of(tokenizer, config, name), unknown_id)
    if tokenizer.mask_token_id is None:
        raise AgreebaseError(
            f"{name} reads in both directions, as a masked model does, but has no mask token.",
            code="no-mask-token",
        )
    example = _encode_example(backend)
    read = [piece for piece in example if not piece.is_padding]
    start_ids = _leading_special_ids(read)
    end_ids = _leading_special_ids(reversed(read))[::-1]
    return HuggingFaceTokenizer(backend, start_ids, unknown_id, end_ids, tokenizer.mask_token_id)


def backend_of(tokenizer: Any, name: str) -> Any:
    """Return the `tokenizers.Tokenizer` within one of transformers, or refuse the named model."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None or not backend.encode("a b", add_special_tokens=False).ids:
        raise AgreebaseError(
            f"{name} has no tokenizer.json, which is needed to align pieces with words.",
            code="no-tokenizer-file",
        )
    return backend


def start_ids_of(tokenizer: Any, config: Any, name: str) -> list[int]:
    """Return what starts a causal model's sentences. The arguments are those of `tokenizer_for`.

    That is all that the tokenizer itself puts first; or else the start token; or else the end
    token.
    """
    backend = backend_of(tokenizer, name)
    if automatic := _leading_special_ids(_encode_example(backend)):
        return automatic
    # A configuration is often copied from another model, and its id is then an ordinary piece's.
    configured = known_ids(backend, getattr(config, "bos_token_id", None))
    configured = [piece for piece in configured if _is_special(backend, piece)]
    candidates = known_ids(backend, tokenizer.bos_token_id, *configured, tokenizer.eos_token_id)
    if not candidates:
        raise AgreebaseError(
            f"{name} names neither a start token nor an end token to begin a sentence with.",
            code="no-start-token",
        )
    return candidates[:1]


def known_ids(backend: Any, *candidates: object) -> list[int]:
    """Return those of the candidates that are the id of a piece in a `tokenizers.Tokenizer`."""
    ids = [piece for piece in candidates if isinstance(piece, int) and piece >= 0]
    return [piece for piece in ids if backend.id_to_token(piece)]


class _ExamplePiece(NamedTuple):
    id: int
    is_special: bool
    is_padding: bool


def _encode_example(backend: Any) -> list[_ExamplePiece]:
    """Return the pieces of one letter, with all that the tokenizer puts around a text."""
    encoding = backend.encode("a")
    columns = zip(encoding.ids, encoding.special_tokens_mask, encoding.attention_mask, strict=True)
    return [_ExamplePiece(piece, is_special, not is_read) for piece, is_special, is_read in columns]


def _leading_special_ids(pieces: Iterable[_ExamplePiece]) -> list[int]:
    leading = itertools.takewhile(lambda piece: piece.is_special, pieces)
    return [piece.id for piece in leading if not piece.is_padding]


def _is_special(backend: Any, piece: int) -> bool:
    added = backend.get_added_tokens_decoder().get(piece)
    if added and added.special:
        return True
    return bool(_LOOKS_SPECIAL.fullmatch(backend.id_to_token(piece)))
