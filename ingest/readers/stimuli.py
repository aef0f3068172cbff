"""A user's own stimuli, as CSV, TSV or JSON Lines: good and bad sentences, or one sentence marked inline.

Les [amis] de [Noé:attractor] [que:relativizer] mon père a {rencontrés|rencontré} sont partis.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from agreebase.ingest.languages import contrast_value
from agreebase.ingest.readers.base import Format, Request
from agreebase.ingest.readers.pairs import compared_pair, pair_entry, with_target
from agreebase.ingest.readers.rows import Row, has_rows, read_rows
from agreebase.ingest.readers.source import Source
from agreebase.ingest.readers.words import positions_of, tokenise
from agreebase.records import Entry, Item

_GOOD = ("good", "sentence_good", "good_sentence", "grammatical", "correct")
_BAD = ("bad", "sentence_bad", "bad_sentence", "ungrammatical", "wrong", "incorrect")
_MARKED = ("sentence", "text", "stimulus")
_ID = ("id", "source_id", "item_id", "item")
_BLANK = re.compile("_{2,}")
_MARK = re.compile(r"\{([^{}|]*)\|([^{}|]*)\}|\[([^\[\]:]+)(?::(controller|relativizer|attractor))?\]")


def _first(keys: Collection[str], names: tuple[str, ...]) -> str | None:
    return next((name for name in names if name in keys), None)


def _is_header(keys: Collection[str]) -> bool:
    return bool((_first(keys, _GOOD) and _first(keys, _BAD)) or _first(keys, _MARKED))


def _read(source: Source, request: Request) -> Iterator[Entry]:
    for ordinal, row in enumerate(read_rows(source, _is_header, "good and bad, or sentence"), 1):
        source_id = row.get(*_ID) or str(ordinal)
        feature, value = _feature_and_value(row, request)
        good, bad, marked = _first(row.names, _GOOD), _first(row.names, _BAD), _first(row.names, _MARKED)
        item = Item(
            phenomenon=row.get("phenomenon") or request.phenomenon,
            feature=feature,
            value=value,
            n_attractors=row.integer("n_attractors"),
        )
        frame = row.get(marked or "") or ""
        if not (good and bad) or "{" in frame:
            entry = _marked_entry(
                ordinal, source_id, row, row.text(*_MARKED), replace(item, extra=row.extra(marked or "")), request
            )
        elif _BLANK.search(frame):
            filled = _BLANK.sub(f"{{{row.text(good)}|{row.text(bad)}}}".replace("\\", r"\\"), frame)
            entry = _marked_entry(
                ordinal, source_id, row, filled, replace(item, extra=row.extra(marked or "")), request
            )
        elif frame and len(frame.split()) > len(row.text(good).split()):
            raise row.error(f"are {good} and {bad} whole sentences, or forms for {marked}? Put ___ in it where they go")
        else:
            item = replace(item, extra=row.extra(good, bad))
            entry = compared_pair(ordinal, source_id, row.text(good), row.text(bad), item, request, row.get("target"))
        yield _checked(entry, row, request)


def _feature_and_value(row: Row, request: Request) -> tuple[str | None, str | None]:
    """From the column `value`, or the one named after the feature, which is number unless it is given."""
    feature = (row.get("feature") or request.feature or "").lower() or None
    if feature not in (None, "number", "gender"):
        return feature, row.get("value")
    column = "value" if "value" in row.names else feature or "number"
    # A column called "number" may just count the rows.
    value = None if column == "number" and (row.get(column) or "").isdigit() else row.value(column)
    if value is None:
        return feature, None
    shown = "number" if value in ("Sing", "Plur", "Dual") else "gender"
    if feature not in (None, shown):
        raise row.error(f"{value} is not a value of {feature}")
    return shown, value


def _checked(entry: Entry, row: Row, request: Request) -> Entry:
    """Refuse a stated value that the two forms contradict, as they do when the column only describes the item."""
    (item,) = entry.findings
    if isinstance(item, Item) and item.value and item.correct_form and item.wrong_form:
        shown = contrast_value(
            request.language, item.phenomenon or "object-participle", item.correct_form, item.wrong_form
        )
        if shown and shown[0] != item.feature:
            raise row.error(
                f"the two forms differ in {shown[0]}, but the value is one of {item.feature}. Give --feature"
            )
    return entry


def _marked_entry(ordinal: int, source_id: str, row: Row, marked: str, item: Item, request: Request) -> Entry:
    spans: dict[str, list[tuple[int, int]]] = {"target": [], "controller": [], "relativizer": [], "attractor": []}
    text, wrong, copied = "", "", 0
    for mark in _MARK.finditer(marked):
        text += marked[copied : mark.start()]
        word = (mark[3] or mark[1]).strip()
        spans[(mark[4] or "controller") if mark[3] else "target"].append((len(text), len(text) + len(word)))
        text, wrong, copied = text + word, (mark[2] or wrong).strip(), mark.end()
        if not word:
            raise row.error(f"{mark[0]} marks no word")
    text += marked[copied:]
    if len(spans["target"]) != 1 or not wrong:
        raise row.error("mark one target with both its forms, as in: Les [amis] que j'ai {vus|vu}")
    sentence = tokenise(source_id, text, request.language, [cut for role in spans.values() for s in role for cut in s])
    found = {role: [p for span in marks for p in positions_of(sentence, *span)] for role, marks in spans.items()}
    target, controllers, attractors = found["target"], found["controller"], found["attractor"]
    if len(controllers) > 1 or len(found["relativizer"]) > 1:
        raise row.error("mark one word only as the [controller], and one as the relativizer")
    if any(position > target[0] for position in controllers + found["relativizer"] + attractors):
        raise row.error("a marked word follows the target, where a left-to-right model cannot see it")
    if attractors and item.n_attractors not in (None, len(attractors)):
        raise row.error(f"n_attractors is {item.n_attractors}, but {len(attractors)} are marked")
    item = replace(
        item,
        controller_position=next(iter(controllers), None),
        relativizer_position=next(iter(found["relativizer"]), None),
        n_attractors=len(attractors) or item.n_attractors,
        attractor_positions=tuple(attractors) or None,
    )
    return pair_entry(ordinal, sentence, with_target(item, sentence, target[0], target[-1], wrong, request))


FORMAT = Format("stimuli", "items", lambda source: has_rows(source, _is_header), _read)
