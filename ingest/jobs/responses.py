"""`responses`: people's responses to a dataset's stimuli. Its steps are in `ingest.people`."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database.connections import quick_reads
from agreebase.diagnostics import Diagnostic, Message, Option, Remedy
from agreebase.display import Block, displayed, some_names
from agreebase.errors import AgreebaseError, readable
from agreebase.ingest.corpus.files import DataFrame, as_csv
from agreebase.ingest.people.columns import complete_roles, parse_roles, read_table
from agreebase.ingest.people.stimuli import Stimuli
from agreebase.ingest.people.storing import Origin, store_responses
from agreebase.ingest.people.table import ResponseTable
from agreebase.ingest.readers.containers import sources_in
from agreebase.ingest.readers.roles import Roles, as_option
from agreebase.ingest.readers.source import Source
from agreebase.inputs import record_inputs
from agreebase.paths import path_from
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.requests import AddRequest, QueryRequest, ResponseMeasure, ResponsesRequest
from agreebase.store.folder import DATASETS_LOCK, checksum
from agreebase.warehouse import Warehouse

DATA_FRAME = "DATA_FRAME"
"""What stands for a data frame in a stored request. It is not saved, since it may name people."""

_MOST_NAMED = 3
_UNMATCHED = "select dataset, reason, detail from skipped where experiment = 'responses'"


@displayed
@dataclass(frozen=True)
class AddedResponses:
    """What `responses` stored.

    Attributes:
        dataset: The dataset's name.
        roles: The roles by which the file's columns were read.
        measures: What was measured, as the relation `responses` names it.
        n_rows: The file's rows.
        n_stored: The responses that they gave.
        n_participants: The people who gave those, or 0 for means.
        n_replaced: The responses that the same file had given before.
        unmatched: What gave no response: its `reason`, its `detail` and its `n_rows`.
        notes: What to check, or to decide.
    """

    dataset: str
    roles: Roles
    measures: list[str]
    n_rows: int
    n_stored: int
    n_participants: int
    n_replaced: int
    unmatched: pl.DataFrame
    notes: list[Diagnostic]

    def summary(self) -> Iterator[Block]:
        """Yield the lines that the command prints."""
        whose = f", from {self.n_participants:,} participants" if self.n_participants else ""
        yield (
            f"{self.dataset}: {self.n_rows:,} rows gave {self.n_stored:,} responses "
            f"({', '.join(self.measures)}){whose}."
        )
        yield Message("  read as ", as_option(self.roles))
        if self.n_replaced:
            yield f"  they replace the {self.n_replaced:,} that this file gave before"
        yield from _unmatched_lines(self.unmatched)
        if len(self.unmatched) > _MOST_NAMED:
            yield Message("  ", Remedy("For all that is left out", QueryRequest(sql=_UNMATCHED)))
        yield from self.notes


def _unmatched_lines(unmatched: pl.DataFrame) -> Iterator[str]:
    for (reason,), rows in unmatched.group_by("reason", maintain_order=True):
        examples = some_names([f"“{detail[:80]}”" for detail in rows["detail"]], _MOST_NAMED)
        yield f"  {rows['n_rows'].sum():,} rows left out, since {reason}: {examples}"


@quick_reads()
def responses(
    warehouse: Warehouse,
    file: str | os.PathLike[str] | DataFrame,
    *,
    dataset: str,
    columns: str | Mapping[str, str | int] | None = None,
    measure: ResponseMeasure | None = None,
    encoding: str | None = None,
    progress: Progress = IN_NOTEBOOKS,
) -> AddedResponses:
    """Add people's judgements, choices, ratings or reading times to a dataset.

        responses(warehouse, "ratings.csv", dataset="stimuli")
        responses(warehouse, "spr.csv", dataset="stimuli", columns="id=item,position=zone")

    A row is a trial or a mean. It is matched by its text or its id, or names a cell of the design.
    Participants become numbers, and their ids are not stored. Adding the same measure from the same
    file again replaces what it gave before. Only one data frame may give a measure.

    Args:
        warehouse: Where the dataset is.
        file: A table; a folder or an archive of tables, in which one id is one person; or a data
            frame of polars or pandas.
        dataset: The dataset that has the stimuli.
        columns: The roles of the columns that have no usual header, as `value=RT,id=item+list` or
            a mapping. `docs/people.md` lists them. `ROLE=` says that no column has a role.
        measure: What the responses are, if their header does not say.
        encoding: Such as `latin-2`. By default it is told from the content.
        progress: Hears who holds the database, if another process does.

    Returns:
        The counts, and what matched no stimulus.
    """
    request = ResponsesRequest(
        file=DATA_FRAME if isinstance(file, DataFrame) else os.fspath(file),
        dataset=dataset,
        columns=parse_roles(columns) if columns else None,
        measure=measure,
        encoding=encoding,
    )
    warehouse.prepare_to_write()
    with warehouse.store.lock(DATASETS_LOCK, progress), warehouse.store.scratch() as scratch:
        _require_dataset(warehouse, request)
        with warehouse.read() as connection:
            stimuli = Stimuli(connection, dataset)
        if isinstance(file, DataFrame):
            copy = scratch / "responses.csv"
            copy.write_text(as_csv(file), "utf-8")
            sources = [Source(Path(DATA_FRAME), "utf-8", file=copy)]
            location = DATA_FRAME
        else:
            path = Path(file).expanduser()
            sources = sources_in(path, scratch, progress, encoding)
            location = readable(path_from(warehouse.path.parent, path.resolve()))

        table = ResponseTable(stimuli, request)
        for source in sources:
            rows = read_table(source, request.columns or {})
            roles = complete_roles(rows, request.columns or {}, measure)
            table.read(rows, roles)
        table.finish()
        unmatched = _unmatched(table)
        _require_responses(table, request, roles, unmatched)

        checksums = "".join(checksum(source.file) for source in sources)
        sha256 = checksums if len(sources) == 1 else hashlib.sha256(checksums.encode()).hexdigest()
        with warehouse.write(progress) as connection:
            origin = Origin(location, sha256)
            if isinstance(file, DataFrame):
                _refuse_another_frame(connection, table, dataset, sha256)
            n_replaced = store_responses(connection, table, request, origin, stimuli.factors)
            if not isinstance(file, DataFrame):
                read = [request.file]
                record_inputs(warehouse, connection, dataset, read, personal=read)
    return AddedResponses(
        dataset=dataset,
        roles=roles,
        measures=sorted({response.measure.name for response in table.responses}),
        n_rows=table.n_rows,
        n_stored=len(table.responses),
        n_participants=len({response.participant for response in table.responses} - {None}),
        n_replaced=n_replaced,
        unmatched=unmatched,
        notes=list(_notes(table, roles)),
    )


def _require_dataset(warehouse: Warehouse, request: ResponsesRequest) -> None:
    known = warehouse.names("dataset")
    if request.dataset not in known:
        stimuli = AddRequest(files=("FILE",), dataset=request.dataset)
        raise AgreebaseError(
            f"There is no dataset {request.dataset!r}. There is: {', '.join(known) or 'none yet'}.",
            code="unknown-dataset",
            remedy=Remedy("First add the stimuli, which may be in the same file", stimuli),
        )


def _refuse_another_frame(
    connection: DuckDBPyConnection, table: ResponseTable, dataset: str, sha256: str
) -> None:
    """A frame has no name to tell whether it corrects an earlier one, or has further people."""
    measures = list({response.measure.name for response in table.responses})
    earlier = connection.execute(
        """
        select distinct measure
        from agreebase_response_files as files
        inner join agreebase_responses using (job_id)
        where files.dataset = ? and location = ? and sha256 != ? and list_contains(?, measure)
        """,
        [dataset, DATA_FRAME, sha256, measures],
    ).fetchone()
    if earlier:
        raise AgreebaseError(
            f"{dataset} already has responses ({earlier[0]}) from another data frame. Call "
            "agreebase.removal.remove_responses, and then add one frame with all the rows to keep.",
            code="second-frame",
        )


def _unmatched(table: ResponseTable) -> pl.DataFrame:
    rows = [(reason, about, n_rows) for (reason, about), n_rows in table.unmatched.items()]
    schema = {"reason": pl.String, "detail": pl.String, "n_rows": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row")


def _require_responses(
    table: ResponseTable, request: ResponsesRequest, roles: Roles, unmatched: pl.DataFrame
) -> None:
    if not table.responses:
        raise AgreebaseError(
            f"No row of {readable(Path(request.file))} gives a response to {request.dataset}. "
            "It is read as ",
            as_option(roles),
            "".join(f"\n{line}" for line in _unmatched_lines(unmatched)),
            code="nothing-matched",
        )


def _notes(table: ResponseTable, roles: Roles) -> Iterator[Diagnostic]:
    if table.personal:
        names = ", ".join(sorted(table.personal))
        text = f"these columns could tell who a person is, and are not kept: {names}."
        yield Diagnostic(text, code="personal-columns")
    for response in table.responses:
        stimulus = response.match.stimulus
        if response.word_number and stimulus and "word" not in roles:
            reading = table.readings[stimulus, response.match.is_grammatical]
            form = reading.words[response.word_number - 1].form
            yield Diagnostic(
                f"the position {response.place} is taken as “{form}” in “{stimulus.text[:80]}”. "
                "A column of the words would settle how they are counted: ",
                Option("columns", "word=NAME"),
                ".",
                code="position-example",
            )
            break
    if "participant" not in roles:
        yield from _pooling_notes(table, roles)


def _pooling_notes(table: ResponseTable, roles: Roles) -> Iterator[Diagnostic]:
    """Tell of several rows about one thing, which may be trials, or of unlike experiments."""
    by_subject = defaultdict(list)
    for response in table.responses:
        by_subject[response.match, response.word_number, response.measure.name].append(response)
    n_pooled = sum(len(group) for group in by_subject.values() if len(group) > 1)
    if not n_pooled:
        return
    if "n" in roles:
        advice = Message("To keep experiments apart, name their column in ", Option("factors"))
        advice = Message(advice, " of `add`, and add the responses again.")
    else:
        advice = Message("If they are trials, give ", Option("columns", "participant=NAME"), ".")
    yield Diagnostic(
        f"{n_pooled:,} rows are about the same thing as another, and are averaged with it. ",
        advice,
        code="pooled-responses",
        severity="warning",
    )
