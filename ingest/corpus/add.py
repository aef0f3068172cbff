"""`add`: files into the warehouse, all of them or none."""

import codecs
import os
import shlex
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from agreebase.database.schema import take_ids
from agreebase.database.staging import Staging, load_staged, table_schemas
from agreebase.errors import AgreebaseError, readable, require_utf8
from agreebase.ingest.corpus.doubts import Doubts
from agreebase.ingest.corpus.extraction import Extraction, Options
from agreebase.ingest.corpus.measures import item_columns
from agreebase.ingest.corpus.repeats import Repeats, find_repeats
from agreebase.ingest.corpus.review import EXTRACTION_VERSION, review_file
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.readers.containers import sources_in
from agreebase.ingest.readers.source import plain_name
from agreebase.outdated import outdated_dataset
from agreebase.progress import SILENT, Progress
from agreebase.records import Entry, Item, Sentence, parse_feats
from agreebase.store.folder import checksum
from agreebase.store.locks import DATASETS_LOCK
from agreebase.warehouse import Warehouse

PathLike = str | os.PathLike[str]


@dataclass
class Added:
    """What one file gave."""

    path: Path
    dataset: str
    format: str
    language: str | None
    encoding: str
    is_repeat: bool = False
    """Whether this had been added before, so that nothing was done."""
    n_read: int = 0
    n_sentences: int = 0
    items: Counter[tuple[str | None, str | None]] = field(default_factory=Counter)
    """New items, by phenomenon and feature."""
    n_without_target: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    why_no_items: str | None = None
    example: str | None = None
    """For stimuli that mark no controller: what was taken as the target of the first."""
    repeats: Repeats | None = None
    """New items that another file of the dataset has too."""
    word_as_read: str | None = None
    """If the encoding is not UTF-8: a word that shows whether it is the right one."""
    notes: list[str] = field(default_factory=list)
    """How its marks were taken."""
    warnings: list[str] = field(default_factory=list)
    """What may be a mistake in the file."""

    @property
    def n_items(self) -> int:
        return self.items.total()


def add(
    warehouse: Warehouse,
    files: PathLike | Iterable[PathLike],
    *,
    dataset: str | None = None,
    progress: Progress = SILENT,
    **options: Any,
) -> list[Added]:
    """Add files, folders or archives. Each goes to a dataset of its own name, unless `dataset` is given.

    `options` are `phenomenon`, `feature`, `language`, `format`, `parser`, `lexicon` and `encoding`.
    If one file is malformed, the warehouse stays as it was.
    """
    if dataset is not None and not dataset.strip():
        raise AgreebaseError("A dataset's name cannot be empty.")
    require_utf8(dataset, options.get("phenomenon"), options.get("feature"))
    paths = map(Path, [files] if isinstance(files, str | os.PathLike) else files)
    with warehouse.store.lock(DATASETS_LOCK, progress), warehouse.store.scratch() as scratch:
        given = list(_open_all(warehouse, paths, dataset, Options(**options), scratch, progress))
        addition = _Addition(warehouse, scratch, [own.extraction for own in given], progress)
        results = [addition.stage(own) for own in given]
        if not all(result.is_repeat for result in results):
            addition.commit()
        shutil.rmtree(warehouse.store.inside("cache"), ignore_errors=True)
    return results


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
    options: Options,
    scratch: Path,
    progress: Progress,
) -> Iterator[_Given]:
    languages = {row[:2]: row[2] for row in warehouse.query("select dataset, sha256, language from files").rows()}
    for path in paths:
        name = dataset or _dataset_name(path)
        for source in sources_in(path, scratch, progress, options.encoding):
            sha256 = checksum(source.file)
            yield _Given(Extraction(source, options, languages.get((name, sha256))), sha256, path, name, bool(dataset))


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


class _Search(NamedTuple):
    """One search of a file for one kind of item."""

    file_id: int
    phenomenon: str | None
    feature: str | None


class _SentenceKey(NamedTuple):
    dataset: str
    source_id: str
    sentence_id: int | None
    """None for a sentence that is not stored."""


class _Addition:
    """The rows of one `add`. It holds the datasets' lock, so it can give ids before it commits."""

    def __init__(self, warehouse: Warehouse, scratch: Path, treebank: list[Extraction], progress: Progress) -> None:
        self._warehouse, self._treebank, self._progress = warehouse, treebank, progress
        with warehouse.read() as connection:
            self._staging = Staging(scratch, table_schemas(connection))
        counters = dict(warehouse.query("select name, next_id from counters").rows())
        self._next_ids = {name: counters[name] for name in ("file_id", "sentence_id", "item_id")}
        self._first_item_id = self._next_ids["item_id"]
        self._added: dict[int, Added] = {}
        self._files = [_File(*row) for row in warehouse.query("from files").select(_File._fields).rows()]
        searches = warehouse.query("from extractions").select(*_Search._fields, "lexicon").rows()
        self._lexicons: dict[_Search, str | None] = {_Search(*search): lexicon for *search, lexicon in searches}
        """The checksum of the lexicon that each search so far has used."""
        self._paradigms: dict[tuple[str | None, str | None], Paradigms] = {}
        self._seen: dict[str, set[str]] = {}
        self._started: set[Path] = set()
        """The folders and archives that have given a file already."""

    def commit(self) -> None:
        self._staging.close()
        with self._warehouse.write(self._progress) as connection:
            load_staged(
                connection, self._staging.folder, {"extractions": {"job_id": take_ids(connection, "job_id", 1)}}
            )
            for file_id, repeats in find_repeats(connection, self._first_item_id).items():
                (added := self._added[file_id]).repeats = repeats
                if repeats.n_items > added.n_items / 2:
                    cause = f"holds {repeats.n_items:,} of this file's {added.n_items:,} items, from {repeats.path}"
                    raise _conflict(added.path, added.dataset, cause)
            for name, next_id in self._next_ids.items():
                connection.execute("update counters set next_id = ? where name = ?", [next_id, name])

    def _take_id(self, name: str) -> int:
        self._next_ids[name] += 1
        return int(self._next_ids[name] - 1)

    def stage(self, given: _Given) -> Added:
        extraction, dataset = given.extraction, given.dataset
        source, options = extraction.source, extraction.options
        parser = extraction.parser(self._warehouse.store.folder("cache"))
        file = self._file(given, parser.name if parser else None)
        search = _Search(file.file_id, extraction.phenomenon_name, extraction.feature)
        lexicon = checksum(Path(options.lexicon)) if options.lexicon else None
        added = Added(source.path, dataset, extraction.format.name, extraction.language, source.encoding)
        if not codecs.lookup(source.encoding).name.startswith("utf-8"):
            added.word_as_read = source.telling_word()
        if search in self._lexicons:
            if lexicon not in (None, self._lexicons[search]):
                raise _conflict(source.path, dataset, "holds this file's items from another lexicon")
            added.is_repeat = True
            return added
        if file.extraction_version < EXTRACTION_VERSION and review_file(self._warehouse, file.file_id, source):
            raise AgreebaseError(outdated_dataset(self._warehouse, dataset))
        self._added[file.file_id], self._lexicons[search] = added, lexicon
        self._staging.add(
            "extractions", search._asdict() | {"lexicon": lexicon, "command": extraction.command(dataset, given.path)}
        )

        key = (extraction.language, extraction.phenomenon_name)
        if key not in self._paradigms:
            self._paradigms[key] = extraction.paradigms(self._treebank)
        seen = self._seen_texts(dataset, search) if extraction.format.kind == "prose" else set()
        entries = extraction.entries(parser, self._paradigms[key], seen, self._progress)
        doubts = Doubts(extraction)
        self._stage_entries(entries, search, added, doubts)
        added.notes, added.warnings = list(doubts.notes()), list(doubts.warnings())
        added.n_read = extraction.n_read
        if not added.n_items and not added.is_repeat:
            added.why_no_items = extraction.why_no_items(added.skipped.total())
        return added

    def _file(self, given: _Given, parser: str | None) -> _File:
        extraction, dataset, home = given.extraction, given.dataset, self._warehouse.path.parent
        path = extraction.source.path
        place = Path(readable(path.resolve()))
        new = _File(
            file_id=self._next_ids["file_id"],
            dataset=dataset,
            path=readable(path),
            location=os.path.relpath(place, home) if place.drive == home.drive else str(place),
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
                raise _conflict(path, dataset, f"holds this file with another {' and '.join(changed)}")
            return same
        places = [(home / file.location).resolve() for file in siblings]
        if place in places:
            raise _conflict(path, dataset, "holds an earlier version of this file")
        folder = place.parent if path == given.path else Path(readable(given.path.resolve()))
        is_folder = dataset == _dataset_name(folder) and all(other.is_relative_to(folder) for other in places)
        if siblings and not given.is_named and not is_folder and given.path not in self._started:
            raise _conflict(path, dataset, "holds another file")
        self._started.add(given.path)
        self._take_id("file_id")
        self._files.append(new)
        self._staging.add("files", new._asdict())
        return new

    def _seen_texts(self, dataset: str, search: _Search) -> set[str]:
        """The dataset's sentences that have been searched for the same kind of item."""
        if dataset not in self._seen:
            self._seen[dataset] = set(
                self._warehouse.query(
                    "select text from sentences inner join extractions using (file_id) "
                    "where dataset = ? and phenomenon = ? and feature = ?",
                    [dataset, search.phenomenon, search.feature],
                )["text"]
            )
        return self._seen[dataset]

    def _stage_entries(self, entries: Iterator[Entry], search: _Search, added: Added, doubts: Doubts) -> None:
        """Stage what the warehouse lacks. A file that was searched before has its sentences there already."""
        earlier = _Earlier(self._warehouse, search.file_id)
        with self._progress.task(f"reading {readable(added.path.name)}", None, "sentences") as advance:
            for entry in entries:
                doubts.see(entry)
                sentence = entry.sentence
                place = sentence.text if added.format == "text" else entry.ordinal
                key = _SentenceKey(added.dataset, sentence.source_id, earlier.sentence_ids.get(place))
                if sentence.tokens and key.sentence_id is None:
                    key = key._replace(sentence_id=self._take_id("sentence_id"))
                    self._stage_sentence(entry, key, search.file_id)
                    added.n_sentences += 1
                for found in entry.findings:
                    if isinstance(found, Item):
                        self._stage_item(found, sentence, key, earlier, added)
                    elif (sentence.source_id, found.reason, search.feature or "number") not in earlier.skips:
                        self._staging.add("skipped", search._asdict() | key._asdict() | asdict(found))
                        added.skipped[found.reason] += 1
                advance(1)

    def _stage_item(self, item: Item, sentence: Sentence, key: _SentenceKey, earlier: "_Earlier", added: Added) -> None:
        labels = earlier.labels.get((key.sentence_id, item.target_position, item.wrong_form or item.wrong_text))
        if labels not in (None, (item.phenomenon, item.feature)):
            raise _conflict(added.path, added.dataset, "holds these items under another phenomenon or feature")
        if labels is None:
            self._staging.add(
                "items", item_columns(item, sentence) | key._asdict() | {"item_id": self._take_id("item_id")}
            )
            added.items[item.phenomenon, item.feature] += 1
            added.n_without_target += item.target_position is None
            if item.correct_form and item.wrong_text and not item.controller_position and added.format == "stimuli":
                added.example = added.example or f"{item.correct_form} / {item.wrong_form} in “{sentence.text}”"
        added.is_repeat = not added.n_items

    def _stage_sentence(self, entry: Entry, key: _SentenceKey, file_id: int) -> None:
        place = {"file_id": file_id, "ordinal": entry.ordinal}
        self._staging.add("sentences", key._asdict() | place | {"text": entry.sentence.text})
        dataset, _, sentence_id = key
        rows = []
        for word in entry.sentence.tokens:
            feats = parse_feats(word.feats)
            row = word._asdict()
            row.update(dataset=dataset, sentence_id=sentence_id, number=feats.get("number"), gender=feats.get("gender"))
            rows.append(row)
        self._staging.add("tokens", *rows)


class _Earlier:
    """What earlier searches of a file stored."""

    def __init__(self, warehouse: Warehouse, file_id: int) -> None:
        def rows(sql: str) -> list[tuple[Any, ...]]:
            return warehouse.query(f"{sql} and file_id = ?", [file_id]).rows()

        sentences = rows("select ordinal, text, sentence_id from sentences where true")
        self.sentence_ids = {place: sentence_id for *places, sentence_id in sentences for place in places}
        """By ordinal; and by text, for prose, whose ordinals depend on how it was cut."""
        items = rows(
            "select sentence_id, target_position, coalesce(wrong_form, wrong_text), phenomenon, feature "
            "from items inner join sentences using (sentence_id) where true"
        )
        self.labels = {row[:3]: row[3:] for row in items}
        self.skips = set(
            rows("select source_id, reason, coalesce(feature, 'number') from skipped where phenomenon is null")
        )


def _conflict(path: Path, dataset: str, cause: str) -> AgreebaseError:
    return AgreebaseError(
        f"{readable(path)}: the dataset {dataset!r} {cause}. Choose a name with --dataset, "
        f"or first run: agreebase remove --dataset {shlex.quote(dataset)}"
    )
