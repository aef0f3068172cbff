"""Jobs that formats before 13 recorded as the words of their commands, as requests."""

import json
import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from duckdb import DuckDBPyConnection

from agreebase.requests import (
    AddRequest,
    IngestRequest,
    InterveneRequest,
    ProbeRequest,
    Request,
    as_names,
)

_ERASED_BEFORE_FORMAT_12 = "region = 'context'"
_FORMAT_ALIASES = {
    "csv": "stimuli",
    "tsv": "stimuli",
    "jsonl": "stimuli",
    "gulordava": "table",
    "txt": "text",
}


def convert_commands(connection: DuckDBPyConnection, version: int) -> None:
    """Replace each recorded command of a warehouse of this format by its request."""
    jobs = connection.execute("select job_id, run, dataset, request from agreebase_jobs").fetchall()
    for job_id, run, dataset, words in jobs:
        request = job_request(json.loads(words), run, dataset, version)
        connection.execute(
            "update agreebase_jobs set request = ? where job_id = ?", [request.to_json(), job_id]
        )
    for (command,) in connection.execute("select distinct request from extractions").fetchall():
        connection.execute(
            "update extractions set request = ? where request = ?",
            [_add_request(command).to_json(), command],
        )


def job_request(words: Sequence[str], run: str, dataset: str, version: int) -> Request:
    """Return the request of an `ingest`, `probe` or `intervene` that this format recorded."""
    command, *rest = words
    arguments = []
    while rest and not rest[0].startswith("--"):
        arguments.append(rest.pop(0))
    repeated = _values_by_flag(rest)
    given: dict[str, Any] = {name: values[-1] for name, values in repeated.items()}

    def number(name: str, least: int) -> int | None:
        """Earlier releases let a Python user give a float, or a number that meant nothing."""
        try:
            value = int(float(given[name]))
        except (KeyError, OverflowError, ValueError):
            return None
        return value if least <= value < 2**63 else None

    if command == "ingest":
        return IngestRequest(
            layers=given["layers"],
            conditions=as_names(given["conditions"].split(",")) if "conditions" in given else None,
            masks=dict(mask.split("=", 1) for mask in repeated["mask"]),
            limit=number("limit", 0),
            surprisal="surprisal" in given,
            run=run,
            datasets=(dataset,),
        )
    if command == "probe":
        return ProbeRequest(
            analyses=tuple(arguments),
            layer=number("layer", 0),
            split=given["split"],
            max_words=number("max-words", 1) or 2**62,
            patterns=tuple(repeated["pattern"]),
            where=given.get("where"),
            label=given.get("label"),
            runs=(run,),
            datasets=(dataset,),
        )
    if arguments == ["erase"] and version < 12:
        given.setdefault("where", _ERASED_BEFORE_FORMAT_12)
    return InterveneRequest(
        experiments=tuple(arguments),
        limit=number("limit", 1),
        conditions=tuple(repeated["condition"]),
        window=number("window", 1),
        top=number("top", 1),
        layer=number("layer", 0),
        where=given.get("where"),
        runs=(run,),
        datasets=(dataset,),
    )


def _add_request(command: str) -> AddRequest:
    _agreebase, _add, path, *rest = shlex.split(command)
    repeated = _values_by_flag(rest)
    lexicon = tuple(repeated.pop("lexicon", ()))
    given: dict[str, Any] = {name: values[-1] for name, values in repeated.items()}
    if given.get("format") in _FORMAT_ALIASES:
        given["format"] = None if "columns" in given else _FORMAT_ALIASES[given["format"]]
    if "columns" in given:
        given["columns"] = dict(role.partition("=")[::2] for role in given["columns"].split(","))
    return AddRequest(files=(path,), lexicon=lexicon, **given)


def _values_by_flag(words: list[str]) -> defaultdict[str, list[str]]:
    """Return the values of each flag of a recorded command. Only one flag took no value."""
    values = defaultdict(list)
    remaining = iter(words)
    for flag in remaining:
        values[flag.removeprefix("--")].append("" if flag == "--surprisal" else next(remaining))
    return values
