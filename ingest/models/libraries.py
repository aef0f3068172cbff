"""Asking other libraries to read a model's files: quietly, and with errors that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError, first_line
from agreebase.ingest.models.devices import is_out_of_memory
from agreebase.ingest.models.overrides import logging_only_errors


@contextmanager
def reading_model(name: str, purpose: str = "a language model") -> Iterator[None]:
    """Surround any call by which a library reads a model's files.

    The library shows no warnings and no progress bars, the caller's random numbers go on as if no
    layer had been initialised, and a failure becomes an `AgreebaseError`. Only a lack of memory
    is raised as it is.

    Args:
        name: The model's name, for messages.
        purpose: What the files are read as, for messages.
    """
    try:
        with (
            logging_only_errors("transformers"),
            logging_only_errors("accelerate.big_modeling"),  # We say what is offloaded ourselves.
            without_progress_bars(),
            torch.random.fork_rng(devices=[]),
        ):
            yield
    except Exception as error:  # Each of the libraries that read these files has errors of its own.
        if isinstance(error, AgreebaseError) or is_out_of_memory(error):
            raise
        raise _explained(error, name, purpose) from error


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """Hide transformers' bars. Its `disable_progress_bar` would also reset those of the Hub."""
    library = transformers.logging
    earlier = library.set_tqdm_hook(lambda _bar, args, kwargs: library.EmptyTqdm(*args, **kwargs))
    try:
        yield
    finally:
        library.set_tqdm_hook(earlier)


def _explained(error: Exception, name: str, purpose: str) -> AgreebaseError:
    if "trust_remote_code" in str(error):
        return AgreebaseError(
            f"{name} needs its own code to run. If you trust it: ",
            Option("trust_remote_code", True),
            code="untrusted-code",
        )
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = error.name.partition(".")[0]
        return AgreebaseError(
            f"{name} needs the package {package}. Run: pip install {package}",
            code="missing-package",
        )
    if isinstance(error, ImportError) or "pip install" in str(error):
        advice = " ".join(str(error).split())[:700]  # It comes after the error's first line.
        return AgreebaseError(
            f"{name} needs a package that is missing or too old. Install it with pip. {advice}",
            code="missing-package",
        )
    return AgreebaseError(
        f"Cannot load {name} as {purpose}: {first_line(error)}.", code="unreadable-model"
    )


def load_config(name: str, folder: Path, trust_remote_code: bool) -> Any:
    """Return the configuration of the Hugging Face model in a folder. `name` is for messages."""
    with reading_model(name):
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)


def is_masked(config: Any) -> bool:
    """Return whether a Hugging Face configuration is that of a masked model.

    BERT's kind can also be trained as a decoder, and its configuration then says so.
    """
    if any(getattr(config, name, False) for name in ("is_decoder", "is_encoder_decoder", "causal")):
        return False
    custom_classes = getattr(config, "auto_map", None) or {}
    if "AutoModelForCausalLM" in custom_classes:
        return False
    if "AutoModelForMaskedLM" in custom_classes:
        return True
    return getattr(config, "model_type", "") in MODEL_FOR_MASKED_LM_MAPPING_NAMES
