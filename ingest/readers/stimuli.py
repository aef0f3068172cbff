"""A user's own stimuli, as CSV, TSV or JSON Lines.

A row has a good and a bad sentence, or a sentence with a blank and its two forms, or one sentence
that is marked:

    [Les amis] de [Noé:attractor] [que:relativizer] mon père a {rencontrés|rencontré} sont partis.

The head of a controller of several words is its last word, unless another has brackets of its own,
as in [la [clé] rouillée]. A controller of one word takes in its determiner, unless it has two pairs
of brackets, as in [[Marie]]. A column `word_tags` may give the words' tags: see `tags`.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from agreebase.diagnostics import Message, Option, Remedy
from agreebase.ingest.languages.rules import value_of_pair
from agreebase.ingest.readers.hints import how_to_read
from agreebase.ingest.readers.pairs import (
    Span,
    compared_pair,
    pair_entry,
    stated_value,
    with_items,
    with_target,
)
from agreebase.ingest.readers.participants import one_row_each
from agreebase.ingest.readers.roles import ID_COLUMNS, SENTENCE_COLUMNS
from agreebase.ingest.readers.rows import Row, first_among, has_rows, read_rows
from agreebase.ingest.readers.source import Format, ReadOptions, Source
from agreebase.ingest.readers.tags import (
    CHECKSUM_COLUMN,
    TAGS_COLUMN,
    read_tags,
    split_as_tagged,
    with_tags,
)
from agreebase.ingest.readers.words import positions_of, tokenise
from agreebase.records import Entry, Item, Sentence

_GOOD_COLUMNS = ("good", "sentence_good", "good_sentence", "grammatical", "correct")
_BAD_COLUMNS = ("bad", "sentence_bad", "bad_sentence", "ungrammatical", "wrong", "incorrect")
_BLANK = re.compile("_{2,}")
_MARK = re.compile(
    r"\{(?P<correct>[^{}|]*)\|(?P<wrong>[^{}|]*)\}"
    r"|\[(?P<words>[^\[\]:]+|[^\[\]:]*\[[^\[\]:]+\][^\[\]:]*)"
    r"(?::(?P<role>controller|relativizer|auxiliary|attractor))?\]"
)
_MARK_ONE_TARGET = "mark one target with both its forms, as in: [Les amis] que j'ai {vus|vu}"
_HOW_TO_READ_ALONE = Message(
    "For the surprisal of single sentences, give ", Option("format", "sentences")
)


def _is_header(keys: Collection[str]) -> bool:
    has_pair = first_among(_GOOD_COLUMNS, keys) and first_among(_BAD_COLUMNS, keys)
    return bool(has_pair or first_among(SENTENCE_COLUMNS, keys))


def _recognises(source: Source) -> bool:
    return has_rows(source, _is_header)


def _read(source: Source, options: ReadOptions) -> Iterator[Entry]:
    entries = []
    rows = list(read_rows(source, _is_header, "good and bad, or sentence"))
    # With no bad sentence beside it, a column `correct` says whether a person was right.
    has_pair = bool(rows and first_among(_BAD_COLUMNS, rows[0].names))
    texts = SENTENCE_COLUMNS + (_GOOD_COLUMNS + _BAD_COLUMNS if has_pair else ())
    for ordinal, row in enumerate(one_row_each(rows, texts), 1):
        entry = _entry(ordinal, row, options)
        _require_fitting_feature(entry, row, options)
        if TAGS_COLUMN in row.names:
            entry = _annotated(entry, row)
        entries.append(replace(entry, line=row.line))
    if any(map(_marks_attractors, entries)):
        # A file that marks attractors says, of a row with no mark, that it has none.
        return (with_items(entry, _with_attractors_counted) for entry in entries)
    return iter(entries)


def _annotated(entry: Entry, row: Row) -> Entry:
    """Read into an entry the further columns of a tagged file, which then leave its `extra`."""

    def annotated(item: Item) -> Item:
        read = [row.names.get(key) for key in (TAGS_COLUMN, CHECKSUM_COLUMN, "wrong_value")]
        extra = {name: text for name, text in item.extra.items() if name not in read}
        _, wrong_value = stated_value(row, item.feature, "wrong_value")
        return replace(item, extra=extra, wrong_value=wrong_value or item.wrong_value)

    return with_items(with_tags(entry, read_tags(row)), annotated)


def _marks_attractors(entry: Entry) -> bool:
    return any(isinstance(found, Item) and found.attractor_positions for found in entry.findings)


def _with_attractors_counted(item: Item) -> Item:
    return replace(item, n_attractors=item.n_attractors or 0)


def _entry(ordinal: int, row: Row, options: ReadOptions) -> Entry:
    """Read a row in whichever of the three ways it gives its item."""
    source_id = row.get(*ID_COLUMNS) or str(ordinal)
    item = _stated_item(row, options)
    good_key = first_among(_GOOD_COLUMNS, row.names)
    bad_key = first_among(_BAD_COLUMNS, row.names)
    sentence_key = first_among(SENTENCE_COLUMNS, row.names) or ""
    text = row.get(sentence_key) or ""

    if "{" in text:
        marked = row.text(*SENTENCE_COLUMNS)
    elif not (good_key and bad_key):
        if ordinal == 1 and len(row.names) > 1:
            raise row.error(
                f"its header does not say which form is correct, and no sentence marks one, as in: "
                f"[Les amis] que j'ai {{vus|vu}}. The columns are {', '.join(row.names.values())}",
                code="unmarked-table",
                remedy=how_to_read(row.source),
            )
        marked = row.text(*SENTENCE_COLUMNS)
    elif _BLANK.search(text):
        target_mark = "{" + row.text(good_key) + "|" + row.text(bad_key) + "}"
        # A second blank gets the mark too, so that the row is refused for its two targets.
        marked = target_mark.join(_BLANK.split(row.text(*SENTENCE_COLUMNS), maxsplit=2))
    else:
        good = row.text(good_key)
        if len(text.split()) > len(good.split()):
            raise row.error(
                f"are {good_key} and {bad_key} whole sentences, or forms for {sentence_key}? "
                "Put ___ in it where they go",
                code="no-blank",
                remedy=how_to_read(row.source),
            )
        bad = row.text(bad_key)
        item = replace(item, extra=row.extra(good_key, bad_key))
        return compared_pair(ordinal, source_id, good, bad, item, options, row.get("target"))

    item = replace(item, extra=row.extra(sentence_key))
    sentence, item = _marked_item(source_id, row, marked, item, options)
    return pair_entry(ordinal, sentence, item)


def _stated_item(row: Row, options: ReadOptions) -> Item:
    """Return what a row's other columns state.

    The value is in the column `value`, or in the one named after the feature, by default number.
    """
    feature = (row.get("feature") or options.feature or "").lower() or None
    column = "value" if "value" in row.names else feature or "number"
    value = None
    only_counts_rows = column == "number" and (row.get(column) or "").isdigit()
    if not only_counts_rows:
        feature, value = stated_value(row, feature, column)
    return Item(
        phenomenon=row.get("phenomenon") or options.phenomenon,
        feature=feature,
        value=value,
        n_attractors=row.integer("n_attractors"),
    )


def _require_fitting_feature(entry: Entry, row: Row, options: ReadOptions) -> None:
    """Refuse a value of a feature in which the forms do not differ: it only describes the item."""
    (item,) = entry.findings
    if not (isinstance(item, Item) and item.value and item.correct_form and item.wrong_form):
        return
    phenomenon = item.phenomenon or "object-participle"
    shown = value_of_pair(options.language, phenomenon, item.correct_form, item.wrong_form)
    if shown and shown[0] != item.feature:
        raise row.error(
            f"the two forms differ in {shown[0]}, but the value is one of {item.feature}",
            code="forms-of-another-feature",
            remedy=Remedy(Message("Give ", Option("feature"))),
        )


class _Unmarked(NamedTuple):
    """A sentence without its marks, and what they said."""

    text: str
    wrong_form: str
    spans: defaultdict[str, list[Span]]
    """Where the marks were, by their role. That of a controller's inner brackets is `head`."""

    def positions(self, sentence: Sentence, role: str) -> list[int]:
        return [position for span in self.spans[role] for position in positions_of(sentence, *span)]


def _marked_item(
    source_id: str, row: Row, marked: str, item: Item, options: ReadOptions
) -> tuple[Sentence, Item]:
    """Return a marked text as a sentence, and the item with the positions of the marked words."""
    unmarked = _remove_marks(row, marked, options.language)
    if len(unmarked.spans["target"]) != 1 or not unmarked.wrong_form:
        raise row.error(
            _MARK_ONE_TARGET, code="no-single-target", remedy=Remedy(_HOW_TO_READ_ALONE)
        )
    cuts = []
    for spans in unmarked.spans.values():
        cuts += [offset for span in spans for offset in span]
    sentence = split_as_tagged(source_id, unmarked.text, read_tags(row), cuts)
    sentence = sentence or tokenise(source_id, unmarked.text, options.language, cuts)
    target = unmarked.positions(sentence, "target")
    group = unmarked.positions(sentence, "controller")
    head = unmarked.positions(sentence, "head")
    relativizer = unmarked.positions(sentence, "relativizer")
    auxiliary = unmarked.positions(sentence, "auxiliary")
    attractors = unmarked.positions(sentence, "attractor")

    if len(unmarked.spans["controller"]) > 1 or len(relativizer) > 1 or len(auxiliary) > 1:
        raise row.error(
            "mark one [controller] only, which may be several words, "
            "and one word only as the relativizer or the auxiliary",
            code="too-many-marks",
        )
    controller_follows = bool(group) and group[0] > target[0]
    if not controller_follows and max(relativizer + auxiliary + attractors, default=0) > target[0]:
        raise row.error(
            "a marked word follows the target, and is not between it and a [controller]",
            code="mark-after-target",
        )
    if attractors:
        item = _with_attractors(item, row, attractors, n_marks=len(unmarked.spans["attractor"]))
    item = replace(
        item,
        controller_position=_head_position(sentence, group, head),
        controller_group=tuple(group) if len(group) > 1 or head else None,
        relativizer_position=relativizer[0] if relativizer else None,
        auxiliary_position=auxiliary[0] if auxiliary else None,
        needs_suffix=controller_follows,
    )
    return sentence, with_target(item, sentence, target, unmarked.wrong_form, options)


def _with_attractors(item: Item, row: Row, positions: Sequence[int], n_marks: int) -> Item:
    """Give an item its marked attractors. A count that it states is of marks or of their words."""
    if item.n_attractors not in (None, n_marks, len(positions)):
        raise row.error(
            f"n_attractors is {item.n_attractors}, but {n_marks} are marked",
            code="wrong-number-of-attractors",
        )
    n_attractors = item.n_attractors or n_marks
    return replace(item, n_attractors=n_attractors, attractor_positions=tuple(positions))


def _head_position(sentence: Sentence, group: list[int], marked_head: list[int]) -> int | None:
    """Return the last word of a controller's marked head or of its group, punctuation aside."""
    for position in reversed(marked_head or group):
        if any(map(str.isalnum, sentence.word(position).form)):
            return position
    return group[-1] if group else None


def _remove_marks(row: Row, marked: str, language: str | None) -> _Unmarked:
    """Take the marks out. A space inside one moves out of it if need be, as in roof{ are| is}."""
    spans: defaultdict[str, list[Span]] = defaultdict(list)
    text = ""
    wrong_form = ""
    n_copied = 0
    for mark in _MARK.finditer(marked):
        text += marked[n_copied : mark.start()]
        n_copied = mark.end()
        if mark["words"]:
            role = mark["role"] or "controller"
            # With inner brackets, these are what is before them, in them and after them.
            parts = re.split(r"[\[\]]", mark["words"].strip())
        else:
            role = "target"
            parts = [mark["correct"].strip()]
            wrong_form = mark["wrong"].strip()
        words = "".join(parts).strip()
        has_head = len(parts) > 1
        if not words or (has_head and not parts[1].strip()):
            raise row.error(f"{mark[0]} marks no word", code="empty-mark")

        opens_with_space = (mark["words"] or mark["correct"])[:1].isspace()
        if opens_with_space and _takes_space_after(text, language):
            text += " "
        if has_head and role == "controller":
            head_start = len(text) + len(parts[0])
            spans["head"].append((head_start, head_start + len(parts[1].rstrip())))
        spans[role].append((len(text), len(text) + len(words)))
        text += words
        closes_with_space = (mark["words"] or mark["wrong"])[-1:].isspace()
        if closes_with_space and re.match(r"[\w\[{(“]", marked[n_copied : n_copied + 1]):
            text += " "
    return _Unmarked(text + marked[n_copied:], wrong_form, spans)


def _takes_space_after(text: str, language: str | None) -> bool:
    # An apostrophe ends a word in English (the boys' toys), and elsewhere joins it to the next.
    joining = '(“"-' if language == "en" else "(“\"-'’"
    return bool(text[-1:].strip()) and text[-1] not in joining


STIMULI = Format(name="stimuli", kind="items", recognises=_recognises, read=_read)
