"""Any table of pairs, given which column plays which role: a row a pair, or a row a sentence."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from agreebase.errors import AgreebaseError
from agreebase.ingest.languages.scripts import is_unspaced
from agreebase.ingest.readers.base import Format, Request
from agreebase.ingest.readers.pairs import compared_pair, stated_value
from agreebase.ingest.readers.rows import (
    Row,
    column_key,
    first_cells,
    has_rows,
    read_rows,
    rows_without_header,
)
from agreebase.ingest.readers.source import Source
from agreebase.records import Entry, Item

ROLES = ("good", "bad", "sentence", "label", "pair", "target", "value", "id", "region")
HOW_TO_NAME = (
    "Say which is which, by header or by number: --columns good=A,bad=B for a row a pair, or "
    "--columns sentence=A,label=B,pair=C for a row a sentence"
)
HOW_TO_READ_ALONE = "For the surprisal of single sentences, give --format sentences"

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


def parse_columns(columns: str | Mapping[str, str | int]) -> dict[str, str]:
    """From `good=sen,bad=3`, or a mapping."""
    named = (
        columns.items()
        if isinstance(columns, Mapping)
        else (own.partition("=")[::2] for own in columns.split(","))
    )
    roles: dict[str, str] = {}
    for role, name in ((role.strip().lower(), str(name).strip()) for role, name in named):
        if role not in ROLES or not name or role in roles:
            raise AgreebaseError(
                f"--columns takes ROLE=NAME, once for any of {', '.join(ROLES)}; not {role}={name}."
            )
        roles[role] = name
    if are_of_single_sentences(roles):
        return roles
    if set(roles) - {"target", "value", "id"} not in (
        {"good", "bad"},
        {"sentence", "label"},
        {*ROLES[2:5]},
    ):
        raise AgreebaseError(
            "--columns needs good and bad; or else sentence and label, with pair if there is one. "
            "Single sentences have sentence, and may have region and id."
        )
    if len({column_key(roles[role]) for role in ROLES[:4] if role in roles}) < 2:
        raise AgreebaseError("--columns gives two roles to one column.")
    return roles


def are_of_single_sentences(roles: Mapping[str, str]) -> bool:
    return set(roles) - {"region", "id"} == {"sentence"}


@dataclass(frozen=True)
class Layout:
    """How one kind of table holds its pairs."""

    roles: Mapping[str, str]
    describe: Callable[[Row], Item] = lambda _: Item()
    """What the good sentence's row says of the item."""
    tidy: Callable[[str], str] = str
    finish: Callable[[Entry, Row], Entry] = lambda entry, _: entry
    """What can be added once the sentence has its words and its target."""
    has_target: Callable[[Row], bool] = lambda _: True
    """False where the word that differs may be the controller."""

    def entries(self, rows: Iterable[Row], request: Request) -> Iterator[Entry]:
        pairs = ((row, row) for row in rows) if "good" in self.roles else self._paired(rows)
        return (self._entry(n, *pair, request) for n, pair in enumerate(pairs, 1))

    def _key(self, row: Row, *roles: str) -> str:
        """Of the first of these roles that has a column; or else a key that no column has."""
        return next((row.key_of(self.roles[role]) for role in roles if role in self.roles), "")

    def _entry(self, ordinal: int, good: Row, bad: Row, request: Request) -> Entry:
        keys = self._key(good, "good", "sentence"), self._key(bad, "bad", "sentence")
        if good is bad and keys[0] == keys[1]:
            raise good.error("--columns gives two roles to one column")
        item = self.describe(good)
        if "value" in self.roles:
            feature, value = stated_value(
                good, item.feature or request.feature, self._key(good, "value")
            )
            item = replace(item, feature=feature, value=value)
        item = replace(
            item,
            phenomenon=item.phenomenon or request.phenomenon,
            feature=item.feature or request.feature,
            extra={**good.extra(*keys, self._key(good, "label")), **item.extra},
        )
        source_id = good.get(self._key(good, "id", "pair")) or str(ordinal)
        texts = self.tidy(good.text(keys[0])), self.tidy(bad.text(keys[1]))
        target = good.get(self._key(good, "target")) if self.has_target(good) else ""
        return replace(
            self.finish(compared_pair(ordinal, source_id, *texts, item, request, target), good),
            line=good.line,
        )

    def _paired(self, rows: Iterable[Row]) -> Iterator[tuple[Row, Row]]:
        """A good sentence may have several bad ones. Otherwise the rows of one id, or of none, go two by two."""
        groups = defaultdict(list)
        for row in rows:
            groups[row.text(self._key(row, "pair")) if "pair" in self.roles else ""].append(row)
        for group in groups.values():
            good = [row for row in group if self._is_good(row)]
            if "pair" in self.roles and len(good) == 1 < len(group):
                yield from ((good[0], row) for row in group if row is not good[0])
                continue
            for start in range(0, len(group), 2):
                two = sorted(group[start : start + 2], key=self._is_good, reverse=True)
                if list(map(self._is_good, two)) != [True, False]:
                    lacking = "bad" if self._is_good(two[0]) else "good"
                    raise group[start].error(
                        f"this sentence has no {lacking} one to make a pair with"
                    )
                yield two[0], two[1]

    def _is_good(self, row: Row) -> bool:
        if (is_good := _meaning(label := row.text(self._key(row, "label")))) is None:
            raise row.error(
                f"the label {label!r} is neither good ({', '.join(_GOOD_LABELS)}) nor bad ({', '.join(_BAD_LABELS)})"
            )
        return is_good


def _meaning(label: str) -> bool | None:
    label = re.sub(r"[.,]0$", "", label.lower())
    return True if label in _GOOD_LABELS else False if label in _BAD_LABELS else None


def _read(source: Source, request: Request) -> Iterator[Entry]:
    if not request.columns:
        raise source.error(None, f"its columns have no roles. {HOW_TO_NAME}")
    return Layout(request.columns).entries(rows_with_roles(source, request.columns), request)


def rows_with_roles(source: Source, roles: Mapping[str, str]) -> Iterator[Row]:
    if not source.head:
        return iter(())
    names, first = (
        {column_key(name) for name in roles.values() if not name.isdecimal()},
        first_cells(source),
    )
    if not has_rows(source, names.issubset):
        raise source.error(
            source.head[0][0],
            f"no header has {' and '.join(sorted(names))}. The columns are: {', '.join(first)[:400]}",
        )
    if names or _is_header(first, roles):
        return read_rows(source, names.issubset, "")
    return rows_without_header(source)


def _is_header(cells: list[str], roles: Mapping[str, str]) -> bool:
    """Of the first line, where all columns are named by number."""
    found = {role: "".join(cells[int(number) - 1 : int(number)]) for role, number in roles.items()}
    if not any(map(str.isalpha, "".join(cells))):
        return True
    if "label" in roles:
        return _meaning(found["label"]) is None and _is_title(found["sentence"])
    return all(_is_title(found[role]) for role in ("good", "bad", "sentence") if role in roles)


def _is_title(cell: str) -> bool:
    return not cell or (bool(_TITLE.fullmatch(cell)) and not is_unspaced(cell))


FORMAT = Format("columns", "items", lambda _: False, _read)
