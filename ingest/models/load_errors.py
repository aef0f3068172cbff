"""What the libraries raise over a model's files, as messages that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.devices import is_out_of_memory


@contextmanager
def plain_errors(name: str, purpose: str = "a language model") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each of the libraries that read these files has errors of its own.
        if isinstance(error, AgreebaseError) or is_out_of_memory(error):
            raise
        if "trust_remote_code" in str(error):
            raise AgreebaseError(
                f"{name} needs its own code to run. If you trust it: --trust-remote-code"
            ) from None
        if isinstance(error, ModuleNotFoundError) and error.name:
            package = error.name.partition(".")[0]
            raise AgreebaseError(
                f"{name} needs the package {package}. Run: pip install {package}"
            ) from error
        if isinstance(error, ImportError) or "pip install" in str(error):
            # The library's own advice comes after its first line.
            advice = " ".join(str(error).split())[:700]
            raise AgreebaseError(
                f"{name} needs a package that is missing or too old. Install it with pip. {advice}"
            ) from error
        cause = str(error).strip().partition("\n")[0]
        raise AgreebaseError(f"Cannot load {name} as {purpose}: {cause}") from error
