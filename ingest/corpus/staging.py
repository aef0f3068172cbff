"""The rows of one `add`, written aside file by file and then committed all at once."""

import codecs
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from agreebase.database.rows import Staging, load_staged, table_schemas
from agreebase.database.schema import take_ids
from agreebase.database.sqltext import internal_sql
from agreebase.diagnostics import Diagnostic
from agreebase.errors import readable
from agreebase.ingest.corpus.added import Added, Doubts, Repeats
from agreebase.ingest.corpus.extraction import Extraction, Search
from agreebase.ingest.corpus.files import GivenFile
from agreebase.ingest.corpus.history import ConflictError, FileRow, History, SearchKey, StoredRows
from agreebase.ingest.corpus.parsing import Parser
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.phenomena.measures import item_columns
from agreebase.ingest.readers.columns import SENTENCES
from agreebase.ingest.readers.source import Source
from agreebase.progress import Progress
from agreebase.records import Entry, Item, Sentence, Skip, parse_feats
from agreebase.warehouse import Warehouse


class FilePlan(NamedTuple):
    """What is to be done with one file.

    Attributes:
        given: The file.
        row: Its row of `files`, which may be stored already.
        parser: What parses it, if anything does.
        searches: Those that have not been done before. With none, nothing is to be done.
        added: What it gives, which is counted as it is staged.
    """

    given: GivenFile
    row: FileRow
    parser: Parser | None
    searches: list[Search]
    added: Added


class _SentenceKey(NamedTuple):
    """The columns by which a row names its sentence."""

    dataset: str
    source_id: str
    sentence_id: int | None
    """None for a sentence that is not stored."""


class Addition:
    """The rows of one `add`. Call `plan` and `stage` for each file in turn, and then `commit`.

    Args:
        warehouse: Its datasets' lock must be held, since ids are given before they are committed.
        scratch: The folder in which the rows wait.
        files: All that are being added, since a treebank's files supply each other's wrong forms.
        lexicons: Other sources of wrong forms.
        outgoing: The ids of the stored files that an update replaces.
        progress: It counts the sentences.
    """

    def __init__(
        self,
        warehouse: Warehouse,
        scratch: Path,
        files: Sequence[GivenFile],
        lexicons: Sequence[Source],
        outgoing: Collection[int],
        progress: Progress,
    ) -> None:
        self._warehouse = warehouse
        self._extractions = [file.extraction for file in files]
        self._lexicons = lexicons
        self._progress = progress
        self._history = History(warehouse, lexicons, outgoing)
        self._outgoing = list(outgoing)
        with warehouse.read() as connection:
            self._staging = Staging(scratch, table_schemas(connection))
        counters = dict(warehouse.query("select name, next_id from counters").rows())
        self._first_ids = {name: counters[name] for name in ("file_id", "sentence_id", "item_id")}
        self._next_ids: dict[str, int] = dict(self._first_ids)
        self._added_by_file: dict[int, Added] = {}
        self._searched_again: list[SearchKey] = []
        self._paradigms: dict[tuple[str | None, bool], Paradigms] = {}
        self._seen_texts: dict[str, set[str]] = {}

    def plan(self, given: GivenFile) -> FilePlan:
        """Admit a file to its dataset, and return what is left to do for it."""
        extraction = given.extraction
        source = extraction.source
        parser = extraction.parser(self._warehouse.store.folder("cache"))
        new_id = given.replaces or self._next_ids["file_id"]
        row = self._history.admit(given, parser.name if parser else None, new_id)
        if row.file_id == new_id:
            if not given.replaces:
                self._take_id("file_id")
            self._staging.add("files", row._asdict())

        added = Added(source.path, row.dataset, row.format, row.language, source.encoding)
        if not codecs.lookup(source.encoding).name.startswith("utf-8"):
            added.word_as_read = source.telling_word()
        to_do = [self._history.still_to_do(row, search, added) for search in extraction.searches]
        searches = [search for search in to_do if search]
        added.is_repeat = not searches
        return FilePlan(given, row, parser, searches, added)

    def stage(self, plan: FilePlan) -> None:
        """Read a file that has searches to do, and write aside the rows that are new."""
        extraction = plan.given.extraction
        added = plan.added
        self._added_by_file[plan.row.file_id] = added
        is_again = any(self._history.is_searched(plan.row, search) for search in plan.searches)
        self._stage_searches(plan)

        paradigms = self._paradigms_for(extraction)
        seen = self._texts_searched(plan, is_again) if extraction.format.kind == "prose" else set()
        entries = extraction.entries(plan.searches, plan.parser, paradigms, seen, self._progress)
        doubts = Doubts(extraction)
        self._stage_entries(plan, entries, doubts)

        added.n_read = extraction.n_read
        added.notes += doubts.notes()
        added.warnings += doubts.warnings()
        added.warnings += self._pooled_languages(added.dataset)
        has_single_sentences = extraction.format is SENTENCES and added.n_read > 0
        if added.n_items or added.is_repeat or has_single_sentences:
            return
        if is_again:
            added.why_no_items = "it has no others"
        else:
            added.why_no_items = extraction.why_no_items(added.skipped.total())
            added.other_kinds = extraction.other_kinds(self._lexicons)

    def commit(self, connection: DuckDBPyConnection) -> None:
        """Load all that was staged, in the caller's transaction."""
        self._staging.close()
        for key in self._searched_again:
            connection.execute(
                "delete from agreebase_skips "
                "where file_id = ? and phenomenon = ? and feature = ? and run is null",
                list(key),
            )
        job_id = take_ids(connection, "job_id", 1)
        load_staged(connection, self._staging.folder, {"extractions": {"job_id": job_id}})
        for statement in ("describe_items", "item_frequencies"):
            connection.execute(internal_sql(statement), {"first": self._first_ids["item_id"]})
        for name, next_id in self._next_ids.items():
            connection.execute("update counters set next_id = ? where name = ?", [next_id, name])

    def count_repeats(self, connection: DuckDBPyConnection) -> None:
        """Tell each file how many of its items are repeats, once `relate_items` has found them.

        A benchmark's repeats all count in its figures, so a second copy of its file is refused.
        """
        first_item_id = self._first_ids["item_id"]
        counted_once = connection.execute(
            "select file_id, count(*) from items inner join sentences using (sentence_id) "
            "where is_repeat and (item_id >= ? or list_contains(?, file_id)) group by file_id",
            [first_item_id, self._outgoing],
        )
        for file_id, n_items in counted_once.fetchall():
            self._added_by_file[file_id].n_repeats = n_items
        counted_twice = connection.execute(internal_sql("repeated_items"), {"first": first_item_id})
        for file_id, n_items, earlier_path in counted_twice.fetchall():
            added = self._added_by_file[file_id]
            added.repeats = Repeats(n_items, earlier_path)
            if n_items > added.n_items / 2:
                held = f"{n_items:,} of this file's {added.n_items:,} items, from {earlier_path}"
                raise ConflictError(added.path, added.dataset, held, code="copied-file")

    def _take_id(self, name: str) -> int:
        taken = self._next_ids[name]
        self._next_ids[name] += 1
        return taken

    def _stage_searches(self, plan: FilePlan) -> None:
        given = plan.given
        for search in plan.searches:
            request = given.extraction.request_to_store(search, given.dataset, given.given_as)
            is_again = self._history.is_searched(plan.row, search)
            row = self._history.record(plan.row, search)
            if is_again:
                self._searched_again.append(row.key)
            self._staging.add("extractions", row._asdict() | {"request": request.to_json()})

    def _paradigms_for(self, extraction: Extraction) -> Paradigms:
        """Survey a language's files once. One that gives its own items surveys nothing."""
        key = (extraction.language, extraction.format.kind == "items")
        if key not in self._paradigms:
            self._paradigms[key] = extraction.paradigms(self._extractions, self._lexicons)
            if n_rows := self._paradigms[key].lexicon.n_passed_over:
                text = (
                    f"{n_rows:,} rows of the lexicon are passed over, since they lack a lemma, "
                    "tags, or a form that is one word."
                )
                self._progress.note(Diagnostic(text, code="lexicon-rows-passed-over"))
        return self._paradigms[key]

    def _texts_searched(self, plan: FilePlan, is_again: bool) -> set[str]:
        """Return the dataset's sentences that have been searched for the same kinds of item.

        A file that is searched again is left out, since it is no duplicate of itself.
        """
        dataset = plan.row.dataset
        if is_again or dataset not in self._seen_texts:
            left_out = [plan.row.file_id if is_again else 0, *self._outgoing]
            kinds = [f"{search.name} {search.feature}" for search in plan.searches]
            sentences = self._warehouse.query(
                "select text from sentences inner join extractions using (file_id) "
                "where dataset = $1 and not list_contains($2, file_id) "
                "and list_contains($3, phenomenon || ' ' || feature) "
                "group by text having count(distinct (phenomenon, feature)) = len($3)",
                [dataset, left_out, kinds],
            )
            self._seen_texts[dataset] = set(sentences["text"])
        return self._seen_texts[dataset]

    def _pooled_languages(self, dataset: str) -> Iterator[Diagnostic]:
        languages = {file.language for file in self._history.files_of(dataset) if file.language}
        if len(languages) > 1:
            listed = ", ".join(sorted(languages))
            yield Diagnostic(
                f"the dataset {dataset} now pools several languages: {listed}.",
                code="several-languages",
                severity="warning",
            )

    def _stage_entries(self, plan: FilePlan, entries: Iterator[Entry], doubts: Doubts) -> None:
        stored = StoredRows()
        is_stored = plan.row.file_id < self._first_ids["file_id"]
        if is_stored and plan.row.file_id not in self._outgoing:
            stored.load(self._warehouse, plan.row.file_id)
        label = f"reading {readable(plan.added.path.name)}"
        with self._progress.task(label, None, "sentences") as advance:
            for entry in entries:
                doubts.see(entry)
                key = self._stage_sentence(plan, entry, stored)
                for found in entry.findings:
                    if isinstance(found, Item):
                        self._stage_item(plan, found, entry.sentence, key, stored)
                    else:
                        self._stage_skip(plan, found, key, stored)
                advance(1)

    def _stage_sentence(self, plan: FilePlan, entry: Entry, stored: StoredRows) -> _SentenceKey:
        """Stage a sentence with its words, unless it is stored already or has no words."""
        sentence = entry.sentence
        dataset = plan.row.dataset
        is_prose = plan.given.extraction.format.kind == "prose"
        sentence_id = stored.sentence_ids.get(sentence.text if is_prose else entry.ordinal)
        if sentence_id is not None or not sentence.tokens:
            return _SentenceKey(dataset, sentence.source_id, sentence_id)

        key = _SentenceKey(dataset, sentence.source_id, self._take_id("sentence_id"))
        columns = {
            "file_id": plan.row.file_id,
            "ordinal": entry.ordinal,
            "text": sentence.text,
            "extra": sentence.extra,
            "region_of_interest": sentence.region_of_interest,
        }
        self._staging.add("sentences", key._asdict() | columns)
        rows = []
        for word in sentence.tokens:
            feats = parse_feats(word.feats)
            row = word._asdict()
            row.update(
                dataset=dataset,
                sentence_id=key.sentence_id,
                number=feats.get("number"),
                gender=feats.get("gender"),
            )
            rows.append(row)
        self._staging.add("tokens", *rows)
        plan.added.n_sentences += 1
        return key

    def _stage_item(
        self, plan: FilePlan, item: Item, sentence: Sentence, key: _SentenceKey, stored: StoredRows
    ) -> None:
        added = plan.added
        kind = (item.phenomenon, item.feature)
        is_stated = plan.given.extraction.format.kind == "items"
        alike = stored.items.get((key.sentence_id, item.target_position), [])
        # A word of a tree may be the target of several agreements, but a stated item is of one.
        if is_stated:
            wrong = item.wrong_form or item.wrong_text
            alike = [other for other in alike if other.wrong == wrong]
            if any(other.kind != kind for other in alike):
                held = "these items under another phenomenon or feature"
                raise ConflictError(added.path, added.dataset, held, code="other-phenomenon")
        if not any(other.kind == kind for other in alike):
            columns = item_columns(item, sentence, added.language)
            item_id = self._take_id("item_id")
            self._staging.add("items", columns | key._asdict() | {"item_id": item_id})
            added.count_item(item, is_group_known=bool(columns["is_group_known"]))
        # A file's own items may be asked for in several ways. Another search of trees is news.
        added.is_repeat = is_stated and not added.n_items

    def _stage_skip(
        self, plan: FilePlan, skip: Skip, key: _SentenceKey, stored: StoredRows
    ) -> None:
        if (key.source_id, skip.reason, skip.feature or "number") not in stored.skips:
            row = {"file_id": plan.row.file_id} | key._asdict() | asdict(skip)
            self._staging.add("agreebase_skips", row)
            plan.added.count_skip(skip)
