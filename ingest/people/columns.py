"""The roles of the columns in a table of responses: those that are given, and the usual ones."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import get_args

from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError
from agreebase.ingest.people.measures import BY_PRIORITY, Scale, usual_meaning
from agreebase.ingest.readers.participants import participant_column
from agreebase.ingest.readers.partners import means_good
from agreebase.ingest.readers.roles import ID_COLUMNS, SENTENCE_COLUMNS, Roles
from agreebase.ingest.readers.rows import (
    Row,
    column_key,
    first_among,
    first_cells,
    has_rows,
    read_rows,
)
from agreebase.ingest.readers.source import Source
from agreebase.ingest.readers.tables import rows_with_roles
from agreebase.requests import ResponseMeasure

SCALES: tuple[Scale, ...] = get_args(Scale)
ROLES = ("id", "sentence", "label", "position", "word", "participant", *SCALES, "n", "measure")

_USUAL = {
    "position": re.compile(r"position|zone|word[_.]?(position|number|num|index)"),
    "word": re.compile(r"word|each_?word"),
    "n": re.compile(r"n([_.]?(item|trials|responses|participants|subjects))?|counts"),
}
_LABEL_COLUMNS = ("grammaticality", "grammatical", "is_grammatical", "gram", "label", "class")
_TEXT_COLUMNS = (*SENTENCE_COLUMNS, "preamble", "prefix")


def parse_roles(columns: str | Mapping[str, str | int]) -> dict[str, str]:
    """Return each role's column, from a mapping or a text. An empty name means no column."""
    if isinstance(columns, str):
        given = [assignment.partition("=")[::2] for assignment in columns.split(",")]
    else:
        given = [(role, str(name)) for role, name in columns.items()]
    roles: dict[str, str] = {}
    for given_role, name in given:
        role = given_role.strip().lower()
        if role not in ROLES or role in roles:
            raise AgreebaseError(
                Option("columns"),
                f" takes ROLE=NAME, once for any of {', '.join(ROLES)}; not {role}={name}.",
                code="bad-role",
            )
        roles[role] = name.strip()
    return roles


def read_table(source: Source, given: Roles) -> list[Row]:
    """Return the rows under the header that has the given columns, or a usual one of responses."""

    def is_header(keys: Collection[str]) -> bool:
        return "value" in keys or any(map(usual_meaning, keys))

    named = {role: name for role, name in given.items() if name}
    if named:
        rows = list(rows_with_roles(source, named))
    elif has_rows(source, is_header):
        rows = list(read_rows(source, is_header, ""))
    else:
        first_keys = [column_key(cell) for cell in first_cells(source)]
        rows = list(read_rows(source, lambda keys: list(keys) == first_keys, "of responses"))
    if not rows:
        raise source.error(None, "it has no rows", code="no-rows")
    return rows


def complete_roles(rows: Sequence[Row], given: Roles, meaning: ResponseMeasure | None) -> Roles:
    """Return the given roles, with the usual column of each other role that the table has."""
    names = rows[0].names
    taken = {column_key(name) for columns in given.values() for name in columns.split("+")}
    free = [key for key in names if key not in taken]
    usual = {"participant": participant_column(rows), "label": _label_column(rows, free)}
    if "id" not in given:
        usual["sentence"] = first_among(_TEXT_COLUMNS, free)
    usual["id"] = first_among(ID_COLUMNS, free)
    for role, pattern in _USUAL.items():
        usual[role] = next(filter(pattern.fullmatch, free), None)
    if "value" in names:
        usual["measure"] = first_among(["measure"], free)

    roles = {role: names[key] for role, key in usual.items() if key in free and key} | dict(given)
    roles = {role: roles[role] for role in ROLES if roles.get(role)}
    if not roles.keys() & SCALES:
        roles["value"] = _value_column(rows[0], free, roles, meaning)
    if len(roles.keys() & SCALES) > 1:
        raise AgreebaseError(
            Option("columns"), " takes only one of value, count and percent.", code="bad-role"
        )
    return roles


def _label_column(rows: Sequence[Row], keys: Collection[str]) -> str | None:
    """Return the column that says of each sentence whether it is grammatical."""
    for key in filter(keys.__contains__, _LABEL_COLUMNS):
        if all(means_good(cell) is not None for cell in {row.get(key) for row in rows} if cell):
            return key
    return None


def _value_column(
    row: Row, keys: Sequence[str], roles: Roles, meaning: ResponseMeasure | None
) -> str:
    """Return the header of the one column that has the responses."""
    if "measure" in roles and "value" in keys:
        return row.names["value"]
    # Beside a word's time, the other answers are to a question about the whole sentence.
    usual = ["time"] if "position" in roles else BY_PRIORITY
    headers = [row.names[key] for key in keys]
    for wanted in [meaning] if meaning else usual:
        fitting = [header for header in headers if usual_meaning(header) == wanted]
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            break
    raise row.source.error(
        None,
        "say which column has the responses: ",
        Option("columns", "value=NAME"),
        f" ({', '.join(row.names.values())[:400]})",
        code="no-value-column",
    )
