"""Any table, given which column plays which role.

The format `columns` reads pairs, with a row for each pair or for each sentence. The format
`sentences` reads single sentences, for the surprisal of their words.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from agreebase.diagnostics import Message, Option, Remedy
from agreebase.errors import AgreebaseError
from agreebase.ingest.languages.spelling import is_unspaced
from agreebase.ingest.readers import prose
from agreebase.ingest.readers.pairs import WHOLE_SENTENCES, compared_pair, stated_value
from agreebase.ingest.readers.rows import (
    MISSING,
    Row,
    column_key,
    first_among,
    first_cells,
    has_rows,
    lines_as_rows,
    read_rows,
    rows_without_header,
)
from agreebase.ingest.readers.source import Format, ReadOptions, Source
from agreebase.ingest.readers.words import positions_of, split_at_spaces
from agreebase.records import Entry, Item, Sentence

ROLES = ("good", "bad", "sentence", "label", "pair", "target", "value", "id", "region")
SENTENCE_COLUMNS = ("sentence", "text", "stimulus")
ID_COLUMNS = ("id", "source_id", "item_id", "item")
HOW_TO_NAME = Message(
    "Say which is which, by header or by number: ",
    Option("columns", "good=A,bad=B"),
    " for a row a pair, or ",
    Option("columns", "sentence=A,label=B,pair=C"),
    " for a row a sentence",
)

_ROLES_OF_PAIRS = ({"good", "bad"}, {"sentence", "label"}, {"sentence", "label", "pair"})
"""The ways to say where a table has its pairs. Each may have a target, a value and an id too."""
_GOOD_LABELS = ("1", "true", "yes", "correct", "good", "grammatical", "acceptable", "agree")
_BAD_LABELS = (
    "0",
    "false",
    "no",
    "wrong",
    "incorrect",
    "bad",
    "ungrammatical",
    "unacceptable",
    "unagree",
)
_TITLE = re.compile(
    r"(?i)[\w.]*\w|.{0,20}(good|bad|gramm|correct|wrong|sentence|phrase|stimul).{0,20}(?<![.!?])"
)
_TWO_ROLES = Message(Option("columns"), " gives two roles to one column")
_BRACES = re.compile(r"\{([^{}]*)\}")
_RANGE = re.compile(r"([0-9]{1,9})(?:[.,]0+)?(?: ?(?:[-–—:]|\.\.) ?([0-9]{1,9}))?")


def parse_columns(columns: str | Mapping[str, str | int]) -> dict[str, str]:
    """Return each role's column, from a mapping or from a text such as `good=sen,bad=3`."""
    given: Iterable[tuple[str, str | int]]
    if isinstance(columns, Mapping):
        given = columns.items()
    else:
        partitions = (assignment.partition("=") for assignment in columns.split(","))
        given = ((role, name) for role, _, name in partitions)
    roles: dict[str, str] = {}
    for given_role, given_name in given:
        role = given_role.strip().lower()
        name = str(given_name).strip()
        if role not in ROLES or not name or role in roles:
            raise AgreebaseError(
                Option("columns"),
                f" takes ROLE=NAME, once for any of {', '.join(ROLES)}; not {role}={name}.",
                code="bad-role",
            )
        roles[role] = name
    if format_for(roles) is COLUMNS:
        _require_roles_of_pairs(roles)
    return roles


def format_for(roles: Mapping[str, str]) -> Format:
    """Return the format that reads a table whose columns have these roles."""
    return SENTENCES if set(roles) - {"region", "id"} == {"sentence"} else COLUMNS


def _require_roles_of_pairs(roles: Mapping[str, str]) -> None:
    if set(roles) - {"target", "value", "id"} not in _ROLES_OF_PAIRS:
        raise AgreebaseError(
            Option("columns"),
            " needs good and bad; or else sentence and label, with pair if there is one. "
            "Single sentences have sentence, and may have region and id.",
            code="incomplete-roles",
        )
    first, second = ("good", "bad") if "good" in roles else ("sentence", "label")
    if column_key(roles[first]) == column_key(roles[second]):
        raise AgreebaseError(_TWO_ROLES, ".", code="two-roles-for-one-column")


def _rows_with_roles(source: Source, roles: Mapping[str, str]) -> Iterator[Row]:
    """Return a table's rows. One whose columns are all given by number need have no header."""
    if not source.head:
        return iter(())
    named = {column_key(name) for name in roles.values() if not name.isdecimal()}
    cells = first_cells(source)
    if not has_rows(source, named.issubset):
        raise source.error(
            source.head[0][0],
            f"no header has {' and '.join(sorted(named))}. "
            f"The columns are: {', '.join(cells)[:400]}",
            code="no-header",
        )
    if named or _looks_like_header(cells, roles):
        return read_rows(source, named.issubset, "")
    return rows_without_header(source)


def _looks_like_header(cells: list[str], roles: Mapping[str, str]) -> bool:
    """Tell a header from a first row, in a table whose columns are all given by number."""
    if not any(map(str.isalpha, "".join(cells))):
        return True
    numbered = dict(enumerate(cells, 1))
    by_role = {role: numbered.get(int(number), "") for role, number in roles.items()}
    if "label" in roles and _means_good(by_role["label"]) is not None:
        return False
    return all(_is_title(by_role[role]) for role in ("good", "bad", "sentence") if role in roles)


def _is_title(cell: str) -> bool:
    return not cell or (bool(_TITLE.fullmatch(cell)) and not is_unspaced(cell))


def _means_good(label: str) -> bool | None:
    """Return whether a label says good or bad, or None if it says neither."""
    label = re.sub(r"[.,]0$", "", label.lower())
    if label in _GOOD_LABELS:
        return True
    if label in _BAD_LABELS:
        return False
    return None


@dataclass(frozen=True)
class Layout:
    """How one kind of table holds its pairs.

    Attributes:
        roles: Each role's column, by its header or its number.
        describe: Returns what the good sentence's row states of the item.
        tidy: Returns a sentence as it would be written.
        finish: Adds to an entry what needs the sentence's words and its target.
        has_target: Returns False for a row in which the word that differs may be the controller.
    """

    roles: Mapping[str, str]
    describe: Callable[[Row], Item] = lambda _row: Item()
    tidy: Callable[[str], str] = str
    finish: Callable[[Entry, Row], Entry] = lambda entry, _row: entry
    has_target: Callable[[Row], bool] = lambda _row: True

    def entries(self, rows: Iterable[Row], options: ReadOptions) -> Iterator[Entry]:
        """Yield an entry for each pair in these rows."""
        pairs = ((row, row) for row in rows) if "good" in self.roles else self._paired(rows)
        for ordinal, (good, bad) in enumerate(pairs, 1):
            yield self._entry(ordinal, good, bad, options)

    def _key(self, row: Row, *roles: str) -> str:
        """Return the key of the first of these roles that has a column, or else an empty one."""
        role = first_among(roles, self.roles)
        return row.key_of(self.roles[role]) if role else ""

    def _entry(self, ordinal: int, good: Row, bad: Row, options: ReadOptions) -> Entry:
        good_key = self._key(good, "good", "sentence")
        bad_key = self._key(bad, "bad", "sentence")
        if good is bad and good_key == bad_key:
            raise good.error(_TWO_ROLES, code="two-roles-for-one-column")
        item = self._stated_item(good, options)
        extra = good.extra(good_key, bad_key, self._key(good, "label"))
        item = replace(item, extra={**extra, **item.extra})
        source_id = good.get(self._key(good, "id", "pair")) or str(ordinal)
        good_text = self.tidy(good.text(good_key))
        bad_text = self.tidy(bad.text(bad_key))
        target = good.get(self._key(good, "target")) if self.has_target(good) else WHOLE_SENTENCES
        entry = compared_pair(ordinal, source_id, good_text, bad_text, item, options, target)
        return replace(self.finish(entry, good), line=good.line)

    def _stated_item(self, row: Row, options: ReadOptions) -> Item:
        item = self.describe(row)
        feature = item.feature or options.feature
        value = item.value
        if "value" in self.roles:
            feature, value = stated_value(row, feature, self._key(row, "value"))
        phenomenon = item.phenomenon or options.phenomenon
        return replace(item, phenomenon=phenomenon, feature=feature, value=value)

    def _paired(self, rows: Iterable[Row]) -> Iterator[tuple[Row, Row]]:
        """Yield each pair's good row and bad row, from a table with a row for each sentence.

        Under one id, a good sentence may have several bad ones. Otherwise rows go two by two.
        """
        has_ids = "pair" in self.roles
        groups = defaultdict(list)
        for row in rows:
            pair_id = row.text(self._key(row, "pair")) if has_ids else ""
            groups[pair_id].append(row)
        for group in groups.values():
            good = [row for row in group if self._is_good(row)]
            if has_ids and len(good) == 1 and len(group) > 1:
                yield from ((good[0], row) for row in group if row is not good[0])
            else:
                for start in range(0, len(group), 2):
                    yield self._good_and_bad(group[start : start + 2])

    def _good_and_bad(self, neighbours: Sequence[Row]) -> tuple[Row, Row]:
        good = [row for row in neighbours if self._is_good(row)]
        bad = [row for row in neighbours if not self._is_good(row)]
        if not (good and bad):
            lacking = "bad" if good else "good"
            raise neighbours[0].error(
                f"this sentence has no {lacking} one to make a pair with", code="unpaired-sentence"
            )
        return good[0], bad[0]

    def _is_good(self, row: Row) -> bool:
        label = row.text(self._key(row, "label"))
        is_good = _means_good(label)
        if is_good is None:
            raise row.error(
                f"the label {label!r} is neither good ({', '.join(_GOOD_LABELS)}) "
                f"nor bad ({', '.join(_BAD_LABELS)})",
                code="unknown-label",
            )
        return is_good


def _read_pairs(source: Source, options: ReadOptions) -> Iterator[Entry]:
    if not options.columns:
        raise source.error(
            None, "its columns have no roles", code="no-roles", remedy=Remedy(HOW_TO_NAME)
        )
    return Layout(options.columns).entries(_rows_with_roles(source, options.columns), options)


def _read_sentences(source: Source, options: ReadOptions) -> Iterator[Entry]:
    roles = options.columns or {}
    for ordinal, row in enumerate(_sentence_rows(source, roles), 1):
        keys = {role: row.key_of(column) for role, column in roles.items()}
        text_key = keys.get("sentence") or first_among(SENTENCE_COLUMNS, row.names) or "sentence"
        id_keys = (keys["id"],) if "id" in keys else ID_COLUMNS
        source_id = row.get(*id_keys) or str(ordinal)
        sentence = _without_braces(source_id, row, row.text(text_key))
        if "region" in keys:
            sentence = with_region(sentence, row, keys["region"])
        elif _RANGE.fullmatch(row.get("region") or ""):
            # A column that happens to be called region may hold labels, and is then the user's own.
            sentence = with_region(sentence, row, "region")
        yield Entry(ordinal, replace(sentence, extra=row.extra(text_key)), line=row.line)


def _has_sentence_column(keys: Collection[str]) -> bool:
    return first_among(SENTENCE_COLUMNS, keys) is not None


def _sentence_rows(source: Source, roles: Mapping[str, str]) -> Iterator[Row]:
    """Return the rows of a table of sentences, or of a file with a sentence on each line."""
    if not source.head:
        return iter(())
    if roles:
        return _rows_with_roles(source, roles)
    if has_rows(source, _has_sentence_column):
        return read_rows(source, _has_sentence_column, "sentence")
    line_number, line = source.head[0]
    if prose.TEXT.recognises(source) or line.lstrip().startswith("{"):
        return lines_as_rows(source)
    raise source.error(
        line_number,
        "say which column has the sentences: ",
        Option("columns", "sentence=NAME"),
        f" ({', '.join(first_cells(source))[:400]})",
        code="no-sentence-column",
    )


def _without_braces(source_id: str, row: Row, marked: str) -> Sentence:
    """Return a sentence whose region of interest is the words that were in braces."""
    parts = _BRACES.split(marked)  # Those at odd indices were in braces.
    has_stray_brace = re.search("[{}]", "".join(parts))
    if has_stray_brace or any("|" in part or not part.strip() for part in parts[1::2]):
        raise row.error(
            "braces go round the words of the region, as in: The keys {are here}. "
            "A pair is not one sentence",
            code="misplaced-braces",
        )
    text = ""
    spans = []
    for index, part in enumerate(parts):
        start = len(text)
        text += part.lstrip() if text[-1:] in ("", " ") else part
        if index % 2:
            spans.append((start, len(text)))
    sentence = split_at_spaces(source_id, text.rstrip())
    region = {position for span in spans for position in positions_of(sentence, *span)}
    return replace(sentence, region_of_interest=tuple(sorted(region)) or None)


def with_region(sentence: Sentence, row: Row, key: str) -> Sentence:
    """Return the sentence with the region in a cell: a word's number from 1, or a range as 3-5."""
    given = row.get(key) or ""
    if given.lower() in MISSING:
        return sentence
    match = _RANGE.fullmatch(given)
    if not match:
        raise row.error(
            f"the region {given!r} is neither a word's number nor a range such as 3-5",
            code="bad-region",
        )
    first = int(match[1])
    last = int(match[2] or match[1])
    if not 1 <= first <= last <= len(sentence.tokens):
        raise row.error(
            f"the region {given} is not among the sentence's words, 1 to {len(sentence.tokens)}",
            code="region-outside-sentence",
        )
    region = tuple(range(first, last + 1))
    if sentence.region_of_interest not in (None, region):
        raise row.error(
            f"the region {given} is not the one that the braces mark", code="two-regions"
        )
    return replace(sentence, region_of_interest=region)


COLUMNS = Format(name="columns", kind="items", read=_read_pairs)
SENTENCES = Format(name="sentences", kind="items", read=_read_sentences)
