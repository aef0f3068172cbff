"""The files that datasets were made from, as they were then.

A file may be edited after it was added, and added again under another name. So each is recorded
with its checksum, and the store keeps a copy of a small one, as `inputs/CHECKSUM/NAME`.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from duckdb import DuckDBPyConnection

from agreebase.errors import readable
from agreebase.outputs import write_whole
from agreebase.paths import path_from
from agreebase.requests import Request
from agreebase.store.folder import INPUTS, checksum

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

_AnyRequest = TypeVar("_AnyRequest", bound=Request)

_LARGEST_COPY = 8_000_000
_INPUT_FIELDS = ("file", "files", "lexicon", "phenomenon")
_PARTNERS = {"text": "gold", "gold": "text"}
_UNPACKED = ("parquet", "xlsx", *_PARTNERS)
"""The endings of files whose checksum in `files` is that of the text that was made of them."""


class StoredInput(NamedTuple):
    """A file or a folder that a stored request names.

    Attributes:
        path: Where its content is now: where it was, or else in the store.
        sha256: Its checksum when it was read. None if an earlier release did not record that.
        is_lost: Whether that content is nowhere to be had.
    """

    path: str
    sha256: str | None
    is_lost: bool


def with_inputs(request: _AnyRequest, change: Callable[[str], str]) -> _AnyRequest:
    """Return a request with each path that it reads changed. Models are not among those."""
    changes: dict[str, Any] = {}
    for field in _INPUT_FIELDS:
        value = getattr(request, field, None)
        if isinstance(value, tuple):
            changes[field] = tuple(map(change, value))
        elif value and (field != "phenomenon" or value.lower().endswith(".toml")):
            changes[field] = change(value)
    return replace(request, **changes)


def inputs_of(request: Request) -> list[str]:
    """Return the paths that a request reads."""
    paths: list[str] = []

    def collect(path: str) -> str:
        paths.append(path)
        return path

    with_inputs(request, collect)
    return paths


def partner_of(path: str) -> str | None:
    """Return the name of the file that is read along with this one: NAME.gold for NAME.text."""
    folder, name = os.path.split(path)
    stem, *endings = name.split(".")
    if not _PARTNERS.keys() & endings[-2:]:
        return None
    other = ".".join([stem, *(_PARTNERS.get(ending, ending) for ending in endings)])
    return f"{folder}/{other}" if folder else other


def files_in(folder: Path) -> list[Path]:
    """Return the files under a folder that are not hidden, in an order that every system gives."""
    files = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        above = {place.resolve() for place in Path(parent).parents if place.is_relative_to(folder)}
        if here in above:  # A link has led back.
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(filter(Path.is_file, files), key=lambda file: file.as_posix())


def content_checksum(path: Path) -> str | None:
    """Return the SHA-256 of a file, or of a folder's names and checksums; None for neither."""
    if not path.is_dir():
        return checksum(path) if path.is_file() else None
    lines = [f"{checksum(file)}  {file.relative_to(path).as_posix()}\n" for file in files_in(path)]
    return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()


def record_inputs(
    warehouse: "Warehouse",
    connection: DuckDBPyConnection,
    dataset: str,
    paths: Iterable[str],
    *,
    personal: Collection[str] = (),
) -> None:
    """Record what has just been read for a dataset, in the transaction that stores its rows.

    Args:
        warehouse: Its datasets' lock must be held.
        connection: A connection within that transaction.
        dataset: The dataset.
        paths: The files and folders, as the user gave them.
        personal: Those of them that may tell who a person is. They are not copied.
    """
    given = list(dict.fromkeys(paths))
    for name in [*given, *filter(None, map(partner_of, given))]:
        place = Path(name).resolve()
        sha256 = content_checksum(place)
        if sha256 is None:
            continue
        location = readable(path_from(warehouse.path.parent, place))
        connection.execute(
            "delete from agreebase_inputs where dataset = ? and location = ?", [dataset, location]
        )
        connection.execute(
            "insert into agreebase_inputs values (?, ?, ?, ?)",
            [dataset, readable(name), location, sha256],
        )
        is_small = place.is_file() and place.stat().st_size <= _LARGEST_COPY
        is_stored = place.is_relative_to(warehouse.store.root.resolve())
        if is_small and not is_stored and name not in personal:
            copy = warehouse.store.folder(INPUTS, sha256[:16]) / readable(Path(name).name)
            write_whole(copy, place.read_bytes())


class StoredInputs:
    """Finds the content that stored requests read. Each file is checked once."""

    def __init__(self, warehouse: "Warehouse") -> None:
        self._warehouse = warehouse
        self._checksums: dict[Path, str | None] = {}
        self._records = warehouse.query("from agreebase_inputs").rows()
        for record in warehouse.query("select dataset, path, location, sha256 from files").rows():
            if not any(f".{ending}" in record[1].lower() for ending in _UNPACKED):
                self._records.append(record)  # An earlier release recorded only these.

    def find(self, dataset: str, path: str) -> StoredInput:
        """Return an input of a dataset, by the path that a stored request gives."""
        home = self._warehouse.path.parent
        records = [record[1:] for record in self._records if record[0] == dataset]
        here = Path(path).resolve()
        by_place = [record for record in records if (home / record[1]).resolve() == here]
        by_name = [record for record in records if record[0] == path]
        if not by_place and not by_name:
            return StoredInput(path, None, is_lost=not here.exists())
        given, location, sha256 = (by_place or by_name)[0]
        copy = self._warehouse.store.root / INPUTS / sha256[:16] / Path(given).name
        for place in (path, str((home / location).resolve()), str(copy)):
            if self._checksum(Path(place)) == sha256:
                return StoredInput(place, sha256, is_lost=False)
        return StoredInput(path, sha256, is_lost=True)

    def _checksum(self, path: Path) -> str | None:
        if path not in self._checksums:
            self._checksums[path] = content_checksum(path)
        return self._checksums[path]
