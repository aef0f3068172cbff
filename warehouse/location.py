"""Where a warehouse is when none is named, and how a command line names another."""

import os
import shlex
from pathlib import Path

_DEFAULT_NAME = "agreebase.duckdb"


def default_path() -> Path:
    return Path(os.environ.get("AGREEBASE_DB") or _DEFAULT_NAME).expanduser().resolve()


def command_at(database: Path, *words: str) -> str:
    """A command that reaches this database from the working folder.

    $AGREEBASE_DB may have been set for one command or one notebook only, so the command does not count on it.
    """
    is_default = database == default_path() == Path(_DEFAULT_NAME).resolve()
    return shlex.join(["agreebase", *words, *([] if is_default else ["--db", os.path.relpath(database)])])
