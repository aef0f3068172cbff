"""`add`: files into the warehouse, all of them or none."""

import codecs
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from agreebase.database.connections import quick_reads
from agreebase.database.schema import take_ids
from agreebase.database.staging import Staging, load_staged, table_schemas
from agreebase.diagnostics import Option, Remedy
from agreebase.errors import AgreebaseError, readable
from agreebase.ingest.corpus.added import Added
from agreebase.ingest.corpus.clusters import relate_items
from agreebase.ingest.corpus.design import declare_design
from agreebase.ingest.corpus.doubts import Doubts
from agreebase.ingest.corpus.extraction import Extraction
from agreebase.ingest.corpus.frames import DEFAULT_DATASET, DataFrame, saved_frame
from agreebase.ingest.corpus.repeats import find_repeats
from agreebase.ingest.corpus.searches import Search
from agreebase.ingest.corpus.summary import AddedFiles
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.phenomena.measures import item_columns
from agreebase.ingest.readers import FORMATS
from agreebase.ingest.readers.columns import parse_columns
from agreebase.ingest.readers.containers import sources_in
from agreebase.ingest.readers.source import Source, plain_name
from agreebase.ingest.upgrade.files import EXTRACTION_VERSION, review_file
from agreebase.ingest.upgrade.outdated import outdated_dataset
from agreebase.paths import path_from
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.records import Entry, Item, Sentence, parse_feats
from agreebase.requests import (
    AddRequest,
    Controllers,
    Order,
    RemoveDatasetRequest,
    as_names,
)
from agreebase.store.folder import checksum
from agreebase.store.locks import DATASETS_LOCK
from agreebase.warehouse import Warehouse

PathLike = str | os.PathLike[str]


@quick_reads()
def add(
    warehouse: Warehouse,
    files: PathLike | Iterable[PathLike] | DataFrame,
    *,
    dataset: str | None = None,
    factors: str | Sequence[str] | None = None,
    within: str | None = None,
    phenomenon: PathLike | None = None,
    feature: str | None = None,
    controllers: Controllers | None = None,
    order: Order | None = None,
    language: str | None = None,
    format: str | None = None,
    columns: str | Mapping[str, str | int] | None = None,
    parser: str | None = None,
    lexicon: PathLike | Iterable[PathLike] | None = None,
    encoding: str | None = None,
    progress: Progress = IN_NOTEBOOKS,
) -> AddedFiles:
    """Add files, folders or archives. Each goes to a dataset of its own name, unless `dataset` is given.

    A polars or pandas frame is read as a CSV file would be, by default into the dataset `stimuli`.
    `factors` and `within` declare the design of each of the datasets.
    `options` are `phenomenon`, `feature`, `language`, `format`, `parser`, `lexicon`, `encoding`, `controllers`,
    `order` and `columns`. If one file is malformed, the warehouse stays as it was.
    """
    chosen = AddRequest(
        dataset=dataset,
        phenomenon=str(phenomenon) if phenomenon else None,
        feature=feature,
        language=language,
        format=format,
        parser=str(parser) if parser else None,
        encoding=encoding,
        controllers=controllers,
        order=order,
        columns=parse_columns(columns) if columns else None,
        lexicon=as_names(lexicon),
    )
    with warehouse.store.lock(DATASETS_LOCK, progress), warehouse.store.scratch() as scratch:
        if isinstance(files, DataFrame):
            files = saved_frame(warehouse.store, files)
            dataset = dataset or _unused_name(warehouse, checksum(files))
        paths = map(Path, [files] if isinstance(files, str | os.PathLike) else files)
        given = list(_open_all(warehouse, paths, dataset, chosen, scratch, progress))
        lexicons = [
            source
            for path in chosen.lexicon
            for source in sources_in(Path(path), scratch, progress)
        ]
        addition = _Addition(
            warehouse, scratch, [own.extraction for own in given], lexicons, progress
        )
        results = [addition.stage(own) for own in given]
        is_new, has_design = (
            not all(result.is_repeat for result in results),
            (factors, within) != (None, None),
        )
        if is_new or has_design:
            with warehouse.write(progress) as connection:
                if is_new:
                    addition.commit(connection)
                for name, last in {added.dataset: added for added in results}.items():
                    labels = [own.extraction.label_column for own in given if own.dataset == name]
                    last.design = declare_design(connection, name, factors, within, labels)
                    last.n_twins = relate_items(connection, name)
                addition.count_repeats(connection)
        shutil.rmtree(warehouse.store.inside("cache"), ignore_errors=True)
    return AddedFiles(results, of_all_phenomena=chosen.phenomenon == "all")


def _unused_name(warehouse: Warehouse, sha256: str) -> str:
    """A frame that has been edited is not pooled with its earlier version."""
    if len(
        warehouse.query("from files where dataset = ? and sha256 != ?", [DEFAULT_DATASET, sha256])
    ):
        raise AgreebaseError(
            f"The dataset {DEFAULT_DATASET!r} holds other rows. Name this frame's with dataset=."
        )
    return DEFAULT_DATASET


class _Given(NamedTuple):
    """A file to add."""

    extraction: Extraction
    sha256: str
    path: Path
    """What the user named: the file itself, or a folder or an archive that holds it."""
    dataset: str
    is_named: bool
    """Whether the user chose the dataset's name."""


def _open_all(
    warehouse: Warehouse,
    paths: Iterable[Path],
    dataset: str | None,
    options: AddRequest,
    scratch: Path,
    progress: Progress,
) -> Iterator[_Given]:
    stored = {
        row[:2]: row[2:]
        for row in warehouse.query("select dataset, sha256, language, format from files").rows()
    }
    for path in paths:
        name = dataset or _dataset_name(path)
        for source in sources_in(path, scratch, progress, options.encoding):
            sha256 = checksum(source.file)
            extraction = Extraction(source, options, *stored.get((name, sha256), ()))
            yield _Given(extraction, sha256, path, name, bool(dataset))


def _dataset_name(path: Path) -> str:
    return readable(path.resolve().name if path.is_dir() else Path(plain_name(path)).stem)


class _File(NamedTuple):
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


class _Searched(NamedTuple):
    """A row of `extractions`: one search of a file for one kind of item."""

    file_id: int
    phenomenon: str | None
    feature: str | None
    lexicon: str | None
    definition: str | None
    controllers: str | None
    word_order: str | None
    """None for a search of format 5."""


class _SentenceKey(NamedTuple):
    dataset: str
    source_id: str
    sentence_id: int | None
    """None for a sentence that is not stored."""


class _Addition:
    """The rows of one `add`. It holds the datasets' lock, so it can give ids before it commits."""

    def __init__(
        self,
        warehouse: Warehouse,
        scratch: Path,
        treebank: list[Extraction],
        lexicons: list[Source],
        progress: Progress,
    ) -> None:
        self._warehouse, self._treebank, self._lexicons, self._progress = (
            warehouse,
            treebank,
            lexicons,
            progress,
        )
        self._lexicon = " ".join(sorted({checksum(source.file) for source in lexicons})) or None
        with warehouse.read() as connection:
            self._staging = Staging(scratch, table_schemas(connection))
        counters = dict(warehouse.query("select name, next_id from counters").rows())
        self._next_ids = {name: counters[name] for name in ("file_id", "sentence_id", "item_id")}
        self._first_file_id, self._first_item_id = (
            self._next_ids["file_id"],
            self._next_ids["item_id"],
        )
        self._added: dict[int, Added] = {}
        self._files = [
            _File(*row) for row in warehouse.query("from files").select(_File._fields).rows()
        ]
        searched = (
            warehouse.query("from extractions order by job_id").select(_Searched._fields).rows()
        )
        self._searched = {row[:3]: _Searched(*row) for row in searched}
        """The latest search of each file for each kind of item."""
        self._done_again: list[tuple[int, str | None, str | None]] = []
        self._paradigms: dict[tuple[str | None, bool], Paradigms] = {}
        self._seen: dict[str, set[str]] = {}
        self._started: set[Path] = set()
        """The folders and archives that have given a file already."""

    def commit(self, connection: DuckDBPyConnection) -> None:
        self._staging.close()
        for key in self._done_again:
            connection.execute(
                "delete from skipped where file_id = ? and phenomenon = ? and feature = ? and run is null",
                key,
            )
        load_staged(
            connection,
            self._staging.folder,
            {"extractions": {"job_id": take_ids(connection, "job_id", 1)}},
        )
        for name, next_id in self._next_ids.items():
            connection.execute("update counters set next_id = ? where name = ?", [next_id, name])

    def count_repeats(self, connection: DuckDBPyConnection) -> None:
        """Once the items are related. A benchmark's repeats all count, so a second copy of its file is refused."""
        marked = connection.execute(
            "select file_id, count(*) from items inner join sentences using (sentence_id) "
            "where is_repeat and item_id >= ? group by file_id",
            [self._first_item_id],
        )
        for file_id, n_items in marked.fetchall():
            self._added[file_id].n_repeats = n_items
        for file_id, repeats in find_repeats(connection, self._first_item_id).items():
            (added := self._added[file_id]).repeats = repeats
            if repeats.n_items > added.n_items / 2:
                cause = f"holds {repeats.n_items:,} of this file's {added.n_items:,} items, from {repeats.path}"
                raise _conflict(self._warehouse, added.path, added.dataset, cause)

    def _take_id(self, name: str) -> int:
        self._next_ids[name] += 1
        return int(self._next_ids[name] - 1)

    def stage(self, given: _Given) -> Added:
        extraction, dataset = given.extraction, given.dataset
        source = extraction.source
        parser = extraction.parser(self._warehouse.store.folder("cache"))
        file = self._file(given, parser.name if parser else None)
        added = Added(
            source.path, dataset, extraction.format.name, extraction.language, source.encoding
        )
        if not codecs.lookup(source.encoding).name.startswith("utf-8"):
            added.word_as_read = source.telling_word()
        searches = [
            own for search in extraction.searches if (own := self._to_do(search, file, added))
        ]
        if not searches:
            added.is_repeat = True
            return added
        if file.extraction_version < EXTRACTION_VERSION and review_file(
            self._warehouse, file.file_id, source
        ):
            raise AgreebaseError.of(outdated_dataset(self._warehouse, dataset))
        self._added[file.file_id], command = (
            added,
            extraction.request(dataset, given.path).to_json(),
        )
        is_again = any(
            (file.file_id, search.name, search.feature) in self._searched for search in searches
        )
        for search in searches:
            row = _Searched(
                file.file_id,
                search.name,
                search.feature,
                self._lexicon,
                search.definition,
                *search.reach,
            )
            self._done_again += [row[:3]] * (row[:3] in self._searched)
            self._searched[row[:3]] = row
            self._staging.add("extractions", row._asdict() | {"request": command})

        key = extraction.language, extraction.format.kind == "items"
        if key not in self._paradigms:
            self._paradigms[key] = extraction.paradigms(self._treebank, self._lexicons)
        is_prose = extraction.format.kind == "prose"
        seen = (
            self._seen_texts(dataset, searches, file.file_id if is_again else 0)
            if is_prose
            else set()
        )
        entries = extraction.entries(searches, parser, self._paradigms[key], seen, self._progress)
        doubts = Doubts(extraction)
        self._stage_entries(entries, file.file_id, added, doubts)
        added.notes += doubts.notes()
        added.warnings += doubts.warnings()
        if (
            len(
                languages := {own.language or "?" for own in self._files if own.dataset == dataset}
                - {"?"}
            )
            > 1
        ):
            added.warnings.append(
                f"the dataset {dataset} now pools several languages: {', '.join(sorted(languages))}."
            )
        added.n_read = extraction.n_read
        if (
            not added.n_items
            and not added.is_repeat
            and not (added.format == "sentences" and added.n_read)
        ):
            added.why_no_items = (
                "it has no others" if is_again else extraction.why_no_items(added.skipped.total())
            )
        return added

    def _to_do(self, search: Search, file: _File, added: Added) -> Search | None:
        """None if it has been done. One that takes in more controllers or orders than before is done again."""
        siblings = {own.file_id for own in self._files if own.dataset == file.dataset}
        for (file_id, name, _), other in self._searched.items():
            is_same = (
                file_id in siblings and name == search.name
                if search.phenomenon
                else file_id == file.file_id
            )
            if is_same and other.definition != search.definition:
                how = (
                    f"{name} items of another declaration"
                    if search.phenomenon
                    else "this file with other --columns"
                )
                raise _conflict(self._warehouse, added.path, file.dataset, f"holds {how}")
        if (done := self._searched.get((file.file_id, search.name, search.feature))) is None:
            return search
        if self._lexicon not in (None, done.lexicon) and (
            search.phenomenon is None or search.phenomenon.needs_paradigms
        ):
            raise _conflict(
                self._warehouse,
                added.path,
                file.dataset,
                "holds this file's items from another lexicon",
            )
        search = search.widened(done.controllers, done.word_order)
        if search.reach != (done.controllers or "nouns", done.word_order or "controller-first"):
            if done.lexicon != self._lexicon:
                raise _conflict(
                    self._warehouse,
                    added.path,
                    file.dataset,
                    "holds this file's items from a lexicon that is not given now",
                )
            return search
        if done.word_order is None and search.name == "subject-verb" and search.phenomenon:
            sql = "select count(*) from items join sentences using (sentence_id) where file_id = ? and phenomenon = ?"
            if not self._warehouse.query(sql, [file.file_id, search.name]).item():
                return search
            added.notes.append(
                "an earlier release found its subject-verb items. For today's, use a new --dataset"
            )
        return None

    def _file(self, given: _Given, parser: str | None) -> _File:
        extraction, dataset, home = given.extraction, given.dataset, self._warehouse.path.parent
        path = extraction.source.path
        place = Path(readable(path.resolve()))
        new = _File(
            file_id=self._next_ids["file_id"],
            dataset=dataset,
            path=readable(path),
            location=path_from(home, place),
            sha256=given.sha256,
            format=extraction.format.name,
            language=extraction.language,
            parser=parser,
            is_generated=extraction.is_generated,
        )
        siblings = [file for file in self._files if file.dataset == dataset]
        if same := next((file for file in siblings if file.sha256 == new.sha256), None):
            settings = ("format", "language", "parser")
            if changed := [name for name in settings if getattr(same, name) != getattr(new, name)]:
                raise _conflict(
                    self._warehouse,
                    path,
                    dataset,
                    f"holds this file with another {' and '.join(changed)}",
                )
            return same
        places = [(home / file.location).resolve() for file in siblings]
        if place in places:
            raise _conflict(self._warehouse, path, dataset, "holds an earlier version of this file")
        folder = place.parent if path == given.path else Path(readable(given.path.resolve()))
        is_folder = dataset == _dataset_name(folder) and all(
            other.is_relative_to(folder) for other in places
        )
        if siblings and not given.is_named and not is_folder and given.path not in self._started:
            raise _conflict(self._warehouse, path, dataset, "holds another file")
        self._started.add(given.path)
        self._take_id("file_id")
        self._files.append(new)
        self._staging.add("files", new._asdict())
        return new

    def _seen_texts(self, dataset: str, searches: list[Search], except_file: int) -> set[str]:
        """The dataset's sentences that have been searched for the same kinds of item."""
        if except_file or dataset not in self._seen:
            self._seen[dataset] = set(
                self._warehouse.query(
                    "select text from sentences inner join extractions using (file_id) where dataset = $1 "
                    "and file_id != $2 and list_contains($3, phenomenon || ' ' || feature) "
                    "group by text having count(distinct (phenomenon, feature)) = len($3)",
                    [
                        dataset,
                        except_file,
                        [f"{search.name} {search.feature}" for search in searches],
                    ],
                )["text"]
            )
        return self._seen[dataset]

    def _stage_entries(
        self, entries: Iterator[Entry], file_id: int, added: Added, doubts: Doubts
    ) -> None:
        """Stage what the warehouse lacks. A file that was searched before has its sentences there already."""
        earlier = _Earlier(self._warehouse, file_id, is_new=file_id >= self._first_file_id)
        with self._progress.task(
            f"reading {readable(added.path.name)}", None, "sentences"
        ) as advance:
            for entry in entries:
                doubts.see(entry)
                sentence = entry.sentence
                place = sentence.text if added.format == "text" else entry.ordinal
                key = _SentenceKey(
                    added.dataset, sentence.source_id, earlier.sentence_ids.get(place)
                )
                if sentence.tokens and key.sentence_id is None:
                    key = key._replace(sentence_id=self._take_id("sentence_id"))
                    self._stage_sentence(entry, key, file_id)
                    added.n_sentences += 1
                for found in entry.findings:
                    if isinstance(found, Item):
                        self._stage_item(found, sentence, key, earlier, added)
                    elif (
                        sentence.source_id,
                        found.reason,
                        found.feature or "number",
                    ) not in earlier.skips:
                        self._staging.add(
                            "skipped", {"file_id": file_id} | key._asdict() | asdict(found)
                        )
                        added.count_skip(found)
                advance(1)

    def _stage_item(
        self, item: Item, sentence: Sentence, key: _SentenceKey, earlier: "_Earlier", added: Added
    ) -> None:
        """A word of a tree may be the target of several agreements. An item that a file gives is of one."""
        kind, stored = (
            (item.phenomenon, item.feature),
            earlier.items.get((key.sentence_id, item.target_position), []),
        )
        if FORMATS[added.format].kind == "items":
            stored = [own for own in stored if own[0] == (item.wrong_form or item.wrong_text)]
            if any(own[1:] != kind for own in stored):
                raise _conflict(
                    self._warehouse,
                    added.path,
                    added.dataset,
                    "holds these items under another phenomenon or feature",
                )
        if not any(own[1:] == kind for own in stored):
            columns = item_columns(item, sentence, added.language)
            self._staging.add(
                "items", columns | key._asdict() | {"item_id": self._take_id("item_id")}
            )
            added.count_item(item)
            added.n_without_group += not columns["is_group_known"]
        # A file's own items may be asked for in several ways. Another search of trees is always news.
        added.is_repeat = not added.n_items and FORMATS[added.format].kind == "items"

    def _stage_sentence(self, entry: Entry, key: _SentenceKey, file_id: int) -> None:
        place = {"file_id": file_id, "ordinal": entry.ordinal}
        own = {
            name: getattr(entry.sentence, name) for name in ("text", "extra", "region_of_interest")
        }
        self._staging.add("sentences", key._asdict() | place | own)
        dataset, _, sentence_id = key
        rows = []
        for word in entry.sentence.tokens:
            feats = parse_feats(word.feats)
            row = word._asdict()
            row.update(
                dataset=dataset,
                sentence_id=sentence_id,
                number=feats.get("number"),
                gender=feats.get("gender"),
            )
            rows.append(row)
        self._staging.add("tokens", *rows)


class _Earlier:
    """What earlier searches of a file stored."""

    def __init__(self, warehouse: Warehouse, file_id: int, *, is_new: bool) -> None:
        def rows(sql: str) -> list[tuple[Any, ...]]:
            return [] if is_new else warehouse.query(f"{sql} and file_id = ?", [file_id]).rows()

        sentences = rows("select ordinal, text, sentence_id from sentences where true")
        self.sentence_ids = {
            place: sentence_id for *places, sentence_id in sentences for place in places
        }
        """By ordinal; and by text, for prose, whose ordinals depend on how it was cut."""
        items = rows(
            "select sentence_id, target_position, coalesce(wrong_form, wrong_text), phenomenon, feature "
            "from items inner join sentences using (sentence_id) where true"
        )
        self.items: dict[
            tuple[int | None, int | None], list[tuple[str, str | None, str | None]]
        ] = defaultdict(list)
        """By sentence and target: the wrong form, the phenomenon and the feature."""
        for sentence_id, target, wrong, phenomenon, feature in items:
            self.items[sentence_id, target].append((wrong, phenomenon, feature))
        self.skips = set(
            rows(
                "select source_id, reason, coalesce(feature, 'number') from skipped where phenomenon is null"
            )
        )


def _conflict(warehouse: Warehouse, path: Path, dataset: str, cause: str) -> AgreebaseError:
    return AgreebaseError(
        f"{readable(path)}: the dataset {dataset!r} {cause}. Choose a name with ",
        Option("dataset"),
        ",",
        code="dataset-conflict",
        remedy=Remedy("or first run", RemoveDatasetRequest(dataset=dataset)),
    )
