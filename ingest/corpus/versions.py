"""Which stored files an update replaces, and the options with which it reads their new versions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from agreebase.diagnostics import Option, Remedy
from agreebase.errors import AgreebaseError, readable
from agreebase.ingest.corpus.extraction import Extraction
from agreebase.ingest.readers.source import Source
from agreebase.requests import AddRequest
from agreebase.store.folder import FRAMES
from agreebase.warehouse import Warehouse

_WHAT_IS_SOUGHT = ("phenomenon", "feature", "controllers", "order")
_KEPT_OPTIONS = (
    _WHAT_IS_SOUGHT,
    ("format", "columns"),
    ("language",),
    ("parser",),
    ("encoding",),
    ("lexicon",),
)
"""The options that a new version keeps, in groups. Giving one of a group replaces all of it."""


class StoredFile(NamedTuple):
    """A file that the warehouse holds.

    Attributes:
        place: Where it was when it was added. Within an archive, that is only a name.
        is_costly: Whether it was parsed and is current, so that reading it again gains nothing.
        requests: Those that searched it, the earliest first.
        job_ids: The commands in which they did.
    """

    file_id: int
    dataset: str
    place: Path
    sha256: str
    format: str
    language: str | None
    is_costly: bool
    requests: list[AddRequest]
    job_ids: set[int]

    @property
    def is_on_disk(self) -> bool:
        """Whether it is still there, or the archive that held it is."""
        return any(path.is_file() for path in (self.place, *self.place.parents))


def place_of(path: Path) -> Path:
    """Return the whole path by which a file is known from any folder."""
    return Path(readable(path.resolve()))


class Versions:
    """The stored files of a warehouse, of which an update may replace some.

    Attributes:
        outgoing: Those that it replaces or drops, by their ids. `earlier_versions` fills this.
    """

    def __init__(self, warehouse: Warehouse) -> None:
        self._frames_folder = place_of(warehouse.store.root / FRAMES)
        self._files: list[StoredFile] = []
        self.outgoing: dict[int, StoredFile] = {}
        rows = warehouse.query(
            "select file_id, dataset, location, sha256, format, language, "
            "parser is not null and outdated is null, list(request order by job_id), list(job_id) "
            "from files inner join extractions using (file_id) group by all order by file_id"
        )
        for file_id, dataset, location, *described, texts, job_ids in rows.rows():
            place = (warehouse.path.parent / location).resolve()
            requests = [AddRequest.from_json(text) for text in dict.fromkeys(texts)]
            row = (file_id, dataset, place, *described, requests, set(job_ids))
            self._files.append(StoredFile._make(row))

    def dataset_of(self, path: Path, default: str) -> str:
        """Return the dataset that holds a file, or a folder's files; or else the default."""
        place = place_of(path)
        datasets = {file.dataset for file in self._files if file.place.is_relative_to(place)}
        if default in datasets or not datasets:
            return default
        if len(datasets) > 1:
            raise AgreebaseError(
                f"{readable(path)} is in the datasets {', '.join(sorted(datasets))}. "
                "Name the one to update with ",
                Option("dataset"),
                ".",
                code="file-in-several-datasets",
            )
        return datasets.pop()

    def earlier_versions(
        self, path: Path, dataset: str, sources: Sequence[Source], checksums: Sequence[str]
    ) -> list[StoredFile | None]:
        """Return the stored file that each source takes the place of, or None where it takes none.

        Those become `outgoing`, and so do the files that a folder or an archive no longer has.

        Args:
            path: What the user named.
            dataset: Its dataset.
            sources: The text files that it holds.
            checksums: That of each.
        """
        held = [
            file
            for file in self._files
            if file.dataset == dataset and file.file_id not in self.outgoing
        ]
        within = [file for file in held if file.place.is_relative_to(place_of(path))]
        if not within and len(sources) == 1:
            within = self._moved_to(path, held, checksums[0])
        unclaimed = {file.place: file for file in within}

        earlier = [unclaimed.pop(place_of(source.path), None) for source in sources]
        for index, sha256 in enumerate(checksums):
            renamed = [file for file in unclaimed.values() if file.sha256 == sha256]
            if not renamed and earlier.count(None) == len(unclaimed) == 1:
                renamed = list(unclaimed.values())
            if renamed and earlier[index] is None:
                earlier[index] = unclaimed.pop(renamed[0].place)

        for index, file in enumerate(earlier):
            if file and file.is_costly and file.sha256 == checksums[index]:
                earlier[index] = None
        for file in filter(None, [*earlier, *unclaimed.values()]):
            self.outgoing[file.file_id] = file
        return earlier

    def _moved_to(self, path: Path, held: list[StoredFile], sha256: str) -> list[StoredFile]:
        """Return the file that one at a new place stands for, if there is one.

        That is a file of the same content; a data frame's earlier version; or a dataset's only
        file, if it is no longer where it was.
        """
        copies = [file for file in held if file.sha256 == sha256]
        if copies:
            return copies
        if place_of(path).parent != self._frames_folder:
            return held if len(held) == 1 and not held[0].is_on_disk else []
        frames = [file for file in held if file.place.parent.name == FRAMES]
        if len(frames) > 1:
            raise AgreebaseError(
                f"The dataset {frames[0].dataset!r} pools several data frames, so it is not known "
                "which one this replaces. Name a new ",
                Option("dataset"),
                ".",
                code="several-data-frames",
            )
        return frames

    def require_companions(self, file_ids: Iterable[int], request: AddRequest) -> None:
        """Refuse to read these treebanks without the files that supplied their wrong forms."""
        for file in map(self.outgoing.__getitem__, file_ids):
            absent = [
                readable(other.place)
                for other in self._files
                if (other.format, other.language) == ("conllu", file.language)
                and other.job_ids & file.job_ids
                and other.file_id not in self.outgoing
                and other.place.is_file()
            ]
            if absent:
                together = replace(request, files=(*request.files, *absent))
                raise AgreebaseError(
                    f"{readable(file.place.name)} was added with {len(absent):,} other files, and "
                    "a treebank's files supply each other's wrong forms.",
                    code="treebank-in-part",
                    remedy=Remedy("Update them together", together),
                )

    def lexicons(self) -> tuple[str, ...]:
        """Return the lexicons that the outgoing files were added with."""
        paths: list[str] = []
        for file in self.outgoing.values():
            for request in file.requests:
                paths += request.lexicon
        return tuple(dict.fromkeys(paths))


def read_as_before(source: Source, given: AddRequest, earlier: StoredFile) -> Extraction:
    """Return how a file's new version is read: with the options of the earlier one.

    An option that is given now goes first. Trees are searched for all that they were before.
    """
    request = _completed(given, earlier.requests[-1])
    if request.encoding and not given.encoding:
        if source.encoding.startswith("utf"):  # It has been saved anew.
            request = replace(request, encoding=None)
        else:
            source = Source(source.path, request.encoding, file=source.file)
    extraction = Extraction(source, request)
    if extraction.format.kind != "items":
        for stored in reversed(earlier.requests):
            extraction.search_first(_with_options_of(stored, _WHAT_IS_SOUGHT, request))
    return extraction


def _completed(given: AddRequest, stored: AddRequest) -> AddRequest:
    """Return a request with the stored one's options, wherever it has none of its own."""
    for names in _KEPT_OPTIONS:
        if not any(getattr(given, name) for name in names):
            given = _with_options_of(stored, names, given)
    return given


def _with_options_of(other: AddRequest, names: Iterable[str], request: AddRequest) -> AddRequest:
    return replace(request, **{name: getattr(other, name) for name in names})
