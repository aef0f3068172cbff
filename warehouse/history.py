"""The commands that made a warehouse's results, which each job records with what it stores."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from agreebase.database.schema import take_ids
from agreebase.designs import stored_designs
from agreebase.location import command_at
from agreebase.progress import Progress
from agreebase.warehouse import Warehouse

_IS_UNFINISHED = "run = ? and dataset = ? and arguments = ? and not is_finished"


class Command(NamedTuple):
    """What a job does to one run and one dataset."""

    run: str
    dataset: str
    arguments: list[str]
    """Without those that name the run, its model and the dataset, or that choose hardware."""


def flags(options: Mapping[str, object]) -> list[str]:
    """The words of these options. A list repeats its flag, and None leaves it out."""
    values = {flag: own if isinstance(own, list | tuple) else [own] for flag, own in options.items()}
    return [word for flag, own in values.items() for value in own if value is not None for word in (flag, str(value))]


def command_line(warehouse: Warehouse, *words: str) -> str:
    """A command to suggest, which reaches this warehouse from the working folder."""
    return command_at(warehouse.path, *words)


def additions(warehouse: Warehouse, datasets: list[str]) -> dict[str, list[str]]:
    """For each recorded `add` of these datasets, the earliest first: its words, as the working folder needs them.

    A file's path was recorded as it was typed, perhaps in another folder. Its whole path then takes that place.
    """
    recorded = warehouse.query(
        "select command, min(location), min(dataset) from extractions inner join files using (file_id) "
        "where list_contains(?, dataset) group by command order by min(job_id), min(file_id)",
        [datasets],
    )
    found = {}
    for command, location, _ in recorded.rows():
        _, name, path, *options = shlex.split(command)
        place = (warehouse.path.parent / location).resolve()
        # The path may have named a folder or an archive that holds the file.
        named = [own for own in (place, *place.parents) if own.name == Path(path).name and own.exists()]
        found[command] = [name, str(named[0]) if named and named[0] != Path(path).resolve() else path, *options]
    for dataset, design in stored_designs(warehouse).items():
        for command in [own for own, _, name in recorded.rows() if name == dataset][-1:]:
            found[command] += flags({"--factors": ",".join(design.factors) or None, "--within": design.declared_within})
    return found


def record(connection: DuckDBPyConnection, command: Command) -> None:
    """Within the transaction that stores some of its results. A job that resumes another takes its place."""
    connection.execute(f"delete from agreebase_jobs where {_IS_UNFINISHED}", command)
    job_id = take_ids(connection, "job_id", 1)
    connection.execute("insert into agreebase_jobs values (?, ?, ?, ?, false)", [job_id, *command])


def finish(warehouse: Warehouse, commands: Iterable[Command], progress: Progress) -> None:
    """Note that these have stored all their results. One that stored none was never recorded."""
    unfinished = warehouse.query("select run, dataset, arguments from agreebase_jobs where not is_finished").rows()
    if own := [command for command in commands if command in unfinished]:
        with warehouse.write(progress) as connection:
            connection.executemany(f"update agreebase_jobs set is_finished = true where {_IS_UNFINISHED}", own)
