"""Where a warehouse is when none is named, how a command line names another, and paths that travel with it."""

import os
from pathlib import Path, PurePosixPath, PureWindowsPath

from agreebase import shell

_DEFAULT_NAME = "agreebase.duckdb"


def default_path() -> Path:
    return Path(os.environ.get("AGREEBASE_DB") or _DEFAULT_NAME).expanduser().resolve()


def command_at(database: Path, *words: str) -> str:
    """A command that reaches this database from the working folder.

    $AGREEBASE_DB may have been set for one command or one notebook only, so the command does not count on it.
    """
    is_default = database == default_path() == Path(_DEFAULT_NAME).resolve()
    return shell.join(["agreebase", *words, *([] if is_default else ["--db", path_from(Path.cwd(), database)])])


def path_from(folder: Path, target: Path) -> str:
    """The way from a folder to a target, with the slashes that every system reads. Both are absolute.

    Between two drives of Windows there is none, and this is the target itself.
    """
    if folder.drive.lower() != target.drive.lower():
        return target.as_posix()
    return Path(os.path.relpath(target, folder)).as_posix()


def is_absolute(name: str) -> bool:
    """Whether this is a whole path on any system, since a warehouse may have been made on another."""
    return PurePosixPath(name).is_absolute() or PureWindowsPath(name).is_absolute()
