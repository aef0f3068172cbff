"""Which files and tables hold what participants did. An export has no one's id or own row."""

import re
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from agreebase.database import schema
from agreebase.ingest.readers.containers import sources_in
from agreebase.ingest.readers.participants import names_people
from agreebase.recipes import RecipeJob
from agreebase.requests import AddRequest, RegressRequest, Request, ResponsesRequest
from agreebase.warehouse import Warehouse

_STORED = "agreebase_responses"
_OWN_ROWS = {
    _STORED,
    "agreebase_placed_responses",
    "agreebase_trials",
    "responses",
    "reading_times",
}
"""The relations in which a row may be one person's."""
_ONE_PERSONS_CELLS = "agreebase_people_terms where n_responses = 1 or n_participants = 1"
_MEANS_OF_ONE = {
    "people_by_item": "people_by_item where n_responses = 1",
    "people_by_condition": _ONE_PERSONS_CELLS,
    "people_effects": _ONE_PERSONS_CELLS,
    "agreebase_people_terms": _ONE_PERSONS_CELLS,
}
"""The relations of means, each with the rows that show that one of those is one person's."""


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _words_of(request: Request) -> set[str]:
    arguments = request.arguments()
    texts = [arguments[name] for name in arguments.keys() - {"runs", "datasets"}]
    return _words(" ".join(map(str, texts)))


@cache
def _relations_of_responses() -> set[str]:
    found = {_STORED}
    for name, definition in schema.definitions().items():  # Each comes after those that it reads.
        if found & _words(re.sub("--.*", "", definition.temporary)):
            found.add(name)
    return found


def rests_on_responses(request: Request) -> bool:
    """Return whether a question names a relation that is made from people's responses."""
    return bool(_words_of(request) & _relations_of_responses())


def may_show_own_rows(warehouse: Warehouse, request: Request) -> bool:
    """Return whether a question's table could have a row that is one participant's."""
    if isinstance(request, RegressRequest) and request.relation == "reading_times":
        # No coefficient is a person's, and this relation has none of the file's own columns.
        return "participant" in _words(request.where or "")
    words = _words_of(request)
    if words & _OWN_ROWS:
        return True
    of_one = {_MEANS_OF_ONE[name] for name in words & _MEANS_OF_ONE.keys()}
    return any(warehouse.query(f"select exists (from {rows})").item() for rows in of_one)


def personal_inputs(warehouse: Warehouse, jobs: Sequence[RecipeJob]) -> set[Path]:
    """Return the whole paths of the inputs that may have participants' own rows."""
    # With no n, a row is known to be a mean only if it is the one row of a design's cell.
    with_trials = warehouse.query(
        """
        select job_id from agreebase_responses
        where participant is not null or n = 1 or (n is null and sentence_id is not null)
        union
        select job_id from agreebase_responses
        where n is null
        group by job_id, measure, cell, is_grammatical, word_number
        having count(*) > 1
        """
    )["job_id"]
    personal: set[str] = set()
    for job in jobs:
        if isinstance(job.request, ResponsesRequest) and job.job.job_id in with_trials:
            personal.update(job.inputs)
        elif isinstance(job.request, AddRequest | ResponsesRequest):
            at_hand = [path for path, found in job.inputs.items() if not found.is_lost]
            personal.update(filter(_names_people, at_hand))
    return {Path(path).resolve() for path in personal}


def _names_people(path: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        return any(map(names_people, sources_in(Path(path), Path(scratch))))
