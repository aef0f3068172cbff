"""Single sentences with no pairs, for the surprisal of their words: a table, or a sentence on each line."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from agreebase.ingest.readers import prose
from agreebase.ingest.readers.base import Format, Request
from agreebase.ingest.readers.columns import rows_with_roles
from agreebase.ingest.readers.rows import MISSING, Row, first_cells, has_rows, read_rows
from agreebase.ingest.readers.source import Source
from agreebase.ingest.readers.stimuli import ID_COLUMNS, SENTENCE_COLUMNS
from agreebase.ingest.readers.words import between_spaces, positions_of
from agreebase.records import Entry, Sentence

_BRACES = re.compile(r"\{([^{}]*)\}")
_RANGE = re.compile(r"([0-9]{1,9})(?:[.,]0+)?(?: ?(?:[-–—:]|\.\.) ?([0-9]{1,9}))?")


def with_region(sentence: Sentence, row: Row, key: str) -> Sentence:
    """The region is a word's number from 1, or a range such as 3-5."""
    if (given := row.get(key) or "").lower() in MISSING:
        return sentence
    if not (match := _RANGE.fullmatch(given)):
        raise row.error(f"the region {given!r} is neither a word's number nor a range such as 3-5")
    first, last = int(match[1]), int(match[2] or match[1])
    if not 1 <= first <= last <= len(sentence.tokens):
        raise row.error(
            f"the region {given} is not among the sentence's words, 1 to {len(sentence.tokens)}"
        )
    if sentence.region_of_interest not in (None, region := tuple(range(first, last + 1))):
        raise row.error(f"the region {given} is not the one that the braces mark")
    return replace(sentence, region_of_interest=region)


def _unmarked(source_id: str, row: Row, marked: str) -> Sentence:
    """Without the braces, which mark the region."""
    parts = _BRACES.split(marked)
    if re.search("[{}]", "".join(parts)) or any(
        "|" in part or not part.strip() for part in parts[1::2]
    ):
        raise row.error(
            "braces go round the words of the region, as in: The keys {are here}. A pair is not one sentence"
        )
    text, spans = "", []
    for place, part in enumerate(parts):
        start, text = len(text), text + (part.lstrip() if text[-1:] in ("", " ") else part)
        spans += [(start, len(text))] * (place % 2)
    sentence = between_spaces(source_id, text.rstrip())
    region = sorted({position for span in spans for position in positions_of(sentence, *span)})
    return replace(sentence, region_of_interest=tuple(region) or None)


def _is_header(keys: Collection[str]) -> bool:
    return any(name in keys for name in SENTENCE_COLUMNS)


def _rows(source: Source, roles: Mapping[str, str]) -> Iterator[Row]:
    if roles:
        return rows_with_roles(source, roles)
    if not source.head or has_rows(source, _is_header):
        return read_rows(source, _is_header, "sentence") if source.head else iter(())
    if not prose.FORMAT.recognises(source) and not source.head[0][1].lstrip().startswith("{"):
        columns = ", ".join(first_cells(source))[:400]
        raise source.error(
            source.head[0][0],
            f"say which column has the sentences: --columns sentence=NAME ({columns})",
        )
    lines = ((number, " ".join(line.split())) for number, line in source.lines() if line.strip())
    return (
        Row(source, number, {"sentence": line}, {"sentence": "sentence"}) for number, line in lines
    )


def _read(source: Source, request: Request) -> Iterator[Entry]:
    roles = request.columns or {}
    for ordinal, row in enumerate(_rows(source, roles), 1):
        keys = {role: row.key_of(column) for role, column in roles.items()}
        own = keys.get("sentence") or next(
            (name for name in SENTENCE_COLUMNS if name in row.names), "sentence"
        )
        source_id = row.get(*[keys["id"]] if "id" in keys else ID_COLUMNS) or str(ordinal)
        # A column that happens to be called region may hold labels, and is then the user's own.
        is_place = _RANGE.fullmatch(row.get("region") or "")
        region = keys.get("region", "region" if is_place else "")
        sentence = with_region(_unmarked(source_id, row, row.text(own)), row, region)
        yield Entry(ordinal, replace(sentence, extra=row.extra(own)), line=row.line)


FORMAT = Format("sentences", "items", lambda _: False, _read)
