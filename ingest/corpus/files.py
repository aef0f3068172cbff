"""The files that `add` is given, each with its dataset.

A data frame is saved in the store as CSV, so that it is read, and can be added again, as a file is.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import polars as pl

from agreebase.database.rows import flattened
from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError, readable
from agreebase.ingest.corpus.extraction import Extraction
from agreebase.ingest.corpus.versions import StoredFile, Versions, read_as_before
from agreebase.ingest.readers.containers import sources_in
from agreebase.ingest.readers.linzen import with_pairs_pasted
from agreebase.ingest.readers.source import Source, plain_name
from agreebase.outputs import write_whole
from agreebase.progress import Progress
from agreebase.requests import AddRequest
from agreebase.store.folder import FRAMES, checksum
from agreebase.warehouse import Warehouse

_DATA_FRAME_DATASET = "stimuli"


class GivenFile(NamedTuple):
    """A file to add.

    Attributes:
        extraction: The file itself, and how it is read.
        sha256: The checksum of its bytes.
        given_as: What the user named: the file, or a folder or an archive that holds it.
        dataset: The dataset that it goes to.
        is_dataset_named: Whether the user chose that dataset.
        replaces: In an update, the id of the stored file whose place it takes.
    """

    extraction: Extraction
    sha256: str
    given_as: Path
    dataset: str
    is_dataset_named: bool
    replaces: int | None = None


def open_files(
    warehouse: Warehouse,
    request: AddRequest,
    versions: Versions,
    scratch: Path,
    progress: Progress,
) -> list[GivenFile]:
    """Return each text file that a request names, unpacked into `scratch` if need be.

    In an update, `versions` learns which stored files they replace.
    """
    rows = warehouse.query("select dataset, sha256, language, format from files").rows()
    stored = {(dataset, sha256): read_as for dataset, sha256, *read_as in rows}
    files = []
    for path in map(Path, request.files):
        dataset = request.dataset or default_dataset(path)
        if request.update and not request.dataset:
            dataset = versions.dataset_of(path, dataset)
        sources = with_pairs_pasted(sources_in(path, scratch, progress, request.encoding), scratch)
        checksums = [checksum(source.file) for source in sources]
        earlier_versions: list[StoredFile | None] = [None] * len(sources)
        if request.update:
            earlier_versions = versions.earlier_versions(path, dataset, sources, checksums)
        is_named = bool(request.dataset) or any(earlier_versions)

        for source, sha256, earlier in zip(sources, checksums, earlier_versions, strict=True):
            if earlier:
                extraction = read_as_before(source, request, earlier)
            else:
                stored_language, stored_format = stored.get((dataset, sha256), (None, None))
                extraction = Extraction(source, request, stored_language, stored_format)
            replaces = earlier.file_id if earlier else None
            files.append(GivenFile(extraction, sha256, path, dataset, is_named, replaces))

    surveyed = [
        file.replaces for file in files if file.replaces and file.extraction.takes_attested_forms
    ]
    versions.require_companions(surveyed, request)
    return files


def open_lexicons(paths: Iterable[str], scratch: Path, progress: Progress) -> list[Source]:
    """Return each text file among these lexicons, unpacked into `scratch` if need be."""
    lexicons = []
    for path in paths:
        lexicons += sources_in(Path(path), scratch, progress)
    return lexicons


def default_dataset(path: Path) -> str:
    """Return the dataset that a path goes to unless one is named: its name, without its ending."""
    return readable(path.resolve().name if path.is_dir() else Path(plain_name(path)).stem)


@runtime_checkable
class PandasDataFrame(Protocol):
    """What tells a data frame of pandas, so that pandas need not be installed."""

    index: Any
    columns: Any

    def to_csv(self, *, index: bool) -> str: ...


DataFrame = pl.DataFrame | pl.LazyFrame | PandasDataFrame


def with_data_frame(request: AddRequest, data: DataFrame, warehouse: Warehouse) -> AddRequest:
    """Save a data frame, and return the request with it as its file. Equal rows get one file."""
    text = as_csv(data)
    if len(text.splitlines()) < 2:
        raise AgreebaseError("This data frame has no rows.", code="empty-data-frame")
    path = warehouse.store.folder(FRAMES) / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.csv"
    write_whole(path, text)
    if not request.dataset and not request.update:
        _refuse_other_rows(warehouse, checksum(path))
    return replace(request, files=(str(path),), dataset=request.dataset or _DATA_FRAME_DATASET)


def _refuse_other_rows(warehouse: Warehouse, sha256: str) -> None:
    """Keep a data frame that has been edited from being pooled with its earlier version."""
    others = warehouse.query(
        "from files where dataset = ? and sha256 != ?", [_DATA_FRAME_DATASET, sha256]
    )
    if not others.is_empty():
        raise AgreebaseError(
            f"The dataset {_DATA_FRAME_DATASET!r} holds other rows. Name this data frame's with ",
            Option("dataset"),
            ", or replace those with ",
            Option("update", True),
            ".",
            code="changed-data-frame",
        )


def as_csv(data: DataFrame) -> str:
    """Return a data frame as the text of a CSV file."""
    # A stored file is known by its checksum, so the same rows must always give the same text.
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        columns = [flattened(column) for column in data.lazy().collect()]
        return pl.DataFrame(columns).write_csv()
    has_named_index = any(data.index.names)
    return data.to_csv(index=has_named_index)
