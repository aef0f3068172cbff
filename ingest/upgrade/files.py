"""Whether a file that an earlier release stored would be read the same today."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from agreebase.database.sqltext import internal_sql
from agreebase.errors import AgreebaseError
from agreebase.ingest.corpus.extraction import Extraction
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.phenomena import phenomena
from agreebase.ingest.readers import FORMATS
from agreebase.ingest.readers.source import Source
from agreebase.ingest.upgrade.files_of_format_10 import AbsentInputError, changes_since_format_10
from agreebase.records import EXTRACTION_VERSION, NO_WRONG_FORM, Entry, Item, Sentence, Skip
from agreebase.requests import AddRequest
from agreebase.store.folder import checksum
from agreebase.warehouse import Warehouse

_FORMAT_5_ENCODINGS = ("utf", "cp1252")
_ONLY_DECODING_CHANGED = ("text", "syntaxgym")
"""The formats that are read as format 5 read them, once they are decoded."""
_NO_EVIDENCE = (NO_WRONG_FORM, "the controller or the target is not marked for number")
"""Reasons for a skip that say nothing against an item that was stored."""

_Row: TypeAlias = Mapping[str, Any]


def review_file(warehouse: Warehouse, file_id: int, source: Source | None = None) -> str | None:
    """Check a stored file against today's rules, unless that has been done, and record the verdict.

    Args:
        warehouse: Where its sentences are stored.
        file_id: The file.
        source: Its content. By default that is looked for where it was. If it is gone, only the
            faults that the stored rows show can be found.

    Returns:
        Why it is outdated, or None if it is current or could not be checked.
    """
    file = warehouse.query(
        "select * exclude (added_at) from files where file_id = ?", [file_id]
    ).row(0, named=True)
    cause: str | None = file["outdated"]
    if cause or file["extraction_version"] == EXTRACTION_VERSION:
        return cause
    path = source.file if source else warehouse.path.parent / file["location"]
    try:
        if file["extraction_version"] == 1:
            cause = _change_since_format_5(warehouse, file, path)
        cause = cause or next(changes_since_format_10(warehouse, file, path), None)
    except AbsentInputError:
        return None
    with warehouse.write(patience=2) as connection:
        connection.execute(
            "update files set outdated = ?, extraction_version = ? where file_id = ?",
            [cause, file["extraction_version"] if cause else EXTRACTION_VERSION, file_id],
        )
    return cause


def _change_since_format_5(warehouse: Warehouse, file: _Row, path: Path) -> str | None:
    """Return the first way in which a file, read again, differs from what format 5 stored."""
    shown = warehouse.query(internal_sql("outdated_items"), {"file_id": file["file_id"]}).item()
    if shown:
        return str(shown)
    if not path.is_file() or checksum(path) != file["sha256"]:
        raise AbsentInputError
    try:
        extraction = _as_first_added(warehouse, file, path)
        return next(_differences(warehouse, file, extraction), None)
    except AgreebaseError as error:
        return f"it is now refused ({error})"  # This is stored, so it is plain text.


def _as_first_added(warehouse: Warehouse, file: _Row, path: Path) -> Extraction:
    first = warehouse.query(
        "select request, phenomenon, feature from extractions where file_id = ?", [file["file_id"]]
    ).row(0, named=True)
    encoding = AddRequest.from_json(first["request"]).encoding
    request = AddRequest(encoding=encoding, format=file["format"])
    # Of other files only the sentences are compared, since a user's own phenomenon may not have
    # been imported now.
    if FORMATS[file["format"]].kind == "items":
        request = replace(request, phenomenon=first["phenomenon"], feature=first["feature"])
    return Extraction(Source(path, encoding), request, file["language"])


def _differences(warehouse: Warehouse, file: _Row, extraction: Extraction) -> Iterator[str]:
    encoding = extraction.source.encoding
    if not extraction.options.encoding and not encoding.startswith(_FORMAT_5_ENCODINGS):
        yield f"it was read as Windows-1252, and is in {encoding}"
    if extraction.format.name in _ONLY_DECODING_CHANGED:
        return
    has_trees = extraction.format.kind == "trees"
    if has_trees:
        yield from _items_now_skipped(warehouse, file["file_id"], extraction)
    rows = warehouse.query(internal_sql("stored_entries"), {"file_id": file["file_id"]})
    for entry, stored in zip(extraction.stated_entries(), rows.iter_rows(named=True), strict=False):
        if entry.sentence.text != stored["text"]:
            yield f"{_quoted(stored['text'])} is now read as {_quoted(entry.sentence.text)}"
        if has_trees:
            yield from _annotation_differences(entry.sentence, stored)
            continue
        yield from _label_differences(entry, stored)
        if extraction.format.name != "table":
            yield from _pair_differences(entry, stored, is_parsed=file["parser"] is not None)


def _annotation_differences(sentence: Sentence, stored: _Row) -> Iterator[str]:
    annotations = [[word.upos, word.feats, word.deprel] for word in sentence.tokens]
    if annotations != stored["annotations"]:
        yield "its columns were read in another order than it names"


def _label_differences(entry: Entry, stored: _Row) -> Iterator[str]:
    (item,) = entry.findings
    phenomenon = item.phenomenon if isinstance(item, Item) else None
    if phenomenon and stored["phenomenon"] not in (None, phenomenon):
        yield f"its {phenomenon} items are labelled {stored['phenomenon']}"


def _pair_differences(entry: Entry, stored: _Row, *, is_parsed: bool) -> Iterator[str]:
    (item,) = entry.findings
    text = entry.sentence.text
    was_item = stored["wrong_text"] is not None
    if isinstance(item, Item) != was_item:
        yield f"the pair of {_quoted(text)} differs only in its apostrophes"
    elif isinstance(item, Item):
        has_gained_target = item.target_position and not stored["target_position"]
        has_curly_apostrophe = "’" in text + (item.wrong_text or "")
        if has_gained_target and has_curly_apostrophe and not is_parsed:
            yield f"{_quoted(text)} had no single target, because of its apostrophes"
        if item.n_attractors not in (None, stored["n_attractors"]):
            yield "its attractors are now counted otherwise"


def _items_now_skipped(warehouse: Warehouse, file_id: int, extraction: Extraction) -> Iterator[str]:
    """Find format 5's subject-verb items whose other form is not wrong, or not well written."""
    targets = warehouse.query(
        "select ordinal, target_position from items inner join sentences using (sentence_id) "
        "where file_id = ? and phenomenon = 'subject-verb' order by all",
        [file_id],
    )
    if targets.is_empty():
        return
    sentences = list(extraction.sentences())
    paradigms = Paradigms(extraction.language, sentences)
    phenomenon = phenomena()["subject-verb"]
    phenomenon.language = extraction.language
    for sentence in sentences:
        phenomenon.survey(sentence, paradigms)
    for ordinal, position in targets.rows():
        sentence = sentences[ordinal - 1]
        link = phenomenon.link(sentence, sentence.word(position))
        if not link:
            continue
        found = phenomenon.contrast(sentence, link, "number", paradigms)
        if isinstance(found, Skip) and found.reason not in _NO_EVIDENCE:
            example = _quoted(sentence.text)
            yield f"some of its items are now skipped, as in {example}, where {found.reason}"


def _quoted(text: str) -> str:
    return f"“{text[:80]}”"
