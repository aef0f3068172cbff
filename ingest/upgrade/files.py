"""Whether a file that an earlier release stored would be read the same today."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from agreebase.database.sqltext import internal_sql
from agreebase.errors import AgreebaseError
from agreebase.ingest.corpus.extraction import Extraction
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.phenomena import phenomena
from agreebase.ingest.readers import FORMATS
from agreebase.ingest.readers.source import Source
from agreebase.records import NO_WRONG_FORM, Item, Skip
from agreebase.requests import AddRequest
from agreebase.store.folder import checksum
from agreebase.warehouse import Warehouse

EXTRACTION_VERSION = 2
"""It grows when a correction changes the sentences or the items of some files under the same checksum."""

_FORMAT_5_ENCODINGS = ("utf", "cp1252")
_ONLY_DECODING_CHANGED = ("text", "syntaxgym")
_NOT_FOUND = (NO_WRONG_FORM, "the controller or the target is not marked for number")


def review_file(warehouse: Warehouse, file_id: int, source: Source | None = None) -> str | None:
    """Why the file is outdated, if it is; and record what was found.

    Without a `source` it is looked for where it was. If it is gone, only what its rows show can be found.
    """
    stored = warehouse.query("from files where file_id = ?", [file_id]).row(0, named=True)
    cause: str | None = stored["outdated"]
    if cause or stored["extraction_version"] == EXTRACTION_VERSION:
        return cause
    cause = warehouse.query(internal_sql("outdated_items"), {"file_id": file_id}).item()
    path = source.file if source else warehouse.path.parent / stored["location"]
    if not cause:
        if not (path.is_file() and checksum(path) == stored["sha256"]):
            return None
        try:
            cause = next(
                _differences(warehouse, file_id, _as_first_added(warehouse, file_id, path)), None
            )
        except AgreebaseError as error:
            cause = f"it is now refused ({error})"
    with warehouse.write(patience=2) as connection:
        connection.execute(
            "update files set outdated = $1, extraction_version = if($1 is null, $2, 1) where file_id = $3",
            [cause, EXTRACTION_VERSION, file_id],
        )
    return cause


def _as_first_added(warehouse: Warehouse, file_id: int, path: Path) -> Extraction:
    search = warehouse.query(
        "from files inner join extractions using (file_id) where file_id = ?", [file_id]
    )
    first = search.row(0, named=True)
    encoding = AddRequest.from_json(first["request"]).encoding
    options = AddRequest(
        encoding=encoding,
        format=first["format"],
        phenomenon=first["phenomenon"],
        feature=first["feature"],
    )
    if FORMATS[first["format"]].kind != "items":
        # Only the sentences are compared, and a user's own phenomenon may not be imported now.
        options = replace(options, phenomenon=None, feature=None)
    return Extraction(Source(path, encoding), options, first["language"])


def _differences(warehouse: Warehouse, file_id: int, extraction: Extraction) -> Iterator[str]:
    source = extraction.source
    if not (extraction.options.encoding or source.encoding.startswith(_FORMAT_5_ENCODINGS)):
        yield f"it was read as Windows-1252, and is in {source.encoding}"
    if extraction.format.name in _ONLY_DECODING_CHANGED:
        return
    if extraction.format.kind == "trees":
        yield from _wrong_items(warehouse, file_id, extraction)
    is_parsed = warehouse.query(
        "select parser is not null from files where file_id = ?", [file_id]
    ).item()
    rows = warehouse.query(internal_sql("stored_entries"), {"file_id": file_id}).iter_rows(
        named=True
    )
    for entry, stored in zip(extraction.stated_entries(), rows, strict=False):
        sentence = entry.sentence
        if sentence.text != stored["text"]:
            yield f"“{stored['text'][:80]}” is now read as “{sentence.text[:80]}”"
        if extraction.format.kind == "trees":
            if [[word.upos, word.feats, word.deprel] for word in sentence.tokens] != stored[
                "annotations"
            ]:
                yield "its columns were read in another order than it names"
            continue
        (item,) = entry.findings
        if (
            isinstance(item, Item)
            and item.phenomenon
            and stored["phenomenon"] not in (None, item.phenomenon)
        ):
            yield f"its {item.phenomenon} items are labelled {stored['phenomenon']}"
        if extraction.format.name == "table":
            continue
        if isinstance(item, Item) != (stored["wrong_text"] is not None):
            yield f"the pair of “{sentence.text[:80]}” differs only in its apostrophes"
        elif isinstance(item, Item):
            has_both = "’" in sentence.text + (item.wrong_text or "")
            if (
                item.target_position
                and not stored["target_position"]
                and not is_parsed
                and has_both
            ):
                yield f"“{sentence.text[:80]}” had no single target, because of its apostrophes"
            if item.n_attractors not in (None, stored["n_attractors"]):
                yield "its attractors are now counted otherwise"


def _wrong_items(warehouse: Warehouse, file_id: int, extraction: Extraction) -> Iterator[str]:
    """Format 5 took subject-verb items in which the other form is not wrong, or not well written."""
    stored = warehouse.query(
        "select ordinal, target_position from items inner join sentences using (sentence_id) "
        "where file_id = ? and phenomenon = 'subject-verb' order by all",
        [file_id],
    )
    if stored.is_empty():
        return
    kind, sentences = phenomena()["subject-verb"], list(extraction.sentences())
    kind.language, paradigms = extraction.language, Paradigms(extraction.language, sentences)
    for sentence in sentences:
        kind.survey(sentence, paradigms)
    for ordinal, position in stored.rows():
        sentence = sentences[ordinal - 1]
        link = kind.link(sentence, sentence.word(position))
        found = link and kind.contrast(sentence, link, "number", paradigms)
        if isinstance(found, Skip) and found.reason not in _NOT_FOUND:
            yield f"some of its items are now skipped, as in “{sentence.text[:80]}”, where {found.reason}"
