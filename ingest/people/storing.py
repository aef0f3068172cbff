"""A file's responses into the warehouse, in the place of those that it gave before."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from agreebase.database.schema import take_ids
from agreebase.ingest.people.stimuli import Stimulus
from agreebase.ingest.people.table import ResponseTable
from agreebase.ingest.people.words import ReadWord
from agreebase.removal import RESPONSE_TABLES
from agreebase.requests import ResponsesRequest


class Origin(NamedTuple):
    """A file of responses, which is known again by its place or by its bytes."""

    location: str
    sha256: str


def store_responses(
    connection: DuckDBPyConnection,
    table: ResponseTable,
    request: ResponsesRequest,
    origin: Origin,
    factors: Sequence[str],
) -> int:
    """Store a file's responses in the caller's transaction, and return how many they replace.

    Args:
        connection: A connection that writes.
        table: The responses.
        request: What was asked.
        origin: The file. What it gave before for the same measures is deleted.
        factors: Those whose levels make up the responses' cells.
    """
    dataset = request.dataset
    measures = sorted({response.measure.name for response in table.responses})
    n_replaced = _delete_earlier(connection, dataset, origin, measures)
    first_participant = _first_participant(connection, origin, table.n_participants)
    participants = (first_participant, table.n_participants)
    job_id = take_ids(connection, "job_id", 1)
    connection.execute(
        "insert into agreebase_response_files values (?, ?, ?, ?, ?, ?, ?, ?)",
        [job_id, dataset, request.to_json(), *origin, *participants, list(factors)],
    )
    for name, columns in (
        ("agreebase_responses", _response_columns(table, first_participant)),
        ("agreebase_read_words", _word_columns(table)),
        ("agreebase_unmatched", _unmatched_columns(table)),
    ):
        rows = pa.table(columns)
        if len(rows):
            connection.register("agreebase_rows", rows)
            connection.execute(
                f"insert into {name} by name "
                "select ? as job_id, ? as dataset, * from agreebase_rows",
                [job_id, dataset],
            )
    return n_replaced


def _delete_earlier(
    connection: DuckDBPyConnection, dataset: str, origin: Origin, measures: list[str]
) -> int:
    """An update of the dataset may have left a call with no response, and that goes too."""
    earlier = connection.execute(
        """
        select job_id, count(measure)
        from agreebase_response_files as files
        left join agreebase_responses using (job_id)
        where files.dataset = ? and (location = ? or sha256 = ?)
        group by job_id
        having count(measure) = 0 or bool_or(list_contains(?, measure))
        """,
        [dataset, *origin, measures],
    ).fetchall()
    for job_id, _ in earlier:
        for name in RESPONSE_TABLES:
            connection.execute(f"delete from {name} where job_id = ?", [job_id])
    return sum(n_rows for _, n_rows in earlier)


def _first_participant(connection: DuckDBPyConnection, origin: Origin, n_participants: int) -> int:
    """The people of one file keep their numbers for each of its measures and datasets.

    Others get numbers that no dataset has, since a regression may take several datasets together.
    """
    [(of_same_file, after_others)] = connection.execute(
        """
        select
            min(first_participant) filter (where sha256 = ? and n_participants = ?),
            max(first_participant + n_participants)
        from agreebase_response_files
        """,
        [origin.sha256, n_participants],
    ).fetchall()
    return int(of_same_file or after_others or 1)


def _ids(stimuli: Sequence[Stimulus | None]) -> dict[str, object]:
    return {
        "item_id": pa.array([one and one.item_id for one in stimuli], pa.int64()),
        "sentence_id": pa.array([one and one.sentence_id for one in stimuli], pa.int64()),
    }


def _response_columns(table: ResponseTable, first_participant: int) -> Mapping[str, object]:
    responses = table.responses
    participants = [
        None if one.participant is None else first_participant + one.participant
        for one in responses
    ]
    extras = [list(one.extra.items()) for one in responses]
    return _ids([one.match.stimulus for one in responses]) | {
        "is_grammatical": pa.array([one.match.is_grammatical for one in responses], pa.bool_()),
        "cell": pa.array([one.match.cell for one in responses], pa.string()),
        "word_number": pa.array([one.word_number for one in responses], pa.int32()),
        "participant": pa.array(participants, pa.int32()),
        "measure": [one.measure.name for one in responses],
        "kind": [one.measure.kind for one in responses],
        "value": [one.value for one in responses],
        "n": pa.array([one.n for one in responses], pa.int32()),
        "extra": pa.array(extras, pa.map_(pa.string(), pa.string())),
    }


def _word_columns(table: ResponseTable) -> Mapping[str, object]:
    rows = []
    for (stimulus, is_grammatical), reading in table.readings.items():
        rows += [(stimulus, is_grammatical, word) for word in reading.words]
    columns = _ids([stimulus for stimulus, _, _ in rows])
    columns["is_grammatical"] = pa.array([version for _, version, _ in rows], pa.bool_())
    for name in ReadWord._fields:
        kind = pa.string() if name == "form" else pa.int32()
        columns[name] = pa.array([getattr(word, name) for _, _, word in rows], kind)
    return columns


def _unmatched_columns(table: ResponseTable) -> Mapping[str, object]:
    return {
        "reason": [reason for reason, _ in table.unmatched],
        "detail": [about for _, about in table.unmatched],
        "n_rows": list(table.unmatched.values()),
    }
