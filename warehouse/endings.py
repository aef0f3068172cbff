"""What the name of a file to write promises about its content."""

from pathlib import Path

from agreebase.errors import AgreebaseError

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
        raise AgreebaseError(f"{path} is named as {named}, but would hold {own_format}. End its name in .{own_format}.")
