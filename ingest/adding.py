"""`add`: files into the warehouse, all of them or none."""

import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agreebase.errors import AgreebaseError
from agreebase.ingest.extraction import Extraction, Options
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.measures import item_columns
from agreebase.ingest.repeats import Repeats, find_repeats
from agreebase.progress import SILENT, Progress
from agreebase.records import Entry, Item, Sentence, parse_feats
from agreebase.removal import DATASETS_LOCK
from agreebase.staging import Staging, load_staged, table_schemas
from agreebase.store import checksum
from agreebase.warehouse import Warehouse

PathLike = str | os.PathLike[str]

_NOT_DATA = re.compile(r"\..*|(readme|licen[cs]e|index)(\..*)?", re.IGNORECASE)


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
    """Add files, or the files of folders. Each goes to a dataset of its own name, unless `dataset` is given.

    `options` are `phenomenon`, `feature`, `language`, `format`, `parser`, `lexicon` and `encoding`.
    If one file is malformed, the warehouse stays as it was.
    """
    if dataset is not None and not dataset.strip():
        raise AgreebaseError("A dataset's name cannot be empty.")
    named = [(name, Extraction(path, Options(**options))) for name, path in _named_files(files)]
    with warehouse.store.lock(DATASETS_LOCK, progress), warehouse.store.scratch() as scratch:
        batch = _Batch(warehouse, scratch, [extraction for _, extraction in named], progress)
        results = [batch.stage(extraction, dataset or name, is_named=bool(dataset)) for name, extraction in named]
        if not all(result.is_repeat for result in results):
            batch.commit()
        shutil.rmtree(warehouse.store.inside("cache"), ignore_errors=True)
    return results


def _named_files(files: PathLike | Iterable[PathLike]) -> Iterator[tuple[str, Path]]:
    for path in map(Path, [files] if isinstance(files, str | os.PathLike) else files):
        if not path.is_dir():
            yield Path(path.name.removesuffix(".gz")).stem, path
            continue
        inside = [file for file in sorted(path.iterdir()) if file.is_file() and not _NOT_DATA.fullmatch(file.name)]
        if not inside:
            raise AgreebaseError(f"The folder {path} holds no file to add.")
        yield from ((path.resolve().name, file) for file in inside)


class _Batch:
    """The rows of one `add`. It holds the datasets' lock, so it can give ids before it commits."""

    def __init__(self, warehouse: Warehouse, scratch: Path, treebank: list[Extraction], progress: Progress) -> None:
        self._warehouse, self._treebank, self._progress = warehouse, treebank, progress
        with warehouse.read() as connection:
            self._staging = Staging(scratch, table_schemas(connection))
        self._next_ids = dict(warehouse.query("select name, next_id from counters where name != 'shard_id'").rows())
        self._first_item_id = self._next_ids["item_id"]
        self._added: dict[int, Added] = {}
        self._files = warehouse.query("select * from files").to_dicts()
        self._extractions = warehouse.query("select * from extractions").to_dicts()
        self._paradigms: dict[tuple[str | None, str | None], Paradigms] = {}
        self._seen: dict[str, set[str]] = {}

    def commit(self) -> None:
        self._staging.close()
        with self._warehouse.write(self._progress) as connection:
            load_staged(connection, self._staging.folder)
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

    def stage(self, extraction: Extraction, dataset: str, *, is_named: bool) -> Added:
        source, options = extraction.source, extraction.options
        parser = extraction.parser(self._warehouse.store.folder("cache"))
        file = self._file_row(extraction, dataset, parser.name if parser else None, is_named=is_named)
        search = {"file_id": file["file_id"], "phenomenon": extraction.phenomenon_name, "feature": extraction.feature}
        lexicon = checksum(Path(options.lexicon)) if options.lexicon else None
        added = Added(source.path, dataset, extraction.format.name, extraction.language, source.encoding)
        for earlier in self._extractions:
            if search.items() <= earlier.items():
                if lexicon not in (None, earlier["lexicon"]):
                    raise _conflict(source.path, dataset, "holds this file's items from another lexicon")
                added.is_repeat = True
                return added
        self._added[file["file_id"]] = added
        self._extractions.append(search | {"lexicon": lexicon, "command": extraction.command(dataset)})
        self._staging.add("extractions", self._extractions[-1])

        key = (extraction.language, extraction.phenomenon_name)
        if key not in self._paradigms:
            self._paradigms[key] = extraction.paradigms(self._treebank)
        seen = self._seen_texts(dataset, search) if extraction.format.kind == "prose" else set()
        entries = extraction.entries(parser, self._paradigms[key], seen, self._progress)
        self._stage_entries(entries, search | {"dataset": dataset}, added)
        added.n_read = extraction.n_read
        if not added.n_items and not added.is_repeat:
            added.why_no_items = extraction.why_no_items(added.skipped.total())
        return added

    def _file_row(self, extraction: Extraction, dataset: str, parser: str | None, *, is_named: bool) -> dict[str, Any]:
        path, home = extraction.source.path, self._warehouse.path.parent
        place = path.resolve()
        row = {
            "dataset": dataset,
            "path": str(path),
            "location": os.path.relpath(place, home) if place.drive == home.drive else str(place),
            "sha256": checksum(path),
            "format": extraction.format.name,
            "language": extraction.language,
            "parser": parser,
            "is_generated": extraction.is_generated,
        }
        siblings = [file for file in self._files if file["dataset"] == dataset]
        if same := next((file for file in siblings if file["sha256"] == row["sha256"]), None):
            if changed := [name for name in ("format", "language", "parser") if same[name] != row[name]]:
                raise _conflict(path, dataset, f"holds this file with another {' and '.join(changed)}")
            return same
        places = [(home / file["location"]).resolve() for file in siblings]
        if place in places:
            raise _conflict(path, dataset, "holds an earlier version of this file")
        is_folder = dataset == place.parent.name and all(other.parent == place.parent for other in places)
        if siblings and not is_named and not is_folder:
            raise _conflict(path, dataset, "holds another file")
        self._files.append(row | {"file_id": self._take_id("file_id")})
        self._staging.add("files", self._files[-1])
        return self._files[-1]

    def _seen_texts(self, dataset: str, search: dict[str, Any]) -> set[str]:
        """The dataset's sentences that have been searched for the same kind of item."""
        if dataset not in self._seen:
            self._seen[dataset] = set(
                self._warehouse.query(
                    "select text from sentences inner join extractions using (file_id) "
                    "where dataset = ? and phenomenon = ? and feature = ?",
                    [dataset, search["phenomenon"], search["feature"]],
                )["text"]
            )
        return self._seen[dataset]

    def _stage_entries(self, entries: Iterator[Entry], origin: dict[str, Any], added: Added) -> None:
        """Stage what the warehouse lacks. A file that was searched before has its sentences there already."""
        earlier = _Earlier(self._warehouse, origin["file_id"])
        with self._progress.task(f"reading {added.path.name}", None, "sentences") as advance:
            for entry in entries:
                sentence, sentence_id = entry.sentence, earlier.sentence_ids.get(entry.ordinal)
                keys = {"dataset": origin["dataset"], "source_id": sentence.source_id, "sentence_id": sentence_id}
                if sentence.tokens and sentence_id is None:
                    keys["sentence_id"] = self._take_id("sentence_id")
                    self._stage_sentence(sentence, keys | {"file_id": origin["file_id"], "ordinal": entry.ordinal})
                    added.n_sentences += 1
                for found in entry.findings:
                    if isinstance(found, Item):
                        self._stage_item(found, sentence, keys, earlier, added)
                    elif (sentence.source_id, found.reason, origin["feature"] or "number") not in earlier.skips:
                        self._staging.add("skipped", origin | keys | {"reason": found.reason, "detail": found.detail})
                        added.skipped[found.reason] += 1
                advance(1)

    def _stage_item(
        self, item: Item, sentence: Sentence, keys: dict[str, Any], earlier: "_Earlier", added: Added
    ) -> None:
        labels = earlier.labels.get((keys["sentence_id"], item.target_position, item.wrong_form or item.wrong_text))
        if labels not in (None, (item.phenomenon, item.feature)):
            raise _conflict(added.path, added.dataset, "holds these items under another phenomenon or feature")
        if labels is None:
            self._staging.add("items", item_columns(item, sentence) | keys | {"item_id": self._take_id("item_id")})
            added.items[item.phenomenon, item.feature] += 1
            added.n_without_target += item.target_position is None
            if item.correct_form and item.wrong_text and not item.controller_position and added.format == "stimuli":
                added.example = added.example or f"{item.correct_form} / {item.wrong_form} in “{sentence.text}”"
        added.is_repeat = not added.n_items

    def _stage_sentence(self, sentence: Sentence, keys: dict[str, Any]) -> None:
        self._staging.add("sentences", keys | {"text": sentence.text})
        dataset, sentence_id = keys["dataset"], keys["sentence_id"]
        rows = []
        for word in sentence.tokens:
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

        self.sentence_ids = dict(rows("select ordinal, sentence_id from sentences where true"))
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
        f"{path}: the dataset {dataset!r} {cause}. Choose a name with --dataset, "
        f"or first run: agreebase remove --dataset {shlex.quote(dataset)}"
    )
