"""A user's own stimuli, as CSV, TSV or JSON Lines: good and bad sentences, or one sentence marked inline."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from agreebase.ingest.languages import contrast_value
from agreebase.ingest.readers.base import Format, Request
from agreebase.ingest.readers.columns import HOW_TO_NAME, HOW_TO_READ_ALONE
from agreebase.ingest.readers.marks import marked_item
from agreebase.ingest.readers.pairs import compared_pair, pair_entry, stated_value, with_items
from agreebase.ingest.readers.rows import Row, has_rows, read_rows
from agreebase.ingest.readers.source import Source
from agreebase.records import Entry, Item

_GOOD = ("good", "sentence_good", "good_sentence", "grammatical", "correct")
_BAD = ("bad", "sentence_bad", "bad_sentence", "ungrammatical", "wrong", "incorrect")
SENTENCE_COLUMNS = ("sentence", "text", "stimulus")
ID_COLUMNS = ("id", "source_id", "item_id", "item")
_BLANK = re.compile("_{2,}")


def _first(keys: Collection[str], names: tuple[str, ...]) -> str | None:
    return next((name for name in names if name in keys), None)


def _is_header(keys: Collection[str]) -> bool:
    return bool((_first(keys, _GOOD) and _first(keys, _BAD)) or _first(keys, SENTENCE_COLUMNS))


def _read(source: Source, request: Request) -> Iterator[Entry]:
    rows = read_rows(source, _is_header, "good and bad, or sentence")
    entries = list(_entries(rows, request))
    if any(
        isinstance(own, Item) and own.attractor_positions
        for entry in entries
        for own in entry.findings
    ):
        # A file that marks attractors says, of a row with no mark, that it has none.
        return (
            with_items(entry, lambda item: replace(item, n_attractors=item.n_attractors or 0))
            for entry in entries
        )
    return iter(entries)


def _entries(rows: Iterator[Row], request: Request) -> Iterator[Entry]:
    for ordinal, row in enumerate(rows, 1):
        source_id = row.get(*ID_COLUMNS) or str(ordinal)
        feature, value = _feature_and_value(row, request)
        good, bad, marked = (
            _first(row.names, _GOOD),
            _first(row.names, _BAD),
            _first(row.names, SENTENCE_COLUMNS),
        )
        item = Item(
            phenomenon=row.get("phenomenon") or request.phenomenon,
            feature=feature,
            value=value,
            n_attractors=row.integer("n_attractors"),
        )
        frame = row.get(marked or "") or ""
        if ordinal == 1 and not (good and bad) and "{" not in frame and len(row.names) > 1:
            raise row.error(
                "mark one target with both its forms, as in: [Les amis] que j'ai {vus|vu}. Or are these whole "
                f"sentences? The columns are {', '.join(row.names.values())}. {HOW_TO_NAME}. {HOW_TO_READ_ALONE}"
            )
        if not (good and bad) or "{" in frame:
            item = replace(item, extra=row.extra(marked or ""))
            entry = pair_entry(
                ordinal, *marked_item(source_id, row, row.text(*SENTENCE_COLUMNS), item, request)
            )
        elif _BLANK.search(frame):
            filled = f"{{{row.text(good)}|{row.text(bad)}}}".join(
                _BLANK.split(row.text(*SENTENCE_COLUMNS), maxsplit=2)
            )
            item = replace(item, extra=row.extra(marked or ""))
            entry = pair_entry(ordinal, *marked_item(source_id, row, filled, item, request))
        elif frame and len(frame.split()) > len(row.text(good).split()):
            raise row.error(
                f"are {good} and {bad} whole sentences, or forms for {marked}? Put ___ in it where they go"
            )
        else:
            item = replace(item, extra=row.extra(good, bad))
            entry = compared_pair(
                ordinal, source_id, row.text(good), row.text(bad), item, request, row.get("target")
            )
        yield replace(_checked(entry, row, request), line=row.line)


def _feature_and_value(row: Row, request: Request) -> tuple[str | None, str | None]:
    """From the column `value`, or the one named after the feature, which is number unless it is given."""
    feature = (row.get("feature") or request.feature or "").lower() or None
    column = "value" if "value" in row.names else feature or "number"
    # A column called "number" may just count the rows.
    if column == "number" and (row.get(column) or "").isdigit():
        return feature, None
    return stated_value(row, feature, column)


def _checked(entry: Entry, row: Row, request: Request) -> Entry:
    """Refuse a stated value that the two forms contradict, as they do when the column only describes the item."""
    (item,) = entry.findings
    if isinstance(item, Item) and item.value and item.correct_form and item.wrong_form:
        shown = contrast_value(
            request.language,
            item.phenomenon or "object-participle",
            item.correct_form,
            item.wrong_form,
        )
        if shown and shown[0] != item.feature:
            raise row.error(
                f"the two forms differ in {shown[0]}, but the value is one of {item.feature}. Give --feature"
            )
    return entry


FORMAT = Format("stimuli", "items", lambda source: has_rows(source, _is_header), _read)
