"""Which files of extraction version 2, which wrote format 10, today's rules would read otherwise.

The stored rows show nearly all of it. So no text is parsed again, and a file is opened only if its
stored text looks garbled, or if its rows may have been put together wrongly.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agreebase.errors import AgreebaseError
from agreebase.ingest.corpus.extraction import Extraction
from agreebase.ingest.languages.dictionary_spelling import as_in_texts
from agreebase.ingest.languages.unimorph import Lexicon, has_nested_case
from agreebase.ingest.readers import FORMATS
from agreebase.ingest.readers.conllu import CONLLU
from agreebase.ingest.readers.containers import sources_in
from agreebase.ingest.readers.source import Source
from agreebase.ingest.readers.typography import plain_spaces
from agreebase.records import Item, Token
from agreebase.requests import AddRequest
from agreebase.store.folder import checksum
from agreebase.warehouse import Warehouse

_ONE_BYTE_ENCODINGS = ("cp1252", "cp1250", "iso8859-2", "cp1251")
_ITEMS = "items inner join sentences using (sentence_id)"


class AbsentInputError(Exception):
    """A file or a lexicon that the check needs has moved or changed."""


def changes_since_format_10(
    warehouse: Warehouse, file: Mapping[str, Any], path: Path
) -> Iterator[str]:
    """Yield each reason why a stored file is outdated, as a clause.

    Args:
        warehouse: Where its sentences are stored.
        file: Its row of `files`.
        path: Where it should be.

    Raises:
        AbsentInputError: If it cannot be told.
    """
    file_id = file["file_id"]
    searches = warehouse.query(
        "select request, lexicon from extractions where file_id = ? order by job_id", [file_id]
    )
    requests = [AddRequest.from_json(request) for request in searches["request"]]
    texts = _texts_beyond_ascii(warehouse, file_id)
    is_treebank = file["format"] == CONLLU.name

    if FORMATS[file["format"]].kind == "items":
        for text in texts:
            if plain_spaces(text, file["language"]) != text:
                yield f"“{text[:80]}” has a special space, which is now read as a plain one"
    if is_treebank and _has_misspelt_words(warehouse, file_id):
        yield "some of its items are now skipped, since the treebank marks their words as typos"
    if not any(request.encoding for request in requests) and any(map(_looks_garbled, texts)):
        yield from _encoding_changes(path, file["sha256"])
    with_roles = next((request for request in requests if request.columns), None)
    if with_roles:
        yield from _table_changes(warehouse, file, path, with_roles)
    if FORMATS[file["format"]].kind != "items":
        lexicons = zip(searches["lexicon"], requests, strict=True)
        for checksums, paths in {own: request.lexicon for own, request in lexicons if own}.items():
            yield from _lexicon_changes(warehouse, file, paths, checksums)


def _texts_beyond_ascii(warehouse: Warehouse, file_id: int) -> list[str]:
    texts = warehouse.query(
        "from (select text from sentences where file_id = $1 "
        f"union select wrong_text from {_ITEMS} where file_id = $1 "
        f"union select wrong_form from {_ITEMS} where file_id = $1) "
        "where strlen(text) > length(text) order by text",
        [file_id],
    )
    return texts["text"].to_list()


def _has_misspelt_words(warehouse: Warehouse, file_id: int) -> bool:
    words = warehouse.query(
        f"select feats from {_ITEMS} inner join tokens using (sentence_id) where file_id = ? "
        "and position in (controller_position, target_position) and feats ilike '%typo=%' limit 1",
        [file_id],
    )
    return not words.is_empty()


def _looks_garbled(text: str) -> bool:
    """Return whether a text that is not ASCII is what UTF-8 looks like in another encoding."""
    for encoding in _ONE_BYTE_ENCODINGS:
        with suppress(UnicodeError):
            text.encode(encoding).decode()
            return True
    return False


def _require_unchanged(path: Path, sha256: str) -> None:
    if not path.is_file() or checksum(path) != sha256:
        raise AbsentInputError


def _table_changes(
    warehouse: Warehouse, file: Mapping[str, Any], path: Path, request: AddRequest
) -> Iterator[str]:
    """Read a table again if its neighbouring rows were paired, or its sentences are bare words."""
    stored = warehouse.query(
        "select text, wrong_text from sentences left join items using (sentence_id) "
        "where file_id = ? order by ordinal",
        [file["file_id"]],
    )
    are_bare_words = stored["text"].str.contains(" ").sum() < len(stored) / 2
    if "label" not in (request.columns or {}) and not are_bare_words:
        return
    _require_unchanged(path, file["sha256"])
    try:
        extraction = Extraction(Source(path, request.encoding), request, file["language"])
        entries = list(extraction.stated_entries())
    except AgreebaseError as error:
        yield f"it is now refused ({error})"
        return
    texts = {entry.sentence.text for entry in entries}
    pairs: set[tuple[str, str | None]] = set()
    for entry in entries:
        items = [found for found in entry.findings if isinstance(found, Item)]
        pairs.update((entry.sentence.text, item.wrong_text) for item in items)
    for text, wrong_text in stored.rows():
        if wrong_text and (text, wrong_text) not in pairs:
            yield f"“{text[:80]}” was paired with “{wrong_text[:80]}”, and no longer is"
        elif are_bare_words and text not in texts:
            yield f"“{text[:80]}” was taken for a sentence"


def _encoding_changes(path: Path, sha256: str) -> Iterator[str]:
    _require_unchanged(path, sha256)
    try:
        for _ in Source(path).lines():
            pass
    except AgreebaseError as error:
        yield f"its UTF-8 lines were garbled, and it is now refused ({error})"


def _lexicon_changes(
    warehouse: Warehouse, file: Mapping[str, Any], paths: Sequence[str], checksums: str
) -> Iterator[str]:
    """Look among a file's items for what its UniMorph files no longer give, or give otherwise."""
    language = file["language"]
    lexicon = Lexicon(language)
    listed_forms = set()
    with_nested_cases = set()
    with TemporaryDirectory() as scratch:
        places = [_where_now(Path(path), warehouse) for path in paths]
        for source in _unimorph_files(places, checksums, Path(scratch)):
            try:
                lexicon.read(source)
            except AgreebaseError as error:
                yield f"its lexicon is now refused ({error})"
                return
            for _, line in source.filled_lines():
                lemma, form, tags, *_ = (cell.strip() for cell in line.split("\t"))
                listed_forms.add(form.lower())
                if has_nested_case(tags):
                    with_nested_cases.add(as_in_texts(lemma.lower(), language))
    if not listed_forms:
        return

    words = warehouse.query(
        "select position = target_position, lower(wrong_form), form, lemma, upos, feats "
        f"from {_ITEMS} inner join tokens using (sentence_id) where file_id = ? "
        "and position in (controller_position, target_position) group by all order by all",
        [file["file_id"]],
    )
    for is_target, wrong_form, form, lemma, upos, feats in words.rows():
        word = Token(1, form, 0, len(form), lemma, upos, feats)
        if (lemma or "").lower() in with_nested_cases:
            yield f"the cases that its lexicon gives for “{lemma}” were misread"
        if is_target and wrong_form in listed_forms and not lexicon.suits(word, wrong_form):
            yield f"its lexicon gave the wrong form “{wrong_form}”, which no text would write"


def _where_now(path: Path, warehouse: Warehouse) -> Path:
    """A lexicon's path is stored as it was typed, most often in the warehouse's own folder."""
    return path if path.exists() else warehouse.path.parent / path


def _unimorph_files(paths: Sequence[Path], checksums: str, scratch: Path) -> list[Source]:
    try:
        sources = [source for path in paths for source in sources_in(path, scratch)]
    except AgreebaseError:
        raise AbsentInputError from None
    if {checksum(source.file) for source in sources} != set(checksums.split()):
        raise AbsentInputError
    return [source for source in sources if not CONLLU.recognises(source)]
