"""Commands that were recorded as words become the requests that they meant then."""

import shlex

import duckdb
import pytest

from agreebase.ingest.upgrade.stored_jobs import convert_commands, job_request
from agreebase.requests import AddRequest, IngestRequest, InterveneRequest, ProbeRequest, Request

STUDY = {"runs": ("gpt2",), "datasets": ("mine",)}


@pytest.mark.parametrize(
    ("command", "version", "expected"),
    [
        (
            "ingest --layers 2,5 --conditions none,mask_both --surprisal --mask 'm=form = 1'",
            10,
            IngestRequest(
                layers="2,5",
                conditions=("none", "mask_both"),
                masks={"m": "form = 1"},
                surprisal=True,
                run="gpt2",
                datasets=("mine",),
            ),
        ),
        (
            "probe regions sparse --layer 5 --split word --max-words 600",
            10,
            ProbeRequest(
                analyses=("regions", "sparse"), layer=5, split="word", max_words=600, **STUDY
            ),
        ),
        (
            "intervene heads --limit 8 --top 3 --condition mask_both",
            10,
            InterveneRequest(
                experiments=("heads",), limit=8, top=3, conditions=("mask_both",), **STUDY
            ),
        ),
        (
            "intervene erase",
            10,
            InterveneRequest(experiments=("erase",), where="region = 'context'", **STUDY),
        ),
        (
            "intervene erase --where true",
            10,
            InterveneRequest(experiments=("erase",), where="true", **STUDY),
        ),
        ("intervene erase", 12, InterveneRequest(experiments=("erase",), **STUDY)),
    ],
)
def test_a_jobs_words_become_its_request(command, version, expected):
    assert job_request(shlex.split(command), "gpt2", "mine", version) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--format csv --language fr", {"format": "stimuli", "language": "fr"}),
        ("--format csv --columns good=a,bad=b", {"columns": {"good": "a", "bad": "b"}}),
        ("--lexicon one --lexicon two", {"lexicon": ("one", "two")}),
    ],
)
def test_an_additions_command_becomes_its_request(options, expected):
    with duckdb.connect() as connection:
        connection.execute(
            "create table agreebase_jobs (job_id int, run int, dataset int, request int)"
        )
        command = f"agreebase add 'my file' {options}"
        connection.execute("create table extractions as select ? as request", [command])
        convert_commands(connection, 10)
        [(stored,)] = connection.execute("from extractions").fetchall()
    assert Request.from_json(stored) == AddRequest(files=("my file",), **expected)


def test_a_number_that_python_let_through_does_not_stop_the_migration():
    words = shlex.split("probe sparse --layer 5.0 --split word --max-words 20000.0")
    expected = ProbeRequest(analyses=("sparse",), layer=5, split="word", max_words=20_000, **STUDY)
    assert job_request(words, "gpt2", "mine", 10) == expected
    words = shlex.split("intervene heads --limit 0 --top inf")
    expected = InterveneRequest(experiments=("heads",), **STUDY)
    assert job_request(words, "gpt2", "mine", 10) == expected
