"""Where a warehouse is when none is named, how a command line names another, and paths that travel with it."""

import os
from pathlib import Path, PurePosixPath, PureWindowsPath

from agreebase.errors import AgreebaseError

DEFAULT_NAME = "agreebase.duckdb"


def default_path() -> Path:
    return Path(os.environ.get("AGREEBASE_DB") or DEFAULT_NAME).expanduser().resolve()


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


_KNOWN = (
    "arrow bz2 conllu csv docx eps feather gif gz html jpeg jpg json jsonl ndjson npy ods parquet pdf png rds sqlite "
    "svg tex tgz tsv xls xlsx xml xz yaml zip zst"
)
FORMAT_OF_ENDING = {f".{name}": name for name in _KNOWN.split()} | {".htm": "html"}


def refuse_database(path: Path) -> None:
    """Whatever its name, a DuckDB file is never written over."""
    is_database = path.name.lower().endswith((".duckdb", ".duckdb.wal"))
    if not is_database and path.is_file():
        with path.open("rb") as file:
            is_database = file.read(12)[8:] == b"DUCK"
    if is_database:
        raise AgreebaseError(f"{path} would overwrite a database.")


def require_ending(path: Path, own_format: str) -> None:
    """For a command that writes one format only."""
    refuse_database(path)
    if (named := FORMAT_OF_ENDING.get(path.suffix.lower(), own_format)) != own_format:
        raise AgreebaseError(
            f"{path} is named as {named}, but would hold {own_format}. End its name in .{own_format}."
        )
