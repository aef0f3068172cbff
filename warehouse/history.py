"""The commands that made a warehouse's results, which each job records with what it stores."""

import os
import shlex
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from agreebase.database.schema import take_ids
from agreebase.progress import Progress
from agreebase.warehouse import Warehouse, default_path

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
    where = [] if warehouse.path == default_path() else ["--db", os.path.relpath(warehouse.path)]
    return shlex.join(["agreebase", *words, *where])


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
