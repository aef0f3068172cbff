"""Whether a file that an earlier release stored would be read the same today."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from agreebase.database.sqltext import internal_sql
from agreebase.errors import AgreebaseError
from agreebase.ingest.corpus.extraction import Extraction, Options
from agreebase.ingest.readers import FORMATS
from agreebase.ingest.readers.source import Source
from agreebase.records import Item
from agreebase.store.folder import checksum
from agreebase.warehouse import Warehouse

EXTRACTION_VERSION = 2
"""It grows when a correction changes the sentences or the items of some files under the same checksum."""

_FORMAT_5_ENCODINGS = ("utf", "cp1252")
_ONLY_DECODING_CHANGED = ("text", "table", "syntaxgym")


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
            cause = next(_differences(warehouse, file_id, _as_first_added(warehouse, file_id, path)), None)
        except AgreebaseError as error:
            cause = f"it is now refused ({error})"
    with warehouse.write(patience=2) as connection:
        connection.execute(
            "update files set outdated = $1, extraction_version = if($1 is null, $2, 1) where file_id = $3",
            [cause, EXTRACTION_VERSION, file_id],
        )
    return cause


def _as_first_added(warehouse: Warehouse, file_id: int, path: Path) -> Extraction:
    search = warehouse.query("from files inner join extractions using (file_id) where file_id = ?", [file_id])
    first = search.row(0, named=True)
    words = shlex.split(first["command"])
    encoding = words[words.index("--encoding") + 1] if "--encoding" in words[3:] else None
    options = Options(
        encoding=encoding, format=first["format"], phenomenon=first["phenomenon"], feature=first["feature"]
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
    is_parsed = warehouse.query("select parser is not null from files where file_id = ?", [file_id]).item()
    rows = warehouse.query(internal_sql("stored_entries"), {"file_id": file_id}).iter_rows(named=True)
    for entry, stored in zip(extraction.stated_entries(), rows, strict=False):
        sentence = entry.sentence
        if sentence.text != stored["text"]:
            yield f"“{stored['text'][:80]}” is now read as “{sentence.text[:80]}”"
        if extraction.format.kind == "trees":
            if [[word.upos, word.feats, word.deprel] for word in sentence.tokens] != stored["annotations"]:
                yield "its columns were read in another order than it names"
            continue
        (item,) = entry.findings
        if isinstance(item, Item) != (stored["wrong_text"] is not None):
            yield f"the pair of “{sentence.text[:80]}” differs only in its apostrophes"
        elif isinstance(item, Item):
            if item.target_position and not stored["target_position"] and not is_parsed:
                yield f"“{sentence.text[:80]}” had no single target, because of its apostrophes"
            if item.feature and not stored["feature"]:
                yield "some of its items have no feature, and make a study of their own"
            if item.n_attractors not in (None, stored["n_attractors"]):
                yield "its attractors are now counted otherwise"
