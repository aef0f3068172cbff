import html
import importlib
import re
import shlex
import shutil
from pathlib import Path
from unittest import mock

import pytest

from agreebase import Warehouse
from agreebase.analyses import find_studies
from agreebase.ingest import add, ingest
from agreebase.reports.data import QueryCache
from agreebase.reports.sections.sources import provenance
from agreebase.requests import ReportRequest


@pytest.mark.slow
@pytest.mark.thorough
def test_the_provenance_commands_make_the_same_results(filled, model_folder, cli):
    add(filled, "small.conllu", feature="gender")
    masks = {"mine": "form = 'que'"}
    model = shutil.copytree(model_folder(), Path("models/llama").resolve())
    ingest(filled, model, limit=40, layers="1", conditions="none", masks=masks)
    ingest(filled, model, limit=8, layers="3", conditions="none,mask_both")
    cli("probe", "regions", "--layer", 1)
    cli("intervene", "words", "layers", "--limit", 4)
    cli("report")
    page = Path("report.html").read_text()
    (commands,) = re.findall(r'<pre id="commands">(.*?)</pre>', page, re.DOTALL)
    for command in html.unescape(commands).splitlines():
        cli(*shlex.split(command)[1:], "--db", "again.duckdb")
    again = Warehouse("again.duckdb")
    for query in (
        "select item_id, condition, round(margin, 2) from predictions order by all",
        "select item_id, intervention from interventions order by all",
        "from probes order by all",
        "select sentence_id, position, layer from activation_refs order by all",
    ):
        assert again.query(query).equals(filled.query(query))


@pytest.mark.slow
def test_a_stopped_job_is_said_to_be_so_until_it_is_resumed(filled, model_folder):
    def commands():
        return provenance(QueryCache(filled, find_studies(filled)), ReportRequest()).commands

    job = importlib.import_module("agreebase.ingest.jobs.ingest")
    interrupted = mock.patch.object(job, "finish_jobs", side_effect=KeyboardInterrupt)
    with interrupted, pytest.raises(KeyboardInterrupt):
        ingest(filled, model_folder(), layers="none", conditions="none")
    assert [" # stopped" in command for command in commands()] == [False, True, False]
    stopped = commands()[1].partition("  #")[0]
    ingest(filled, model_folder(), layers="none", conditions="none")
    assert commands()[1:-1] == [stopped]
