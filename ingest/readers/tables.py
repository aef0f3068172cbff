"""The rows of any table, found by the columns that have roles, or by its usual headers.

Besides what `rows` reads, a table may be one JSON document: a list of records, or records by id.
"""

import itertools
import json
import re
from collections.abc import Collection, Iterator

from agreebase.errors import InputError
from agreebase.ingest.languages.spelling import is_unspaced
from agreebase.ingest.readers.partners import means_good
from agreebase.ingest.readers.roles import Roles
from agreebase.ingest.readers.rows import (
    HeaderTest,
    Row,
    column_key,
    first_cells,
    has_rows,
    json_row,
    parse_json,
    read_rows,
    rows_without_header,
)
from agreebase.ingest.readers.source import Source

_TEXT_ROLES = ("good", "bad", "sentence", "other_sentence", "prefix")
_TITLE = re.compile(
    r"(?i)[\w.]*\w|.{0,20}(good|bad|gramm|correct|wrong|sentence|phrase|stimul).{0,20}(?<![.!?])"
)
_OPENS_RECORDS = re.compile(r'\s*(\[|\{\s*"[^"]*"\s*:)\s*\{\s*"')
_N_SAMPLED_ROWS = 5_000


def rows_with_roles(source: Source, roles: Roles) -> Iterator[Row]:
    """Return a table's rows. One whose columns are all given by number need have no header."""
    if not source.head:
        return iter(())

    def is_header(keys: Collection[str]) -> bool:
        return not _lacking(roles, keys)

    records = _json_records(source)
    cells = list(records[0].names.values()) if records else first_cells(source)
    if not (is_header(records[0].names) if records else has_rows(source, is_header)):
        lacking = _lacking(roles, [column_key(cell) for cell in cells])
        raise source.error(
            source.head[0][0],
            f"no header has {' and '.join(lacking)}. The columns are: {', '.join(cells)[:400]}",
            code="no-header",
        )
    if records:
        return iter(records)
    if not are_all_numbered(roles) or _looks_like_header(cells, roles):
        return read_rows(source, is_header, "")
    return rows_without_header(source)


def are_all_numbered(roles: Roles) -> bool:
    """Return whether every column of these roles is given by its number."""
    return not _lacking(roles, ())


def sample_rows(source: Source, is_header: HeaderTest) -> list[Row]:
    """Return a table's first rows, or none if it has no such header or cannot be read."""
    try:
        records = _json_records(source)
        if records:
            return records[:_N_SAMPLED_ROWS]
        if has_rows(source, is_header):
            return list(itertools.islice(read_rows(source, is_header, ""), _N_SAMPLED_ROWS))
    except InputError:
        pass  # Whatever reads the file will name the fault.
    return []


def _lacking(roles: Roles, keys: Collection[str]) -> list[str]:
    """Return the columns that the roles name, and that a header with these keys lacks."""
    lacking = []
    for columns in roles.values():
        if column_key(columns) not in keys:
            named = [column_key(column) for column in columns.split("+")]
            lacking += [key for key in named if key not in keys and not key.isdecimal()]
    return sorted(set(lacking))


def _json_records(source: Source) -> list[Row]:
    """Return the records of a file that is one JSON document. A record's key is its `id`.

    In place of its line, each has its number from 1.
    """
    if not _OPENS_RECORDS.match("".join(line[:200] for _, line in source.head[:5])):
        return []
    text = "\n".join(line for _, line in source.lines())
    if len(source.head) > 1 and source.head[0][1].rstrip().endswith("}}"):  # This is JSON Lines.
        return []
    document = parse_json(source, 1, text)
    records = document if isinstance(document, list) else list(document.values())
    if not all(isinstance(record, dict) for record in records):
        return []
    if isinstance(document, dict):
        records = [record | {"id": record.get("id", key)} for key, record in document.items()]
    order = [column_key(name) for name in records[0]]
    numbered = enumerate(records, 1)
    return [json_row(source, number, json.dumps(record), order) for number, record in numbered]


def _looks_like_header(cells: list[str], roles: Roles) -> bool:
    """Tell a header from a first row, in a table whose columns are all given by number."""
    if not any(map(str.isalpha, "".join(cells))):
        return True
    numbered = dict(enumerate(cells, 1))
    by_role = {}
    for role, numbers in roles.items():
        by_role[role] = [numbered.get(int(number), "") for number in numbers.split("+")]
    if "label" in roles and means_good(by_role["label"][0]) is not None:
        return False
    if "word" in roles:  # Any word looks like a title, but a word's place is a number.
        has_number = any(cell.isdecimal() for cell in cells)
        return not has_number and ("order" in roles or "word" in by_role["word"][0].lower())
    return all(_is_title(cell) for role in _TEXT_ROLES for cell in by_role.get(role, ()))


def _is_title(cell: str) -> bool:
    return not cell or (bool(_TITLE.fullmatch(cell)) and not is_unspaced(cell))
