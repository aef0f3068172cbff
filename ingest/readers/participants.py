"""Whether a table says who took part in an experiment."""

import re

from agreebase.errors import InputError
from agreebase.ingest.readers.rows import has_rows
from agreebase.ingest.readers.source import Source

_PARTICIPANT = re.compile(
    r"(participant|worker|respondent|rater)[_.]?(id|number|no|code)?"
    r"|(subject|subj|prolific)[_.]?p?id|pid"
)


def names_people(source: Source) -> bool:
    """Return whether a file has a column of participants. Such a file is never copied."""
    try:
        return has_rows(source, lambda keys: any(map(_PARTICIPANT.fullmatch, keys)))
    except InputError:
        return False
