"""What the datasets hold already, and so what is left to do for a file, or why it is refused."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from agreebase.diagnostics import Diagnostic, Option, Part, Remedy
from agreebase.errors import AgreebaseError, readable
from agreebase.ingest.corpus.added import Added
from agreebase.ingest.corpus.extraction import Kind, Search
from agreebase.ingest.corpus.files import GivenFile, default_dataset
from agreebase.ingest.corpus.versions import place_of
from agreebase.ingest.readers.source import Source
from agreebase.paths import path_from
from agreebase.records import EXTRACTION_VERSION
from agreebase.requests import RemoveDatasetRequest
from agreebase.store.folder import checksum
from agreebase.warehouse import Warehouse


class ConflictError(AgreebaseError):
    """A file that cannot join a dataset, because of what that holds.

    Args:
        path: The file.
        dataset: The dataset.
        held: What it holds, as the object of that verb.
        code: The kind of conflict.
    """

    def __init__(self, path: Path, dataset: str, *held: Part, code: str) -> None:
        super().__init__(
            f"{readable(path)}: the dataset {dataset!r} holds ",
            *held,
            ". Choose a name with ",
            Option("dataset"),
            ",",
            code=code,
            remedy=Remedy("or first run", RemoveDatasetRequest(dataset=dataset)),
        )


class FileRow(NamedTuple):
    """A row of `files`."""

    file_id: int
    dataset: str
    path: str
    location: str
    sha256: str
    format: str
    language: str | None
    parser: str | None
    is_generated: bool
    extraction_version: int = EXTRACTION_VERSION


class SearchKey(NamedTuple):
    """A file, and a kind of item that it is searched for."""

    file_id: int
    phenomenon: str | None
    feature: str | None


class SearchRow(NamedTuple):
    """A row of `extractions`: one search of a file for one kind of item."""

    file_id: int
    phenomenon: str | None
    feature: str | None
    lexicon: str | None
    definition: str | None
    controllers: str | None
    word_order: str | None
    """None for a search that a warehouse of format 5 stored."""

    @property
    def key(self) -> SearchKey:
        """What a later search must share to take this one's place."""
        return SearchKey(self.file_id, self.phenomenon, self.feature)


class History:
    """The files and the searches of a warehouse, with those of the `add` that is under way.

    Args:
        warehouse: Its datasets' lock must be held.
        lexicons: Those that this `add` is given.
        outgoing: The ids of the stored files that it replaces, which count as gone.
    """

    def __init__(
        self, warehouse: Warehouse, lexicons: Sequence[Source], outgoing: Collection[int]
    ) -> None:
        self._warehouse = warehouse
        self._lexicon = " ".join(sorted({checksum(lexicon.file) for lexicon in lexicons})) or None
        stays = ~pl.col("file_id").is_in(list(outgoing))
        files = warehouse.query("from files").filter(stays).select(FileRow._fields)
        self._files = [FileRow(*row) for row in files.rows()]
        searches = warehouse.query("from extractions order by job_id")
        searches = searches.filter(stays).select(SearchRow._fields)
        self._latest = {row.key: row for row in map(SearchRow._make, searches.rows())}
        self._containers_begun: set[Path] = set()
        """The folders and archives that have given a file already."""

    def files_of(self, dataset: str) -> list[FileRow]:
        """Return the files of a dataset, the new ones included."""
        return [file for file in self._files if file.dataset == dataset]

    def admit(self, given: GivenFile, parser: str | None, new_id: int) -> FileRow:
        """Return a file's row, or refuse the file if it cannot join its dataset.

        Args:
            given: The file.
            parser: The name of its parser, if it has one.
            new_id: The id that it gets, unless the dataset holds it already.
        """
        extraction = given.extraction
        path = extraction.source.path
        new = FileRow(
            file_id=new_id,
            dataset=given.dataset,
            path=readable(path),
            location=path_from(self._warehouse.path.parent, place_of(path)),
            sha256=given.sha256,
            format=extraction.format.name,
            language=extraction.language,
            parser=parser,
            is_generated=extraction.is_generated,
        )
        for stored in self.files_of(given.dataset):
            if stored.sha256 == new.sha256:
                _require_same_settings(path, stored, new)
                return stored
        self._require_place_in_dataset(given)
        self._containers_begun.add(given.given_as)
        self._files.append(new)
        return new

    def _require_place_in_dataset(self, given: GivenFile) -> None:
        """Refuse a file that has changed, or that would be pooled only by a likeness of names."""
        path = given.extraction.source.path
        place = place_of(path)
        home = self._warehouse.path.parent
        places = [(home / file.location).resolve() for file in self.files_of(given.dataset)]
        if place in places:
            raise _changed_file_error(given)
        if not places or given.is_dataset_named or given.given_as in self._containers_begun:
            return
        folder = place.parent if path == given.given_as else place_of(given.given_as)
        is_named_after_folder = given.dataset == default_dataset(folder)
        if not (is_named_after_folder and all(other.is_relative_to(folder) for other in places)):
            raise ConflictError(path, given.dataset, "another file", code="dataset-of-another-file")

    def is_searched(self, file: FileRow, search: Search) -> bool:
        """Return whether a file has been searched for this kind of item, with whatever reach."""
        return SearchKey(file.file_id, search.name, search.feature) in self._latest

    def still_to_do(self, file: FileRow, search: Search, added: Added) -> Search | None:
        """Return a search as it is to be done now, or None if it has been done.

        One that takes in more controllers or orders than before is done again.

        Args:
            file: What `admit` returned.
            search: What the user asks for.
            added: It gets a note if today's search would find other items than the stored one.
        """
        self._require_same_definition(file, search, added.path)
        done = self._latest.get(SearchKey(file.file_id, search.name, search.feature))
        if done is None:
            return search
        may_use_lexicon = search.phenomenon is None or search.phenomenon.needs_paradigms
        if may_use_lexicon and self._lexicon not in (None, done.lexicon):
            held = "this file's items from another lexicon"
            raise ConflictError(added.path, file.dataset, held, code="other-lexicon")

        search = search.widened(done.controllers, done.word_order)
        if search.reach != (done.controllers or "nouns", done.word_order or "controller-first"):
            if done.lexicon != self._lexicon:
                held = "this file's items from a lexicon that is not given now"
                raise ConflictError(added.path, file.dataset, held, code="lexicon-not-given")
            return search

        # Format 5 found subject-verb items by other rules, which are never mixed with today's.
        if done.word_order is None and search.phenomenon and search.name == "subject-verb":
            if not self._has_items(file, search.name):
                return search
            note = Diagnostic(
                "an earlier release found its subject-verb items. For today's, use a new ",
                Option("dataset"),
                code="items-of-earlier-release",
            )
            added.notes.append(note)
        return None

    def _require_same_definition(self, file: FileRow, search: Search, path: Path) -> None:
        """Keep a dataset to one declaration of a phenomenon, and a table to one set of roles."""
        siblings = {sibling.file_id for sibling in self.files_of(file.dataset)}
        for done in self._latest.values():
            if done.definition == search.definition:
                continue
            if search.phenomenon is None:
                if done.file_id == file.file_id:
                    held = ("this file with other ", Option("columns"))
                    raise ConflictError(path, file.dataset, *held, code="other-columns")
            elif done.file_id in siblings and done.phenomenon == search.name:
                items = f"{search.name} items of another declaration"
                raise ConflictError(path, file.dataset, items, code="other-declaration")

    def _has_items(self, file: FileRow, phenomenon: str) -> bool:
        counted = self._warehouse.query(
            "select count(*) from items inner join sentences using (sentence_id) "
            "where file_id = ? and phenomenon = ?",
            [file.file_id, phenomenon],
        )
        return bool(counted.item())

    def record(self, file: FileRow, search: Search) -> SearchRow:
        """Note that a file is now searched so, and return the row that says it."""
        controllers, order = search.reach
        row = SearchRow(
            file_id=file.file_id,
            phenomenon=search.name,
            feature=search.feature,
            lexicon=self._lexicon,
            definition=search.definition,
            controllers=controllers,
            word_order=order,
        )
        self._latest[row.key] = row
        return row


def _changed_file_error(given: GivenFile) -> AgreebaseError:
    extraction = given.extraction
    return AgreebaseError(
        f"{readable(extraction.source.path)}: the dataset {given.dataset!r} holds an earlier "
        "version of this file. To keep both, choose a name with ",
        Option("dataset"),
        ".",
        code="changed-file",
        remedy=Remedy(
            "To replace it, and keep the results of what has not changed",
            replace(extraction.options, update=True),
        ),
    )


def _require_same_settings(path: Path, stored: FileRow, new: FileRow) -> None:
    settings = ("format", "language", "parser")
    changed = [name for name in settings if getattr(stored, name) != getattr(new, name)]
    if changed:
        held = f"this file with another {' and '.join(changed)}"
        raise ConflictError(path, stored.dataset, held, code="other-settings")


class StoredItem(NamedTuple):
    """What tells apart the items that share a sentence and a target."""

    wrong: str | None
    """Its wrong form, or its wrong sentence if it has no single target."""
    kind: Kind


class StoredRows:
    """What earlier searches of a file stored. It is empty until `load` is called.

    Attributes:
        sentence_ids: By ordinal; and by text, for prose, whose ordinals depend on how it was cut.
        items: By the id of their sentence and the position of their target.
        skips: The source id, the reason and the feature of each skipped candidate that names no
            phenomenon. Those that name one are deleted when their search is done again.
    """

    def __init__(self) -> None:
        self.sentence_ids: dict[int | str, int] = {}
        self.items: dict[tuple[int | None, int | None], list[StoredItem]] = defaultdict(list)
        self.skips: set[tuple[str, ...]] = set()

    def load(self, warehouse: Warehouse, file_id: int) -> None:
        """Read the rows of a file that the warehouse holds."""
        sentences = warehouse.query(
            "select ordinal, text, sentence_id from sentences where file_id = ?", [file_id]
        )
        for ordinal, text, sentence_id in sentences.rows():
            self.sentence_ids[ordinal] = sentence_id
            self.sentence_ids[text] = sentence_id
        items = warehouse.query(
            "select sentence_id, target_position, coalesce(wrong_form, wrong_text), phenomenon, "
            "feature from items inner join sentences using (sentence_id) where file_id = ?",
            [file_id],
        )
        for sentence_id, target, wrong, phenomenon, feature in items.rows():
            self.items[sentence_id, target].append(StoredItem(wrong, (phenomenon, feature)))
        skips = warehouse.query(
            "select source_id, reason, coalesce(feature, 'number') from agreebase_skips "
            "where phenomenon is null and file_id = ?",
            [file_id],
        )
        self.skips = set(skips.rows())
