"""Tables with a row for each participant: who is in them, and the stimuli that they hold."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from agreebase.errors import InputError
from agreebase.ingest.readers.rows import Row, has_rows
from agreebase.ingest.readers.source import Source
from agreebase.ingest.readers.tables import sample_rows

_PARTICIPANT = re.compile(
    r"(participant|worker|respondent|rater)[_.]?((private|public)[_.]?)?(id|num(ber)?|nr|no|code)?"
    r"|(subject|subj|prolific)[_.]?p?id|subject_nr|pid"
)
_SUBJECT = ("subject", "subj")
"""These may as well hold a sentence's subject, or its number."""
_PERSONAL = re.compile(
    r"(.*[_.])?(ip|ipaddress|e_?mail|md5|(first|last|full|user)_?name|(assignment|session)_?id)"
    r"([_.].*)?"
)
_LEAST_SHARE_ALIKE = 0.9


def names_people(source: Source) -> bool:
    """Return whether a file has a column of participants. Such a file is never copied."""

    def has_subject(keys: Collection[str]) -> bool:
        return any(key in keys for key in _SUBJECT)

    try:
        if has_rows(source, lambda keys: any(map(_PARTICIPANT.fullmatch, keys))):
            return True
        if not has_rows(source, has_subject):
            return False
    except InputError:
        return False
    return participant_column(sample_rows(source, has_subject)) is not None


def participant_column(rows: Sequence[Row]) -> str | None:
    """Return the key of the column whose header says that it names people, if there is one."""
    keys = rows[0].names if rows else {}
    for key in keys:
        if _PARTICIPANT.fullmatch(key):
            return key
    for key in filter(_SUBJECT.__contains__, keys):
        cells = {row.get(key) or "0" for row in rows}
        if len(cells) > 2 and all(re.fullmatch(r"\S*\d\S*", cell) for cell in cells):
            return key
    return None


def personal_columns(rows: Sequence[Row], participant_keys: Sequence[str]) -> set[str]:
    """Return the keys of the columns that could tell who a person is.

    A column does so by its header; or if each person has one value in it, which most have alone.
    """
    keys = rows[0].names
    personal = {key for key in keys if _PARTICIPANT.fullmatch(key) or _PERSONAL.fullmatch(key)}
    if not participant_keys:
        return personal
    people = [tuple(row.get(key) for key in participant_keys) for row in rows]
    n_people = len(set(people))
    for key in keys:
        pairs = {(person, row.get(key)) for person, row in zip(people, rows, strict=True)}
        filled = [(person, cell) for person, cell in pairs if cell]
        has_one_each = len(filled) == len({person for person, _ in filled})
        n_alone = list(Counter(cell for _, cell in filled).values()).count(1)
        if has_one_each and n_alone > min(n_people, len(filled)) / 2:
            personal.add(key)
    return personal | set(participant_keys)


def one_row_each(table: Iterable[Row], stimulus_keys: Collection[str]) -> list[Row]:
    """Return a row for each stimulus of a table of trials. Any other table stays as it is.

    The rows keep only the columns that describe a stimulus, and none that describes a person.

    Args:
        table: The rows.
        stimulus_keys: The columns that tell the stimuli apart. With none, every row is kept.
    """
    rows = list(table)
    participant = participant_column(rows)
    if participant is None or participant in stimulus_keys:
        return rows
    trials = defaultdict(list)
    for row in rows:
        trials[tuple(row.get(key) for key in stimulus_keys) or row.line].append(row)
    repeated = [group for group in trials.values() if len(group) > 1]
    personal = personal_columns(rows, [participant])
    names = {}
    for key, name in rows[0].names.items():
        n_alike = sum(_is_alike(group, key) for group in repeated)
        describes_stimulus = key not in personal and n_alike >= _LEAST_SHARE_ALIKE * len(repeated)
        if key in stimulus_keys or describes_stimulus:
            names[key] = name

    firsts = []
    for group in trials.values():
        first = group[0]
        kept = [key for key in [*names, *stimulus_keys] if _is_alike(group, key)]
        cells = {key: first.cells[key] for key in kept if key in first.cells}
        firsts.append(replace(first, cells=cells, names=names))
    return firsts


def _is_alike(rows: Sequence[Row], key: str) -> bool:
    return all(row.get(key) == rows[0].get(key) for row in rows)
