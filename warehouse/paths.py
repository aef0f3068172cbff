"""Paths: the default warehouse, paths that travel with one, and the names of output files."""

import os
from pathlib import Path, PurePosixPath, PureWindowsPath

from agreebase.errors import AgreebaseError

DEFAULT_NAME = "agreebase.duckdb"

_FORMATS = (
    "arrow bz2 conllu csv docx eps feather gif gz html jpeg jpg json jsonl ndjson npy ods parquet "
    "pdf png rds sqlite svg tex tgz tsv xls xlsx xml xz yaml zip zst"
)
FORMAT_OF_ENDING = {f".{name}": name for name in _FORMATS.split()} | {".htm": "html"}
"""The endings that promise a format. A file with any other ending may hold anything."""
TABLE_FORMATS = ("table", "csv", "json", "parquet", "xlsx")
"""Those in which any rows can be written."""


def default_path() -> Path:
    """Return the whole path of the warehouse to use when none is named."""
    return Path(os.environ.get("AGREEBASE_DB") or DEFAULT_NAME).expanduser().resolve()


def path_from(folder: Path, target: Path) -> str:
    """Return the way from a folder to a target, with the slashes that every system reads.

    Both must be absolute. Between two drives of Windows there is no way, and this is the target.
    """
    if folder.drive.lower() != target.drive.lower():
        return target.as_posix()
    return Path(os.path.relpath(target, folder)).as_posix()


def is_absolute(name: str) -> bool:
    """Return whether this is a whole path on any system, as a warehouse may come from another."""
    return PurePosixPath(name).is_absolute() or PureWindowsPath(name).is_absolute()


def refuse_database(path: Path) -> None:
    """Refuse an output file that is a DuckDB database, by its name or by its content."""
    if path.name.lower().endswith((".duckdb", ".duckdb.wal")) or _holds_database(path):
        raise AgreebaseError(f"{path} would overwrite a database.", code="overwrites-database")


def _holds_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"  # The first eight bytes are a checksum.


def require_ending(path: Path, written_format: str) -> None:
    """Refuse an output file that is a database, or whose name promises another format."""
    refuse_database(path)
    named_format = FORMAT_OF_ENDING.get(path.suffix.lower(), written_format)
    if named_format != written_format:
        raise AgreebaseError(
            f"{path} is named as {named_format}, but would hold {written_format}. "
            f"End its name in .{written_format}.",
            code="wrong-ending",
        )
